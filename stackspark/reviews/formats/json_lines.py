"""JSON lines, and the formats that become JSON lines.

Values are read as strings and typed afterwards. So a record is malformed only if it is not JSON,
whichever columns a query needs, and a rating of "5" is as good as 5.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from stackspark.errors import InputError
from stackspark.reviews.expressions import FILE, MALFORMED, computed_once
from stackspark.reviews.failures import shown
from stackspark.reviews.formats import json_types
from stackspark.reviews.head import Head
from stackspark.reviews.names import TEXT_NAMES, matching, unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout, Purpose, Scan

PARSER_OPTIONS = {"allowUnquotedControlChars": "true", "maxStringLen": str(2**31 - 1)}
FIELDS = "_stackspark_fields"


@dataclass(frozen=True)
class JsonLines(Layout):
    keys: tuple[str, ...] = field(compare=False)  # as in the file; `columns` has names that Spark tells apart

    @classmethod
    def of(cls, name: str, head: Head, records: list[dict[str, Any]]) -> "JsonLines":
        shape = json_types.shape_of_records(records)
        return cls(name, head.encoding, _columns(shape, head.path), tuple(shape))

    def combined(self, other: Layout) -> Layout | None:
        if not isinstance(other, JsonLines) or (other.format, other.encoding) != (self.format, self.encoding):
            return None
        keys = tuple(dict.fromkeys(self.keys + other.keys))
        return replace(self, keys=keys, columns=_columns(dict.fromkeys(keys), ""))

    def json_lines(self, scan: Scan) -> DataFrame:
        """One record a row, as `value`."""
        line = F.col("value")
        # Joining files with `cat` can put two records on a line, of which Spark would read the first.
        as_array = F.concat(F.lit("["), F.replace(line, F.lit("}{"), F.lit("},{")), F.lit("]"))
        joined = F.when(line.contains("}{"), F.from_json(as_array, "array<string>", PARSER_OPTIONS))
        records = F.when(F.size(joined) > 1, joined).otherwise(F.array(line))
        return scan.lines(self.encoding).select(F.explode(records).alias("value"), FILE)

    def read(self, scan: Scan) -> DataFrame:
        lines, keys, columns = self.json_lines(scan), self.keys, self.columns
        if scan.purpose is Purpose.SCORE:
            shape = dict.fromkeys(keys) | json_types.shape_of_all(lines)
            keys, columns = tuple(shape), _columns(shape, scan.patterns[0])
        # Training reads the text and label as they are. In a stream, later files may hold any type.
        untyped = {Purpose.SCORE: [], Purpose.TRAIN: scan.needed, Purpose.STREAM: list(columns)}[scan.purpose]
        types = [T.StringType() if name in untyped else kind for name, kind in columns.items()]
        fields = F.from_json("value", "map<string,string>", PARSER_OPTIONS)
        # Columns go by number until the end, so that no key is ever part of SQL text.
        strings = lines.select("*", computed_once(fields).alias(FIELDS)).select(
            *(F.try_element_at(FIELDS, F.lit(key)).alias(f"_{n}") for n, key in enumerate(keys)),
            F.expr(f"if({FIELDS} is null, value, null) as {MALFORMED}"),
            FILE,
        )
        typed = strings.select(*(_typed(f"_{n}", kind) for n, kind in enumerate(types)), MALFORMED, FILE)
        return typed.toDF(*columns, MALFORMED, FILE)


def json_lines(head: Head, options: ReadOptions) -> Layout | None:
    records = [json_types.parse_object(line) for line in head.lines]
    whole = [record for record in records if record]
    # A document may also have an object on each line, but it opens with a bracket or an unclosed brace.
    opening = head.lines[0].strip()
    in_document = opening.startswith("[") or opening.endswith(("[", "{"))
    mostly_objects = 2 * len(whole) >= len(records) and not in_document
    if not whole or not (options.format or records[0] or mostly_objects):
        return None
    if len(head.lines) == 1 and wrapped_records(whole[0]) and not options.format:
        return None
    return JsonLines.of("jsonl", head, whole)


def wrapped_records(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The records of a document such as `{"reviews": [...]}`."""
    strings = [key for key, value in document.items() if isinstance(value, str)]
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]
    return lists[0] if len(lists) == 1 and not matching(strings, None, TEXT_NAMES) else None


def _columns(shape: dict[str, json_types.Shape], path: str) -> dict[str, T.DataType]:
    if len(shape) > json_types.MOST_KEYS:
        raise InputError(
            f"{shown(path)} has more than {json_types.MOST_KEYS:,} different keys. "
            "Save it with one review an object, and the same keys in each."
        )
    names = unused_names(key or "unnamed" for key in shape)
    return dict(zip(names, map(json_types.spark_type, shape.values()), strict=True))


def _typed(name: str, kind: T.DataType) -> Column:
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.from_json(name, kind, PARSER_OPTIONS)
    return F.expr(f"try_cast({name} as {kind.simpleString()})")
