"""Accuracies with their uncertainty, and whether a difference between two of them is more than chance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, ndtri

from stackspark.ensemble.meta_features import meta_inputs, meta_matrix
from stackspark.ensemble.selection import PARTS, MetaRows
from stackspark.learners import lda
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


def contributions(rows: MetaRows, learners: list[str]) -> dict[str, Duel]:
    """A linear meta learner with every base learner, against one that is fitted without each in turn."""
    kept = slice(None, None, -(-len(rows.y) // _MOST_META_ROWS))
    features, y, parts = (
        {name: it[kept] for name, it in rows.features.items()},
        rows.y[kept],
        rows.parts[kept],
    )

    def correct(members: list[str]) -> NDArray[np.bool_]:
        x = meta_matrix(features, meta_inputs(features, members, "scores"))
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
        answers = np.zeros_like(y)
        for inside in (parts == part for part in range(PARTS)):
            if not inside.all():
                seen, taught = np.unique(y[~inside], return_inverse=True)
                scores = lda.fit(x[~inside], taught, LdaSettings(kind="lda"), 0).scores(x[inside])
                answers[inside] = seen.take(scores.argmax(axis=1), mode="clip")
        return answers == y

    if len(learners) < 2:
        return {}
    whole = correct(learners)
    without = {name: correct([it for it in learners if it != name]) for name in learners}
    return {
        name: Duel(int((whole & ~it).sum()), int((it & ~whole).sum()), len(y)) for name, it in without.items()
    }
