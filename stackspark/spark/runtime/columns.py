"""Users' columns in the roles that training gives them, whatever characters their names hold."""

import re
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BooleanType, FractionalType, IntegralType, StringType, StructField

from stackspark.ensemble.decision import Label
from stackspark.ensemble.meta_features import CLASS_SUFFIX, OUTSIDE_PREFIX
from stackspark.errors import InputError
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS
from stackspark.text.vectoriser import decode_reviews as decode_reviews


def find_field(frame: DataFrame, name: str, param: str) -> StructField:
    fields = frame.schema.fields
    matches = [it for it in fields if it.name == name] or [
        it for it in fields if it.name.lower() == name.lower()
    ]
    if not matches:
        raise InputError(f"there is no column {name!r}; set {param} to one of: {', '.join(frame.columns)}")
    return matches[0]


def require_new(frame: DataFrame, names: dict[str, str]) -> None:
    """`names` maps each param to the column that it would add."""
    taken = {name.lower() for name in frame.columns}
    for param, name in names.items():
        if name.lower() in taken:
            raise InputError(f"the column {name!r} already exists; drop it, or set {param} to another name")


def label_column(frame: DataFrame, name: str) -> Column:
    """The labels, with null for a blank or NaN one."""
    found = find_field(frame, name, "labelCol")
    label = column(found.name)
    match found.dataType:
        case StringType():
            return F.when(F.trim(label) != "", label)
        case FractionalType():
            return F.when(~F.isnan(label.cast("double")), label.cast("double"))
        case IntegralType() | BooleanType():
            return label
    raise InputError(f"labels must be text, numbers or booleans; {name!r} is {found.dataType.simpleString()}")


def label_index(label: Column, labels: list[Label]) -> Column:
    """Each label's place in `labels`, or -1."""
    # On Spark 3.5, F.array_position takes only a constant.
    return F.call_function("array_position", F.array(*map(F.lit, labels)), label) - 1


def key_column(frame: DataFrame, name: str, param: str) -> Column:
    found = find_field(frame, name, param)
    return column(found.name).cast("long" if isinstance(found.dataType, IntegralType) else "string")


def number_column(frame: DataFrame, name: str, param: str) -> Column:
    """Numbers, or text that holds them. Anything else, infinity too, is null."""
    number = F.expr(f"try_cast({quoted(find_field(frame, name, param).name)} AS DOUBLE)")
    return F.when(F.abs(number) < float("inf"), number)


def time_column(frame: DataFrame, name: str, param: str) -> Column:
    """Numbers as they are; dates and timestamps, typed or written, as seconds."""
    text = f"CAST({quoted(find_field(frame, name, param).name)} AS STRING)"
    return F.expr(f"coalesce(try_cast({text} AS DOUBLE), CAST(try_cast({text} AS TIMESTAMP) AS DOUBLE))")


def outside_columns(frame: DataFrame, names: Sequence[str]) -> dict[str, Column]:
    if odd := [name for name in names if set(name) & set(":.`") or name.endswith(CLASS_SUFFIX)]:
        raise InputError(
            f"an outside score cannot be named {odd[0]!r}; rename it, without : . ` or a final {CLASS_SUFFIX}"
        )
    return {OUTSIDE_PREFIX + name: number_column(frame, name, "outsideCols") for name in names}


_GLOB_CHARACTERS = re.compile(r"[*?\[\]{}\\]")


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
        raise InputError(f"the column {name!r} is of type {kind}; set {param} to text or an array of tokens")
    return text_bytes(column(field.name))


def text_bytes(text: Column) -> Column:
    return F.substring(text.cast("binary"), 1, 4 * MAX_REVIEW_CHARACTERS)
