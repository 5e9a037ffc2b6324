"""A model's folder on any of Spark's file systems, through Spark's own readers and writers."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from stackspark.errors import first_line
from stackspark.serving.folders import ArrowFolder, Folder
from stackspark.spark.runtime.columns import literal
from stackspark.spark.runtime.tasks import Batches, collect_results

_ROWS_PER_MESSAGE = 20_000
_SCHEME_AND_HOST = re.compile(r"^\w+:(//[^/]*)?")


def open_folder(spark: SparkSession, path: str | os.PathLike[str]) -> Folder:
    """In local mode a local path needs no Spark job, and so gets plain files in place of part files."""
    path = os.fspath(path)
    in_this_process = (
        type(spark) is SparkSession
        and (spark.conf.get("spark.master", "") or "").split("[")[0] == "local"
        and not (os.environ.get("HADOOP_CONF_DIR") or spark.conf.get("spark.hadoop.fs.defaultFS", None))
    )
    return ArrowFolder(path) if in_this_process and "://" not in path else SparkFolder(spark, path)


def to_dataframe(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A table as a DataFrame. `createDataFrame` takes Arrow only from Spark 4, or by a session setting."""

    def unpack(batches: Batches) -> Batches:
        for batch in batches:
            for message in batch["message"].to_pylist():
                yield pa.ipc.read_record_batch(message, schema)

    schema = table.schema
    messages = [(batch.serialize().to_pybytes(),) for batch in table.to_batches(_ROWS_PER_MESSAGE)]
    packed = spark.createDataFrame(messages, "message binary").coalesce(1)
    return packed.mapInArrow(unpack, from_arrow_schema(schema))


class SparkFolder:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self.path = path.rstrip("/")
        self._spark = spark

    def files(self) -> list[str]:
        # Spark gives whole URIs, while the path may be relative.
        own = posixpath.normpath(_SCHEME_AND_HOST.sub("", self.path) or "/")
        paths = (_SCHEME_AND_HOST.sub("", uri) for uri in list_files(self._spark, literal(self.path)) or [])
        if own.startswith("/"):
            return [posixpath.relpath(path, own) for path in paths]
        return [path.rpartition(f"/{own.replace('../', '')}/")[2] for path in paths]

    def check_writable(self) -> None:
        """Only a write would tell, and Spark could not take that back."""

    def read_text(self, name: str) -> str:
        with _as_os_error():
            return "".join(
                row.value
                for row in self._spark.read.text(literal(f"{self.path}/{name}"), wholetext=True).collect()
            )

    def read_table(self, name: str) -> pa.Table:
        with _as_os_error():
            return pa.Table.from_batches(
                collect_results(self._spark.read.parquet(literal(f"{self.path}/{name}")), list)
            )

    def write_text(self, name: str, text: str) -> None:
        frame = self._spark.createDataFrame([(text,)], "value string").coalesce(1)
        frame.write.mode("overwrite").text(f"{self.path}/{name}")

    def write_table(self, name: str, table: pa.Table) -> None:
        to_dataframe(self._spark, table).write.mode("overwrite").parquet(f"{self.path}/{name}")

    def clear(self, name: str) -> None:
        self._spark.range(0).selectExpr("'' AS value").write.mode("overwrite").text(f"{self.path}/{name}")


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Py4J and Spark Connect share no narrower base
        raise OSError(first_line(error)) from error


def list_files(spark: SparkSession, pattern: str) -> list[str] | None:
    """Every visible file at or below a Hadoop pattern, or None if nothing is there. It runs no job."""
    try:
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)
        return sorted(unquote(uri) for uri in listing.inputFiles())
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise
