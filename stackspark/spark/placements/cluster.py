"""Placements `cluster` and `mllib`: the rows stay spread over the cluster, and the fits run side by side.

1. The text is tokenised once, into cached blocks, and one pass over those counts each term by class.
2. One task fits the feature transforms that need a sample, and the learners that can only learn from one.
3. Every other learner gets a fit from the table in `fits`, which is all that the two placements differ in.
4. The learners score the held-out rows. If those were many, the learners then go on to learn from them too.
"""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble.base_level import BaseLearner, FeaturePipeline, base_scores, join_rows
from stackspark.ensemble.base_training import FrequenciesByView, PipelinePlan, fit_pipelines, too_few_rows
from stackspark.ensemble.word_order import term_evidence
from stackspark.errors import InputError
from stackspark.features.transforms import SAMPLE_ROWS, FeatureSpec, class_frequencies, learn_weights
from stackspark.learners.fitting import FittedEstimator, balanced_quotas, proportional_quotas, quotas_for
from stackspark.learners.scores import with_class_shares
from stackspark.progress import log
from stackspark.settings.learners import LearnerSettings
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.folds import should_refit
from stackspark.spark.dataset.rows import HASH_RANGE, by_class, cached, first_of_each_class
from stackspark.spark.dataset.sources import Source, TextSource
from stackspark.spark.placements.base import (
    IN_ROW_ORDER,
    BaseLevelResult,
    BaseLevelRun,
    OutOfFoldScores,
    labelled_batches,
    task_load,
)
from stackspark.spark.placements.blocks import BlockMatrix, make_blocks
from stackspark.spark.placements.fits import TrainingMatrix, choose_fit, spans_cluster
from stackspark.spark.runtime.tasks import Batches, collect_results, driver_threads

# The text of one partition, in task budgets. Larger partitions start the solver nearer to its optimum.
_SMALLEST_PARTITION, _LARGEST_PARTITION = 0.25, 6
_FEWEST_OF_A_CLASS = 10  # that are kept when a sample or the held-out rows must be cut down
_MOST_SCORING_TASKS = 8  # each must be sent all the learners
_IS_WITHHELD = "fold = 0 or text_fold = 0"


def fit_on_cluster(run: BaseLevelRun, placement: str) -> BaseLevelResult:
    budget = run.settings.task_budget_mb * MEGABYTE
    most_partitions = math.ceil(task_load(run.rows) / (_SMALLEST_PARTITION * budget))
    partitions = min(run.rows.full_waves(_LARGEST_PARTITION * budget), most_partitions)
    most_threads = 1 + 2 * (1 + len(run.plans))  # each round has one for its sample and for each pipeline
    with ExitStack() as caches, driver_threads(run.rows.frame.sparkSession, most_threads) as threads:
        run = replace(run, rows=caches.enter_context(run.rows.spread(partitions)))
        rows, with_values = run.rows.frame, any(_needs_values(run, plan) for plan in run.plans)
        blocks = caches.enter_context(
            cached(make_blocks(rows, run.source, with_values, F.expr(_IS_WITHHELD)))
        )
        blocks.count()  # fills the cache in many small tasks, whose progress can be shown
        held_out = caches.enter_context(cached(_held_out_rows(run)))
        first = _Round(
            replace(run, checkpoints=run.checkpoints.given("held out")),
            placement,
            rows.where(f"not ({_IS_WITHHELD})"),
            blocks.where("not withheld"),
            partitions,
            caches,
        )
        fits = final_fits = first.start(threads)
        threads.submit(held_out.count)  # this runs whenever the fits leave a core idle
        # Groups, copies and ties in time can make the held-out share larger than was planned.
        if should_refit(run.settings, 1 - first.class_counts.sum() / run.rows.total):
            refit = replace(first, run=run, rows=rows, blocks=blocks, earlier=first)
            final_fits = refit.start(threads, fits)
        pipelines, names = [fit.result() for fit in fits], run.settings.network.learners
        out_of_fold = collect_results(held_out, partial(_score, run.source, pipelines))
        evidence = dict(
            enumerate(term_evidence(each, names) for each in pipelines if each.is_linear_in_words(names))
        )
        return BaseLevelResult([fit.result() for fit in final_fits], [out_of_fold], evidence)


def _reads_every_row(learner: LearnerSettings) -> bool:
    return spans_cluster(learner) and not learner.max_rows


def _is_weighted_text(run: BaseLevelRun, plan: PipelinePlan) -> bool:
    """Weighted vectors do not count, since only a sample shows whether they hold measurements."""
    return plan.spec.features == "weighted" and isinstance(run.source, TextSource)


def _needs_values(run: BaseLevelRun, plan: PipelinePlan) -> bool:
    return any(map(_reads_every_row, plan.learners.values())) and not _is_weighted_text(run, plan)


def _needs_sample(run: BaseLevelRun, plan: PipelinePlan) -> bool:
    return not (_is_weighted_text(run, plan) and all(map(_reads_every_row, plan.learners.values())))


class _Sample(NamedTuple):
    rows: DataFrame  # cached, with each row's `rank` in its class
    class_counts: NDArray[np.int64]
    pipelines: dict[FeatureSpec, FeaturePipeline]  # with only the learners that fit in one task


@dataclass
class _Round:
    """One fit of every pipeline, on `rows` and on the `blocks` that were made of them."""

    run: BaseLevelRun
    placement: str
    rows: DataFrame
    blocks: DataFrame
    partitions: int
    caches: ExitStack
    # What the linear solver found, by pipeline. A later round shares this, and so goes on from there.
    solutions: dict[FeatureSpec, dict[str, Any]] = field(default_factory=dict)
    earlier: _Round | None = None  # the round that had all these rows but the withheld ones

    def start(
        self, threads: ThreadPoolExecutor, earlier_fits: Sequence[Future[FeaturePipeline]] = ()
    ) -> list[Future[FeaturePipeline]]:
        """Fit the pipelines side by side. Each waits only for its own fit of the earlier round."""
        if not self.class_counts.all():
            label = list(self.run.rows.counts)[self.class_counts.argmin()]
            raise InputError(
                f"every review of the class {label!r} was held out; add some, or use placement=tasks"
            )
        sampled = [plan for plan in self.run.plans if _needs_sample(self.run, plan)]
        # A sample that already left rows out would be no better for having a few more to choose from.
        keeps_sample = self.earlier and self.earlier.sample_quotas.sum() < self.earlier.class_counts.sum()
        sample = threads.submit(self._fit_on_sample, sampled) if sampled and not keeps_sample else None
        return [
            threads.submit(self._fit_pipeline, sample, plan, earlier)
            for plan, earlier in zip_longest(self.run.plans, earlier_fits)
        ]

    @cached_property
    def frequencies(self) -> FrequenciesByView:
        classes = len(self.run.rows.counts)

        def count(examples: Any) -> dict[str, Any]:
            found = class_frequencies(examples, classes)
            return {} if found is None else {"frequencies": found}

        def count_views() -> FrequenciesByView:
            blocks = self.blocks.where("withheld") if self.earlier else self.blocks
            views = self.run.source.view_names
            totals = {view: replace(self._matrix(view), blocks=blocks).total(count) for view in views}
            if not all(totals.values()):
                raise too_few_rows()
            known = self.earlier.frequencies if self.earlier else {}
            return {view: total["frequencies"] + known.get(view, 0) for view, total in totals.items()}

        return self.run.checkpoints.stage("statistics", count_views)

    @property
    def class_counts(self) -> NDArray[np.int64]:
        return next(iter(self.frequencies.values()))[:, -1]

    @property
    def sample_quotas(self) -> NDArray[np.integer]:
        """The rows of each class that satisfy every sampled learner, as far as one task can hold them."""
        run, counts = self.run, self.class_counts
        learners = [learner for plan in run.plans for learner in plan.learners.values()]
        wanted = [quotas_for(learner, counts) for learner in learners if not _reads_every_row(learner)]
        quotas = np.max([balanced_quotas(counts, SAMPLE_ROWS), *wanted], axis=0)
        affordable = run.settings.task_budget_mb * MEGABYTE / task_load(run.rows) * run.rows.total
        return proportional_quotas(quotas, max(int(affordable), _FEWEST_OF_A_CLASS * len(counts)))

    def _matrix(self, view: str) -> BlockMatrix:
        taskfuls = task_load(self.run.rows) / (
            _LARGEST_PARTITION * self.run.settings.task_budget_mb * MEGABYTE
        )
        return BlockMatrix(self.blocks, self.partitions, taskfuls, view, self.run.source.widths[view])

    def _fit_on_sample(self, plans: Sequence[PipelinePlan]) -> _Sample:
        """Draw the sample, and fit on it these plans' transforms and the learners that need one task."""
        run, quotas = self.run, self.sample_quotas
        # A hash draws only about the rows that are asked for, and can miss a class that is mostly copies.
        shares = np.minimum((1.2 * quotas + 100) / self.class_counts, 1)
        likely = self.rows.where(F.col("draw") < by_class((shares * HASH_RANGE).astype(np.int64)))
        for candidates in (likely, self.rows):
            sample = self.caches.enter_context(cached(first_of_each_class(candidates, quotas).repartition(1)))
            counts = [row["count"] for row in sorted(sample.groupBy("y").count().collect())]
            if len(counts) == len(quotas):
                break
        plans = [
            plan._replace(
                learners={name: own for name, own in plan.learners.items() if not spans_cluster(own)}
            )
            for plan in plans
        ]
        work = partial(_fit_in_one_task, run.source, plans, self.frequencies, run.settings.seed)
        pipelines = run.checkpoints.given(plans).stage("features", lambda: collect_results(sample, work))
        return _Sample(
            sample, np.array(counts), dict(zip((plan.spec for plan in plans), pipelines, strict=True))
        )

    def _fit_pipeline(
        self, sample: Future[_Sample] | None, plan: PipelinePlan, earlier: Future[FeaturePipeline] | None
    ) -> FeaturePipeline:
        spec, learners, fitted_before = plan.spec, plan.learners, earlier and earlier.result()
        if not _needs_sample(self.run, plan):
            start = FeaturePipeline(spec.view, learn_weights(spec, self.frequencies[spec.view]), [])
        else:
            start = sample.result().pipelines[spec] if sample else cast(FeaturePipeline, fitted_before)
        done = {
            fitted.name: fitted for fitted in start.learners if not _reads_every_row(learners[fitted.name])
        }
        matrix, solutions = (
            self._matrix(spec.view).transformed(start.transform),
            self.solutions.setdefault(spec, {}),
        )

        by_max_rows = {0: TrainingMatrix(matrix, self.class_counts, self.caches, solutions)}
        remaining = {name: learner for name, learner in learners.items() if name not in done}
        for learner in remaining.values():
            if sample and learner.max_rows not in by_max_rows:
                by_max_rows[learner.max_rows] = self._part_of_sample(sample.result(), matrix, learner)
        with driver_threads(self.rows.sparkSession, len(learners)) as threads:
            matrices = [by_max_rows[learner.max_rows] for learner in remaining.values()]
            fitted = threads.map(partial(self._fit_learner, plan), remaining, matrices)
            return replace(start, learners=[*done.values(), *fitted])

    def _part_of_sample(
        self, sample: _Sample, whole: BlockMatrix, learner: LearnerSettings
    ) -> TrainingMatrix:
        counts = np.minimum(quotas_for(learner, self.class_counts), sample.class_counts)
        rows = sample.rows.where(F.col("rank") <= by_class(counts))
        blocks = self.caches.enter_context(cached(make_blocks(rows, self.run.source, True, F.lit(False))))
        return TrainingMatrix(replace(whole, blocks=blocks, partitions=1, taskfuls=1), counts, self.caches)

    def _fit_learner(self, plan: PipelinePlan, name: str, data: TrainingMatrix) -> BaseLearner:
        learner, view = plan.learners[name], plan.spec.view

        def fit() -> FittedEstimator:
            started, method = time.perf_counter(), choose_fit(self.placement, learner, data.matrix.is_sparse)
            scorer = method.fit(data, learner, self.run.settings.seed)
            scorer = with_class_shares(scorer, data.class_counts, self.class_counts)
            seconds = time.perf_counter() - started
            log.info("  %s learnt from the %s of %s rows in %.0f s", name, view, f"{data.rows:,}", seconds)
            return FittedEstimator(scorer, np.ones(data.classes, bool), data.rows, method.engine, seconds)

        checkpoints = self.run.checkpoints.given(data.matrix.transform, learner)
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
    quotas = np.maximum(proportional_quotas(run.rows.class_counts, most_rows), _FEWEST_OF_A_CLASS)
    held_out = first_of_each_class(run.rows.frame.where("fold = 0 and text_fold = 0"), quotas)
    return held_out.repartition(min(run.rows.slots, _MOST_SCORING_TASKS))


def _score(
    source: Source, pipelines: Sequence[FeaturePipeline], batches: Batches
) -> Iterator[OutOfFoldScores]:
    for table in map(pa.table, filter(len, batches)):
        scores = [base_scores(pipelines, views) for _, views in source.views(table, source.view_names)]
        yield OutOfFoldScores.of(table, join_rows(scores))
