"""Placement `tasks`: every task holds all the rows, and fits some of the folds and learners on them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stackspark.model.base_level import Branch
from stackspark.model.base_training import BranchPlan, fit_branches
from stackspark.spark.base_run import BaseResult, BaseRun
from stackspark.spark.distribute import in_tasks
from stackspark.spark.held_out import ROW_ORDER, HeldOut, labelled_batches, too_few_rows
from stackspark.spark.sources import Source


class Job(NamedTuple):
    plan: BranchPlan
    held_out: int | None  # the fold to leave out and score
    is_final: bool


def fit_in_tasks(run: BaseRun) -> BaseResult:
    stages = {plan.input.name: run.checkpoints.given(plan) for plan in run.plans}
    results = {name: checkpoints.find(name) for name, checkpoints in stages.items()}
    missing = [plan for plan in run.plans if results[plan.input.name] is None]
    jobs = [Job(plan, fold, not run.splits.refit) for fold in run.splits.held_out for plan in missing]
    jobs += [Job(plan, None, True) for plan in missing if run.splits.refit]
    work = partial(_run_jobs, run.source, len(run.rows.counts), run.settings.seed)
    frame = run.rows.frame.withColumn("fold", run.splits.fold)
    done = in_tasks(frame.sparkSession, run.rows.slots, jobs, work, frame)
    for name in (plan.input.name for plan in missing):
        own = [item for owner, item in done if owner == name]
        final = next(item for item in own if isinstance(item, Branch))
        results[name] = stages[name].keep(name, [final, *(it for it in own if isinstance(it, HeldOut))])
    return BaseResult([it[0] for it in results.values() if it], [it[1:] for it in results.values() if it])


def _run_jobs(
    source: Source, classes: int, seed: int, jobs: Sequence[Job], table: pa.Table
) -> Iterator[tuple[str, Branch | HeldOut]]:
    views = sorted({job.plan.input.view for job in jobs})
    folds, batches = {}, {}
    for fold in sorted(table["fold"].unique().to_pylist()):
        folds[fold] = table.filter(pc.field("fold") == fold).sort_by(ROW_ORDER)
        batches[fold] = list(labelled_batches(source, folds[fold], views))
    for (held_out, is_final), own in groupby(jobs, lambda job: (job.held_out, job.is_final)):
        plans = [job.plan for job in own]
        training = [batch for fold in batches if fold != held_out for batch in batches[fold]]
        if not training:
            raise too_few_rows()
        for plan, branch in zip(plans, fit_branches(plans, training, classes, seed), strict=True):
            if held_out in folds:  # in a small set a fold may be empty
                evidence = [branch.evidence(batch.views) for batch in batches[held_out]]
                yield plan.input.name, HeldOut.of(folds[held_out], evidence)
            if is_final:
                yield plan.input.name, branch
