"""Send Python functions to Spark's workers, where they take and return Arrow arrays.

All that Sparks before 4.1 lack for this is made up for here.
"""

from collections.abc import Callable
from typing import Any

import cloudpickle
import pandas as pd
import pyarrow as pa
import pyspark.serializers
from pyspark.sql import Column, DataFrame, GroupedData
from pyspark.sql import functions as F

_HAS_ARROW_UDFS = hasattr(F, "arrow_udf")

if not _HAS_ARROW_UDFS:
    # These Sparks bundle a cloudpickle that recurses without end on today's Python.
    pyspark.serializers.cloudpickle = cloudpickle


def arrow_udf(return_type: str) -> Callable[[Callable[..., pa.Array]], Callable[..., Column]]:
    """Decorate a function of arrays, which returns one as long, so that it can be called on columns."""

    def decorate(function: Callable[..., pa.Array]) -> Callable[..., Column]:
        if _HAS_ARROW_UDFS:
            return F.arrow_udf(function, return_type)  # type: ignore[call-overload]

        def on_pandas(*columns: pd.Series) -> pd.Series:  # Spark takes the kind of UDF from these hints
            result = function(*map(pa.array, columns))
            if pa.types.is_struct(result.type):
                result = pa.Table.from_struct_array(result)
            return result.to_pandas(types_mapper=pd.ArrowDtype)

        return F.pandas_udf(on_pandas, return_type)  # type: ignore[call-overload]

    return decorate


def apply_in_arrow(groups: GroupedData, function: Callable[[pa.Table], pa.Table], schema: str) -> DataFrame:
    """Replace the rows of each group by what `function` makes of them."""
    if _HAS_ARROW_UDFS:
        return groups.applyInArrow(function, schema)
    return groups.applyInPandas(lambda rows: function(pa.Table.from_pandas(rows)).to_pandas(), schema)


def collect_arrow(frame: DataFrame) -> pa.Table:
    """Bring `frame` to the driver. For large binary values this is many times faster than `collect`."""
    if _HAS_ARROW_UDFS:
        return frame.toArrow()
    rows = frame.collect()
    return pa.table({name: [row[name] for row in rows] for name in frame.columns})


def map_distinct(values: pa.Array, function: Callable[[Any], object], result: pa.DataType) -> pa.Array:
    """Apply `function` to each value, but only once to equal ones. A null stays null."""
    encoded = values.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), result).take(encoded.indices)
