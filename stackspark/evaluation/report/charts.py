"""The ROC, precision-recall and calibration charts, from the binned counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from numpy.typing import NDArray

from stackspark.evaluation.page import COLOURS, MUTED, chart
from stackspark.metrics import ClassificationCounts

_TICKS = (0, 25, 50, 75, 100)
_LEAST_IN_BIN = 5  # fewer rows say nothing about calibration


class Line(NamedTuple):
    name: str
    colour: str
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    figure: float  # the one number that sums it up


class Panel(NamedTuple):
    svg: Markup
    lines: Sequence[Line]  # the page writes the legend, where long labels can wrap


def draw_panels(
    labels: Sequence[object], stack: ClassificationCounts, calibration: NDArray
) -> dict[str, Panel]:
    """Each class against the rest, for as many of the largest classes as there are colours."""
    sizes = stack.confusion.sum(axis=1)
    largest = sorted(np.argsort(-sizes, kind="stable")[: len(COLOURS)])
    shown = [(label, str(labels[label]), colour) for label, colour in zip(largest, COLOURS, strict=False)]
    shown = [it for it in shown if 0 < sizes[it[0]] < stack.rows]
    unmirrored = shown[1:] if len(labels) == 2 else shown  # two classes' curves say the same
    roc = [Line(name, colour, *_roc(stack, label)) for label, name, colour in unmirrored]
    precision = [Line(name, colour, *_precision(stack, label)) for label, name, colour in shown]
    reliability = [
        Line(name, colour, *_reliability(calibration[label])) for label, name, colour in unmirrored
    ]
    return {
        "roc": _panel("ROC curve", "false positive rate", "true positive rate", roc, diagonal=True),
        "precision": _panel("Precision-recall curve", "recall", "precision", precision),
        "calibration": _panel(
            "Calibration", "predicted probability", "observed share", reliability, diagonal=True, marker="o"
        ),
    }


def _passed(outcomes: ClassificationCounts, label: int) -> NDArray[np.int64]:
    """The other rows, and the class's own, that lie above each threshold, from the highest down."""
    histogram = outcomes.histograms[label, :, ::-1]
    return histogram[:, histogram.any(axis=0)].cumsum(axis=1)


def _roc(outcomes: ClassificationCounts, label: int) -> tuple[NDArray, NDArray, float]:
    others, own = np.pad(_passed(outcomes, label), ((0, 0), (1, 0)))
    return others / others[-1], own / own[-1], outcomes.by_class()["auc"][label]


def _precision(outcomes: ClassificationCounts, label: int) -> tuple[NDArray, NDArray, float]:
    others, own = _passed(outcomes, label)
    recall, precision = np.r_[0, own / own[-1]], own / (own + others)
    return recall, np.r_[precision[0], precision], float(np.diff(recall) @ precision)


def _reliability(calibration: NDArray[np.float64]) -> tuple[NDArray, NDArray, float]:
    rows, promised, found = calibration
    enough = rows >= _LEAST_IN_BIN
    return (
        promised[enough] / rows[enough],
        found[enough] / rows[enough],
        np.abs(promised - found).sum() / rows.sum(),
    )


def _panel(title: str, x: str, y: str, lines: list[Line], diagonal: bool = False, marker: str = "") -> Panel:
    def draw(figure: Figure) -> None:
        axes = figure.add_axes(
            (0.155, 0.145, 0.81, 0.84)
        )  # fixed, as automatic layout draws everything twice
        if diagonal:
            axes.plot([0, 100], [0, 100], color=MUTED, linestyle=":", linewidth=1)
        for line in lines:
            axes.plot(
                100 * line.x, 100 * line.y, color=line.colour, linewidth=1.8, marker=marker, markersize=4
            )
        axes.set(
            xlim=(-2, 102), ylim=(-2, 102), xticks=_TICKS, yticks=_TICKS, xlabel=f"{x}, %", ylabel=f"{y}, %"
        )

    return Panel(chart(title, draw, (3.4, 3.1)), lines)
