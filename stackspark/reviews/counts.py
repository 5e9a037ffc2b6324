"""The one pass over a dump that counts its records by label value."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, LABEL, MALFORMED, TEXT, has_text, stripped
from stackspark.reviews.ratings import Scale, with_rating

MOST_VALUES = 20_000
EXAMPLE_LENGTH = 80
LONGEST_LABEL = 200  # so that naming the text as the label cannot flood the driver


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
    example = rf"struct(regexp_count({MALFORMED}, r'\n'), {FILE}, left({MALFORMED}, {EXAMPLE_LENGTH}))"
    counts = frame.groupBy(
        malformed.alias("malformed"),
        (~malformed & has_text(TEXT)).alias("has_text"),
        F.when(~malformed, label_value()).alias(LABEL),
    ).agg(
        F.expr("count(*) as records"),
        F.expr(f"count_if(contains({TEXT}, '\ufffd')) as undecodable"),
        F.expr(f"max(if({MALFORMED} is not null, {example}, null)) as example"),
    )
    rated = with_rating(counts).select("*", scale.in_range(), scale.label())
    return [Count(*row) for row in rated.coalesce(1).take(MOST_VALUES + 1)]
