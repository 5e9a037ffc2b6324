"""Support vector machines. A linear one takes each class against the rest, and an RBF one each pair."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.svm import SVC, LinearSVC

from stackspark.kernels import kernel, prefetch
from stackspark.learners.scores import Classes, Linear, Scores, dense_input, one_hot, per_class
from stackspark.settings.learners import SvmSettings
from stackspark.sparse import Matrix, Scales, SparseRows, row_of, to_dense
from stackspark.stored import stored

_MAX_KERNEL_ROWS = 10_000  # their kernel matrix takes 800 MB
_SWEEPS_BEFORE_SHRINKING, _SHRINKING_SLACK = 2, 0.25  # a row this far beyond the margin is then set aside
_PREFETCHED_ENTRIES, _ENTRIES_A_CACHE_LINE = 128, 16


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
        weights = descend(x, y, int(y.max()) + 1, cost, settings.tolerance, settings.iterations, seed).weights
        return Linear.of(weights[:-1].T, weights[-1])
    model = LinearSVC(C=cost, max_iter=settings.iterations, dual=False).fit(x, y)
    return Linear.of(model.coef_, model.intercept_)


def signs_of(y: Classes, classes: int) -> NDArray[np.float64]:
    """Rows x machines: 1 for a row of that machine's class, and else -1. Two classes need one machine."""
    return 2 * one_hot(y, classes)[:, int(classes == 2) :] - 1


class Descent(NamedTuple):
    weights: NDArray[np.float32]  # (terms + the intercept) x machines
    bound: float  # the dual's value: no weights have a lower objective on these rows, or on more rows
    converged: bool


def descend(
    x: SparseRows,
    y: Classes,
    classes: int,
    cost: float,
    tolerance: float,
    sweeps: int,
    seed: int,
    scales: Scales | None = None,
) -> Descent:
    """Fit one machine for each class against the rest, until each is within `tolerance` of its optimum.

    This is LIBLINEAR's method, without the sorted copy of the rows that takes LinearSVC most of its time.
    Any `scales` stand in for the values of `x`.
    """
    random = np.random.default_rng(seed)
    machines = [
        _descend_machine(x, scales, signs, cost, tolerance, sweeps, random)
        for signs in signs_of(y, classes).T.copy()
    ]
    weights, bounds, converged = zip(*machines, strict=True)
    return Descent(np.array(weights).T, sum(bounds), all(converged))


def _descend_machine(
    x: SparseRows,
    scales: Scales | None,
    signs: NDArray,
    cost: float,
    tolerance: float,
    sweeps: int,
    random: np.random.Generator,
) -> Descent:
    """Most sweeps skip the rows that lie far beyond the margin, but only a sweep of all rows ends the fit."""
    weights, (duals, shortfalls) = np.zeros(x.width + 1, np.float32), np.zeros((2, len(signs)))
    if scales:  # A term's weight and scale lie side by side, so that reading both costs one cache miss.
        weights, column_scales = np.column_stack([weights, np.pad(scales.columns, (0, 1))]).T
        scales = scales._replace(columns=column_scales)
    active = every_row = np.arange(len(signs))
    for sweep in range(1, sweeps + 1):
        gap = _sweep(x, scales, random.permutation(active), signs, cost, duals, shortfalls, weights)
        bound = float(duals.sum() - duals @ duals / (4 * cost) - weights @ weights / 2)
        if gap <= tolerance * bound:
            if len(active) == len(every_row):
                return Descent(weights, bound, True)
            active = every_row
        elif sweep >= _SWEEPS_BEFORE_SHRINKING:
            active = np.flatnonzero((duals > 0) | (shortfalls > -_SHRINKING_SLACK))
    return Descent(weights, bound, False)


@kernel
def _sweep(
    x: SparseRows,
    scales: Scales | None,
    rows: NDArray,
    signs: NDArray,
    cost: float,
    duals: NDArray,
    shortfalls: NDArray,
    weights: NDArray,
) -> float:
    """One sweep of dual coordinate descent on the squared hinge (Hsieh et al. 2008).

    The last weight is the intercept. Returns the duality gap, summed over the rows as each was met.
    """
    ridge, gap, scaled = 0.5 / cost, 0.0, np.empty(x.width, np.float32)
    for turn, row in enumerate(rows):
        # The order is random, so the processor cannot guess which memory comes next.
        soon, later = rows[min(turn + 2, len(rows) - 1)], rows[min(turn + 6, len(rows) - 1)]
        prefetch(x.offsets, later)
        prefetch(signs, later)
        prefetch(duals, later)
        start = x.offsets[soon]
        for at in range(start, min(x.offsets[soon + 1], start + _PREFETCHED_ENTRIES), _ENTRIES_A_CACHE_LINE):
            prefetch(x.columns, at)
            if scales is None:
                prefetch(x.values, at)

        columns, values = row_of(x, row)
        if scales is not None:
            values, row_scale = scaled, scales.rows[row]
            for at in range(len(columns)):
                values[at] = row_scale * scales.columns[columns[at]]
        margin, squares = weights[-1], np.float32(1)
        for at in range(len(columns)):
            margin += values[at] * weights[columns[at]]
            squares += values[at] * values[at]
        shortfall = shortfalls[row] = 1 - signs[row] * margin
        gradient = ridge * duals[row] - shortfall
        gap += cost * max(shortfall, 0) ** 2 + duals[row] * (ridge * duals[row] / 2 - shortfall)
        if duals[row] > 0 or gradient < 0:
            change = max(-gradient / (squares + ridge), -duals[row])
            duals[row] += change
            step = np.float32(change * signs[row])
            weights[-1] += step
            for at in range(len(columns)):
                weights[columns[at]] += step * values[at]
    return gap


def _fit_radial(rows: NDArray[np.float64], y: Classes, cost: float) -> RadialMachine:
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
