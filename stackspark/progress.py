"""Say what is happening, and remember how long it took."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("stackspark")


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        log.info("%s ...", name.capitalize())
        started = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 2)
