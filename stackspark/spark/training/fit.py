"""Train both levels of the stack, from rows and a source of views."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import SparkSession

from stackspark import __version__
from stackspark.ensemble.base_level import FeaturePipeline
from stackspark.ensemble.base_training import plan_pipelines
from stackspark.ensemble.meta_table import to_table
from stackspark.ensemble.meta_training import fit_stack
from stackspark.ensemble.selection import MetaRows, cross_validate_candidates
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError
from stackspark.progress import log
from stackspark.settings import Settings
from stackspark.settings.schema import enabled
from stackspark.spark.dataset.folds import Placement, choose_folds
from stackspark.spark.dataset.rows import Dataset
from stackspark.spark.dataset.sources import Source
from stackspark.spark.placements.base import BaseRun, assemble
from stackspark.spark.placements.cluster import fit_on_cluster
from stackspark.spark.placements.tasks import fit_in_tasks
from stackspark.spark.runtime.checkpoints import Checkpoints
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.runtime.tasks import run_in_tasks


@dataclass
class TrainingRecord:
    """What training leaves besides the model. The meta rows of a loaded model are read on demand."""

    summary: dict[str, Any]
    meta_table: Callable[[], pa.Table]
    fingerprints: NDArray[np.int64] | None = None  # of the training texts, from `sample_fingerprints`


class Trained(NamedTuple):
    stack: Stack
    record: TrainingRecord
    draws: NDArray[np.int64]  # of each meta row, by which its text can be found again


def train_stack(
    rows: Dataset,
    source: Source,
    settings: Settings,
    placement: Placement,
    checkpoints: Checkpoints,
    stopwatch: Stopwatch,
) -> Trained:
    log.info("Placement %s, since %s", placement.name, placement.reason)
    labels, learners = list(rows.counts), list(settings.base_learners)
    splits = choose_folds(rows, settings, placement)
    checkpoints = checkpoints.given(
        placement.name, settings.task_budget_mb, splits.held_out, splits.share, splits.refit
    )
    run = BaseRun(rows, source, plan_pipelines(settings, source.view_names), splits, settings, checkpoints)
    with stopwatch.stage("training the base learners"):
        base = fit_in_tasks(run) if placement.name == "tasks" else fit_on_cluster(run)
        meta_rows, identity = assemble(base.held_out, learners, len(labels), settings.most_meta_rows)
    details = {
        "labels": labels,
        "rows": rows.total,
        "rows_left_out": rows.left_out,
        "placement": asdict(placement),
        "seconds": stopwatch.seconds,
        "seed": settings.seed,
        "versions": _versions(rows.frame.sparkSession),
    }
    with stopwatch.stage("choosing the meta learner"):
        stack, record = train_meta_level(
            rows.frame.sparkSession, rows.slots, base.pipelines, meta_rows, identity["key"], settings, details
        )
    return Trained(stack, record, identity["draw"].to_numpy())


def train_meta_level(
    spark: SparkSession,
    slots: int,
    pipelines: Sequence[FeaturePipeline],
    rows: MetaRows,
    keys: pa.ChunkedArray,
    settings: Settings,
    details: dict[str, Any],
) -> tuple[Stack, TrainingRecord]:
    names, labels = list(enabled(settings.meta.learners)), details["labels"]
    if empty := [name for name, values in rows.features.items() if not np.isfinite(values).any()]:
        raise InputError(f"no held-out row has a number in {empty[0]}; check that column and its row keys")
    mixed = [name for start in range(slots) for name in names[start::slots]]  # the later ones take longer
    done = dict(
        run_in_tasks(
            spark, slots, mixed, lambda own, _: cross_validate_candidates(rows, own, settings).items()
        )
    )
    stack, leaderboard, held_out = fit_stack(
        labels, pipelines, rows, {it: done[it] for it in names}, settings
    )
    table = to_table(rows, keys, labels, held_out, settings.meta.features == "classes")
    summary = {**details, **leaderboard, "settings": settings.model_dump(mode="json")}
    return stack, TrainingRecord(summary, lambda: table)


def _versions(spark: SparkSession) -> dict[str, str]:
    libraries = ("numpy", "numba", "pyarrow", "scikit-learn", "pystemmer", "simplemma", "regex")
    own = {"stackspark": __version__, "python": python_version(), "spark": spark.version}
    return own | {name: version(name) for name in libraries}
