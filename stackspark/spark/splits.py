"""Decide where the learners train, and which rows are held out for the meta level."""

from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F

from stackspark.errors import SettingsError
from stackspark.settings import Settings
from stackspark.spark.rows import HASH_RANGE, MEGABYTE, Rows

_ROW_OVERHEAD_BYTES = 200  # what a row costs a task however short it is: keys, dense features, scores
_NEGLIGIBLE_SHARE = 0.05


@dataclass(frozen=True)
class Placement:
    name: str
    reason: str


@dataclass(frozen=True)
class Splits:
    fold: Column
    held_out: list[int]  # each of these folds in turn is scored by learners that never saw it
    share: float  # of the rows, in one such fold
    refit: bool  # whether the final learners are fitted anew on every row


def task_load(rows: Rows) -> int:
    return max(rows.size, rows.total * _ROW_OVERHEAD_BYTES)


def choose_placement(rows: Rows, settings: Settings) -> Placement:
    load, budget = task_load(rows) / MEGABYTE, settings.task_budget_mb
    fits = load <= budget
    comparison = f"{load:,.1f} MB of reviews {'fit' if fits else 'exceed'} the budget of {budget:g} MB a task"
    if settings.placement == "auto":
        return Placement("tasks" if fits else "mllib", comparison)
    if settings.placement == "tasks" and not fits:
        raise SettingsError(f"{comparison}; raise task_budget_mb if the workers have room, or use placement=auto")
    return Placement(settings.placement, "the setting placement asks for it")


def choose_splits(rows: Rows, settings: Settings, placement: Placement) -> Splits:
    if placement.name == "tasks" and settings.meta.rows == "folds":
        return Splits(F.col("group") % settings.folds, list(range(settings.folds)), 1 / settings.folds, True)
    share = min(settings.meta.holdout, settings.meta.max_holdout_rows / rows.total)
    fold = (F.col("group") >= int(share * HASH_RANGE)).cast("long")
    return Splits(fold, [0], share, settings.meta.refit and share > _NEGLIGIBLE_SHARE)
