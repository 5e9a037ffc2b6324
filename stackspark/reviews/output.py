"""Writing scores, and the side output of malformed records, without harm to what exists."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from stackspark.errors import OutputError, SettingsError
from stackspark.reviews.expressions import FILE, MALFORMED
from stackspark.reviews.failures import SPARK_ERRORS, explained, shown
from stackspark.reviews.files import find_files
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import OUTPUT_FORMATS
from stackspark.reviews.parts import NESTED_TYPES, is_table
from stackspark.spark.runtime.columns import column, literal
from stackspark.spark.runtime.file_systems import list_files

FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?\z"
TIMESTAMPS = "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"  # Spark's default drops the microseconds
CSV_OPTIONS: dict[str, bool | str] = {
    "timestampFormat": TIMESTAMPS,
    "header": True,
    "escape": '"',
    "quoteAll": True,  # or a spreadsheet that splits at semicolons would start a cell inside a review
    "ignoreLeadingWhiteSpace": False,
    "ignoreTrailingWhiteSpace": False,
}
SPARK_PART = re.compile(r"/part-\d+[^/]*$")
CANNOT_WRITE = re.compile(
    r"Mkdirs failed[^\n]*|Permission denied|No space left on device|Read-only file system"
)


@dataclass(frozen=True)
class ScoreColumns:
    prediction: str
    confidence: str
    routed: str
    explanation: str
    probabilities: list[str]  # in the order of the labels


def score_columns(input_columns: Sequence[str], labels: Sequence[object]) -> ScoreColumns:
    """Names for the columns that scoring adds. One that the input has already gets `_2`, `_3`..."""
    wanted = [
        "prediction",
        "confidence",
        "routed",
        "explanation",
        *(f"probability_{label}" for label in labels),
    ]
    prediction, confidence, routed, explanation, *probabilities = unused_names(wanted, taken=input_columns)
    return ScoreColumns(prediction, confidence, routed, explanation, probabilities)


def check_output(
    spark: SparkSession, output: str, inputs: Sequence[str], *, format: str, overwrite: bool
) -> None:
    """Refuse, before any long work, an output that would destroy something or cannot be written."""
    if format not in OUTPUT_FORMATS:
        raise SettingsError(f"Output format {format} is unknown. Choose from {', '.join(OUTPUT_FORMATS)}.")
    if format == "table":
        exists = _check_table(spark, output, inputs)
    else:
        exists = _check_folder(spark, output, inputs)
    if exists and not overwrite:
        raise OutputError(f"{output} exists already. Choose another output, or add --overwrite.")


def write_scores(scored: DataFrame, output: str, *, format: str, overwrite: bool) -> None:
    """Spark moves the files into place, and adds `_SUCCESS`, only once every task has succeeded."""
    if format == "csv":
        scored = scored.select(*map(_csv_cell, scored.schema)).toDF(*_csv_header(scored.columns))
    mode = "overwrite" if overwrite else "error"
    if format != "table" and list_files(scored.sparkSession, literal(output)) == []:
        # An empty folder may be used. If a killed job left it, appending would commit that job's files too.
        abandoned = list_files(scored.sparkSession, f"{literal(output)}/_temporary") is not None
        mode = "overwrite" if abandoned else "append"
    writer = scored.write.mode(mode)
    with _writing(output):
        if format == "table":
            writer.saveAsTable(output)
        elif format == "csv":
            writer.options(**CSV_OPTIONS).csv(output)
        elif format == "jsonl":
            writer.json(output, ignoreNullFields=False, timestampFormat=TIMESTAMPS)
        else:
            writer.parquet(output)


def check_side_output(spark: SparkSession, output: str, inputs: Sequence[str]) -> None:
    """The folder for malformed records may replace only an earlier one."""
    if _check_folder(spark, output, inputs):
        files = list_files(spark, literal(output)) or []
        earlier = all(file.endswith(".json") for file in files) and spark.read.json(literal(output)).columns
        if earlier != ["file", "record"]:
            raise OutputError(f"{output} holds other files. Choose another --malformed-output.")


def write_malformed(frame: DataFrame, output: str) -> None:
    malformed = frame.where(F.col(MALFORMED).isNotNull())
    with _writing(output):
        malformed.select(F.col(FILE).alias("file"), F.col(MALFORMED).alias("record")).write.json(
            output, "overwrite"
        )


def _check_folder(spark: SparkSession, output: str, inputs: Sequence[str]) -> bool:
    """Whether the folder has files. It may not touch an input."""
    if not output.strip():
        raise OutputError("The output path is empty. Name a folder.")
    with explained(output):
        existing = list_files(spark, literal(output)) or []
    target = _resolved(output)
    for source in inputs:
        with explained(source):
            files = find_files(spark, source)[1]
        if files is None and is_table(spark, source):
            files = spark.table(source).inputFiles()
        places = {_resolved(source), *map(_resolved, files or [])}
        overlap = any(_within(place, target) or _within(target, place) for place in places)
        if overlap or set(existing) & set(files or []):
            raise OutputError(f"{output} is, holds or lies inside the input {source}. Write somewhere else.")
    # A slip such as `--output . --overwrite` must not delete a folder of the user's own.
    if existing and not any(_is_output(file, output) for file in existing):
        raise OutputError(
            f"{output} exists already, and holds files that --overwrite will not delete, such as "
            f"{shown(existing[0])}. Choose another folder."
        )
    return bool(existing)


def _is_output(file: str, output: str) -> bool:
    """Whether the file is `output` itself, or a part that Spark wrote directly in it."""
    return Path(SPARK_PART.sub("", file)).name == Path(output).name


def _check_table(spark: SparkSession, name: str, inputs: Sequence[str]) -> bool:
    if not re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}", name, flags=re.ASCII):
        raise OutputError(f"{name!r} is not a table name. Use letters, digits and _, as in reviews.scores.")
    database = name.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(database):
        raise OutputError(f"There is no database {database}. Create it first.")
    if not is_table(spark, name):
        return False
    stored = {_resolved(file) for file in spark.table(name).inputFiles()}
    for source in inputs:
        files = spark.table(source).inputFiles() if is_table(spark, source) else find_files(spark, source)[1]
        if source.lower() == name.lower() or stored & set(map(_resolved, files or [])):
            raise OutputError(f"Table {name} holds the input {source}. Write somewhere else.")
    return True


def _resolved(path: str) -> str:
    local = shown(path)
    return local.rstrip("/") if re.match(r"\w+:/", local) else os.fspath(Path(local).resolve())


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _csv_cell(field: T.StructField) -> Column:
    """Nested values as JSON, and an apostrophe before text that a spreadsheet would run."""
    value = column(field.name)
    if isinstance(field.dataType, NESTED_TYPES):
        return F.to_json(value)
    if isinstance(field.dataType, T.NumericType | T.BooleanType | T.DateType | T.TimestampType):
        return value
    text = value.cast("string")
    return F.when(text.rlike(FORMULA) & ~text.rlike(NUMBER), F.concat(F.lit("'"), text)).otherwise(text)


def _csv_header(names: Sequence[str]) -> list[str]:
    return unused_names(f"'{name}" if re.search(FORMULA, name) else name for name in names)


@contextmanager
def _writing(output: str) -> Iterator[None]:
    try:
        with explained("The input"):
            yield
    except SPARK_ERRORS as error:
        if cause := CANNOT_WRITE.search(str(error)):
            raise OutputError(f"{output} cannot be written: {cause[0]}. Choose another output.") from error
        raise
