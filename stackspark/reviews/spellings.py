"""One label, however it is spelt. No Spark."""

import re
import unicodedata
from collections.abc import Iterable

SHORT_FORMS = {"pos": "positive", "neg": "negative", "neu": "neutral"}


def canonical_label(label: object) -> str:
    """What all spellings of a label share: `Positive `, `POS` and `positive`, or `1`, `1.0` and 1."""
    words = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    if whole_number := re.fullmatch(r"\+?(-?\d+)(?:[.,]0+)?", words):
        return whole_number[1]
    return SHORT_FORMS.get(words, words)


def choose_spellings(spellings: Iterable[str]) -> dict[str, str]:
    """The label for each spelling: itself if the dump is consistent, else the canonical form."""
    canonical = {spelling: canonical_label(spelling) for spelling in spellings}
    consistent = len(set(canonical.values())) == len(canonical)
    return {
        spelling: spelling if consistent and not label.lstrip("-").isdigit() else label
        for spelling, label in canonical.items()
    }
