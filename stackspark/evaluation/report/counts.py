"""What the report needs to know of a batch beyond its metrics. All of it adds up, to a bounded size."""

import heapq
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Classes

MISTAKES = 8
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 2_000, 1_500
_CALIBRATION_BINS = 10


class Mistake(NamedTuple):
    confidence: float
    actual: int
    predicted: int
    text: str


@dataclass(frozen=True)
class Top:
    """The greatest distinct items, greatest first."""

    items: list[Any]
    limit: int

    @classmethod
    def of(cls, items: Iterable[Any], limit: int) -> "Top":
        return cls(heapq.nlargest(limit, set(items)), limit)

    def __add__(self, other: "Top") -> "Top":
        return Top.of(self.items + other.items, self.limit)


def count_for_report(
    probabilities: NDArray[np.float64], predicted: Classes, learners: Sequence[Classes], y: Classes
) -> dict[str, NDArray]:
    """`learners` holds each base learner's answers. In the square tables, the stack comes after them."""
    answers = np.array([*learners, predicted])
    right = (answers == y).astype(np.float64)
    return {
        "both_right": (right @ right.T).astype(np.int64),
        "differ": np.array([np.count_nonzero(answers != one, axis=1) for one in answers]),
        "calibration": np.array([_calibration(it, y == label) for label, it in enumerate(probabilities.T)]),
    }


def keep_examples(
    texts: Sequence[str], probabilities: NDArray[np.float64], predicted: Classes, y: Classes
) -> dict[str, Top]:
    """The most confident mistakes, and a sample that is drawn by hash, so that no partitioning changes it."""
    mistakes = (Mistake(*it, texts[row]) for row, it in wrong_rows(probabilities, predicted, y).items())
    openings = (text[:SAMPLE_CHARACTERS] for text in texts)
    return {
        "mistakes": Top.of(mistakes, MISTAKES),
        "sample": Top.of(((zlib.crc32(it.encode()), it) for it in openings), SAMPLE_TEXTS),
    }


def wrong_rows(
    probabilities: NDArray[np.float64], predicted: Classes, y: Classes
) -> dict[int, tuple[float, int, int]]:
    """By row: the fields of a Mistake that come before its text."""
    rows = np.flatnonzero(predicted != y)
    fields = (probabilities[rows, predicted[rows]].tolist(), y[rows].tolist(), predicted[rows].tolist())
    return dict(zip(rows.tolist(), zip(*fields, strict=True), strict=True))


def _calibration(probability: NDArray[np.float64], is_member: NDArray[np.bool_]) -> list[NDArray]:
    """By bin of probability: the rows, the members that were promised, and the members that there were."""
    bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    return [np.bincount(bins, weights, _CALIBRATION_BINS) for weights in (None, probability, is_member)]
