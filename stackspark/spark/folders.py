"""A model's folder on any of Spark's file systems, through Spark's own readers and writers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from stackspark.errors import first_line
from stackspark.model.folders import ArrowFolder, Folder
from stackspark.spark.distribute import Batches, gathered

_ROWS_PER_MESSAGE = 20_000


def open_folder(spark: SparkSession, path: str | os.PathLike[str]) -> Folder:
    """In local mode a local path needs no Spark job, and so gets plain files in place of part files."""
    path = os.fspath(path)
    in_this_process = (
        type(spark) is SparkSession
        and (spark.conf.get("spark.master", "") or "").split("[")[0] == "local"
        and not (os.environ.get("HADOOP_CONF_DIR") or spark.conf.get("spark.hadoop.fs.defaultFS", None))
    )
    return ArrowFolder(path) if in_this_process and "://" not in path else SparkFolder(spark, path)


def frame_of(spark: SparkSession, table: pa.Table) -> DataFrame:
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
        reader = self._spark.read.format("binaryFile").option("recursiveFileLookup", True)
        try:
            uris = reader.load(self._pattern()).inputFiles()
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise
        # Spark gives whole URIs, while the path may be relative: cut after the folder's own name.
        name = f"/{self.path.rpartition('/')[2]}/"
        return sorted(unquote(urlsplit(uri).path).rpartition(name)[2] for uri in uris)

    def check_writable(self) -> None:
        """Only a write would tell, and Spark could not take that back."""

    def read_text(self, name: str) -> str:
        with _as_os_error():
            return "".join(
                row.value for row in self._spark.read.text(self._pattern(name), wholetext=True).collect()
            )

    def read_table(self, name: str) -> pa.Table:
        with _as_os_error():
            return pa.Table.from_batches(gathered(self._spark.read.parquet(self._pattern(name)), list))

    def write_text(self, name: str, text: str) -> None:
        frame = self._spark.createDataFrame([(text,)], "value string").coalesce(1)
        frame.write.mode("overwrite").text(f"{self.path}/{name}")

    def write_table(self, name: str, table: pa.Table) -> None:
        frame_of(self._spark, table).write.mode("overwrite").parquet(f"{self.path}/{name}")

    def clear(self, name: str) -> None:
        self._spark.range(0).selectExpr("'' AS value").write.mode("overwrite").text(f"{self.path}/{name}")

    def _pattern(self, name: str = "") -> str:
        """Readers take a path as a glob."""
        path = f"{self.path}/{name}".rstrip("/")
        return "".join(f"\\{character}" if character in "[]{}*?" else character for character in path)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Py4J and Spark Connect share no narrower base
        raise OSError(first_line(error)) from error
