"""Users' names for columns and paths, as Spark must be given them."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

_GLOB_CHARACTERS = re.compile(r"[*?\[\]{}\\]")


def quoted(name: str) -> str:
    """A name for Spark SQL, so that dots and backticks stay part of it."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    return F.col(quoted(name))


def literal(path: str) -> str:
    """A path that Hadoop will not take for a pattern."""
    return _GLOB_CHARACTERS.sub(r"\\\g<0>", path)
