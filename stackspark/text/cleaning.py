"""Undo markup and spelling differences that carry no meaning."""

import html
import re
import unicodedata

MAX_REVIEW_CHARACTERS = 1_000_000

# Attributes need an equals sign, so that "x <y and y> z" is not taken for a tag.
TAG = r"</?[A-Za-z][A-Za-z0-9]{0,15}(?:\s[^<>=]{1,40}=[^<>]{0,2000})?\s?/?>"
ENTITY = r"&(?:amp;)?(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});"

_TAG = re.compile(TAG)
_ENTITY = re.compile(ENTITY)
_APOSTROPHE = re.compile("[\u2018\u2019\u02bc\u00b4\u0092]")  # U+0092 is Windows' curly one, misdecoded


def clean(text: str, lowercase: bool = True) -> str:
    """The text as it is tokenised: no HTML, one kind of apostrophe, Unicode form NFKC."""
    text = text[:MAX_REVIEW_CHARACTERS]
    if "&" in text:
        text = _ENTITY.sub(_unescape, text)
    if "<" in text:
        text = _TAG.sub(" ", text)
    text = text.replace("\u00a0", " ")  # often all that keeps a review from the much quicker ASCII path
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _APOSTROPHE.sub("'", text))
    return text.casefold() if lowercase else text


def _unescape(entity: re.Match[str]) -> str:
    # Crawled text is often escaped twice: "&amp;quot;".
    return html.unescape(html.unescape(entity[0]))
