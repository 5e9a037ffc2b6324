"""The fitted stack: both levels together, from the views of a batch to its probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble import word_order  # noqa: F401 - registers its stored types
from stackspark.ensemble.base_level import (
    WORD_ORDER,
    FeaturePipeline,
    NamedScores,
    base_scores,
    only_learners,
)
from stackspark.ensemble.cascade import combiner_inputs
from stackspark.ensemble.decision import Decision, Label
from stackspark.ensemble.final_estimator import FinalEstimator, SingleLearner
from stackspark.ensemble.meta_features import (
    OUTSIDE_PREFIX,
    START_PREFIX,
    WORDS_SUFFIX,
    meta_features,
    source_of,
)
from stackspark.ensemble.reliability import Shrinkage
from stackspark.errors import InputError
from stackspark.learners.custom import Pickled
from stackspark.learners.scores import Scores
from stackspark.stored import stored
from stackspark.text.vectoriser import Reviews, Vectoriser, Views

NETWORK = "word order"  # in the leaderboard: the chosen meta learner, corrected by the network


@stored("stack")
@dataclass(frozen=True)
class Stack:
    labels: Sequence[Label]
    learners: Sequence[str]
    pipelines: Sequence[FeaturePipeline]
    final_estimator: FinalEstimator | SingleLearner
    candidates: dict[str, FinalEstimator]  # every meta learner that was tried, for leaderboards
    decision: Decision
    shrinkage: Shrinkage | None = None
    combiner: FinalEstimator | None = None  # weighs the word-order network against the meta learner
    words_estimator: FinalEstimator | None = None  # answers the reviews that are not routed, from words alone

    @property
    def outside_columns(self) -> list[str]:
        """The names of the user's own scores that the meta level reads."""
        inputs = next(iter(self.candidates.values())).inputs
        own = [name for name in inputs if not name.startswith(START_PREFIX)]
        return [name.removeprefix(OUTSIDE_PREFIX) for name in own if name.startswith(OUTSIDE_PREFIX)]

    @property
    def pickles(self) -> list[Pickled]:
        """The user's own scikit-learn learners, at both levels."""
        fits = [learner.fitted for pipeline in self.pipelines for learner in pipeline.learners]
        fits += [candidate.fitted for candidate in self.candidates.values()]
        return [fit.scorer for fit in fits if isinstance(fit.scorer, Pickled)]

    def trimmed(self) -> Stack:
        """A stack with the same probabilities, without the learners and views that nothing reads."""
        inputs = self.final_estimator.inputs
        read = {source_of(name) for name in inputs}
        read.update(*(pipeline.word_order.learners for pipeline in self.pipelines if pipeline.word_order))
        learners = [name for name in self.learners if name in read]
        # Where the inputs name a learner's score on words, they name every other view that they need of it.
        by_view = {source_of(name) for name in inputs if name.endswith(WORDS_SUFFIX)}
        pipelines = [
            pipeline.with_learners(
                read - {name for name in by_view if f"{name}_{pipeline.view}" not in inputs}
            )
            for pipeline in self.pipelines
        ]
        return replace(self, learners=learners, pipelines=only_learners(pipelines, learners))

    def features(self, views: Views) -> NamedScores:
        """The meta features of a batch. If the stack reads outside scores, add `outside_features`."""
        return meta_features(base_scores(self.pipelines, views), self.learners)

    def features_by_need(self, vectoriser: Vectoriser, reviews: Reviews) -> NamedScores:
        """Like `features`, but a view that only the routed reviews need is made of those alone."""
        tokens, scores = vectoriser.tokeniser.tokens(reviews), dict[str, NDArray]()
        for pipelines in self._early_and_late_pipelines:
            if scores and pipelines:
                tokens = tokens.only(scores[WORD_ORDER].any(axis=1))
            views = vectoriser.only({pipeline.view for pipeline in pipelines}).views_of(tokens)
            scores |= base_scores(pipelines, views)
        return meta_features(scores, self.learners)

    @cached_property
    def _early_and_late_pipelines(self) -> tuple[list[FeaturePipeline], list[FeaturePipeline]]:
        """Those of the views that every review needs, and the others."""
        early = self.pipelines
        if self.words_estimator:
            early = replace(self, final_estimator=self.words_estimator).trimmed().pipelines
        views = {pipeline.view for pipeline in early}
        return (
            [pipeline for pipeline in self.pipelines if pipeline.view in views],
            [pipeline for pipeline in self.pipelines if pipeline.view not in views],
        )

    def outside_features(self, scores: Mapping[str, Any] | None, rows: int) -> NamedScores:
        features = {}
        for name in self.outside_columns:
            if scores is None or name not in scores or len(scores[name]) != rows:
                raise InputError(f"this model also reads the score {name!r}; give one for each review")
            features[OUTSIDE_PREFIX + name] = np.asarray(scores[name], np.float64).reshape(rows, 1)
        return features

    def opinion(self, features: NamedScores) -> Scores:
        """The log probabilities before shrinkage: the meta learner's, corrected by any word-order network."""
        scores = (self.words_estimator or self.final_estimator).log_probabilities(features)
        if self.combiner and (routed := features[WORD_ORDER].any(axis=1)).any():
            own = {name: columns[routed] for name, columns in features.items()}
            plain = self.final_estimator.log_probabilities(own) if self.words_estimator else scores[routed]
            inputs = combiner_inputs(plain, {WORD_ORDER: own[WORD_ORDER]})
            scores[routed] = self.combiner.log_probabilities(inputs)
        return scores

    @property
    def meta_learners(self) -> dict[str, Callable[[NamedScores], Scores]]:
        """What gives the log probabilities for each row of the meta level's leaderboard."""
        tried = {name: candidate.log_probabilities for name, candidate in self.candidates.items()}
        return {**tried, NETWORK: self.opinion} if self.combiner else {**tried}

    def log_probabilities(self, features: NamedScores) -> Scores:
        scores = self.opinion(features)
        if self.shrinkage is None:
            return scores
        return self.shrinkage.apply(scores, features, self.final_estimator.outside_effect(features))

    def reliability(self, features: NamedScores) -> NDArray[np.float64]:
        """For each row, the share of the meta learner's opinion that shrinkage keeps."""
        scores = self.opinion(features)
        if self.shrinkage is None:
            return np.ones(len(scores))
        shift = scores - self.shrinkage.log_shares - self.final_estimator.outside_effect(features)
        return self.shrinkage.reliability(shift, features)[:, 0]

    def probabilities(self, features: NamedScores) -> NDArray[np.float64]:
        return np.exp(self.log_probabilities(features))
