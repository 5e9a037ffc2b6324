"""The time to train, as a whole process: from its start until the model is saved."""

import sys
from functools import partial
from pathlib import Path

from make_large_dump import make_large_dump

from benchmarks import peers
from benchmarks.tables import PRESETS, STACKSPARK, heading, row, run, seconds
from benchmarks.tasks import prepare


def time_imdb(data: Path, work: Path) -> None:
    _time_all(prepare("imdb", data, work / "imdb")[0], work / "imdb", peers.NAMES)


def time_million(data: Path, work: Path) -> None:
    dump = work / "million" / "reviews"
    if not dump.exists():
        make_large_dump(prepare("amazon", data, work / "amazon")[0], 1_000_000, dump)
    _time_all(dump, dump.parent, ["fastText", "MLlib stack"])


def _time_all(reviews: Path, folder: Path, names: list[str]) -> None:
    heading(f"train on {folder.name}", "seconds")
    for preset in PRESETS:
        options = ["--model", folder / preset, "--preset", preset, "--overwrite"]
        row(f"stackspark {preset}", f"{seconds(partial(run, STACKSPARK, 'train', reviews, *options)):.1f}")
    for name in names:
        row(
            name, f"{seconds(partial(run, sys.executable, peers.__file__, name, reviews, folder / name)):.1f}"
        )
