"""Run Python functions on the cluster and bring back their results.

Results travel as pickles in a DataFrame, because Spark Connect has no RDDs.
"""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from typing import Any, ClassVar
from uuid import UUID, uuid4

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.errors import StackSparkError
from stackspark.spark.runtime.udfs import apply_in_arrow, collect_arrow

type Batches = Iterator[pa.RecordBatch]

_MESSAGE = "group int, payload binary"
_MESSAGE_SCHEMA = pa.schema([("group", pa.int32()), ("payload", pa.binary())])
_FAN_IN = 8  # the most partial sums that one task, or the driver, holds
_MOST_SLOTS = 20_000


def count_slots(spark: SparkSession) -> int:
    """How many tasks run at once. Spark Connect does not say, but cuts a range into that many partitions."""
    return spark.range(_MOST_SLOTS).select(F.spark_partition_id()).tail(1)[0][0] + 1


def attainable_slots(spark: SparkSession, wanted: int) -> int:
    """How many tasks can run at once, counting up to `wanted` that dynamic allocation would add."""
    present = count_slots(spark)
    if (spark.conf.get("spark.dynamicAllocation.enabled", "") or "").lower() != "true":
        return present
    executors, cores, cores_per_task = (
        int(spark.conf.get(f"spark.{name}", None) or default)
        for name, default in (
            ("dynamicAllocation.maxExecutors", wanted),
            ("executor.cores", 1),
            ("task.cpus", 1),
        )
    )
    return max(present, min(wanted, executors * (cores // cores_per_task)))


class Shared[Result]:
    """A value that a Python worker unpickles once, and not for every task, so that its caches last."""

    _latest: ClassVar[dict[UUID, Any]] = {}

    def __init__(self, value: Result) -> None:
        self._id, self._pickle = uuid4(), pickle.dumps(value)

    def __getstate__(self) -> dict[str, Any]:
        return {"_id": self._id, "_pickle": self._pickle}

    @cached_property  # one query may use several, which would otherwise evict each other
    def value(self) -> Result:
        if (found := self._latest.get(self._id)) is None:
            self._latest.clear()
            found = self._latest[self._id] = pickle.loads(self._pickle)
        return found


def driver_threads(spark: SparkSession, count: int) -> ThreadPoolExecutor:
    """Threads that submit jobs side by side."""
    # On Spark Connect, MLlib's models answer only in a thread that has an active session.
    activate = getattr(spark, "_set_default_and_active_session", lambda _: None)
    return ThreadPoolExecutor(count, initializer=activate, initargs=(spark,))


def collect_results[Result](frame: DataFrame, work: Callable[[Batches], Iterable[Result]]) -> list[Result]:
    """Collect whatever `work` yields from each partition, which must not grow with the rows."""
    return _receive(_send(frame, lambda batches: ((_partition(), result) for result in work(batches))))


def merge_by_key[Result](
    frame: DataFrame,
    work: Callable[[Batches], Iterable[tuple[int, Any]]],
    merge: Callable[[list[Any]], Result],
) -> list[Result]:
    """Merge, in a task for each key, the values of the (key, value) pairs that `work` yields."""
    return _receive(_merge_groups(_send(frame, work), merge))


def tree_sum(frame: DataFrame, partitions: int, work: Callable[[Batches], Iterable[dict[Any, Any]]]) -> dict:
    """Add up, key by key, what `work` yields. The sum is a tree, so the driver's share is bounded."""
    messages = _send(frame, lambda batches: [(_partition(), _add(work(batches)))])
    while partitions > _FAN_IN:
        partitions = math.ceil(partitions / _FAN_IN)
        messages = _merge_groups(messages.withColumn("group", F.col("group") % partitions), _add)
    return _add(_receive(messages))


def run_in_tasks[Job, Result](
    spark: SparkSession,
    slots: int,
    jobs: Sequence[Job],
    work: Callable[[Sequence[Job], pa.Table], Iterable[Result]],
    rows: DataFrame | None = None,
) -> list[Result]:
    """Deal `jobs` out to at most `slots` tasks, in runs. Each task is given all of `rows`, by broadcast."""
    tasks = min(slots, len(jobs))
    if not tasks:
        return []
    frame = spark.range(tasks, numPartitions=tasks).toDF("task")

    def run(batches: Batches) -> Iterable[Result]:
        table = pa.Table.from_batches(list(batches))
        task = table["task"][0].as_py()
        return work(jobs[len(jobs) * task // tasks : len(jobs) * (task + 1) // tasks], table)

    return collect_results(frame if rows is None else frame.crossJoin(F.broadcast(rows)), run)


def _add(parts: Iterable[dict[Any, Any]]) -> dict[Any, Any]:
    def add(total: dict[Any, Any], part: dict[Any, Any]) -> dict[Any, Any]:
        return total | {key: total[key] + value if key in total else value for key, value in part.items()}

    return reduce(add, parts, {})


def _partition() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def _send(frame: DataFrame, work: Callable[[Batches], Iterable[tuple[int, Any]]]) -> DataFrame:
    def message(group: int, value: object) -> pa.RecordBatch:
        return pa.record_batch([[group], [pickle.dumps(value)]], _MESSAGE_SCHEMA)

    def run(batches: Batches) -> Batches:
        try:
            for group, value in work(batches):
                yield message(group, value)
        except StackSparkError as error:  # as a result, it is neither retried nor wrapped in a Java trace
            yield message(0, error)
        for _ in batches:  # Spark reuses a worker only if it has read all its input
            pass

    return frame.mapInArrow(run, _MESSAGE)


def _merge_groups(messages: DataFrame, merge: Callable[[list[Any]], Any]) -> DataFrame:
    def run(group: pa.Table) -> pa.Table:
        try:
            merged = merge(_open(group["payload"]))
        except StackSparkError as error:
            merged = error
        return pa.table([group["group"][:1], [pickle.dumps(merged)]], schema=_MESSAGE_SCHEMA)

    return apply_in_arrow(messages.groupBy("group"), run, _MESSAGE)


def _receive(messages: DataFrame) -> list[Any]:
    return _open(collect_arrow(messages).sort_by("group")["payload"])


def _open(payloads: Iterable[pa.BinaryScalar]) -> list[Any]:
    values = [pickle.loads(payload.as_buffer()) for payload in payloads]
    for value in values:
        if isinstance(value, StackSparkError):
            raise value
    return values
