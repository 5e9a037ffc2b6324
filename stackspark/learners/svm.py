"""Support vector machines: linear, one class against the rest; or RBF, each pair of classes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, Linear, Scores, dense_input, per_class
from stackspark.settings.learners import SvmSettings
from stackspark.sparse import Matrix, SparseRows, row_of, to_dense
from stackspark.stored import stored

_DUAL_TOLERANCE = 0.1  # LIBLINEAR's default
_MAX_KERNEL_ROWS = 10_000  # their kernel matrix takes 800 MB


@stored("radial_machine")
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
    if settings.kernel == "rbf":
        return _fit_radial(dense_input(x, "an RBF svm"), y, settings)
    if isinstance(x, SparseRows):
        return _fit_on_terms(x, y, settings, seed)
    from sklearn.svm import LinearSVC

    model = LinearSVC(C=settings.cost, max_iter=settings.iterations, dual=False).fit(x, y)
    return Linear.of(model.coef_, model.intercept_)


def _fit_on_terms(x: SparseRows, y: Classes, settings: SvmSettings, seed: int) -> Linear:
    """LIBLINEAR's method, without the sorted copy of the rows that takes LinearSVC most of its time."""
    classes, random = int(y.max()) + 1, np.random.default_rng(seed)
    machines = []
    for label in [1] if classes == 2 else range(classes):
        signs = np.where(y == label, 1.0, -1.0)
        weights, duals = np.zeros(x.width + 1, np.float32), np.zeros(len(y))
        for _ in range(settings.iterations):
            if _sweep(x, random.permutation(len(y)), signs, settings.cost, duals, weights) <= _DUAL_TOLERANCE:
                break
        machines.append(weights)
    return Linear.of(np.array(machines)[:, :-1], np.array(machines)[:, -1])


@kernel
def _sweep(
    x: SparseRows, rows: NDArray, signs: NDArray, cost: float, duals: NDArray, weights: NDArray
) -> float:
    """Dual coordinate descent on the squared hinge (Hsieh et al. 2008). Returns the gradients' spread.

    The last weight is the intercept.
    """
    ridge, lowest, highest = 0.5 / cost, 0.0, 0.0
    for row in rows:
        columns, values = row_of(x, row)
        margin, squares = weights[-1], np.float32(1)
        for at in range(len(columns)):
            margin += values[at] * weights[columns[at]]
            squares += values[at] * values[at]
        gradient = signs[row] * margin - 1 + ridge * duals[row]
        if duals[row] > 0 or gradient < 0:
            lowest, highest = min(lowest, gradient), max(highest, gradient)
            change = max(-gradient / (squares + ridge), -duals[row])
            duals[row] += change
            step = np.float32(change * signs[row])
            weights[-1] += step
            for at in range(len(columns)):
                weights[columns[at]] += step * values[at]
    return highest - lowest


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
