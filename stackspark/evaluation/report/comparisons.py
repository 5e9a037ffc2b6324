"""Accuracies with their uncertainty, and whether a difference between two of them is more than chance."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, ndtri

from stackspark.ensemble.meta_features import meta_inputs
from stackspark.ensemble.selection import CrossValidation, MetaRows
from stackspark.metrics import PairedComparison
from stackspark.settings.learners import LdaSettings

ALPHA = 0.05
_MOST_META_ROWS = 30_000


def interval(accuracy: float, rows: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    right = round(accuracy * rows)
    low = betaincinv(right, rows - right + 1, ALPHA / 2) if right else 0.0
    return low, betaincinv(right + 1, rows - right, 1 - ALPHA / 2) if right < rows else 1.0


class Duel(NamedTuple):
    """Two classifiers on the same rows."""

    wins: int  # rows that only the first got right
    losses: int
    rows: int

    @property
    def gain(self) -> float:
        return (self.wins - self.losses) / self.rows

    @property
    def margin(self) -> float:
        """Half the width of the gain's interval, by the normal approximation."""
        variance = (self.wins + self.losses) / self.rows - self.gain**2
        return ndtri(1 - ALPHA / 2) * np.sqrt(variance / self.rows)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, two-sided."""
        fewer, more = sorted((self.wins, self.losses))
        return 1.0 if fewer == more else min(1.0, 2 * betainc(more, fewer + 1, 0.5))

    @property
    def is_clear(self) -> bool:
        return self.p_value < ALPHA


def against_learner(both_right: NDArray[np.int64], learner: int, rows: int) -> Duel:
    shared = both_right[-1, learner]
    return Duel(int(both_right[-1, -1] - shared), int(both_right[learner, learner] - shared), rows)


def against_class(confusion: NDArray[np.int64], label: int) -> Duel:
    """Against always answering `label`."""
    shared = confusion[label, label]
    return Duel(int(confusion.trace() - shared), int(confusion[label].sum() - shared), int(confusion.sum()))


def contributions(rows: MetaRows, learners: list[str]) -> dict[str, PairedComparison]:
    """For each learner, compare a linear meta learner on all the learners with one that lacks it."""
    if len(learners) < 2:
        return {}
    sample = rows.take(slice(None, None, math.ceil(len(rows.y) / _MOST_META_ROWS)))

    def correct(members: list[str]) -> NDArray[np.bool_]:
        inputs = meta_inputs(sample.features, members, "scores")
        return CrossValidation(sample, inputs, LdaSettings(kind="lda"), 0).scores().argmax(axis=1) == sample.y

    with_all = correct(learners)
    return {
        name: PairedComparison.of(with_all, correct([other for other in learners if other != name]))
        for name in learners
    }
