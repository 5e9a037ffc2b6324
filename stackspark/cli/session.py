"""The Spark session of a command: the one that spark-submit or SPARK_REMOTE offers, or a local one."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from pyspark.sql import SparkSession

from stackspark.cli.class_archive import archive_options
from stackspark.cli.environment import check_java, check_workers
from stackspark.errors import SetupError, StackSparkError, first_line
from stackspark.spark.daemon import PRELOAD
from stackspark.spark.runtime.tasks import run_in_tasks
from stackspark.spark.stages.token_stages import spark_nlp_coordinate

_GIGABYTE = 2**30
_SMALL_INPUT_BYTES = 50_000_000
_TASK_GIGABYTES = 2  # what a Python worker may need, at the default task_budget_mb


class Needs(NamedTuple):
    """What must be known of a job before the JVM starts."""

    inputs: Sequence[str] = ()
    workers: str = ""  # what Python workers will do, if that is certain: "scoring" or "training"
    spark_nlp: bool = False


@contextmanager
def spark_session(needs: Needs | None = None, *, check: bool = True) -> Iterator[SparkSession]:
    """Spark's own failures become one line. With `check`, a cluster's workers are checked first."""
    builder, needs = SparkSession.builder.appName("stackspark"), needs or Needs()
    if "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ:
        with _explaining_failures(None):
            spark = builder.getOrCreate()
            if check and not (spark.conf.get("spark.master", "") or "").startswith("local["):
                check_workers(spark)
            yield spark
    else:
        with _log_file() as log_file, _explaining_failures(log_file, needs.spark_nlp):
            yield start_locally(builder, needs, log_file)


def needs_spark_nlp_jar(model: str) -> bool:
    summaries = (stages.with_name("training.json") for stages in Path(model).glob("generation-*/stages"))
    return any(json.loads(path.read_bytes())["settings"]["text"]["spark_nlp"] for path in summaries)


class _SparkFailure(SetupError):
    """Its message points to the log."""


@contextmanager
def _explaining_failures(log_file: Path | None, fetches_spark_nlp: bool = False) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, StackSparkError) or not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        cause = f"Spark failed: {first_line(error)}"
        if fetches_spark_nlp and log_file and "unresolved dependency" in log_file.read_text(errors="replace"):
            cause = f"cannot get {spark_nlp_coordinate()} from Maven Central"
        raise _SparkFailure(f"{cause}; see {log_file or 'the log of the driver'}") from error


@contextmanager
def _log_file() -> Iterator[Path]:
    """It is kept only if Spark fails."""
    handle, name = tempfile.mkstemp(prefix="stackspark-", suffix=".log")
    os.close(handle)
    try:
        yield Path(name)
    finally:
        if not isinstance(sys.exception(), _SparkFailure):
            Path(name).unlink()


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
        run_in_tasks(spark, 1, [None], lambda *_: [])


@contextmanager
def standard_error_to(path: Path) -> Iterator[None]:
    """A process that is started meanwhile writes there for good."""
    original = os.dup(2)
    try:
        with path.open("wb") as file:
            os.dup2(file.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def separate_standard_error() -> None:
    """spark-submit merges Python's standard error into its output, so send ours through the JVM's."""
    from pyspark.java_gateway import launch_gateway

    jvm_error = launch_gateway().jvm.java.lang.System.err

    class ThroughJvm(io.TextIOBase):
        def write(self, text: str) -> int:
            jvm_error.print(text)
            return len(text)

    sys.stderr = ThroughJvm()
