"""Score all the linear learners of one weighted view together, so that a term costs one look-up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.features.transforms import LEAST_SQUARED_LENGTH, Weighted
from stackspark.kernels import kernel, prefetch
from stackspark.learners.scores import Linear, Scores, per_class
from stackspark.sparse import SparseRows, row_of

_LOOK_AHEAD = 32  # terms
_BLOCK = 4  # the number of columns that are added up in one pass


class TermSums(NamedTuple):
    """What one pass over a batch's terms finds.

    A term is known if it has a weight and, where terms are hashed, its column holds more than collisions.
    """

    scores: dict[str, Scores]  # by learner
    known_squares: NDArray[np.float64]  # each row's sum of the squared weights of its known terms
    known_counts: NDArray[np.float64]  # how many times known terms occur in each row


class TermTable:
    """A table with a row for each term: its squared weight, then what it adds to each learner's margins.

    The squared weight is negated for a term that is not recognised, which saves a second look-up.
    """

    def __init__(self, transform: Weighted, learners: dict[str, Linear]) -> None:
        self._learners, self._spans, start = learners, {}, 1
        for name, learner in learners.items():
            self._spans[name] = slice(start, start := start + len(learner.intercepts))
        table = np.zeros((1 + len(transform.weights), start + -start % _BLOCK), np.float32)
        signs = 1 if transform.recognised is None else np.where(transform.recognised, 1, -1)
        table[1:, 0] = signs * transform.weights**2
        for name, learner in learners.items():
            table[1:, self._spans[name]] = learner.weights * transform.weights[:, None]
        self._terms = table[1:]
        # By learner, contrasts x (1 + terms). The first column is zero, and stands for an unknown term.
        self.evidence = {name: table[:, span].T for name, span in self._spans.items()}

    def scores(self, counts: SparseRows) -> dict[str, Scores]:
        """Each learner's scores for the weighted rows at unit length, without building that matrix.

        The transform's damping is left out. It helps in training, where it keeps short rows from dominating,
        but in scoring it would make a review of one telling word look doubtful.
        """
        return self.sums(counts).scores

    def sums(self, counts: SparseRows) -> TermSums:
        sums, known = _sum_terms(counts, self._terms)
        margins = sums / np.sqrt(sums[:, :1] + LEAST_SQUARED_LENGTH)
        scores = {
            name: per_class(margins[:, self._spans[name]] + learner.intercepts)
            for name, learner in self._learners.items()
        }
        return TermSums(scores, *known)


@kernel
def _sum_terms(counts: SparseRows, table: NDArray[np.float32]) -> tuple[NDArray, NDArray]:
    rows, cells = len(counts.offsets) - 1, table.ravel()
    sums, known = np.empty((rows, table.shape[1])), np.empty((2, rows))
    for row in range(rows):
        columns, values = row_of(counts, row)
        ahead, stride = counts.columns[counts.offsets[row] + _LOOK_AHEAD :], table.shape[1]
        for start in range(0, table.shape[1], _BLOCK):
            a = b = c = d = squares = count = 0.0  # These stay in registers, unlike the cells of an array.
            for at in range(len(columns)):
                if at < len(ahead):  # the table is larger than the cache
                    prefetch(cells, ahead[at] * stride + start)
                term = table[columns[at], start:]
                a, b, c, d = a + term[0], b + term[1], c + term[2], d + term[3]
                squares += max(term[0], 0.0)
                count += values[at] * (term[0] > 0)
            sums[row, start : start + _BLOCK] = a, b, c, d
            if start == 0:
                known[0, row], known[1, row] = squares, count
                sums[row, 0] = 2 * squares - a  # the sum without the signs
    return sums, known
