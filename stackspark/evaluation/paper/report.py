"""Write the experiment's results as a page and as CSV. Charts show percentages with 95% intervals."""

import csv
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stackspark.evaluation import paper
from stackspark.evaluation.page import chart, render
from stackspark.evaluation.paper import BASE, META, claims
from stackspark.evaluation.paper.experiment import Findings
from stackspark.evaluation.paper.grid import Run
from stackspark.evaluation.paper.tables import make_tables
from stackspark.reviews.output import FORMULA
from stackspark.settings import Settings

_INCHES = (4.2, 3.2)


class Report(NamedTuple):
    page: str
    tables: dict[str, str]
    conclusions: list[str]


def write(
    findings: Mapping[Run, Findings], labels: Mapping[str, Sequence[str]], settings: Settings
) -> Report:
    tables = make_tables(findings, labels)
    conclusions = list(claims.conclusions(tables["gains"], tables["spreads"]))
    page = render(
        "paper.html",
        tables=tables,
        conclusions=conclusions,
        labels=labels,
        held_out=settings.meta.holdout,
        charts={draw.__name__: draw for draw in (alone_against_stacked, learner_numbers, features)},
        names=paper,
        p_value=claims.p_value,
    )
    return Report(page, {name: _csv(table) for name, table in tables.items()}, conclusions)


def _csv(table: pd.DataFrame) -> str:
    """A data set's name is the user's, and a spreadsheet must not run it."""
    if "data" in table:
        table = table.assign(
            data=table["data"].mask(table["data"].str.contains(FORMULA), "'" + table["data"])
        )
    return table.round(6).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def alone_against_stacked(scores: pd.DataFrame, metric: str, cell: str) -> Markup:
    """Each learner as a base learner and as the meta learner, beside the paper's accuracy."""
    place = {name: at for at, name in enumerate(scores[scores["level"].isin([BASE, META])]["name"].unique())}

    def draw(axes: Axes) -> None:
        for level, label, shift in ((BASE, "alone", -0.14), (META, "stacked", 0.14)):
            rows = scores[scores["level"] == level]
            x = rows["name"].map(place) + shift
            _points(axes, x, rows, metric, label=label, linestyle="none")
            if metric == "accuracy" and rows["published_accuracy"].notna().any():
                published = 100 * rows["published_accuracy"]
                axes.plot(x, published, "kx", label="the paper" if level == BASE else None)
        axes.set_xticks(np.arange(len(place)), list(place))

    return _chart(f"The {metric} of each learner, alone and stacked, on {cell}", draw, f"{metric}, %")


def learner_numbers(numbers: pd.DataFrame, preset: str) -> Markup:
    def draw(axes: Axes) -> None:
        _points(axes, numbers["learners"], numbers, "best_member", label="its best member")
        _points(axes, numbers["learners"], numbers, "accuracy", label="the average stack")
        axes.set(xlabel="base learners", xticks=numbers["learners"])

    return _chart(f"Accuracy against the number of base learners, preset {preset}", draw)


def features(rows: pd.DataFrame, cell: str) -> Markup:
    def draw(axes: Axes) -> None:
        for name, own in rows.groupby("name", sort=False):
            _points(axes, own["terms"], own, "accuracy", label=name, markersize=3, linewidth=1)
        axes.set(xlabel="word n-grams", xscale="log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()

    return _chart(f"Accuracy against the number of features on {cell}", draw)


def _points(axes: Axes, x: pd.Series, rows: pd.DataFrame, column: str, **style: Any) -> None:
    axes.errorbar(x, 100 * rows[column], 100 * rows[f"{column}_margin"].fillna(0), marker="o", **style)


def _chart(description: str, draw: Callable[[Axes], None], y_label: str = "accuracy, %") -> Markup:
    def draw_figure(figure: Figure) -> None:
        axes = figure.add_axes((0.15, 0.14, 0.79, 0.7))  # Automatic layout would draw everything twice.
        draw(axes)
        axes.set_ylabel(y_label)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, columnspacing=1, handlelength=1)

    return chart(description, draw_figure, _INCHES)
