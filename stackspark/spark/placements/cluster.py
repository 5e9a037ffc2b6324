"""Placements `cluster` and `mllib`: the rows stay spread over the cluster, and the fits run side by side.

1. The text is tokenised once, into cached blocks, and one pass over those counts each term by class.
2. One task fits the feature transforms that need a sample, and the learners that can only learn from one.
3. Every other learner gets a fit from the table in `fits`, which is all that the two placements differ in.
4. The learners score the held-out rows. If those were many, the learners then go on to learn from them too.
"""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble.base_level import BaseLearner, FeaturePipeline, base_scores, join_rows
from stackspark.ensemble.base_training import FrequenciesByView, PipelinePlan, fit_pipelines, too_few_rows
from stackspark.errors import InputError
from stackspark.features.transforms import SAMPLE_ROWS, FeatureTransform, class_frequencies, learn_weights
from stackspark.learners.fitting import FittedEstimator, balanced_quotas, proportional_quotas, quotas_for
from stackspark.learners.scores import with_class_shares
from stackspark.progress import log
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.folds import should_refit, task_load
from stackspark.spark.dataset.rows import HASH_RANGE, by_class, cached, first_of_each_class
from stackspark.spark.dataset.sources import Source, TextSource
from stackspark.spark.placements.base import (
    IN_ROW_ORDER,
    BaseLevelResult,
    BaseLevelRun,
    OutOfFoldScores,
    labelled_batches,
)
from stackspark.spark.placements.blocks import BlockMatrix, make_blocks
from stackspark.spark.placements.fits import TrainingMatrix, choose_fit, spans_cluster
from stackspark.spark.runtime.tasks import Batches, collect_results, driver_threads

# The text of one partition, in task budgets. Larger partitions start the solver nearer to its optimum.
_SMALLEST_PARTITION, _LARGEST_PARTITION = 0.25, 6
_FEWEST_VALIDATED = 10  # a class keeps this many of its held-out rows when there are too many in all
_MOST_SCORING_TASKS = 8  # each must be sent all the learners
_IS_WITHHELD = "fold = 0 or text_fold = 0"


def fit_on_cluster(run: BaseLevelRun, placement: str) -> BaseLevelResult:
    budget = run.settings.task_budget_mb * MEGABYTE
    most_partitions = math.ceil(task_load(run.rows) / (_SMALLEST_PARTITION * budget))
    partitions = min(run.rows.full_waves(_LARGEST_PARTITION * budget), most_partitions)
    with ExitStack() as caches:
        run = replace(run, rows=caches.enter_context(run.rows.spread(partitions)))
        with_values = not all(_is_weighted_text(run, plan) for plan in run.plans if _reads_every_row(plan))
        blocks = make_blocks(run.rows.frame, run.source, with_values, F.expr(_IS_WITHHELD))
        caches.enter_context(cached(blocks))
        fitter, held_out = _Fitter(run, placement, blocks, partitions, caches), _held_out_rows(run)
        with driver_threads(blocks.sparkSession, 1) as thread:
            thread.submit(caches.enter_context(cached(held_out)).count)  # while the fits leave cores idle
            pipelines = fitter.fit(with_held_out=False)
        out_of_fold = collect_results(held_out, partial(_score, run.source, pipelines))
        # Groups, copies and ties in time can make the held-out share larger than was planned.
        if should_refit(run.settings, 1 - fitter.class_counts.sum() / run.rows.total):
            log.info("  learning from the held-out rows too")
            pipelines = fitter.fit(with_held_out=True)
        return BaseLevelResult(pipelines, [out_of_fold])


def _reads_every_row(plan: PipelinePlan) -> bool:
    return any(spans_cluster(learner) and not learner.max_rows for learner in plan.learners.values())


def _is_weighted_text(run: BaseLevelRun, plan: PipelinePlan) -> bool:
    """Such a transform needs no sample, and no values. Vectors may prove to hold measurements, which do."""
    return plan.spec.features == "weighted" and isinstance(run.source, TextSource)


class _Fitter:
    """Fits every pipeline: first without the held-out rows, and then perhaps with them."""

    def __init__(
        self, run: BaseLevelRun, placement: str, blocks: DataFrame, partitions: int, caches: ExitStack
    ) -> None:
        self._run, self._placement, self._caches = run, placement, caches
        self._blocks, self._partitions = blocks, partitions
        self._frequencies: FrequenciesByView = {}
        self._solutions: dict[str, dict[str, Any]] = {plan.spec.name: {} for plan in run.plans}
        self._first_fit: list[FeaturePipeline] = []

    @property
    def class_counts(self) -> NDArray[np.int64]:
        """The rows of each class that the latest fit could learn from."""
        return next(iter(self._frequencies.values()))[:, -1]

    def fit(self, with_held_out: bool) -> list[FeaturePipeline]:
        run = self._run
        self._checkpoints = run.checkpoints.given(with_held_out)
        self._rows = run.rows.frame if with_held_out else run.rows.frame.where(f"not ({_IS_WITHHELD})")
        self._teaching = self._blocks if with_held_out else self._blocks.where("not withheld")
        self._add_frequencies(self._blocks.where(F.col("withheld") == with_held_out))
        # A sample that already left rows out would be no better for a refit.
        self._keeps_sampled = with_held_out and self._sample_quotas().sum() < self.class_counts.sum()
        with driver_threads(self._rows.sparkSession, 1 + len(run.plans)) as threads:
            sampled = threads.submit(self._fit_on_sample)
            fits = [threads.submit(self._fit_pipeline, at, sampled) for at in range(len(run.plans))]
            self._first_fit = [fit.result() for fit in fits]
        return self._first_fit

    def _add_frequencies(self, blocks: DataFrame) -> None:
        classes = len(self._run.rows.counts)

        def count(examples: Any) -> dict[str, Any]:
            found = class_frequencies(examples, classes)
            return {} if found is None else {"frequencies": found}

        def count_views() -> FrequenciesByView:
            self._blocks.count()  # fills the cache in many small tasks, whose progress can be shown
            totals = {view: self._matrix(blocks, view).total(count) for view in self._run.source.view_names}
            if not all(totals.values()):
                raise too_few_rows()
            return {view: total["frequencies"] for view, total in totals.items()}

        added = self._checkpoints.stage("statistics", count_views)
        self._frequencies = {view: own + self._frequencies.get(view, 0) for view, own in added.items()}
        if not self.class_counts.all():
            label = list(self._run.rows.counts)[self.class_counts.argmin()]
            raise InputError(
                f"every review of the class {label!r} was held out; add some, or use placement=tasks"
            )

    def _matrix(self, blocks: DataFrame, view: str) -> BlockMatrix:
        return BlockMatrix(blocks, self._partitions, view, self._run.source.widths[view])

    def _sample_quotas(self) -> NDArray[np.integer]:
        """The rows of each class that satisfy every sampled learner, as far as one task can hold them."""
        run, counts = self._run, self.class_counts
        learners = [learner for plan in run.plans for learner in plan.learners.values()]
        wanted = [quotas_for(own, counts) for own in learners if own.max_rows or not spans_cluster(own)]
        quotas = np.max([balanced_quotas(counts, SAMPLE_ROWS), *wanted], axis=0)
        affordable = run.settings.task_budget_mb * MEGABYTE / task_load(run.rows) * run.rows.total
        return proportional_quotas(quotas, max(int(affordable), _FEWEST_VALIDATED * len(counts)))

    def _draw_sample(self) -> None:
        quotas = self._sample_quotas()
        # A hash draws only about the rows that are asked for, and far fewer where a class has many copies.
        shares = np.minimum((1.2 * quotas + 100) / self.class_counts, 1)
        likely = self._rows.where(F.col("draw") < by_class((shares * HASH_RANGE).astype(np.int64)))
        for rows in (likely, self._rows):
            self._sample = self._caches.enter_context(
                cached(first_of_each_class(rows, quotas).repartition(1))
            )
            counts = {row.y: row["count"] for row in self._sample.groupBy("y").count().collect()}
            if len(counts) == len(quotas):
                break
        self._sample_counts = np.array([counts[y] for y in range(len(quotas))])

    def _fit_on_sample(self) -> dict[str, FeaturePipeline]:
        """Fit the transforms that need a sample, and the learners that cannot span the cluster."""
        run, plans = self._run, []
        for plan in run.plans:
            in_task = {name: learner for name, learner in plan.learners.items() if not spans_cluster(learner)}
            if (
                any(own.max_rows for own in plan.learners.values())
                or in_task
                or not _is_weighted_text(run, plan)
            ):
                plans.append(plan._replace(learners=in_task))
        if not plans:
            return {}
        if self._keeps_sampled:
            earlier = dict(zip((plan.spec.name for plan in run.plans), self._first_fit, strict=True))
            return {plan.spec.name: earlier[plan.spec.name] for plan in plans}
        self._draw_sample()
        work = partial(_fit_in_one_task, run.source, plans, self._frequencies, run.settings.seed)
        pipelines = self._checkpoints.given(plans).stage(
            "features", lambda: collect_results(self._sample, work)
        )
        return {plan.spec.name: pipeline for plan, pipeline in zip(plans, pipelines, strict=True)}

    def _fit_pipeline(self, at: int, sampled: Future[dict[str, FeaturePipeline]]) -> FeaturePipeline:
        plan = self._run.plans[at]
        spec, learners = plan.spec, plan.learners
        transform: FeatureTransform
        if _is_weighted_text(self._run, plan) and all(
            spans_cluster(learner) and not learner.max_rows for learner in learners.values()
        ):
            transform, done = learn_weights(spec, self._frequencies[spec.view]), []
        else:
            pipeline = sampled.result()[spec.name]
            transform = pipeline.transform
            done = [
                fitted
                for fitted in pipeline.learners
                if learners[fitted.name].max_rows or not spans_cluster(learners[fitted.name])
            ]
        names = [name for name in learners if name not in {fitted.name for fitted in done}]
        data = {
            size: self._training_matrix(plan, transform, name)
            for name in names
            for size in [learners[name].max_rows]
        }
        with driver_threads(self._rows.sparkSession, len(learners)) as threads:
            fits = [
                threads.submit(self._fit_learner, plan, name, data[learners[name].max_rows]) for name in names
            ]
            return FeaturePipeline(spec.view, transform, [*done, *(fit.result() for fit in fits)])

    def _training_matrix(self, plan: PipelinePlan, transform: FeatureTransform, name: str) -> TrainingMatrix:
        """All the rows, or a part of the sample for a learner that has `max_rows`."""
        learner, counts = plan.learners[name], self.class_counts
        matrix = self._matrix(self._teaching, plan.spec.view).transformed(transform)
        if learner.max_rows:
            counts = np.minimum(quotas_for(learner, counts), self._sample_counts)
            rows = self._sample.where(F.col("rank") <= by_class(counts))
            blocks = self._caches.enter_context(
                cached(make_blocks(rows, self._run.source, True, F.lit(False)))
            )
            matrix = replace(matrix, blocks=blocks, partitions=1)
        return TrainingMatrix(matrix, counts, self._caches, self._solutions[plan.spec.name])

    def _fit_learner(self, plan: PipelinePlan, name: str, data: TrainingMatrix) -> BaseLearner:
        learner, view = plan.learners[name], plan.spec.view

        def fit() -> FittedEstimator:
            started, method = time.perf_counter(), choose_fit(self._placement, learner, data.matrix.is_sparse)
            scorer = method.fit(data, learner, self._run.settings.seed)
            scorer = with_class_shares(scorer, data.class_counts, self.class_counts)
            seconds = time.perf_counter() - started
            log.info("  %s learnt from the %s of %s rows in %.0f s", name, view, f"{data.rows:,}", seconds)
            return FittedEstimator(scorer, np.ones(data.classes, bool), data.rows, method.engine, seconds)

        checkpoints = self._checkpoints.given(data.matrix.transform, learner)
        return plan.base_learner(name, checkpoints.stage(f"{name}-{view}", fit))


def _fit_in_one_task(
    source: Source, plans: Sequence[PipelinePlan], frequencies: FrequenciesByView, seed: int, batches: Batches
) -> Iterator[FeaturePipeline]:
    table, views = (
        pa.Table.from_batches(list(batches)).sort_by(IN_ROW_ORDER),
        {plan.spec.view for plan in plans},
    )
    classes = len(next(iter(frequencies.values())))
    return fit_pipelines(
        plans, list(labelled_batches(source, table, sorted(views))), classes, seed, frequencies
    )


def _held_out_rows(run: BaseLevelRun) -> DataFrame:
    most_rows = min(run.most_meta_rows, run.settings.meta.max_holdout_rows)
    quotas = np.maximum(proportional_quotas(run.rows.class_counts, most_rows), _FEWEST_VALIDATED)
    held_out = first_of_each_class(run.rows.frame.where("fold = 0 and text_fold = 0"), quotas)
    return held_out.repartition(min(run.rows.slots, _MOST_SCORING_TASKS))


def _score(
    source: Source, pipelines: Sequence[FeaturePipeline], batches: Batches
) -> Iterator[OutOfFoldScores]:
    for table in map(pa.table, filter(len, batches)):
        scores = [base_scores(pipelines, views) for _, views in source.views(table, source.view_names)]
        yield OutOfFoldScores.of(table, join_rows(scores))
