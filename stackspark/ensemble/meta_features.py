"""The columns that the meta level reads."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores
from stackspark.learners.scores import one_hot, per_class
from stackspark.settings.learners import View

CLASS_SUFFIX = "_class"
OUTSIDE_PREFIX = "outside_"  # of a score that the user supplies
_SCORE_LIMIT = 50.0  # Gaussian naive Bayes gives log-odds in the thousands, which would swamp any scale


def meta_features(evidence: NamedScores, learners: Sequence[str]) -> NamedScores:
    """Under each learner's name its score, the mean over its views; then whatever else it gave."""
    features = {}
    for learner in learners:
        own = {name: evidence[name] for name in sorted(evidence) if name.startswith(f"{learner}_")}
        views = [name for view in get_args(View) if (name := f"{learner}_{view}") in own]
        features[learner] = sum(own[name] for name in views) / np.float64(len(views))
        features |= {name: columns for name, columns in own.items() if name != views[0]}
    return {name: columns.clip(-_SCORE_LIMIT, _SCORE_LIMIT) for name, columns in features.items()}


def meta_inputs(
    features: NamedScores, learners: Sequence[str], kind: str, skips: Sequence[str] = ()
) -> list[str]:
    """The columns of all the learners but `skips`, unless that leaves none."""
    learners = [name for name in learners if name not in skips] or learners
    outside = [name for name in features if name.startswith(OUTSIDE_PREFIX)]
    if kind == "classes":
        return [*(learner + CLASS_SUFFIX for learner in learners), *outside]
    return [*(name for name in features if source_of(name) in learners), *outside]


def source_of(column: str) -> str:
    """The learner that gives a column."""
    return column.partition("_")[0]


def meta_matrix(features: NamedScores, names: Sequence[str]) -> NDArray[np.float64]:
    columns = [features[name] if name in features else _class_indicators(features, name) for name in names]
    return np.hstack(columns)


def _class_indicators(features: NamedScores, name: str) -> NDArray[np.float64]:
    scores = per_class(features[name.removesuffix(CLASS_SUFFIX)])
    indicators = one_hot(scores.argmax(axis=1), scores.shape[1])
    return indicators[:, 1:] if scores.shape[1] == 2 else indicators
