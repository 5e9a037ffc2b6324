"""Figures about the texts themselves. Only their hashes are shuffled."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import LENGTH
from stackspark.spark.dataset.copies import FINGERPRINT, fingerprint_column
from stackspark.spark.runtime.columns import text_bytes


def describe_texts(reviews: DataFrame) -> dict[str, Any]:
    """The fields of a detailed Accounting, from one query."""
    label = F.xxhash64("label")  # to compare strings, Spark would sort the rows
    distinct = reviews.groupBy(FINGERPRINT).agg(
        F.count("*").alias("copies"),
        F.min(LENGTH).alias("length"),
        (F.min(label) != F.max(label)).alias("conflicting"),
    )
    found = distinct.agg(
        F.sum(F.col("copies") - 1),
        F.count_if("conflicting"),
        F.min("length"),
        F.expr("percentile(length, 0.5, copies)"),
        F.sum(F.col("length") * F.col("copies")) / F.sum("copies"),
        F.expr("percentile(length, 0.95, copies)"),
        F.max("length"),
    )
    duplicates, conflicting, *lengths = found.collect()[0]
    return {
        "duplicates": duplicates,
        "conflicting_labels": conflicting,
        "text_lengths": dict(zip(("min", "median", "mean", "p95", "max"), map(round, lengths), strict=True)),
    }


def shared_texts(train: DataFrame, test: DataFrame) -> int:
    """How many rows of `test` have a `text` that is also in `train`."""
    return _fingerprints(test).join(_fingerprints(train), FINGERPRINT, "left_semi").count()


def _fingerprints(reviews: DataFrame) -> DataFrame:
    if FINGERPRINT in reviews.columns:
        return reviews.select(FINGERPRINT)
    return reviews.select(fingerprint_column(text_bytes(F.col("text"))).alias(FINGERPRINT))
