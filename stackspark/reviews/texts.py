"""Figures about the texts themselves. Only their hashes are shuffled."""

from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import stripped


def describe_texts(reviews: DataFrame) -> dict[str, Any]:
    """The fields of a detailed Accounting, from one query."""
    label = F.xxhash64("label")  # to compare strings, Spark would sort the rows
    distinct = reviews.groupBy(_text_key(), F.length(stripped(F.col("text"))).alias("length")).agg(
        F.count("*").alias("copies"), (F.min(label) != F.max(label)).alias("conflicting")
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
    return test.select(_text_key()).join(train.select(_text_key()), "key", "left_semi").count()


def _text_key() -> Column:
    return F.xxhash64(stripped(F.col("text"))).alias("key")
