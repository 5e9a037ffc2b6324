"""Announce each stage of a job, show how far it has come, and remember how long it took."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from pyspark.sql import SparkSession

from stackspark.progress import log

_SECONDS_BETWEEN_LINES = {"terminal": 4.0, "log": 30.0}


class Stopwatch:
    """Times the stages of one job. `seconds` maps each stage's name to its duration."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str, rows: int = 0) -> Iterator[None]:
        """Log `name` at once, and then its progress through `rows` reviews now and then."""
        log.info("%s ...", name.capitalize())
        started = time.perf_counter()
        with showing_progress(rows):
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 2)


@contextmanager
def showing_progress(rows: int) -> Iterator[None]:
    """Log the progress of Spark's longest-running stage. `rows` is 0 where the number is not known yet."""
    finished = Event()
    watcher = Thread(target=_watch, args=[SparkSession.getActiveSession(), rows, finished], daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()


def _watch(spark: SparkSession | None, rows: int, finished: Event) -> None:
    interval = _SECONDS_BETWEEN_LINES["terminal" if sys.stderr.isatty() else "log"]
    started = time.monotonic()
    while not finished.wait(interval):
        line = f"{duration(time.monotonic() - started)} so far"
        with suppress(Exception):  # Spark Connect has no status tracker, and a session may be closing
            line = _describe_running_stage(spark, rows) or line
        if not finished.is_set():
            log.info("  %s", line)


def _describe_running_stage(spark: SparkSession | None, rows: int) -> str | None:
    assert spark is not None
    tracker = spark.sparkContext._jsc.statusTracker()  # Python's own tracker leaves out the start time
    stage = tracker.getStageInfo(min(tracker.getActiveStageIds()))
    if not (share := stage.numCompletedTasks() / stage.numTasks()):
        return None
    seconds_left = (time.time() - stage.submissionTime() / 1000) * (1 - share) / share
    done = f"about {share * rows:,.0f} of {rows:,} rows" if rows else f"{share:.0%} of the input"
    return f"{done} done in this pass, {duration(seconds_left)} left"


def duration(seconds: float) -> str:
    """A length of time as people say it: "45 s", or "12 min"."""
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
