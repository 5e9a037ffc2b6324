"""Time work, and print the results as Markdown."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

STACKSPARK = Path(sys.executable).with_name("stackspark")
PRESETS = ["default", "fast"]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def heading(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
