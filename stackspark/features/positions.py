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
        running = np.zeros(length + 1)
        for contrast, evidence in enumerate(term_weights):
            total = 0.0
            for token in range(length):
                here = 0.0
                for size in range(tokens.shape[1]):
                    here += evidence[np.uint32(tokens[token, size] + 1)]
                total += here
                running[token + 1] = total
            out = result[:, row, contrast]
            for fifth in range(5):
                start, end = length * fifth // 5, length * (fifth + 1) // 5
                out[fifth] = (running[end] - running[start]) / np.sqrt(length + 1)
            windows = running[window:] - running[: length + 1 - window]
            out[5], out[6], out[7], out[8] = windows[0], windows[-1], windows.max(), windows.min()
    return result
