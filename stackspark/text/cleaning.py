"""Undo markup and differences of spelling that carry no meaning, and trace the result back to the review."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

MAX_REVIEW_CHARACTERS = 1_000_000

type Places = NDArray[np.int64]  # rows of (start, end)
type _Edits = Iterator[tuple[int, int, str]]  # start, end, and the text that replaces that span

# An attribute needs an equals sign, so that "x <y and y> z" is not taken for a tag.
_TAG = re.compile(r"</?[A-Za-z][A-Za-z0-9]{0,15}+(?:\s[^<>=]{1,40}=[^<>]{0,2000})?\s?/?>")
_ENTITY = re.compile(r"&(?:amp;)?(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});")
_APOSTROPHES = "\u2018\u2019\u02bc\u00b4\u0092"  # U+0092 is Windows' curly one, misdecoded
# Normalising is slow unless there is nothing to change, and these are often all that there is.
_COMMON_VARIANTS = "\u00a0\u3000\u2026\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f\uff5e"
_RESPELLINGS = dict.fromkeys(_APOSTROPHES, "'") | {
    variant: unicodedata.normalize("NFKC", variant) for variant in _COMMON_VARIANTS
}

# An emoticon becomes the emoji that means the same, so that ":)", ":-)" and "🙂" are one token.
_EMOJI_OF_LAST_CHARACTER = {
    **dict.fromkeys(")]^", "🙂"),
    **dict.fromkeys("([", "🙁"),
    **dict.fromkeys("Dd", "😃"),
    **dict.fromkeys("Pp", "😛"),
    **dict.fromkeys("/\\|", "😕"),
    "3": "❤",
}
_NOSE_AND_MOUTH = r"'?-?(?:\)++|\]++|(?:\(++|\[++|[Dd]++|[Pp]++|[/\\|])(?![\w/\\]))"
# Each first character has a pattern of its own, because `in` rules one out far faster than a search does.
_EMOTICONS = {
    **{eyes: re.compile(eyes + _NOSE_AND_MOUTH) for eyes in ":;="},
    "^": re.compile(r"\^[_.-]?\^"),
    "<": re.compile(r"<(?<!\d<)3(?![.,]?\w| [a-zA-Z]+s\b)"),  # but not "<30" or "<3 hours"
}

# Normalising never joins an ASCII character to the one before it, so each of these runs changes on its own.
_NOT_ASCII = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
_GRAPHEME = regex.compile(r"\X")


class Cleaner(NamedTuple):
    """The rules that turn a review into the text that is tokenised.

    HTML is always removed, all apostrophes become one, and the text is put in Unicode's form NFKC.

    Attributes
    ----------
    lowercase
        Whether to fold case.
    emoticons
        Whether emoticons become emoji. If not, they are only punctuation.
    case_rules
        Turkish has a dotted and a dotless I, which "unicode" folds wrongly and "turkish" rightly.
        "any" makes them one letter, which works without knowing the language.
    """

    lowercase: bool = True
    emoticons: bool = False
    case_rules: str = "unicode"

    def clean(self, text: str) -> str:
        """Return `text` as it is tokenised."""
        text = text[:MAX_REVIEW_CHARACTERS]
        if "&" in text:
            text = _ENTITY.sub(_unescape, text)
        if "<" in text:
            text = _TAG.sub(" ", text)
        text = self.fold_case(text if text.isascii() else _normalise(text))
        if self.emoticons:
            for first, pattern in _EMOTICONS.items():
                if first in text:
                    text = pattern.sub(_emoji, text)
        return text

    def fold_case(self, text: str) -> str:
        """Return `text` in lower case, if these rules ask for that."""
        if not self.lowercase:
            return text
        if self.case_rules == "turkish":
            text = text.replace("I", "ı")
        text = text.casefold()
        if text.isascii() or self.case_rules == "unicode":
            return text
        if "\u0307" in text:  # Unicode folds İ to an i with a second dot
            text = text.replace("i\u0307", "i")
        return text.replace("ı", "i") if self.case_rules == "any" else text

    def original_places(self, text: str, starts: NDArray, ends: NDArray) -> Places:
        """Return where in `text` these spans of `clean(text)` came from."""
        text = text[:MAX_REVIEW_CHARACTERS]
        origins: Places = np.arange(len(text))[:, None] + np.array([0, 1])
        edits = ((*found.span(), _unescape(found)) for found in _ENTITY.finditer(text))
        text, origins = _apply(edits, text, origins)
        text, origins = _apply(((*found.span(), " ") for found in _TAG.finditer(text)), text, origins)
        text, origins = _apply(self._spelling_edits(text), text, origins)
        for pattern in _EMOTICONS.values() if self.emoticons else ():
            edits = ((*found.span(), _emoji(found)) for found in pattern.finditer(text))
            text, origins = _apply(edits, text, origins)
        return np.column_stack(
            [origins[:, 0].take(starts, mode="clip"), origins[:, 1].take(ends - 1, mode="clip")]
        )

    def _spelling_edits(self, text: str) -> _Edits:
        """What normalising and case folding do outside ASCII, where they can change the text's length."""
        for run in () if text.isascii() else _NOT_ASCII.finditer(text):
            whole = self.fold_case(_normalise(run[0]))
            graphemes = [
                (*found.span(), _respell(self, found[0])) for found in _GRAPHEME.finditer(text, *run.span())
            ]
            # A few graphemes merge when normalised, such as Korean letters that were typed one by one.
            stay_apart = "".join(spelling for _, _, spelling in graphemes) == whole
            yield from graphemes if stay_apart else [(*run.span(), whole)]


def clean(text: str, lowercase: bool = True) -> str:
    """Return `text` with no HTML, with one kind of apostrophe, and in Unicode's form NFKC."""
    return Cleaner(lowercase).clean(text)


def _unescape(entity: re.Match[str]) -> str:
    # Crawled text is often escaped twice: "&amp;quot;".
    return html.unescape(html.unescape(entity[0]))


def _emoji(emoticon: re.Match[str]) -> str:
    return _EMOJI_OF_LAST_CHARACTER[emoticon[0][-1]]


def _normalise(text: str) -> str:
    for variant, plain in _RESPELLINGS.items():
        if variant in text:
            text = text.replace(variant, plain)
    return unicodedata.normalize("NFKC", text)


@lru_cache(20_000)
def _respell(cleaner: Cleaner, grapheme: str) -> str:
    return cleaner.fold_case(_normalise(grapheme))


def _apply(edits: _Edits, text: str, origins: Places) -> tuple[str, Places]:
    """Edit `text`. Every character of a replacement comes from the whole of what it replaced."""
    pieces, sources, done = [], [], 0
    for start, end, new in edits:
        if new != text[start:end]:
            pieces += [text[done:start], new]
            sources += [origins[done:start], np.full((len(new), 2), (origins[start, 0], origins[end - 1, 1]))]
            done = end
    return "".join([*pieces, text[done:]]), np.concatenate([*sources, origins[done:]])
