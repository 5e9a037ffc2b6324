"""The output folder. It keeps every run's findings, so that a grid can be widened without repeating any."""

import hashlib
import json
from collections.abc import Mapping

from stackspark import __version__
from stackspark.errors import OutputError
from stackspark.evaluation.paper.grid import DataSet, Run
from stackspark.evaluation.paper.run import Experiment, Findings
from stackspark.serving.folders import Folder

RUNS, PAGE, TABLES = "runs.json", "index.html", "tables"


def run_key(data: DataSet, run: Run, experiment: Experiment) -> str:
    """Differs if anything does that the findings depend on."""
    presets = [it.settings.model_dump_json() for it in (experiment.paper, experiment.default) if it]
    return hashlib.sha256(repr((__version__, data.digest, run.size, run.seed, presets)).encode()).hexdigest()


def earlier_runs(folder: Folder, overwrite: bool, resume: bool) -> dict[str, Findings]:
    """Refuses a folder that may not be written to."""
    items = _items(folder)
    if not items:
        return {}
    if RUNS not in items:
        raise OutputError(f"{folder.path} exists and is not an experiment's; choose a new or empty folder")
    if not (overwrite or resume):
        raise OutputError(f"{folder.path} already holds results; add --resume to reuse them, or --overwrite")
    try:
        return dict(json.loads(folder.read_text(RUNS))) if resume else {}
    except (ValueError, TypeError):
        raise OutputError(f"{folder.path}/{RUNS} is damaged; use --overwrite in place of --resume") from None


def save_runs(folder: Folder, runs: Mapping[str, Findings]) -> None:
    folder.write_text(RUNS, json.dumps(runs))


def save_report(folder: Folder, page: str, tables: Mapping[str, str]) -> None:
    if TABLES in _items(folder):  # an earlier run may have had more of them
        folder.clear(TABLES)
    for name, text in tables.items():
        folder.write_text(f"{TABLES}/{name}.csv", text)
    folder.write_text(PAGE, page)


def _items(folder: Folder) -> set[str]:
    return {name.partition("/")[0] for name in folder.files()}
