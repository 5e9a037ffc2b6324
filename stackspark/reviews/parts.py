"""From the user's inputs to parts: sets of files that share a layout, with their text and label columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.errors import AnalysisException
from pyspark.sql import Column, SparkSession
from pyspark.sql import types as T

from stackspark.errors import InputError
from stackspark.reviews import names
from stackspark.reviews.failures import explained, shown
from stackspark.reviews.files import find_files, suffix, without_notes
from stackspark.reviews.formats import columnar, plain_text
from stackspark.reviews.formats.partitioned import with_partitions
from stackspark.reviews.formats.registry import check_format, recognise
from stackspark.reviews.head import PARQUET_MAGIC, read_head
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.scan import Layout
from stackspark.reviews.titles import without_rating
from stackspark.spark.runtime.columns import literal
from stackspark.spark.runtime.file_systems import list_files

MOST_SHARDS_OPENED = 20
TEXT_TYPES = (T.StringType, T.BinaryType, T.VarcharType, T.CharType, T.NullType)
NESTED_TYPES = (T.ArrayType, T.MapType, T.StructType)

Found = tuple[Layout, list[str], int]  # a layout, the patterns of its files, and their size


@dataclass
class Part:
    layout: Layout
    patterns: list[str]
    size: int
    text_column: str
    label_column: str | None

    def text(self, spark: SparkSession) -> Column:
        text = self.layout.text(spark, self.text_column)
        return without_rating(text) if names.plain(self.text_column) in names.TITLE_NAMES else text


def find_parts(
    spark: SparkSession, inputs: Sequence[str], options: ReadOptions, labelled: bool
) -> list[Part]:
    """Look at the start of each file, and refuse whatever could not be read, before any long work."""
    check_format(options.format)
    parts: list[Part] = []
    seen: set[str] = set()
    for source in inputs:
        with explained(source):
            for layout, patterns, size in _layouts(spark, source, options, labelled):
                patterns = [pattern for pattern in patterns if pattern not in seen]
                seen.update(patterns)
                if not patterns or not layout.columns:
                    continue
                same = [part for part in parts if part.layout == layout]
                if same and not isinstance(layout, columnar.Columnar):
                    same[0].patterns += patterns
                    same[0].size += size
                else:
                    where = shown(patterns[0].replace("\\", ""))
                    text = _text_column(layout, options.text, where)
                    label = _label_column(layout, options.label, where) if labelled else None
                    parts.append(Part(layout, patterns, size, text, label))
    if not parts:
        raise no_records(inputs)
    return parts


def no_records(inputs: Sequence[str]) -> InputError:
    return InputError(f"There are no records in {', '.join(inputs) or 'the input'}. Check the export.")


def is_table(spark: SparkSession, name: str) -> bool:
    with suppress(AnalysisException):  # a name that does not parse
        return "/" not in name and spark.catalog.tableExists(name)
    return False


def _layouts(spark: SparkSession, source: str, options: ReadOptions, labelled: bool) -> Iterator[Found]:
    pattern, files = (source, None) if options.format == "table" or not source else find_files(spark, source)
    if files is None:
        if options.format not in (None, "table") or not is_table(spark, source):
            raise InputError(f"There is no file, folder or table {source!r}. Check the path.")
        yield columnar.table(spark, source), [source], 0
        return
    if not files:
        raise InputError(
            f"{source} is empty, or holds only names that start with _ or a dot, which Spark skips. "
            "Check the export, or rename the files."
        )
    files = without_notes(files)
    if options.format in (None, "aclimdb") and (tree := list(filter(plain_text.TREE_FILE.search, files))):
        yield _tree(tree, options, labelled, whole_folders=pattern == literal(source) and len(files) > 1)
    elif options.format == "parquet" or (not options.format and {*map(suffix, files)} == {"parquet"}):
        yield _parquet(spark, pattern, files)
    else:
        shards = defaultdict(list)
        for file in files:
            shards[re.sub(r"\d+", "", file)].append(file)
        for family in shards.values():
            for layout, patterns, size in _family_layouts(spark, family, options):
                below = patterns[0].rpartition(f"/{PurePosixPath(source).name}/")[2]
                yield with_partitions(layout, f"/{below}"), patterns, size


def _tree(files: list[str], options: ReadOptions, labelled: bool, whole_folders: bool) -> Found:
    if labelled:
        files = [file for file in files if f"/{plain_text.UNLABELLED_FOLDER}/" not in file]
        if not files:
            raise InputError("The reviews in unsup/ have no labels. Score them, and train on pos/ and neg/.")
    # Spark lists one folder far sooner than it checks 12,500 paths.
    paths = sorted({file.rpartition("/")[0] for file in files}) if whole_folders else files
    return plain_text.tree(len(files), options), [literal(path) for path in paths], 0


def _parquet(spark: SparkSession, pattern: str, files: list[str]) -> Found:
    if len(files) > 1 and list_files(spark, f"{pattern}/_delta_log"):
        raise InputError(
            f"{pattern} is a Delta table, whose files include deleted rows. Give its name in the catalog."
        )
    partitioned = any(re.search(r"/[^/]+=[^/]*/", file) for file in files)
    patterns = [pattern] if partitioned else [literal(file) for file in files]
    return columnar.parquet(spark, patterns), patterns, 0


def _family_layouts(spark: SparkSession, files: list[str], options: ReadOptions) -> list[Found]:
    """Of many files that differ only by a number, some are opened, and the rest only if those differ."""
    if len(files) > MOST_SHARDS_OPENED:
        sample = _file_layouts(spark, files[:: len(files) // MOST_SHARDS_OPENED + 1], options)
        layouts = [layout for layout, _, _ in sample]
        alike = bool(layouts) and layouts.count(layouts[0]) == len(layouts)
        # Unless one job wrote them all, a table that was not opened may order its columns differently.
        if alike and (
            layouts[0].format == "jsonl" or (layouts[0].format != "parquet" and "/part-" in files[0])
        ):
            size = sum(size for _, _, size in sample) * len(files) // len(sample)
            return [(layouts[0], [literal(file) for file in files], size)]
    return _file_layouts(spark, files, options)


def _file_layouts(spark: SparkSession, files: list[str], options: ReadOptions) -> list[Found]:
    found = []
    for file in files:
        with explained(shown(file)):
            head = read_head(spark, file, options.encoding)
            if head.data.startswith(PARQUET_MAGIC) and not options.format:
                found.append(_parquet(spark, literal(file), [file]))
            elif head.lines:
                found.append((recognise(head, options), [literal(file)], head.size))
            elif not head.complete:
                raise InputError(f"{shown(file)} starts with a long run of blank lines. Delete them.")
    return found


def _text_column(layout: Layout, given: str | None, path: str) -> str:
    strings = [name for name, kind in layout.columns.items() if isinstance(kind, TEXT_TYPES)]
    found = names.matching(strings, given, names.TEXT_NAMES)
    return names.only_match(found, "text", given, list(layout.columns), path)


def _label_column(layout: Layout, given: str | None, path: str) -> str:
    scalars = [name for name, kind in layout.columns.items() if not isinstance(kind, NESTED_TYPES)]
    found = names.matching(scalars, given, names.LABEL_NAMES)
    return names.only_match(found, "label", given, list(layout.columns), path)
