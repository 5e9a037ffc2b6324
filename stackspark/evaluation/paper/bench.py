"""The seven base learners of one preset, fitted in this process, with what each one cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stackspark.model.base_level import Branch, gather, join_rows
from stackspark.model.base_training import Batch, fit_branches, plan_branches
from stackspark.model.contest import MetaRows
from stackspark.model.meta_features import meta_features
from stackspark.settings import Settings


@dataclass(frozen=True)
class Bench:
    """Costs are in processor seconds. Each learner is charged in full for features that it shares."""

    branches: list[Branch]
    learners: list[str]
    classes: int
    fit_seconds: dict[str, float]

    @classmethod
    def fit(cls, batches: Sequence[Batch], classes: int, settings: Settings) -> "Bench":
        branches, seconds = [], dict.fromkeys(settings.base_learners, 0.0)
        for plan in plan_branches(settings, list(batches[0].views.counts)):
            clock, processor = time.perf_counter(), time.process_time()
            branches.append(branch := next(fit_branches([plan], batches, classes, settings.seed)))
            elapsed, used = time.perf_counter() - clock, time.process_time() - processor
            shaping = elapsed - sum(part.fitted.seconds for part in branch.parts)
            for part in branch.parts:  # a fit is timed by the clock, which runs on while a busy machine waits
                seconds[part.learner] += used * (shaping + part.fitted.seconds) / elapsed
        return cls(branches, list(seconds), classes, seconds)

    def meta_rows(self, batches: Sequence[Batch]) -> MetaRows:
        """What the learners say of rows that they did not learn from."""
        evidence = join_rows([gather(self.branches, batch.views) for batch in batches])
        y = np.concatenate([batch.y for batch in batches])
        return MetaRows(meta_features(evidence, self.learners), y, np.arange(len(y)), self.classes)

    def score_seconds(self, batches: Sequence[Batch]) -> dict[str, float]:
        seconds = dict.fromkeys(self.learners, 0.0)
        for branch in self.branches:
            for part in branch.parts:
                alone = replace(branch, parts=[part])
                alone.evidence(batches[0].views)  # the first call builds tables
                started = time.process_time()
                for batch in batches:
                    alone.evidence(batch.views)
                seconds[part.learner] += time.process_time() - started
        return seconds


def joined(parts: Sequence[MetaRows]) -> MetaRows:
    y = np.concatenate([part.y for part in parts])
    return MetaRows(join_rows([part.features for part in parts]), y, np.arange(len(y)), parts[0].classes)
