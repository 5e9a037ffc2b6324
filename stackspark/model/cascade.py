"""A transformer's second opinion on the reviews that the stack is least sure of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Classes, contrasts, log_of
from stackspark.model.base_level import Evidence
from stackspark.model.combiner import Combiner
from stackspark.stored import stored
from stackspark.transformer.packed import STATES, Transformer

Probabilities = NDArray[np.float64]

_REVIEWS_AT_ONCE = 2_000


@stored
@dataclass(frozen=True)
class Routing:
    """A review is routed below the last threshold of confidence. The others are steps for the report."""

    thresholds: NDArray[np.float64]

    def steps(self, plain: Probabilities) -> NDArray[np.int64]:
        """How many of the thresholds each row reaches. A blank review reaches them all."""
        return np.searchsorted(self.thresholds, plain.max(axis=1), side="right")

    def routes(self, plain: Probabilities) -> NDArray[np.bool_]:
        return self.steps(plain) < len(self.thresholds)

    def count(self, plain: Probabilities, before: Classes, after: Classes, y: Classes) -> NDArray[np.int64]:
        """By step: the routed rows, the answers that the transformer put right, and those that it spoilt."""
        steps, size = self.steps(plain), len(self.thresholds)
        kinds = (np.ones(len(y), bool), (before != y) & (after == y), (before == y) & (after != y))
        return np.array([np.bincount(steps[it], minlength=size)[:size] for it in kinds])


@stored
@dataclass(frozen=True)
class Cascade:
    transformer: Transformer
    routing: Routing
    head: Combiner  # from the transformer's states
    combiner: Combiner  # from `last_features`

    def refine(self, reviews: Sequence[Any], plain: Probabilities) -> Probabilities:
        """The stack's probabilities, with those of the routed reviews replaced."""
        refined, routed = plain.copy(), np.flatnonzero(self.routing.routes(plain))
        for start in range(0, len(routed), _REVIEWS_AT_ONCE):
            rows = routed[start : start + _REVIEWS_AT_ONCE]
            said = self.transformer.describe([as_text(reviews[row]) for row in rows])
            features = last_features(plain[rows], self.head.log_probabilities(said), said)
            refined[rows] = np.exp(self.combiner.log_probabilities(features))
        return refined


def last_features(plain: Probabilities, head: NDArray[np.float64], said: Evidence) -> Evidence:
    """The stack's log-odds, the head's, and a classifier's own logits."""
    both = {"stack": contrasts(log_of(plain)), "head": contrasts(head)}
    return both | {name: columns for name, columns in said.items() if name != STATES}


def as_text(review: str | Sequence[str]) -> str:
    return review if isinstance(review, str) else " ".join(review)
