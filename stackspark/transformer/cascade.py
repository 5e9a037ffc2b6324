"""The cascade: a transformer's second opinion on the reviews that the stack is least sure of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.final_estimator import FinalEstimator
from stackspark.ensemble.reliability import Shrinkage, fit_shrinkage
from stackspark.ensemble.selection import MetaRows, Performance, cross_validate_candidate
from stackspark.learners.scores import Classes, Scores, contrasts, log_of, log_softmax
from stackspark.settings.learners import LogisticSettings
from stackspark.stored import stored
from stackspark.transformer import STATES
from stackspark.transformer.packed import Transformer

# Rows x classes. In this file, `plain` always means the stack's own probabilities.
Probabilities = NDArray[np.float64]

_REVIEWS_AT_ONCE = 2_000
_ROUTING_STEPS = 10
_HEAD_COST = 1.5  # It is divided by the number of columns of the states.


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

    def count(self, plain: Probabilities, before: Classes, after: Classes, y: Classes) -> NDArray[np.int64]:
        """For each step: the routed rows, the answers that the transformer fixed, and those that it broke."""
        steps, size = self.steps(plain), len(self.thresholds)
        kinds = (np.ones(len(y), bool), (before != y) & (after == y), (before == y) & (after != y))
        return np.array([np.bincount(steps[rows], minlength=size)[:size] for rows in kinds])


@stored("cascade")
@dataclass(frozen=True)
class Cascade:
    transformer: Transformer
    routing: Routing
    head: FinalEstimator  # reads the transformer's states
    final_estimator: FinalEstimator  # reads the stack's and the head's log-odds, and any logits
    shrinkage: Shrinkage | None = None

    def refine(
        self,
        reviews: Sequence[Any],
        plain: Probabilities,
        features_of: Callable[[Sequence[Any]], NamedScores],
    ) -> Probabilities:
        """Replace the probabilities of the routed reviews. `features_of` gives reviews' meta features."""
        refined, routed = plain.copy(), np.flatnonzero(self.routing.routes(plain))
        for start in range(0, len(routed), _REVIEWS_AT_ONCE):
            rows = routed[start : start + _REVIEWS_AT_ONCE]
            batch = [reviews[row] for row in rows]
            outputs = self.transformer.describe(list(map(as_text, batch)))
            inputs = _final_inputs(plain[rows], self.head.log_probabilities(outputs), outputs)
            scores = self.final_estimator.log_probabilities(inputs)
            if self.shrinkage:
                scores = _shrink(self.shrinkage, scores, plain[rows], features_of(batch))
            refined[rows] = np.exp(scores)
        return refined


def _final_inputs(plain: Probabilities, head: Scores, outputs: NamedScores) -> NamedScores:
    both = {"stack": contrasts(log_of(plain)), "head": contrasts(head)}
    return both | {name: columns for name, columns in outputs.items() if name != STATES}


def _shrink(shrinkage: Shrinkage, scores: Scores, plain: Probabilities, features: NamedScores) -> Scores:
    """Pull the cascade's scores toward the stack's where a review has little evidence.

    The thresholds are the cascade's own. They fall if the transformer proves right on such reviews.
    """
    stack = log_of(plain)
    reliability = shrinkage.reliability(stack - shrinkage.log_shares, features)
    return log_softmax(stack + reliability * (scores - stack))


def as_text(review: str | Sequence[str]) -> str:
    return review if isinstance(review, str) else " ".join(review)


class Attempt(NamedTuple):
    cascade: Cascade
    held_out: Probabilities  # for all the meta rows, from fits that did not see them
    gains: bool  # whether it is more accurate than the stack, beyond noise


def choose_routing(plain: Probabilities, budget: float) -> Routing:
    """Thresholds that divide the budget into equal steps. Where confidences tie, fewer rows are routed."""
    confidences = np.append(np.sort(plain.max(axis=1)), np.inf)
    shares = np.arange(1, _ROUTING_STEPS + 1) / _ROUTING_STEPS * budget
    return Routing(confidences[(shares * len(plain)).astype(np.int64)])


def try_cascade(
    transformer: Transformer,
    routing: Routing,
    rows: MetaRows,
    plain: Probabilities,
    outputs: NamedScores,
    seed: int,
) -> Attempt:
    """Fit and cross-validate a cascade, given the transformer's `outputs` for the routed rows."""
    routed = routing.routes(plain)
    unsure = rows.take(routed)

    def cross_validate(inputs: NamedScores, cost: float) -> tuple[FinalEstimator, Scores]:
        settings = LogisticSettings(kind="logistic", cost=cost)
        with_inputs = replace(unsure, features=inputs)
        return cross_validate_candidate(with_inputs, list(inputs), settings, seed, by_class=False)[:2]

    head, head_scores = cross_validate({STATES: outputs[STATES]}, _HEAD_COST / outputs[STATES].shape[1])
    final_estimator, scores = cross_validate(_final_inputs(plain[routed], head_scores, outputs), 1.0)
    shrink = partial(_shrink, scores=scores, plain=plain[routed], features=unsure.features)
    if shrinkage := fit_shrinkage(shrink, unsure.y, rows.features, rows.class_shares):
        scores = shrink(shrinkage)
    held_out = plain.copy()
    held_out[routed] = np.exp(scores)
    gains = Performance.of(held_out, rows.y).clearly_beats(Performance.of(plain, rows.y))
    return Attempt(Cascade(transformer, routing, head, final_estimator, shrinkage), held_out, gains)
