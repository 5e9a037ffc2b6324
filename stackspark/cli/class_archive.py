"""`python -m stackspark.cli.class_archive` builds an archive of Java classes, so that Spark starts sooner.

It is optional, and lives in the Python environment. Java ignores one that does not match its jars.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from stackspark import SentimentStack, read_reviews
from stackspark.cli.environment import check_java, class_archive, find_java
from stackspark.cli.local_settings import Needs
from stackspark.cli.session import spark_session


def build() -> None:
    """Record the classes that a small training run loads, and have Java lay them out."""
    archive = class_archive(check_java())
    if archive.exists():
        return
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        classes, draft = Path(scratch) / "classes", Path(scratch) / "archive"
        os.environ["SPARK_SUBMIT_OPTS"] = f'-XX:DumpLoadedClassList="{classes}"'
        class_path = _rehearse(Path(scratch))
        dump = ["-Xshare:dump", f"-XX:SharedClassListFile={classes}", f"-XX:SharedArchiveFile={draft}"]
        subprocess.run([find_java(), *dump, "-cp", class_path], check=True, capture_output=True)
        for stale in archive.parent.glob("*.jsa"):
            stale.unlink()
        draft.rename(archive)


def _rehearse(folder: Path) -> str:
    """Train a small model in `folder`, and return Java's class path."""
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
