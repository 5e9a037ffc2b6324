"""Put the meta level on top of fitted base learners, and rank them all on the meta rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Classes, Scores, log_of, per_class
from stackspark.metrics import Outcomes
from stackspark.model.base_level import Branch
from stackspark.model.contest import MetaRows, Trial, decide
from stackspark.model.decision import Decision, Label, fit_decision, held_out_answers
from stackspark.model.stack import Stack
from stackspark.settings import Settings
from stackspark.settings.schema import DecisionSettings


def complete_stack(
    labels: Sequence[Label],
    branches: Sequence[Branch],
    rows: MetaRows,
    trials: dict[str, Trial],
    settings: Settings,
) -> tuple[Stack, dict[str, Any], Scores]:
    """The stack; its leaderboard; and its log probabilities for the meta rows, which it chose nothing by."""
    learners = list(settings.base_learners)
    verdict = decide(trials, rows, learners)
    decision, figures = conclude(np.exp(verdict.held_out), rows, labels, settings.decision)
    candidates = {name: trial.combiner for name, trial in trials.items()}
    stack = Stack(labels, learners, branches, verdict.combiner, candidates, decision)

    def learner(name: str) -> dict[str, Any]:
        fits = [part.fitted for branch in branches for part in branch.parts if part.learner == name]
        return {
            "engine": fits[0].engine,
            "rows": min(fit.rows for fit in fits),
            "seconds": round(sum(fit.seconds for fit in fits), 3),
            **_validation(rows, per_class(rows.features[name])),
        }

    def candidate(trial: Trial) -> dict[str, Any]:
        fit = trial.combiner.fitted
        return {"rows": fit.rows, "seconds": round(fit.seconds, 3), **_validation(rows, trial.held_out)}

    leaderboard = {
        "stack": {"meta_learner": verdict.name, **figures},
        "learners": {name: learner(name) for name in learners},
        "meta_learners": {name: candidate(trial) for name, trial in trials.items()},
        "validation_rows": len(rows.y),
        "decision_weights": decision.weights.tolist(),
    }
    return stack, leaderboard, verdict.held_out


def conclude(
    held_out: NDArray[np.float64], rows: MetaRows, labels: Sequence[Label], settings: DecisionSettings
) -> tuple[Decision, dict[str, float | None]]:
    """The rule that turns probabilities like these into answers, and the validation figures under it."""
    predicted = held_out_answers(held_out, rows.y, rows.parts, labels, settings)
    return fit_decision(held_out, rows.y, labels, settings), _validation(rows, log_of(held_out), predicted)


def _validation(rows: MetaRows, scores: Scores, predicted: Classes | None = None) -> dict[str, float | None]:
    return Outcomes.of(scores, rows.y, predicted).metrics("validation_")
