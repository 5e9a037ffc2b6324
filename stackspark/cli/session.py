"""The Spark session of a command: the one that spark-submit or SPARK_REMOTE offers, or a local one.

This module imports none of the numerical libraries, so that Java can start while they load.
"""

import ctypes
import io
import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Thread

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from stackspark.cli import interruption
from stackspark.cli.environment import check_java, check_workers
from stackspark.cli.local_settings import Needs, local_settings
from stackspark.cli.spark_failures import explaining_failures, java_log, silence_lost_connections
lazy from stackspark.serving.folders import ArrowFolder, Location
lazy from stackspark.spark.runtime.tasks import run_in_tasks

_M_ARENA_MAX = -8  # from glibc's malloc.h


@contextmanager
def spark_session(needs: Needs | None = None, *, check: bool = True) -> Iterator[SparkSession]:
    """Give a session, and turn Spark's own failures into one line. `check` tests a cluster's workers."""
    needs = needs or Needs()
    if platform.libc_ver()[0] == "glibc":  # or each thread would keep its freed memory from the others
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if is_session_offered():
        with explaining_failures(None):
            with _importing_meanwhile(needs.module):
                spark = _start({})
            if check and not (spark.conf.get("spark.master", "") or "").startswith("local["):
                check_workers(spark)
            yield spark
    else:
        with java_log() as log_file, explaining_failures(log_file):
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
    settings = local_settings(needs, java_version)
    with _importing_meanwhile(needs.module), _children_printing_to(log_file):
        spark = _start(settings)
    silence_lost_connections(spark)
    if needs.workers:
        Thread(target=_wake_workers, args=[spark], daemon=True).start()
    return spark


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
