"""The queries that count a dump's records and describe its texts. None of them shuffles any text."""

from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, HAS_TEXT, LABEL, LENGTH, MALFORMED, UNDECODABLE, rating_in
from stackspark.spark.dataset.copies import FINGERPRINT, fingerprint_column
from stackspark.spark.runtime.columns import text_bytes, trimmed_length

MOST_VALUES = 20_000
_EXAMPLE = rf"struct(regexp_count({MALFORMED}, r'\n'), {FILE}, left({MALFORMED}, 80))"
_LONGEST_MALFORMED = f"to_json(max(if({MALFORMED} is not null, {_EXAMPLE}, null)))"


class Count(NamedTuple):
    """The records that are alike in all that decides whether they are kept."""

    malformed: bool
    has_text: bool
    records: int
    undecodable: int = 0  # How many have U+FFFD in their text.
    example: str | None = None  # The longest malformed record's line breaks, file and start, as JSON.
    value: str | None = None  # The label column's value.
    rating: float | None = None  # That value as a number.


def count_records(frame: DataFrame) -> list[Count]:
    """At most MOST_VALUES + 1 counts, however many records there are."""
    value = f"if({MALFORMED} is null, {LABEL}, null) as value"
    keys = (f"{MALFORMED} is not null as malformed", HAS_TEXT, value)
    totals = ("count(*) as records", f"count_if({UNDECODABLE}) as odd", f"{_LONGEST_MALFORMED} as example")
    counts = frame.groupBy(*map(F.expr, keys)).agg(*map(F.expr, totals))
    rows = counts.selectExpr("malformed", HAS_TEXT, "records", "odd", "example", "value", rating_in("value"))
    return [Count(*row) for row in rows.coalesce(1).take(MOST_VALUES + 1)]


def to_observe() -> list[Column]:
    """What to observe of a job that reads all the records, for `observed_counts`."""
    flags = {"with_text": HAS_TEXT, "blank": f"not {HAS_TEXT} and {MALFORMED} is null", "odd": UNDECODABLE}
    counts = [f"count_if({flag}) as {name}" for name, flag in flags.items()]
    return [*map(F.expr, [*counts, f"count({MALFORMED}) as malformed", f"{_LONGEST_MALFORMED} as example"])]


def observed_counts(observed: dict[str, Any]) -> list[Count]:
    counts = [
        Count(False, True, observed["with_text"], observed["odd"]),
        Count(False, False, observed["blank"]),
        Count(True, False, observed["malformed"], example=observed["example"]),
    ]
    return [count for count in counts if count.records]


def describe_texts(kept: DataFrame) -> dict[str, Any]:
    """The fields that only a detailed account has. `kept` must have been through `with_fingerprints`."""
    label = F.xxhash64(LABEL)  # To compare strings, Spark would sort the rows.
    distinct = kept.groupBy(FINGERPRINT).agg(
        F.count("*").alias("copies"),
        (F.min(label) != F.max(label)).alias("conflicting"),
        F.min(LENGTH).alias("length"),
    )
    duplicates, conflicting, *lengths = distinct.selectExpr(
        "sum(copies - 1)",
        "count_if(conflicting)",
        "min(length)",
        "percentile(length, 0.5, copies)",
        "sum(length * copies) / sum(copies)",
        "percentile(length, 0.95, copies)",
        "max(length)",
    ).collect()[0]
    text_lengths = dict(zip(("min", "median", "mean", "p95", "max"), map(round, lengths), strict=True))
    return {"duplicates": duplicates, "conflicting_labels": conflicting, "text_lengths": text_lengths}


def with_fingerprints(records: DataFrame, text: str) -> DataFrame:
    if FINGERPRINT in records.columns:
        return records
    fingerprint = fingerprint_column(text_bytes(F.col(text)))
    return records.withColumns({FINGERPRINT: fingerprint, LENGTH: trimmed_length(F.col(text))})
