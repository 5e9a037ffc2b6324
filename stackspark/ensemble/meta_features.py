"""The meta features: the base learners' columns, named and arranged for the meta level."""

from collections.abc import Sequence
from itertools import combinations
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import EVIDENCE, KNOWN_SHARE, WORD_ORDER, NamedScores
from stackspark.learners.scores import one_hot, per_class
from stackspark.settings.learners import EXTRA_VIEWS, View

CLASS_SUFFIX = "_class"
WORDS_SUFFIX = "_words"
OUTSIDE_PREFIX = "outside_"  # marks a score that the user supplies
START_PREFIX = OUTSIDE_PREFIX + "_start"  # marks a score of the model that this one started from
_SCORE_LIMIT = 50.0  # Gaussian naive Bayes gives log-odds in the thousands, which would swamp any scale.


def meta_features(scores: NamedScores, learners: Sequence[str]) -> NamedScores:
    """Combine the columns of all pipelines.

    Under a learner's own name is its score, averaged over its views. Its other columns follow. Last come
    the measures of evidence, from the pipeline that measures it best, and any word-order network's column.
    """
    features: NamedScores = {}
    for learner in learners:
        own = {name: scores[name] for name in sorted(scores) if source_of(name) == learner}
        views = [name for view in get_args(View) if (name := f"{learner}_{view}") in own]
        features[learner] = np.mean([own[name] for name in views], axis=0)
        features |= {name: columns for name, columns in own.items() if [name] != views}
    features = {name: columns.clip(-_SCORE_LIMIT, _SCORE_LIMIT) for name, columns in features.items()}
    for measure in (EVIDENCE, KNOWN_SHARE, WORD_ORDER):
        if ranked := [name for name in scores if name.startswith(measure)]:
            features[measure] = scores[min(ranked)]
    return features


def meta_inputs(
    features: NamedScores, learners: Sequence[str], kind: str, skips: Sequence[str] = ()
) -> list[str]:
    """The names of the features that a meta learner reads. Outside scores come last.

    The learners in `skips` are left out, unless that would leave none.
    """
    learners = [name for name in learners if name not in skips] or learners
    outside = [name for name in features if name.startswith(OUTSIDE_PREFIX)]
    if kind == "classes":
        return [*(learner + CLASS_SUFFIX for learner in learners), *outside]
    # A learner's score on words follows from its average and its scores on the other views.
    own = [name for name in features if source_of(name) in learners and not name.endswith(WORDS_SUFFIX)]
    return [*own, *outside]


def inputs_by_views(features: NamedScores, inputs: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """For each choice among the views that learners read besides words, the inputs that need no other."""
    on_words = [name for name in inputs if name + WORDS_SUFFIX in features]
    optional = {f"{name}_{view}": view for name in on_words for view in EXTRA_VIEWS}
    views = tuple(dict.fromkeys(optional[name] for name in inputs if name in optional))
    # A learner's average needs all its views, so its score on words stands in for that.
    apart = [name + WORDS_SUFFIX if name in on_words else name for name in inputs]
    return {
        kept: [name for name in apart if name not in optional or optional[name] in kept]
        for count in range(len(views) + 1)
        for kept in combinations(views, count)
    }


def source_of(column: str) -> str:
    """The learner that gives a column."""
    return column.partition("_")[0]


def meta_matrix(features: NamedScores, names: Sequence[str]) -> NDArray[np.float64]:
    """The named features side by side."""
    return np.hstack([_feature(features, name) for name in names])


def _feature(features: NamedScores, name: str) -> NDArray[np.float64]:
    if name in features:
        return features[name]
    if name.endswith(WORDS_SUFFIX):  # the learner's other views were trimmed away
        return features[source_of(name)]
    scores = per_class(features[name.removesuffix(CLASS_SUFFIX)])
    indicators = one_hot(scores.argmax(axis=1), scores.shape[1])
    return indicators[:, 1:] if scores.shape[1] == 2 else indicators
