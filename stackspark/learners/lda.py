"""Linear discriminant analysis, from statistics that add up across any number of batches."""

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Classes, Linear, dense_input, one_hot
from stackspark.settings.learners import LdaSettings
from stackspark.sparse import Matrix


def fit(x: Matrix, y: Classes, settings: LdaSettings, seed: int) -> Linear:
    classes = int(y.max()) + 1
    return solve(moments(x, y, classes), classes, settings)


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
    return Linear.of(coefficients, np.log(counts / n) - (coefficients * (means + centre)).sum(axis=1) / 2)
