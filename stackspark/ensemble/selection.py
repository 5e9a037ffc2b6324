"""Model selection: choose the meta learner by nested cross-validation on the meta rows.

The rows are dealt into three folds. Each fold is scored by the candidate that did best between the other
two folds alone, so no row helps to choose the learner that is judged on it.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.final_estimator import FinalEstimator, SharedWeights, SingleLearner, fit_calibration
from stackspark.ensemble.meta_features import OUTSIDE_PREFIX, inputs_by_views, meta_inputs, meta_matrix
from stackspark.features.transforms import Standardised
from stackspark.learners.fitting import FittedEstimator, fit_learner, stratified_sample
from stackspark.learners.scores import Classes, Scores, log_softmax, per_class
from stackspark.metrics import PairedComparison
from stackspark.settings import Settings
from stackspark.settings.learners import LearnerSettings, LogisticSettings

META_FOLDS = 3
ALL_FOLDS = tuple(range(META_FOLDS))

NEGLIGIBLE_LOSS = 0.005  # A view must lower the log loss by this share to be worth its time in scoring.
_RARE_CLASS_ROWS = 15  # Chance could leave a fold without a class that has fewer rows.
_MOST_UNBLENDED_CLASSES = 5  # With more, candidates other than logistic regression read a blend.
_MOST_UNSHARED_CLASSES = 10  # With more, logistic regression always shares its weights between classes.
# The rows x classes that are enough to fit shared weights: as a candidate, and as the input of another.
_SHARED_CELLS, _BLEND_CELLS = 300_000, 15_000


@dataclass(frozen=True)
class MetaRows:
    """The meta features of rows that the base learners had not seen, with their classes."""

    features: NamedScores
    y: Classes
    groups: NDArray[np.int64]  # Rows with the same value stay in one fold.
    classes: int
    class_counts: Sequence[int] | None = None  # of all the training rows, where these are only some of them

    @cached_property
    def folds(self) -> NDArray[np.int64]:
        """Each row's fold. A rare class's groups are dealt in a run, so that every fold gets its share."""
        _, first_rows, group_of_row = np.unique(self.groups, return_index=True, return_inverse=True)
        rare_class = np.where(np.bincount(self.y)[self.y] < _RARE_CLASS_ROWS, self.y, -1)
        turns = np.argsort(np.argsort(rare_class[first_rows], kind="stable"))
        return turns[group_of_row] % META_FOLDS

    @property
    def class_shares(self) -> NDArray[np.float64]:
        counts = np.maximum(self.class_counts or np.bincount(self.y, minlength=self.classes), 0.5)
        return counts / counts.sum()

    def take(self, rows: slice | NDArray) -> MetaRows:
        features = {name: columns[rows] for name, columns in self.features.items()}
        return replace(self, features=features, y=self.y[rows], groups=self.groups[rows])


class CrossValidation:
    """One meta learner on one set of inputs. It is fitted at most once on any set of folds.

    With more than two classes, each of the base learners' features has a column for every class. Pass
    `by_class=False` for inputs of any other kind.
    """

    def __init__(
        self,
        rows: MetaRows,
        inputs: Sequence[str],
        settings: LearnerSettings,
        seed: int,
        by_class: bool = True,
    ) -> None:
        self._rows, self._inputs, self._settings, self._seed = rows, inputs, settings, seed
        self._fits: dict[tuple[int, ...], tuple[FittedEstimator, SharedWeights | None]] = {}
        matrix = meta_matrix(rows.features, inputs)
        if (missing := np.isnan(matrix)).any():  # Outside scores may have gaps.
            matrix = np.where(missing, np.nanmean(matrix, axis=0), matrix)
        shares = by_class and _should_share(rows, settings, matrix.shape[1])
        self._shared_features = sum(not name.startswith(OUTSIDE_PREFIX) for name in inputs) if shares else 0
        self._scaler = _fit_scaler(matrix, self._shared_features, rows.classes)
        self._x = self._scaler.apply(matrix)

    def scores(self, folds: tuple[int, ...] = ALL_FOLDS) -> Scores:
        """The scores of the rows in `folds`, in their order. Each fold's come from a fit on the others."""
        scores = np.empty((len(self._x), self._rows.classes))
        for fold in folds:
            scores[self._rows.folds == fold] = self.fold_scores(fold, folds)
        return scores[np.isin(self._rows.folds, folds)]

    def fold_scores(self, fold: int, folds: tuple[int, ...] = ALL_FOLDS) -> Scores:
        """The scores of one fold's rows, from a fit on the rest of `folds`."""
        fitted, blend = self._fit(tuple(other for other in folds if other != fold))
        x = self._x[self._rows.folds == fold]
        return fitted.scores(blend.scores(x) if blend else x)

    def without(self, fold: int) -> Performance:
        """The result of a cross-validation between the other two folds."""
        others = tuple(other for other in ALL_FOLDS if other != fold)
        return Performance.of(self.scores(others), self._rows.y[self._rows.folds != fold])

    def final_estimator(self, sharpness: float) -> FinalEstimator:
        fitted, blend = self._fit(ALL_FOLDS)
        return FinalEstimator(self._inputs, self._scaler, fitted, sharpness, blend)

    def _fit(self, folds: tuple[int, ...]) -> tuple[FittedEstimator, SharedWeights | None]:
        if folds not in self._fits:
            chosen = np.isin(self._rows.folds, folds)
            self._fits[folds] = self._fit_rows(self._x[chosen], self._rows.y[chosen])
        return self._fits[folds]

    def _fit_rows(self, x: NDArray, y: Classes) -> tuple[FittedEstimator, SharedWeights | None]:
        classes, settings, started = self._rows.classes, self._settings, time.perf_counter()
        if not self._shared_features:
            return fit_learner(x, y, classes, settings, self._seed), None
        if isinstance(settings, LogisticSettings):
            rows = stratified_sample(y, settings.max_rows or _SHARED_CELLS // classes, self._seed)
            scorer = SharedWeights.fit(x[rows], y[rows], self._shared_features, classes, settings)
            seconds = time.perf_counter() - started
            return FittedEstimator(scorer, np.ones(classes, bool), len(rows), "tasks", seconds), None
        rows, defaults = (
            stratified_sample(y, _BLEND_CELLS // classes, self._seed),
            LogisticSettings(kind="logistic"),
        )
        blend = SharedWeights.fit(x[rows], y[rows], self._shared_features, classes, defaults)
        return fit_learner(blend.scores(x), y, classes, settings, self._seed), blend


def _should_share(rows: MetaRows, settings: LearnerSettings, columns: int) -> bool:
    """Whether weights of its own for every class and column would be too slow to fit, or overfit.

    On star ratings, such weights begin to pay when the rarest class has about two rows for each column.
    """
    if not isinstance(settings, LogisticSettings):
        return rows.classes > _MOST_UNBLENDED_CLASSES
    fewest_rows = np.bincount(rows.y, minlength=rows.classes).min()
    return rows.classes > _MOST_UNSHARED_CLASSES or (rows.classes > 2 and int(fewest_rows) < 2 * columns)


def _fit_scaler(matrix: NDArray, shared_features: int, classes: int) -> Standardised:
    """Standardise each column, except that the columns which share a weight also share a mean and a scale."""
    means, deviations, width = matrix.mean(axis=0), matrix.std(axis=0), shared_features * classes
    by_class = matrix[:, :width].reshape(len(matrix), shared_features, classes)
    means[:width] = by_class.mean(axis=(0, 2)).repeat(classes)
    deviations[:width] = by_class.std(axis=(0, 2)).repeat(classes)
    return Standardised(means, np.where(deviations > 1e-9, deviations, 1))


class Performance(NamedTuple):
    """How a classifier did on some rows."""

    correct: NDArray[np.bool_]
    ranking: float  # the average precision of the rarest class
    log_loss: float = 0.0

    @classmethod
    def of(cls, scores: Scores, y: Classes) -> Performance:
        counts = np.bincount(y)
        rarest = np.where(counts > 0, counts, len(y) + 1).argmin()
        log_odds = scores[:, rarest] - np.delete(scores, rarest, axis=1).max(axis=1)
        everyone, members = np.sort(-log_odds), np.sort(-log_odds[y == rarest])
        precisions = np.searchsorted(members, members, "right") / np.searchsorted(everyone, members, "right")
        log_loss = -log_softmax(scores)[np.arange(len(y)), y].mean()
        return cls(scores.argmax(axis=1) == y, float(precisions.mean()), float(log_loss))

    def clearly_beats(self, rival: Performance) -> bool:
        """Whether it is more accurate beyond noise, by McNemar's test."""
        comparison = PairedComparison.of(self.correct, rival.correct)
        return comparison.gain > 0 and comparison.is_clear


def lowers_log_loss(log_probabilities: Scores, rival: Scores, y: Classes) -> bool:
    """Whether they are better than the rival's beyond noise. This shows smaller gains than accuracy can."""
    gains = (log_probabilities - rival)[np.arange(len(y)), y]
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(y)))


class CandidateResult(NamedTuple):
    final_estimator: FinalEstimator  # fitted on all the meta rows
    held_out: Scores  # each row's log probabilities, from a fit on the other two folds
    inner: list[Performance]  # for each fold, from a cross-validation between the other two


class Selection(NamedTuple):
    name: str
    final_estimator: FinalEstimator | SingleLearner
    held_out: Scores


def cross_validate_candidates(
    rows: MetaRows, names: Iterable[str], settings: Settings
) -> dict[str, CandidateResult]:
    """Try the meta learners with these names."""
    results, learners = {}, list(settings.base_learners)
    for name in names:
        candidate = settings.meta.learners[name]
        inputs = meta_inputs(rows.features, learners, settings.meta.features, candidate.skips)
        choices = inputs_by_views(rows.features, inputs) if candidate.skips else {(): inputs}
        options = [CrossValidation(rows, own, candidate, settings.seed) for own in choices.values()]
        results[name] = _cross_validate_best(options, list(map(len, choices)), rows)
    return results


def cross_validate_candidate(
    rows: MetaRows, inputs: Sequence[str], settings: LearnerSettings, seed: int, by_class: bool = True
) -> CandidateResult:
    return _cross_validate_best([CrossValidation(rows, inputs, settings, seed, by_class)], [0], rows)


def _cross_validate_best(
    options: Sequence[CrossValidation], views: Sequence[int], rows: MetaRows
) -> CandidateResult:
    """Choose by log loss and number of views. Each fold is scored by the choice made on the other two."""
    inner = [[option.without(fold) for option in options] for fold in ALL_FOLDS]
    costs = np.array([[each.log_loss for each in of_fold] for of_fold in inner])
    costs *= (1 + NEGLIGIBLE_LOSS) ** np.array(views)
    choices, held_out = costs.argmin(axis=1), np.empty((len(rows.y), rows.classes))
    for fold, choice in enumerate(choices):
        held_out[rows.folds == fold] = options[choice].fold_scores(fold)
    sharpness = fit_calibration(held_out, rows.y)
    return CandidateResult(
        options[int(costs.sum(axis=0).argmin())].final_estimator(sharpness),
        log_softmax(sharpness * held_out),
        [inner[fold][choice] for fold, choice in enumerate(choices)],
    )


def select_meta_learner(
    results: dict[str, CandidateResult], rows: MetaRows, learners: Sequence[str]
) -> Selection:
    """Choose among `results`, which come simplest first, or fall back on the best base learner alone."""
    held_out = np.empty((len(rows.y), rows.classes))
    for fold in ALL_FOLDS:
        winner = simplest_within_noise({name: result.inner[fold] for name, result in results.items()})
        held_out[rows.folds == fold] = results[winner].held_out[rows.folds == fold]

    alone = {name: Performance.of(per_class(rows.features[name]), rows.y) for name in learners}
    best = max(alone, key=lambda name: (alone[name].correct.sum(), alone[name].ranking))
    if _is_better(alone[best], Performance.of(held_out, rows.y)):
        single = SingleLearner(best, fit_calibration(per_class(rows.features[best]), rows.y))
        return Selection(f"{best} alone", single, single.log_probabilities(rows.features))
    winner = simplest_within_noise(
        {name: Performance.of(result.held_out, rows.y) for name, result in results.items()}
    )
    return Selection(winner, results[winner].final_estimator, held_out)


def _is_better(single: Performance, stack: Performance) -> bool:
    """A few more right answers do not outweigh a worse ranking, since on unbalanced data they are chance."""
    is_ahead = single.correct.sum() > stack.correct.sum() and single.ranking >= stack.ranking
    return is_ahead or single.clearly_beats(stack)


def simplest_within_noise(candidates: dict[str, Performance]) -> str:
    """The first candidate that the most accurate one does not clearly beat.

    One that ranks the rarest class worse than the first candidate does is not considered.
    """
    simplest = next(iter(candidates.values()))
    eligible = {name: each for name, each in candidates.items() if each.ranking >= simplest.ranking}
    best = max(eligible.values(), key=lambda each: each.correct.sum())
    return next(name for name, each in eligible.items() if not best.clearly_beats(each))
