"""Star ratings as labels."""

from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F

from stackspark.reviews.expressions import LABEL
from stackspark.reviews.options import ReadOptions

NEGATIVE, NEUTRAL, POSITIVE = "negative", "neutral", "positive"
LOWEST, HIGHEST = 1, 5
STAR_CUTS = {2: (2.0, 4.0), 3: (2.0, 4.0), 5: (1.0, 2.0, 3.0, 4.0)}

# As people write them: "4,0", "4 stars", "4/5", "4.0 out of 5 stars".
WRITTEN_RATING = r"(?i)^\h*([0-9]+(?:[.,][0-9]+)?)\h*(?:(?:/|out of|of)\h*5(?:\.0)?)?\h*(?:stars?|★)?\h*$"


def rating() -> Column:
    """The label column as a number, or null. The pattern is tried only where a plain cast fails."""
    written = F.regexp_extract(F.translate(LABEL, "０１２３４５６７８９．", "0123456789."), WRITTEN_RATING, 1)
    number = F.coalesce(
        F.expr(f"try_cast({LABEL} as double)"),
        F.nullif(F.translate(written, ",", "."), F.lit("")).cast("double"),
    )
    return F.nanvl(number, F.lit(None).cast("double"))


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

    def in_range(self, number: Column) -> Column:
        return number.between(LOWEST, HIGHEST) if self.bounded else F.abs(number) < float("inf")

    def label(self, number: Column) -> Column:
        """The class of a rating. It is null out of range and, with two classes, between the cut points."""
        if self.classes == 5:
            label = F.lit("5")
            for index, cut in reversed(list(enumerate(self.cuts, 1))):
                label = F.when(number <= cut, str(index)).otherwise(label)
        else:
            low, high = self.cuts
            label = F.when(number <= low, NEGATIVE).when(number >= high, POSITIVE)
            label = label.otherwise(NEUTRAL) if self.classes == 3 else label
        return F.when(self.in_range(number), label)

    def mapping(self) -> dict[str, str | None]:
        """For the user: the ratings of each class, with None for those that are left out."""
        if self.classes == 5:
            names = [*(f"up to {cut:g}" for cut in self.cuts), f"above {self.cuts[-1]:g}"]
            return {name if not self.bounded else str(n): str(n) for n, name in enumerate(names, 1)}
        low, high = self.cuts
        own = (f"up to {low:g}", f"between {low:g} and {high:g}", f"from {high:g}")
        labels = (NEGATIVE, NEUTRAL if self.classes == 3 else None, POSITIVE)
        return dict(zip(("1-2", "3", "4-5") if self.bounded else own, labels, strict=True))
