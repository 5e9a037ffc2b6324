"""Give every word or character n-gram a key, which is a hash in the top KEY_BITS bits of a uint64.

The spare low bits let one number hold a key together with a row, a count or a column.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.text.tokens import MULTIPLIER, extend_hash

KEY_BITS = 40
LOW_BITS = np.uint64(64 - KEY_BITS)
LOW_MASK = np.uint64((1 << 64 - KEY_BITS) - 1)
KEY_MASK = ~LOW_MASK
NO_KEY = np.uint64(0)


class Grams(NamedTuple):
    """The n-grams of a batch. `offsets` bounds each review's keys.

    Each position in a review has one key for each n-gram size, or NO_KEY where the review ends too soon.
    """

    keys: NDArray[np.uint64]
    offsets: NDArray[np.int64]


def ngrams(items: NDArray, offsets: NDArray[np.int64], sizes: tuple[int, int]) -> Grams:
    """The n-grams of `items`, which are token hashes or code points."""
    shortest, longest = sizes
    return Grams(_keys(items, offsets, shortest, longest), offsets * (longest - shortest + 1))


@kernel
def _keys(items: NDArray, offsets: NDArray, shortest: int, longest: int) -> NDArray[np.uint64]:
    keys = np.zeros((len(items), longest - shortest + 1), np.uint64)
    for row in range(len(offsets) - 1):
        review = items[offsets[row] : offsets[row + 1]]
        states = np.full(len(review), MULTIPLIER)
        for size in range(1, min(longest, len(review)) + 1):
            last_items = review[size - 1 :]
            for at in range(len(last_items)):
                states[at] = extend_hash(states[at], last_items[at])
            if size >= shortest:
                out = keys[offsets[row] :, size - shortest]
                for at in range(len(last_items)):
                    out[at] = states[at] * MULTIPLIER & KEY_MASK
    return keys.ravel()
