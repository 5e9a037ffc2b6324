"""k nearest neighbours by Euclidean distance. Rows tied with the k-th all vote, as in R."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, Scores, dense_input, vote_scores
from stackspark.settings.learners import KnnSettings
from stackspark.sparse import Matrix, SparseRows, row_of, to_sparse
from stackspark.stored import stored


@stored("neighbours")
@dataclass(frozen=True)
class Neighbours:
    exemplars: NDArray[np.float32]  # features x rows
    half_norms: NDArray[np.float32]
    classes: Classes
    k: int

    def scores(self, x: Matrix) -> Scores:
        return vote_scores(_votes(to_sparse(x), self.exemplars, self.half_norms, self.classes, self.k))


def fit(x: Matrix, y: Classes, settings: KnnSettings, seed: int) -> Neighbours:
    rows = dense_input(x, "knn")
    half_norms = (rows**2).sum(axis=1) / 2
    # In a small sample, k neighbours would be most of the rows, and every vote would be the same.
    k = min(settings.neighbours, int(np.sqrt(len(y))))
    return Neighbours(np.ascontiguousarray(rows.T, np.float32), half_norms.astype(np.float32), y, k)


# Not a matrix product: BLAS rounds by batch size, and a review's neighbours must not depend on its batch.
@kernel
def _votes(x: SparseRows, exemplars: NDArray, half_norms: NDArray, classes: NDArray, k: int) -> NDArray:
    votes = np.zeros((len(x.offsets) - 1, classes.max() + 1))
    for row in range(len(votes)):
        distances = half_norms.copy()  # the row's own norm is left out, as it cannot change the order
        columns, values = row_of(x, row)
        for at in range(len(columns)):
            feature, value = exemplars[columns[at]], values[at]
            for other in range(len(distances)):
                distances[other] -= value * feature[other]
        near = _at_least_nearest(distances, k)
        reach = np.partition(distances[near], k - 1)[k - 1]
        for other in near:
            votes[row, classes[other]] += distances[other] <= reach
    return votes


@kernel
def _at_least_nearest(distances: NDArray[np.float32], k: int) -> NDArray[np.uint32]:
    """Return a short list of rows that includes the k nearest.

    The distances are dealt into 2k groups. At least k rows are as near as the k-th smallest group minimum.
    """
    minima = distances[: 2 * k].copy()
    for start in range(len(minima), len(distances), len(minima)):
        group = distances[start : start + len(minima)]
        for at in range(len(group)):
            minima[at] = min(minima[at], group[at])
    bound = np.partition(minima, k - 1)[k - 1]
    near, size = np.empty(len(distances), np.uint32), np.uint32(0)
    for other in range(len(distances)):
        near[size] = other
        size += np.uint32(distances[other] <= bound)
    return near[:size]
