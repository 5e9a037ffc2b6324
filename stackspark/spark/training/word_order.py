"""Train the word-order network in tasks, on the meta rows that the linear learners are least sure of."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stackspark.ensemble.base_level import WORD_ORDER, FeaturePipeline, NamedScores
from stackspark.ensemble.selection import MetaRows
from stackspark.ensemble.word_order import (
    Evidence,
    RoutedRows,
    TrainingSet,
    WordOrder,
    fit_router,
    likeliest_pairs,
    spread_corrections,
)
from stackspark.settings.learners import EXTRA_VIEWS
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.placements.base import BaseLevelResult, BaseLevelRun
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.runtime.tasks import run_in_tasks
from stackspark.text.vectoriser import OrderedTerms

_ALL_ROWS = -1  # the fit that the model keeps; fits 0 and 1 each leave out that half of the rows


def add_word_order(
    run: BaseLevelRun,
    base: BaseLevelResult,
    rows: MetaRows,
    scores: NamedScores,
    draws: NDArray[np.int64],
    stopwatch: Stopwatch,
) -> tuple[Sequence[FeaturePipeline], MetaRows]:
    """Give the pipeline of words a network, and the meta rows its column.

    `scores` are the pipelines' own columns for the meta rows. Each row's correction comes from a network
    that learnt from the other half of the rows, so the meta level can judge whether to keep the network.
    """
    settings = run.settings.network
    host = next(
        (pipeline for pipeline in base.pipelines if pipeline.is_linear_in_words(settings.learners)), None
    )
    is_possible = host and run.source.has_order and set(base.evidence) == set(run.folds.held_out)
    if not is_possible or len(draws) * settings.budget < settings.min_rows:
        return base.pipelines, rows
    affordable = int(run.settings.task_budget_mb * MEGABYTE * run.rows.total / max(run.rows.size, 1))
    of_words = {name: scores[name] for name in sorted(scores) if name.rpartition("_")[2] not in EXTRA_VIEWS}
    router, routing, routing_scores = fit_router(
        replace(rows, features=of_words), settings, min(settings.max_rows, affordable), run.settings.seed
    )
    routed = np.flatnonzero(routing.routes(np.exp(routing_scores)))
    wanted, first, copies = np.unique(draws[routed], return_index=True, return_inverse=True)
    if len(wanted) < settings.min_rows:
        return base.pipelines, rows
    distinct = routed[first]
    halves = rows.groups[distinct] % 2
    with stopwatch.stage("training the word-order network", len(wanted)):
        fits = _fit_in_tasks(run, base.evidence, wanted, routing_scores[distinct], rows.y[distinct], halves)
    corrections = np.empty(len(wanted))
    for half in (0, 1):
        corrections[halves == half] = fits[half][2]
    column = spread_corrections(
        corrections[copies], routed, likeliest_pairs(routing_scores[routed]), routing_scores.shape
    )
    word_order = WordOrder(settings.learners, router, routing, *fits[_ALL_ROWS][:2])
    pipelines = [replace(each, word_order=word_order) if each is host else each for each in base.pipelines]
    return pipelines, replace(rows, features=rows.features | {WORD_ORDER: column})


def _fit_in_tasks(
    run: BaseLevelRun,
    evidence: dict[int, Evidence],
    draws: NDArray[np.int64],
    scores: NDArray[np.float64],
    y: NDArray[np.int64],
    halves: NDArray[np.int64],
) -> dict[int, tuple]:
    """By fit: the embedded words, the network, and its corrections for the rows that it left out."""
    source, settings, seed = run.source, run.settings.network, run.settings.seed

    def work(fits: Sequence[int], table: pa.Table) -> Iterator[tuple[int, tuple]]:
        table = table.sort_by("draw")
        order = OrderedTerms.join([views.order for _, views in source.views(table, ["words"]) if views.order])
        training = TrainingSet(
            RoutedRows(scores, y, table["text_fold"].to_numpy()), order, evidence, settings
        )
        return ((fit, (training.words, *training.fit(halves != fit, seed))) for fit in fits)

    reviews = run.rows.with_draws(draws, "text_fold", *source.columns)
    return dict(run_in_tasks(reviews.sparkSession, run.rows.slots, [_ALL_ROWS, 0, 1], work, reviews))
