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
from stackspark.reviews.expressions import FILE, MALFORMED, column, computed_once
from stackspark.reviews.failures import shown
from stackspark.reviews.formats import json_types
from stackspark.reviews.head import Head
from stackspark.reviews.names import TEXT_NAMES, matching, quoted, unused_names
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
        plain = self.format == "jsonl" and self.encoding == "utf-8" and self.keys == tuple(self.columns)
        if scan.purpose is Purpose.ONE_PASS and plain:
            return self._read_directly(scan)
        lines, keys, columns = self.json_lines(scan), self.keys, self.columns
        if scan.purpose is Purpose.SCORE:
            shape = dict.fromkeys(keys) | json_types.shape_of_all(lines)
            keys, columns = tuple(shape), _columns(shape, scan.patterns[0])
        fields = F.col(FIELDS)
        strings = lines.select("*", computed_once(_fields(F.col("value"))).alias(FIELDS)).select(
            *(
                F.try_element_at(fields, F.lit(key)).alias(name)
                for key, name in zip(keys, columns, strict=True)
            ),
            F.when(fields.isNull(), F.col("value")).alias(MALFORMED),
            FILE,
        )
        if scan.purpose is Purpose.STREAM:  # later files may hold values of any type
            return strings
        exact = [] if scan.purpose is Purpose.SCORE else scan.needed
        return strings.withColumns(
            {name: _typed(name, columns[name]) for name in columns if name not in exact}
        )

    def _read_directly(self, scan: Scan) -> DataFrame:
        """By Spark's JSON source, which is the fastest, but takes a record with a stray byte for corrupt."""
        schema = T.StructType([T.StructField(name, T.StringType()) for name in (*self.keys, MALFORMED)])
        frame = scan.load("json", schema, columnNameOfCorruptRecord=MALFORMED, **PARSER_OPTIONS)
        corrupt = F.col(MALFORMED)
        second_try = _fields(corrupt)
        parsed, values = corrupt.isNull(), {}
        for name in self.keys:
            values[name] = F.when(parsed, column(name)).otherwise(second_try[name])
        # Spark refuses a query on the corrupt record alone, so this names a real column too.
        values[MALFORMED] = F.when(~parsed & second_try.isNull(), F.coalesce(corrupt, column(self.keys[0])))
        types = {name: kind for name, kind in self.columns.items() if kind != T.StringType()}
        return frame.withColumns(values).withColumns(
            {name: _typed(name, kind) for name, kind in types.items() if name not in scan.needed}
        )


def json_lines(head: Head, options: ReadOptions) -> Layout | None:
    records = [json_types.parse_object(line) for line in head.lines]
    whole = [record for record in records if record]
    # A document may also have an object on each line, but it opens with a bracket or an unclosed brace.
    opening = head.lines[0].strip()
    in_document = opening.startswith("[") or opening.endswith(("[", "{"))
    if not whole or not (
        options.format or records[0] or (2 * len(whole) >= len(records) and not in_document)
    ):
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


def _fields(line: Column) -> Column:
    return F.from_json(line, "map<string,string>", PARSER_OPTIONS)


def _typed(name: str, kind: T.DataType) -> Column:
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
        return F.from_json(column(name), kind, PARSER_OPTIONS)
    return F.expr(f"try_cast({quoted(name)} as {kind.simpleString()})")
