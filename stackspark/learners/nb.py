"""Naive Bayes: multinomial on terms, Gaussian on measurements or by choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.moments import term_moments
from stackspark.learners.scores import Classes, Linear, Scores, dense_input, log_softmax
from stackspark.settings.learners import NbSettings
from stackspark.sparse import Matrix, SparseRows, to_dense
from stackspark.stored import stored

# R's e1071 puts this in place of a deviation of zero, and of a density that underflows,
# so that one feature cannot rule a class out.
_FLOOR = 0.001
_UNDERFLOW = np.log(np.nextafter(0, 1))


@stored("gaussian_nb")
@dataclass(frozen=True)
class Gaussian:
    log_priors: NDArray[np.float64]
    means: NDArray[np.float64]  # classes x features
    deviations: NDArray[np.float64]

    def scores(self, x: Matrix) -> Scores:
        rows = to_dense(x)
        joint = np.tile(self.log_priors, (len(rows), 1))
        deviations = np.where(self.deviations > 0, self.deviations, _FLOOR)
        for label, (mean, deviation) in enumerate(zip(self.means, deviations, strict=True)):
            z = np.clip((rows - mean) / deviation, -1e3, 1e3)
            log_densities = -0.5 * z**2 - np.log(deviation * np.sqrt(2 * np.pi))
            log_densities[log_densities < _UNDERFLOW] = np.log(_FLOOR)
            joint[:, label] += log_densities.sum(axis=1)
        return log_softmax(joint)


def is_multinomial(is_sparse: bool, settings: NbSettings) -> bool:
    return settings.distribution == "multinomial" and is_sparse


def fit(x: Matrix, y: Classes, settings: NbSettings, seed: int) -> Linear | Gaussian:
    if is_multinomial(isinstance(x, SparseRows), settings):
        return from_term_moments(term_moments([(x, y)], int(y.max()) + 1), settings)
    rows, counts = dense_input(x, "Gaussian nb"), np.bincount(y)
    groups = [rows[y == label] for label in range(len(counts))]
    means = np.array([group.mean(axis=0) for group in groups])
    return Gaussian(np.log(counts / len(y)), means, np.array([_deviations(group) for group in groups]))


def from_term_moments(moments: dict[str, Any], settings: NbSettings) -> Linear:
    smoothed, rows = moments["sums"].astype(np.float64) + settings.smoothing, moments["rows"]
    return Linear.of(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)), np.log(rows / rows.sum()))


def _deviations(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Exactly 0 for a constant column, where rounding would leave a tiny number."""
    return np.where(np.ptp(rows, axis=0), rows.std(axis=0, ddof=min(1, len(rows) - 1)), 0)
