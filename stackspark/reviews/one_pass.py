"""Reading a large JSON-lines dump without counting it first, which would double the time that it takes.

The expressions here are SQL text, since each call of the Column API is many round trips to the JVM.
"""

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from stackspark.reviews import labels
from stackspark.reviews.expressions import FILE, LABEL, MALFORMED, RATING, TEXT
from stackspark.reviews.files import COMPRESSED
from stackspark.reviews.formats.json_lines import PARSER_OPTIONS, JsonLines
from stackspark.reviews.names import TITLE_NAMES, plain
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.parts import NESTED_TYPES, Part
from stackspark.reviews.ratings import HIGHEST, rating_in
from stackspark.spark.runtime.columns import quoted

ONE_PASS_FROM_BYTES = 256 << 20
SAMPLE_RECORDS = 10_000
FAULTS_ALWAYS_ALLOWED = 1000  # a task; so that one bad stretch does not fail a good dump
POSITION = "_stackspark_position"
# A counter for each task, which stands still in a branch that is not taken.
TIMES_EVALUATED = f"(monotonically_increasing_id() & {2**33 - 1})"
JOINED_RECORDS = r"""contains(value, '}{') and value rlike r'\}\{\s*"'"""
SIMPLE_KEY = re.compile(r"[\w ./:-]+")  # safe in a JSON path, and in SQL text


def suits(spark: SparkSession, parts: Sequence[Part], options: ReadOptions) -> bool:
    """Large, plain JSON lines. A compressed file is staged, so that counting it first costs little."""
    return (
        options.malformed_output is None
        and sum(part.size for part in parts) >= ONE_PASS_FROM_BYTES
        and all(map(_is_plain, parts))
        and not any(_has_joined_records(spark, part) for part in parts)
    )


def read(spark: SparkSession, part: Part) -> DataFrame:
    """By Spark's JSON source, with the types of the first records.

    It calls a record corrupt for a stray byte or a value of another type, so those are parsed again.
    """
    text, label = part.text_column, part.label_column or ""
    types = {**part.layout.columns, MALFORMED: T.StringType()}
    schema = T.StructType([T.StructField(name, kind) for name, kind in types.items()])
    options = {"columnNameOfCorruptRecord": MALFORMED, **PARSER_OPTIONS}
    frame = spark.read.load(part.patterns, "json", schema, **options)

    def second_try(name: str) -> str:
        return f"get_json_object({MALFORMED}, '$[\\'{name}\\']')"

    def either(parsed: str, corrupt: str, name: str) -> str:
        return f"if({MALFORMED} is null, {parsed}, {corrupt}) as {quoted(name)}"

    def column(name: str, kind: T.DataType) -> str:
        if isinstance(kind, NESTED_TYPES):
            return quoted(name)
        return either(quoted(name), f"try_cast({second_try(name)} as {kind.simpleString()})", name)

    label_text = f"cast({quoted(label)} as string)"
    is_number = isinstance(types[label], T.NumericType)
    rating = f"nanvl(cast({quoted(label)} as double), null)" if is_number else rating_in(label_text)
    return frame.selectExpr(
        *(column(name, kind) for name, kind in part.layout.columns.items()),
        either(quoted(text), second_try(text), TEXT),
        either(label_text, second_try(label), LABEL),
        either(rating, rating_in(second_try(label)), RATING),
        either("null", f"if(json_object_keys({MALFORMED}) is null, {MALFORMED}, null)", MALFORMED),
        f"'' as {FILE}",
    )


def guarded(frame: DataFrame, labelling: labels.Labelling, options: ReadOptions) -> DataFrame:
    """The same rows, but a task fails once too many of those that it has read are faulty."""
    message = "Too many records are malformed. stackspark inspect shows them; max_malformed allows more."
    checks = [_at_most(options.max_malformed, f"{MALFORMED} is not null", message)]
    if isinstance(labelling, labels.Ratings) and labelling.scale.bounded:
        message = "The ratings are not on a scale of 1 to 5. Give cut_points, such as (4, 7)."
        checks.append(_at_most(labels.OFF_SCALE_SHARE, f"{RATING} > {HIGHEST}", message))
    return frame.selectExpr("*", f"{TIMES_EVALUATED} as {POSITION}").where(" and ".join(checks))


def _at_most(share: float, faulty: str, message: str) -> str:
    few_enough = f"{TIMES_EVALUATED} <= greatest({FAULTS_ALWAYS_ALLOWED}, {POSITION} * {share!r}D)"
    return f"if({faulty}, assert_true({few_enough}, '{message}') is null, true)"


def _has_joined_records(spark: SparkSession, part: Part) -> bool:
    """Spark's JSON source would drop all but a line's first. This takes half as long as parsing."""
    return not spark.read.text(part.patterns).where(JOINED_RECORDS).isEmpty()


def _is_plain(part: Part) -> bool:
    layout = part.layout
    return (
        type(layout) is JsonLines
        and layout.encoding == "utf-8"
        and layout.keys == tuple(layout.columns)
        and all(map(SIMPLE_KEY.fullmatch, layout.keys))
        and plain(part.text_column) not in TITLE_NAMES
        and not any(map(COMPRESSED.search, part.patterns))
    )
