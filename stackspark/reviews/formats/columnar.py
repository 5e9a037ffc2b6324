"""Parquet files and catalog tables, which bring their own schema."""

from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, MALFORMED, no_string, valid_utf8
from stackspark.reviews.scan import Layout, Purpose, Scan
from stackspark.spark.runtime.columns import column


@dataclass(frozen=True)
class Columnar(Layout):
    frame: DataFrame = field(compare=False)

    def read(self, scan: Scan) -> DataFrame:
        if scan.purpose is Purpose.STREAM:
            frame = scan.load("parquet", self.frame.schema)
        else:
            frame = self.frame.withColumn(FILE, F.lit(scan.patterns[0]))
        return frame.withColumn(MALFORMED, no_string())

    def text(self, spark: SparkSession, name: str) -> Column:
        return valid_utf8(spark, column(name))


def parquet(spark: SparkSession, patterns: list[str]) -> Layout:
    """A folder is given to Spark whole, so that `year=2020/` becomes a column."""
    reader = spark.read.options(mergeSchema=True, ignoreCorruptFiles=False)
    return _layout("parquet", reader.parquet(*patterns))


def table(spark: SparkSession, name: str) -> Layout:
    return _layout("table", spark.table(name))


def _layout(name: str, frame: DataFrame) -> Layout:
    return Columnar(name, "utf-8", {each.name: each.dataType for each in frame.schema}, frame)
