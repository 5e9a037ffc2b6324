"""Which files a path stands for, and what their names tell: notes, classes, and train and test parts."""

import re
from collections import defaultdict
from os.path import commonprefix
from pathlib import Path

from pyspark.sql import SparkSession

from stackspark.reviews.failures import without_scheme
from stackspark.spark.runtime.columns import literal
from stackspark.spark.runtime.file_systems import list_files

COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|snappy|deflate)$")
DATA_SUFFIXES = ("csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx")
NOTE = re.compile(r"/(readme|licen[cs]e)(?![a-z])[^/]*$|\.(md|pdf)$|/(thumbs\.db|desktop\.ini)$", re.I)
CLASS_NAME = re.compile(r"(?<![a-z])(pos|neg|neu|positive|negative|neutral)(?![a-z])")
SPLIT_NAME = re.compile(r"(?:(?<![a-zA-Z])|(?=[TV]))(?i:(train|test|val|dev)(?:ing|id|idation)?)(?![a-z])")


def find_files(spark: SparkSession, path: str) -> tuple[str, list[str] | None]:
    """The pattern that `path` stands for, and its files. `reviews [1].csv` is a name before it is a glob."""
    files = list_files(spark, literal(path))
    if files is None and literal(path) != path:
        return path, list_files(spark, path)
    return literal(path), files


def local_path(spark: SparkSession, file: str) -> Path | None:
    """Where this process can open a listed file. With Spark Connect, `file:` means the server's disk."""
    return Path(without_scheme(file)) if file.startswith("file:") and type(spark) is SparkSession else None


def common_folder(files: list[str]) -> str:
    return commonprefix(files).rpartition("/")[0]  # noqa: RUF071 (commonpath would change the // of a URI)


def suffix(path: str) -> str:
    """The extension under any compression: `csv` for `Reviews.CSV.gz`."""
    name = COMPRESSED.sub("", path).rpartition("/")[2]
    return name.rpartition(".")[2].lower() if "." in name else ""


def is_note(file: str) -> bool:
    """Whether this is a read-me, a licence, or a spreadsheet's lock file."""
    return "/~$" in file or (bool(NOTE.search(file)) and suffix(file) not in DATA_SUFFIXES)


def hidden_files(folder: Path) -> list[str]:
    """Files that look like data, but that Spark will not list since their name starts with _ or a dot."""
    found = (path for entry in folder.rglob("[_.]*") for path in (entry, *entry.glob("*")))
    return [f"file://{path}" for path in found if suffix(path.name) in DATA_SUFFIXES]


def class_in_name(file: str) -> str | None:
    """The class that a file or its folder is named after, as in `reviews.pos` or `negative/all.csv`."""
    for name in reversed(file.lower().split("/")[-2:]):
        if found := set(CLASS_NAME.findall(name)):
            return found.pop() if len(found) == 1 else None
    return None


def find_splits(files: list[str]) -> dict[str, str]:
    """The part (train, validation or test) of each file that is in one.

    A file needs a counterpart whose path differs only in that word, so `Train to Busan.csv` is in no part.
    """
    root = len(common_folder(files))
    counterparts: dict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        if words := SPLIT_NAME.findall(file[root:]):
            pattern = re.sub(r"[a-f]*\d[\da-f]*|\.\w+(\.gz)?$", "", SPLIT_NAME.sub("*", file))
            word = words[-1].lower()
            counterparts[pattern][file] = word if word in ("train", "test") else "validation"
    paired = (group for group in counterparts.values() if {*group.values()} > {"train"})
    return {file: split for group in paired for file, split in group.items()}
