"""Convert between MLlib vectors and Arrow arrays, without making a Python object for each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F

from stackspark.errors import InputError
from stackspark.sparse import Matrix, SparseRows, to_scipy

_SPARSE, _DENSE = 0, 1
_VECTOR_FIELDS = [
    pa.field("type", pa.int8(), nullable=False),
    pa.field("size", pa.int32()),
    pa.field("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
    pa.field("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
]


def to_vectors(matrix: Matrix) -> pa.StructArray:
    """Return the rows of `matrix` as the struct that Spark reads as a VectorUDT."""
    rows, width = matrix.shape
    index_type, value_type = _VECTOR_FIELDS[2].type, _VECTOR_FIELDS[3].type
    if isinstance(matrix, SparseRows):
        ordered = to_scipy(matrix).tocsc().tocsr()  # MLlib needs sorted indices, and this is a counting sort
        kind, offsets, values = _SPARSE, pa.array(ordered.indptr, pa.int32()), ordered.data
        sizes = pa.array(np.full(rows, width, np.int32))
        indices = pa.ListArray.from_arrays(offsets, pa.array(ordered.indices, pa.int32()), index_type)
    else:
        kind, offsets, values = _DENSE, pa.array(np.arange(rows + 1, dtype=np.int32) * width), matrix.ravel()
        sizes, indices = pa.nulls(rows, pa.int32()), pa.nulls(rows, index_type)
    value_lists = pa.ListArray.from_arrays(offsets, values.astype(np.float64), value_type)
    kinds = np.full(rows, kind, np.int8)
    return pa.StructArray.from_arrays([kinds, sizes, indices, value_lists], fields=_VECTOR_FIELDS)


def unwrap(vector: Column, name: str) -> list[Column]:
    """A vector as three plain columns, which `from_unwrapped` reads. A dense one has no indices."""
    parts = F.unwrap_udt(vector)
    size = F.when(vector.isNotNull(), F.coalesce(parts["size"], F.size(parts["values"])))
    return [
        size.alias(f"{name}_size"),
        parts["indices"].alias(f"{name}_indices"),
        parts["values"].alias(f"{name}_values"),
    ]


def from_unwrapped(table: pa.Table, name: str, width: int) -> SparseRows:
    """Read the columns that `unwrap` made. A null vector becomes an empty row."""
    sizes = table[f"{name}_size"].drop_null().to_numpy()
    if (sizes != width).any():
        raise InputError(
            f"a features vector has {sizes[sizes != width][0]:.0f} values, where {width} are expected"
        )
    offsets, values = flatten(table[f"{name}_values"], np.float32)
    if not np.isfinite(values).all():
        raise InputError("a features vector holds NaN or infinity; fill or drop those values first")
    is_sparse = np.repeat(table[f"{name}_indices"].is_valid().to_numpy(), np.diff(offsets))
    columns = (np.arange(len(values)) - np.repeat(offsets[:-1], np.diff(offsets))).astype(np.int32)
    columns[is_sparse] = flatten(table[f"{name}_indices"], np.int32)[1]
    kept = np.flatnonzero(values)  # a stored zero must not count as a term that is present
    return SparseRows(np.searchsorted(kept, offsets), columns[kept], values[kept], width)


def flatten(lists: pa.ChunkedArray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and items of a column of lists."""
    if pa.types.is_null(lists.type):
        return np.zeros(len(lists) + 1, np.int64), np.empty(0, dtype)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], lengths]).cumsum(), pc.list_flatten(lists).to_numpy().astype(dtype)
