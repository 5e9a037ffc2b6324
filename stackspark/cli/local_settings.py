"""Spark's settings for a local session, which follow the machine and the job."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stackspark.cli.environment import class_archive_options
from stackspark.cli.libraries import library_settings
from stackspark.spark.daemon import PRELOAD

_GIGABYTE = 2**30
_SMALL_BYTES = 50_000_000
# A job on fewer bytes than this, by what its workers do, ends too soon to repay Java's optimising compiler.
_BRIEF_BYTES = {
    "": _SMALL_BYTES,
    "inspecting": 200_000_000,
    "scoring": 200_000_000,
    "summarising": 500_000_000,
    "training": 500_000_000,
}
_TASK_GIGABYTES = 2  # what a Python worker may need, at the default task_budget_mb


class Needs(NamedTuple):
    """What must be known of a job before Java starts.

    Attributes
    ----------
    inputs : sequence of str
        What the job reads.
    workers : str
        What Python workers will do, if that is certain: "inspecting", "scoring", "summarising" or "training".
    spark_nlp : bool
        Whether to fetch Spark NLP's jar.
    output_format : str
        What `score` writes. A table needs a catalog that outlives the session, and Delta needs its jars.
    fits_in_java : bool
        Whether MLlib learns from every row, for which Java needs its optimising compiler.
    module : str
        A module to import while Java starts.
    """

    inputs: Sequence[str] = ()
    workers: str = ""
    spark_nlp: bool = False
    output_format: str = ""
    fits_in_java: bool = False
    module: str = ""


def local_settings(needs: Needs, java_version: str) -> dict[str, str]:
    """All the settings with which to start Spark on this machine."""
    settings = _sizes()
    heap = int(settings["spark.driver.memory"].removesuffix("g"))
    settings |= _jvm_tuning(java_version, heap, needs) | _worker_tuning(needs.workers)
    settings |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    return settings | library_settings(needs.inputs, needs.output_format, needs.spark_nlp)


def available_resources(system: Path = Path("/")) -> tuple[int, int]:
    """The cores, and the gigabytes of memory, that this process may use. A container's limits count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = 8 * _GIGABYTE
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def numbers(*files: Path) -> list[int]:
        """The numbers in the files, or none where they are absent or say "max"."""
        try:
            return [int(word) for file in files for word in file.read_text().split()]
        except OSError, ValueError:
            return []

    for group in _control_groups(system):
        # Version 2 of cgroups has the first of each pair of names, and version 1 the second.
        memory = min([memory, *numbers(group / "memory.max"), *numbers(group / "memory.limit_in_bytes")])
        quota = numbers(group / "cpu.max") or numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores, memory // _GIGABYTE


def _control_groups(system: Path) -> Iterator[Path]:
    """The folders of this process's Linux control groups and of their parents, any of which may limit it."""
    memberships = system / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        yield from (system / "sys/fs/cgroup" / controllers / folder for folder in [group, *group.parents])


def _sizes() -> dict[str, str]:
    cores, memory = available_resources()
    tasks = max(1, min(cores, memory // 2 // _TASK_GIGABYTES))
    # What a few workers leave over goes to Java, because MLlib slows down once its rows spill to disk.
    heap = max(1, memory // 3, 2 * memory // 3 - tasks * _TASK_GIGABYTES)
    return {
        "spark.master": f"local[{tasks}]",
        "spark.driver.memory": f"{heap}g",
        "spark.sql.shuffle.partitions": str(2 * tasks),
        "spark.sql.files.maxPartitionBytes": "16m",  # small tasks end together, and show progress often
        "spark.sql.execution.arrow.maxRecordsPerBatch": "2000",
        "spark.sql.execution.arrow.maxBytesPerBatch": str(4 << 20),
        "spark.buffer.size": str(1 << 20),
        "spark.broadcast.compress": "false",  # nothing crosses a network
        "spark.shuffle.checksum.enabled": "false",  # they serve only to diagnose a damaged transfer
        "spark.sql.inMemoryColumnarStorage.compressed": "false",  # it is slow, and gains nothing on reviews
    }


def _jvm_tuning(java_version: str, heap_gigabytes: int, needs: Needs) -> dict[str, str]:
    options = ["-XX:+UseParallelGC", "-XX:MetaspaceSize=256m", *class_archive_options(java_version)]
    options.append("-Dderby.stream.error.field=java.lang.System.err")  # or the catalog leaves a derby.log
    # Isolation is for shared servers, and has the code generator ask for each class over a socket.
    settings = {"spark.sql.artifact.isolation.enabled": "false"}
    size = _input_bytes(needs)
    if size < (_SMALL_BYTES if needs.fits_in_java else _BRIEF_BYTES[needs.workers]):
        options += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m"]
        settings["spark.buffer.pageSize"] = "1m"
        # So little is written to disk that the time to compress it matters more than the room.
        settings |= {"spark.shuffle.compress": "false", "spark.rdd.compress": "false"}
        if size < _SMALL_BYTES or needs.workers != "training":
            options.append("-Xmn192m")  # large fresh pages would cost more than they save
        else:  # what survives a collection is cached rows, so it should be copied only once
            young, initial = (heap_gigabytes * 1024 // parts for parts in (8, 2))
            options += [f"-Xmn{young}m", f"-Xms{initial}m", "-XX:+AlwaysTenure"]
    if size >= _SMALL_BYTES and sys.platform == "linux":
        options.append("-XX:+UseTransparentHugePages")  # they halve the cost of fresh memory
    return settings | {"spark.driver.extraJavaOptions": " ".join(options)}


def _worker_tuning(work: str) -> dict[str, str]:
    if sys.platform != "linux":  # elsewhere it is not safe to fork with our libraries loaded
        return {}
    return {
        "spark.python.daemon.module": "stackspark.spark.daemon",
        f"spark.executorEnv.{PRELOAD}": work,
        # Keep freed memory, because asking the system for fresh pages costs more than the work.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(_GIGABYTE),
        # A block beyond this size has a mapping of its own, and so can grow without being copied.
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(128 << 20),
        "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    }


def _input_bytes(needs: Needs) -> float:
    """The size of the inputs if they are all local files, and otherwise infinity."""
    are_files = bool(needs.inputs) and all(map(os.path.isfile, needs.inputs))
    return sum(map(os.path.getsize, needs.inputs)) if are_files else math.inf
