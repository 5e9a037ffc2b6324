import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stackspark.ensemble import meta_table
from stackspark.ensemble.cascade import choose_routing
from stackspark.ensemble.decision import BLANK, UNSURE, Decision, fit_decision
from stackspark.ensemble.final_estimator import fit_calibration
from stackspark.ensemble.selection import (
    MetaRows,
    Performance,
    cross_validate_candidate,
    select_meta_learner,
    simplest_within_noise,
)
from stackspark.learners.scores import log_softmax, per_class
from stackspark.settings import load_settings
from stackspark.stored import pack, unpack

CANDIDATES = load_settings().meta.learners


def meta_rows(features, y, classes=2):
    return MetaRows(
        {name: columns.reshape(len(y), -1) for name, columns in features.items()},
        y,
        np.arange(len(y)),
        classes,
    )


def contest(rows, names=CANDIDATES):
    results = {
        name: cross_validate_candidate(rows, list(rows.features), CANDIDATES[name], 0) for name in names
    }
    selection = select_meta_learner(results, rows, list(rows.features))
    return selection, (selection.held_out.argmax(axis=1) == rows.y).mean()


def noisy_votes(rows=3_000, seed=0, share=0.5):
    random = np.random.default_rng(seed)
    y = (random.random(rows) < share).astype(np.int64)
    return y, [2 * y - 1 + random.normal(scale=1.2, size=rows) for _ in range(3)]


def test_independent_learners_combine_into_something_better():
    y, (a, b, c) = noisy_votes()
    selection, accuracy = contest(meta_rows({"a": a, "b": b, "c": c}, y))
    assert selection.name == "lean"
    assert accuracy > ((a > 0) == y).mean() + 0.08


def test_a_complex_meta_learner_wins_where_it_is_needed():
    a, b = np.random.default_rng(0).normal(size=(2, 3_000))
    selection, accuracy = contest(meta_rows({"a": a, "b": b}, (a * b > 0).astype(np.int64)))
    assert selection.name in ("rpart", "knn", "nnet")
    assert accuracy > 0.9


def test_on_fresh_rows_useless_learners_cost_the_stack_little():
    """Ninety rows and twelve columns of noise invite overfitting, which only fresh rows can show."""

    def draw(rows, seed):
        y, (votes, _, _) = noisy_votes(rows, seed)
        noise = np.random.default_rng(seed + 1).normal(size=(12, rows))
        return meta_rows({"a": votes} | {f"n{at}": column for at, column in enumerate(noise)}, y)

    fresh = draw(5_000, 100)
    stacks = [contest(draw(90, seed), ["logistic", "knn"])[0].final_estimator for seed in range(0, 20, 2)]
    accuracy = np.mean(
        [stack.log_probabilities(fresh.features).argmax(axis=1) == fresh.y for stack in stacks]
    )
    assert accuracy > ((fresh.features["a"][:, 0] > 0) == fresh.y).mean() - 0.02


def test_a_fold_has_no_say_in_the_selection_that_it_validates():
    y, (a, b, _) = noisy_votes(300)
    rows = meta_rows({"a": a, "b": b}, y)
    # Swapping values within the fold makes its rows useless, and leaves the columns' scales as they are.
    order, inside = np.arange(len(y)), np.flatnonzero(rows.folds == 0)
    order[inside] = inside[::-1]
    before, after = (
        cross_validate_candidate(version, ["a", "b"], CANDIDATES["logistic"], 0)
        for version in (rows, meta_rows({"a": a[order], "b": b[order]}, y))
    )
    assert (before.inner[0].correct == after.inner[0].correct).all()
    assert (before.held_out.argmax(axis=1)[order] == after.held_out.argmax(axis=1))[inside].all()


@pytest.mark.parametrize(
    ("right", "ranking", "winner"), [(903, 0.9, "simple"), (920, 0.9, "complex"), (920, 0.5, "simple")]
)
def test_a_later_candidate_must_be_clearly_more_accurate_and_rank_as_well(right, ranking, winner):
    simple, other = Performance(np.arange(1_000) < 900, 0.8), Performance(np.arange(1_000) < right, ranking)
    assert simplest_within_noise({"simple": simple, "complex": other}) == winner


def test_the_ranking_is_the_average_precision_of_the_rarest_class():
    y, (votes, _, _) = noisy_votes(share=0.9)
    ranking = Performance.of(per_class(votes.round(1)[:, None]), y).ranking
    assert ranking == pytest.approx(average_precision_score(y == 0, -votes.round(1)))


def test_a_learner_that_always_gives_the_common_answer_does_not_replace_the_stack():
    for seed in range(12):
        y, (votes, _, _) = noisy_votes(600, seed, share=0.97)
        weak = votes + np.random.default_rng(seed + 50).normal(scale=1.2, size=len(y))
        selection, _ = contest(meta_rows({"constant": np.ones(len(y)), "weak": weak}, y), ["logistic"])
        assert selection.name == "logistic"


def many_class_rows(rows, classes, seed):
    """Three learners that each know a little, and ten that know nothing."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) % classes
    signals = [2.0] * 3 + [0.0] * 10
    scores = [signal * np.eye(classes)[y] + random.normal(size=(rows, classes)) for signal in signals]
    return meta_rows({f"l{at}": columns for at, columns in enumerate(scores)}, y, classes)


@pytest.mark.parametrize("name", ["logistic", "lda"])
def test_many_classes_with_few_rows_each_combine_almost_perfectly(name):
    fresh, rows = many_class_rows(3_000, 40, seed=1), many_class_rows(600, 40, seed=0)
    stack = cross_validate_candidate(rows, list(rows.features), CANDIDATES[name], 0).final_estimator
    stack = unpack(*pack(stack))
    ideal = sum(fresh.features[f"l{at}"] for at in range(3)).argmax(axis=1) == fresh.y
    accuracy = (stack.log_probabilities(fresh.features).argmax(axis=1) == fresh.y).mean()
    assert accuracy > ideal.mean() - (0.02 if name == "logistic" else 0.15)


def test_shared_weights_also_read_an_outside_score():
    rows = many_class_rows(600, 12, seed=0)
    stars = np.where((np.arange(600) % 50 == 1) & (rows.y != 0), np.nan, 5.0 * (rows.y == 0))
    rows = meta_rows({"noise": rows.features["l5"], "outside_stars": stars}, rows.y, 12)
    result = cross_validate_candidate(rows, list(rows.features), CANDIDATES["logistic"], 0)
    assert (result.held_out.argmax(axis=1)[rows.y == 0] == 0).all()


def test_overconfident_scores_are_tempered():
    random = np.random.default_rng(0)
    log_odds = random.normal(scale=2, size=20_000)
    y = (random.random(20_000) < 1 / (1 + np.exp(-log_odds))).astype(np.int64)
    assert fit_calibration(per_class(5 * log_odds[:, None]), y) == pytest.approx(0.2, rel=0.05)


@pytest.mark.parametrize(
    "change",
    [
        {"class_weights": "balanced"},
        {"class_weights": {"bad": 8}},
        {"tune_for": "balanced_accuracy"},
        {"tune_for": "f2:bad"},
    ],
)
def test_a_decision_can_favour_the_rare_class(change):
    y, (votes, _, _) = noisy_votes(share=0.9)
    probabilities = np.exp(log_softmax(per_class((votes * 2 / 1.2**2 + np.log(9))[:, None])))

    def recall(settings):
        decision = fit_decision(
            probabilities, y, ["bad", "good"], load_settings("default", {"decision": settings}).decision
        )
        return (decision.best(probabilities)[y == 0] == 0).mean()

    assert recall(change) > recall({}) + 0.2


def test_low_confidence_is_unsure_and_no_text_is_blank():
    probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [np.nan, np.nan]])
    assert Decision(np.ones(2), 0.7).choose(probabilities).tolist() == [0, UNSURE, BLANK]


@pytest.mark.parametrize("labels", [[0.0, 1.0], ["a:b", "c", "d.e"]])
def test_meta_rows_survive_the_trip_through_their_table(labels):
    random, classes = np.random.default_rng(0), len(labels)
    features = {
        name: random.normal(size=(9, 1 if classes == 2 else classes)) for name in ("svm", "svm_chars")
    }
    rows, stack = (
        meta_rows(features, np.arange(9) % classes, classes),
        log_softmax(random.normal(size=(9, classes))),
    )
    back, probabilities = meta_table.from_table(
        meta_table.to_table(rows, range(9), labels, stack, True), labels
    )
    np.testing.assert_equal((back.features, back.y, probabilities), (rows.features, rows.y, np.exp(stack)))


@pytest.mark.parametrize(
    ("gainful", "changed", "routed"), [(0, 0, 10), (25, 5, 30), (5, 55, 60), (100, 0, 100)]
)
def test_routing_is_narrowed_to_the_last_step_that_matters_in_any_way(gainful, changed, routed):
    confidence = np.linspace(0.5, 0.99, 200)
    plain, rank = np.column_stack([confidence, 1 - confidence]), np.arange(200)
    stakes = 0.02 * np.column_stack([rank < gainful, rank < changed])
    assert choose_routing(plain, 0.5).narrowed(plain, stakes).routes(plain).sum() == routed
