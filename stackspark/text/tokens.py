"""Split a batch of reviews into hashed tokens."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.text.characters import ALONE, APOSTROPHE, LETTER, MARK, SEPARATOR, code_points

# Saved vocabularies hold these hashes, so the constants are part of the model format.
_SEED = np.uint64(0xCBF29CE484222325)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Tokens(NamedTuple):
    """Review `r` is `text[text_offsets[r]:text_offsets[r + 1]]`, and `offsets` bounds its tokens."""

    text: NDArray[np.uint32]
    text_offsets: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    offsets: NDArray[np.int64]


def split(texts: Sequence[str], kinds: NDArray[np.uint8]) -> Tokens:
    """Tokenise cleaned texts."""
    text, text_offsets = code_points("".join(texts)), _offsets(map(len, texts))
    return Tokens(text, text_offsets, *_split(text, text_offsets, kinds))


def adopt(reviews: Sequence[Sequence[str]]) -> Tokens:
    """Take tokens that something else made, as they are. The text is those tokens, spaced."""
    words = [word for review in reviews for word in review]
    text = code_points(" ".join([*words, ""]))
    bounds = _offsets(len(word) + 1 for word in words)
    starts, ends, offsets = bounds[:-1], bounds[1:] - 1, _offsets(map(len, reviews))
    return Tokens(text, bounds[offsets], _hash_spans(text, starts, ends), starts, ends, offsets)


def _offsets(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(accumulate(lengths, initial=0), np.int64)


@kernel
def extend_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * MULTIPLIER
    return (mixed << np.uint64(29)) | (mixed >> np.uint64(35))


@kernel
def _hash_spans(text: NDArray, starts: NDArray, ends: NDArray) -> NDArray[np.uint64]:
    hashes = np.empty(len(starts), np.uint64)
    for token in range(len(starts)):
        state = _SEED
        for point in text[starts[token] : ends[token]]:
            state = extend_hash(state, point)
        hashes[token] = state
    return hashes


@kernel
def _split(text: NDArray, text_offsets: NDArray, kinds: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    hashes = np.empty(len(text) + 1, np.uint64)
    starts, ends = np.empty(len(text) + 1, np.int64), np.empty(len(text) + 1, np.int64)
    offsets = np.zeros(len(text_offsets), np.int64)
    count, state, start = np.uint64(0), _SEED, 0
    # Every step writes the open token, and only a token's end moves on. That leaves no branch on
    # word length, which the processor would mispredict at every word.
    for row in range(len(text_offsets) - 1):
        first, last = text_offsets[row], text_offsets[row + 1]
        previous = SEPARATOR
        for at in range(first, last):
            point = text[np.uint64(at)]
            kind = int(kinds[point])
            if kind == APOSTROPHE:
                inside = previous == LETTER and at + 1 < last and kinds[text[at + 1]] == LETTER
                kind, point = (LETTER if inside else SEPARATOR), np.uint32(ord("'"))
            elif kind == MARK:
                kind = LETTER if previous == LETTER else SEPARATOR
            continues = (kind == LETTER) & (previous == LETTER)
            hashes[count], starts[count], ends[count] = state, start, at
            count += np.uint64((previous != SEPARATOR) & (not continues))
            keep = -int(continues)  # all ones, or zero
            state = extend_hash(_SEED ^ ((state ^ _SEED) & np.uint64(keep)), point)
            start = at ^ ((start ^ at) & keep)
            previous = kind
        hashes[count], starts[count], ends[count] = state, start, last
        count += np.uint64(previous in (LETTER, ALONE))
        offsets[row + 1] = count
    return hashes[:count], starts[:count], ends[:count], offsets
