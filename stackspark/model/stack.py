"""Both levels together: from the views of a batch to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Scores, per_class
from stackspark.model.base_level import Branch, Evidence, gather
from stackspark.model.combiner import Alone, Combiner
from stackspark.model.meta_features import meta_features
from stackspark.stored import stored
from stackspark.text.vectoriser import Views

Label = str | int | float | bool


@stored
@dataclass(frozen=True)
class Stack:
    labels: Sequence[Label]
    learners: Sequence[str]
    branches: Sequence[Branch]
    combiner: Combiner | Alone
    candidates: dict[str, Combiner]  # every meta learner that was tried, for leaderboards

    def features(self, views: Views) -> Evidence:
        return meta_features(gather(self.branches, views), self.learners)

    def probabilities(self, views: Views) -> NDArray[np.float64]:
        return np.exp(self.combiner.log_probabilities(self.features(views)))

    def all_scores(self, views: Views) -> dict[tuple[str, str], Scores]:
        """What every contender says, by leaderboard section and name."""
        features = self.features(views)
        return {
            ("stack", ""): self.combiner.log_probabilities(features),
            **{("learners", name): per_class(features[name]) for name in self.learners},
            **{("meta_learners", name): it.log_probabilities(features) for name, it in self.candidates.items()},
        }
