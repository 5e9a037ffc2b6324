"""Linear discriminant analysis.

Weighted terms are too many for a covariance matrix, so on those it keeps only the variances.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.moments import cross_products, term_moments
from stackspark.learners.scores import Classes, Linear
from stackspark.settings.learners import LdaSettings
from stackspark.sparse import Matrix, SparseRows

_VARIANCE_FLOOR_QUANTILE = 0.99  # added to every term's variance, or the rarest would weigh the most


def fit(x: Matrix, y: Classes, settings: LdaSettings, seed: int) -> Linear:
    classes = int(y.max()) + 1
    if is_diagonal(isinstance(x, SparseRows), settings):
        return from_term_moments(term_moments([(x, y)], classes))
    return from_cross_products(cross_products([(x, y)], classes)["products"], classes, settings)


def is_diagonal(is_sparse: bool, settings: LdaSettings) -> bool:
    return is_sparse and settings.features == "weighted"


def from_cross_products(moments: NDArray[np.float64], classes: int, settings: LdaSettings) -> Linear:
    counts, sums = moments.diagonal()[:classes], moments[:classes, classes:]
    products, n = moments[classes:, classes:], counts.sum()
    means, centre = sums / counts[:, None], sums.sum(axis=0) / n
    pooled = (products - sums.T @ means) / max(n - classes, 1)
    variances = products.diagonal() / n - centre**2
    covariance = (1 - settings.shrinkage) * pooled + settings.shrinkage * np.diag(variances)
    # The pseudo-inverse ignores constant and collinear features.
    coefficients = (means - centre) @ np.linalg.pinv(covariance, 1e-10, hermitian=True)
    return _discriminant(coefficients, counts, means, centre)


def from_term_moments(moments: dict[str, Any]) -> Linear:
    counts, sums, squares = moments["rows"], moments["sums"], moments["squares"]
    means, centre = sums / counts[:, None], sums.sum(axis=0) / counts.sum()
    variances = np.maximum(squares - (sums * means).sum(axis=0), 0) / counts.sum()
    floor = np.quantile(variances[squares > 0], _VARIANCE_FLOOR_QUANTILE) if squares.any() else 0
    return _discriminant((means - centre) / (variances + floor + 1e-9), counts, means, centre)


def _discriminant(coefficients: NDArray, counts: NDArray, means: NDArray, centre: NDArray) -> Linear:
    midpoints = (coefficients * (means + centre)).sum(axis=1) / 2
    return Linear.of(coefficients, np.log(counts / counts.sum()) - midpoints)
