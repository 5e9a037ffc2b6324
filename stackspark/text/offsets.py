"""Trace each character of a cleaned review back to what the user wrote."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray

from stackspark.text.cleaning import ENTITY, MAX_REVIEW_CHARACTERS, TAG, clean

Places = NDArray[np.int64]  # rows of (start, end)
_Edits = Iterator[tuple[int, int, str]]  # start, end, and what stands there afterwards

# Normalising never joins an ASCII character to the one before it, so each of these runs changes on its own.
_NOT_ASCII = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
_GRAPHEME = regex.compile(r"\X")
_clean_grapheme = lru_cache(20_000)(clean)


def original_places(text: str, lowercase: bool, starts: NDArray, ends: NDArray) -> Places:
    """Where in `text` these spans of `clean(text, lowercase)` came from."""
    text = text[:MAX_REVIEW_CHARACTERS]
    origins: Places = np.arange(len(text))[:, None] + np.array([0, 1])
    steps: list[Callable[[str], _Edits]] = [_entities, _tags, lambda it: _spellings(it, lowercase)]
    for step in steps:
        text, origins = _edited(text, origins, step(text))
    return np.column_stack(
        [origins[:, 0].take(starts, mode="clip"), origins[:, 1].take(ends - 1, mode="clip")]
    )


def _edited(text: str, origins: Places, edits: _Edits) -> tuple[str, Places]:
    """Every character of a replacement comes from the whole of what it replaced."""
    pieces, sources, done = [], [], 0
    for start, end, new in edits:
        if new != text[start:end]:
            pieces += [text[done:start], new]
            sources += [origins[done:start], np.full((len(new), 2), (origins[start, 0], origins[end - 1, 1]))]
            done = end
    return "".join([*pieces, text[done:]]), np.concatenate([*sources, origins[done:]])


def _entities(text: str) -> _Edits:
    return ((*found.span(), clean(found[0], False)) for found in re.finditer(ENTITY, text))


def _tags(text: str) -> _Edits:
    return ((*found.span(), " ") for found in re.finditer(TAG, text))


def _spellings(text: str, lowercase: bool) -> _Edits:
    for run in () if text.isascii() else _NOT_ASCII.finditer(text):
        whole = clean(run[0], lowercase)
        graphemes = [
            (*it.span(), _clean_grapheme(it[0], lowercase)) for it in _GRAPHEME.finditer(text, *run.span())
        ]
        # A few graphemes merge when normalised, such as Korean letters that were typed one by one.
        yield from graphemes if "".join(it[2] for it in graphemes) == whole else [(*run.span(), whole)]
