"""Rows from files with different columns, in one DataFrame."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from stackspark.reviews.parts import NESTED_TYPES
from stackspark.spark.runtime.columns import column


def union_by_name(frames: Sequence[DataFrame]) -> DataFrame:
    """Missing columns are null. Where types clash, as "5" and 5.0 do, the column becomes text."""
    if len(frames) == 1:
        return frames[0]
    types = defaultdict(set)
    for frame in frames:
        for field in frame.schema:
            types[field.name.lower()].add(field.dataType)
    clashing = {
        name
        for name, kinds in types.items()
        if len(kinds) > 1 and not all(isinstance(kind, T.NumericType) for kind in kinds)
    }
    aligned = [
        frame.withColumns(
            {each.name: _as_text(each) for each in frame.schema if each.name.lower() in clashing}
        )
        for frame in frames
    ]
    return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), aligned)


def _as_text(field: T.StructField) -> Column:
    value = column(field.name)
    return F.to_json(value) if isinstance(field.dataType, NESTED_TYPES) else value.cast("string")
