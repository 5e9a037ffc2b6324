"""Where in a review a linear learner's evidence falls. A verdict tends to come last, and a plot first."""

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.text.vectoriser import OrderedTerms

PLACES = ("fifth1", "fifth2", "fifth3", "fifth4", "fifth5", "opening", "closing", "highest", "lowest")
_WINDOW = 15  # tokens


@kernel
def evidence_by_place(order: OrderedTerms, term_weights: NDArray[np.float32]) -> NDArray[np.float64]:
    """Sum the weights of the n-grams in each of PLACES. The result is PLACES x rows x contrasts.

    `term_weights` is contrasts x (1 + terms). Its first column is zero, and stands for an unknown term.
    """
    result = np.zeros((len(PLACES), len(order.offsets) - 1, len(term_weights)))
    for row in range(len(order.offsets) - 1):
        tokens = order.columns[order.offsets[row] : order.offsets[row + 1]]
        length, window = len(tokens), min(_WINDOW, len(tokens))
        terms, sizes = tokens.ravel(), tokens.shape[1]
        running, weights = np.zeros(length + 1), np.empty(len(terms), np.float32)
        for contrast, evidence in enumerate(term_weights):
            for at in range(len(terms)):  # Alone in a loop, these reads overlap.
                weights[at] = evidence[np.uint32(terms[at] + 1)]
            total = 0.0
            for token in range(length):
                here = 0.0
                for size in range(sizes):
                    here += weights[np.uint64(token * sizes + size)]
                total += here
                running[token + 1] = total
            out = result[:, row, contrast]
            for fifth in range(5):
                start, end = length * fifth // 5, length * (fifth + 1) // 5
                out[fifth] = (running[end] - running[start]) / np.sqrt(length + 1)
            highest = lowest = running[window]
            for start in range(length + 1 - window):
                here = running[np.uint64(start + window)] - running[start]
                highest, lowest = max(highest, here), min(lowest, here)
            opening, closing = running[window], total - running[length - window]
            out[5], out[6], out[7], out[8] = opening, closing, highest, lowest
    return result
