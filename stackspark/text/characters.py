"""What each Unicode character means to the tokeniser."""

from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

SEPARATOR, LETTER, APOSTROPHE, MARK, ALONE = range(5)

_LAST_ASSIGNED_PLANE_END = 0x40000
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


@cache
def character_kinds(digits: bool, punctuation: str) -> NDArray[np.uint8]:
    """The kind of every code point. Emoji, and characters of scripts with no spaces, stand alone."""
    rules = [  # a later rule wins
        (r"[\p{L}\p{N}]+" if digits else r"\p{L}+", LETTER),
        (rf"[{_UNSPACED_SCRIPTS}\p{{Extended_Pictographic}}\u2606]+", ALONE),
        (r"[\p{M}\u00ad\u200c\u200d]+", MARK),
        (r"[\ufe00-\ufe0f]+", SEPARATOR),  # these only choose how an emoji is drawn
        (r"['`]", APOSTROPHE),
    ]
    characters = spell(np.arange(_LAST_ASSIGNED_PLANE_END, dtype=np.uint32))
    kinds = np.full(0x110000, SEPARATOR, np.uint8)
    for pattern, kind in rules:
        for run in regex.finditer(pattern, characters):
            kinds[run.start() : run.end()] = kind
    kinds[code_points(punctuation)] = ALONE
    return kinds


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def spell(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le", "surrogatepass")
