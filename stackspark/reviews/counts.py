"""The queries that count a dump's records and describe its texts. None of them shuffles any text."""

import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from stackspark.reviews.expressions import (
    FILE,
    HAS_TEXT,
    LABEL,
    LENGTH,
    MALFORMED,
    TEXT,
    UNDECODABLE,
    rating_in,
)
from stackspark.spark.dataset.copies import FINGERPRINT, fingerprint_column
from stackspark.spark.runtime.columns import text_bytes
from stackspark.text.vectoriser import fingerprints

MOST_VALUES = 20_000
# A label is cut short, so that naming the text as the label cannot flood the driver.
LABEL_VALUE = f"left(btrim({LABEL}, ' \t\r\n\u00a0\u3000\ufeff'), 200)"
LENGTH_NAMES = ("min", "median", "mean", "p95", "max")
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

    def longest_malformed(self) -> tuple[Any, ...]:
        return tuple(json.loads(self.example or "{}").values())


def count_records(frame: DataFrame) -> list[Count]:
    """At most MOST_VALUES + 1 counts, however many records there are."""
    keys = (
        f"{MALFORMED} is not null as malformed",
        HAS_TEXT,
        f"if({MALFORMED} is null, {LABEL_VALUE}, null) as value",
    )
    totals = ("count(*) as records", f"count_if({UNDECODABLE}) as odd", f"{_LONGEST_MALFORMED} as example")
    counts = frame.groupBy(*map(F.expr, keys)).agg(*map(F.expr, totals))
    counts = counts.selectExpr(
        "malformed", HAS_TEXT, "records", "odd", "example", "value", rating_in("value")
    )
    return [Count(*row) for row in counts.coalesce(1).take(MOST_VALUES + 1)]


def observe(frame: DataFrame, observation: Observation) -> DataFrame:
    """The same records, counted by the first job that reads them all."""
    totals = (
        "count(*)",
        f"count_if({HAS_TEXT})",
        f"count({MALFORMED})",
        f"count_if({UNDECODABLE})",
        _LONGEST_MALFORMED,
    )
    return frame.observe(observation, *(F.expr(f"{sql} as total_{n}") for n, sql in enumerate(totals)))


def observed_counts(observation: Observation) -> list[Count]:
    records, with_text, malformed, undecodable, example = (observation.get[f"total_{n}"] for n in range(5))
    counts = [
        Count(False, True, with_text, undecodable),
        Count(False, False, records - with_text - malformed),
        Count(True, False, malformed, example=example),
    ]
    return [count for count in counts if count.records]


def describe_texts(kept: DataFrame) -> tuple[int, int, list[float]]:
    """The rows that repeat a text, the texts with several labels, and the lengths by LENGTH_NAMES."""
    label = f"xxhash64({LABEL})"  # To compare strings, Spark would sort the rows.
    totals = (
        "count(*) as copies",
        f"min({label}) != max({label}) as conflicting",
        f"min({LENGTH}) as length",
    )
    distinct = kept.groupBy(FINGERPRINT).agg(*map(F.expr, totals))
    duplicates, conflicting, *lengths = distinct.selectExpr(
        "sum(copies - 1)",
        "count_if(conflicting)",
        "min(length)",
        "percentile(length, 0.5, copies)",
        "sum(length * copies) / sum(copies)",
        "percentile(length, 0.95, copies)",
        "max(length)",
    ).collect()[0]
    return duplicates, conflicting, lengths


def describe_few_texts(kept: DataFrame) -> tuple[int, int, list[float]]:
    """Like `describe_texts`, on the driver. For few rows, that is quicker than starting Python workers."""
    texts, labels = zip(*kept.select(TEXT, LABEL).collect(), strict=True)
    hashes, lengths = fingerprints(texts).tolist(), [len(text.strip(" ")) for text in texts]
    labels_of = Counter(fingerprint for fingerprint, _ in set(zip(hashes, labels, strict=True)))
    summary: list[Any] = [
        min(lengths),
        np.median(lengths),
        np.mean(lengths),
        np.percentile(lengths, 95),
        max(lengths),
    ]
    return len(texts) - len(labels_of), sum(count > 1 for count in labels_of.values()), summary


def shared_texts(train: DataFrame, test: DataFrame) -> int:
    """How many rows of `test` have a `text` that is also in `train`."""
    train, test = (with_fingerprints(frame, "text").select(FINGERPRINT) for frame in (train, test))
    return test.join(train, FINGERPRINT, "left_semi").count()


def with_fingerprints(records: DataFrame, text: str = TEXT) -> DataFrame:
    if FINGERPRINT in records.columns:
        return records
    fingerprint = fingerprint_column(text_bytes(F.col(text)))
    return records.withColumns({FINGERPRINT: fingerprint, LENGTH: F.length(F.trim(text))})
