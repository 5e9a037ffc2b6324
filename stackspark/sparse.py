"""Sparse rows: SciPy's CSR layout, light enough to make for one review and to pass to a kernel."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_matrix

from stackspark.kernels import kernel, prefetch


class SparseRows(NamedTuple):
    """Row `r` holds `values[offsets[r]:offsets[r + 1]]`, at those `columns`, in no set order."""

    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float32]
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.width


class Scales(NamedTuple):
    """Stands in for the values of sparse rows, where each is its row's scale times its column's."""

    rows: NDArray[np.float32]
    columns: NDArray[np.float32]


type Matrix = SparseRows | NDArray[np.floating]


def take(matrix: Matrix, rows: NDArray[np.integer]) -> Matrix:
    if isinstance(matrix, SparseRows):
        return SparseRows(*_take(matrix, rows.astype(np.int64)), matrix.width)
    return matrix[rows]


def concatenate(parts: Iterable[SparseRows]) -> SparseRows:
    """Join at least one part. An iterator's are copied as they come, so they need never all be in memory."""
    if isinstance(parts, list):  # one allocation is quicker than many that grow
        starts, ids, entries, widths = zip(*parts, strict=True)
        return SparseRows(join_offsets(starts), np.concatenate(ids), np.concatenate(entries), widths[0])
    offsets, columns, values = [], bytearray(), bytearray()
    for part in parts:
        offsets.append(part.offsets)
        columns += np.ascontiguousarray(part.columns, np.int32).data
        values += np.ascontiguousarray(part.values, np.float32).data
    return SparseRows(
        join_offsets(offsets), np.frombuffer(columns, np.int32), np.frombuffer(values, np.float32), part.width
    )


def concatenate_scaled(
    parts: Iterable[SparseRows], column_scales: NDArray[np.float32]
) -> tuple[SparseRows, Scales]:
    """As `concatenate`, in half the memory, for rows whose values follow from `Scales`. They keep none."""
    row_scales = []

    def without_values(part: SparseRows) -> SparseRows:
        is_filled = np.diff(part.offsets) > 0
        firsts, scales = part.offsets[:-1][is_filled], np.zeros(len(is_filled), np.float32)
        scales[is_filled] = part.values[firsts] / column_scales[part.columns[firsts]]
        row_scales.append(scales)
        return part._replace(values=part.values[:0])

    return concatenate(map(without_values, parts)), Scales(np.concatenate(row_scales), column_scales)


def join_offsets(parts: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """The offsets of several batches' rows, laid end to end."""
    return offsets_of(np.concatenate([np.diff(offsets) for offsets in parts]))


def offsets_of(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where rows of these lengths start, followed by where the last one ends."""
    return np.concatenate([[0], lengths]).cumsum()


def to_scipy(matrix: Matrix) -> Any:
    """What scikit-learn takes: a CSR matrix on the same memory, or the dense array as it is."""
    if isinstance(matrix, SparseRows):
        return csr_matrix((matrix.values, matrix.columns, matrix.offsets), shape=matrix.shape)
    return matrix


def to_sparse(matrix: Matrix) -> SparseRows:
    if isinstance(matrix, SparseRows):
        return matrix
    rows, width = matrix.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    return SparseRows(np.arange(rows + 1) * width, columns, matrix.astype(np.float32).ravel(), width)


def to_dense(matrix: Matrix) -> NDArray[np.floating]:
    return _densify(matrix) if isinstance(matrix, SparseRows) else matrix


def multiply(matrix: Matrix, weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """`matrix @ weights`."""
    if not isinstance(matrix, SparseRows):
        return matrix @ weights
    if weights.shape[1] == 1:
        return _times_vector(matrix, weights.ravel())[:, None]
    return _times_matrix(matrix, weights)


def add_rows(totals: NDArray[np.float32], matrix: SparseRows, coefficients: NDArray[np.float32]) -> None:
    """`totals += matrix.T @ coefficients`, in place, since `totals` may be far larger than the matrix."""
    if totals.shape[1] == 1:
        _add_rows_to_vector(totals.ravel(), matrix, coefficients.ravel())
    else:
        _add_rows_to_matrix(totals, matrix, coefficients)


# Kernels index by unsigned integers, which spares Numba's check for a negative index.
@kernel
def count_columns(columns: NDArray[np.int32], offsets: NDArray[np.int64], width: int) -> SparseRows:
    """Count each row's columns, ignoring negative ones."""
    distinct, counts = np.empty(len(columns) + 1, np.int32), np.empty(len(columns), np.float32)
    seen, bounds, size = np.zeros(width, np.int32), np.zeros(len(offsets), np.int64), np.uint64(0)
    for row in range(len(offsets) - 1):
        start = known = size  # both loops write at every step, which spares them a branch
        for column in columns[offsets[row] : offsets[row + 1]]:
            distinct[known] = column
            known += np.uint64(column >= 0)
            prefetch(seen, column)
        for column in distinct[start:known].view(np.uint32):
            distinct[size] = column
            size += np.uint64(seen[column] == 0)
            seen[column] += 1
        bounds[row + 1] = size
        for at in range(start, size):
            slot = np.uint32(distinct[at])
            counts[at], seen[slot] = seen[slot], 0
    return SparseRows(bounds, distinct[:size].copy(), counts[:size].copy(), width)


@kernel
def row_of(matrix: SparseRows, row: int) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    start, end = matrix.offsets[row], matrix.offsets[row + 1]
    return matrix.columns[start:end].view(np.uint32), matrix.values[start:end]


@kernel
def _take(matrix: SparseRows, rows: NDArray[np.int64]) -> tuple[NDArray, NDArray, NDArray]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        offsets[at + 1] = offsets[at] + matrix.offsets[row + 1] - matrix.offsets[row]
    columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for at, row in enumerate(rows):
        row_columns, row_values = row_of(matrix, row)
        for entry in range(len(row_columns)):
            to = np.uint64(offsets[at] + entry)
            columns[to], values[to] = row_columns[entry], row_values[entry]
    return offsets, columns, values


@kernel
def _densify(matrix: SparseRows) -> NDArray[np.float32]:
    dense = np.zeros((len(matrix.offsets) - 1, matrix.width), np.float32)
    for row in range(len(dense)):
        columns, values = row_of(matrix, row)
        for at in range(len(columns)):
            dense[row, columns[at]] = values[at]
    return dense


@kernel
def _times_vector(matrix: SparseRows, weights: NDArray) -> NDArray[np.float64]:
    product = np.empty(len(matrix.offsets) - 1)
    for row in range(len(product)):
        columns, values = row_of(matrix, row)
        total = 0.0
        for at in range(len(columns)):
            total += values[at] * weights[columns[at]]
        product[row] = total
    return product


@kernel
def _add_rows_to_vector(totals: NDArray, matrix: SparseRows, coefficients: NDArray) -> None:
    for row, coefficient in enumerate(coefficients):
        columns, values = row_of(matrix, row)
        for at in range(len(columns) if coefficient else 0):  # most rows lie beyond an SVM's margin
            totals[columns[at]] += values[at] * coefficient


@kernel
def _add_rows_to_matrix(totals: NDArray, matrix: SparseRows, coefficients: NDArray) -> None:
    for row in range(len(coefficients)):
        columns, values = row_of(matrix, row)
        for at in range(len(columns)):
            column, value = columns[at], values[at]
            for output in range(totals.shape[1]):
                totals[column, output] += value * coefficients[row, output]


@kernel
def _times_matrix(matrix: SparseRows, weights: NDArray) -> NDArray:
    product = np.zeros((len(matrix.offsets) - 1, weights.shape[1]), weights.dtype)
    for row in range(len(product)):
        columns, values = row_of(matrix, row)
        for at in range(len(columns)):
            column, value = columns[at], values[at]
            for output in range(weights.shape[1]):
                product[row, output] += value * weights[column, output]
    return product
