"""Name every word or character n-gram by a key: a hash of KEY_BITS bits, at the top of a 64-bit word.

The spare low bits let one word hold a key together with a row, a count or a column.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.text.tokens import MULTIPLIER, Tokens, extend_hash

KEY_BITS = 40
LOW_BITS = np.uint64(64 - KEY_BITS)
LOW_MASK = np.uint64((1 << 64 - KEY_BITS) - 1)
KEY_MASK = ~LOW_MASK
NO_KEY = np.uint64(0)


class Grams(NamedTuple):
    """For each position of each review in turn, one key per n-gram size; NO_KEY where it runs off the end."""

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


@kernel
def sequence_hashes(tokens: Tokens) -> NDArray[np.int64]:
    """One hash of each review's tokens, or of its visible characters if it has no token."""
    offsets = tokens.offsets
    result = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(result)):
        state = MULTIPLIER
        for token in tokens.hashes[offsets[row] : offsets[row + 1]]:
            state = extend_hash(state, token)
        if offsets[row] == offsets[row + 1]:
            for point in tokens.text[tokens.text_offsets[row] : tokens.text_offsets[row + 1]]:
                if point > ord(" "):
                    state = extend_hash(state, point)
        result[row] = state
    return result
