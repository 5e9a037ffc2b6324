"""Vectorised rows that stay on the executors, so that a fit of many passes tokenises the text only once.

A block is one DataFrame row that holds the term ids of many reviews as bytes. Spark caches and sends it
without looking inside, which is many times faster than a vector for each review.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from stackspark.features.transforms import FeatureTransform, Unchanged, Weighted
from stackspark.learners.scores import Examples
from stackspark.spark.dataset.sources import Source
from stackspark.spark.placements.base import labelled_batches
from stackspark.spark.runtime.tasks import Batches, tree_sum
from stackspark.spark.runtime.vectors import to_vectors
from stackspark.sparse import SparseRows

_ARRAYS = {"offsets": np.int64, "columns": np.int32, "values": np.float32}  # of each view
_LABELLED_VECTOR = StructType([StructField("label", DoubleType()), StructField("features", VectorUDT())])


def make_blocks(rows: DataFrame, source: Source, with_values: bool, is_withheld: Column) -> DataFrame:
    """Vectorise `rows` into blocks, which have the columns withheld, y and `<view>_<array>`.

    Weighted terms need no values, since those follow from the term weights.
    """
    views = source.view_names
    names = ["withheld", "y", *(f"{view}_{array}" for view in views for array in _ARRAYS)]

    def vectorise(batches: Batches) -> Batches:
        for table in map(pa.table, batches):
            for withheld in (False, True):
                for batch in labelled_batches(source, table.filter(pc.field("withheld") == withheld), views):
                    arrays: list[np.ndarray] = [batch.y]
                    for counts in map(batch.views.counts.__getitem__, views):
                        arrays += [
                            counts.offsets,
                            counts.columns,
                            counts.values[: None if with_values else 0],
                        ]
                    yield pa.record_batch([[withheld], *([array.tobytes()] for array in arrays)], names=names)

    schema = ", ".join(["withheld boolean", *(f"{name} binary" for name in names[1:])])
    return rows.select(*source.columns, "y", is_withheld.alias("withheld")).mapInArrow(vectorise, schema)


@dataclass(frozen=True)
class BlockMatrix:
    """One view of some blocks, as a feature transform gives it: a matrix that is spread over the cluster."""

    blocks: DataFrame
    partitions: int  # the tasks of one pass; they are few, since each sends back a whole gradient
    taskfuls: float  # its size, as a multiple of what one task may hold with the values
    view: str
    terms: int
    transform: FeatureTransform = Unchanged()  # noqa: RUF009 - it is immutable

    @property
    def width(self) -> int:
        return self._no_rows.shape[1]

    @property
    def is_sparse(self) -> bool:
        return isinstance(self._no_rows, SparseRows)

    @property
    def column_scales(self) -> NDArray[np.float32] | None:
        """The term weights, if each value is its term's weight times a scale of its row."""
        return self.transform.weights if isinstance(self.transform, Weighted) else None

    def transformed(self, transform: FeatureTransform) -> BlockMatrix:
        return replace(self, transform=transform)

    def total(self, statistic: Callable[[Examples], dict[str, Any]]) -> dict[str, Any]:
        """Run `statistic` on each partition, and add up the results key by key."""
        read = _reader(self.terms, self.transform)
        frame = self._arrays.coalesce(self.partitions)
        return tree_sum(frame, self.partitions, lambda batches: [statistic(read(batches))])

    def vectors(self) -> DataFrame:
        """The rows as MLlib takes them, in the columns label and features."""
        read = _reader(self.terms, self.transform)

        def to_labelled_vectors(batches: Batches) -> Batches:
            for x, y in read(batches):
                yield pa.record_batch([y.astype(np.float64), to_vectors(x)], names=_LABELLED_VECTOR.names)

        return self._arrays.mapInArrow(to_labelled_vectors, _LABELLED_VECTOR)

    @property
    def _arrays(self) -> DataFrame:
        return self.blocks.select("y", *(F.col(f"{self.view}_{array}") for array in _ARRAYS))

    @property
    def _no_rows(self) -> Any:
        return self.transform.apply(
            SparseRows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), self.terms)
        )


def _reader(terms: int, transform: FeatureTransform) -> Callable[[Batches], Examples]:
    def unpack(cells: Sequence[pa.BinaryScalar]) -> Iterator[np.ndarray]:
        # A copy is aligned and writable like any other array, so the kernels are compiled for one type only.
        for cell, dtype in zip(cells, [np.int64, *_ARRAYS.values()], strict=True):
            yield np.frombuffer(cell.as_buffer(), dtype).copy()

    def read(batches: Batches) -> Examples:
        for batch in batches:
            for y, offsets, columns, values in map(unpack, zip(*batch.columns, strict=True)):
                yield transform.apply(SparseRows(offsets, columns, values, terms)), y

    return read
