"""Formats that a pattern takes apart: fastText lines, SNAP blocks, bare lines and the aclImdb tree."""

import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.reviews.expressions import FILE, MALFORMED, no_string
from stackspark.reviews.files import suffix
from stackspark.reviews.head import Head
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout, Scan
from stackspark.reviews.titles import without_rating

SNAP_KEY = r"\w+/\w+:"
TREE_FILE = re.compile(r"/(pos|neg|unsup|positive|negative|neutral)/[^/]+\.txt$")
UNLABELLED_FOLDER = "unsup"
TREE_FILES_A_TASK = 2000


@dataclass(frozen=True)
class Patterned(Layout):
    """Records that match `well_formed`, with each column the first group of its pattern (Java syntax)."""

    well_formed: str
    patterns: tuple[str, ...]
    separator: str | None = None

    def read(self, scan: Scan) -> DataFrame:
        record = F.col("value")
        values = (F.nullif(F.regexp_extract(record, pattern, 1), F.lit("")) for pattern in self.patterns)
        return scan.lines(self.encoding, self.separator).select(
            *(value.alias(name) for value, name in zip(values, self.columns, strict=True)),
            F.when(~record.rlike(self.well_formed), record).alias(MALFORMED),
            FILE,
        )


@dataclass(frozen=True)
class FastText(Patterned):
    @property
    def has_names(self) -> bool:
        return False

    def text(self, spark: SparkSession, name: str) -> Column:
        return without_rating(super().text(spark, name))


@dataclass(frozen=True)
class Tree(Layout):
    """One review a file, in a folder named after its label."""

    file_count: int

    def read(self, scan: Scan) -> DataFrame:
        files = scan.lines(self.encoding, whole=True, pathGlobFilter="*.txt").select(
            F.regexp_extract(FILE, r"([^/]+/[^/]+/[^/]+)$", 1).alias("file"),
            F.col("value").alias("text"),
            F.nullif(F.regexp_extract(FILE, TREE_FILE.pattern, 1), F.lit(UNLABELLED_FOLDER)).alias("label"),
            no_string().alias(MALFORMED),
            FILE,
        )
        # Spark would start a task for every 32 files, and open each file again in every pass.
        tasks = self.file_count // TREE_FILES_A_TASK
        return scan.stage(files.coalesce(tasks)) if tasks > 1 else files


def fasttext(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or head.lines[0].startswith("__label__")):
        return None
    patterns = {"label": r"^\s*__label__(\S+)", "text": r"(?s)^\s*(?:__label__\S+\s*)?+(.*)"}
    at_most_one_label = r"^(?!\s*__label__\S+\s+__label__)"
    return FastText("fasttext", head.encoding, _strings(patterns), at_most_one_label, (*patterns.values(),))


def snap(head: Head, options: ReadOptions) -> Layout | None:
    keys = [match[0][:-1] for line in head.lines if (match := re.match(SNAP_KEY, line))]
    if not keys or not (options.format or (len(keys) > len(head.lines) / 2 and "review/text" in keys)):
        return None
    patterns = {key: rf"(?s)(?:^|\n){key}: ?(.*?)(?:\r?\n{SNAP_KEY}|[\r\n]*\z)" for key in keys}
    one_record = rf"(?s)^\s*(?={SNAP_KEY})(?!.*\nreview/text:.*\nreview/text:)"
    blank_line = "\r\n\r\n" if "\r\n\r\n" in head.text else "\n\n"
    return Patterned("snap", head.encoding, _strings(patterns), one_record, (*patterns.values(),), blank_line)


def bare_lines(head: Head, options: ReadOptions) -> Layout | None:
    if not (options.format or suffix(head.path) in ("txt", "text", "")):
        return None
    return Patterned("lines", head.encoding, {"text": StringType()}, "", ("(?s)(.*)",))


def tree(file_count: int, options: ReadOptions) -> Layout:
    columns = dict.fromkeys(("file", "text", "label"), StringType())
    return Tree("aclimdb", options.encoding or "utf-8", columns, file_count)


def _strings(patterns: dict[str, str]) -> dict[str, StringType]:
    return dict.fromkeys(patterns, StringType())
