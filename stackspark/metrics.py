"""Metrics from counts that add up over batches, so that any number of rows needs the same memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

METRICS = ("accuracy", "precision", "recall", "specificity", "f1", "auc")

_BINS = 2_000
_REACH = 5.0  # the bins span asinh(log-odds) within this, which is odds of up to e^74 either way


@dataclass(frozen=True)
class ClassificationCounts:
    confusion: NDArray[np.int64]  # true x predicted
    histograms: NDArray[np.int64]  # classes x (other rows, the class's rows) x bins of its log-odds

    @classmethod
    def of(
        cls, scores: NDArray[np.float64], y: NDArray, predicted: NDArray | None = None
    ) -> "ClassificationCounts":
        """`scores` are rows x classes, on a log-probability scale. By default the highest is predicted."""
        classes = scores.shape[1]
        confusion = confusion_matrix(y, scores.argmax(axis=1) if predicted is None else predicted, classes)
        histograms = []
        for label in range(classes):
            log_odds = scores[:, label] - np.logaddexp.reduce(np.delete(scores, label, axis=1), axis=1)
            bins = np.clip((np.arcsinh(log_odds) / _REACH + 1) * _BINS / 2, 0, _BINS - 1).astype(np.int64)
            histograms.append(np.bincount((y == label) * _BINS + bins, minlength=2 * _BINS))
        return cls(confusion, np.reshape(histograms, (classes, 2, _BINS)))

    def __add__(self, other: "ClassificationCounts") -> "ClassificationCounts":
        return ClassificationCounts(self.confusion + other.confusion, self.histograms + other.histograms)

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    def by_class(self) -> dict[str, NDArray[np.float64]]:
        """Each class against the rest. NaN where there is nothing to divide by."""
        hits, actual, predicted = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        others, members = self.histograms[:, 0], self.histograms[:, 1]
        outranked = (members * (others.cumsum(axis=1) - others / 2)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return {
                "precision": np.where(actual > 0, hits / np.maximum(predicted, 1), hits / predicted),
                "recall": hits / actual,
                "specificity": 1 - (predicted - hits) / (self.rows - actual),
                "f1": 2 * hits / (actual + predicted),
                "auc": outranked / actual / (self.rows - actual),
            }

    def metrics(self, prefix: str = "") -> dict[str, float | None]:
        """With two classes the last label is the positive one; with more, classes are averaged."""
        figures: dict[str, float | None] = {"accuracy": float(self.confusion.trace() / self.rows)}
        for name, values in self.by_class().items():
            values = values[1:] if len(values) == 2 else values
            figures[name] = None if np.isnan(values).all() else float(np.nanmean(values))
        return {prefix + name: value for name, value in figures.items()}


def confusion_matrix(y: NDArray, predicted: NDArray, classes: int) -> NDArray[np.int64]:
    return np.bincount(y * classes + predicted, minlength=classes**2).reshape(classes, classes)


def paired_z(correct: NDArray[np.bool_], rival_correct: NDArray[np.bool_]) -> float:
    """McNemar's statistic, signed: by how many standard errors the first is ahead on the same rows."""
    wins, losses = np.count_nonzero(correct & ~rival_correct), np.count_nonzero(~correct & rival_correct)
    return float((wins - losses) / np.sqrt(wins + losses or 1))
