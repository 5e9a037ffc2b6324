"""stackspark beside its peers, on the same files and cores. Prints the tables of docs/benchmarks.md.

    uv run --group benchmark --extra deep scripts/benchmark.py DATA_DIR WORK_DIR [SECTION...]

A section is one of SECTIONS, or a task whose accuracy to compare. With none, all run, which takes hours.
Later sections use the models that earlier ones left in WORK_DIR.
"""

import sys
from pathlib import Path

from benchmarks import accuracy, deep, scoring, training, wide
from benchmarks.tasks import TASKS
from threadpoolctl import threadpool_limits

SECTIONS = {
    "train": training.time_imdb,
    "predict": scoring.time_predict,
    "score": scoring.time_score,
    "text": scoring.time_text,
    "million": training.time_million,
    "python": wide.time_python,
    "commands": wide.time_commands,
    "deep": deep.compare,
    "cascade": deep.time_cascade,
}


def main(data: Path, work: Path, names: list[str]) -> None:
    if set(names) - {*TASKS, *SECTIONS}:
        sys.exit(f"error: name sections from: {' '.join([*TASKS, *SECTIONS])}")
    with threadpool_limits(1):
        if tasks := [name for name in names if name in TASKS]:
            accuracy.compare(data, work, tasks)
        for name in names:
            if name in SECTIONS:
                SECTIONS[name](data, work)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:] or [*TASKS, *SECTIONS])
