"""JSON documents and Python literals, which Python rewrites as JSON lines on the executors.

Spark cannot parse Python literals. Of a JSON document it reads only the first value, and reports
a syntax error without its place.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pydantic_core import from_json
from pyspark.sql import DataFrame

from stackspark.errors import InputError
from stackspark.reviews.columns import LABEL_NAMES, TEXT_NAMES, matching
from stackspark.reviews.expressions import FILE
from stackspark.reviews.failures import shown
from stackspark.reviews.formats.json_lines import JsonLines, objects_in, values_in
from stackspark.reviews.formats.layout import Layout, Scan
from stackspark.reviews.head import Head
from stackspark.reviews.options import ReadOptions

MOST_DOCUMENT_BYTES = 256 << 20
ROWS_A_BATCH = 1000
LIST_NAMES = ({"reviews", "data", "results", "items", "records", "rows"},)

Record = dict[str, Any]


@dataclass(frozen=True)
class PythonLiterals(JsonLines):
    def json_lines(self, scan: Scan) -> DataFrame:
        def rewrite(line: str, _path: str) -> list[str]:
            record = _parse_literal(line)
            return [line if record is None else json.dumps(record, default=str, skipkeys=True)]

        scan.is_costly = True
        return _rewritten(scan.lines(self.encoding), rewrite)


@dataclass(frozen=True)
class JsonDocument(JsonLines):
    def json_lines(self, scan: Scan) -> DataFrame:
        def rewrite(document: str, path: str) -> Iterator[str]:
            return map(json.dumps, _records(document, unquote(path)))

        return scan.spread(_rewritten(scan.lines(self.encoding, whole=True), rewrite))


def python_literals(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or re.match(r"\s*\{\s*u?'", head.text)):
        return None
    records = [record for line in head.lines if (record := _parse_literal(line))]
    return PythonLiterals.of("python", head, records) if records else None


def wrapped_document(head: Head, options: ReadOptions) -> Layout | None:
    """A document on one line, which would otherwise pass for a single JSON line."""
    objects = objects_in(head.lines[0]) if len(head.lines) == 1 and not options.format else []
    is_record = not objects or any(isinstance(objects[0].get(name), str) for name in options.text_columns)
    return None if is_record or _records_within(objects[0]) is None else json_document(head, options)


def json_document(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or re.match(r'\s*(\[\s*(\]\s*$|\{)|\{\s*")', head.text)):
        return None
    if head.size > MOST_DOCUMENT_BYTES:
        raise InputError(
            f"{shown(head.path)} is one JSON document of over {MOST_DOCUMENT_BYTES >> 20} MiB, which "
            "a single task must hold. Rewrite it as JSON lines, for example with `jq -c '.[]'`."
        )
    records = []
    try:
        for record in _records(head.text, head.path):
            records.append(record)
    except InputError:
        if head.complete:
            raise
        if not records:  # The head ends inside the first value.
            with suppress(ValueError):
                records = _records_within(from_json(head.text, allow_partial=True)) or []
    return JsonDocument.of("json", head, [record for record in records if isinstance(record, dict)])


def _records(document: str, path: str) -> Iterator[Any]:
    """The items of an array, the records within an object, or the objects that follow one another."""
    is_array = is_plain = document.lstrip("\ufeff \t\r\n").startswith("[")
    try:
        for value in values_in(document):
            within = None if is_plain else _records_within(value)
            is_plain = within is None
            yield from [value] if within is None else within
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown(path)} is not valid JSON: {error}. Correct it there.") from None
    if is_array and not document.rstrip().endswith("]"):
        raise InputError(f"{shown(path)} is cut short: its JSON array is never closed. Download it again.")


def _records_within(document: Any) -> list[Record] | None:
    """The records of `{"reviews": [...]}`, each with the other fields, or of an object keyed by id."""
    if not isinstance(document, dict) or _has_text(document):
        return None
    lists = {key: records for key, value in document.items() if (records := _as_records(value)) is not None}
    filled = [key for key in lists if lists[key]]
    keys = [key for key in filled if any(map(_has_text, lists[key]))] or matching(lists, None, LIST_NAMES)
    if len(keys := keys or filled) != 1:
        return _as_records(document)
    (key,) = keys
    # A product's average rating must not pass for the label of its reviews.
    clashing = {name for record in lists[key] for name in record}
    shared = {
        f"parent_{name}" if name in clashing or matching([name], None, LABEL_NAMES) else name: value
        for name, value in document.items()
        if name not in lists
    }
    return [record | shared for record in lists[key]]


def _as_records(value: Any) -> list[Record] | None:
    if isinstance(value, dict) and value and all(isinstance(item, dict) for item in value.values()):
        return [{"key": key, **record} for key, record in value.items()]
    return value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else None


def _has_text(record: Record) -> bool:
    return bool(matching((key for key, value in record.items() if isinstance(value, str)), None, TEXT_NAMES))


def _parse_literal(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns of unknown escapes, such as \/.
        record = next(iter(objects_in(line)), None) or ast.literal_eval(line.strip())
        if isinstance(record, dict) and all(isinstance(key, str) for key in record):
            return record
    return None


def _rewritten(texts: DataFrame, rewrite: Callable[[str, str], Iterable[str]]) -> DataFrame:
    def rewrite_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (
            {"value": line, FILE: row[FILE]}
            for batch in batches
            for row in batch.to_pylist()
            for line in rewrite(row["value"], row[FILE])
        )
        while some := list(islice(rows, ROWS_A_BATCH)):
            yield pa.RecordBatch.from_pylist(some)

    return texts.mapInArrow(rewrite_batches, f"value string, {FILE} string")
