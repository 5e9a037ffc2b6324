"""The Spark session of a command: the one that spark-submit or SPARK_REMOTE offers, or a local one."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from stackspark.cli.environment import check_java, check_workers
from stackspark.errors import SetupError, StackSparkError, first_line
from stackspark.model import files
from stackspark.model.folders import ArrowFolder
from stackspark.spark.persistence import STAGES, uses_spark_nlp
from stackspark.spark.token_stages import spark_nlp_coordinate

_GIGABYTE = 2**30
_SMALL_INPUT_BYTES = 50_000_000
_TASK_GIGABYTES = 2  # what a Python worker may need, at the default task_budget_mb
_WORKER_ALLOCATOR = str(_GIGABYTE)


@contextmanager
def spark_session(
    inputs: Sequence[str] = (), *, check: bool = True, spark_nlp: bool = False
) -> Iterator[SparkSession]:
    """Spark's own failures become one line. With `check`, a cluster's workers are checked first."""
    is_given = "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ
    log_file = None if is_given else Path(tempfile.mkdtemp(prefix="stackspark-")) / "spark.log"
    try:
        builder = SparkSession.builder.appName("stackspark")
        if spark_nlp and not is_given:
            builder = builder.config("spark.jars.packages", spark_nlp_coordinate())
        spark = _start_locally(builder, log_file, _is_small(inputs)) if log_file else builder.getOrCreate()
        if check and not (spark.conf.get("spark.master", "") or "").startswith("local["):
            check_workers(spark)
        yield spark
    except Exception as error:
        if isinstance(error, StackSparkError) or not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        kept, log_file = log_file, None
        if spark_nlp and kept and "unresolved dependency" in kept.read_text(errors="replace"):
            raise SetupError(f"cannot get {spark_nlp_coordinate()} from Maven Central; see {kept}") from error
        raise SetupError(
            f"Spark failed: {first_line(error)}; see {kept or 'the log of the driver'}"
        ) from error
    finally:
        if log_file:
            log_file.unlink(missing_ok=True)
            log_file.parent.rmdir()


def model_uses_spark_nlp(path: str) -> bool:
    """Asked before Spark starts, since a jar cannot be added later. Only a local model can say."""
    if "://" in path or not any(Path(path).glob(f"*/{STAGES}")):
        return False
    return uses_spark_nlp(files.read(ArrowFolder(path)))


def _is_small(inputs: Sequence[str]) -> bool:
    """Whether these are local files, and few enough bytes for a job of seconds."""
    paths = [Path(it) for it in inputs]
    return (
        bool(paths)
        and all(map(os.path.isfile, paths))
        and sum(it.stat().st_size for it in paths) < _SMALL_INPUT_BYTES
    )


def _start_locally(builder: SparkSession.Builder, log_file: Path, is_brief: bool) -> SparkSession:
    check_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # nothing outside this machine needs to connect
    memory = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _GIGABYTE if hasattr(os, "sysconf") else 8
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    tasks = max(1, min(cores, memory // 2 // _TASK_GIGABYTES))
    settings = {
        "spark.master": f"local[{tasks}]",
        "spark.driver.memory": f"{max(1, memory // 3)}g",
        # In a brief job, the optimising compiler takes more time than it wins back.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC"
        + " -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m" * is_brief,
        "spark.sql.shuffle.partitions": str(2 * tasks),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "2000",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Keep freed memory in the workers: asking the system for fresh pages costs more than the work.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": _WORKER_ALLOCATOR,
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": _WORKER_ALLOCATOR,
    }
    if sys.platform == "linux":  # elsewhere it is not safe to fork with these libraries loaded
        settings["spark.python.daemon.module"] = "stackspark.spark.daemon"
    with _standard_error_to(log_file):  # the JVM inherits it, and the workers print through the JVM
        return builder.config(map=dict(settings)).getOrCreate()


@contextmanager
def _standard_error_to(path: Path) -> Iterator[None]:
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
