"""The training rows: read once, counted, checked, and given hashes that no partitioning can change."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from stackspark.ensemble.decision import Label
from stackspark.errors import InputError
from stackspark.progress import log
from stackspark.settings import Settings
from stackspark.spark.dataset.sources import Payload
from stackspark.spark.runtime.columns import column, label_index
from stackspark.spark.runtime.tasks import count_slots

MAX_CLASSES = 100
HASH_RANGE = 2**62
MEGABYTE = 1_000_000

_MOST_COPIES = 100
_PARTITION_BYTES = 32 * MEGABYTE


@dataclass(frozen=True)
class Dataset:
    """`frame` holds the payload, and:

    key    what the user can join on
    y      the class, from 0
    group  a hash that decides the fold: the same for copies of a text, or within the user's group
    draw   a hash of the text that decides samples and the order of rows
    time, outside_<name>   where the user gave them
    """

    frame: DataFrame
    counts: dict[Label, int]
    left_out: int
    size: int
    digest: str
    partitions: int
    slots: int

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def wanted_partitions(self) -> int:
        """Full waves of tasks, none too large."""
        return math.ceil(max(self.size, 1) / _PARTITION_BYTES / self.slots) * self.slots

    def sample(self, share: float) -> DataFrame:
        return self.frame if share >= 1 else self.frame.where(F.col("draw") < int(share * HASH_RANGE))

    @contextmanager
    def spread(self) -> Iterator["Dataset"]:
        """The same rows, cached in even partitions whose content and order depend on the rows alone."""
        even = self.frame.repartition(self.wanted_partitions, "draw").sortWithinPartitions("draw", "y")
        with cached(even) as frame:
            yield replace(self, frame=frame, partitions=self.wanted_partitions)


def at_most(frame: DataFrame, rows: int) -> DataFrame:
    """A repeatable sample that is truly bounded, though one text such as "Great" be 1% of a dump."""
    copy = F.row_number().over(Window.partitionBy("draw").orderBy("y", "group", "key"))
    few_copies = frame.withColumn("copy", copy).where(F.col("copy") <= _MOST_COPIES).drop("copy")
    return few_copies.orderBy("draw", "y", "group", "key").limit(rows)


@contextmanager
def cached(frame: DataFrame, level: StorageLevel = StorageLevel.MEMORY_AND_DISK) -> Iterator[DataFrame]:
    try:
        yield frame.persist(level)
    finally:
        frame.unpersist()


@dataclass(frozen=True)
class Roles:
    """The user's other columns that training reads."""

    label: Column
    group: Column | None = None
    key: Column | None = None
    time: Column | None = None
    outside: dict[str, Column] = field(default_factory=dict)


@contextmanager
def read_rows(frame: DataFrame, payload: Payload, roles: Roles, seed: int) -> Iterator[Dataset]:
    def hashed(value: Column, purpose: str) -> Column:
        return F.pmod(F.xxhash64(F.lit(f"{purpose} {seed}"), value), F.lit(HASH_RANGE))

    carried = {**payload.columns, **roles.outside, "key": payload.key if roles.key is None else roles.key}
    carried |= {"draw": hashed(payload.key, "draw")} | ({} if roles.time is None else {"time": roles.time})
    checked = {"label": roles.label, "size": payload.size, "fingerprint": payload.fingerprint}
    checked["group"] = F.lit(None).cast("string") if roles.group is None else roles.group.cast("string")
    with cached(frame.select(*(it.alias(name) for name, it in (carried | checked).items()))) as stored:
        usable = F.col("fingerprint").isNotNull() & F.col("label").isNotNull()
        group_hash = hashed(F.coalesce("group", F.col("fingerprint").cast("string")), "group")
        identity = F.xxhash64(
            "fingerprint", group_hash, *(column(name) for name in carried if name not in payload.columns)
        )
        census = (
            stored.withColumn("partition", F.spark_partition_id())
            .groupBy(F.when(usable, F.col("label")).alias("label"))
            .agg(
                F.count("*").alias("rows"),
                F.sum("size").alias("size"),
                F.sum(identity.cast("decimal(38,0)")).alias("digest"),
                F.max("partition").alias("partition"),
            )
            .coalesce(1)
            .head(MAX_CLASSES + 2)
        )
        classes = sorted((it for it in census if it.label is not None), key=lambda it: it.label)
        counts = {it.label: it.rows for it in classes}
        if not counts:
            raise InputError("there are no rows with both a review and a label to learn from")
        if left_out := sum(it.rows for it in census if it.label is None):
            log.info("Left out %s rows with no review or no label", f"{left_out:,}")
        y = label_index(F.col("label"), list(counts))
        yield Dataset(
            stored.where(usable).select(*map(column, carried), y.alias("y"), group_hash.alias("group")),
            counts,
            left_out,
            size=int(sum(it.size for it in classes)),
            digest=repr([(it.label, it.rows, str(it.digest)) for it in classes]),
            partitions=max(it.partition for it in census) + 1,
            slots=count_slots(frame.sparkSession),
        )


def check_classes(counts: dict[Label, int], settings: Settings) -> None:
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"there are more than {MAX_CLASSES} different labels; is that the right label column?"
        )
    if len(counts) < 2:
        raise InputError(
            f"every review has the label {next(iter(counts))!r}; training needs at least two classes"
        )
    rarest = min(counts, key=lambda label: counts[label])
    if counts[rarest] < settings.folds:
        raise InputError(
            f"the class {rarest!r} has {counts[rarest]} review(s), too few for {settings.folds} folds; "
            "add reviews, leave that class out, or lower the setting folds"
        )
