"""Linear discriminant analysis, from statistics that add up across any number of batches.

Weighted terms are too many for a covariance matrix, so on those it keeps only the variances.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, Linear, dense_input, one_hot
from stackspark.settings.learners import LdaSettings
from stackspark.sparse import Matrix, SparseRows, row_of

_VARIANCE_FLOOR_QUANTILE = 0.99  # added to every term's variance, or the rarest would weigh the most

Total = Callable[[Callable[..., NDArray]], NDArray]  # sums a statistic of (x, y) over the training rows


def fit(x: Matrix, y: Classes, settings: LdaSettings, seed: int) -> Linear:
    return fit_from(lambda statistic: statistic(x, y), int(y.max()) + 1, isinstance(x, SparseRows), settings)


def fit_from(total: Total, classes: int, is_sparse: bool, settings: LdaSettings) -> Linear:
    if is_sparse and settings.features == "weighted":
        return _solve_diagonal(total(partial(_term_moments, classes=classes)))
    return solve(total(partial(moments, classes=classes)), classes, settings)


def moments(x: Matrix, y: Classes, classes: int) -> NDArray[np.float64]:
    """The cross-products of class indicators and features: counts, class sums and second moments in one."""
    columns = np.hstack([one_hot(y, classes), dense_input(x, "lda")])
    return columns.T @ columns


def solve(moments: NDArray[np.float64], classes: int, settings: LdaSettings) -> Linear:
    counts, sums = moments.diagonal()[:classes], moments[:classes, classes:]
    products, n = moments[classes:, classes:], counts.sum()
    means, centre = sums / counts[:, None], sums.sum(axis=0) / n
    pooled = (products - sums.T @ means) / max(n - classes, 1)
    variances = products.diagonal() / n - centre**2
    covariance = (1 - settings.shrinkage) * pooled + settings.shrinkage * np.diag(variances)
    # The pseudo-inverse ignores constant and collinear features.
    coefficients = (means - centre) @ np.linalg.pinv(covariance, 1e-10, hermitian=True)
    return _discriminant(coefficients, counts, means, centre)


@kernel
def _term_moments(x: SparseRows, y: Classes, classes: int) -> NDArray[np.float64]:
    """Terms x (each class's sum, the sum of squares). A last row counts each class's rows."""
    sums = np.zeros((x.width + 1, classes + 1))
    for row in range(len(y)):
        columns, values = row_of(x, row)
        sums[-1, y[row]] += 1
        for at in range(len(columns)):
            sums[columns[at], np.uint64(y[row])] += values[at]
            sums[columns[at], np.uint64(classes)] += values[at] ** 2
    return sums


def _solve_diagonal(moments: NDArray[np.float64]) -> Linear:
    counts, sums, squares = moments[-1, :-1], moments[:-1, :-1].T.copy(), moments[:-1, -1]
    means, centre = sums / counts[:, None], sums.sum(axis=0) / counts.sum()
    variances = np.maximum(squares - (sums * means).sum(axis=0), 0) / counts.sum()
    floor = np.quantile(variances[squares > 0], _VARIANCE_FLOOR_QUANTILE) if squares.any() else 0
    return _discriminant((means - centre) / (variances + floor + 1e-9), counts, means, centre)


def _discriminant(coefficients: NDArray, counts: NDArray, means: NDArray, centre: NDArray) -> Linear:
    midpoints = (coefficients * (means + centre)).sum(axis=1) / 2
    return Linear.of(coefficients, np.log(counts / counts.sum()) - midpoints)
