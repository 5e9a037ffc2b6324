"""Find users' columns by name, whatever characters the names hold."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from stackspark.errors import InputError


def column(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def find_field(frame: DataFrame, name: str, param: str) -> StructField:
    fields = frame.schema.fields
    matches = [it for it in fields if it.name == name] or [it for it in fields if it.name.lower() == name.lower()]
    if not matches:
        raise InputError(f"there is no column {name!r}; set {param} to one of: {', '.join(frame.columns)}")
    return matches[0]


def require_new(frame: DataFrame, names: dict[str, str]) -> None:
    """`names` maps each param to the column that it would add."""
    taken = {name.lower() for name in frame.columns}
    for param, name in names.items():
        if name.lower() in taken:
            raise InputError(f"the column {name!r} already exists; drop it, or set {param} to another name")
