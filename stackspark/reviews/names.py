"""Column names: the usual ones for text and labels, and safe handling of any other."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from stackspark.errors import InputError

# Each is a list of tiers. The first tier that has a match decides, and two matches in it are ambiguous.
TEXT_NAMES = (
    {"text", "review", "reviewtext", "reviewstext", "reviewbody", "reviewcontent", "sentence"},
    {"body", "content", "comment", "comments", "feedback", "message", "reviews", "tweet", "phrase"},
)
LABEL_NAMES = (
    {"label", "labels", "sentiment", "polarity", "sentimentlabel"},
    {"stars", "star", "starrating", "overall", "rating", "ratings", "overallrating"},
    {"score", "reviewscore", "reviewrating", "reviewsrating", "reviewstars", "reviewoverall"},
    {"class", "target"},
)
TITLE_NAMES = {"title", "summary", "headline", "reviewtitle", "reviewsummary", "reviewheadline"}
MOST_NAMES_SHOWN = 40


def plain(name: str) -> str:
    """A name without case, spaces or punctuation: `Review Text` and `review_text` are one."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def unused_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The wanted names, with `_2`, `_3`... added where Spark, which ignores case, would see a repeat."""
    seen = {name.lower() for name in taken}
    names = []
    for name in wanted:
        candidate, number = name, 1
        while candidate.lower() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.lower())
        names.append(candidate)
    return names


def matching(columns: Iterable[str], given: str | None, usual: Sequence[set[str]]) -> list[str]:
    """The columns that best match the name given or, without one, the usual names."""
    columns = list(columns)
    if given in columns:
        return [given]
    for tier in usual if given is None else [{plain(given)} - {""}]:
        if found := [name for name in columns if plain(name) in tier]:
            return found
    return []


def only_match(found: Sequence[str], role: str, given: str | None, columns: Sequence[str], path: str) -> str:
    """The one column found for `role` (text or label), or an error that lists the choices."""
    if len(found) == 1:
        return found[0]
    if found:
        problem = f"has several columns that could be the {role}: {listed(found)}"
    elif given is None:
        problem = f"has no {role} column with a usual name. Its columns are {listed(columns)}"
    else:
        problem = f"has no column {given!r} to use as the {role}. Its columns are {listed(columns)}"
    raise InputError(f"{path} {problem}. Name one with --{role}.")


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:MOST_NAMES_SHOWN])
    return shown + (", ..." if len(names) > MOST_NAMES_SHOWN else "")
