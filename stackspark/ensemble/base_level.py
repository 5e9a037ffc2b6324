"""The fitted base learners, and what they say about a batch of reviews."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from stackspark.features.positions import PLACES, evidence_by_place
from stackspark.features.term_table import TermTable
from stackspark.features.transforms import FeatureTransform, Weighted
from stackspark.learners.fitting import FittedEstimator
from stackspark.learners.scores import Linear, contrasts
from stackspark.stored import stored
from stackspark.text.vectoriser import Views

# Rows x contrasts (one for two classes, else one a class), under "<learner>_<view>" or "<learner>_<more>".
NamedScores = dict[str, NDArray[np.float64]]

_USUAL_TOKENS = 150


@stored("base_learner")
@dataclass(frozen=True)
class BaseLearner:
    """One learner, fitted on one of its views."""

    name: str
    view: str
    fitted: FittedEstimator
    positions: bool
    by_length: bool


@stored("feature_pipeline")
@dataclass(frozen=True)
class FeaturePipeline:
    """One shape of one view, with the learners that read it."""

    view: str
    transform: FeatureTransform
    learners: Sequence[BaseLearner]

    def scores(self, views: Views) -> NamedScores:
        counts, linear = views.counts[self.view], self._linear
        scores = linear.scores(counts) if linear else {}
        if others := [part for part in self.learners if part.name not in scores]:
            x = self.transform.apply(counts)
            scores |= {part.name: part.fitted.scores(x) for part in others}
        evidence = {}
        for part in self.learners:
            evidence[f"{part.name}_{part.view}"] = own = contrasts(scores[part.name])
            if part.by_length and views.order is not None:  # so that the meta level can weigh it by length
                lengths = np.log1p(np.diff(views.order.offsets)) / np.log(_USUAL_TOKENS)
                evidence[f"{part.name}_length"] = own * lengths[:, None]
            if part.positions and views.order is not None:
                terms = self.term_weights.get(part.name)
                # A fold that lacked a class has no term weights, but must still fill the columns.
                places = [0 * own] * len(PLACES) if terms is None else evidence_by_place(views.order, terms)
                evidence |= {f"{part.name}_{name}": it for name, it in zip(PLACES, places, strict=True)}
        return evidence

    @property
    def term_weights(self) -> dict[str, NDArray[np.float32]]:
        """By linear learner, contrasts x (1 + terms): what each term adds, before a row is scaled."""
        return self._linear.evidence if self._linear else {}

    @cached_property
    def _linear(self) -> TermTable | None:
        learners = {
            part.name: part.fitted.scorer
            for part in self.learners
            if isinstance(part.fitted.scorer, Linear) and part.fitted.seen.all()
        }
        return (
            TermTable(self.transform, learners) if learners and isinstance(self.transform, Weighted) else None
        )


def base_scores(pipelines: Iterable[FeaturePipeline], views: Views) -> NamedScores:
    return {name: columns for pipeline in pipelines for name, columns in pipeline.scores(views).items()}


def only_learners(pipelines: Iterable[FeaturePipeline], learners: Container[str]) -> list[FeaturePipeline]:
    return [
        replace(pipeline, learners=parts)
        for pipeline in pipelines
        if (parts := [part for part in pipeline.learners if part.name in learners])
    ]


def terms_read(pipelines: Iterable[FeaturePipeline], view: str) -> NDArray[np.bool_]:
    """Which of a view's columns can change the evidence. It may be one value for them all."""
    transforms = [pipeline.transform for pipeline in pipelines if pipeline.view == view]
    return reduce(
        np.logical_or, (it.weights > 0 if isinstance(it, Weighted) else np.array(True) for it in transforms)
    )


def join_rows(batches: Sequence[NamedScores]) -> NamedScores:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
