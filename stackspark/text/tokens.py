"""Split a batch of reviews into tokens, each of which is known by a 64-bit hash."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.sparse import offsets_of
from stackspark.text.cleaning import Cleaner

# The kinds of character. One that is ALONE is a token by itself.
SEPARATOR, LETTER, APOSTROPHE, MARK, ALONE = range(5)

# Saved vocabularies hold these hashes, so the constants are part of the model format.
_SEED = np.uint64(0xCBF29CE484222325)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_LAST_ASSIGNED_PLANE_END = 0x40000
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


class Tokens(NamedTuple):
    """The tokens of a batch of reviews.

    Review `r` has the code points `text[text_offsets[r]:text_offsets[r + 1]]`, and the tokens from
    `offsets[r]` to `offsets[r + 1]`. Token `t` is `text[starts[t]:ends[t]]`.
    """

    text: NDArray[np.uint32]
    text_offsets: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def only(self, reviews: NDArray[np.bool_]) -> Tokens:
        """The same batch, with every review left empty that `reviews` does not mark."""
        lengths, counts = np.diff(self.text_offsets), np.diff(self.offsets)
        text_offsets, is_kept = offsets_of(lengths * reviews), reviews.repeat(counts)
        shifts = (self.text_offsets - text_offsets)[:-1].repeat(counts * reviews)
        texts = (
            self.text[self.text_offsets[row] : self.text_offsets[row + 1]] for row in reviews.nonzero()[0]
        )
        return Tokens(
            np.concatenate([self.text[:0], *texts]),
            text_offsets,
            self.hashes[is_kept],
            self.starts[is_kept] - shifts,
            self.ends[is_kept] - shifts,
            offsets_of(counts * reviews),
        )


@cache
def character_kinds(digits: bool, punctuation: str, syllables: bool = False) -> NDArray[np.uint8]:
    """The kind of every code point. Emoji, and characters of scripts with no spaces, stand alone.

    With `syllables`, so do those of Korean, whose words take so many endings that few of them recur.
    """
    alone = _UNSPACED_SCRIPTS + r"\p{Hangul}" * syllables
    rules = [  # a later rule wins
        (r"[\p{L}\p{N}]+" if digits else r"\p{L}+", LETTER),
        (rf"[{alone}\p{{Extended_Pictographic}}\u2606]+", ALONE),
        (r"[\p{M}\u00ad\u200c\u200d]+", MARK),
        (r"[\ufe00-\ufe0f]+", SEPARATOR),  # these only choose how an emoji is drawn
        (r"['`]", APOSTROPHE),
    ]
    kinds = _by_code_point(rules, SEPARATOR)
    kinds[code_points(punctuation)] = ALONE
    return kinds


@cache
def character_widths() -> NDArray[np.uint8]:
    """How many letters of an alphabet each code point counts for in a character n-gram."""
    return _by_code_point([(r"[\p{Han}\p{Hangul}]+", 2)], 1)


def _by_code_point(rules: Sequence[tuple[str, int]], default: int) -> NDArray[np.uint8]:
    characters = spell(np.arange(_LAST_ASSIGNED_PLANE_END, dtype=np.uint32))
    values = np.full(0x110000, default, np.uint8)
    for pattern, value in rules:
        for run in regex.finditer(pattern, characters):
            values[run.start() : run.end()] = value
    return values


def code_points(text: str) -> NDArray[np.uint32]:
    """Return the characters of `text` as numbers."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def spell(points: NDArray[np.uint32]) -> str:
    """Undo `code_points`."""
    return points.tobytes().decode("utf-32-le", "surrogatepass")


def split(texts: Sequence[str], cleaner: Cleaner, kinds: NDArray[np.uint8]) -> Tokens:
    """Clean and tokenise `texts`. `kinds` is from `character_kinds`."""
    text, text_offsets = _cleaned(texts, cleaner)
    return Tokens(text, text_offsets, *_split(text, text_offsets, kinds))


def adopt(reviews: Sequence[Sequence[str]]) -> Tokens:
    """Take tokens that something else made, as they are. The text is those tokens, with spaces between."""
    words = [word for review in reviews for word in review]
    text = code_points(" ".join([*words, ""]))
    bounds = _offsets(len(word) + 1 for word in words)
    starts, ends, offsets = bounds[:-1], bounds[1:] - 1, _offsets(map(len, reviews))
    return Tokens(text, bounds[offsets], _hash_spans(text, starts, ends), starts, ends, offsets)


def hash_reviews(texts: Sequence[str], cleaner: Cleaner) -> NDArray[np.int64]:
    """Hash each text's letters, digits and emoji. If it has none, hash its other visible characters."""
    return _hash_reviews(*_cleaned(texts, cleaner), character_kinds(True, ""))


def _cleaned(texts: Sequence[str], cleaner: Cleaner) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Return the code points of the cleaned texts, end to end, and the offset of each text."""
    cleaned = list(map(cleaner.clean, texts))
    return code_points("".join(cleaned)), _offsets(map(len, cleaned))


def _offsets(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(accumulate(lengths, initial=0), np.int64)


@kernel
def _hash_reviews(text: NDArray, text_offsets: NDArray, kinds: NDArray) -> NDArray[np.int64]:
    # A hash is the sum of a scrambled number for each character and its position. No step then waits
    # for the one before, as it would in a chain of `extend_hash`.
    hashes = np.empty(len(text_offsets) - 1, np.int64)
    for row in range(len(hashes)):
        review = text[text_offsets[row] : text_offsets[row + 1]]
        total, position = _SEED, np.uint64(0)
        for point in review:
            counts = np.uint64((kinds[point] != SEPARATOR) & (kinds[point] != APOSTROPHE))
            position += counts
            total += _scramble(position << np.uint64(32) | np.uint64(point)) * counts
        if position == 0:
            for point in review:
                if point > ord(" "):
                    total = extend_hash(total, point)
        hashes[row] = total
    return hashes


@kernel
def _scramble(value: np.uint64) -> np.uint64:
    value *= MULTIPLIER
    value = (value ^ value >> np.uint64(32)) * MULTIPLIER
    return value ^ value >> np.uint64(29)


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
    # Every step writes the unfinished token, and `count` advances only at a token's end. This avoids
    # a branch that the processor would mispredict at every word.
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
