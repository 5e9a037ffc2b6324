"""Keep Spark's chatter and our own messages apart."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def standard_error_to(path: Path) -> Iterator[None]:
    """A process that is started meanwhile writes there for good."""
    original = os.dup(2)
    try:
        with path.open("wb") as file:
            os.dup2(file.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def separate_standard_error() -> None:
    """spark-submit merges Python's standard error into its output, so send ours through the JVM's."""
    from pyspark.java_gateway import launch_gateway

    jvm_error = launch_gateway().jvm.java.lang.System.err

    class ThroughJvm(io.TextIOBase):
        def write(self, text: str) -> int:
            jvm_error.print(text)
            return len(text)

    sys.stderr = ThroughJvm()
