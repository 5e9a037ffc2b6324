"""Where views come from: text that a worker vectorises, or vector columns that another stage made.

A source names the plain columns that Spark must send, and turns a table of them into views.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType

from stackspark.errors import InputError
from stackspark.spark.columns import find_field
from stackspark.spark.names import column
from stackspark.spark.vectors import flatten, from_unwrapped, unwrap
from stackspark.stored import stored
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS
from stackspark.text.vectoriser import OrderedTerms, Tokeniser, Vectoriser, Views, chunks, is_blank

REVIEW = "review"
ORDER = "order"
TERMS_PER_TOKEN = "terms_per_token"  # the key, in an order column's metadata

_VECTOR_CHUNK_ROWS = 1_000


class Source(Protocol):
    @property
    def view_names(self) -> list[str]: ...

    def views(self, table: pa.Table, names: Collection[str]) -> Iterator[tuple[slice, Views]]:
        """The named views of successive runs of rows."""


@dataclass(frozen=True)
class Payload:
    """The columns that hold a review, with what Spark needs to know of them."""

    columns: dict[str, Column]
    size: Column  # bytes of text, or entries of vectors, which come to about the same
    fingerprint: Column  # the same for copies; null for a blank review
    key: Column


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


def as_reviews(values: Sequence[Any]) -> list[Any]:
    """What Spark sent for a review column, as all strings or all lists of tokens."""
    if any(isinstance(value, bytes) for value in values):
        return [value.decode(errors="replace") if value else "" for value in values]
    return [[] if value is None else list(value) for value in values]


def text_payload(frame: DataFrame, name: str, param: str, tokeniser: Tokeniser) -> Payload:
    review, original = review_column(frame, name, param), column(find_field(frame, name, param).name)
    is_text = isinstance(find_field(frame, name, param).dataType, StringType)

    @F.pandas_udf("long")  # type: ignore[call-overload]
    def fingerprint(values: pd.Series) -> pd.Series:
        reviews = as_reviews(values.tolist())
        return pd.Series(pd.arrays.IntegerArray(tokeniser.fingerprints(reviews), is_blank(reviews)))

    size = F.octet_length(review if is_text else F.array_join(review, " "))
    return Payload({REVIEW: review}, size, fingerprint(review), F.xxhash64(original))


@dataclass(frozen=True)
class TextSource:
    vectoriser: Vectoriser

    @property
    def view_names(self) -> list[str]:
        return list(self.vectoriser.vocabularies)

    def views(self, table: pa.Table, names: Collection[str]) -> Iterator[tuple[slice, Views]]:
        wanted = {name: self.vectoriser.vocabularies[name] for name in names}
        vectoriser, reviews = (
            replace(self.vectoriser, vocabularies=wanted),
            as_reviews(table[REVIEW].to_pylist()),
        )
        return ((chunk, vectoriser.views(reviews[chunk])) for chunk in chunks(reviews))


@stored
@dataclass(frozen=True)
class VectorSource:
    """`features` is the view "words"; `features_chars` and `features_order` join it where they exist."""

    widths: dict[str, int]
    terms_per_token: int  # 0 without an order column

    @classmethod
    def of(cls, frame: DataFrame, features: str, wanted: Collection[str]) -> "VectorSource":
        views = ["words"] + ["chars"] * (
            "chars" in wanted and view_column(features, "chars") in frame.columns
        )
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
