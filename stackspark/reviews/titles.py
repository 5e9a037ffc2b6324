"""Amazon fills in a missing title with the rating in words, which must never reach a learner."""

from pyspark.sql import Column
from pyspark.sql import functions as F

RATING_TITLE = r"(?i)^\s*(one|two|three|four|five|[1-5]) stars?[.!]*\s*(:\s*|\z)"


def without_rating(titled: Column) -> Column:
    """A title, or `title: review`, less a title that only states the rating."""
    return F.regexp_replace(titled, RATING_TITLE, "")
