"""Put the meta level on top of the fitted base learners, and make the leaderboard of both levels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import WORD_ORDER, FeaturePipeline
from stackspark.ensemble.cascade import combiner_inputs, fit_combiner
from stackspark.ensemble.decision import Decision, Label, fit_decision, held_out_answers
from stackspark.ensemble.final_estimator import FinalEstimator
from stackspark.ensemble.meta_features import inputs_by_views, meta_inputs
from stackspark.ensemble.reliability import Shrinkage, fit_shrinkage
from stackspark.ensemble.selection import (
    NEGLIGIBLE_LOSS,
    CandidateResult,
    MetaRows,
    Performance,
    cross_validate_candidate,
    lowers_log_loss,
    select_meta_learner,
)
from stackspark.ensemble.stack import NETWORK, Stack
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
    network: dict[str, Any] = {}
    combiner = words_estimator = None
    if any(pipeline.word_order for pipeline in pipelines):
        combiner, corrected, network = _try_word_order(rows, held_out, settings.seed)
        if combiner:
            held_out = corrected
            if winner in results:
                words_estimator, held_out = _try_words_alone(
                    rows, winner, final_estimator.inputs, corrected, settings
                )
        else:
            pipelines = [replace(pipeline, word_order=None) for pipeline in pipelines]
    offsets = final_estimator.outside_effect(rows.features)
    shrink = partial(Shrinkage.apply, log_probabilities=held_out, features=rows.features, offsets=offsets)
    if shrinkage := fit_shrinkage(shrink, rows.y, rows.features, rows.class_shares):
        held_out = shrink(shrinkage)
    decision, figures = conclude(np.exp(held_out), rows, labels, settings.decision)
    candidates = {name: result.final_estimator for name, result in results.items()}
    stack = Stack(
        labels,
        learners,
        pipelines,
        final_estimator,
        candidates,
        decision,
        shrinkage,
        combiner,
        words_estimator,
    )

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

    leaderboard: dict[str, Any] = {
        "stack": {"meta_learner": winner, **figures},
        "learners": {name: learner_row(name) for name in learners},
        "meta_learners": {name: candidate_row(result) for name, result in results.items()},
        "validation_rows": len(rows.y),
        "decision_weights": decision.weights.tolist(),
    }
    if network:
        leaderboard["network"] = network
    if combiner:
        leaderboard["meta_learners"][NETWORK] = candidate_row(CandidateResult(combiner, corrected, []))
    return stack, leaderboard, held_out


def _try_word_order(
    rows: MetaRows, plain: Scores, seed: int
) -> tuple[FinalEstimator | None, Scores, dict[str, Any]]:
    """Weigh the network's column against the meta learner's out-of-fold log probabilities.

    Returns the combiner if it gains, its own out-of-fold log probabilities, and the summary's section.
    """
    routed, corrected = np.flatnonzero(rows.features[WORD_ORDER].any(axis=1)), plain.copy()
    inputs = combiner_inputs(plain[routed], {WORD_ORDER: rows.features[WORD_ORDER][routed]})
    combiner, corrected[routed] = fit_combiner(rows.take(routed), inputs, seed, by_class=True)
    before, after = Performance.of(plain, rows.y), Performance.of(corrected, rows.y)
    is_kept = lowers_log_loss(corrected, plain, rows.y) and not before.clearly_beats(after)
    outcome = {
        "kept": is_kept,
        "routed_share": len(routed) / len(plain),
        "fixed": int((after.correct & ~before.correct).sum()),
        "broken": int((before.correct & ~after.correct).sum()),
    }
    return combiner if is_kept else None, corrected, outcome


def _try_words_alone(
    rows: MetaRows, winner: str, read: Sequence[str], whole: Scores, settings: Settings
) -> tuple[FinalEstimator | None, Scores]:
    """Fit the winner on words alone, to spare the reviews that are not routed the other views that it `read`.

    Returns it, unless that raises the log loss, and the out-of-fold log probabilities that result.
    """
    candidate = settings.meta.learners[winner]
    inputs = meta_inputs(rows.features, list(settings.base_learners), settings.meta.features, candidate.skips)
    of_words = inputs_by_views(rows.features, inputs)[()]
    if set(read) <= set(of_words):
        return None, whole
    result = cross_validate_candidate(rows, of_words, candidate, settings.seed)
    mixed = np.where(rows.features[WORD_ORDER].any(axis=1, keepdims=True), whole, result.held_out)
    before, after = (Performance.of(scores, rows.y).log_loss for scores in (whole, mixed))
    return (result.final_estimator, mixed) if after <= before * (1 + NEGLIGIBLE_LOSS) else (None, whole)


def conclude(
    held_out: NDArray[np.float64], rows: MetaRows, labels: Sequence[Label], settings: DecisionSettings
) -> tuple[Decision, dict[str, Any]]:
    """Fit the decision to out-of-fold probabilities. Return it with the validation figures under it."""
    predicted = held_out_answers(held_out, rows.y, rows.folds, labels, settings)
    figures = ClassificationCounts.of(log_of(held_out), rows.y, predicted).metrics(_PREFIX, labels)
    return fit_decision(held_out, rows.y, labels, settings), figures
