"""Support vector machines: linear, one class against the rest; or RBF, each pair of classes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Classes, Linear, Scores, dense_input, per_class
from stackspark.settings.learners import SvmSettings
from stackspark.sparse import Matrix, SparseRows, to_dense, to_scipy
from stackspark.stored import stored

_DUAL_TOLERANCE = 0.1  # LIBLINEAR's own default; scikit-learn's is a thousand times tighter, for no gain
_MAX_KERNEL_ROWS = 10_000  # their kernel matrix takes 800 MB


@stored
@dataclass(frozen=True)
class RadialMachine:
    support: NDArray[np.float64]
    gamma: float
    weights: NDArray[np.float64]  # support vectors x pairs; a positive margin favours a pair's second class
    intercepts: NDArray[np.float64]
    pairs: NDArray[np.float64]  # pairs x classes: -1 at the first class, and 1 at the second

    def scores(self, x: Matrix) -> Scores:
        rows = np.asarray(to_dense(x), np.float64)
        margins = _radial_kernel(rows, self.support, self.gamma) @ self.weights + self.intercepts
        if margins.shape[1] == 1:
            return per_class(margins)
        # Wins decide; margins only break ties.
        return np.sign(margins) @ self.pairs + np.tanh(margins @ self.pairs) / 2


def fit(x: Matrix, y: Classes, settings: SvmSettings, seed: int) -> Linear | RadialMachine:
    from sklearn.svm import LinearSVC

    if settings.kernel == "rbf":
        return _fit_radial(dense_input(x, "an RBF svm"), y, settings)
    # The dual solver is the fast one on terms, and the primal on a few dense columns.
    solver = {"dual": True, "tol": _DUAL_TOLERANCE} if isinstance(x, SparseRows) else {"dual": False}
    model = LinearSVC(C=settings.cost, max_iter=settings.iterations, random_state=seed, **solver)
    model.fit(to_scipy(x), y)
    return Linear.of(model.coef_, model.intercept_)


def _fit_radial(rows: NDArray[np.float64], y: Classes, settings: SvmSettings) -> RadialMachine:
    from sklearn.svm import SVC

    gamma = 1 / rows.shape[1]
    if len(rows) <= _MAX_KERNEL_ROWS:  # one matrix product is many times faster than LIBSVM's row by row
        model = SVC(C=settings.cost, kernel="precomputed", cache_size=16)
        model.fit(_radial_kernel(rows, rows, gamma), y)
    else:
        model = SVC(C=settings.cost, gamma=gamma).fit(rows, y)
    support_class, identity = y[model.support_], np.eye(len(model.classes_))
    pairs = list(combinations(model.classes_, 2))
    weights = np.column_stack(
        [
            model.dual_coef_[second - 1] * (support_class == first)
            + model.dual_coef_[first] * (support_class == second)
            for first, second in pairs
        ]
    )
    sign = 1 if len(pairs) == 1 else -1  # with more than two classes, LIBSVM favours a pair's first
    signs = np.array([identity[second] - identity[first] for first, second in pairs])
    return RadialMachine(rows[model.support_], gamma, sign * weights, sign * model.intercept_, signs)


def _radial_kernel(rows: NDArray, others: NDArray, gamma: float) -> NDArray[np.float64]:
    """exp(-gamma x squared distance), in place, since the result may be large."""
    exponents = (2 * gamma * rows) @ others.T
    exponents -= gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
    exponents -= gamma * np.einsum("ij,ij->i", others, others)
    return np.exp(exponents, out=exponents)
