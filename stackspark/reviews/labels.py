"""What the label column means: ratings to be cut into classes, or labels to be used as they are."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from stackspark.errors import InputError
from stackspark.reviews import names
from stackspark.reviews.counts import MOST_VALUES, Count, label_value
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.parts import Part
from stackspark.reviews.ratings import HIGHEST, LOWEST, Scale
from stackspark.reviews.spellings import choose_spellings

NO_LABEL, THREE_STARS, OUT_OF_RANGE = "no_label", "three_stars", "rating_out_of_range"
MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "#n/a", "#value!", "#ref!", "#div/0!", "#name?", "unsup")
MOST_LABELS = 100
CLASS_CODES = ({0, 1}, {1, 2}, {-1, 1}, {-1, 0, 1}, {0, 1, 2})
# A column is on another scale if this many of its ratings, and this share of them, are off the usual one.
OFF_SCALE_ROWS, OFF_SCALE_SHARE = 20, 0.1


class Labelling(Protocol):
    def column(self) -> Column:
        """The label of each record, or null if it has none."""

    def outcome(self, count: Count) -> tuple[str | None, str | None]:
        """The label of some records, or else why they are left out."""

    def mapping(self) -> dict[str, str | None]:
        """For the user: what becomes of each value."""


@dataclass(frozen=True)
class Ratings:
    scale: Scale

    def column(self) -> Column:
        return self.scale.label()

    def outcome(self, count: Count) -> tuple[str | None, str | None]:
        if count.star_label is not None:
            return count.star_label, None
        if _is_missing(count.value):
            return None, NO_LABEL
        return None, THREE_STARS if count.in_range else OUT_OF_RANGE

    def mapping(self) -> dict[str, str | None]:
        return self.scale.mapping()


@dataclass(frozen=True)
class OwnLabels:
    spellings: dict[str, str]
    kind: T.DataType

    def column(self) -> Column:
        return _look_up(self.spellings, label_value()).cast(self.kind)

    def outcome(self, count: Count) -> tuple[str | None, str | None]:
        label = self.spellings.get(count.value or "")
        return (None, NO_LABEL) if label is None else (label, None)

    def mapping(self) -> dict[str, str | None]:
        return dict(sorted(self.spellings.items()))


def surely_ratings(parts: Sequence[Part], options: ReadOptions) -> bool:
    """Whether the values need not be seen to know."""
    return options.cut_points is not None or all(_named(part, "star|overall") for part in parts)


def choose_labelling(parts: Sequence[Part], counts: Sequence[Count], options: ReadOptions) -> Labelling:
    name = parts[0].label_column
    if len(counts) > MOST_VALUES:
        raise _too_many_values(name, MOST_VALUES)
    valued = [count for count in counts if not _is_missing(count.value)]
    ratings: Counter[float] = Counter()
    for count in valued:
        if count.rating is not None:
            ratings[count.rating] += count.records
    total = sum(count.records for count in valued)
    verdicts = {_holds_ratings(part, ratings, total, options) for part in parts}
    if len(verdicts) > 1:
        raise InputError("Some inputs have labels and others ratings. Name one column for all with --label.")
    if verdicts.pop():
        if options.cut_points is None:
            _check_scale(name, ratings)
        return Ratings(Scale.of(options))
    spellings = choose_spellings(count.value for count in valued if count.value)
    if len(set(spellings.values())) > MOST_LABELS:
        raise _too_many_values(name, MOST_LABELS)
    if options.classes != 2 and ratings.total() == total and len(ratings) > options.classes:
        raise InputError(
            f"Column {name!r} is taken for labels, and has {len(ratings)}, not {options.classes}. "
            "Drop --classes or, if they are ratings, give --cut-points."
        )
    return OwnLabels(spellings, _label_type(parts, set(spellings.values())))


def _look_up(table: dict[str, str], key: Column) -> Column:
    return F.try_element_at(F.create_map(*map(F.lit, chain(*table.items()))), key)


def _holds_ratings(part: Part, ratings: Counter[float], total: int, options: ReadOptions) -> bool:
    if surely_ratings([part], options):
        return True
    if _named(part, "rating|score"):
        common = {value for value, records in ratings.items() if records > total / 100}
        return ratings.total() > total / 2 and common not in CLASS_CODES
    if _named(part, "label|sentiment|polarity|class|target"):
        return False
    on_scale = sum(records for value, records in ratings.items() if LOWEST <= value <= HIGHEST)
    return on_scale >= (1 - OFF_SCALE_SHARE) * total and (ratings[4] + ratings[5] > 0)


def _check_scale(name: str | None, ratings: Counter[float]) -> None:
    above = sum(records for value, records in ratings.items() if value > HIGHEST)
    # Zero often means "not rated", so it is part of the scale only where nothing reaches five.
    below = sum(n for value, n in ratings.items() if value < LOWEST and (value != 0 or not ratings[HIGHEST]))
    if (off := max(above, below)) >= max(OFF_SCALE_ROWS, OFF_SCALE_SHARE * ratings.total()):
        raise InputError(
            f"Column {name!r} is not on a scale of 1 to 5: it runs from {min(ratings):g} to "
            f"{max(ratings):g}, and {off:,} ratings are off it. Give the highest negative rating and "
            "the lowest positive one, such as --cut-points 4,7."
        )


def _label_type(parts: Sequence[Part], labels: set[str]) -> T.DataType:
    """The column's own integer or boolean type, if every label has it."""
    kinds = {part.layout.columns[part.label_column or ""] for part in parts}
    kind = kinds.pop()
    if isinstance(kind, T.IntegralType):
        fits = all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in labels)
    else:
        fits = isinstance(kind, T.BooleanType) and labels <= {"true", "false"}
    return kind if fits and not kinds else T.StringType()


def _named(part: Part, words: str) -> bool:
    return part.layout.has_names and bool(re.search(words, names.plain(part.label_column or "")))


def _is_missing(value: str | None) -> bool:
    return (value or "").lower() in MISSING


def _too_many_values(name: str | None, limit: int) -> InputError:
    return InputError(
        f"Column {name!r} has more than {limit:,} different values, too many for labels. "
        "Name another column with --label or, if these are ratings, give --cut-points."
    )
