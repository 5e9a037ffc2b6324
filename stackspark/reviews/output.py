"""Write scores, and the side output of malformed records, without harm to anything that exists.

Rows are written to a staging place first. Only when they are whole, and the caller's checks have passed, do
they replace an earlier output. Nothing is replaced unless it is provably ours.
"""

import csv
import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from stackspark.errors import OutputError, SettingsError
from stackspark.reviews.expressions import FILE, MALFORMED, NESTED_TYPES
from stackspark.reviews.failures import SPARK_ERRORS, explained
from stackspark.reviews.files import find_files
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import OUTPUT_FORMATS
from stackspark.reviews.sources import is_table
from stackspark.serving.folders import Location, is_hidden
from stackspark.spark.runtime.columns import column, literal
from stackspark.spark.runtime.file_systems import (
    HadoopFolder,
    SparkFolder,
    empty_folder,
    has_jvm,
    list_files,
)

FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"  # text that a spreadsheet would run

_NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?\z"
_TIMESTAMPS = "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"  # Spark's default drops the microseconds
_CSV_OPTIONS: dict[str, bool | str] = {
    "timestampFormat": _TIMESTAMPS,
    "header": True,
    "escape": '"',
    "quoteAll": True,  # or a spreadsheet that splits at semicolons would start a cell inside a review
    "ignoreLeadingWhiteSpace": False,
    "ignoreTrailingWhiteSpace": False,
}
_CANNOT_WRITE = re.compile(
    r"Mkdirs failed[^\n]*|Permission denied|No space left on device|Read-only file system"
)
_TABLE_NAME_PART = r"\w+|`[^`]+`"

_SUCCESS, _STAGING = "_SUCCESS", "_stackspark-staging-"
_COMMIT_LOGS = ("_spark_metadata", "_delta_log")  # readers would see only the files that such a log lists
_SPARK_PART = re.compile(
    r"part-\d+-(?P<job>[\w-]+?)-c\d+(?P<stamp>\.stackspark-[a-z]+)?"
    r"(\.(snappy|gz|zstd|br|lzo|lz4\w*))?\.(?P<format>parquet|json|csv)(\.(gz|bz2|deflate|snappy|lz4|zst))?"
)


class _Kind(NamedTuple):
    """How to recognise one kind of output as ours."""

    stamp: str  # we put this in the name of each part file
    columns: str  # parts without the stamp, and tables, must have columns that match this, one on each line
    option: str


_SCORES = _Kind(
    ".stackspark-scores",
    r"(.*\n)+prediction(_\d+)?\nconfidence(_\d+)?(\nprobability_.+){2,}"
    r"(\nrouted(_\d+)?)?(\nexplanation(_\d+)?)?",
    "--output",
)
_MALFORMED_RECORDS = _Kind(".stackspark-malformed", r"file\nrecord", "--malformed-output")


def check_output(
    spark: SparkSession, output: str, inputs: Sequence[str], *, format: str, overwrite: bool
) -> None:
    """Refuse, before any long work, an output that would destroy something or cannot be written."""
    if format not in OUTPUT_FORMATS:
        raise SettingsError(f"Output format {format} is unknown. Choose from {', '.join(OUTPUT_FORMATS)}.")
    if format == "table":
        exists = _check_table(spark, output, inputs)
    else:
        exists = _check_folder(spark, output, inputs, _SCORES)
    if exists and not overwrite:
        raise OutputError(f"{output} exists already. Choose another output, or add --overwrite.")


def write_scores(
    scored: DataFrame,
    output: str,
    *,
    format: str,
    overwrite: bool,
    check: Callable[[], object] = lambda: None,
) -> None:
    """Write `scored` in one job, call `check`, and publish the rows only if that does not raise."""
    if format == "csv":
        scored = scored.select(*map(_csv_cell, scored.schema)).toDF(*_csv_header(scored.columns))
    with _naming_failures(output):
        if format == "table":
            _write_table(scored, output, overwrite, check)
        else:
            _write_folder(scored, output, format, _SCORES, overwrite, check)


def require_lasting_catalog(spark: SparkSession, table: str) -> None:
    """Refuse a table that Spark would forget when this job ends."""
    *qualifiers, _ = [part.strip("`") for part in re.findall(_TABLE_NAME_PART, table)] or [""]
    names_catalog = len(qualifiers) > 1 or (
        qualifiers and spark.conf.get(f"spark.sql.catalog.{qualifiers[0]}", None)
    )
    catalog = qualifiers[0] if names_catalog else spark.catalog.currentCatalog()
    if catalog == "spark_catalog" and spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise OutputError(
            f"Table {table} would be forgotten, because this Spark keeps its catalog in memory. Start Spark "
            "with --conf spark.sql.catalogImplementation=hive, name another catalog, or write a folder."
        )


def check_side_output(spark: SparkSession, output: str, inputs: Sequence[str]) -> None:
    """The folder for malformed records may replace only an earlier one."""
    _check_folder(spark, output, inputs, _MALFORMED_RECORDS)


def write_malformed(frame: DataFrame, output: str) -> None:
    """Write the malformed records of a reader's `frame` as JSON lines, in place of any earlier ones."""
    malformed = frame.where(F.col(MALFORMED).isNotNull())
    records = malformed.select(F.col(FILE).alias("file"), F.col(MALFORMED).alias("record"))
    with _naming_failures(output):
        _write_folder(records, output, "jsonl", _MALFORMED_RECORDS, overwrite=True, check=lambda: None)


def check_apart(spark: SparkSession, output: str, inputs: Sequence[str]) -> None:
    """Refuse an output folder that is, holds or lies inside an input."""
    if not output.strip():
        raise OutputError("The output path is empty. Name a folder.")
    target = Location.parse(output)
    for source in inputs:
        places = map(Location.parse, [source, *_files_of(spark, source)])
        if any(place.is_within(target) or target.is_within(place) for place in places):
            raise OutputError(f"{output} is, holds or lies inside the input {source}. Write somewhere else.")


def _files_of(spark: SparkSession, source: str) -> list[str]:
    with explained(source):
        files = find_files(spark, source)[1]
    if files is None and is_table(spark, source):
        return spark.table(source).inputFiles()
    return files or []


def _check_folder(spark: SparkSession, output: str, inputs: Sequence[str], kind: _Kind) -> bool:
    """Return whether the folder holds an earlier output."""
    check_apart(spark, output, inputs)
    path = str(Location.parse(output))
    with explained(output):
        earlier = _earlier_parts(spark, path, kind)
    if earlier:  # on a cluster a plain path and a URI may name one place, which only their files can show
        listed = set(list_files(spark, literal(path)) or [])
        for source in inputs:
            if listed.intersection(_files_of(spark, source)):
                raise OutputError(f"{output} holds the input {source}. Write somewhere else.")
    SparkFolder(spark, path).check_writable()
    return bool(earlier)


def _earlier_parts(spark: SparkSession, path: str, kind: _Kind) -> list[str]:
    """The part files of an earlier output in `path`. Raises OutputError if other data is there."""
    if has_jvm(spark):
        folder = HadoopFolder(spark, path)
        names = [name for name in folder.names() if not is_hidden(name) or name in _COMMIT_LOGS]
    else:
        names = SparkFolder(spark, path).files()
    parts = {name: part for name in names if (part := _SPARK_PART.fullmatch(name))}
    others = [name for name in names if name not in parts or parts[name]["stamp"] not in (kind.stamp, None)]
    unstamped = [part for part in parts.values() if not part["stamp"]]
    if unstamped and not others and not _has_our_columns(spark, path, unstamped, kind):
        others = [unstamped[0].string]
    if others:
        is_file = others == ["."] or (has_jvm(spark) and folder.is_file())
        problem = "is a file" if is_file else f"holds other files, such as {others[0]}"
        raise OutputError(
            f"{path} exists already and {problem}, and --overwrite replaces only our own earlier output. "
            f"Choose another {kind.option}."
        )
    return names


def _has_our_columns(spark: SparkSession, path: str, parts: list[re.Match[str]], kind: _Kind) -> bool:
    """Version 0.1 and Spark Connect leave no stamp. Their parts come from one job, and have our columns."""
    if len({(part["job"], part["format"]) for part in parts}) > 1:
        return False
    files, file_format = [literal(f"{path}/{part.string}") for part in parts], parts[0]["format"]
    try:
        if file_format == "parquet":
            columns = spark.read.parquet(*files).columns
        else:
            line = spark.read.text(files).take(1)[0].value
            columns = list(json.loads(line) if file_format == "json" else next(csv.reader([line])))
        return bool(re.fullmatch(kind.columns, "\n".join(columns)))
    except (*SPARK_ERRORS, ValueError, TypeError, IndexError):
        return False


def _write_folder(
    frame: DataFrame, output: str, format: str, kind: _Kind, overwrite: bool, check: Callable[[], object]
) -> None:
    spark, path = frame.sparkSession, str(Location.parse(output))

    def parts_to_replace() -> list[str]:
        check()
        earlier = _earlier_parts(spark, path, kind)  # the folder may have changed during the job
        if earlier and not overwrite:
            raise OutputError(f"{output} exists already. Choose another output, or add --overwrite.")
        return earlier

    if has_jvm(spark):
        _stage_and_move(frame, path, format, kind, parts_to_replace)
    else:
        _stage_and_copy(frame, path, format, parts_to_replace)


def _stage_and_move(
    frame: DataFrame, path: str, format: str, kind: _Kind, parts_to_replace: Callable[[], list[str]]
) -> None:
    """Write to a hidden subfolder, and then move its parts up beside whatever else the folder holds."""
    folder, staging = HadoopFolder(frame.sparkSession, path), _STAGING + uuid.uuid4().hex
    with folder.leaving_no_empty_folders():
        try:
            folder.touch(f"{staging}/intact")
            _save(frame, f"{path}/{staging}/parts", format, "error")
            earlier = parts_to_replace()
            new = [name for name in folder.names(f"{staging}/parts") if not is_hidden(name)]
            if not folder.exists(f"{staging}/intact"):
                raise OutputError(f"Another job wrote {path} meanwhile. Choose another {kind.option}.")
            stamped = {f"{staging}/parts/{name}": name.replace(".", f"{kind.stamp}.", 1) for name in new}
            _publish(folder, stamped, earlier)
        finally:
            folder.delete(staging)
    for name in folder.names():
        if name.startswith(_STAGING):  # a job that was killed left it
            folder.delete(name)


def _publish(folder: HadoopFolder, new_names: dict[str, str], earlier: list[str]) -> None:
    """`_SUCCESS` is absent for the moment in which the folder holds both the new and the earlier parts."""
    was_complete = folder.exists(_SUCCESS)
    folder.delete(_SUCCESS)
    try:
        for name, new_name in new_names.items():
            folder.rename(name, new_name)
    except BaseException:
        for new_name in new_names.values():
            folder.delete(new_name)
        if was_complete:
            folder.touch(_SUCCESS)
        raise
    for name in earlier:
        folder.delete(name)
    folder.touch(_SUCCESS)


def _stage_and_copy(
    frame: DataFrame, path: str, format: str, parts_to_replace: Callable[[], list[str]]
) -> None:
    """Spark Connect cannot rename, so it writes beside the output and then copies the rows."""
    spark, staging = frame.sparkSession, Location.parse(path).beside("-stackspark-staging")
    # To replace parts, Connect must delete their whole folder. Only a pattern can find hidden files in it.
    # These match every hidden name but those of Spark's own markers and checksums.
    hidden = ("_[^St]*", ".[^_p]*", "._[^S]*", ".p[^a]*")
    if SparkFolder(spark, path).files() and any(
        list_files(spark, f"{literal(path)}/{pattern}") is not None for pattern in hidden
    ):
        raise OutputError(
            f"{path} holds hidden files, which Spark Connect would delete. Choose another output."
        )
    try:
        frame.write.parquet(staging, mode="overwrite")
        earlier = parts_to_replace()
    except Exception:
        with suppress(Exception):
            empty_folder(spark, staging)
        raise
    empty_folder(spark, f"{path}/_temporary")  # or the parts of a killed job would be committed with ours
    _save(spark.read.parquet(literal(staging)), path, format, "overwrite" if earlier else "append")
    empty_folder(spark, staging)


def _save(frame: DataFrame, path: str, format: str, mode: str) -> None:
    writer = frame.write.mode(mode)
    if format == "csv":
        writer.options(**_CSV_OPTIONS).csv(path)
    elif format == "jsonl":
        writer.json(path, ignoreNullFields=False, timestampFormat=_TIMESTAMPS)
    else:
        writer.parquet(path)


def _check_table(spark: SparkSession, name: str, inputs: Sequence[str]) -> bool:
    """Return whether the table exists."""
    if not re.fullmatch(rf"({_TABLE_NAME_PART})(\.({_TABLE_NAME_PART})){{0,2}}", name, flags=re.ASCII):
        raise OutputError(f"{name!r} is not a table name. Use letters, digits and _, as in reviews.scores.")
    database = name.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(database):
        raise OutputError(f"There is no database {database}. Create it first.")
    if not is_table(spark, name):
        return False
    stored = {Location.parse(file).resolved() for file in spark.table(name).inputFiles()}
    for source in inputs:
        files = {Location.parse(file).resolved() for file in _files_of(spark, source)}
        if source.lower() == name.lower() or stored & files:
            raise OutputError(f"Table {name} holds the input {source}. Write somewhere else.")
    if not re.fullmatch(_SCORES.columns, "\n".join(spark.table(name).columns)):
        raise OutputError(
            f"Table {name} exists already, and --overwrite replaces only a table of scores. "
            "Choose another --output."
        )
    return True


def _write_table(scored: DataFrame, name: str, overwrite: bool, check: Callable[[], object]) -> None:
    spark = scored.sparkSession
    replaces = overwrite and is_table(spark, name)
    target = _table_beside(name, "new") if replaces else name
    scored.write.saveAsTable(target)
    try:
        check()
    except BaseException:
        spark.sql(f"DROP TABLE {target}")
        raise
    if replaces:
        _replace_table(spark, name, target)


def _replace_table(spark: SparkSession, name: str, new: str) -> None:
    """Swap the tables by renaming. Delta and Iceberg replace a table atomically, and keep its history."""
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()}
    provider, old = details.get("Provider", "").lower(), _table_beside(name, "old")
    is_transactional = provider in ("delta", "iceberg")
    if not is_transactional:
        with suppress(*SPARK_ERRORS):  # some catalogs, such as Glue, cannot rename
            spark.sql(f"ALTER TABLE {name} RENAME TO {old}")
    if is_table(spark, name):
        writer = spark.table(new).write.mode("overwrite").option("overwriteSchema", True)
        writer.saveAsTable(name, format=provider if is_transactional else None)
        spark.sql(f"DROP TABLE {new}")
        return
    try:
        spark.sql(f"ALTER TABLE {new} RENAME TO {name}")
    except SPARK_ERRORS:
        spark.sql(f"ALTER TABLE {old} RENAME TO {name}")
        raise
    spark.sql(f"DROP TABLE {old}")


def _table_beside(name: str, role: str) -> str:
    *database, table = re.findall(_TABLE_NAME_PART, name)
    return ".".join([*database, f"`{table.strip('`')}_{role}_{uuid.uuid4().hex[:8]}`"])


def _csv_cell(field: T.StructField) -> Column:
    """Nested values become JSON, and text that a spreadsheet would run gets an apostrophe before it."""
    value = column(field.name)
    if isinstance(field.dataType, NESTED_TYPES):
        return F.to_json(value)
    if isinstance(field.dataType, T.NumericType | T.BooleanType | T.DateType | T.TimestampType):
        return value
    text = value.cast("string")
    return F.when(text.rlike(FORMULA) & ~text.rlike(_NUMBER), F.concat(F.lit("'"), text)).otherwise(text)


def _csv_header(names: Sequence[str]) -> list[str]:
    return unused_names(f"'{name}" if re.search(FORMULA, name) else name for name in names)


@contextmanager
def _naming_failures(output: str) -> Iterator[None]:
    try:
        with explained("The input"):
            yield
    except SPARK_ERRORS as error:
        if cause := _CANNOT_WRITE.search(str(error)):
            raise OutputError(f"{output} cannot be written: {cause[0]}. Choose another output.") from error
        raise
