"""Other entry points, and unusual inputs, with the models of tasks amazon, amazon-5, chinese."""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil

import stackspark
from benchmarks.tables import STACKSPARK, heading, row, seconds
from stackspark.cli.session import spark_session

BARE_COUNT = """
import sys
from pyspark.sql import SparkSession
SparkSession.builder.getOrCreate().read.csv(sys.argv[1], header=True, multiLine=True, escape='"').count()
"""
TO_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопярстужвьыз")


def time_python(data: Path, work: Path) -> None:
    texts = pd.read_parquet(work / "amazon" / "test.parquet").text.tolist()
    two, five, chinese = (
        stackspark.load(work / task / "default") for task in ("amazon", "amazon-5", "chinese")
    )
    cases = {
        "predict, Amazon": (two.predict, texts),
        "predict, 5 classes": (five.predict, texts),
        "predict, one-line reviews": (two.predict, [text[:50] for text in texts] * 10),
        "predict, reviews of 700,000 characters": (
            two.predict,
            [" ".join(texts[start::12]) for start in range(12)],
        ),
        "predict, Cyrillic letters": (two.predict, [text.translate(TO_CYRILLIC) for text in texts]),
        "predict, Chinese": (
            chinese.predict,
            pd.read_parquet(work / "chinese" / "train.parquet").text.tolist(),
        ),
        "explain, Amazon": (two.explain, texts[:1_000]),
    }
    heading("one core", "reviews a second", "million characters a second")
    for name, (method, reviews) in cases.items():
        method(reviews[:1])
        took = seconds(partial(method, reviews))
        row(name, f"{len(reviews) / took:,.0f}", f"{sum(map(len, reviews)) / took / 1e6:.1f}")
    heading("the Amazon model", "seconds")
    row("stackspark.load", f"{seconds(partial(stackspark.load, work / 'amazon' / 'default')):.2f}")
    with spark_session():
        model = stackspark.SentimentStackModel.load(str(work / "amazon" / "default"))
        row("save", f"{seconds(partial(model.write().overwrite().save, work / 'saved')):.2f}")


def time_commands(data: Path, work: Path) -> None:
    reviews, dumps = pd.read_parquet(work / "amazon" / "test.parquet"), {}
    for rows, name in ((1_000, "small.csv"), (200_000, "large.json.gz")):
        dumps[f"{rows:,} rows, {name.partition('.')[2]}"] = work / name
        drawn = reviews.sample(rows, replace=True, random_state=0)
        if name.endswith("csv"):
            drawn.to_csv(work / name, index=False)
        else:
            drawn.to_json(
                work / name, orient="records", lines=True, compression={"method": "gzip", "compresslevel": 1}
            )
    model = ["--model", work / "amazon" / "default"]
    commands = {
        "inspect": [],
        "evaluate": model,
        "score": [*model, "--output", work / "answers", "--overwrite"],
    }
    heading("whole command", "input", "seconds", "largest Python worker, MB")
    count = [sys.executable, "-c", BARE_COUNT, work / "small.csv"]
    row("a bare PySpark script that counts", next(iter(dumps)), *_watched(count))
    for command, options in commands.items():
        for name, dump in dumps.items():
            row(command, name, *_watched([STACKSPARK, command, dump, *options]))


def _watched(command: list[object]) -> tuple[str, int]:
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                workers = [child for child in process.children(recursive=True) if "python" in child.name()]
                peak = max([peak, *(worker.memory_info().rss for worker in workers)])
            time.sleep(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.perf_counter() - started:.1f}", peak // 10**6
