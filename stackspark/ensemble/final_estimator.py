"""The fitted meta level: from the base learners' columns to calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stackspark.ensemble.base_level import NamedScores
from stackspark.ensemble.meta_features import meta_matrix
from stackspark.features.transforms import Standardised
from stackspark.learners.fitting import FittedEstimator
from stackspark.learners.scores import Classes, Scores, log_softmax, per_class
from stackspark.stored import stored

_SHARPNESS_RANGE = (1e-3, 1e2)
_BISECTIONS = 20


@stored("final_estimator")
@dataclass(frozen=True)
class FinalEstimator:
    inputs: Sequence[str]
    scaler: Standardised
    fitted: FittedEstimator
    sharpness: float

    def log_probabilities(self, features: NamedScores) -> Scores:
        x = np.nan_to_num(self.scaler.apply(meta_matrix(features, self.inputs)))  # missing means average
        return log_softmax(self.sharpness * self.fitted.scores(x))


@stored("single_learner")
@dataclass(frozen=True)
class SingleLearner:
    """One base learner, calibrated: the meta level where no combination did better."""

    learner: str
    sharpness: float

    @property
    def inputs(self) -> Sequence[str]:
        return [self.learner]

    def log_probabilities(self, features: NamedScores) -> Scores:
        return log_softmax(self.sharpness * per_class(features[self.learner]))


def fit_calibration(scores: Scores, y: Classes) -> float:
    """Temperature scaling: the factor on held-out scores with the least log loss. It changes no decision."""
    # Platt's smoothed targets keep a few rows, all of them right, from claiming certainty.
    doubt = 1 / (len(y) + 2)
    wanted = (1 - doubt) * scores[np.arange(len(y)), y].sum() + doubt * scores.mean(axis=1).sum()
    low, high = _SHARPNESS_RANGE
    for _ in range(_BISECTIONS):  # the loss is convex, so the sign of its slope says which way to go
        middle = float(np.sqrt(low * high))
        expected = (np.exp(log_softmax(middle * scores)) * scores).sum()
        low, high = (middle, high) if expected < wanted else (low, middle)
    return middle
