"""Train both levels of the stack, from rows and a source of views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from stackspark.model import summary
from stackspark.model.base_training import plan_branches
from stackspark.model.contest import MetaRows, Trial, decide, try_candidate
from stackspark.model.meta_features import meta_inputs
from stackspark.model.stack import Stack
from stackspark.progress import Stopwatch, log
from stackspark.settings import Settings
from stackspark.settings.schema import enabled
from stackspark.spark.base_run import BaseRun
from stackspark.spark.checkpoints import Checkpoints
from stackspark.spark.distribute import in_tasks
from stackspark.spark.held_out import assemble
from stackspark.spark.mllib_placement import fit_on_cluster
from stackspark.spark.rows import Rows
from stackspark.spark.sources import Source
from stackspark.spark.splits import Placement, choose_splits
from stackspark.spark.task_placement import fit_in_tasks


@dataclass
class Record:
    """What training leaves besides the model. The meta rows of a loaded model are read on demand."""

    summary: dict[str, Any]
    meta_table: Callable[[], pa.Table]


def train_stack(
    rows: Rows,
    source: Source,
    settings: Settings,
    placement: Placement,
    checkpoints: Checkpoints,
    stopwatch: Stopwatch,
) -> tuple[Stack, Record]:
    log.info("Placement %s, since %s", placement.name, placement.reason)
    labels, learners = list(rows.counts), list(settings.base_learners)
    splits = choose_splits(rows, settings, placement)
    checkpoints = checkpoints.given(
        placement.name, settings.task_budget_mb, splits.held_out, splits.share, splits.refit
    )
    run = BaseRun(rows, source, plan_branches(settings, source.view_names), splits, settings, checkpoints)
    with stopwatch.stage("training the base learners"):
        base = fit_in_tasks(run) if placement.name == "tasks" else fit_on_cluster(run)
        meta_rows, keys = assemble(base.held_out, learners, len(labels))
    with stopwatch.stage("choosing the meta learner"):
        trials = _try_candidates(rows, meta_rows, settings)
        verdict = decide(trials, meta_rows, learners)
    candidates = {name: trial.combiner for name, trial in trials.items()}
    stack = Stack(labels, learners, base.branches, verdict.combiner, candidates)
    report = {
        **summary.leaderboard(stack, meta_rows, trials, verdict),
        "labels": labels,
        "rows": rows.total,
        "rows_left_out": rows.left_out,
        "placement": asdict(placement),
        "seconds": stopwatch.seconds,
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json"),
        "versions": {**summary.versions(), "spark": rows.frame.sparkSession.version},
    }
    table = summary.meta_table(meta_rows, keys, labels, settings.meta.features)
    return stack, Record(report, lambda: table)


def _try_candidates(rows: Rows, meta_rows: MetaRows, settings: Settings) -> dict[str, Trial]:
    candidates, seed = enabled(settings.meta.learners), settings.seed
    inputs = meta_inputs(meta_rows.features, list(settings.base_learners), settings.meta.features)

    def work(names: Sequence[str], _: pa.Table) -> Iterator[tuple[str, Trial]]:
        return ((name, try_candidate(meta_rows, inputs, candidates[name], seed)) for name in names)

    # The dearer candidates come last, so taking every other one evens out the tasks.
    names = list(candidates)
    trials = dict(in_tasks(rows.frame.sparkSession, rows.slots, names[::2] + names[1::2], work))
    return {name: trials[name] for name in names}
