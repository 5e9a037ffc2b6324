"""The account of a dump: records read = kept + left out, by reason."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import unquote

from stackspark.errors import InputError
from stackspark.reviews.counts import Count
from stackspark.reviews.failures import shown
from stackspark.reviews.labels import NO_LABEL, OUT_OF_RANGE, THREE_STARS, Labelling
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.parts import Part

NO_TEXT, MALFORMED_RECORD = "no_text", "malformed"
REASONS = (NO_TEXT, NO_LABEL, THREE_STARS, OUT_OF_RANGE, MALFORMED_RECORD)
MOST_LINES_MALFORMED = 50  # a longer malformed record is likely to be many
# With this many undecodable reviews, and this share of them, the encoding is wrong.
UNDECODABLE_ROWS, UNDECODABLE_SHARE = 20, 0.01


@dataclass(frozen=True)
class Accounting:
    format: str
    encoding: str
    columns: list[str]
    text_column: str
    label_column: str | None
    label_mapping: dict[str, str | None]  # None: left out
    read: int
    kept: int  # fit to train on or, in a dump opened without labels, to be scored
    left_out: dict[str, int]
    labels: dict[str, int]
    undecodable: int  # reviews with U+FFFD in place of some bytes
    malformed_output: str | None = None
    # Only in a detailed account, and about the kept rows:
    duplicates: int | None = None  # rows that repeat the text of another
    conflicting_labels: int | None = None  # texts that have more than one label
    text_lengths: dict[str, int] | None = None  # in characters: min, median, mean, p95, max

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def account(parts: Sequence[Part], counts: Sequence[Count], labelling: Labelling | None) -> Accounting:
    left_out, labels = dict.fromkeys(REASONS, 0), Counter[str]()
    for count in counts:
        if count.malformed or not count.has_text:
            left_out[MALFORMED_RECORD if count.malformed else NO_TEXT] += count.records
        elif labelling is not None:
            label, reason = labelling.outcome(count)
            if reason is None:
                labels[str(label)] += count.records
            else:
                left_out[reason] += count.records
    read = sum(count.records for count in counts)
    return Accounting(
        format=_joined([part.layout.format for part in parts]),
        encoding=_joined([part.layout.encoding for part in parts]),
        columns=list(dict.fromkeys(name for part in parts for name in part.layout.columns)),
        text_column=_joined([part.text_column for part in parts]),
        label_column=_joined([part.label_column or "" for part in parts]) or None,
        label_mapping=labelling.mapping() if labelling else {},
        read=read,
        kept=read - sum(left_out.values()),
        left_out=left_out,
        labels=dict(sorted(labels.items())),
        undecodable=sum(count.undecodable for count in counts if count.has_text),
    )


def check_parsing(counts: Sequence[Count], options: ReadOptions) -> None:
    """Refuse a dump of which too much could not be parsed or decoded."""
    read = sum(count.records for count in counts)
    for count in counts:
        if count.example is None:
            continue
        line_breaks, file, record = count.example
        if line_breaks > max(MOST_LINES_MALFORMED, options.max_malformed * read):
            raise InputError(
                f"{shown(unquote(file))} has a malformed record with {line_breaks:,} line breaks, "
                f"as when a quote is never closed: {record!r}. Correct it."
            )
        if count.records > options.max_malformed * read:
            saved = options.malformed_output
            raise InputError(
                f"{count.records:,} of {read:,} records are malformed, which is more than "
                f"{options.max_malformed * 100:g}%. One in {shown(unquote(file))} has the wrong syntax "
                f"or number of fields: {record.strip()!r}. "
                + (f"All are in {saved}. " if saved else "--malformed-output DIR saves them all. ")
                + "Correct them, or raise --max-malformed."
            )
    undecodable = sum(count.undecodable for count in counts)
    if options.encoding is None and undecodable >= max(UNDECODABLE_ROWS, UNDECODABLE_SHARE * read):
        raise InputError(
            f"{undecodable:,} of {read:,} reviews have bytes that could not be decoded. Name the encoding, "
            "such as --encoding windows-1252, or accept the loss with --encoding utf-8."
        )


def check_usable(accounting: Accounting) -> None:
    """Refuse a dump that leaves nothing to work on, as when a field was renamed."""
    if accounting.kept:
        return
    reasons = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in accounting.left_out.items() if n)
    columns = f"--text (now {accounting.text_column!r})"
    if accounting.label_column:
        columns += f" and --label (now {accounting.label_column!r})"
    raise InputError(f"None of the {accounting.read:,} records can be used: {reasons}. Check {columns}.")


def _joined(values: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(values))
