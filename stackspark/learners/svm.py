"""Support vector machines. A linear one takes each class against the rest, and an RBF one each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, Linear, Scores, dense_input, one_hot, per_class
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
    cost = settings.cost_for(len(y))
    if settings.kernel == "rbf":
        return _fit_radial(dense_input(x, "an RBF svm"), y, cost)
    if isinstance(x, SparseRows):
        weights = descend([(x, y)], int(y.max()) + 1, cost, settings.iterations, seed)
        return Linear.of(weights[:-1].T, weights[-1])
    from sklearn.svm import LinearSVC

    model = LinearSVC(C=cost, max_iter=settings.iterations, dual=False).fit(x, y)
    return Linear.of(model.coef_, model.intercept_)


def signs_of(y: Classes, classes: int) -> NDArray[np.float64]:
    """Rows x machines: 1 for a row of that machine's class, and else -1. Two classes need one machine."""
    return 2 * one_hot(y, classes)[:, int(classes == 2) :] - 1


def descend(
    blocks: Sequence[tuple[SparseRows, Classes]], classes: int, cost: float, sweeps: int, seed: int
) -> NDArray[np.float32]:
    """Fit one machine for each class against the rest. Returns (terms + the intercept) x machines.

    This is LIBLINEAR's method, without the sorted copy of the rows that takes LinearSVC most of its time.
    Each sweep visits the blocks in a random order, and the rows of each block likewise.
    """
    random, signs = np.random.default_rng(seed), [signs_of(y, classes).T.copy() for _, y in blocks]
    machines = np.zeros((len(signs[0]), blocks[0][0].width + 1), np.float32)
    for machine, weights in enumerate(machines):
        duals = [np.zeros(len(y)) for _, y in blocks]
        for _ in range(sweeps):
            gradients: list[float] = []
            for at in random.permutation(len(blocks)):
                order = random.permutation(len(duals[at]))
                gradients += _sweep(blocks[at][0], order, signs[at][machine], cost, duals[at], weights)
            if max(gradients) - min(gradients) <= _DUAL_TOLERANCE:
                break
    return machines.T


@kernel
def _sweep(
    x: SparseRows, rows: NDArray, signs: NDArray, cost: float, duals: NDArray, weights: NDArray
) -> tuple[float, float]:
    """One sweep of dual coordinate descent on the squared hinge (Hsieh et al. 2008).

    The last weight is the intercept. Returns the lowest and the highest gradient.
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
    return lowest, highest


def _fit_radial(rows: NDArray[np.float64], y: Classes, cost: float) -> RadialMachine:
    from sklearn.svm import SVC

    gamma = 1 / rows.shape[1]
    if len(rows) <= _MAX_KERNEL_ROWS:  # one matrix product is many times faster than LIBSVM's row by row
        model = SVC(C=cost, kernel="precomputed", cache_size=16)
        model.fit(_radial_kernel(rows, rows, gamma), y)
    else:
        model = SVC(C=cost, gamma=gamma).fit(rows, y)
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
