"""The fitted base learners, and what they say about a batch of reviews."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.features import Shaper, Weighted
from stackspark.learners.fitting import Fitted
from stackspark.learners.positions import PLACES, evidence_by_place
from stackspark.learners.scores import Linear, contrasts
from stackspark.stored import stored
from stackspark.text.vectoriser import Views

# Rows x contrasts (one for two classes, else one a class), under "<learner>_<view>" or "<learner>_<place>".
Evidence = dict[str, NDArray[np.float64]]


@stored
@dataclass(frozen=True)
class Part:
    """One learner, fitted on one of its views."""

    learner: str
    view: str
    fitted: Fitted
    positions: bool


@stored
@dataclass(frozen=True)
class Branch:
    """One shape of one view, with the learners that read it."""

    view: str
    shaper: Shaper
    parts: Sequence[Part]

    def evidence(self, views: Views) -> Evidence:
        x = self.shaper.apply(views.counts[self.view])
        evidence = {}
        for part in self.parts:
            evidence[f"{part.learner}_{part.view}"] = scores = contrasts(part.fitted.scores(x))
            if part.positions and views.order is not None:
                terms = self.term_evidence.get(part.learner)
                # A fold that lacked a class has no term weights, but must still fill the columns.
                places = (
                    [0 * scores] * len(PLACES) if terms is None else evidence_by_place(views.order, terms)
                )
                evidence |= {f"{part.learner}_{name}": it for name, it in zip(PLACES, places, strict=True)}
        return evidence

    @cached_property
    def term_evidence(self) -> dict[str, NDArray[np.float32]]:
        """By linear learner, contrasts x (1 + terms): what each term adds, before a row is scaled."""
        return {
            part.learner: np.pad(part.fitted.scorer.weights.T * self.shaper.weights, ((0, 0), (1, 0))).copy(
                "C"
            )
            for part in self.parts
            if isinstance(self.shaper, Weighted)
            and isinstance(part.fitted.scorer, Linear)
            and part.fitted.seen.all()
        }


def gather(branches: Iterable[Branch], views: Views) -> Evidence:
    return {name: columns for branch in branches for name, columns in branch.evidence(views).items()}


def join_rows(batches: Sequence[Evidence]) -> Evidence:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
