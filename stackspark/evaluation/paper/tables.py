"""From the findings of single runs to the tables that are reported."""

from collections.abc import Mapping, Sequence

import pandas as pd

from stackspark.evaluation.paper import claims
from stackspark.evaluation.paper.grid import Run
from stackspark.evaluation.paper.intervals import means
from stackspark.evaluation.paper.names import CELL, METRICS
from stackspark.evaluation.paper.published import published_accuracy
from stackspark.evaluation.paper.run import Findings

Tables = dict[str, pd.DataFrame]
THIRDS = ("most alike", "middle", "most diverse")


def make_tables(findings: Mapping[Run, Findings], labels: Mapping[str, Sequence[str]]) -> Tables:
    runs = {
        table: pd.DataFrame({**run._asdict(), **it} for run, found in findings.items() for it in found[table])
        for table in next(iter(findings.values()))
    }
    scores = runs["scores"]
    summary = means(scores, [*CELL, "level", "name"], METRICS)
    summary["published_accuracy"] = pd.Series(
        (
            published_accuracy(data, size, level, name) if len(labels[data]) == 2 else None
            for data, size, level, name in summary[[*CELL, "level", "name"]].itertuples(index=False)
        ),
        dtype=float,
    )
    sizes = runs["vocabulary"].merge(scores[[*CELL, "seed", "test_rows"]].drop_duplicates())
    tables = {
        "runs": scores,
        "samples": means(sizes, CELL, ["terms", "test_rows"]).drop(columns="test_rows_margin"),
        "scores": summary,
        "gains": claims.gains(scores),
        "spreads": claims.spreads(scores),
    }
    if "subsets" not in runs:
        return tables
    return tables | {
        "error_ratios": claims.error_ratios(scores),
        "learner_numbers": _learner_numbers(runs["subsets"]),
        "diversity": _diversity(runs["subsets"]),
        "features": means(runs["features"], [*CELL, "limit", "name"], ["terms", "accuracy"]),
        "costs": means(
            runs["costs"], ["preset", "size", "name"], ["fit_seconds", "seconds_per_1000_scored", "adds"]
        ),
    }


def _learner_numbers(subsets: pd.DataFrame) -> pd.DataFrame:
    """The average subset of each size, over all cells."""
    return means(subsets, ["preset", "learners"], ["accuracy", "best_member"])


def _diversity(subsets: pd.DataFrame) -> pd.DataFrame:
    """Subsets in thirds by how often their members disagree, among those of one size in one run."""
    peers = ["preset", *CELL, "seed", "learners"]
    rivals = subsets[(subsets["learners"] > 1) & (subsets.groupby(peers)["members"].transform("size") >= 3)]
    rank = rivals.groupby(peers)["disagreement"].rank(method="first", pct=True)
    ranked = rivals.assign(
        third=pd.cut(rank, [0, 1 / 3, 2 / 3, 1], labels=list(THIRDS)).astype(str),
        over_best=rivals["accuracy"] - rivals["best_member"],
        over_mean=rivals["accuracy"] - rivals["mean_member"],
    ).loc[rank.sort_values().index]
    columns = ["disagreement", "mean_member", "accuracy", "over_mean", "over_best"]
    return means(ranked, ["preset", "third"], columns).sort_values("preset", ascending=False, kind="stable")
