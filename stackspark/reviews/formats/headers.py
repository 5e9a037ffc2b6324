"""Recognising a table, and the names of its columns, by its first rows."""

import re

from pyspark.sql.types import StringType

from stackspark.errors import InputError
from stackspark.reviews.failures import shown
from stackspark.reviews.files import suffix
from stackspark.reviews.formats import dialect as dialects
from stackspark.reviews.formats.delimited import PUNCTUATION, Delimited, Zhang
from stackspark.reviews.formats.dialect import Dialect, Row
from stackspark.reviews.head import Head
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout

MOST_COLUMNS = 2000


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
    """A table with unusual names, or with none, so that the user can be shown its columns."""
    declared = _declared(head, options)
    tables = dialects.candidate_tables(head, _separators(options))
    for dialect, rows in tables:
        if dialects.is_regular(rows) and (declared or dialect.separator == "\t"):
            first = next(index for index, row in enumerate(rows) if len(row) == dialects.usual_width(rows))
            if dialects.could_be_names(rows[first]):
                return _headed(head, dialect, rows[: first + 1])
            return _headerless(Delimited, _name(dialect), head, dialect, _numbered([""] * len(rows[first])))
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
        return _headerless(kind, name, head, dialect, names)
    return None


def _headerless(kind: type[Delimited], name: str, head: Head, dialect: Dialect, names: list[str]) -> Layout:
    dialects.check_quotes(head, dialect)
    return kind(name, head.encoding, dict.fromkeys(names, StringType()), dialect, ())


def _headed(head: Head, dialect: Dialect, top: list[Row]) -> Layout:
    header = [cell.strip() for cell in top[-1]]
    if len(header) == 1:
        dialect = dialects.one_column(head, dialect)
    dialects.check_quotes(head, dialect)
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{shown(head.path)} has more than {MOST_COLUMNS:,} columns. Export fewer.")
    columns = dict.fromkeys(_numbered(header), StringType())
    top_rows = tuple(re.sub(PUNCTUATION, "", "".join(row), flags=re.ASCII) for row in top)
    return Delimited(_name(dialect), head.encoding, columns, dialect, top_rows)


def _numbered(header: Row) -> list[str]:
    return unused_names(cell or f"column_{number}" for number, cell in enumerate(header, 1))


def _declared(head: Head, options: ReadOptions) -> bool:
    return bool(options.format) or suffix(head.path) in ("csv", "tsv")


def _separators(options: ReadOptions) -> tuple[str, ...]:
    if options.format in ("tsv", "uci"):
        return ("\t",)
    return (",", ";", "|", "\t") if options.format else (",", "\t", ";", "|")


def _name(dialect: Dialect) -> str:
    return "tsv" if dialect.separator == "\t" else "csv"
