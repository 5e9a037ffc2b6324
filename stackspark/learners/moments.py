"""Class sums, which add up across any number of partitions. nb and lda need nothing else."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel, prefetch
from stackspark.learners.scores import Classes, Examples, dense_input, one_hot
from stackspark.sparse import SparseRows, row_of, to_sparse


def term_moments(examples: Examples, classes: int) -> dict[str, Any]:
    """Return `rows` by class, the `sums` of classes x terms, and each term's sum of `squares`."""
    totals, rows = None, np.zeros(classes)
    for x, y in examples:
        totals = np.zeros((x.shape[1], classes + 1)) if totals is None else totals
        _add_term_moments(totals, to_sparse(x), y)
        rows += np.bincount(y, minlength=classes)
    if totals is None:
        return {}
    by_term = np.ascontiguousarray(totals.T, np.float32)  # half as much to send
    return {"rows": rows, "sums": by_term[:-1], "squares": by_term[-1]}


def cross_products(examples: Examples, classes: int) -> dict[str, Any]:
    """Return the `products` of class indicators and features: counts, class sums and second moments."""
    columns = (np.hstack([one_hot(y, classes), dense_input(x, "lda")]) for x, y in examples)
    return {"products": sum(batch.T @ batch for batch in columns)}


@kernel
def _add_term_moments(totals: NDArray[np.float64], x: SparseRows, y: Classes) -> None:
    """A term's sums lie side by side, so that updating them costs one cache miss."""
    last, cells = np.uint64(totals.shape[1] - 1), totals.ravel()
    for row in range(len(y)):
        columns, values = row_of(x, row)
        for column in columns:
            prefetch(cells, column * np.uint64(totals.shape[1]))
        for at in range(len(columns)):
            totals[columns[at], np.uint64(y[row])] += values[at]
            totals[columns[at], last] += values[at] ** 2
