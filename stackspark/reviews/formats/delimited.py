"""CSV and TSV, with a header or, as Zhang et al. and UCI publish them, without."""

import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.reviews.expressions import FILE, MALFORMED, has_text
from stackspark.reviews.formats.dialect import Dialect
from stackspark.reviews.scan import Layout, Scan, java_charset
from stackspark.reviews.titles import without_rating
from stackspark.spark.runtime.columns import column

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
        joined = f"array_join({CELLS}, '')"
        content = F.expr(joined)
        longest = 4 * max(map(len, self.top_rows), default=0) + 4 * len(self.columns)
        on_top = (F.length(content) <= longest) & F.regexp_replace(content, PUNCTUATION, "").isin(
            *self.top_rows
        )
        # In a file of one column, an empty row is a blank review.
        return on_top if len(self.columns) == 1 else on_top | ~has_text(joined)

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
        # It keeps its own quote if it ran to one that opens a field of a later record...
        to_next_quote = rf'^"[^"]*\n(?:[^"\n]*{separator})?"[^\s"{separator}]'
        # ...and is lines that start like records if it ran to the end of the file.
        record_start = rf"\n[\w.:/+-]{{0,40}}{separator}"
        to_end = rf'^[^"\n]*+(?:(?:{record_start}[^"\n]*+){{3,}}+\s+|(?:{record_start}[^"\n]*+){{50,}}+)\z'
        return F.exists(CELLS, lambda cell: cell.contains("\n") & cell.rlike(f"{to_next_quote}|{to_end}"))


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
