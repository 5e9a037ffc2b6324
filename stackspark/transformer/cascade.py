"""A transformer's second opinion on the reviews that the stack is least sure of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.final_estimator import FinalEstimator
from stackspark.ensemble.selection import NOISE, MetaRows, cross_validate_candidate
from stackspark.learners.scores import Classes, contrasts, log_of
from stackspark.metrics import paired_z
from stackspark.settings.learners import LogisticSettings
from stackspark.stored import stored
from stackspark.transformer.packed import STATES, Transformer

Probabilities = NDArray[np.float64]

_REVIEWS_AT_ONCE = 2_000


@stored("routing")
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


@stored("cascade")
@dataclass(frozen=True)
class Cascade:
    transformer: Transformer
    routing: Routing
    head: FinalEstimator  # from the transformer's states
    final_estimator: FinalEstimator  # from `last_features`

    def refine(self, reviews: Sequence[Any], plain: Probabilities) -> Probabilities:
        """The stack's probabilities, with those of the routed reviews replaced."""
        refined, routed = plain.copy(), np.flatnonzero(self.routing.routes(plain))
        for start in range(0, len(routed), _REVIEWS_AT_ONCE):
            rows = routed[start : start + _REVIEWS_AT_ONCE]
            said = self.transformer.describe([as_text(reviews[row]) for row in rows])
            features = last_features(plain[rows], self.head.log_probabilities(said), said)
            refined[rows] = np.exp(self.final_estimator.log_probabilities(features))
        return refined


def last_features(plain: Probabilities, head: NDArray[np.float64], said: NamedScores) -> NamedScores:
    """The stack's log-odds, the head's, and a classifier's own logits."""
    both = {"stack": contrasts(log_of(plain)), "head": contrasts(head)}
    return both | {name: columns for name, columns in said.items() if name != STATES}


def as_text(review: str | Sequence[str]) -> str:
    return review if isinstance(review, str) else " ".join(review)


_STEPS = 10
_HEAD_COST = 1.5  # divided among the states' columns


class Attempt(NamedTuple):
    cascade: Cascade
    held_out: Probabilities  # for all the meta rows, from fits that did not see them
    gains: bool  # beyond noise


def choose_routing(plain: Probabilities, budget: float) -> Routing:
    """Thresholds below which lie equal steps of the budget, or fewer rows where confidences tie."""
    confidences = np.append(np.sort(plain.max(axis=1)), np.inf)
    return Routing(confidences[(np.arange(1, _STEPS + 1) / _STEPS * budget * len(plain)).astype(np.int64)])


def try_cascade(
    transformer: Transformer,
    routing: Routing,
    rows: MetaRows,
    plain: Probabilities,
    said: NamedScores,
    seed: int,
) -> Attempt:
    """`said` is the transformer's description of the routed rows."""
    routed = routing.routes(plain)
    unsure = MetaRows(said, rows.y[routed], rows.groups[routed], rows.classes)
    head_settings = LogisticSettings(kind="logistic", cost=_HEAD_COST / said[STATES].shape[1])
    head = cross_validate_candidate(unsure, [STATES], head_settings, seed)
    features = last_features(plain[routed], head.held_out, said)
    last = cross_validate_candidate(
        replace(unsure, features=features), list(features), LogisticSettings(kind="logistic"), seed
    )
    held_out = plain.copy()
    held_out[routed] = np.exp(last.held_out)
    gains = paired_z(held_out.argmax(axis=1) == rows.y, plain.argmax(axis=1) == rows.y) > NOISE
    return Attempt(Cascade(transformer, routing, head.final_estimator, last.final_estimator), held_out, gains)
