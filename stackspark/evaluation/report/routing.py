"""What the transformer gained, against the share of the reviews that it read."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from numpy.typing import NDArray

from stackspark.evaluation.page import chart
from stackspark.evaluation.report.comparisons import Duel

_PRICED_REVIEWS = 100_000


class Step(NamedTuple):
    share: float
    accuracy: float
    minutes: float  # of one task, for _PRICED_REVIEWS reviews of which this share is routed


class RoutingCurve(NamedTuple):
    svg: Markup
    steps: list[Step]
    against_plain: Duel
    priced_reviews: int = _PRICED_REVIEWS


def routing_curve(
    counts: NDArray[np.int64], rows: int, accuracy: float, seconds_a_review: float
) -> RoutingCurve:
    """`counts` are from `Routing.count`, and `accuracy` is that of the whole cascade."""
    routed, mended, spoilt = np.pad(counts, ((0, 0), (1, 0))).cumsum(axis=1)
    duel = Duel(int(mended[-1]), int(spoilt[-1]), rows)
    shares, accuracies = routed / rows, accuracy - duel.gain + (mended - spoilt) / rows
    minutes_for_all = seconds_a_review * _PRICED_REVIEWS / 60

    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0.15, 0.15, 0.81, 0.7))
        axes.plot(100 * shares, 100 * accuracies, marker="o", markersize=4)
        axes.set(xlabel="reviews routed, %", ylabel="accuracy, %")
        scales = (lambda it: it / 100 * minutes_for_all, lambda it: 100 * it / minutes_for_all)
        axes.secondary_xaxis("top", functions=scales).set_xlabel(
            f"task minutes for {_PRICED_REVIEWS:,} reviews"
        )

    steps = list(map(Step, shares, accuracies, shares * minutes_for_all))
    return RoutingCurve(chart("Accuracy against the share routed", draw, (4.8, 3.3)), steps, duel)
