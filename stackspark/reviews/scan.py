"""One read of some files, and the interface that every format implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import pandas as pd
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from stackspark.reviews.expressions import FILE, has_text, valid_utf8
from stackspark.reviews.files import COMPRESSED
from stackspark.spark.runtime.columns import column

SPREAD_FROM_BYTES = 4 << 20
STORED_BYTES_A_PARTITION = 16 << 20
FEWEST_PARTITIONS = 64  # Spark Connect does not tell how many cores there are


class Purpose(Enum):
    TRAIN = auto()  # text and label must be exact
    SCORE = auto()  # every column must be exact
    STREAM = auto()


@dataclass
class Scan:
    spark: SparkSession
    patterns: list[str]
    size: int
    purpose: Purpose
    needed: list[str]  # the columns without which a record is malformed
    staged: list[DataFrame] = field(default_factory=list)

    def load(self, source: str, schema: Any = None, **options: Any) -> DataFrame:
        """The files by one of Spark's readers, with each record's file. A damaged file is never skipped."""
        options |= {"format": source, "schema": schema, "ignoreCorruptFiles": False}
        if self.purpose is Purpose.STREAM:
            frame = self.spark.readStream.load(self.patterns[0], **options)
        else:
            frame = self.spark.read.load(self.patterns, **options)
        return frame.selectExpr("*", f"_metadata.file_path as {FILE}")

    def lines(
        self, encoding: str, separator: str | None = None, *, whole: bool = False, **options: Any
    ) -> DataFrame:
        """The lines that are not blank, as `value`. With `whole`, a row is a file, blank or not."""
        options |= {"wholetext": whole}
        if encoding.startswith("utf-16"):
            options |= {"encoding": java_charset(encoding), "lineSep": separator or "\n"}
        elif separator:
            options["lineSep"] = separator
        frame = self.load("text", **options)
        if whole:
            return frame.withColumn("value", self.decoded(F.col("value"), encoding))
        if any(COMPRESSED.search(pattern) for pattern in self.patterns):
            frame = self.spread(frame)
        line = self.decoded(F.col("value"), encoding)
        if encoding.startswith("utf-16"):
            line = F.regexp_replace(line, r"^\ufeff|\r\z", "")
        return frame.withColumn("value", line).where(has_text("value"))

    def decoded(self, raw: Column, encoding: str) -> Column:
        """Bytes as text. Spark 4 decodes few encodings, and not Windows-1252, so Python does the rest."""
        if encoding == "utf-8":
            return valid_utf8(self.spark, raw)

        def decode(values: pd.Series) -> pd.Series:
            return values.map(lambda value: bytes(value).decode(encoding, "replace"), na_action="ignore")

        return F.pandas_udf(decode, "string")(raw.cast("binary"))  # type: ignore[call-overload]

    def spread(self, frame: DataFrame) -> DataFrame:
        """Rows that one task had to read alone, read once and shared among all cores."""
        if self.size < SPREAD_FROM_BYTES:
            return frame
        partitions = max(self.size // STORED_BYTES_A_PARTITION, min(self.size >> 20, FEWEST_PARTITIONS))
        return self.stage(frame.repartition(partitions, *map(column, frame.columns)))

    def stage(self, frame: DataFrame) -> DataFrame:
        """Keep rows on the executors' disks, which leaves their memory to the learners."""
        if self.purpose is not Purpose.STREAM:
            self.staged.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame


@dataclass(frozen=True)
class Layout(ABC):
    """All that it takes to read a file. Files with equal layouts are read together."""

    format: str
    encoding: str
    columns: Mapping[str, DataType]

    @abstractmethod
    def read(self, scan: Scan) -> DataFrame:
        """One row a record: its columns, then MALFORMED and FILE."""

    def text(self, spark: SparkSession, name: str) -> Column:
        """The review, given the name of its column."""
        return column(name).cast("string")

    def combined(self, other: "Layout") -> "Layout | None":
        """One layout that reads the files of both, if there is one."""
        return self if other == self else None

    @property
    def has_names(self) -> bool:
        """Whether the file names its columns itself."""
        return True


def java_charset(encoding: str) -> str:
    return encoding.upper().replace("16-", "16")
