"""Give every n-gram and every pair of words a key, which is a hash in the top KEY_BITS bits of a uint64.

The spare low bits let one number hold a key together with a row, a count or a column.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.text.tokens import MULTIPLIER, character_widths, extend_hash

KEY_BITS = 40
LOW_BITS = np.uint64(64 - KEY_BITS)
LOW_MASK = np.uint64((1 << 64 - KEY_BITS) - 1)
KEY_MASK = ~LOW_MASK
NO_KEY = np.uint64(0)

_FRAGMENT_WIDTH = 5
_FIRST_WIDE = 0x1100  # no earlier code point has a width above 1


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


def pairs(hashes: NDArray[np.uint64], offsets: NDArray[np.int64], window: int) -> Grams:
    """Each token with each of the next `window`. A pair is the same term however far apart its words are."""
    return Grams(_pair_keys(hashes, offsets, window), offsets * window)


def fragments(text: NDArray[np.uint32], offsets: NDArray[np.int64]) -> Grams:
    """Character n-grams whose length suits the script, even within a review that mixes scripts.

    Each is the shortest run that says as much as five letters, such as three Chinese characters.
    """
    keys, widths = _keys(text, offsets, _FRAGMENT_WIDTH, _FRAGMENT_WIDTH), character_widths()
    _shorten_wide_runs(keys, text, offsets, widths)
    return Grams(keys, offsets)


@kernel
def _shorten_wide_runs(keys: NDArray, text: NDArray, offsets: NDArray, widths: NDArray) -> None:
    for row in range(len(offsets) - 1):
        review = text[offsets[row] : offsets[row + 1]]
        if not len(review) or review.max() < _FIRST_WIDE:  # most reviews need nothing more
            continue
        for start in range(len(review)):
            state, width = MULTIPLIER, 0
            for point in review[start : start + _FRAGMENT_WIDTH]:
                state, width = extend_hash(state, point), width + widths[point]
                if width >= _FRAGMENT_WIDTH:
                    keys[offsets[row] + start] = state * MULTIPLIER & KEY_MASK
                    break


@kernel
def _pair_keys(hashes: NDArray, offsets: NDArray, window: int) -> NDArray[np.uint64]:
    keys = np.zeros((len(hashes), window), np.uint64)
    for row in range(len(offsets) - 1):
        review, out = hashes[offsets[row] : offsets[row + 1]], keys[offsets[row] :]
        for at in range(len(review)):
            state, following = extend_hash(MULTIPLIER, review[at]), review[at + 1 : at + 1 + window]
            for gap in range(len(following)):
                out[at, gap] = extend_hash(state, following[gap]) * MULTIPLIER & KEY_MASK
    return keys.ravel()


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
