"""The record of a training run: the leaderboard, and the meta rows as a table."""

from collections.abc import Sequence
from importlib.metadata import version
from platform import python_version
from typing import Any

import pyarrow as pa

from stackspark import __version__
from stackspark.learners.scores import Scores, per_class
from stackspark.metrics import Outcomes
from stackspark.model.contest import MetaRows, Trial, Verdict
from stackspark.model.stack import Label, Stack


def leaderboard(stack: Stack, rows: MetaRows, trials: dict[str, Trial], verdict: Verdict) -> dict[str, Any]:
    def validation(scores: Scores) -> dict[str, float | None]:
        return Outcomes.of(scores, rows.y).metrics("validation_")

    def learner(name: str) -> dict[str, Any]:
        fits = [part.fitted for branch in stack.branches for part in branch.parts if part.learner == name]
        return {
            "engine": fits[0].engine,
            "rows": min(fit.rows for fit in fits),
            "seconds": round(sum(fit.seconds for fit in fits), 3),
            **validation(per_class(rows.features[name])),
        }

    return {
        "validation_rows": len(rows.y),
        "stack": {"meta_learner": verdict.name, **validation(verdict.held_out)},
        "learners": {name: learner(name) for name in stack.learners},
        "meta_learners": {
            name: {
                "rows": trial.combiner.fitted.rows,
                "seconds": round(trial.combiner.fitted.seconds, 3),
                **validation(trial.held_out),
            }
            for name, trial in trials.items()
        },
    }


def meta_table(rows: MetaRows, keys: pa.Array, labels: Sequence[Label], kind: str) -> pa.Table:
    """Row key, label and named columns: each learner's scores, or its predicted class."""
    label_values = pa.array(labels)
    columns: dict[str, Any] = {"row_key": keys, "label": label_values.take(rows.y)}
    for name, values in rows.features.items():
        if kind == "classes":
            if "_" not in name:
                columns[name] = label_values.take(per_class(values).argmax(axis=1))
        elif values.shape[1] == 1:
            columns[name] = values[:, 0]
        else:
            columns |= {f"{name}_{label}": values[:, at] for at, label in enumerate(labels)}
    return pa.table(columns)


def versions() -> dict[str, str]:
    libraries = ("numpy", "numba", "pyarrow", "scikit-learn", "pystemmer", "simplemma", "regex")
    return {"stackspark": __version__, "python": python_version(), **{name: version(name) for name in libraries}}
