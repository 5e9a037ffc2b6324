"""A class-data archive, with which Spark starts seconds sooner: `python -m stackspark.cli.class_archive`.

It is optional, and lives in the Python environment. Java ignores one that does not match its jars.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pyspark

from stackspark.cli.environment import check_java, find_java

_FOLDER = Path(sys.prefix) / "share" / "stackspark"
_USERS_OPTIONS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")


def archive_options(java_version: str) -> list[str]:
    archive = _archive(java_version)
    # Java 17 can crash when a profiler or agent rewrites an archived class.
    if not archive.exists() or any(
        re.search("agent|FlightRec", os.environ.get(it, "")) for it in _USERS_OPTIONS
    ):
        return []
    return [f'-XX:SharedArchiveFile="{archive}"', "-Xlog:disable"]  # a complaint would go to standard output


def build() -> None:
    """Record the classes that a small training run loads, and have Java lay them out."""
    archive = _archive(check_java())
    if archive.exists():
        return
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
        classes, draft = Path(scratch) / "classes", Path(scratch) / "archive"
        os.environ["SPARK_SUBMIT_OPTS"] = f'-XX:DumpLoadedClassList="{classes}"'
        class_path = _rehearse(Path(scratch))
        dump = ["-Xshare:dump", f"-XX:SharedClassListFile={classes}", f"-XX:SharedArchiveFile={draft}"]
        subprocess.run([find_java(), *dump, "-cp", class_path], check=True, capture_output=True)
        for stale in _FOLDER.glob("*.jsa"):
            stale.unlink()
        draft.rename(archive)


def _archive(java_version: str) -> Path:
    installed = int(Path(pyspark.__file__).stat().st_mtime)
    return _FOLDER / f"spark-{pyspark.__version__}-{installed}-java-{java_version}.jsa"


def _rehearse(folder: Path) -> str:
    """Returns the JVM's class path."""
    from stackspark import SentimentStack, read_reviews
    from stackspark.cli.session import Needs, spark_session

    csv, parquet = folder / "reviews.csv", str(folder / "reviews.parquet")
    csv.write_text(
        "text,stars\n" + "".join(f"review {row} is {row % 5},{row % 5 + 1}\n" for row in range(99))
    )
    with spark_session(Needs([str(csv)], "training")) as spark:
        read_reviews(spark, csv).write.parquet(parquet)
        SentimentStack(preset="fast").fit(read_reviews(spark, parquet))
        return spark.sparkContext._jvm.System.getProperty("java.class.path")  # type: ignore[union-attr]


if __name__ == "__main__":
    build()
