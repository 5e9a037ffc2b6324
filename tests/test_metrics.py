import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import binomtest
from sklearn import metrics

from stackspark.metrics import ClassificationCounts, PairedComparison, accuracy_interval


@pytest.mark.parametrize("shares", [(0.06, 0.94), (0.8, 0.2), (0.5, 0.1, 0.4)])
def test_metrics_add_up_over_batches_and_match_scikit_learn(shares):
    random, classes, rare = np.random.default_rng(0), len(shares), int(np.argmin(shares))
    y = random.choice(classes, 3_000, p=shares)
    scores = log_softmax(random.normal(size=(len(y), classes)) + np.eye(classes)[y], axis=1)
    counts = ClassificationCounts.of(scores[:700], y[:700]) + ClassificationCounts.of(scores[700:], y[700:])
    found, predicted = counts.metrics(labels="abc"), scores.argmax(axis=1)
    assert found.pop("rare_class") == "abc"[rare]

    names, average = ("precision", "recall", "f1"), "binary" if classes == 2 else "macro"
    overall = metrics.precision_recall_fscore_support(y, predicted, average=average)
    of_rare = metrics.precision_recall_fscore_support(y == rare, predicted == rare, average="binary")
    expected = {
        "accuracy": (y == predicted).mean(),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "specificity": np.mean([(predicted[y != c] != c).mean() for c in range(classes == 2, classes)]),
        "auc": metrics.roc_auc_score(y, np.exp(scores[:, 1] if classes == 2 else scores), multi_class="ovr"),
        "rare_specificity": (predicted[y != rare] != rare).mean(),
        "rare_average_precision": metrics.average_precision_score(y == rare, scores[:, rare]),
        **dict(zip(names, overall, strict=False)),
        **{f"rare_{name}": value for name, value in zip(names, of_rare, strict=False)},
    }
    assert found == pytest.approx(expected, abs=2e-3)
    assert counts.against_commonest() == PairedComparison.of(y == predicted, y == np.argmax(shares))


def test_very_sure_answers_keep_their_order():
    scores = np.array([[0, -50, -50], [0, -60, -60], [-2_000, 0, -2_000.0]])
    assert ClassificationCounts.of(scores, np.array([2, 0, 1])).by_class()["auc"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("right", "rows"), [(0, 7), (7, 7), (3, 10), (23_159, 25_000)])
def test_intervals_agree_with_scipy(right, rows):
    assert accuracy_interval(right / rows, rows) == pytest.approx(binomtest(right, rows).proportion_ci())


@pytest.mark.parametrize(("wins", "losses"), [(5, 5), (9, 0), (3, 4), (60, 97)])
def test_the_paired_test_agrees_with_scipy(wins, losses):
    expected = binomtest(wins, wins + losses).pvalue
    assert PairedComparison(wins, losses, 1_000).p_value == pytest.approx(expected)
    assert PairedComparison(0, 0, 1_000).p_value == 1
