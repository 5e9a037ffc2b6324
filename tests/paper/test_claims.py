import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from stackspark.evaluation import paper
from stackspark.evaluation.paper import claims
from stackspark.evaluation.paper.claims import paired_tests


def scores(best, stack, seeds=10):
    """Runs whose best learner and stack have about these accuracies, by data set."""
    draw, rows = np.random.default_rng(0), []
    for data in best:
        means = dict.fromkeys((paper.BEST_FAIR, paper.BEST_ON_TEST, paper.VOTE), best[data])
        means |= dict.fromkeys((paper.STACK_FAIR, paper.STACK_ON_TEST), stack[data])
        rows += [
            (data, 3_000, seed, paper.OVERALL, name, draw.normal(mean, 0.002))
            for seed in range(seeds)
            for name, mean in means.items()
        ]
        rows += [
            (data, 3_000, seed, level, "svm", draw.normal(mean[data], 0.002))
            for seed in range(seeds)
            for level, mean in ((paper.BASE, best), (paper.META, stack))
        ]
    return pd.DataFrame(rows, columns=["data", "size", "seed", "level", "name", "accuracy"])


def conclusions(runs):
    return list(claims.conclusions(claims.gains(runs), claims.spreads(runs)))


def test_the_paired_test_and_its_interval_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 10))
    frame = pd.DataFrame({"cell": "a", "seed": range(10), "difference": first - second})
    ours, theirs = paired_tests(frame, ["cell"]).iloc[0], ttest_rel(first, second)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.difference + ours.difference_margin == pytest.approx(theirs.confidence_interval().high)


def test_no_difference_at_all_is_no_evidence():
    test = paired_tests(pd.DataFrame({"cell": "a", "seed": range(3), "difference": 0.0}), ["cell"]).iloc[0]
    assert (test.p, test.direction) == (1, 0)


@pytest.mark.parametrize(
    ("stack", "accurate", "consistent"),
    [({"a": 0.85, "b": 0.9}, "holds", "holds"), ({"a": 0.7, "b": 0.9}, "does not hold", "does not hold")],
)
def test_the_verdicts_follow_the_figures(stack, accurate, consistent):
    first, second = conclusions(scores({"a": 0.8, "b": 0.9}, stack))
    assert f"best single accuracy {accurate}." in first
    assert f"across data sets {consistent}." in second


def test_too_little_evidence_gives_no_verdict():
    assert "needs two data sets" in conclusions(scores({"a": 0.8}, {"a": 0.9}))[1]
    assert "One seed cannot" in conclusions(scores({"a": 0.8}, {"a": 0.9}, seeds=1))[0]
