"""What every second opinion shares: the choice of the uncertain reviews, and the last combiner.

The word-order network and the transformer each read only the reviews that are routed to them. A logistic
regression then weighs their opinion against the one before.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.final_estimator import FinalEstimator
from stackspark.ensemble.selection import MetaRows, cross_validate_candidate
from stackspark.learners.scores import Classes, Scores, contrasts, one_hot
from stackspark.settings.learners import LogisticSettings
from stackspark.stored import stored

# Rows x classes. The name `plain` always means the probabilities before the second opinion.
type Probabilities = NDArray[np.float64]

_ROUTING_STEPS = 10
_NEGLIGIBLE_STAKE = 0.01


@stored("routing")
@dataclass(frozen=True)
class Routing:
    """A review is routed if its confidence is below the last threshold. The report plots the earlier ones."""

    thresholds: NDArray[np.float64]

    def steps(self, plain: Probabilities) -> NDArray[np.int64]:
        """How many of the thresholds each row reaches. A blank review reaches them all."""
        return np.searchsorted(self.thresholds, plain.max(axis=1), side="right")

    def routes(self, plain: Probabilities) -> NDArray[np.bool_]:
        return self.steps(plain) < len(self.thresholds)

    def narrowed(self, plain: Probabilities, stakes: NDArray[np.float64]) -> Routing:
        """Leave out the last steps, while no column of their rows' `stakes` adds up to more than 1%."""
        by_step = one_hot(self.steps(plain), len(self.thresholds) + 1).T @ stakes
        needed = np.flatnonzero((by_step[::-1].cumsum(axis=0)[::-1] > _NEGLIGIBLE_STAKE).any(axis=1))
        return Routing(self.thresholds[: needed.max(initial=0) + 1])

    def count(self, plain: Probabilities, before: Classes, after: Classes, y: Classes) -> NDArray[np.int64]:
        """For each step: the routed rows, the answers that the second opinion fixed, and those it broke."""
        steps, size = self.steps(plain), len(self.thresholds)
        kinds = (np.ones(len(y), bool), (before != y) & (after == y), (before == y) & (after != y))
        return np.array([np.bincount(steps[rows], minlength=size)[:size] for rows in kinds])


def choose_routing(plain: Probabilities, budget: float) -> Routing:
    """Thresholds that divide the budget into equal steps. Where confidences tie, fewer rows are routed."""
    confidences = np.append(np.sort(plain.max(axis=1)), np.inf)
    shares = np.arange(1, _ROUTING_STEPS + 1) / _ROUTING_STEPS * budget
    return Routing(confidences[(shares * len(plain)).astype(np.int64)])


def combiner_inputs(log_probabilities: Scores, opinions: NamedScores) -> NamedScores:
    """What the last combiner reads: the stack's log-odds, and the columns of the second opinion."""
    return {"stack": contrasts(log_probabilities), **opinions}


def fit_combiner(
    routed: MetaRows, inputs: NamedScores, seed: int, cost: float = 1.0, by_class: bool = False
) -> tuple[FinalEstimator, Scores]:
    """Fit a logistic regression on the routed rows. Also returns its out-of-fold log probabilities."""
    settings = LogisticSettings(kind="logistic", cost=cost)
    return cross_validate_candidate(replace(routed, features=inputs), list(inputs), settings, seed, by_class)[
        :2
    ]
