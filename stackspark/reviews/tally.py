"""The one pass over a dump that counts its records by label value."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, LABEL, MALFORMED, TEXT, has_text, stripped
from stackspark.reviews.ratings import Scale, rating

MOST_VALUES = 20_000
EXAMPLE_LENGTH = 80


@dataclass(frozen=True)
class Count:
    """The records that are alike in all that decides whether they are kept."""

    malformed: bool
    has_text: bool
    value: str | None  # of the label column
    rating: float | None  # that value as a number
    in_range: bool | None
    star_label: str | None  # its class, should the column prove to hold ratings
    records: int
    undecodable: int  # how many have U+FFFD in their text
    example: tuple[int, str, str] | None  # of the longest malformed record: line breaks, file and start


def tally(frame: DataFrame, scale: Scale) -> list[Count]:
    """At most MOST_VALUES + 1 counts, however many records there are."""
    malformed, number = F.col(MALFORMED).isNotNull(), F.col("rating")
    line_breaks = F.regexp_count(MALFORMED, F.lit(r"\n"))
    example = F.when(malformed, F.struct(line_breaks, FILE, F.substring(MALFORMED, 1, EXAMPLE_LENGTH)))
    counts = (
        frame.groupBy(
            malformed.alias("malformed"),
            (~malformed & has_text(F.col(TEXT))).alias("has_text"),
            F.when(~malformed, F.substring(stripped(F.col(LABEL)), 1, 200)).alias(LABEL),
        )
        .agg(
            F.count("*").alias("records"),
            F.count_if(F.col(TEXT).contains("\ufffd")).alias("undecodable"),
            F.max(example).alias("example"),
        )
        .withColumn("rating", rating())
        .select(
            *("malformed", "has_text", LABEL, number, scale.in_range(number), scale.label(number)),
            *("records", "undecodable", "example"),
        )
    )
    return [Count(*row) for row in counts.coalesce(1).take(MOST_VALUES + 1)]
