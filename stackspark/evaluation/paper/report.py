"""The experiment's results as a page and as CSV."""

import csv
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from stackspark.evaluation.page import render
from stackspark.evaluation.paper import charts, claims, names
from stackspark.evaluation.paper.grid import Run
from stackspark.evaluation.paper.run import Findings
from stackspark.evaluation.paper.tables import make_tables
from stackspark.reviews.output import FORMULA
from stackspark.settings import Settings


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
        charts=charts,
        names=names,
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
