"""Put the meta level on top of the fitted base learners, and make the leaderboard of both levels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import FeaturePipeline
from stackspark.ensemble.decision import Decision, Label, fit_decision, held_out_answers
from stackspark.ensemble.reliability import Shrinkage, fit_shrinkage
from stackspark.ensemble.selection import CandidateResult, MetaRows, select_meta_learner
from stackspark.ensemble.stack import Stack
from stackspark.learners.scores import Scores, log_of, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.settings import Settings
from stackspark.settings.schema import DecisionSettings

_PREFIX = "validation_"


def fit_stack(
    labels: Sequence[Label],
    pipelines: Sequence[FeaturePipeline],
    rows: MetaRows,
    results: dict[str, CandidateResult],
    settings: Settings,
) -> tuple[Stack, dict[str, Any], Scores]:
    """Return the stack, its leaderboard, and its out-of-fold log probabilities for the meta rows."""
    learners = list(settings.base_learners)
    winner, final_estimator, held_out = select_meta_learner(results, rows, learners)
    offsets = final_estimator.outside_effect(rows.features)
    shrink = partial(Shrinkage.apply, log_probabilities=held_out, features=rows.features, offsets=offsets)
    if shrinkage := fit_shrinkage(shrink, rows.y, rows.features, rows.class_shares):
        held_out = shrink(shrinkage)
    decision, figures = conclude(np.exp(held_out), rows, labels, settings.decision)
    candidates = {name: result.final_estimator for name, result in results.items()}
    stack = Stack(labels, learners, pipelines, final_estimator, candidates, decision, shrinkage)

    def validation(scores: Scores) -> dict[str, Any]:
        return ClassificationCounts.of(scores, rows.y).metrics(_PREFIX)

    def learner_row(name: str) -> dict[str, Any]:
        fits = [each.fitted for pipeline in pipelines for each in pipeline.learners if each.name == name]
        return {
            "engine": fits[0].engine,
            "rows": min(fit.rows for fit in fits),
            "seconds": round(sum(fit.seconds for fit in fits), 3),
            **validation(per_class(rows.features[name])),
        }

    def candidate_row(result: CandidateResult) -> dict[str, Any]:
        fit = result.final_estimator.fitted
        return {"rows": fit.rows, "seconds": round(fit.seconds, 3), **validation(result.held_out)}

    leaderboard = {
        "stack": {"meta_learner": winner, **figures},
        "learners": {name: learner_row(name) for name in learners},
        "meta_learners": {name: candidate_row(result) for name, result in results.items()},
        "validation_rows": len(rows.y),
        "decision_weights": decision.weights.tolist(),
    }
    return stack, leaderboard, held_out


def conclude(
    held_out: NDArray[np.float64], rows: MetaRows, labels: Sequence[Label], settings: DecisionSettings
) -> tuple[Decision, dict[str, Any]]:
    """Fit the decision to out-of-fold probabilities. Return it with the validation figures under it."""
    predicted = held_out_answers(held_out, rows.y, rows.folds, labels, settings)
    figures = ClassificationCounts.of(log_of(held_out), rows.y, predicted).metrics(_PREFIX, labels)
    return fit_decision(held_out, rows.y, labels, settings), figures
