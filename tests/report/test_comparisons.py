import numpy as np
import pytest
from scipy.stats import binomtest

from stackspark.ensemble.selection import MetaRows
from stackspark.evaluation.report.comparisons import Duel, contributions, interval
from stackspark.evaluation.report.counts import count_for_report, keep_examples


@pytest.mark.parametrize(("right", "rows"), [(0, 7), (7, 7), (3, 10), (23_159, 25_000)])
def test_intervals_agree_with_scipy(right, rows):
    assert interval(right / rows, rows) == pytest.approx(binomtest(right, rows).proportion_ci())


@pytest.mark.parametrize(("wins", "losses"), [(5, 5), (9, 0), (3, 4), (60, 97)])
def test_the_paired_test_agrees_with_scipy(wins, losses):
    assert Duel(wins, losses, 1_000).p_value == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_a_learner_adds_only_what_no_other_knows():
    draw = np.random.default_rng(0)
    y = draw.integers(2, size=3_000)
    shared, own = ((y + draw.normal(size=len(y)))[:, None] for _ in range(2))
    features = {"twin": shared, "copy": shared, "loner": own, "noise": draw.normal(size=(len(y), 1))}
    added = contributions(MetaRows(features, y, np.arange(len(y)), 2), list(features))
    assert [name for name, duel in added.items() if duel.is_clear and duel.gain > 0] == ["loner"]


def test_counts_are_bounded_and_do_not_depend_on_the_batches():
    draw = np.random.default_rng(0)
    probabilities, (y, learner) = draw.dirichlet([1] * 3, 5_000), draw.integers(3, size=(2, 5_000))
    texts, predicted = [f"review {at}" for at in range(len(y))], probabilities.argmax(axis=1)

    def count(rows):
        examples = keep_examples(texts[rows], probabilities[rows], predicted[rows], y[rows])
        return examples, count_for_report(probabilities[rows], predicted[rows], [learner[rows]], y[rows])

    (examples, counts), first, second = count(slice(None)), count(slice(700)), count(slice(700, None))
    assert examples == {name: first[0][name] + second[0][name] for name in examples}
    assert [len(it.items) for it in examples.values()] == [8, 2_000]
    assert examples["mistakes"].items[0].confidence == probabilities[predicted != y].max()
    for name, whole in counts.items():
        np.testing.assert_allclose(whole, first[1][name] + second[1][name])
