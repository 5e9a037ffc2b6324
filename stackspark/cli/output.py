"""What the commands print: one JSON object, or a leaderboard."""

import json
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from stackspark.metrics import METRICS

_HEADINGS = {"f1": "F1", "auc": "AUC"}


def console(as_json: bool = False) -> Console:
    """Standard output, unless that is kept for JSON. Users' text is never read as markup."""
    file = sys.stderr if as_json else sys.stdout
    return Console(
        file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 120
    )


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_leaderboard(to: Console, title: str, board: dict[str, Any], prefix: str = "") -> None:
    """`board` has the sections stack, learners and meta_learners, whose metrics start with `prefix`."""
    table = Table(
        "", title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1)
    )
    with_costs = prefix == "validation_"
    for name in [*METRICS, *(["seconds", "engine", "rows"] if with_costs else [])]:
        table.add_column(_HEADINGS.get(name, name), justify="right")
    rows = [("stack", board["stack"])]
    for section, kind in (("learners", "base"), ("meta_learners", "meta")):
        ranked = sorted(board[section].items(), key=lambda it: -it[1][f"{prefix}accuracy"])
        rows += [(f"{kind} {name}", entry) for name, entry in ranked]
    for name, entry in rows:
        cells = ["-" if (it := entry[prefix + metric]) is None else f"{100 * it:.2f}" for metric in METRICS]
        if with_costs and "seconds" in entry:
            cells += [f"{entry['seconds']:.2f}", entry.get("engine", "tasks"), f"{entry['rows']:,}"]
        table.add_row(name, *cells, style="bold" if name == "stack" else None)
    to.print(table)
    if (share := board["stack"].get(f"{prefix}routed_share")) is not None:
        to.print(f"The stack includes a transformer, which read {share:.1%} of the reviews.")
    if (share := board["stack"].get(f"{prefix}unsure_share")) is not None:
        accuracy = board["stack"][f"{prefix}accuracy_when_sure"]
        to.print(f"Unsure of {share:.1%}, and right on {accuracy:.2%} of the rest.")
