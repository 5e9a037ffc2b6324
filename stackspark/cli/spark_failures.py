"""Turn a failure of Spark or of its Java into one line, and keep the log that says more."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import TimeoutExpired

from pyspark import SparkContext
from pyspark.sql import SparkSession

from stackspark.cli import interruption
from stackspark.cli.libraries import JARS_VARIABLE
from stackspark.errors import SetupError, StackSparkError, first_line

_SIGKILL, _SECONDS_FOR_JAVA_TO_END = 9, 0.2
_UNRESOLVED = re.compile(r"(?:unresolved dependency|download failed): ([^\s:!]+)")


class _SparkError(SetupError):
    """Spark itself failed, and the message points to its log."""


@contextmanager
def explaining_failures(log_file: Path | None) -> Iterator[None]:
    """Turn Spark's errors into SetupError. `log_file` is that of a Java that this process started."""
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


def silence_lost_connections(spark: SparkSession) -> None:
    """If Java dies, Py4J and Spark's accumulator server would print traces ahead of our own error."""
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.root.addFilter(lambda record: record.module != "java_gateway")  # it bypasses Py4J's logger
    spark.sparkContext._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]


@contextmanager
def java_log() -> Iterator[Path]:
    """A file for all that Java prints. It is kept only if Spark fails."""
    handle, name = tempfile.mkstemp(prefix="stackspark-", suffix=".log")
    os.close(handle)
    try:
        yield Path(name)
    finally:
        # Java still has the file open, and Windows cannot delete an open file.
        if not isinstance(sys.exception(), _SparkError) and sys.platform != "win32":
            Path(name).unlink()
