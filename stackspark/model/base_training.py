"""Train base learners on rows that fit in one process."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stackspark import sparse
from stackspark.learners.features import SAMPLE_ROWS, Input, fit_shaper, term_statistics
from stackspark.learners.fitting import Fitted, fit_learner, stratified_sample
from stackspark.learners.scores import Classes
from stackspark.model.base_level import Branch, Part
from stackspark.settings import Settings
from stackspark.settings.learners import LearnerSettings
from stackspark.sparse import SparseRows
from stackspark.text.vectoriser import Views

Statistics = dict[str, np.ndarray]  # by view, as from `term_statistics`


class Batch(NamedTuple):
    views: Views
    y: Classes


class BranchPlan(NamedTuple):
    """An input, and the learners to fit on it."""

    input: Input
    learners: dict[str, LearnerSettings]

    def part(self, name: str, fitted: Fitted) -> Part:
        view, learner = self.input.view, self.learners[name]
        return Part(
            name, view, fitted, learner.positions and view == "words", learner.by_length and view == "words"
        )


def plan_branches(settings: Settings, available_views: Sequence[str]) -> list[BranchPlan]:
    """View by view. A learner none of whose views is available reads the first that is."""
    plans: dict[Input, dict[str, LearnerSettings]] = {}
    for name, learner in settings.base_learners.items():
        for view in [view for view in learner.views if view in available_views] or available_views[:1]:
            plans.setdefault(Input.of(learner, view, settings.text.terms(view)), {})[name] = learner
    return [BranchPlan(*plan) for plan in sorted(plans.items(), key=lambda it: it[0].view)]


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


def _fit_branch(plan: BranchPlan, material: _Material, seed: int) -> Branch:
    shaper = fit_shaper(plan.input, material.statistics, material.sample, seed)
    x, classes = shaper.apply(material.counts), len(material.statistics)
    fits = {name: fit_learner(x, material.y, classes, it, seed) for name, it in plan.learners.items()}
    return Branch(plan.input.view, shaper, [plan.part(*fit) for fit in fits.items()])


def fit_branches(
    plans: Iterable[BranchPlan],
    batches: Sequence[Batch],
    classes: int,
    seed: int,
    statistics: Statistics | None = None,
) -> Iterator[Branch]:
    for view, own in groupby(plans, lambda plan: plan.input.view):
        material = _Material.of(view, batches, classes, seed, statistics[view] if statistics else None)
        yield from (_fit_branch(plan, material, seed) for plan in own)
