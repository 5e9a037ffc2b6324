"""Column types for JSON records.

Spark's own inference refuses keys that differ only in case, which Amazon's `style` objects have.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

MOST_KEYS = 2000  # of a record
MOST_FIELDS = 100  # of a nested object; one with more becomes a map
MOST_DEPTH = 20  # anything deeper stays JSON text

# A shape is None while only nulls were seen, a type's name, [shape of items], or {key: shape}.
Shape = Any
SCALARS = {"boolean": T.BooleanType(), "long": T.LongType(), "double": T.DoubleType()}


def parse_object(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        record = json.loads(line, strict=False)
        return record if isinstance(record, dict) else None
    return None


def shape_of_records(records: Iterable[dict[str, Any]]) -> dict[str, Shape]:
    shape: dict[str, Shape] = {}
    for record in records:
        for key, value in record.items():
            known = shape.get(key)
            if known != "string":
                shape[key] = _merged(known, _shape(value, depth=1))
        if len(shape) > MOST_KEYS:
            break
    return shape


def shape_of_all(lines: DataFrame) -> dict[str, Shape]:
    """The shape of every line in `value`. The driver gets one shape a partition."""

    def survey(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        records = (parse_object(line) for batch in batches for line in batch[0].to_pylist())
        yield pa.record_batch({"shape": [json.dumps(shape_of_records(filter(None, records)))]})

    shape: dict[str, Shape] = {}
    for (found,) in lines.select("value").mapInArrow(survey, "shape string").collect():
        shape |= {key: _merged(shape.get(key), each) for key, each in json.loads(found).items()}
    return shape


def spark_type(shape: Shape) -> T.DataType:
    if isinstance(shape, list):
        return T.ArrayType(spark_type(shape[0]))
    if isinstance(shape, dict) and shape:
        return T.StructType([T.StructField(key, spark_type(each)) for key, each in shape.items()])
    if shape in ("map", {}):  # Parquet cannot hold a struct without fields
        return T.MapType(T.StringType(), T.StringType())
    return SCALARS.get(shape, T.StringType())


def _shape(value: Any, depth: int) -> Shape:
    if value is None:
        return None
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return "long"
    if isinstance(value, float):
        return "double"
    if isinstance(value, list) and depth < MOST_DEPTH:
        items = None
        for item in value:
            items = _merged(items, _shape(item, depth + 1))
        return [items]
    if isinstance(value, dict) and depth < MOST_DEPTH:
        return _struct_or_map({key: _shape(each, depth + 1) for key, each in value.items()})
    return "string"


def _merged(one: Shape, other: Shape) -> Shape:
    if one is None or one == other:
        return other
    if other is None:
        return one
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict):
        return _struct_or_map(one | {key: _merged(one.get(key), each) for key, each in other.items()})
    if all(isinstance(each, dict) or each == "map" for each in (one, other)):
        return "map"
    return "double" if (one, other) in [("long", "double"), ("double", "long")] else "string"


def _struct_or_map(fields: dict[str, Shape]) -> Shape:
    distinct = len({key.lower() for key in fields}) == len(fields)
    return fields if distinct and len(fields) <= MOST_FIELDS else "map"
