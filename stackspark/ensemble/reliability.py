"""Pull a probability toward the class shares when the review gave the learners little to go on.

The learners scale every review to unit length. A text whose only known term is a full stop would therefore
get the full weight of that one term, and a confident answer. This last step corrects for that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import EVIDENCE, KNOWN_SHARE, NamedScores
from stackspark.learners.scores import Classes, Scores, log_softmax
from stackspark.stored import stored

# The thresholds start here. On product reviews, "It is." has a strength of 3 and "Great" one of 9.
_STRENGTH = 5.0
_SHARE_OF_USUAL = 0.6  # German has a quarter of the known n-grams that is usual in English.
_STEEPNESS = 3
_SHIFT_RANGE = (1.0, 5.0)  # So a long review is strong however small its shift, and a dull word never is.
_EVIDENCE_OF_A_WORD = 2.0  # "Great" has a little more, and a full stop a tenth of it.

# The factors that fitting may apply to a threshold, and the number of steps that each one counts as.
_STEPS_BY_FACTOR = {1.0: 0, 1.4: 1, 0.7: 1, 0.5: 2, 0.25: 3, 0.1: 4, 0.0: 5}
# A step must save this much of the summed log loss, and this share of it.
_LEAST_SAVING, _LEAST_RELATIVE_SAVING = 2.0, 0.0005


@stored("shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    """Two thresholds. A review that reaches both keeps its probabilities as they are."""

    log_shares: NDArray[np.float64]  # of the classes, in the training rows
    least_strength: float
    least_known_share: float

    def apply(self, log_probabilities: Scores, features: NamedScores, offsets: Scores | float = 0) -> Scores:
        """Shrink toward the class shares. `offsets` move that target by what is known besides the text."""
        target = self.log_shares + offsets
        shift = log_probabilities - target
        reliability = self.reliability(shift, features)
        return np.where(reliability < 1, log_softmax(target + reliability * shift), log_probabilities)

    def reliability(self, shift: Scores, features: NamedScores) -> NDArray[np.float64]:
        """Rows x 1, from 0 to 1. `shift` is how far the text moved each class's log probability."""
        # The length undoes the learners' scaling, so that one telling word counts for more than a dull one.
        strength = np.sqrt(features[EVIDENCE]) * np.ptp(shift, axis=1, keepdims=True).clip(*_SHIFT_RANGE)
        strength *= np.minimum(features[EVIDENCE] / _EVIDENCE_OF_A_WORD, 1)
        reliability = _ramp(strength, self.least_strength)
        if KNOWN_SHARE in features:
            reliability *= _ramp(features[KNOWN_SHARE], self.least_known_share)
        return reliability


def _ramp(values: NDArray[np.float64], threshold: float) -> NDArray[np.float64]:
    return np.minimum(values / threshold, 1) ** _STEEPNESS if threshold else np.ones_like(values)


def fit_shrinkage(
    shrink: Callable[[Shrinkage], Scores], y: Classes, features: NamedScores, class_shares: NDArray
) -> Shrinkage | None:
    """Choose the thresholds under which `shrink` gives the best out-of-fold log probabilities for `y`.

    `features` are those of all the meta rows. Where they did not come from terms, the result is None.

    Training sets seldom hold nonsense or a foreign language, so they cannot show what such text needs.
    A threshold therefore keeps its starting value unless the rows clearly favour another, as a set of
    one-word or multilingual reviews does.
    """
    if EVIDENCE not in features:
        return None
    usual_share = float(np.median(features.get(KNOWN_SHARE, 0)))
    starts = {"least_strength": _STRENGTH, "least_known_share": _SHARE_OF_USUAL * usual_share}
    unshrunk, rows = Shrinkage(np.log(class_shares), 0, 0), np.arange(len(y))
    step_cost = max(_LEAST_SAVING, -_LEAST_RELATIVE_SAVING * shrink(unshrunk)[rows, y].sum())

    def cost(name: str, factor: float) -> float:
        trial = replace(unshrunk, **{name: factor * starts[name]})  # type: ignore[arg-type]
        return step_cost * _STEPS_BY_FACTOR[factor] - shrink(trial)[rows, y].sum()

    def threshold(name: str) -> float:
        return starts[name] * min(_STEPS_BY_FACTOR, key=lambda factor: cost(name, factor))

    return Shrinkage(unshrunk.log_shares, *map(threshold, starts))
