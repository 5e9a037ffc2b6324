"""Which files a path stands for."""

import re

from pyspark.sql import SparkSession

from stackspark.spark.runtime.columns import literal
from stackspark.spark.runtime.file_systems import list_files

COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|snappy|deflate)$")
NOT_DATA = re.compile(r"/(readme|licen[cs]e)[^/]*$|\.(md|pdf)$|/(thumbs\.db|desktop\.ini|~\$[^/]*)$", re.I)


def find_files(spark: SparkSession, path: str) -> tuple[str, list[str] | None]:
    """The pattern that `path` stands for, and its files. `reviews [1].csv` is a name before it is a glob."""
    files = list_files(spark, literal(path))
    if files is None and literal(path) != path:
        return path, list_files(spark, path)
    return literal(path), files


def without_notes(files: list[str]) -> list[str]:
    """The files of a folder, less the read-me and licence that come with a download."""
    return [file for file in files if not NOT_DATA.search(file)] or files


def suffix(path: str) -> str:
    """The extension under any compression: `csv` for `Reviews.CSV.gz`."""
    name = COMPRESSED.sub("", path).rpartition("/")[2]
    return name.rpartition(".")[2].lower() if "." in name else ""
