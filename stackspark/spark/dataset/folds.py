"""Decide which rows validate which fits, so that no learner is judged on a text that it has seen."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import Column, Window
from pyspark.sql import functions as F

from stackspark.settings import Settings
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.rows import HASH_RANGE, Dataset, cached

_NEGLIGIBLE_SHARE = 0.05  # learning from this much more is not worth a second fit
_TIME_SAMPLE_ROWS = 20_000
_TIME_SAMPLE_HELD_OUT = 20  # the fewest sampled rows beyond the first cut
_RARE_BELOW = 30  # a class that expects fewer held-out rows than this is not left to chance
_FEWEST_HELD_OUT = 3  # of a class, unless that is more than half of it
_GROUPS_RANKED = 200  # of a rare class; any others are too far down its order to be held out
_PARTITION_BYTES = 32 * MEGABYTE


@dataclass(frozen=True)
class Folds:
    """How the rows are validated. Fold 0 is the held-out share if there is only one."""

    held_out: list[int]  # each of these folds in turn is scored by learners that never saw it
    share: float  # of the rows, in one such fold
    refit: bool  # whether the final learners are fitted on every row, if the share turns out as planned


def choose_folds(rows: Dataset, settings: Settings, cross_validate: bool) -> Folds:
    if cross_validate:
        return Folds(list(range(settings.folds)), 1 / settings.folds, refit=True)
    share = min(settings.meta.holdout, settings.meta.max_holdout_rows / rows.total)
    return Folds([0], share, should_refit(settings, share))


def should_refit(settings: Settings, held_out_share: float) -> bool:
    return settings.meta.refit and held_out_share > _NEGLIGIBLE_SHARE


@contextmanager
def with_folds(rows: Dataset, folds: Folds) -> Iterator[Dataset]:
    """Add the columns `fold`, which is the row's own, and `text_fold`, in which its text is validated.

    A row is validated only if the two agree, and it teaches the learners of neither. They always agree when
    folds follow the text. Groups and times can put copies of a text into several folds, and then one of
    those is drawn for the text.
    """
    frame = rows.frame.withColumn("fold", _fold_column(rows, folds))
    if not (rows.has_own_groups or "time" in frame.columns):
        yield replace(rows, frame=frame.withColumn("text_fold", F.col("fold")))
        return
    lottery = F.xxhash64("fingerprint", "group", *["time"] * ("time" in frame.columns))
    copies, partitions = Window.partitionBy("fingerprint").orderBy(lottery), rows.full_waves(_PARTITION_BYTES)
    # The meta level is cross-validated by `group`, and must keep copies together too.
    of_first_copy = {"text_fold": F.first("fold").over(copies), "group": F.first("group").over(copies)}
    with cached(frame.repartition(partitions, "fingerprint").withColumns(of_first_copy)) as frame:
        yield replace(rows, frame=frame, partitions=partitions)


def _fold_column(rows: Dataset, folds: Folds) -> Column:
    """By time, fold 0 holds the latest rows, and each next fold the ones before."""
    edges = [folds.share * fold for fold in range(1, max(len(folds.held_out), 2))]
    if "time" in rows.frame.columns:
        passed = [F.coalesce(F.col("time") < cut, F.lit(True)) for cut in _times_back(rows, edges)]
    else:
        passed = [F.col("group") >= int(edge * HASH_RANGE) for edge in edges]
    fold = sum((is_past.cast("long") for is_past in passed), F.lit(0))
    return _stratified(rows, folds.share, fold) if len(folds.held_out) == 1 else fold


def _times_back(rows: Dataset, shares: list[float]) -> list[float]:
    """The times since which those shares of the dated rows were written, from a repeatable sample."""
    cuts = F.percentile("time", [1 - share for share in shares])
    sample = rows.sample(max(_TIME_SAMPLE_ROWS, _TIME_SAMPLE_HELD_OUT / shares[0]) / rows.total)
    return sample.select(cuts).collect()[0][0] or rows.frame.select(cuts).collect()[0][0]


def _stratified(rows: Dataset, share: float, fold: Column) -> Column:
    """Correct `fold` so that every rare class has its share held out, and keeps rows to learn from."""
    rare = [y for y, count in enumerate(rows.counts.values()) if count * share < _RARE_BELOW]
    if not rare:
        return fold
    order = F.max("time").desc_nulls_last() if "time" in rows.frame.columns else F.col("group")
    ranked = (
        rows.frame.where(F.col("y").isin(rare))
        .groupBy("y", "group")
        .agg(F.row_number().over(Window.partitionBy("y").orderBy(order, "group")).alias("rank"))
        .withColumn("groups", F.count("*").over(Window.partitionBy("y")))
        .where(F.col("rank") <= _GROUPS_RANKED)
    )
    held_out, kept = set[int](), set[int]()
    for row in ranked.collect():
        wanted = min(max(math.ceil(share * row.groups), _FEWEST_HELD_OUT), row.groups // 2)
        (held_out if row.rank <= wanted else kept).add(row.group)
    return F.when(_is_among(kept), 1).when(_is_among(held_out), 0).otherwise(fold)


def _is_among(groups: set[int]) -> Column:
    """Written as SQL, since `isin` calls the JVM once for each value."""
    return F.expr(f"`group` in ({', '.join(f'{group}L' for group in [-1, *sorted(groups)])})")
