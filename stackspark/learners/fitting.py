"""Fit any kind of learner in this process."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.learners import ctree, custom, knn, lda, logistic, nb, nnet, rpart, svm
from stackspark.learners.scores import Classes, Linear, Scorer, Scores
from stackspark.settings.learners import LearnerSettings
from stackspark.sparse import Matrix, take
from stackspark.stored import stored

_FITS: dict[str, Callable[[Matrix, Classes, Any, int], Scorer]] = {
    "knn": knn.fit,
    "rpart": rpart.fit,
    "nb": nb.fit,
    "lda": lda.fit,
    "nnet": nnet.fit,
    "svm": svm.fit,
    "ctree": ctree.fit,
    "logistic": logistic.fit,
    "sklearn": custom.fit,
}
_UNSEEN_CLASS_GAP = 5.0  # how far below the other classes to score one that was not in the training rows


@stored("fitted_estimator")
@dataclass(frozen=True)
class FittedEstimator:
    """A scorer, with an account of how it was made."""

    scorer: Scorer
    seen: NDArray[np.bool_]  # which classes it was shown: a small fold may lack one
    rows: int
    engine: str
    seconds: float

    def scores(self, x: Matrix) -> Scores:
        if self.seen.all():
            return self.scorer.scores(x)
        known = self.scorer.scores(x) if self.seen.sum() > 1 else np.zeros((x.shape[0], 1))
        scores = np.repeat(known.min(axis=1, keepdims=True) - _UNSEEN_CLASS_GAP, len(self.seen), axis=1)
        scores[:, self.seen] = known
        return scores


def fit_learner(x: Matrix, y: Classes, classes: int, settings: LearnerSettings, seed: int) -> FittedEstimator:
    from sklearn.exceptions import ConvergenceWarning

    started = time.perf_counter()
    if 0 < settings.max_rows < len(y):
        rows = stratified_sample(y, settings.max_rows, seed)
        x, y = take(x, rows), y[rows]
    seen = np.bincount(y, minlength=classes) > 0
    scorer: Scorer = Linear.of(np.zeros((1, 0)), np.zeros(1))
    if seen.sum() > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # iterations are capped on purpose
            scorer = _FITS[settings.kind](x, (np.cumsum(seen) - 1)[y], settings, seed)
    return FittedEstimator(scorer, seen, len(y), "tasks", time.perf_counter() - started)


def stratified_sample(y: Classes, size: int, seed: int) -> NDArray[np.int64]:
    """At most `size` rows, in their order, with every class in its own proportion."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    turn = np.empty(len(y))  # how far through its class each row comes
    for label in np.unique(y):
        members = shuffled[y[shuffled] == label]
        turn[members] = np.arange(len(members)) / len(members)
    return np.sort(np.argsort(turn, kind="stable")[:size])
