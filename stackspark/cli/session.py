"""The Spark session of a command: the one that spark-submit or SPARK_REMOTE offers, or a local one.

This module imports none of the numerical libraries, so that Java can start while they load.
"""

import ctypes
import io
import json
import logging
import math
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from subprocess import TimeoutExpired
from threading import Thread
from typing import NamedTuple

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from stackspark.cli import interruption
from stackspark.cli.environment import check_java, check_workers, class_archive_options
from stackspark.cli.libraries import JARS_VARIABLE, library_settings
from stackspark.errors import SetupError, StackSparkError, first_line
from stackspark.spark.daemon import PRELOAD
lazy from stackspark.serving.folders import ArrowFolder, Location
lazy from stackspark.spark.runtime.tasks import run_in_tasks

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
_SIGKILL, _SECONDS_FOR_JAVA_TO_END = 9, 0.2
_M_ARENA_MAX = -8  # from glibc's malloc.h
_UNRESOLVED = re.compile(r"(?:unresolved dependency|download failed): ([^\s:!]+)")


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


class _SparkError(SetupError):
    """Spark itself failed, and the message points to its log."""


@contextmanager
def spark_session(needs: Needs | None = None, *, check: bool = True) -> Iterator[SparkSession]:
    """Give a session, and turn Spark's own failures into one line. `check` tests a cluster's workers."""
    needs = needs or Needs()
    if platform.libc_ver()[0] == "glibc":  # or each thread would keep its freed memory from the others
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if is_session_offered():
        with _explaining_failures(None):
            with _importing_meanwhile(needs.module):
                spark = _start({})
            if check and not (spark.conf.get("spark.master", "") or "").startswith("local["):
                check_workers(spark)
            yield spark
    else:
        with _log_file() as log_file, _explaining_failures(log_file):
            yield _start_locally(needs, log_file)


def is_session_offered() -> bool:
    """Whether spark-submit or Spark Connect supplies the session, so that we start no Java of our own."""
    return "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ


def needs_spark_nlp_jar(model: str) -> bool:
    """Whether a saved model tokenises with Spark NLP. Only a local model can say so before Spark starts."""
    if ":/" not in model and not any(Path(model).glob("generation-*/stages")):
        return False
    if not Location.parse(model).is_local:
        return False
    folder = ArrowFolder(model)
    generations = {name.partition("/")[0] for name in folder.files() if "/stages/" in name}
    with suppress(OSError, ValueError, KeyError):  # loading the model will say what is damaged
        summaries = [json.loads(folder.read_text(f"{name}/training.json")) for name in generations]
        return any(summary["settings"]["text"]["spark_nlp"] for summary in summaries)
    return False


def separate_standard_error() -> None:
    """spark-submit merges Python's standard error into its output, so send ours through Java's."""
    jvm_error = launch_gateway().jvm.java.lang.System.err

    class ThroughJvm(io.TextIOBase):
        def write(self, text: str) -> int:
            jvm_error.print(text)
            return len(text)

    sys.stderr = ThroughJvm()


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


@contextmanager
def _explaining_failures(log_file: Path | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, StackSparkError) or interruption.has_happened():
            raise
        if log_file and _was_java_killed():
            raise SetupError(
                "Spark's Java process was killed, most likely because the machine ran out of memory; "
                "close other programs, or use a machine with more, and run this again"
            ) from error
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        cause = f"Spark failed: {first_line(error)}"
        if log_file and (missing := _UNRESOLVED.search(log_file.read_text(errors="replace"))):
            cause = f"cannot get {missing[1]} from Maven Central (set {JARS_VARIABLE} to use local jars)"
        raise _SparkError(f"{cause}; see {log_file or 'the log of the driver'}") from error


def _was_java_killed() -> bool:
    """Whether the Java that this process started was ended by SIGKILL, as Linux does when memory runs out."""
    if java := getattr(SparkContext._gateway, "proc", None):
        with suppress(TimeoutExpired):  # its sockets close a moment before it has ended
            return java.wait(_SECONDS_FOR_JAVA_TO_END) == -_SIGKILL
    return False


def _silence_lost_connections(spark: SparkSession) -> None:
    """If Java dies, Py4J and Spark's accumulator server would print traces ahead of our own error."""
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.root.addFilter(lambda record: record.module != "java_gateway")  # it bypasses Py4J's logger
    spark.sparkContext._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]


@contextmanager
def _log_file() -> Iterator[Path]:
    """A file for all that Java prints. It is kept only if Spark fails."""
    handle, name = tempfile.mkstemp(prefix="stackspark-", suffix=".log")
    os.close(handle)
    try:
        yield Path(name)
    finally:
        # Java still has the file open, and Windows cannot delete an open file.
        if not isinstance(sys.exception(), _SparkError) and sys.platform != "win32":
            Path(name).unlink()


@contextmanager
def _importing_meanwhile(module: str) -> Iterator[None]:
    def load() -> None:
        with suppress(Exception):  # the command imports it again, and then meets the same fault
            import_module(module)

    importer = Thread(target=load if module else None, daemon=True)
    importer.start()
    yield
    importer.join()


def _start(settings: dict[str, str]) -> SparkSession:
    settings = {"spark.app.name": "stackspark", **settings}
    if "SPARK_REMOTE" not in os.environ:
        SparkContext.getOrCreate(SparkConf().setAll(list(settings.items())))
        interruption.take_over()
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    interruption.cancel_jobs_of(spark)
    return spark


def _start_locally(needs: Needs, log_file: Path) -> SparkSession:
    java_version = check_java()
    if running := SparkSession.getActiveSession():
        return running
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # nothing outside this machine needs to connect
    settings = _sizes()
    heap = int(settings["spark.driver.memory"].removesuffix("g"))
    settings |= _jvm_tuning(java_version, heap, needs) | _worker_tuning(needs.workers)
    settings |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= library_settings(needs.inputs, needs.output_format, needs.spark_nlp)
    with _importing_meanwhile(needs.module), _children_printing_to(log_file):
        spark = _start(settings)
    _silence_lost_connections(spark)
    if needs.workers:
        Thread(target=_wake_workers, args=[spark], daemon=True).start()
    return spark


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
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(_GIGABYTE),
        "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    }


def _input_bytes(needs: Needs) -> float:
    """The size of the inputs if they are all local files, and otherwise infinity."""
    are_files = bool(needs.inputs) and all(map(os.path.isfile, needs.inputs))
    return sum(map(os.path.getsize, needs.inputs)) if are_files else math.inf


def _wake_workers(spark: SparkSession) -> None:
    """Start Python's workers now. That takes seconds, and the first queries leave a core free."""
    with suppress(Exception):  # the job's own first task will meet the same fault, and report it
        run_in_tasks(spark, 1, [None], lambda *_: [])


@contextmanager
def _children_printing_to(path: Path) -> Iterator[None]:
    """A process that is started meanwhile prints to `path` for good. Spark's workers print through Java."""
    sys.stdout.flush()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("wb") as file:
            for descriptor in originals:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)
