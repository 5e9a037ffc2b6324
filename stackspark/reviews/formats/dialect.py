"""How a CSV or TSV file is written: its separator, its quoting and where its header is."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from stackspark.errors import InputError
from stackspark.reviews.failures import shown
from stackspark.reviews.head import Head
from stackspark.reviews.names import LABEL_NAMES, TEXT_NAMES, matching
from stackspark.reviews.options import ReadOptions

MOST_ROWS_ABOVE_HEADER = 30
LONGEST_NAME = 100
NO_SEPARATOR = "\x1f"
SHORT_LABEL = re.compile(r"\s*(-?\d{1,3}([.,]\d+)?|pos(itive)?|neg(ative)?|neutral)\s*", re.I)

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None  # what precedes a quote within quotes; None if quotes are ordinary characters
    line_end: str
    padded: bool  # whether a space follows each separator


def candidate_tables(head: Head, separators: tuple[str, ...]) -> list[tuple[Dialect, list[Row]]]:
    """The head as each separator that occurs in it would split it."""
    line_end = "\r" if "\r" in head.text and "\n" not in head.text else "\n"
    tables = []
    for separator in [each for each in separators if each in head.text] or separators[:1]:
        padded = all(f"{separator} " in line for line in head.lines[:5]) and not re.search(
            rf"{re.escape(separator)}[^ ]", head.lines[0]
        )
        dialect = Dialect(separator, _escape(head, separator, padded), line_end, padded)
        tables.append((dialect, _rows(head, dialect)))
    return tables


def header_index(rows: list[Row], options: ReadOptions) -> tuple[int, int] | None:
    """How many of the text and label columns the likeliest header names, and its row."""
    width = usual_width(rows)
    scores = []
    for index, row in enumerate(rows[:MOST_ROWS_ABOVE_HEADER]):
        names = [cell for cell in row if len(cell) <= LONGEST_NAME]
        text = matching(names, options.text, TEXT_NAMES) or matching(names, None, TEXT_NAMES)
        label = matching(names, options.label, LABEL_NAMES) or matching(names, None, LABEL_NAMES)
        # A review that is the one word "Review" must not make a header of its row.
        is_data = any(SHORT_LABEL.fullmatch(cell) for cell in row) and not (text and label)
        if index == 0:
            is_data &= width <= 3 and any(cell.strip().isdigit() for cell in row)
        if (text or label) and not is_data:
            scores.append((bool(text) + bool(label), len(row) >= width, sum(map(bool, row)), -index))
    return (max(scores)[0], -max(scores)[-1]) if scores else None


def could_be_names(row: Row) -> bool:
    return not any(len(cell) > LONGEST_NAME or SHORT_LABEL.fullmatch(cell) for cell in row)


def usual_width(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def is_regular(rows: list[Row]) -> bool:
    """Whether the rows make a table: nearly all have the same number of fields, and more than one."""
    width = usual_width(rows)
    return width > 1 and sum(len(row) == width for row in rows) >= 0.9 * len(rows)


def holds_labels(rows: list[Row], index: int) -> bool:
    """Whether a column has short labels from its first row on, so that there is no header."""
    found = [index < len(row) and bool(SHORT_LABEL.fullmatch(row[index])) for row in rows]
    return found[0] and sum(found) >= 0.9 * len(found)


def one_column(head: Head, dialect: Dialect) -> Dialect:
    """With nothing to separate, people leave commas unquoted, and quotes as they typed them."""
    dialect = replace(dialect, separator=NO_SEPARATOR, padded=False)
    return replace(dialect, escape=None) if _faults(head, dialect) else dialect


def check_quotes(head: Head, dialect: Dialect) -> None:
    """Refuse a quote that is never closed, since it would swallow the records after it."""
    running_on = [line for line, runs_on in _faults(head, dialect) if runs_on] if dialect.escape else []
    if running_on:
        raise InputError(
            f"{shown(head.path)} has a quote that opens on line {running_on[0]} and is not closed. "
            'Put that field in quotes, and write each quote within it twice ("").'
        )


def _escape(head: Head, separator: str, padded: bool) -> str | None:
    if separator == "\t" and not _quoted_tsv(head):
        return None
    if '\\"' in head.text:  # Spark's own CSV writer puts a backslash before a quote
        doubled, backslashed = (_faults(head, Dialect(separator, each, "\n", padded)) for each in '"\\')
        if len(backslashed) < len(doubled):
            return "\\"
    return '"'


def _quoted_tsv(head: Head) -> bool:
    """Spreadsheets and pandas quote TSV as they do CSV. Amazon and UCI leave quotes as typed."""
    lines = [line.split("\t") for line in head.lines]
    fields = [field for line in lines for field in line]
    if not any(field.startswith('"') for field in fields):
        return False
    dialects = [Dialect("\t", escape, "\n", False) for escape in '"\\']
    if all(_faults(head, dialect) for dialect in dialects):
        return False
    # Where each line is a record already, quoting must open and close within a field.
    whole = re.compile(r'[^"]*|"(?:[^"]|"")*+"|"(?:[^"\\]|\\.)*+"')
    return len(set(map(len, lines))) > 1 or all(whole.fullmatch(field) for field in fields)


def _reader(head: Head, dialect: Dialect, *, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), len(head.text)))
    return csv.reader(
        io.StringIO(head.text.replace("\0", " "), newline=""),
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.escape else csv.QUOTE_NONE,
        escapechar="\\" if dialect.escape == "\\" else None,
        skipinitialspace=dialect.padded,
        strict=strict,
    )


def _rows(head: Head, dialect: Dialect) -> list[Row]:
    return [row for row in _reader(head, dialect, strict=False) if "".join(row).strip()]


def _faults(head: Head, dialect: Dialect) -> list[tuple[int, bool]]:
    """For each record that breaks the rules of quoting: its first line, and whether it runs on."""
    reader = _reader(head, dialect, strict=True)
    faults: list[tuple[int, bool]] = []
    while True:
        first_line = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return faults
        except csv.Error as error:
            at_end = "end of data" in str(error)
            if head.complete or not at_end:
                faults.append((first_line, reader.line_num > first_line))
