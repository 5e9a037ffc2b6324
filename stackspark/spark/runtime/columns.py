"""Read users' columns in their roles, such as text, label or time, whatever characters their names hold."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BooleanType, FractionalType, IntegralType, StringType, StructField

from stackspark.ensemble.decision import Label
from stackspark.ensemble.meta_features import CLASS_SUFFIX, OUTSIDE_PREFIX
from stackspark.errors import InputError
from stackspark.spark.runtime.dates import seconds_column
from stackspark.spark.runtime.udfs import arrow_udf, map_distinct
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS

SHORT_FORMS = {"pos": "positive", "neg": "negative", "neu": "neutral"}
# These pairs name the same two classes. -1/1 is not among them, because -1 often means "unlabelled".
_POLAR_PAIRS = [("negative", "positive"), ("0", "1"), ("false", "true")]
_UNKNOWN = -1
_MOST_TEXT_BYTES = 4 * MAX_REVIEW_CHARACTERS
_GLOB_CHARACTERS = re.compile(r"[*?\[\]{}\\]")


def find_field(frame: DataFrame, name: str, param: str) -> StructField:
    """Find the column that `param` names. As in Spark, its case matters only if two columns need it to."""
    fields = [field for field in frame.schema.fields if field.name.lower() == name.lower()]
    if not fields:
        raise InputError(f"there is no column {name!r}; set `{param}` to one of: {', '.join(frame.columns)}")
    return next((field for field in fields if field.name == name), fields[0])


def has_column(frame: DataFrame, name: str) -> bool:
    return name.lower() in map(str.lower, frame.columns)


def has_labels(frame: DataFrame, name: str) -> bool:
    """Whether the column `name` exists, and is of a type that labels can have."""
    kinds = StringType | FractionalType | IntegralType | BooleanType
    return has_column(frame, name) and isinstance(find_field(frame, name, "labelCol").dataType, kinds)


def require_new(frame: DataFrame, name: str, param: str) -> None:
    """Refuse to add the column `name`, which `param` sets, if the input has it already."""
    if has_column(frame, name):
        raise InputError(f"the column {name!r} already exists; drop it, or set `{param}` to another name")


def label_column(frame: DataFrame, name: str) -> Column:
    """Return the labels, with null for a blank or NaN one."""
    found = find_field(frame, name, "labelCol")
    label = column(found.name)
    match found.dataType:
        case StringType():
            return F.when(F.trim(label) != "", label)
        case FractionalType():
            return F.when(~F.isnan(label.cast("double")), label.cast("double"))
        case IntegralType() | BooleanType():
            return label
    kind = found.dataType.simpleString()
    raise InputError(f"the column {name!r} is of type {kind}; set `labelCol` to text, numbers or booleans")


def label_index(label: Column, labels: list[Label]) -> Column:
    """Return each label's index in `labels`, or -1. The spelling must be exactly the same."""
    # On Spark 3.5, F.array_position takes only a constant.
    return F.call_function("array_position", F.array(*map(F.lit, labels)), label) - 1


def canonical_label(label: object) -> str:
    """Return what all spellings of a label share: `Positive.`, `POS ` and `positive`, or `1`, `1.0` and 1."""
    words = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    words = re.sub(r"(?<=\w)[.!]$", "", words)
    if whole_number := re.fullmatch(r"\+?(-?\d+)(?:[.,]0+)?", words):
        return whole_number[1]
    return SHORT_FORMS.get(words, words)


def find_class(spelling: object, labels: Sequence[Label]) -> int:
    """Return the index in a model's `labels` of the class that `spelling` names, or -1."""
    if isinstance(spelling, str) and spelling in labels:
        return labels.index(spelling)
    wanted, known = canonical_label(spelling), [canonical_label(label) for label in labels]
    for own, other in product(_POLAR_PAIRS, repeat=2):
        if set(own) == set(known) and wanted in other:
            wanted = own[other.index(wanted)]
    return known.index(wanted) if known.count(wanted) == 1 else _UNKNOWN


def match_labels[Spelling](found: Iterable[Spelling], labels: Sequence[Label]) -> dict[Spelling, int]:
    """Map each label that was `found` in some reviews to its index in a model's `labels`, or refuse it."""
    classes = {spelling: find_class(spelling, labels) for spelling in found}
    if unknown := [spelling for spelling, index in classes.items() if index == _UNKNOWN]:
        raise InputError(
            f"the reviews have the label {unknown[0]!r}, but the model knows {', '.join(map(str, labels))}; "
            "read them with the same `label` and `classes` as in training, or relabel them"
        )
    return classes


def matched_label_index(label: Column, labels: Sequence[Label]) -> Column:
    """As `match_labels`, but with no job to find the labels first, so that it also works on a stream.

    A null label stays null. An unknown one fails the job that reads this column, as in StringIndexer.
    """

    @arrow_udf("double")
    def match(values: pa.Array) -> pa.Array:
        return map_distinct(values, lambda value: find_class(value, labels), pa.float64())

    index = match(label)
    known = ", ".join(map(str, labels))
    remedy = f"', but the model knows {known}; relabel or drop those rows, or set `labelIndexCol` to ''"
    message = F.concat(F.lit("the reviews have the label '"), label.cast("string"), F.lit(remedy))
    return F.when(index == _UNKNOWN, F.raise_error(message)).otherwise(index)


def key_column(frame: DataFrame, name: str, param: str) -> Column:
    """Return whole numbers as they are, and anything else as text."""
    found = find_field(frame, name, param)
    return column(found.name).cast("long" if isinstance(found.dataType, IntegralType) else "string")


def number_column(frame: DataFrame, name: str, param: str) -> Column:
    """Numbers, or text that holds them. Anything else, infinity too, is null."""
    number = F.expr(f"try_cast({quoted(find_field(frame, name, param).name)} AS DOUBLE)")
    return F.when(F.abs(number) < float("inf"), number)


def time_column(frame: DataFrame, name: str, param: str) -> Column:
    """Return dates, however they are written, as seconds."""
    return seconds_column(frame, find_field(frame, name, param).name, param)


def outside_score(frame: DataFrame, name: str) -> Column:
    """Return a column of scores that a model was trained with, and so needs."""
    if not has_column(frame, name):
        raise InputError(f"this model also reads the score {name!r}; add that column to the input")
    return number_column(frame, name, "outsideCols")


def outside_columns(frame: DataFrame, names: Sequence[str]) -> dict[str, Column]:
    """Return the outside scores to train with, under their names as meta features."""
    if odd := [name for name in names if set(name) & set(":.`") or name.endswith(CLASS_SUFFIX)]:
        raise InputError(
            f"an outside score cannot be named {odd[0]!r}; rename it, without : . ` or a final {CLASS_SUFFIX}"
        )
    return {OUTSIDE_PREFIX + name: number_column(frame, name, "outsideCols") for name in names}


def quoted(name: str) -> str:
    """A name for Spark SQL, so that dots and backticks stay part of it."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    return F.col(quoted(name))


def literal(path: str) -> str:
    """A path that Hadoop will not take for a pattern."""
    return _GLOB_CHARACTERS.sub(r"\\\g<0>", path)


def review_column(frame: DataFrame, name: str, param: str) -> Column:
    """Text as bytes, so that invalid UTF-8 cannot fail a batch; or an array of tokens, without its nulls."""
    field = find_field(frame, name, param)
    if isinstance(field.dataType, ArrayType) and isinstance(field.dataType.elementType, StringType):
        return F.array_compact(column(field.name))
    if not isinstance(field.dataType, StringType):
        kind = field.dataType.simpleString()
        raise InputError(f"the column {name!r} is of type {kind}; set `{param}` to text or tokens")
    return text_bytes(column(field.name))


def text_bytes(text: Column) -> Column:
    """Return as much of the text's UTF-8 as the tokeniser could read."""
    return F.substring(text.cast("binary"), 1, _MOST_TEXT_BYTES)


def trimmed_length(text: Column) -> Column:
    """As `length(trim(text))`, for a query that sends `text_bytes` to Python anyway: Arrow counts faster."""

    @arrow_udf("int")
    def length(values: pa.Array) -> pa.Array:
        texts = values.cast(pa.large_binary()).view(pa.large_string())
        return pc.utf8_length(pc.ascii_trim(texts, " ")).cast(pa.int32())

    is_cut = F.octet_length(text) > _MOST_TEXT_BYTES
    return F.when(is_cut, F.length(F.trim(text))).otherwise(length(text_bytes(text)))
