"""Reading a large dump without counting it first, which would double the time that it takes."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.reviews import labels
from stackspark.reviews.expressions import MALFORMED
from stackspark.reviews.files import COMPRESSED
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.parts import Part
from stackspark.reviews.ratings import HIGHEST, rating

ONE_PASS_FROM_BYTES = 256 << 20
SAMPLE_RECORDS = 10_000
FAULTS_ALWAYS_ALLOWED = 1000  # a task; so that one bad stretch does not fail a good dump
POSITION = "_stackspark_position"


def suits(parts: Sequence[Part], options: ReadOptions) -> bool:
    """Large, uncompressed JSON lines. A compressed file is staged, so that counting it costs little."""
    return (
        options.malformed_output is None
        and sum(part.size for part in parts) >= ONE_PASS_FROM_BYTES
        and all(part.layout.format == "jsonl" for part in parts)
        and not any(COMPRESSED.search(pattern) for part in parts for pattern in part.patterns)
    )


def guarded(frame: DataFrame, labelling: labels.Labelling, options: ReadOptions) -> DataFrame:
    """The same rows, but a task fails once too many of those that it has read are faulty."""
    sound = _at_most(
        options.max_malformed,
        F.col(MALFORMED).isNotNull(),
        "Too many records are malformed. `stackspark inspect` shows them; max_malformed allows more.",
    )
    if isinstance(labelling, labels.Ratings) and labelling.scale.bounded:
        sound &= _at_most(
            labels.OFF_SCALE_SHARE,
            rating() > HIGHEST,
            "The ratings are not on a scale of 1 to 5. Give cut_points, such as (4, 7).",
        )
    return frame.withColumn(POSITION, _times_evaluated()).where(sound).drop(POSITION)


def _at_most(share: float, faulty: Column, message: str) -> Column:
    too_many = _times_evaluated() > F.greatest(F.lit(FAULTS_ALWAYS_ALLOWED), F.col(POSITION) * share)
    return F.when(faulty, F.assert_true(~too_many, message).isNull()).otherwise(True)


def _times_evaluated() -> Column:
    """A counter for each task, which is the low 33 bits of this id. It stands still in a branch not taken."""
    return F.monotonically_increasing_id().bitwiseAND(2**33 - 1)
