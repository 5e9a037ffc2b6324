"""The Spark session of a command: the one that spark-submit or SPARK_REMOTE offers, or a local one."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from stackspark.cli.environment import check_workers
from stackspark.cli.local_session import Needs, start_locally
from stackspark.errors import SetupError, StackSparkError, first_line
from stackspark.spark.token_stages import spark_nlp_coordinate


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
