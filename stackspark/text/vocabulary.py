"""Give n-gram keys their columns, by look-up or by hashing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.stored import stored
from stackspark.text.ngrams import KEY_MASK, LOW_BITS, LOW_MASK, NO_KEY

UNKNOWN = -1
_EMPTY = LOW_MASK  # no key, and a column that reads as UNKNOWN
_SLOTS_PER_TERM = 2.5  # two-choice placement needs just over 2
_MAX_EVICTIONS = 500


@stored
@dataclass(frozen=True)
class HashedTerms:
    """Every n-gram has a column, which it may share."""

    width: int

    def columns(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        buckets = ((keys >> LOW_BITS) % np.uint64(self.width)).astype(np.int32)
        return np.where(keys == NO_KEY, np.int32(UNKNOWN), buckets)


@stored
@dataclass(frozen=True)
class CountedTerms:
    """Column `i` is the n-gram `keys[i]`. Common terms come first, which keeps their weights in cache."""

    keys: NDArray[np.uint64]
    coverage: float = 1.0  # the share of the training reviews' n-grams that have a column

    @property
    def width(self) -> int:
        return len(self.keys)

    def columns(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        return _look_up(self._table, keys)

    @cached_property
    def _table(self) -> NDArray[np.uint64]:
        slots = int(_SLOTS_PER_TERM * self.width) + 64
        while not len(table := _place(self.keys, slots)):
            slots += slots // 4
        return table


Vocabulary = HashedTerms | CountedTerms


# Cuckoo hashing: a key is in one of two slots, so a look-up has no branch and many can be in flight.
@kernel
def _homes(key: np.uint64, slots: int) -> tuple[np.uint64, np.uint64]:
    half = np.uint64(32)
    other = (key >> LOW_BITS) * np.uint64(0xD6E8FEB86659FD93)
    return (key >> half) * np.uint64(slots) >> half, (other >> half) * np.uint64(slots) >> half


@kernel
def _place(keys: NDArray[np.uint64], slots: int) -> NDArray[np.uint64]:
    """The table of key | column, or an empty array if `slots` proves too few."""
    table = np.full(slots, _EMPTY)
    for column in range(len(keys)):
        entry = keys[column] | np.uint64(column)
        slot = _homes(keys[column], slots)[0]
        for _ in range(_MAX_EVICTIONS):
            entry, table[slot] = table[slot], entry
            if entry == _EMPTY:
                break
            first, second = _homes(entry & KEY_MASK, slots)
            slot = second if slot == first else first
        else:
            return table[:0]
    return table


@kernel
def _look_up(table: NDArray[np.uint64], keys: NDArray[np.uint64]) -> NDArray[np.int32]:
    columns = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        first, second = _homes(keys[at], len(table))
        column = min(table[first] ^ keys[at], table[second] ^ keys[at])  # a match cancels the key
        columns[at] = np.int32(column) | -np.int32(column >= LOW_MASK)
    return columns
