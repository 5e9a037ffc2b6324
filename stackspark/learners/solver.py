"""Fit a linear SVM or a logistic regression on rows that are spread over many partitions.

Each partition fits its own rows, and their average is the start for L-BFGS, of which each step is one pass
over all the rows (Agarwal et al., JMLR 2014). An SVM has a short cut, since only the rows near its margin
affect it: where one task can hold those, it solves the problem there, and one pass proves the result.

The objectives are the ones that `svm.fit` and `logistic.fit` minimise. Weights are
(terms + the intercept) x outputs throughout.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import minimize

from stackspark.learners import svm
from stackspark.learners.scores import Classes, Examples, SumOverPartitions, log_softmax, one_hot, per_class
from stackspark.sparse import SparseRows, add_rows, concatenate, concatenate_scaled, multiply, take, to_sparse

type Weights = NDArray[np.floating]
# From margins, classes and their number: the loss, and its first and second derivatives by each margin.
type Loss = Callable[[NDArray, Classes, int], tuple[float, NDArray, NDArray]]

_WARM_SWEEPS = 4
_NEAR_MARGIN = 1.3  # a row with a wider margin at the start is unlikely to end inside the margin of 1
_MOST_TASKFULS_TO_SIFT = 2
_MOST_COST_FACTOR = 4
_HISTORY = 5  # the steps that L-BFGS remembers; each takes 16 bytes a weight
_FIRST_STEP = 0.3  # of a Newton step with the diagonal of the Hessian, which tends to overshoot


def squared_hinge(margins: NDArray, y: Classes, classes: int) -> tuple[float, NDArray, NDArray]:
    signs = svm.signs_of(y, classes)
    shortfalls = np.maximum(1 - signs * margins, 0)
    return (shortfalls**2).sum(), -2 * signs * shortfalls, 2.0 * (shortfalls > 0)


def log_loss(margins: NDArray, y: Classes, classes: int) -> tuple[float, NDArray, NDArray]:
    logs, truth, outputs = log_softmax(per_class(margins)), one_hot(y, classes), margins.shape[1]
    probabilities = np.exp(logs[:, -outputs:])
    return -(logs * truth).sum(), probabilities - truth[:, -outputs:], probabilities * (1 - probabilities)


class Objective(NamedTuple):
    """Half the squared length of the weights, plus `cost` times the loss summed over the rows."""

    loss: Loss
    cost: float
    classes: int
    penalises_intercept: bool


class Rows(NamedTuple):
    """The means to compute on the rows."""

    total: SumOverPartitions
    size: int
    partitions: int
    in_one_task: SumOverPartitions  # gives every row to one call
    taskfuls: float  # their bytes, as a multiple of what one task may hold
    column_scales: NDArray[np.float32] | None = None  # as in `Scales`, if the values follow from such


def solve(
    rows: Rows, objective: Objective, start: Weights | None, tolerance: float, iterations: int, seed: int
) -> tuple[Weights, bool]:
    """Minimise the objective, from `start` if there is one. Also returns whether that converged."""
    is_svm = objective.loss is squared_hinge
    fit = partial(_fit_svm, objective, rows.column_scales, tolerance, iterations, seed)
    if is_svm and rows.taskfuls <= 1:
        found = rows.in_one_task(fit)
        return found["weights"], found["converged"]
    if start is None:
        start = warm_start(rows, objective, seed)
    if is_svm and rows.taskfuls <= _MOST_TASKFULS_TO_SIFT:
        earlier, most_rows = np.ascontiguousarray(start, np.float32), rows.size / rows.taskfuls
        found = rows.in_one_task(lambda examples: fit(_near_margin(examples, objective, earlier, most_rows)))
        if 0 < found.get("rows", 0) < most_rows:
            start = np.ascontiguousarray(found["weights"])
            loss = rows.total(partial(_sum_loss, objective, start))["loss"]
            if np.vdot(start, start) / 2 + objective.cost * loss <= (1 + tolerance) * found["bound"]:
                return start, True
    return minimise(rows.total, objective, start, tolerance, iterations)


def warm_start(rows: Rows, objective: Objective, seed: int) -> Weights:
    """Average the SVMs of the partitions. Each has a higher cost, to make up for the rows that it lacks."""
    local = objective._replace(cost=objective.cost * min(rows.partitions, _MOST_COST_FACTOR))
    fit = partial(_fit_svm, local, rows.column_scales, 0, _WARM_SWEEPS, seed)

    def fit_partition(examples: Examples) -> dict[str, Any]:
        found = fit(examples)
        return found and {"weights": found["rows"] * found["weights"], "rows": found["rows"]}

    sums = rows.total(fit_partition)
    return sums["weights"] / sums["rows"]


def _fit_svm(
    objective: Objective,
    column_scales: NDArray[np.float32] | None,
    tolerance: float,
    sweeps: int,
    seed: int,
    examples: Examples,
) -> dict[str, Any]:
    """Hold all the examples in memory, and fit them. The result is empty if there are none."""
    chunks, classes = iter(examples), []

    def matrices(chunk: Any) -> Iterator[SparseRows]:
        for x, y in chain([chunk], chunks):
            classes.append(y)
            yield to_sparse(x)

    if not (first := next(chunks, None)):
        return {}
    if column_scales is None:
        x, scales = concatenate(matrices(first)), None
    else:
        x, scales = concatenate_scaled(matrices(first), column_scales)
    y = np.hstack(classes)
    found = svm.descend(x, y, objective.classes, objective.cost, tolerance, sweeps, seed, scales)
    return found._asdict() | {"rows": x.shape[0]}


def _near_margin(examples: Examples, objective: Objective, weights: Weights, most_rows: float) -> Examples:
    """The rows that are near some machine's margin, or within it. Stops once `most_rows` are found."""
    for x, y in examples:
        margins = svm.signs_of(y, objective.classes) * _margins(to_sparse(x), weights)
        near = np.flatnonzero(margins.min(axis=1) < _NEAR_MARGIN)
        yield take(x, near), y[near]
        if (most_rows := most_rows - len(near)) <= 0:
            return


def _margins(x: SparseRows, weights: Weights) -> NDArray:
    return multiply(x, weights[:-1]) + weights[-1]


def _sum_loss(objective: Objective, weights: Weights, examples: Examples) -> dict[str, Any]:
    return {
        "loss": sum(
            objective.loss(_margins(to_sparse(x), weights), y, objective.classes)[0] for x, y in examples
        )
    }


def minimise(
    total: SumOverPartitions, objective: Objective, start: Weights, tolerance: float, iterations: int
) -> tuple[Weights, bool]:
    """Run L-BFGS until two steps lower the objective by less than `tolerance` times its value.

    Returns the weights, and whether that happened within `iterations` steps.
    """
    penalties = np.ones((len(start), 1), np.float32)
    penalties[-1] = objective.penalises_intercept

    def evaluate(weights: Weights, with_curvature: bool = False) -> dict[str, Any]:
        sums = total(
            partial(sum_derivatives, objective, np.ascontiguousarray(weights, np.float32), with_curvature)
        )
        pull = penalties * weights
        value = float(np.vdot(pull, weights)) / 2 + objective.cost * sums["loss"]
        return sums | {"value": value, "gradient": pull + objective.cost * sums["slopes"]}

    start = start.astype(np.float64)
    first = evaluate(start, with_curvature=True)
    basis = _Basis.at(first, objective.cost)

    def value_and_gradient(position: NDArray) -> tuple[float, NDArray]:
        found = evaluate(start + basis.step(position)) if position.any() else first
        return found["value"], basis.gradient(found["gradient"])

    values = [first["value"]]

    def stop_once_flat(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        if len(values) > 2 and values[-3] - values[-1] < tolerance * values[-1]:
            raise StopIteration

    options = {"maxiter": iterations, "maxcor": _HISTORY, "gtol": 0, "ftol": 0}
    result = minimize(
        value_and_gradient,
        np.zeros(start.size),
        jac=True,
        method="L-BFGS-B",
        callback=stop_once_flat,
        options=options,
    )
    return start + basis.step(result.x), result.nit < iterations


class _Basis(NamedTuple):
    """Coordinates in which the objective curves about equally in every direction, so that few steps suffice.

    Each term is centred on its mean and scaled by its curvature, both taken at the start.
    """

    means: NDArray  # terms x outputs
    scales: NDArray  # (terms + the intercept) x outputs

    @classmethod
    def at(cls, sums: dict[str, Any], cost: float) -> _Basis:
        mass = sums["curvatures"][-1] + 1e-9
        means, spreads = sums["curvatures"][:-1] / mass, sums["squared_curvatures"].astype(np.float64)
        spreads[:-1] -= mass * means**2
        basis = cls(means, (1 + cost * np.maximum(spreads, 0)) ** -0.5)
        # SciPy's first step has length 1.
        length = _FIRST_STEP * np.linalg.norm(basis.gradient(sums["gradient"]))
        return cls(means, length * basis.scales)

    def step(self, position: NDArray) -> Weights:
        """The change in the weights that a position in these coordinates stands for."""
        step = position.reshape(self.scales.shape) * self.scales
        step[-1] -= np.einsum("to,to->o", self.means, step[:-1])
        return step

    def gradient(self, by_weights: Weights) -> NDArray:
        centred = by_weights.copy()
        centred[:-1] -= self.means * by_weights[-1]
        return (centred * self.scales).ravel()


def sum_derivatives(
    objective: Objective, weights: NDArray[np.float32], with_curvature: bool, examples: Examples
) -> dict[str, Any]:
    """One partition's loss and its gradient. With curvature, also the sums from which `_Basis` is made."""
    names = ["slopes", "curvatures", "squared_curvatures"] if with_curvature else ["slopes"]
    sums, loss = {name: np.zeros(weights.shape, np.float32) for name in names}, 0.0
    for matrix, y in examples:
        x = to_sparse(matrix)
        value, slopes, curvatures = objective.loss(_margins(x, weights), y, objective.classes)
        loss += value
        terms = [(x, slopes)]
        if with_curvature:
            terms += [(x, curvatures), (x._replace(values=x.values**2), curvatures)]
        for total, (rows, coefficients) in zip(sums.values(), terms, strict=True):
            add_rows(total[:-1], rows, np.ascontiguousarray(coefficients, np.float32))
            total[-1] += coefficients.sum(axis=0)
    return sums | {"loss": loss}
