"""Small Spark expressions that the readers share. They behave alike with ANSI mode on or off."""

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

# Columns that travel with every record until it is handed to the user.
MALFORMED = "_stackspark_malformed"  # the record as it stands in the file if it cannot be parsed, else null
FILE = "_stackspark_file"
TEXT = "_stackspark_text"
LABEL = "_stackspark_label"  # as a string
RATING = "_stackspark_rating"  # the label as a number, if it is one
HAS_TEXT = "_stackspark_has_text"
UNDECODABLE = "_stackspark_undecodable"
LENGTH = "_stackspark_length"

SPACES = " \t\r\n\u00a0\u3000\ufeff"


def no_string() -> Column:
    return F.lit(None).cast("string")


def stripped(value: Column) -> Column:
    return F.btrim(value, F.lit(SPACES))


def has_text(text: str) -> Column:
    """False where an SQL expression is null or blank. Its first character nearly always settles that."""
    visible = rf"ascii({text}) between 33 and 126 or {text} rlike r'[^\p{{Z}}\p{{Cc}}\p{{Cf}}]'"
    return F.expr(f"{text} is not null and ({visible})")


def valid_utf8(spark: SparkSession, value: Column) -> Column:
    """Text with U+FFFD for stray bytes, which Spark carries unchecked and Arrow refuses."""
    if spark.version.startswith("3."):
        return F.decode(value.cast("binary"), "UTF-8")
    return F.call_function("make_valid_utf8", value.cast("string"))


def computed_once(value: Column) -> Column:
    """A costly value, as a generator: the optimiser would copy a plain expression into each filter on it."""
    return F.explode(F.array(value))
