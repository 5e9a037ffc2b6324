"""The fitted base learners, and what they say about a batch of reviews."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.features import Shaper, Weighted
from stackspark.learners.fitting import Fitted
from stackspark.learners.positions import PLACES, evidence_by_place
from stackspark.learners.scores import Linear, contrasts
from stackspark.learners.term_table import TermTable
from stackspark.stored import stored
from stackspark.text.vectoriser import Views

# Rows x contrasts (one for two classes, else one a class), under "<learner>_<view>" or "<learner>_<more>".
Evidence = dict[str, NDArray[np.float64]]

_USUAL_TOKENS = 150


@stored
@dataclass(frozen=True)
class Part:
    """One learner, fitted on one of its views."""

    learner: str
    view: str
    fitted: Fitted
    positions: bool
    by_length: bool


@stored
@dataclass(frozen=True)
class Branch:
    """One shape of one view, with the learners that read it."""

    view: str
    shaper: Shaper
    parts: Sequence[Part]

    def evidence(self, views: Views) -> Evidence:
        counts, linear = views.counts[self.view], self._linear
        scores = linear.scores(counts) if linear else {}
        if others := [part for part in self.parts if part.learner not in scores]:
            x = self.shaper.apply(counts)
            scores |= {part.learner: part.fitted.scores(x) for part in others}
        evidence = {}
        for part in self.parts:
            evidence[f"{part.learner}_{part.view}"] = own = contrasts(scores[part.learner])
            if part.by_length and views.order is not None:  # so that the meta level can weigh it by length
                lengths = np.log1p(np.diff(views.order.offsets)) / np.log(_USUAL_TOKENS)
                evidence[f"{part.learner}_length"] = own * lengths[:, None]
            if part.positions and views.order is not None:
                terms = self.term_evidence.get(part.learner)
                # A fold that lacked a class has no term weights, but must still fill the columns.
                places = [0 * own] * len(PLACES) if terms is None else evidence_by_place(views.order, terms)
                evidence |= {f"{part.learner}_{name}": it for name, it in zip(PLACES, places, strict=True)}
        return evidence

    @property
    def term_evidence(self) -> dict[str, NDArray[np.float32]]:
        """By linear learner, contrasts x (1 + terms): what each term adds, before a row is scaled."""
        return self._linear.evidence if self._linear else {}

    @cached_property
    def _linear(self) -> TermTable | None:
        learners = {
            part.learner: part.fitted.scorer
            for part in self.parts
            if isinstance(part.fitted.scorer, Linear) and part.fitted.seen.all()
        }
        return TermTable(self.shaper, learners) if learners and isinstance(self.shaper, Weighted) else None


def gather(branches: Iterable[Branch], views: Views) -> Evidence:
    return {name: columns for branch in branches for name, columns in branch.evidence(views).items()}


def only_learners(branches: Iterable[Branch], learners: Container[str]) -> list[Branch]:
    return [
        replace(branch, parts=parts)
        for branch in branches
        if (parts := [part for part in branch.parts if part.learner in learners])
    ]


def terms_read(branches: Iterable[Branch], view: str) -> NDArray[np.bool_]:
    """Which of a view's columns can change the evidence. It may be one value for them all."""
    shapers = [branch.shaper for branch in branches if branch.view == view]
    return reduce(
        np.logical_or, (it.weights > 0 if isinstance(it, Weighted) else np.array(True) for it in shapers)
    )


def join_rows(batches: Sequence[Evidence]) -> Evidence:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
