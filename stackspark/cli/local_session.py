"""Spark in local mode, tuned to this machine and to the job."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from pyspark.sql import SparkSession

from stackspark.cli.class_archive import archive_options
from stackspark.cli.environment import check_java
from stackspark.cli.standard_error import standard_error_to
from stackspark.spark.daemon import PRELOAD
from stackspark.spark.distribute import in_tasks
from stackspark.spark.token_stages import spark_nlp_coordinate

_GIGABYTE = 2**30
_SMALL_INPUT_BYTES = 50_000_000
_TASK_GIGABYTES = 2  # what a Python worker may need, at the default task_budget_mb


class Needs(NamedTuple):
    """What must be known of a job before the JVM starts."""

    inputs: Sequence[str] = ()
    workers: str = ""  # what Python workers will do, if that is certain: "scoring" or "training"
    spark_nlp: bool = False


def start_locally(builder: SparkSession.Builder, needs: Needs, log_file: Path) -> SparkSession:
    java_version = check_java()
    if running := SparkSession.getActiveSession():
        return running
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # nothing outside this machine needs to connect
    settings = _sizes() | _jvm_tuning(java_version, _is_small(needs.inputs)) | _worker_tuning(needs.workers)
    settings |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    if needs.spark_nlp:
        settings["spark.jars.packages"] = spark_nlp_coordinate()
    with standard_error_to(log_file):  # the workers print through the JVM
        spark = builder.config(map=dict(settings)).getOrCreate()
    if needs.workers:
        Thread(target=_wake_workers, args=[spark], daemon=True).start()
    return spark


def _sizes() -> dict[str, str]:
    memory = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _GIGABYTE if hasattr(os, "sysconf") else 8
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    tasks = max(1, min(cores, memory // 2 // _TASK_GIGABYTES))
    # What few workers leave over goes to the JVM: MLlib slows down once its rows spill to disk.
    heap = max(1, memory // 3, 2 * memory // 3 - tasks * _TASK_GIGABYTES)
    return {
        "spark.master": f"local[{tasks}]",
        "spark.driver.memory": f"{heap}g",
        "spark.sql.shuffle.partitions": str(2 * tasks),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "2000",
    }


def _jvm_tuning(java_version: str, is_brief: bool) -> dict[str, str]:
    options = ["-XX:+UseParallelGC", "-XX:MetaspaceSize=256m", *archive_options(java_version)]
    # Isolation is for shared servers, and has the code generator ask for each class over a socket.
    settings = {"spark.sql.artifact.isolation.enabled": "false"}
    if is_brief:  # then the optimising compiler, and large fresh pages, take more time than they win back
        options += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-Xmn192m"]
        settings["spark.buffer.pageSize"] = "1m"
    return settings | {"spark.driver.extraJavaOptions": " ".join(options)}


def _worker_tuning(work: str) -> dict[str, str]:
    if sys.platform != "linux":  # elsewhere it is not safe to fork with our libraries loaded
        return {}
    return {
        "spark.python.daemon.module": "stackspark.spark.daemon",
        f"spark.executorEnv.{PRELOAD}": work,
        # Keep freed memory: asking the system for fresh pages costs more than the work.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(_GIGABYTE),
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(_GIGABYTE),
    }


def _is_small(inputs: Sequence[str]) -> bool:
    """Whether these are local files, and few enough bytes for a job of seconds."""
    return (
        bool(inputs)
        and all(map(os.path.isfile, inputs))
        and sum(map(os.path.getsize, inputs)) < _SMALL_INPUT_BYTES
    )


def _wake_workers(spark: SparkSession) -> None:
    """Python takes seconds to start, and the first queries leave a core free."""
    with suppress(Exception):  # the job's own first task will meet the same fault, and report it
        in_tasks(spark, 1, [None], lambda *_: [])
