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
from stackspark.ensemble.word_order import WordOrder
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
    if word_order := next((each.word_order for each in pipelines if each.word_order), None):
        plain, is_routed = held_out, rows.features[WORD_ORDER].any(axis=1)
        combiner, corrected = _try_word_order(rows, plain, settings.seed)
        if combiner:
            unrouted = plain
            if winner in results and (
                found := _try_words_alone(rows, winner, final_estimator.inputs, corrected, settings)
            ):
                words_estimator, unrouted = found.final_estimator, found.held_out
            word_order, is_routed = _narrow(word_order, rows, corrected, unrouted)
            held_out, corrected = (
                np.where(is_routed[:, None], corrected, rest) for rest in (unrouted, plain)
            )
        kept = word_order if combiner else None
        pipelines = [replace(each, word_order=kept) if each.word_order else each for each in pipelines]
        before, after = (scores.argmax(axis=1) == rows.y for scores in (plain, corrected))
        network = {
            "kept": bool(combiner),
            "routed_share": float(is_routed.mean()),
            "fixed": int((after & ~before).sum()),
            "broken": int((before & ~after).sum()),
        }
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


def _try_word_order(rows: MetaRows, plain: Scores, seed: int) -> tuple[FinalEstimator | None, Scores]:
    """Weigh the network's column against the meta learner's out-of-fold log probabilities.

    Returns the combiner if it gains, and its own out-of-fold log probabilities.
    """
    routed, corrected = np.flatnonzero(rows.features[WORD_ORDER].any(axis=1)), plain.copy()
    inputs = combiner_inputs(plain[routed], {WORD_ORDER: rows.features[WORD_ORDER][routed]})
    combiner, corrected[routed] = fit_combiner(rows.take(routed), inputs, seed, by_class=True)
    before, after = Performance.of(plain, rows.y), Performance.of(corrected, rows.y)
    is_kept = lowers_log_loss(corrected, plain, rows.y) and not before.clearly_beats(after)
    return combiner if is_kept else None, corrected


def _narrow(
    word_order: WordOrder, rows: MetaRows, routed: Scores, unrouted: Scores
) -> tuple[WordOrder, NDArray[np.bool_]]:
    """Stop routing the surer reviews. The network learns from them, but hardly ever changes their answer.

    The scores are the rows' log probabilities either way. Also returns which rows are still routed.
    """
    was_routed, truth = rows.features[WORD_ORDER].any(axis=1), (np.arange(len(rows.y)), rows.y)
    gains = was_routed * (routed - unrouted)[truth]
    is_changed = was_routed & (routed.argmax(axis=1) != unrouted.argmax(axis=1))
    # Each row's share of the whole log loss, and of the answers that routing changes.
    stakes = np.column_stack([gains / -routed[truth].sum(), is_changed / max(is_changed.sum(), 1)])
    narrowed, is_routed = word_order.narrowed(rows.features, stakes)
    return narrowed, is_routed & was_routed


def _try_words_alone(
    rows: MetaRows, winner: str, read: Sequence[str], whole: Scores, settings: Settings
) -> CandidateResult | None:
    """Fit the winner on words alone, to spare the reviews that are not routed the other views that it `read`.

    Returns None if it read no others, or if that raises the log loss.
    """
    candidate = settings.meta.learners[winner]
    inputs = meta_inputs(rows.features, list(settings.base_learners), settings.meta.features, candidate.skips)
    of_words = inputs_by_views(rows.features, inputs)[()]
    if set(read) <= set(of_words):
        return None
    result = cross_validate_candidate(rows, of_words, candidate, settings.seed)
    mixed = np.where(rows.features[WORD_ORDER].any(axis=1, keepdims=True), whole, result.held_out)
    before, after = (Performance.of(scores, rows.y).log_loss for scores in (whole, mixed))
    return result if after <= before * (1 + NEGLIGIBLE_LOSS) else None


def conclude(
    held_out: NDArray[np.float64], rows: MetaRows, labels: Sequence[Label], settings: DecisionSettings
) -> tuple[Decision, dict[str, Any]]:
    """Fit the decision to out-of-fold probabilities. Return it with the validation figures under it."""
    predicted = held_out_answers(held_out, rows.y, rows.folds, labels, settings)
    figures = ClassificationCounts.of(log_of(held_out), rows.y, predicted).metrics(_PREFIX, labels)
    return fit_decision(held_out, rows.y, labels, settings), figures
