"""Formats that a pattern takes apart: fastText lines, SNAP blocks, bare lines and the aclImdb tree."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.reviews.expressions import FILE, MALFORMED, NO_STRING, without_rating
from stackspark.reviews.files import class_in_name, suffix
from stackspark.reviews.formats.layout import EXAMPLES, Layout, Scan
from stackspark.reviews.head import Head
from stackspark.reviews.options import ReadOptions

SNAP_KEY = r"\w+/\w+:"
TREE_FILE = re.compile(r"(?i)/(pos|neg|unsup|positive|negative|neutral)/[^/]+\.txt$")
UNLABELLED_FOLDER = "unsup"
FILES_A_TASK = 2000
IN_QUOTES = r'"(?:[^"]++|"")*+"'


@dataclass(frozen=True)
class Patterned(Layout):
    """Records that match `well_formed`, with each column the first group of its pattern (Java syntax)."""

    well_formed: str
    patterns: tuple[str, ...]
    separator: str | None = None

    def read(self, scan: Scan) -> DataFrame:
        record = F.col("value")
        values = (F.nullif(F.regexp_extract(record, pattern, 1), F.lit("")) for pattern in self.patterns)
        malformed = F.when(~record.rlike(self.well_formed), record)
        records = scan.lines(self.encoding, self.separator).select(*values, malformed, FILE)
        return records.toDF(*self.columns, MALFORMED, FILE)


@dataclass(frozen=True)
class FastText(Patterned):
    def text(self, spark: SparkSession, name: str) -> Column:
        text = super().text(spark, name)
        return without_rating(F.replace(text, F.lit('""'), F.lit('"')) if self.separator else text)


@dataclass(frozen=True)
class ClassFolders(Layout):
    """One review a file, in a folder named after its label."""

    def read(self, scan: Scan) -> DataFrame:
        label = f"regexp_extract({FILE}, r'{TREE_FILE.pattern}')"
        files = scan.lines(self.encoding, whole=True).selectExpr(
            f"regexp_extract({FILE}, '([^/]+/[^/]+/[^/]+)$') as file",
            "value as text",
            f"nullif({label}, '{UNLABELLED_FOLDER}') as label",
            f"{NO_STRING} as {MALFORMED}",
            FILE,
        )
        # Spark would start a task for every 32 files, and open each file again in every pass.
        tasks = len(scan.files) // FILES_A_TASK
        scan.is_costly = tasks > 1
        return files.coalesce(tasks) if tasks > 1 else files


def fasttext(head: Head, options: ReadOptions) -> Layout | None:
    """The label comes first or last. Text in quotes may span lines, so then labels separate the records."""
    first, separator = head.lines[0].strip(), None
    label, text = r"^\s*__label__([^\s,]+)", r"(?s)^\s*(?:__label__[^\s,]+[\s,]*)?+(.*)"
    well_formed = r"^(?!\s*__label__\S+\s+__label__)"
    if re.search(r"\s__label__\S+$", first) and not first.startswith("__label__"):
        label, text = r"__label__(\S+)\s*$", r"(?s)^(.*?)\s*(?:__label__\S+\s*)?$"
        well_formed = r"^(?!.*__label__.*__label__)"
    elif not (options.format or first.startswith("__label__")):
        return None
    elif re.search(r'^__label__[^\s,]+[\t ,]+"(?:[^"\n]|"")*+\n(?!__label__|\Z)', head.text, re.M):
        separator, start = "\n__label__", r"^(?:\s*__label__)?+([^\s,]+)"
        label, text = start, r'(?s)^[^\s,]+[\t ,]+"?(.*?)"?\s*\z'
        well_formed = rf'{start}[\t ,]+(?:{IN_QUOTES}|[^"\n][^\n]*)?\s*\z'
    columns, patterns = _strings(("label", "text")), (label, text)
    return FastText("fasttext", head.encoding, columns, well_formed, patterns, separator, has_names=False)


def snap(head: Head, options: ReadOptions) -> Layout | None:
    keys = [match[0][:-1] for line in head.lines if (match := re.match(SNAP_KEY, line))]
    if not keys or not (options.format or (len(keys) > len(head.lines) / 2 and "review/text" in keys)):
        return None
    patterns = {key: rf"(?s)(?:^|\n){key}: ?(.*?)(?:\r?\n{SNAP_KEY}|[\r\n]*\z)" for key in keys}
    one_record = rf"(?s)^\s*(?={SNAP_KEY})(?!.*\nreview/text:.*\nreview/text:)"
    blank_line = "\r\n\r\n" if "\r\n\r\n" in head.text else "\n\n"
    return Patterned("snap", head.encoding, _strings(patterns), one_record, (*patterns.values(),), blank_line)


def bare_lines(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or suffix(head.path) in ("txt", "text", "") or class_in_name(head.path)):
        return None
    examples = {"text": head.lines[:EXAMPLES]}
    return Patterned("lines", head.encoding, _strings(["text"]), "", ("(?s)(.*)",), examples=examples)


def class_folders(options: ReadOptions) -> Layout:
    return ClassFolders("aclimdb", options.encoding or "utf-8", _strings(("file", "text", "label")))


def _strings(names: Iterable[str]) -> dict[str, StringType]:
    return dict.fromkeys(names, StringType())
