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

from stackspark.ensemble.base_level import BaseLearner, FeaturePipeline, base_scores
from stackspark.ensemble.base_training import PipelinePlan, Statistics, fit_pipelines
from stackspark.errors import InputError
from stackspark.features.transforms import SAMPLE_ROWS, term_statistics
from stackspark.learners.fitting import FittedEstimator
from stackspark.progress import log
from stackspark.spark.dataset.folds import should_refit, task_load
from stackspark.spark.dataset.rows import MEGABYTE, at_most, cached
from stackspark.spark.dataset.sources import Source
from stackspark.spark.placements.base import ROW_ORDER, BaseResult, BaseRun, OutOfFoldScores, labelled_batches
from stackspark.spark.placements.mllib_fits import Examples, cluster_fit, make_examples
from stackspark.spark.runtime.tasks import Batches, collect_results, driver_threads, run_in_tasks, tree_sum

_SAMPLE_MARGIN = 1.1  # a hash draws only about the rows asked for; the exact sample is cut from those


def fit_on_cluster(run: BaseRun) -> BaseResult:
    with run.rows.spread() as rows:
        run = replace(run, rows=rows)
        is_held_out = run.splits.fold == run.splits.held_out[0]
        kept = replace(rows, frame=rows.frame.where(~is_held_out))
        first = replace(run, rows=kept, checkpoints=run.checkpoints.given("held out"))
        statistics = _count_terms(first)
        pipelines = _fit_pipelines(first, statistics)
        meta_rows = at_most(rows.frame.where(is_held_out), run.settings.meta.max_holdout_rows)
        held_out = collect_results(meta_rows, partial(_score, run.source, pipelines))
        # By the rows really held out: groups, copies and ties in time can make them more than was meant.
        if should_refit(run.settings, 1 - _class_rows(statistics).sum() / rows.total):
            rest = _count_terms(replace(run, rows=replace(rows, frame=rows.frame.where(is_held_out))))
            pipelines = _fit_pipelines(run, {view: it + rest[view] for view, it in statistics.items()})
        return BaseResult(pipelines, [held_out])


def _class_rows(statistics: Statistics) -> np.ndarray:
    return next(iter(statistics.values()))[:, -1]


def _fit_pipelines(run: BaseRun, statistics: Statistics) -> list[FeaturePipeline]:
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
    pipelines = run.checkpoints.given(sampled).stage(
        "features", lambda: _fit_on_sample(run, sampled, statistics)
    )
    threads = driver_threads(run.rows.frame.sparkSession, sum(len(plan.learners) for plan in run.plans))
    with ExitStack() as caches, threads:
        fits = []
        for plan, pipeline in zip(run.plans, pipelines, strict=True):
            names = [name for name, learner in plan.learners.items() if cluster_fit(learner)]
            width = statistics[pipeline.view].shape[1] - 1
            examples = make_examples(run.rows, run.source, pipeline, width, class_rows)
            if len(names) > 1:  # memory is left to MLlib's own copies, which it reads in every iteration
                caches.enter_context(cached(examples.frame, StorageLevel.DISK_ONLY))
            fits.append([threads.submit(_fit_part, run, plan, pipeline, name, examples) for name in names])
        return [
            replace(pipeline, learners=[*pipeline.learners, *(fit.result() for fit in own)])
            for pipeline, own in zip(pipelines, fits, strict=True)
        ]


def _fit_part(
    run: BaseRun, plan: PipelinePlan, pipeline: FeaturePipeline, name: str, examples: Examples
) -> BaseLearner:
    learner = plan.learners[name]

    def fit() -> FittedEstimator:
        started, method = time.perf_counter(), cluster_fit(learner)
        assert method is not None
        scorer = method.fit(examples, learner, run.settings.seed)
        seconds = time.perf_counter() - started
        log.info(
            "  %s learnt from the %s of %s rows in %.0f s", name, pipeline.view, f"{examples.rows:,}", seconds
        )
        return FittedEstimator(scorer, np.ones(examples.classes, bool), examples.rows, method.engine, seconds)

    return plan.part(
        name, run.checkpoints.given(pipeline.transform, learner).stage(f"{name}-{pipeline.view}", fit)
    )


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
        "statistics", lambda: tree_sum(run.rows.frame, run.rows.partitions, count)
    ):
        return statistics
    raise InputError("every review was held out, since they are all alike; add some that differ")


def _fit_on_sample(
    run: BaseRun, plans: Sequence[PipelinePlan], statistics: Statistics
) -> list[FeaturePipeline]:
    """Fit every shaper, and the learners that take a bounded sample."""
    source, classes, seed = run.source, len(run.rows.counts), run.settings.seed
    rows = int(_class_rows(statistics).sum())
    wanted = max([SAMPLE_ROWS, *(it.max_rows or rows for plan in plans for it in plan.learners.values())])
    affordable = run.settings.task_budget_mb * MEGABYTE / task_load(run.rows)
    share = min(_SAMPLE_MARGIN * wanted / rows, affordable)
    sample = run.rows.frame if share >= 1 else at_most(run.rows.sample(share), math.ceil(share * rows))

    def work(own: Sequence[PipelinePlan], table: pa.Table) -> Iterator[FeaturePipeline]:
        batches = list(labelled_batches(source, table.sort_by(ROW_ORDER), [plan.spec.view for plan in own]))
        return fit_pipelines(own, batches, classes, seed, statistics)

    return run_in_tasks(sample.sparkSession, run.rows.slots, plans, work, sample)


def _score(
    source: Source, pipelines: Sequence[FeaturePipeline], batches: Batches
) -> Iterator[OutOfFoldScores]:
    for table in (pa.table(batch) for batch in batches if len(batch)):
        views = source.views(table, source.view_names)
        yield OutOfFoldScores.of(table, [base_scores(pipelines, it) for _, it in views])
