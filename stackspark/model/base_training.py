"""Train base learners on rows that fit in one process."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stackspark import sparse
from stackspark.learners.features import SAMPLE_ROWS, Input, fit_shaper, term_statistics
from stackspark.learners.fitting import Fitted, fit_learner, stratified_sample
from stackspark.learners.scores import Classes
from stackspark.model.base_level import Branch, Part
from stackspark.settings import Settings
from stackspark.settings.learners import LearnerSettings
from stackspark.text.vectoriser import Views


class Batch(NamedTuple):
    views: Views
    y: Classes


class BranchPlan(NamedTuple):
    """An input, and the learners to fit on it."""

    input: Input
    learners: dict[str, LearnerSettings]

    def part(self, name: str, fitted: Fitted) -> Part:
        view = self.input.view
        return Part(name, view, fitted, self.learners[name].positions and view == "words")


def plan_branches(settings: Settings, available_views: Sequence[str]) -> list[BranchPlan]:
    """A learner none of whose views is available reads the first that is."""
    plans: dict[Input, dict[str, LearnerSettings]] = {}
    for name, learner in settings.base_learners.items():
        for view in [view for view in learner.views if view in available_views] or available_views[:1]:
            plans.setdefault(Input.of(learner, view, settings.text.terms(view)), {})[name] = learner
    return [BranchPlan(*plan) for plan in plans.items()]


def fit_branch(
    plan: BranchPlan, batches: Sequence[Batch], classes: int, seed: int, statistics: np.ndarray | None = None
) -> Branch:
    """Pass `statistics` where the batches are only a sample of the training rows."""
    counts = sparse.concatenate([batch.views.counts[plan.input.view] for batch in batches])
    y = np.concatenate([batch.y for batch in batches])
    if statistics is None:
        statistics = term_statistics(counts, y, classes)
    sample = sparse.take(counts, stratified_sample(y, SAMPLE_ROWS, seed))
    shaper = fit_shaper(plan.input, statistics, sparse.to_sparse(sample), seed)
    x = shaper.apply(counts)
    del counts, sample  # the fits are where memory peaks
    parts = [plan.part(name, fit_learner(x, y, classes, it, seed)) for name, it in plan.learners.items()]
    return Branch(plan.input.view, shaper, parts)
