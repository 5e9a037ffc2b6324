"""Score all the linear learners of one weighted view together, so that a term costs one look-up."""

import numpy as np
from numpy.typing import NDArray

from stackspark.features.transforms import LEAST_SQUARED_LENGTH, Weighted
from stackspark.kernels import kernel
from stackspark.learners.scores import Linear, Scores, per_class
from stackspark.sparse import SparseRows, row_of

_BLOCK = 4  # the columns that are added up in one pass


class TermTable:
    """A term's row holds its squared weight, and then what it adds to each learner's margins."""

    def __init__(self, transform: Weighted, learners: dict[str, Linear]) -> None:
        self._learners, self._spans, start = learners, {}, 1
        for name, learner in learners.items():
            self._spans[name] = slice(start, start := start + len(learner.intercepts))
        table = np.zeros((1 + len(transform.weights), start + -start % _BLOCK), np.float32)
        table[1:, 0] = transform.weights**2
        for name, learner in learners.items():
            table[1:, self._spans[name]] = learner.weights * transform.weights[:, None]
        self._terms = table[1:]
        # Contrasts x (1 + terms), where the first is for an unknown term.
        self.evidence = {name: table[:, span].T for name, span in self._spans.items()}

    def scores(self, counts: SparseRows) -> dict[str, Scores]:
        """What each learner would say of `shaper.apply(counts)`."""
        sums = _sum_terms(counts, self._terms)
        sums /= np.sqrt(sums[:, :1] + LEAST_SQUARED_LENGTH)
        return {
            name: per_class(sums[:, self._spans[name]] + it.intercepts) for name, it in self._learners.items()
        }


@kernel
def _sum_terms(counts: SparseRows, table: NDArray[np.float32]) -> NDArray[np.float64]:
    sums = np.empty((len(counts.offsets) - 1, table.shape[1]))
    for row in range(len(sums)):
        for start in range(0, table.shape[1], _BLOCK):
            a = b = c = d = 0.0  # in registers, which the cells of an array would not be
            for column in row_of(counts, row)[0]:
                term = table[column, start:]
                a, b, c, d = a + term[0], b + term[1], c + term[2], d + term[3]
            sums[row, start : start + _BLOCK] = a, b, c, d
    return sums
