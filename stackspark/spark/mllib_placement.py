"""Placement `mllib`: each fit spans the cluster, and the fits run at the same time."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel

from stackspark.errors import InputError
from stackspark.learners.features import SAMPLE_ROWS, term_statistics
from stackspark.learners.fitting import Fitted
from stackspark.model.base_level import Branch, Part, gather
from stackspark.model.base_training import BranchPlan, Statistics, fit_branches
from stackspark.progress import log
from stackspark.spark.base_run import BaseResult, BaseRun
from stackspark.spark.distribute import Batches, driver_threads, gathered, in_tasks, summed
from stackspark.spark.held_out import ROW_ORDER, HeldOut, labelled_batches
from stackspark.spark.mllib_fits import Examples, cluster_fit, make_examples
from stackspark.spark.rows import MEGABYTE, at_most, cached
from stackspark.spark.sources import Source
from stackspark.spark.splits import should_refit, task_load

_SAMPLE_MARGIN = 1.1  # a hash draws only about the rows asked for; the exact sample is cut from those


def fit_on_cluster(run: BaseRun) -> BaseResult:
    with run.rows.spread() as rows:
        run = replace(run, rows=rows)
        is_held_out = run.splits.fold == run.splits.held_out[0]
        kept = replace(rows, frame=rows.frame.where(~is_held_out))
        first = replace(run, rows=kept, checkpoints=run.checkpoints.given("held out"))
        statistics = _count_terms(first)
        branches = _fit_branches(first, statistics)
        meta_rows = at_most(rows.frame.where(is_held_out), run.settings.meta.max_holdout_rows)
        held_out = gathered(meta_rows, partial(_score, run.source, branches))
        # By the rows really held out: groups, copies and ties in time can make them more than was meant.
        if should_refit(run.settings, 1 - _class_rows(statistics).sum() / rows.total):
            rest = _count_terms(replace(run, rows=replace(rows, frame=rows.frame.where(is_held_out))))
            branches = _fit_branches(run, {view: it + rest[view] for view, it in statistics.items()})
        return BaseResult(branches, [held_out])


def _class_rows(statistics: Statistics) -> np.ndarray:
    return next(iter(statistics.values()))[:, -1]


def _fit_branches(run: BaseRun, statistics: Statistics) -> list[Branch]:
    class_rows = _class_rows(statistics)
    if not class_rows.all():
        label = list(run.rows.counts)[class_rows.argmin()]
        raise InputError(
            f"every review of the class {label!r} was held out; add some, or use placement=tasks"
        )
    sampled = [
        plan._replace(learners={n: it for n, it in plan.learners.items() if not cluster_fit(it)})
        for plan in run.plans
    ]
    branches = run.checkpoints.given(sampled).stage(
        "features", lambda: _fit_on_sample(run, sampled, statistics)
    )
    threads = driver_threads(run.rows.frame.sparkSession, sum(len(plan.learners) for plan in run.plans))
    with ExitStack() as caches, threads:
        fits = []
        for plan, branch in zip(run.plans, branches, strict=True):
            names = [name for name, learner in plan.learners.items() if cluster_fit(learner)]
            width = statistics[branch.view].shape[1] - 1
            examples = make_examples(run.rows, run.source, branch, width, class_rows)
            if len(names) > 1:  # memory is left to MLlib's own copies, which it reads in every iteration
                caches.enter_context(cached(examples.frame, StorageLevel.DISK_ONLY))
            fits.append([threads.submit(_fit_part, run, plan, branch, name, examples) for name in names])
        return [
            replace(branch, parts=[*branch.parts, *(fit.result() for fit in own)])
            for branch, own in zip(branches, fits, strict=True)
        ]


def _fit_part(run: BaseRun, plan: BranchPlan, branch: Branch, name: str, examples: Examples) -> Part:
    learner = plan.learners[name]

    def fit() -> Fitted:
        started, method = time.perf_counter(), cluster_fit(learner)
        assert method is not None
        scorer = method.fit(examples, learner, run.settings.seed)
        seconds = time.perf_counter() - started
        log.info(
            "  %s learnt from the %s of %s rows in %.0f s", name, branch.view, f"{examples.rows:,}", seconds
        )
        return Fitted(scorer, np.ones(examples.classes, bool), examples.rows, method.engine, seconds)

    return plan.part(name, run.checkpoints.given(branch.shaper, learner).stage(f"{name}-{branch.view}", fit))


def _count_terms(run: BaseRun) -> Statistics:
    source, classes = run.source, len(run.rows.counts)

    def count(batches: Batches) -> Iterator[Statistics]:
        totals: Statistics = {}
        for batch in batches:
            for views, y in labelled_batches(source, pa.table(batch), source.view_names):
                for view, counts in views.counts.items():
                    totals[view] = term_statistics(counts, y, classes, totals.get(view))
        yield totals

    if statistics := run.checkpoints.stage(
        "statistics", lambda: summed(run.rows.frame, run.rows.partitions, count)
    ):
        return statistics
    raise InputError("every review was held out, since they are all alike; add some that differ")


def _fit_on_sample(run: BaseRun, plans: Sequence[BranchPlan], statistics: Statistics) -> list[Branch]:
    """Fit every shaper, and the learners that take a bounded sample."""
    source, classes, seed = run.source, len(run.rows.counts), run.settings.seed
    rows = int(_class_rows(statistics).sum())
    wanted = max([SAMPLE_ROWS, *(it.max_rows or rows for plan in plans for it in plan.learners.values())])
    affordable = run.settings.task_budget_mb * MEGABYTE / task_load(run.rows)
    share = min(_SAMPLE_MARGIN * wanted / rows, affordable)
    sample = run.rows.frame if share >= 1 else at_most(run.rows.sample(share), math.ceil(share * rows))

    def work(own: Sequence[BranchPlan], table: pa.Table) -> Iterator[Branch]:
        batches = list(labelled_batches(source, table.sort_by(ROW_ORDER), [plan.input.view for plan in own]))
        return fit_branches(own, batches, classes, seed, statistics)

    return in_tasks(sample.sparkSession, run.rows.slots, plans, work, sample)


def _score(source: Source, branches: Sequence[Branch], batches: Batches) -> Iterator[HeldOut]:
    for table in (pa.table(batch) for batch in batches if len(batch)):
        views = source.views(table, source.view_names)
        yield HeldOut.of(table, [gather(branches, it) for _, it in views])
