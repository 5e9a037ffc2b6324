"""End a command on Ctrl-C with one line, after it has cleaned up.

Spark's own handler calls Java from inside the call that was interrupted, and Py4J then logs several traces.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_EXIT_STATUS = 128 + signal.SIGINT
_SECONDS_TO_CLEAN_UP = 20
_SECONDS_BETWEEN_CANCELS = 0.2

_interrupted = threading.Event()
_sessions: list["SparkSession"] = []
_is_handling = False


def has_happened() -> bool:
    """Whether the user has pressed Ctrl-C."""
    return _interrupted.is_set()


@contextmanager
def ending_quietly() -> Iterator[None]:
    """After Ctrl-C, end the process in silence, whatever errors the cancelled work raises on its way out."""
    global _is_handling
    previous = signal.getsignal(signal.SIGINT)
    _is_handling, standard_error = True, os.dup(2)
    _install()
    try:
        yield
    except KeyboardInterrupt:
        _interrupted.set()
    finally:
        if has_happened():
            os.write(standard_error, b"Interrupted\n")
            _exit()
        os.close(standard_error)
        _is_handling = False
        _sessions.clear()
        signal.signal(signal.SIGINT, previous)


def stop_with(spark: "SparkSession") -> None:
    """Cancel this session's jobs on Ctrl-C. Starting a session installs Spark's handler, so replace that."""
    if _is_handling:
        _sessions.append(spark)
        _install()


def _install() -> None:
    signal.signal(signal.SIGINT, _interrupt)


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, lambda *_: _exit())  # a second Ctrl-C does not wait
    _interrupted.set()
    logging.disable()
    threading.excepthook = sys.unraisablehook = lambda _: None
    threading.Thread(target=_cancel_jobs, daemon=True).start()
    threading.Timer(_SECONDS_TO_CLEAN_UP, _exit).start()
    raise KeyboardInterrupt


def _cancel_jobs() -> None:
    """Cancel again and again, because the command's other threads go on to submit their next jobs."""
    for spark in _sessions:
        with suppress(Exception):
            while True:
                if hasattr(spark, "_jsc"):
                    spark.sparkContext.cancelAllJobs()
                else:
                    spark.interruptAll()
                threading.Event().wait(_SECONDS_BETWEEN_CANCELS)


def _exit() -> NoReturn:
    """Python's own exit would wait for every thread. Java ends when its pipe to this process closes."""
    os._exit(_EXIT_STATUS)
