import numpy as np
import pytest
from sklearn import metrics

from stackspark.ensemble import meta_table
from stackspark.ensemble.decision import BLANK, UNSURE, Decision, fit_decision
from stackspark.ensemble.final_estimator import fit_calibration
from stackspark.ensemble.selection import (
    MetaRows,
    cross_validate_candidate,
    select_meta_learner,
    simplest_within_noise,
)
from stackspark.learners.scores import log_softmax, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.settings import load_settings

CANDIDATES = load_settings().meta.learners


def meta_rows(features, y, classes=2):
    return MetaRows(
        {name: it.reshape(len(y), -1) for name, it in features.items()}, y, np.arange(len(y)), classes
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


@pytest.mark.parametrize("seed", range(5))
def test_the_stack_is_never_worse_in_validation_than_its_best_learner(seed):
    y, (a, _, _) = noisy_votes(90, seed)
    noise = {f"n{at}": it for at, it in enumerate(np.random.default_rng(seed).normal(size=(12, 90)))}
    assert contest(meta_rows({"a": a, **noise}, y), ["logistic", "knn"])[1] >= ((a > 0) == y).mean()


def test_a_part_has_no_say_in_the_contest_that_it_validates():
    y, (a, b, _) = noisy_votes(300)
    rows = meta_rows({"a": a, "b": b}, y)
    flipped = meta_rows({"a": a, "b": b}, np.where(rows.parts == 0, 1 - y, y))
    before, after = (
        cross_validate_candidate(it, ["a", "b"], CANDIDATES["logistic"], 0) for it in (rows, flipped)
    )
    assert (before.inner_correct[0] == after.inner_correct[0]).all()
    assert (before.held_out.argmax(1) == after.held_out.argmax(1))[rows.parts == 0].all()


def test_the_simpler_candidate_wins_within_noise():
    simple = np.arange(1_000) < 900
    assert simplest_within_noise({"simple": simple, "complex": np.arange(1_000) < 903}) == "simple"
    assert simplest_within_noise({"simple": simple, "complex": np.arange(1_000) < 920}) == "complex"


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


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_add_up_over_batches_and_match_scikit_learn(classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=2_000)
    scores = log_softmax(random.normal(size=(2_000, classes)) + np.eye(classes)[y])
    found = (
        ClassificationCounts.of(scores[:700], y[:700]) + ClassificationCounts.of(scores[700:], y[700:])
    ).metrics()
    predicted, average = scores.argmax(axis=1), "binary" if classes == 2 else "macro"
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, predicted, average=average)
    auc = metrics.roc_auc_score(y, np.exp(scores[:, 1] if classes == 2 else scores), multi_class="ovr")
    specificity = np.mean([(predicted[y != it] != it).mean() for it in range(classes == 2, classes)])
    assert list(found.values()) == pytest.approx(
        [(y == predicted).mean(), precision, recall, specificity, f1, auc], abs=1e-3
    )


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
