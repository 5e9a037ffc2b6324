"""Time `read_reviews` against a bare `spark.read` with a schema, on a JSON-lines dump.

    python scripts/benchmark_reading.py SAMPLE.json [--megabytes 1000] [--runs 5]

SAMPLE has `text` and `stars`, as Yelp's review file does. It is repeated up to the size asked for.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from stackspark.reviews.dump import read_reviews

WARM_UP_RUNS = 2


def repeat_file(sample: Path, dump: Path, size: int) -> None:
    lines = sample.read_bytes().rstrip() + b"\n"
    with dump.open("wb") as file:
        while file.tell() < size:
            file.write(lines)


def seconds_to_read(read: Callable[[], DataFrame]) -> float:
    """From the call to the last row, so that recognising the format is part of it."""
    start = time.perf_counter()
    read().write.format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def compare(spark: SparkSession, dump: str, runs: int) -> None:
    schema = spark.read.json(dump, samplingRatio=0.001).schema
    cases = {
        "every column": (lambda: spark.read.json(dump, schema), lambda: read_reviews(spark, dump)),
        "text and label": (
            lambda: spark.read.json(dump, schema).select("text", "stars"),
            lambda: read_reviews(spark, dump).select("text", "label"),
        ),
    }
    for name, readers in cases.items():
        timings = [[seconds_to_read(read) for read in readers] for _ in range(WARM_UP_RUNS + runs)]
        bare, ours = map(statistics.median, zip(*timings[WARM_UP_RUNS:], strict=True))
        print(f"{name}: spark.read {bare:.2f} s, read_reviews {ours:.2f} s, ratio {ours / bare:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sample", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    spark = SparkSession.builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "reviews.json"
        repeat_file(arguments.sample, dump, arguments.megabytes * 10**6)
        compare(spark, str(dump), arguments.runs)


if __name__ == "__main__":
    main()
