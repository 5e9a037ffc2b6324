"""Formats that Python rewrites as JSON lines, on the executors.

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
from pyspark.sql import DataFrame

from stackspark.errors import InputError
from stackspark.reviews.expressions import FILE
from stackspark.reviews.failures import shown
from stackspark.reviews.formats.json_lines import JsonLines, wrapped_records
from stackspark.reviews.formats.json_types import parse_object
from stackspark.reviews.head import Head
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout, Scan

MOST_DOCUMENT_BYTES = 256 << 20
ROWS_A_BATCH = 1000
BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
WRAPPER_OPENING = re.compile(r'\s*\{[^\[]*"\s*:\s*\[(?=\s*\{)')
DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class PythonLiterals(JsonLines):
    def json_lines(self, scan: Scan) -> DataFrame:
        def rewrite(line: str, _path: str) -> list[str]:
            record = _parse_literal(line)
            return [line if record is None else json.dumps(record, default=str, skipkeys=True)]

        return scan.stage(_rewritten(scan.lines(self.encoding), rewrite))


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


def json_document(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or re.match(r'\s*(\[\s*(\]\s*$|\{)|\{\s*")', head.text)):
        return None
    if head.size > MOST_DOCUMENT_BYTES:
        raise InputError(
            f"{shown(head.path)} is one JSON document of over {MOST_DOCUMENT_BYTES >> 20} MiB, which "
            "a single task must hold. Rewrite it as JSON lines, for example with `jq -c '.[]'`."
        )
    if head.complete:
        records = list(_records(head.text, head.path))
    else:
        records = _first_records(head.text, head.path)
        if not records and (wrapper := WRAPPER_OPENING.match(head.text)):
            records = _first_records(head.text[wrapper.end() :], head.path)
    return JsonDocument.of("json", head, [record for record in records if isinstance(record, dict)])


def _records(document: str, path: str) -> Iterator[Any]:
    """The items of an array, or the values that follow one another, in a document."""
    position, count = 0, 0
    while (position := BETWEEN_RECORDS.match(document, position).end()) < len(document):  # type: ignore[union-attr]
        try:
            value, position = DECODER.raw_decode(document, position)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{shown(path)} is not valid JSON: {error}. Correct it there.") from None
        wrapped = isinstance(value, dict) and not count and not document.lstrip().startswith("[")
        yield from (wrapped and wrapped_records(value)) or [value]
        count += 1
    if document.lstrip().startswith("[") and not document.rstrip().endswith("]"):
        raise InputError(f"{shown(path)} is cut short: its JSON array is never closed. Download it again.")


def _first_records(start: str, path: str) -> list[Any]:
    records = []
    with suppress(InputError):
        for record in _records(start, path):
            records.append(record)
    return records


def _parse_literal(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about unknown escapes, such as \/
        record = parse_object(line) or ast.literal_eval(line.strip())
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
