"""From probabilities to an answer. Weights and thresholds act here, so probabilities stay calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stackspark.errors import SettingsError
from stackspark.learners.scores import Classes
from stackspark.metrics import confusion_matrix
from stackspark.settings.schema import DecisionSettings
from stackspark.stored import stored

Label = str | int | float | bool

BLANK, UNSURE = -1, -2  # choices that are not a class
UNSURE_LABEL = "unsure"

_FACTORS = sorted(np.exp(np.linspace(-5, 5, 101)), key=lambda it: abs(np.log(it)))  # mildest first


@stored("decision")
@dataclass(frozen=True)
class Decision:
    weights: NDArray[np.float64]  # the answer is the class with the highest probability x weight
    unsure_below: float = 0.0

    def best(self, probabilities: NDArray[np.float64]) -> Classes:
        return (probabilities * self.weights).argmax(axis=1)

    def choose(self, probabilities: NDArray[np.float64]) -> Classes:
        """As `best`, but BLANK for a NaN row, and UNSURE where that class's probability is too low."""
        best = self.best(probabilities)
        confidence = probabilities[np.arange(len(best)), best]
        return np.where(np.isnan(confidence), BLANK, np.where(confidence < self.unsure_below, UNSURE, best))


def check_decision(settings: DecisionSettings, labels: Sequence[Label]) -> None:
    names = [str(label) for label in labels]
    named = [*(settings.class_weights if isinstance(settings.class_weights, dict) else ())]
    named += settings.tune_for.split(":", 1)[1:]
    if unknown := [name for name in named if name not in names]:
        raise SettingsError(
            f"the decision settings name the class {unknown[0]!r}; the labels are {', '.join(names)}"
        )
    if settings.unsure_below and UNSURE_LABEL in names:
        raise SettingsError(
            f"a class is already called {UNSURE_LABEL!r}; rename it, or set decision.unsure_below=0"
        )


def fit_decision(
    probabilities: NDArray[np.float64], y: Classes, labels: Sequence[Label], settings: DecisionSettings
) -> Decision:
    names = [str(label) for label in labels]
    weights = np.ones(len(labels))
    if settings.class_weights == "balanced":
        weights /= np.maximum(np.bincount(y, minlength=len(labels)), 1)
    elif isinstance(settings.class_weights, dict):
        weights = np.array([settings.class_weights.get(name, 1.0) for name in names])
    if settings.tune_for:
        # One class at a time. With two classes, one sweep tries every threshold.
        for label in [0] if len(labels) == 2 else [*range(len(labels))] * 2:
            options = [np.where(np.arange(len(labels)) == label, weights * it, weights) for it in _FACTORS]
            weights = max(
                options, key=lambda it: _merit(Decision(it).best(probabilities), y, names, settings)
            )
    return Decision(weights / weights.sum(), settings.unsure_below)


def held_out_answers(
    probabilities: NDArray[np.float64],
    y: Classes,
    parts: NDArray,
    labels: Sequence[Label],
    settings: DecisionSettings,
) -> Classes:
    """Each part's answers under a threshold that the other parts chose."""
    answers = np.empty_like(y)
    for inside in (parts == part for part in np.unique(parts)):
        answers[inside] = fit_decision(probabilities[~inside], y[~inside], labels, settings).best(
            probabilities[inside]
        )
    return answers


def _merit(predicted: Classes, y: Classes, names: list[str], settings: DecisionSettings) -> float:
    confusion = confusion_matrix(y, predicted, len(names))
    hits, actual, claimed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    metric, _, label = settings.tune_for.partition(":")
    if metric == "accuracy":
        return float(hits.sum())
    if metric == "balanced_accuracy":
        return float((hits / np.maximum(actual, 1)).sum())
    beta_squared = 4 if metric == "f2" else 1
    by_class = hits / np.maximum(beta_squared * actual + claimed, 1)
    return float(by_class[names.index(label)] if label else by_class.sum())
