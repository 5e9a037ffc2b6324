"""Finding files through Spark, so that every Hadoop URI works, on Spark Connect too."""

import re
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|snappy|deflate)$")
NOT_DATA = re.compile(r"/(readme|licen[cs]e)[^/]*$|\.(md|pdf)$|/(thumbs\.db|desktop\.ini|~\$[^/]*)$", re.I)
GLOB_CHARACTERS = re.compile(r"[*?\[\]{}\\]")


def literal(path: str) -> str:
    """A path that Hadoop will not take for a pattern."""
    return GLOB_CHARACTERS.sub(r"\\\g<0>", path)


def list_files(spark: SparkSession, pattern: str) -> list[str] | None:
    """Every visible file at or below a Hadoop pattern, or None if nothing is there. It runs no job."""
    try:
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)
        return sorted(unquote(uri) for uri in listing.inputFiles())
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise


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
