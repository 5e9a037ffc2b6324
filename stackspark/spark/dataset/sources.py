"""Where views come from: text that a worker vectorises, or vector columns that another stage made.

A source names the plain columns that Spark must send, and turns a table of them into views.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.errors import InputError
from stackspark.settings.learners import EXTRA_VIEWS
from stackspark.spark.dataset.copies import FINGERPRINT, fingerprint_column
from stackspark.spark.runtime.columns import column, find_field, review_column
from stackspark.spark.runtime.tasks import Shared
from stackspark.spark.runtime.vectors import flatten, from_unwrapped, unwrap
from stackspark.stored import stored
from stackspark.text.vectoriser import OrderedTerms, Vectoriser, Views, chunks, decode_reviews

REVIEW = "review"
ORDER = "order"
TERMS_PER_TOKEN = "terms_per_token"  # the key, in an order column's metadata

_VECTOR_CHUNK_ROWS = 1_000


class Source(Protocol):
    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each view."""

    @property
    def view_names(self) -> list[str]: ...

    @property
    def columns(self) -> list[str]:
        """The columns of the payload."""

    @property
    def has_order(self) -> bool:
        """Whether the view of words comes with the words in order."""

    def views(self, table: pa.Table, names: Collection[str]) -> Iterator[tuple[slice, Views]]:
        """Yield the named views of each chunk of the table's rows."""


@dataclass(frozen=True)
class Payload:
    """The columns that hold a review, with what Spark needs to know of them."""

    columns: dict[str, Column]
    size: Column  # bytes of text, or entries of vectors; a review has about as many of either
    fingerprint: Column  # the same for copies; null for a blank review
    key: Column
    is_cached: bool = False  # whether the DataFrame that has these columns is cached already


def text_payload(frame: DataFrame, name: str, param: str) -> Payload:
    review, original = review_column(frame, name, param), column(find_field(frame, name, param).name)
    is_text = isinstance(find_field(frame, name, param).dataType, StringType)

    size = F.octet_length(review if is_text else F.array_join(review, " "))
    if name == "text" and FINGERPRINT in frame.columns:
        return Payload({REVIEW: review}, size, F.col(FINGERPRINT), F.xxhash64(original), is_cached=True)
    return Payload({REVIEW: review}, size, fingerprint_column(review), F.xxhash64(original))


class TextSource:
    """Vectorises the column REVIEW."""

    has_order = True

    def __init__(self, vectoriser: Vectoriser) -> None:
        self.widths = {view: vocabulary.width for view, vocabulary in vectoriser.vocabularies.items()}
        self._vectoriser = Shared(vectoriser)

    @property
    def view_names(self) -> list[str]:
        return list(self.widths)

    @property
    def columns(self) -> list[str]:
        return [REVIEW]

    def views(self, table: pa.Table, names: Collection[str]) -> Iterator[tuple[slice, Views]]:
        vectoriser, reviews = self._vectoriser.value.only(names), decode_reviews(table[REVIEW])
        return ((chunk, vectoriser.views(reviews[chunk])) for chunk in chunks(reviews))


@stored("vector_source")
@dataclass(frozen=True)
class VectorSource:
    """Reads `features` as the view "words", and any other view's column, such as `features_chars`."""

    widths: dict[str, int]
    terms_per_token: int  # 0 without an order column

    @classmethod
    def of(cls, frame: DataFrame, features: str, wanted: Collection[str]) -> VectorSource:
        present = [view for view in EXTRA_VIEWS if view_column(features, view) in frame.columns]
        views = ["words", *(view for view in present if view in wanted)]
        widths = {}
        for view in views:
            size = _unwrapped(frame, features, view)[0]
            if not (first := frame.select(size).dropna().head()):
                raise InputError("there are no rows with features to learn from")
            widths[view] = first[0]
        order = view_column(features, ORDER)
        return cls(
            widths, frame.schema[order].metadata.get(TERMS_PER_TOKEN, 0) if order in frame.columns else 0
        )

    @property
    def view_names(self) -> list[str]:
        return list(self.widths)

    @property
    def columns(self) -> list[str]:
        arrays = [f"{view}_{array}" for view in self.widths for array in ("size", "indices", "values")]
        return arrays + [ORDER] * self.has_order

    @property
    def has_order(self) -> bool:
        return bool(self.terms_per_token)

    def payload(self, frame: DataFrame, features: str) -> Payload:
        columns: dict[str, Column] = {}
        for view in self.widths:
            names = (f"{view}_size", f"{view}_indices", f"{view}_values")
            columns |= dict(zip(names, _unwrapped(frame, features, view), strict=True))
        if self.terms_per_token:
            columns[ORDER] = column(find_field(frame, view_column(features, ORDER), "featuresCol").name)
        terms = sum((F.size(columns[f"{view}_values"]) for view in self.widths), F.lit(0))
        key = F.xxhash64(columns["words_indices"], columns["words_values"])
        return Payload(columns, terms, F.when(column(features).isNotNull(), key), key)

    def views(self, table: pa.Table, names: Collection[str]) -> Iterator[tuple[slice, Views]]:
        for start in range(0, len(table), _VECTOR_CHUNK_ROWS):
            rows = table.slice(start, _VECTOR_CHUNK_ROWS)
            counts = {name: from_unwrapped(rows, name, self.widths[name]) for name in names}
            yield slice(start, start + len(rows)), Views(counts, self._order(rows))

    def _order(self, table: pa.Table) -> OrderedTerms | None:
        if not self.terms_per_token:
            return None
        offsets, columns = flatten(table[ORDER], np.int32)
        if (offsets % self.terms_per_token).any() or (
            (columns < -1) | (columns >= self.widths["words"])
        ).any():
            raise InputError("the order column does not belong to these features; vectorise the text again")
        return OrderedTerms(offsets // self.terms_per_token, columns.reshape(-1, self.terms_per_token))


def view_column(features: str, view: str) -> str:
    return features if view == "words" else f"{features}_{view}"


def _unwrapped(frame: DataFrame, features: str, view: str) -> list[Column]:
    field = find_field(frame, view_column(features, view), "featuresCol")
    if not isinstance(field.dataType, VectorUDT):
        raise InputError(f"the column {field.name!r} does not hold vectors; set featuresCol to one that does")
    return unwrap(column(field.name), view)
