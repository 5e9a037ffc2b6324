"""CSV and TSV, with a header or, as Zhang et al. and UCI publish them, without."""

import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.errors import InputError
from stackspark.reviews.expressions import FILE, MALFORMED, column, has_text
from stackspark.reviews.failures import shown
from stackspark.reviews.files import suffix
from stackspark.reviews.formats import dialect as dialects
from stackspark.reviews.formats.dialect import Dialect, Row
from stackspark.reviews.head import Head
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout, Scan, java_charset
from stackspark.reviews.titles import without_rating

MOST_COLUMNS = 2000
CELLS, RAW, COUNT, FILLED = "cells", "raw", "count", "filled"
PUNCTUATION = r'[\s\x00\ufeff"\\]'  # what two parsers may disagree on in a header


@dataclass(frozen=True)
class Delimited(Layout):
    dialect: Dialect
    top_rows: tuple[str, ...]  # the header and the rows above it, each as its cells run together

    @property
    def has_names(self) -> bool:
        return bool(self.top_rows)

    def read(self, scan: Scan) -> DataFrame:
        rows = self._quoted_rows(scan) if self.dialect.escape else self._plain_rows(scan)
        names = list(self.columns)
        # Spreadsheets drop empty cells from the end of a row, and add them.
        fewest = 1 + max(map(names.index, scan.needed))
        misfit = (F.col(COUNT) < fewest) | (F.col(FILLED) > len(names))
        return rows.where(~self._is_furniture()).select(
            *(self._cell(F.get(CELLS, index)).alias(name) for index, name in enumerate(names)),
            F.when(misfit, F.col(RAW)).alias(MALFORMED),
            FILE,
        )

    def _cell(self, cell: Column) -> Column:
        return F.when(cell != "", cell)

    def _is_furniture(self) -> Column:
        """Empty rows, titles and headers. They are known by content, as tasks do not know line numbers."""
        content = F.array_join(CELLS, "")
        longest = 4 * max(map(len, self.top_rows), default=0) + 4 * len(self.columns)
        on_top = (F.length(content) <= longest) & F.regexp_replace(content, PUNCTUATION, "").isin(
            *self.top_rows
        )
        # In a file of one column, an empty row is a blank review.
        return on_top if len(self.columns) == 1 else on_top | ~has_text(content)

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
            lineSep=self.dialect.line_end,  # Spark's guess loses rows where line ends are mixed
            ignoreLeadingWhiteSpace=self.dialect.padded,
            columnNameOfCorruptRecord=RAW,
            encoding=java_charset(self.encoding) if native else "ISO-8859-1",  # which keeps every byte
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
        # Spark leaves an unclosed quote in the value, which then runs to the next record's opening quote.
        swallowed = rf'(?s)^"[^"]*\n(?:[^"\n]*{separator})?"[^\s"{separator}]'
        runs_on = F.exists(CELLS, lambda cell: cell.startswith('"') & cell.rlike(swallowed))
        return frame.select(
            CELLS,
            F.coalesce(RAW, F.array_join(CELLS, self.dialect.separator, "")).alias(RAW),
            F.when(runs_on, 0).when(F.col(RAW).isNotNull(), count).alias(COUNT),
            F.when(F.col(RAW).isNotNull(), filled).alias(FILLED),
            FILE,
        )


@dataclass(frozen=True)
class Zhang(Delimited):
    """Class, perhaps a title, and review, with `\\n` for a line break and `\\"` for a quote."""

    def _cell(self, cell: Column) -> Column:
        unescaped = F.replace(F.replace(cell, F.lit("\\n"), F.lit("\n")), F.lit('\\"'), F.lit('"'))
        return super()._cell(unescaped)

    def text(self, spark: SparkSession, name: str) -> Column:
        if name != "text" or "title" not in self.columns:
            return super().text(spark, name)
        title = F.nullif(without_rating(column("title")), F.lit(""))
        return F.concat_ws(": ", title, column(name))


def with_header(head: Head, options: ReadOptions) -> Layout | None:
    """A table whose header names a text or label column."""
    found = []
    for dialect, rows in dialects.candidate_tables(head, _separators(options)):
        if header := dialects.header_index(rows, options):
            named, index = header
            regular = dialects.is_regular(rows[index:])
            # One usual name is weak evidence, since "review" or "text" may just be a word in a review.
            if named == 2 or regular or (index == 0 and _declared(head, options)):
                found.append(((named, regular, len(rows[index])), dialect, rows[: index + 1]))
    return _headed(head, *max(found, key=lambda each: each[0])[1:]) if found else None


def with_any_header(head: Head, options: ReadOptions) -> Layout | None:
    """A table with unusual names, so that the user can be shown them."""
    declared = _declared(head, options)
    tables = dialects.candidate_tables(head, _separators(options))
    for dialect, rows in tables:
        if dialects.is_regular(rows) and (declared or dialect.separator == "\t"):
            first = next(index for index, row in enumerate(rows) if len(row) == dialects.usual_width(rows))
            return _headed(head, dialect, rows[: first + 1])
    dialect, rows = max(tables, key=lambda table: len(table[1][0]) if table[1] else 0)
    return _headed(head, dialect, rows[:1]) if declared and rows else None


def without_header(head: Head, options: ReadOptions) -> Layout | None:
    """A label before the review, as Zhang et al. have it, or after it, as UCI does."""
    for dialect, rows in dialects.candidate_tables(head, _separators(options)):
        width = dialects.usual_width(rows)
        if width not in (2, 3) or not dialects.is_regular(rows):
            continue
        first, last = dialects.holds_labels(rows, 0), dialects.holds_labels(rows, width - 1)
        if first and not last:
            names = ["label", "text"] if width == 2 else ["label", "title", "text"]
            kind, name = (Zhang, "zhang") if dialect.separator == "," else (Delimited, _name(dialect))
        elif last and width == 2:
            names, kind, name = ["text", "label"], Delimited, "uci" if dialect.separator == "\t" else "csv"
        else:
            continue
        dialects.check_quotes(head, dialect)
        return kind(name, head.encoding, dict.fromkeys(names, StringType()), dialect, ())
    return None


def _headed(head: Head, dialect: Dialect, top: list[Row]) -> Layout:
    dialects.check_quotes(head, dialect)
    header = [cell.strip() for cell in top[-1]]
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{shown(head.path)} has more than {MOST_COLUMNS:,} columns. Export fewer.")
    names = unused_names(cell or f"column_{number}" for number, cell in enumerate(header, 1))
    top_rows = tuple(re.sub(PUNCTUATION, "", "".join(row), flags=re.ASCII) for row in top)
    return Delimited(_name(dialect), head.encoding, dict.fromkeys(names, StringType()), dialect, top_rows)


def _declared(head: Head, options: ReadOptions) -> bool:
    return bool(options.format) or suffix(head.path) in ("csv", "tsv")


def _separators(options: ReadOptions) -> tuple[str, ...]:
    if options.format in ("tsv", "uci"):
        return ("\t",)
    return (",", ";", "|", "\t") if options.format else (",", "\t", ";", "|")


def _name(dialect: Dialect) -> str:
    return "tsv" if dialect.separator == "\t" else "csv"
