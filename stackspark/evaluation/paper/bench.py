"""The seven base learners of one preset, fitted in this process, with what each one cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stackspark.ensemble.base_level import FeaturePipeline, base_scores, join_rows
from stackspark.ensemble.base_training import Batch, fit_pipelines, plan_pipelines
from stackspark.ensemble.meta_features import meta_features
from stackspark.ensemble.selection import MetaRows
from stackspark.settings import Settings


@dataclass(frozen=True)
class Bench:
    """Costs are in processor seconds. Each learner is charged in full for features that it shares."""

    pipelines: list[FeaturePipeline]
    learners: list[str]
    classes: int
    fit_seconds: dict[str, float]

    @classmethod
    def fit(cls, batches: Sequence[Batch], classes: int, settings: Settings) -> "Bench":
        pipelines, seconds = [], dict.fromkeys(settings.base_learners, 0.0)
        for plan in plan_pipelines(settings, list(batches[0].views.counts)):
            clock, processor = time.perf_counter(), time.process_time()
            pipelines.append(pipeline := next(fit_pipelines([plan], batches, classes, settings.seed)))
            elapsed, used = time.perf_counter() - clock, time.process_time() - processor
            shaping = elapsed - sum(part.fitted.seconds for part in pipeline.learners)
            for (
                part
            ) in pipeline.learners:  # a fit is timed by the clock, which runs on while a busy machine waits
                seconds[part.name] += used * (shaping + part.fitted.seconds) / elapsed
        return cls(pipelines, list(seconds), classes, seconds)

    def meta_rows(self, batches: Sequence[Batch]) -> MetaRows:
        """What the learners say of rows that they did not learn from."""
        evidence = join_rows([base_scores(self.pipelines, batch.views) for batch in batches])
        y = np.concatenate([batch.y for batch in batches])
        return MetaRows(meta_features(evidence, self.learners), y, np.arange(len(y)), self.classes)

    def score_seconds(self, batches: Sequence[Batch]) -> dict[str, float]:
        seconds = dict.fromkeys(self.learners, 0.0)
        for pipeline in self.pipelines:
            for part in pipeline.learners:
                alone = replace(pipeline, learners=[part])
                alone.scores(batches[0].views)  # the first call builds tables
                started = time.process_time()
                for batch in batches:
                    alone.scores(batch.views)
                seconds[part.name] += time.process_time() - started
        return seconds


def joined(parts: Sequence[MetaRows]) -> MetaRows:
    y = np.concatenate([part.y for part in parts])
    return MetaRows(join_rows([part.features for part in parts]), y, np.arange(len(y)), parts[0].classes)
