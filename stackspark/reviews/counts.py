"""The one pass over a dump that counts its records by label value."""

import json
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, HAS_TEXT, LABEL, MALFORMED, UNDECODABLE, stripped
from stackspark.reviews.ratings import Scale, with_rating

MOST_VALUES = 20_000
EXAMPLE_LENGTH = 80
LONGEST_LABEL = 200  # so that naming the text as the label cannot flood the driver
_EXAMPLE = rf"struct(regexp_count({MALFORMED}, r'\n'), {FILE}, left({MALFORMED}, {EXAMPLE_LENGTH}))"
_LONGEST_MALFORMED = f"max(if({MALFORMED} is not null, {_EXAMPLE}, null))"


@dataclass(frozen=True)
class Count:
    """The records that are alike in all that decides whether they are kept."""

    malformed: bool
    has_text: bool
    value: str | None  # of the label column
    records: int
    undecodable: int  # how many have U+FFFD in their text
    example: tuple[int, str, str] | None  # of the longest malformed record: line breaks, file and start
    rating: float | None  # the value as a number
    in_range: bool | None
    star_label: str | None  # its class, should the column prove to hold ratings


def label_value() -> Column:
    return F.substring(stripped(F.col(LABEL)), 1, LONGEST_LABEL)


def tally(frame: DataFrame, scale: Scale) -> list[Count]:
    """At most MOST_VALUES + 1 counts, however many records there are."""
    malformed = F.col(MALFORMED).isNotNull()
    counts = frame.groupBy(
        malformed.alias("malformed"),
        F.col(HAS_TEXT),
        F.when(~malformed, label_value()).alias(LABEL),
    ).agg(
        F.expr("count(*) as records"),
        F.expr(f"count_if({UNDECODABLE}) as undecodable"),
        F.expr(f"{_LONGEST_MALFORMED} as example"),
    )
    rated = with_rating(counts).select("*", scale.in_range(), scale.label())
    return [Count(*row) for row in rated.coalesce(1).take(MOST_VALUES + 1)]


def observe(frame: DataFrame, observation: Observation) -> DataFrame:
    """The same records, counted by the first job that reads them all."""
    metrics = {
        "records": "count(*)",
        "with_text": f"count_if({HAS_TEXT})",
        "malformed": f"count({MALFORMED})",
        "undecodable": f"count_if({UNDECODABLE})",
        "example": f"to_json({_LONGEST_MALFORMED})",  # An observation cannot return a struct to Python.
    }
    return frame.observe(observation, *(F.expr(f"{sql} as {name}") for name, sql in metrics.items()))


def observed_counts(observation: Observation) -> list[Count]:
    seen = observation.get
    example = seen["example"] and tuple(json.loads(seen["example"]).values())
    blank = seen["records"] - seen["with_text"] - seen["malformed"]
    counts = [
        Count(False, True, None, seen["with_text"], seen["undecodable"], None, None, None, None),
        Count(False, False, None, blank, 0, None, None, None, None),
        Count(True, False, None, seen["malformed"], 0, example, None, None, None),
    ]
    return [count for count in counts if count.records]
