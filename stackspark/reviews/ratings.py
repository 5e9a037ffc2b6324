"""Star ratings as labels."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.reviews.expressions import LABEL, RATING
from stackspark.reviews.options import ReadOptions

NEGATIVE, NEUTRAL, POSITIVE = "negative", "neutral", "positive"
LOWEST, HIGHEST = 1, 5
STAR_CUTS = {2: (2.0, 4.0), 3: (2.0, 4.0), 5: (1.0, 2.0, 3.0, 4.0)}

# As people write them: "4,0", "4 stars", "4/5", "4.0 out of 5 stars".
WRITTEN_RATING = r"(?i)^\h*([0-9]+(?:\.[0-9]+)?)\h*(?:(?:/|out of|of)\h*5(?:\.0)?)?\h*(?:stars?|★)?\h*$"


def rating_in(string: str) -> str:
    """SQL for the number in a string, or null. The pattern is tried only where a plain cast fails."""
    digits = f"translate({string}, '０１２３４５６７８９．,', '0123456789..')"
    written = f"regexp_extract({digits}, r'{WRITTEN_RATING}')"
    return f"nanvl(coalesce(try_cast({string} as double), try_cast({written} as double)), null)"


def with_rating(frame: DataFrame) -> DataFrame:
    return frame.selectExpr("*", f"{rating_in(LABEL)} as {RATING}")


@dataclass(frozen=True)
class Scale:
    """Turns ratings into classes."""

    classes: int
    cuts: tuple[float, ...]
    bounded: bool  # with the user's own cut points, any finite number is a rating

    @classmethod
    def of(cls, options: ReadOptions) -> "Scale":
        cuts = options.cuts()
        return cls(options.classes, cuts or STAR_CUTS[options.classes], bounded=cuts is None)

    def in_range(self) -> Column:
        return F.expr(self._in_range())

    def label(self) -> Column:
        """The class of RATING. It is null out of range and, with two classes, between the cut points."""
        if self.classes == 5:
            cases = [f"when {RATING} <= {cut!r}D then '{n}'" for n, cut in enumerate(self.cuts, 1)]
            otherwise = "'5'"
        else:
            low, high = self.cuts
            cases = [
                f"when {RATING} <= {low!r}D then '{NEGATIVE}'",
                f"when {RATING} >= {high!r}D then '{POSITIVE}'",
            ]
            otherwise = f"'{NEUTRAL}'" if self.classes == 3 else "null"
        return F.expr(f"if({self._in_range()}, case {' '.join(cases)} else {otherwise} end, null)")

    def _in_range(self) -> str:
        return (
            f"{RATING} between {LOWEST} and {HIGHEST}" if self.bounded else f"abs({RATING}) < double('inf')"
        )

    def mapping(self) -> dict[str, str | None]:
        """For the user: the ratings of each class, with None for those that are left out."""
        if self.classes == 5:
            names = [*(f"up to {cut:g}" for cut in self.cuts), f"above {self.cuts[-1]:g}"]
            return {name if not self.bounded else str(n): str(n) for n, name in enumerate(names, 1)}
        low, high = self.cuts
        own = (f"up to {low:g}", f"between {low:g} and {high:g}", f"from {high:g}")
        labels = (NEGATIVE, NEUTRAL if self.classes == 3 else None, POSITIVE)
        return dict(zip(("1-2", "3", "4-5") if self.bounded else own, labels, strict=True))
