"""Placement `tasks`: every task holds all the rows, and fits some of the folds and learners on them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stackspark.ensemble.base_level import FeaturePipeline
from stackspark.ensemble.base_training import PipelinePlan, fit_pipelines
from stackspark.spark.dataset.sources import Source
from stackspark.spark.placements.base import (
    ROW_ORDER,
    BaseResult,
    BaseRun,
    OutOfFoldScores,
    labelled_batches,
    too_few_rows,
)
from stackspark.spark.runtime.tasks import run_in_tasks


class Job(NamedTuple):
    plan: PipelinePlan
    held_out: int | None  # the fold to leave out and score
    is_final: bool


def fit_in_tasks(run: BaseRun) -> BaseResult:
    stages = {plan.spec.name: run.checkpoints.given(plan) for plan in run.plans}
    results = {name: checkpoints.find(name) for name, checkpoints in stages.items()}
    missing = [plan for plan in run.plans if results[plan.spec.name] is None]
    jobs = [Job(plan, fold, not run.splits.refit) for fold in run.splits.held_out for plan in missing]
    jobs += [Job(plan, None, True) for plan in missing if run.splits.refit]
    work = partial(_run_jobs, run.source, len(run.rows.counts), run.settings.seed)
    frame = run.rows.frame.withColumn("fold", run.splits.fold)
    done = run_in_tasks(frame.sparkSession, run.rows.slots, jobs, work, frame)
    for name in (plan.spec.name for plan in missing):
        own = [item for owner, item in done if owner == name]
        final = next(item for item in own if isinstance(item, FeaturePipeline))
        results[name] = stages[name].keep(
            name, [final, *(it for it in own if isinstance(it, OutOfFoldScores))]
        )
    return BaseResult([it[0] for it in results.values() if it], [it[1:] for it in results.values() if it])


def _run_jobs(
    source: Source, classes: int, seed: int, jobs: Sequence[Job], table: pa.Table
) -> Iterator[tuple[str, FeaturePipeline | OutOfFoldScores]]:
    views = sorted({job.plan.spec.view for job in jobs})
    folds, batches = {}, {}
    for fold in sorted(table["fold"].unique().to_pylist()):
        folds[fold] = table.filter(pc.field("fold") == fold).sort_by(ROW_ORDER)
        batches[fold] = list(labelled_batches(source, folds[fold], views))
    for (held_out, is_final), own in groupby(jobs, lambda job: (job.held_out, job.is_final)):
        plans = [job.plan for job in own]
        training = [batch for fold in batches if fold != held_out for batch in batches[fold]]
        if not training:
            raise too_few_rows()
        for plan, pipeline in zip(plans, fit_pipelines(plans, training, classes, seed), strict=True):
            if held_out in folds:  # in a small set a fold may be empty
                evidence = [pipeline.scores(batch.views) for batch in batches[held_out]]
                yield plan.spec.name, OutOfFoldScores.of(folds[held_out], evidence)
            if is_final:
                yield plan.spec.name, pipeline
