"""How a CSV or TSV file is written: its separator, its quoting and where its header is."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from stackspark.errors import InputError
from stackspark.reviews.columns import LABEL_NAMES, TEXT_NAMES, matching
from stackspark.reviews.failures import shown
from stackspark.reviews.head import Head
from stackspark.reviews.options import ReadOptions

MOST_ROWS_ABOVE_HEADER = 30
LONGEST_NAME = 100
NO_SEPARATOR = "\x1f"
SHORT_LABEL = re.compile(r"\s*(-?\d{1,3}([.,]\d+)?|pos(itive)?|neg(ative)?|neutral)\s*", re.I)

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None  # What precedes a quote within quotes. None makes quotes ordinary characters.
    line_end: str
    padded: bool  # Whether a space follows each separator.


def candidate_tables(head: Head, separators: tuple[str, ...]) -> list[tuple[Dialect, list[Row]]]:
    """The head as each separator that occurs in it would split it."""
    line_end = "\r" if "\r" in head.text and "\n" not in head.text else "\n"
    tables = []
    for separator in [each for each in separators if each in head.text] or separators[:1]:
        padded = all(f"{separator} " in line for line in head.lines[:5]) and not re.search(
            rf"{re.escape(separator)}[^ ]", head.lines[0]
        )
        dialect = Dialect(separator, _escape(head, separator, padded), line_end, padded)
        tables.append((dialect, split_rows(head, dialect)))
    return tables


def header_index(rows: list[Row], options: ReadOptions) -> tuple[int, int] | None:
    """How many of the text and label columns the likeliest header names, and its row."""
    width, given_text = usual_width(rows), next(iter(options.text_columns), None)
    scores = []
    for index, row in enumerate(rows[:MOST_ROWS_ABOVE_HEADER]):
        names = [cell for cell in row if len(cell) <= LONGEST_NAME]
        text = matching(names, given_text, TEXT_NAMES) or matching(names, None, TEXT_NAMES)
        label = matching(names, options.label, LABEL_NAMES) or matching(names, None, LABEL_NAMES)
        # A review that is the one word "Review" must not make a header of its row.
        is_data = any(SHORT_LABEL.fullmatch(cell) for cell in row) and not (text and label)
        if index == 0:
            is_data &= width <= 3 and any(cell.strip().isdigit() for cell in row)
        if (text or label) and not is_data:
            scores.append((bool(text) + bool(label), len(row) >= width, sum(map(bool, row)), -index))
    return (max(scores)[0], -max(scores)[-1]) if scores else None


def could_be_names(row: Row, below: list[Row]) -> bool:
    """Names are short, are not labels, and are not among their own column's values."""
    recurs = any(
        other != row and any(a and a == b for a, b in zip(row, other, strict=False)) for other in below
    )
    return not recurs and not any(len(cell) > LONGEST_NAME or SHORT_LABEL.fullmatch(cell) for cell in row)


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


def unclosed_cell(head: Head, dialect: Dialect) -> str | None:
    """The last cell, if the file ends inside its quotes. Spark would take the cut-off text for whole."""
    if not dialect.escape:
        return None
    tail, separator = head.tail.decode(head.encoding, "replace"), re.escape(dialect.separator)
    quote = re.escape(f'{dialect.escape}"')
    opening = rf'[\n{separator}]"(?=(?:{quote})*+[^"\r\n{separator}])'
    found = re.search(rf'{opening}((?:{quote}|[^"])*+)\Z', tail)
    return found[1].replace(f'{dialect.escape}"', '"').rstrip("\r\n") if found else None


def _escape(head: Head, separator: str, padded: bool) -> str | None:
    if separator == "\t" and not _quoted_tsv(head):
        return None
    if '\\"' in head.text:  # Spark's own CSV writer puts a backslash before a quote.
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
    if len(set(map(len, lines))) > 1:  # Line breaks or tabs within quotes would explain that.
        return True
    # A writer quotes whole fields, and either all of them or those that hold a quote. A few other
    # fields in quotes were typed so, and a later quote may then be left open.
    whole = re.compile(r'[^"]*|"(?:[^"]|"")*+"|"(?:[^"\\]|\\.)*+"')
    needed_quotes = any('"' in field[1:-1] for field in fields)
    always_quoted = all(any(field.startswith('"') for field in line) for line in lines[1:])
    return (needed_quotes or always_quoted) and all(whole.fullmatch(field) for field in fields)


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


def split_rows(head: Head, dialect: Dialect) -> list[Row]:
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
