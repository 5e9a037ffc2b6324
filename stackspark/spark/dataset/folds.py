"""Decide where the learners train, and which rows are held out for the meta level."""

from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F

from stackspark.errors import InputError, SettingsError
from stackspark.settings import Settings
from stackspark.spark.dataset.rows import HASH_RANGE, MEGABYTE, Dataset

_ROW_OVERHEAD_BYTES = 200  # what a row costs a task however short it is: keys, dense features, scores
_NEGLIGIBLE_SHARE = 0.05
_TIME_SAMPLE_ROWS = 20_000
_TIME_SAMPLE_HELD_OUT = 20  # the fewest sampled rows beyond the first cut


@dataclass(frozen=True)
class Placement:
    name: str
    reason: str


@dataclass(frozen=True)
class Folds:
    fold: Column
    held_out: list[int]  # each of these folds in turn is scored by learners that never saw it
    share: float  # of the rows, in one such fold
    refit: bool  # whether the final learners are fitted anew on every row, if the share is as planned


def task_load(rows: Dataset) -> int:
    return max(rows.size, rows.total * _ROW_OVERHEAD_BYTES)


def choose_placement(rows: Dataset, settings: Settings) -> Placement:
    load, budget = task_load(rows) / MEGABYTE, settings.task_budget_mb
    fits = load <= budget
    comparison = f"{load:,.1f} MB of reviews {'fit' if fits else 'exceed'} the budget of {budget:g} MB a task"
    only_in_mllib = [name for name, learner in settings.base_learners.items() if learner.kind == "mllib"]
    if settings.placement == "mllib":
        return Placement("mllib", "the setting placement asks for it")
    if only_in_mllib or not fits:
        reason = f"the learner {only_in_mllib[0]} is one of MLlib's" if only_in_mllib else comparison
        if settings.placement == "tasks":
            remedy = "" if only_in_mllib else ", or raise task_budget_mb if the workers have room"
            raise SettingsError(f"placement=tasks cannot work, since {reason}; use placement=auto{remedy}")
        return Placement("mllib", reason)
    return Placement("tasks", comparison)


def should_refit(settings: Settings, held_out_share: float) -> bool:
    return settings.meta.refit and held_out_share > _NEGLIGIBLE_SHARE


def choose_folds(rows: Dataset, settings: Settings, placement: Placement) -> Folds:
    """Fold 0 is the held-out share. By time, it holds the latest rows, and each next fold the ones before."""
    if placement.name == "tasks" and settings.meta.rows == "folds":
        held_out, share, refit = list(range(settings.folds)), 1 / settings.folds, True
    else:
        share = min(settings.meta.holdout, settings.meta.max_holdout_rows / rows.total)
        held_out, refit = [0], should_refit(settings, share)
    edges = [share * fold for fold in range(1, max(len(held_out), 2))]
    if "time" in rows.frame.columns:
        passed = [F.coalesce(F.col("time") < cut, F.lit(True)) for cut in _times_back(rows, edges)]
    else:
        passed = [F.col("group") >= int(edge * HASH_RANGE) for edge in edges]
    return Folds(sum((it.cast("long") for it in passed), F.lit(0)), held_out, share, refit)


def _times_back(rows: Dataset, shares: list[float]) -> list[float]:
    """The times since which those shares of the rows were written. Exact on a sample, and so repeatable."""
    sample = rows.sample(
        max(_TIME_SAMPLE_ROWS / rows.total, _TIME_SAMPLE_HELD_OUT / (shares[0] * rows.total))
    )
    cuts = sample.select(F.percentile("time", [1 - share for share in shares])).collect()[0][0]
    if not cuts:
        raise InputError("the time column holds no number, date or ISO timestamp; check timeCol or --time")
    return cuts
