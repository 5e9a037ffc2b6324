"""Put the meta level on top of fitted base learners, and rank them all on the meta rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import FeaturePipeline
from stackspark.ensemble.decision import Decision, Label, fit_decision, held_out_answers
from stackspark.ensemble.selection import CandidateResult, MetaRows, select_meta_learner
from stackspark.ensemble.stack import Stack
from stackspark.learners.scores import Classes, Scores, log_of, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.settings import Settings
from stackspark.settings.schema import DecisionSettings


def fit_stack(
    labels: Sequence[Label],
    pipelines: Sequence[FeaturePipeline],
    rows: MetaRows,
    results: dict[str, CandidateResult],
    settings: Settings,
) -> tuple[Stack, dict[str, Any], Scores]:
    """The stack; its leaderboard; and its log probabilities for the meta rows, which it chose nothing by."""
    learners = list(settings.base_learners)
    selection = select_meta_learner(results, rows, learners)
    decision, figures = conclude(np.exp(selection.held_out), rows, labels, settings.decision)
    candidates = {name: result.final_estimator for name, result in results.items()}
    stack = Stack(labels, learners, pipelines, selection.final_estimator, candidates, decision)

    def learner(name: str) -> dict[str, Any]:
        fits = [part.fitted for pipeline in pipelines for part in pipeline.learners if part.name == name]
        return {
            "engine": fits[0].engine,
            "rows": min(fit.rows for fit in fits),
            "seconds": round(sum(fit.seconds for fit in fits), 3),
            **_validation(rows, per_class(rows.features[name])),
        }

    def candidate(result: CandidateResult) -> dict[str, Any]:
        fit = result.final_estimator.fitted
        return {"rows": fit.rows, "seconds": round(fit.seconds, 3), **_validation(rows, result.held_out)}

    leaderboard = {
        "stack": {"meta_learner": selection.name, **figures},
        "learners": {name: learner(name) for name in learners},
        "meta_learners": {name: candidate(result) for name, result in results.items()},
        "validation_rows": len(rows.y),
        "decision_weights": decision.weights.tolist(),
    }
    return stack, leaderboard, selection.held_out


def conclude(
    held_out: NDArray[np.float64], rows: MetaRows, labels: Sequence[Label], settings: DecisionSettings
) -> tuple[Decision, dict[str, float | None]]:
    """The rule that turns probabilities like these into answers, and the validation figures under it."""
    predicted = held_out_answers(held_out, rows.y, rows.parts, labels, settings)
    return fit_decision(held_out, rows.y, labels, settings), _validation(rows, log_of(held_out), predicted)


def _validation(rows: MetaRows, scores: Scores, predicted: Classes | None = None) -> dict[str, float | None]:
    return ClassificationCounts.of(scores, rows.y, predicted).metrics("validation_")
