"""CSV and TSV, with a header or, as Zhang et al. and UCI publish them, without."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.errors import InputError
from stackspark.reviews.expressions import FILE, MALFORMED, has_text, without_rating
from stackspark.reviews.failures import shown
from stackspark.reviews.files import suffix
from stackspark.reviews.formats import dialect as dialects
from stackspark.reviews.formats.dialect import Dialect, Row
from stackspark.reviews.formats.layout import EXAMPLES, Layout, Scan, java_charset
from stackspark.reviews.head import Head
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.spark.runtime.columns import column

MOST_COLUMNS = 2000
CELLS, RAW, COUNT, FILLED = "cells", "raw", "count", "filled"
PUNCTUATION = r'[\s\x00\ufeff"\\]'  # Two parsers may disagree on these in a header.


@dataclass(frozen=True)
class Delimited(Layout):
    dialect: Dialect
    top_rows: tuple[str, ...]  # The header and the rows above it, each as its cells run together.
    unclosed_cell: str | None  # The last cell, if the file is cut off inside it.

    def read(self, scan: Scan) -> DataFrame:
        rows = self._quoted_rows(scan) if self.dialect.escape else self._plain_rows(scan)
        names = list(self.columns)
        # Spreadsheets drop empty cells from the end of a row, and add them.
        fewest = 1 + max(map(names.index, scan.needed))
        misfit = F.expr(f"{COUNT} < {fewest} or {FILLED} > {len(names)}")
        if cut_off := self.unclosed_cell:
            misfit |= F.exists(CELLS, lambda cell: F.btrim(cell, F.lit("\r\n")) == F.lit(cut_off))
        cells = (F.expr(self._cell(f"get({CELLS}, {index})")) for index in range(len(names)))
        records = rows.where(~self._is_not_record()).select(*cells, F.when(misfit, F.col(RAW)), FILE)
        return records.toDF(*names, MALFORMED, FILE)

    def _cell(self, cell: str) -> str:
        return f"nullif({cell}, '')"

    def _is_not_record(self) -> Column:
        """Empty rows, titles and headers. They are known by content, as tasks do not know line numbers."""
        joined = f"array_join({CELLS}, '')"
        content = F.expr(joined)
        longest = 4 * max(map(len, self.top_rows), default=0) + 4 * len(self.columns)
        # Counting bytes first spares ordinary rows the joining of their cells.
        size = " + ".join(
            f"ifnull(octet_length(get({CELLS}, {n})), 0)" for n in range(min(len(self.columns), 30))
        )
        on_top = F.regexp_replace(content, PUNCTUATION, "").isin(*self.top_rows)
        # In a file of one column, an empty row is a blank review.
        found = on_top if len(self.columns) == 1 else on_top | F.expr(f"not {has_text(joined)}")
        return F.expr(f"{size} <= {3 * longest}") & found

    def _counted(self, record: Column) -> tuple[Column, Column]:
        """How many fields a record without quotes has, in all and up to its last value."""
        separator = self.dialect.separator
        filled = F.call_function("rtrim", F.lit(separator + " \r\n"), record)
        return F.size(F.split(record, re.escape(separator))), F.size(F.split(filled, re.escape(separator)))

    def _plain_rows(self, scan: Scan) -> DataFrame:
        line = F.col("value")
        count, filled = self._counted(line)
        cells = F.split(line, re.escape(self.dialect.separator))
        return scan.lines(self.encoding).select(
            cells.alias(CELLS), line.alias(RAW), count.alias(COUNT), filled.alias(FILLED), FILE
        )

    def _quoted_rows(self, scan: Scan) -> DataFrame:
        width, native = len(self.columns), self.encoding.startswith("utf-")
        fields = [f"_{index}" for index in range(width)]
        frame = scan.load(
            "csv",
            ", ".join(f"{name} string" for name in (*fields, RAW)),
            sep=self.dialect.separator,
            escape=self.dialect.escape,
            multiLine=True,
            lineSep=self.dialect.line_end,  # Spark's guess loses rows where line ends are mixed.
            ignoreLeadingWhiteSpace=self.dialect.padded,
            columnNameOfCorruptRecord=RAW,
            encoding=java_charset(self.encoding) if native else "ISO-8859-1",  # It keeps every byte.
        )
        if not native:
            frame = frame.withColumns(
                {name: scan.decoded(F.encode(name, "ISO-8859-1"), self.encoding) for name in (*fields, RAW)}
            )
        cells = [F.col(name) for name in fields]
        cells[-1] = F.call_function("rtrim", F.lit("\r"), cells[-1])
        cells[0] = F.call_function("ltrim", F.lit("\ufeff"), cells[0])
        frame = scan.spread(frame.select(F.array(*cells).alias(CELLS), RAW, FILE))

        # RAW is null unless the record has too few fields, or too many.
        separator = re.escape(self.dialect.separator)
        count, filled = self._counted(F.regexp_replace(RAW, rf'(^|{separator}) *(?:"[^"]*+")++', "$1q"))
        runs_on = self._swallows_records()
        return frame.select(
            CELLS,
            F.coalesce(RAW, F.array_join(CELLS, self.dialect.separator, "")).alias(RAW),
            F.when(runs_on, 0).when(F.col(RAW).isNotNull(), count).alias(COUNT),
            F.when(F.col(RAW).isNotNull(), filled).alias(FILLED),
            FILE,
        )

    def _swallows_records(self) -> Column:
        """Whether a quote was left open. Spark reports no such fault, but the cell shows it."""
        separator = re.escape(self.dialect.separator)
        value = r"[\w.:/+-]"
        record_start, record_end = rf"\n{value}{{0,40}}{separator}", rf"{separator}{value}{{1,40}}\r?\n"
        signs = (
            # The cell keeps its own quote if it ran on to one within a later record.
            rf'^"[^"]*\n(?:[^"\n]*{separator})?"[^\s"{separator}]',
            rf'^"[^"]*?(?:{record_end}|{record_start}\S)',
            # Otherwise its lines end like records, or start like them.
            rf'^(?:[^"\n]*?{record_end}){{2}}|^[^"\n]*+(?:\n\w{{1,12}}{separator}\S[^"\n]*+){{3}}',
            rf'^[^"\n]*+(?:(?:{record_start}[^"\n]*+){{3,}}+\s+|(?:{record_start}[^"\n]*+){{50,}}+)\z',
        )
        return F.exists(CELLS, lambda cell: cell.contains("\n") & cell.rlike("|".join(signs)))


@dataclass(frozen=True)
class Zhang(Delimited):
    """Class, perhaps a title, and review, with `\\n` for a line break and `\\"` for a quote."""

    def _cell(self, cell: str) -> str:
        return super()._cell(rf"""replace(replace({cell}, r'\n', '\n'), r'\"', '"')""")

    def text(self, spark: SparkSession, name: str) -> Column:
        if name != "text" or "title" not in self.columns:
            return super().text(spark, name)
        title = F.nullif(without_rating(column("title")), F.lit(""))
        return F.concat_ws(": ", title, column(name))


def with_header(head: Head, options: ReadOptions) -> Layout | None:
    """A table whose header names a text or label column."""
    found, tables = [], _tables(head, options)
    for dialect, rows in tables:
        if header := dialects.header_index(rows, options):
            named, index = header
            regular = dialects.is_regular(rows[index:])
            # One usual name is weak evidence, since "review" or "text" may just be a word in a review.
            if named == 2 or regular or (index == 0 and _is_declared(head, options)):
                found.append(((named, regular, len(rows[index])), dialect, rows, index))
    if not found:
        return None
    _, dialect, rows, index = max(found, key=lambda table: table[0])
    names = rows[index]
    if dialects.usual_width(rows[index + 1 :]) != len(names):  # The header may have a separator of its own.
        for other, lines in tables:
            body = lines[index + 1 :]
            if dialects.is_regular(body) and dialects.usual_width(body) == len(names) > len(lines[index]):
                dialect, rows = other, lines
    return _layout(head, dialect, names, rows[: index + 1], rows[index + 1 :])


def without_header(head: Head, options: ReadOptions) -> Layout | None:
    """A label before the review, as Zhang et al. have it, or after it, as UCI does."""
    for dialect, rows in _tables(head, options):
        width = dialects.usual_width(rows)
        if width not in (2, 3) or not dialects.is_regular(rows) or _has_numbered_columns(options):
            continue
        first, last = dialects.holds_labels(rows, 0), dialects.holds_labels(rows, width - 1)
        if first and not last:
            names = ["label", "text"] if width == 2 else ["label", "title", "text"]
            return _layout(head, dialect, names, [], rows, "zhang" if dialect.separator == "," else None)
        if last and width == 2:
            return _layout(
                head, dialect, ["text", "label"], [], rows, "uci" if dialect.separator == "\t" else None
            )
    return None


def with_any_header(head: Head, options: ReadOptions) -> Layout | None:
    """A table with unusual names, or with none, so that the user can be shown its columns."""
    is_declared = _is_declared(head, options)
    tables = [(dialect, rows) for dialect, rows in _tables(head, options) if rows]
    regular = [table for table in tables if dialects.is_regular(table[1])]
    regular = [table for table in regular if is_declared or table[0].separator == "\t"]
    if not (regular or (is_declared and tables)):
        return None
    dialect, rows = regular[0] if regular else max(tables, key=lambda table: len(table[1][0]))
    first = [len(row) for row in rows].index(dialects.usual_width(rows)) if regular else 0
    is_headerless = _has_numbered_columns(options) and all(rows[first])
    if not is_headerless and dialects.could_be_names(rows[first], rows[first + 1 :]):
        return _layout(head, dialect, rows[first], rows[: first + 1], rows[first + 1 :])
    return _layout(head, dialect, [""] * (len(rows[first]) if regular else max(map(len, rows))), [], rows)


def _layout(
    head: Head, dialect: Dialect, names: Row, top: list[Row], body: list[Row], format: str | None = None
) -> Layout:
    if len(names) == 1:
        dialect = dialects.one_column(head, dialect)
    dialects.check_quotes(head, dialect)
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{shown(head.path)} has more than {MOST_COLUMNS:,} columns. Export fewer.")
    names = unused_names(name.strip() or f"column_{number}" for number, name in enumerate(names, 1))
    cells = zip_longest(*body[:EXAMPLES])
    return (Zhang if format == "zhang" else Delimited)(
        format or ("tsv" if dialect.separator == "\t" else "csv"),
        head.encoding,
        dict.fromkeys(names, StringType()),
        dialect,
        tuple(re.sub(PUNCTUATION, "", "".join(row), flags=re.ASCII) for row in top),
        dialects.unclosed_cell(head, dialect),
        examples={name: [*filter(None, values)] for name, values in zip(names, cells, strict=False)},
        has_names=bool(top),
    )


def _is_declared(head: Head, options: ReadOptions) -> bool:
    return bool(options.format) or suffix(head.path) in ("csv", "tsv")


def _has_numbered_columns(options: ReadOptions) -> bool:
    return any(re.fullmatch(r"column_\d+", name) for name in options.text_columns)


def _tables(head: Head, options: ReadOptions) -> list[tuple[Dialect, list[Row]]]:
    if options.format in ("tsv", "uci") or (suffix(head.path) == "tsv" and "\t" in head.lines[0]):
        return dialects.candidate_tables(head, ("\t",))
    return dialects.candidate_tables(head, (",", ";", "|", "\t") if options.format else (",", "\t", ";", "|"))
