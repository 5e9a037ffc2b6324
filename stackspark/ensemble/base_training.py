"""Train base learners on rows that fit in one process."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stackspark import sparse
from stackspark.ensemble.base_level import BaseLearner, FeaturePipeline
from stackspark.features.transforms import SAMPLE_ROWS, FeatureSpec, learn_transform, term_statistics
from stackspark.learners.fitting import FittedEstimator, fit_learner, stratified_sample
from stackspark.learners.scores import Classes
from stackspark.settings import Settings
from stackspark.settings.learners import LearnerSettings
from stackspark.sparse import SparseRows
from stackspark.text.vectoriser import Views

Statistics = dict[str, np.ndarray]  # by view, as from `term_statistics`


class Batch(NamedTuple):
    views: Views
    y: Classes


class PipelinePlan(NamedTuple):
    """An input, and the learners to fit on it."""

    spec: FeatureSpec
    learners: dict[str, LearnerSettings]

    def part(self, name: str, fitted: FittedEstimator) -> BaseLearner:
        view, learner = self.spec.view, self.learners[name]
        return BaseLearner(
            name, view, fitted, learner.positions and view == "words", learner.by_length and view == "words"
        )


def plan_pipelines(settings: Settings, available_views: Sequence[str]) -> list[PipelinePlan]:
    """View by view. A learner none of whose views is available reads the first that is."""
    plans: dict[FeatureSpec, dict[str, LearnerSettings]] = {}
    for name, learner in settings.base_learners.items():
        for view in [view for view in learner.views if view in available_views] or available_views[:1]:
            plans.setdefault(FeatureSpec.of(learner, view, settings.text.terms(view)), {})[name] = learner
    return [PipelinePlan(*plan) for plan in sorted(plans.items(), key=lambda it: it[0].view)]


class _Material(NamedTuple):
    """One view of the training rows, as all its branches need it."""

    counts: SparseRows
    y: Classes
    statistics: np.ndarray
    sample: SparseRows

    @classmethod
    def of(
        cls,
        view: str,
        batches: Sequence[Batch],
        classes: int,
        seed: int,
        statistics: np.ndarray | None = None,
    ) -> "_Material":
        """Pass `statistics` where the batches are only a sample of the training rows."""
        counts = sparse.concatenate([batch.views.counts[view] for batch in batches])
        y = np.concatenate([batch.y for batch in batches])
        sample = sparse.to_sparse(sparse.take(counts, stratified_sample(y, SAMPLE_ROWS, seed)))
        return cls(
            counts, y, term_statistics(counts, y, classes) if statistics is None else statistics, sample
        )


def _fit_pipeline(plan: PipelinePlan, material: _Material, seed: int) -> FeaturePipeline:
    transform = learn_transform(plan.spec, material.statistics, material.sample, seed)
    x, classes = transform.apply(material.counts), len(material.statistics)
    fits = {name: fit_learner(x, material.y, classes, it, seed) for name, it in plan.learners.items()}
    return FeaturePipeline(plan.spec.view, transform, [plan.part(*fit) for fit in fits.items()])


def fit_pipelines(
    plans: Iterable[PipelinePlan],
    batches: Sequence[Batch],
    classes: int,
    seed: int,
    statistics: Statistics | None = None,
) -> Iterator[FeaturePipeline]:
    for view, own in groupby(plans, lambda plan: plan.spec.view):
        material = _Material.of(view, batches, classes, seed, statistics[view] if statistics else None)
        yield from (_fit_pipeline(plan, material, seed) for plan in own)
