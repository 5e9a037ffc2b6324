"""Both levels together: from the views of a batch to probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.errors import InputError
from stackspark.learners.custom import Pickled
from stackspark.model.base_level import Branch, Evidence, gather, only_learners
from stackspark.model.combiner import Alone, Combiner
from stackspark.model.decision import Decision, Label
from stackspark.model.meta_features import OUTSIDE_PREFIX, meta_features, source_of
from stackspark.stored import stored
from stackspark.text.vectoriser import Views


@stored
@dataclass(frozen=True)
class Stack:
    labels: Sequence[Label]
    learners: Sequence[str]
    branches: Sequence[Branch]
    combiner: Combiner | Alone
    candidates: dict[str, Combiner]  # every meta learner that was tried, for leaderboards
    decision: Decision

    @property
    def outside_columns(self) -> list[str]:
        """The user's own scores that the meta level reads."""
        inputs = next(iter(self.candidates.values())).inputs
        return [name.removeprefix(OUTSIDE_PREFIX) for name in inputs if name.startswith(OUTSIDE_PREFIX)]

    @property
    def pickles(self) -> list[Pickled]:
        fits = [part.fitted for branch in self.branches for part in branch.parts]
        fits += [candidate.fitted for candidate in self.candidates.values()]
        return [fit.scorer for fit in fits if isinstance(fit.scorer, Pickled)]

    def trimmed(self) -> "Stack":
        """Without the base learners that the meta level does not read. Its probabilities are the same."""
        learners = [name for name in self.learners if name in map(source_of, self.combiner.inputs)]
        return replace(self, learners=learners, branches=only_learners(self.branches, learners))

    def features(self, views: Views) -> Evidence:
        """What the base learners say. Add `outside_features` to these where the stack has any."""
        return meta_features(gather(self.branches, views), self.learners)

    def outside_features(self, scores: Mapping[str, Any] | None, rows: int) -> Evidence:
        features = {}
        for name in self.outside_columns:
            if scores is None or name not in scores or len(scores[name]) != rows:
                raise InputError(f"this model also reads the score {name!r}; give one for each review")
            features[OUTSIDE_PREFIX + name] = np.asarray(scores[name], np.float64).reshape(rows, 1)
        return features

    def probabilities(self, features: Evidence) -> NDArray[np.float64]:
        return np.exp(self.combiner.log_probabilities(features))
