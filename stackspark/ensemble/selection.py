"""Choose the meta learner by nested cross-validation on the meta rows.

The rows are dealt into three parts. Each part is validated by the winner of a contest that was held
between the other two alone, so no row helps to choose the learner that is judged on it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.final_estimator import FinalEstimator, SingleLearner, fit_calibration
from stackspark.ensemble.meta_features import meta_inputs, meta_matrix
from stackspark.features.transforms import Standardised
from stackspark.learners.fitting import FittedEstimator, fit_learner
from stackspark.learners.scores import Classes, Scores, log_softmax, per_class
from stackspark.metrics import paired_z
from stackspark.settings import Settings
from stackspark.settings.learners import LearnerSettings

PARTS = 3
NOISE = 1.96  # standard errors


@dataclass(frozen=True)
class MetaRows:
    """What the base learners said about rows that they had not seen."""

    features: NamedScores
    y: Classes
    groups: NDArray[np.int64]  # rows with the same value stay together
    classes: int
    class_counts: Sequence[int] | None = None  # of all the training rows, where these are only some of them

    @property
    def parts(self) -> NDArray[np.int64]:
        return np.unique(self.groups, return_inverse=True)[1] % PARTS


class CandidateResult(NamedTuple):
    final_estimator: FinalEstimator  # fitted on all the meta rows
    held_out: Scores  # each row's log probabilities, from a fit on the other two parts
    # For each part: the other two parts' rows, each judged by a fit on the other.
    inner_correct: list[NDArray[np.bool_]]


class Selection(NamedTuple):
    name: str
    final_estimator: FinalEstimator | SingleLearner
    held_out: Scores


def cross_validate_candidates(
    rows: MetaRows, names: Iterable[str], settings: Settings
) -> dict[str, CandidateResult]:
    """Try the meta learners with these names."""
    results = {}
    for name in names:
        candidate = settings.meta.learners[name]
        inputs = meta_inputs(
            rows.features, list(settings.base_learners), settings.meta.features, candidate.skips
        )
        results[name] = cross_validate_candidate(rows, inputs, candidate, settings.seed)
    return results


def cross_validate_candidate(
    rows: MetaRows, inputs: Sequence[str], settings: LearnerSettings, seed: int
) -> CandidateResult:
    matrix, y, parts = meta_matrix(rows.features, inputs), rows.y, rows.parts
    matrix = np.where(np.isnan(matrix), np.nanmean(matrix, axis=0), matrix)  # outside scores may have gaps
    scaler = Standardised.fit(matrix)
    x = scaler.apply(matrix)

    def fit(chosen: NDArray[np.bool_]) -> FittedEstimator:
        return fit_learner(x[chosen], y[chosen], rows.classes, settings, seed)

    held_out = np.empty((len(y), rows.classes))
    correct_by_teacher = np.zeros((PARTS, len(y)), bool)
    for part in range(PARTS):
        inside = parts == part
        held_out[inside] = fit(~inside).scores(x[inside])
        correct_by_teacher[part, ~inside] = fit(inside).scores(x[~inside]).argmax(axis=1) == y[~inside]
    inner_correct = []
    for part in range(PARTS):
        first, second = (other for other in range(PARTS) if other != part)
        swapped = [correct_by_teacher[first, parts == second], correct_by_teacher[second, parts == first]]
        inner_correct.append(np.concatenate(swapped))
    sharpness = fit_calibration(held_out, y)
    final_estimator = FinalEstimator(inputs, scaler, fit(np.ones(len(y), bool)), sharpness)
    return CandidateResult(final_estimator, log_softmax(sharpness * held_out), inner_correct)


def select_meta_learner(
    results: dict[str, CandidateResult], rows: MetaRows, learners: Sequence[str]
) -> Selection:
    """`trials` come simplest first."""
    parts, held_out = rows.parts, np.empty((len(rows.y), rows.classes))
    for part in range(PARTS):
        winner = simplest_within_noise({name: result.inner_correct[part] for name, result in results.items()})
        held_out[parts == part] = results[winner].held_out[parts == part]

    def correct(scores: Scores) -> NDArray[np.bool_]:
        return scores.argmax(axis=1) == rows.y

    best = max(learners, key=lambda name: correct(per_class(rows.features[name])).sum())
    best_scores = per_class(rows.features[best])
    if correct(held_out).sum() < correct(best_scores).sum():
        alone = SingleLearner(best, fit_calibration(best_scores, rows.y))
        return Selection(f"{best} alone", alone, alone.log_probabilities(rows.features))
    winner = simplest_within_noise({name: correct(result.held_out) for name, result in results.items()})
    return Selection(winner, results[winner].final_estimator, held_out)


def simplest_within_noise(correct: dict[str, NDArray[np.bool_]]) -> str:
    best = max(correct.values(), key=np.count_nonzero)
    return next(name for name, rival in correct.items() if paired_z(best, rival) <= NOISE)
