"""Where `evaluate` writes its report. It replaces nothing but an earlier report."""

import posixpath
from datetime import UTC, datetime
from typing import NamedTuple

from pyspark.sql import SparkSession

from stackspark.errors import OutputError, first_line
from stackspark.serving.folders import Folder
from stackspark.spark.runtime.file_systems import open_folder

_SIGNATURE = '<article class="stackspark-report">'  # from templates/report.html


class Destination(NamedTuple):
    path: str
    folder: Folder
    name: str

    def write(self, page: str) -> None:
        try:
            self.folder.write_text(self.name, page)
        except Exception as error:  # Arrow, Py4J and Spark Connect share no narrower base
            raise OutputError(
                f"cannot write {self.path} ({first_line(error)}); choose a file with --report"
            ) from None


def choose_destination(spark: SparkSession, path: str | None, model: str) -> Destination:
    """By default a new file in the model's folder, apart from the files that make up the model."""
    path = path or posixpath.join(model, "reports", f"evaluation-{datetime.now(UTC):%Y%m%d-%H%M%S}.html")
    parent, name = posixpath.split(path)
    if not name.lower().endswith((".html", ".htm")):
        raise OutputError(f"--report {path} does not name a page; give a file that ends in .html")
    destination = Destination(path, open_folder(spark, parent or "."), name)
    if (files := open_folder(spark, path).files()) and not (len(files) == 1 and _is_report(destination)):
        raise OutputError(f"{path} exists and is not a report; choose another file with --report")
    return destination


def _is_report(destination: Destination) -> bool:
    try:
        return _SIGNATURE in destination.folder.read_text(destination.name)
    except (OSError, UnicodeDecodeError):
        return False
