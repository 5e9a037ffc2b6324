"""The fitted base learners, and the scores that they give to a batch of reviews."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from stackspark.features.positions import PLACES, evidence_by_place
from stackspark.features.term_table import TermTable
from stackspark.features.transforms import FeatureTransform, Standardised, Weighted
from stackspark.learners.fitting import FittedEstimator
from stackspark.learners.scores import Linear, contrasts
from stackspark.settings.learners import View
from stackspark.stored import stored
from stackspark.text.vectoriser import OrderedTerms, Views
lazy from stackspark.ensemble.word_order import Tables, WordOrder

# Columns by name. A learner's are called "<learner>_<view>" or "<learner>_<detail>", and are
# rows x contrasts: one contrast for two classes, and otherwise one for each class.
type NamedScores = dict[str, NDArray[np.float64]]

# Two columns, each rows x 1, that say how much the learners had to go on. See `reliability.py`.
EVIDENCE = "row_evidence"  # the sum of the squared weights of a review's known terms
KNOWN_SHARE = "row_known_share"  # the share of its word n-grams that are known
# Rows x contrasts: what the word-order network adds to the log-odds, or zero if it did not read the review.
WORD_ORDER = "row_word_order"

_USUAL_TOKENS = 150
_USUAL_SQUARED_WEIGHT = 4.0  # what a term counts for in a pipeline that does not weight its terms


@stored("base_learner")
@dataclass(frozen=True)
class BaseLearner:
    """One learner, fitted on one of its views."""

    name: str
    view: str
    fitted: FittedEstimator
    positions: bool  # whether it also reports where in the review its evidence lies
    by_length: bool  # whether it also reports its score times the review's log length


@stored("feature_pipeline")
@dataclass(frozen=True)
class FeaturePipeline:
    """A transform of one view, with the learners that read its output."""

    view: str
    transform: FeatureTransform
    learners: Sequence[BaseLearner]
    word_order: WordOrder | None = None

    def scores(self, views: Views) -> NamedScores:
        """Every column that this pipeline gives. `meta_features` combines those of all pipelines."""
        counts = views.counts[self.view]
        sums = self._term_table.sums(counts) if self._term_table else None
        scores = sums.scores if sums else {}
        if others := [learner for learner in self.learners if learner.name not in scores]:
            x = self.transform.apply(counts)
            scores |= {learner.name: learner.fitted.scores(x) for learner in others}
        columns: NamedScores = {}
        for learner in self.learners:
            columns |= self._learner_columns(learner, contrasts(scores[learner.name]), views.order)
        if self.word_order and views.order is not None:
            columns[WORD_ORDER] = self.word_order.corrections(columns, views.order, self._word_order_tables)
        if (rank := self.evidence_rank) is None:
            return columns
        if sums:
            evidence, known = sums.known_squares, sums.known_counts
        else:
            evidence = _USUAL_SQUARED_WEIGHT * np.diff(counts.offsets)
            known = np.diff(np.append(0, counts.values.cumsum(dtype=np.float64))[counts.offsets])
        columns[f"{EVIDENCE}_{rank}"] = evidence[:, None]
        if self.view == "words" and views.order is not None:
            columns[f"{KNOWN_SHARE}_{rank}"] = (known / np.maximum(_ngram_counts(views.order), 1))[:, None]
        return columns

    @property
    def evidence_rank(self) -> int | None:
        """How well this pipeline measures a review's evidence, where 0 is best.

        Standardised features may be measurements such as embeddings, which have no unknown terms.
        """
        if isinstance(self.transform, Standardised):
            return None
        return 2 * get_args(View).index(self.view) + (not isinstance(self.transform, Weighted))

    @property
    def term_weights(self) -> dict[str, NDArray[np.float32]]:
        """By linear learner, contrasts x (1 + terms): what each term adds before a row is scaled."""
        return self._term_table.evidence if self._term_table else {}

    @property
    def terms_read(self) -> NDArray[np.bool_]:
        if not isinstance(self.transform, Weighted):
            return np.array(True)
        is_read = self.transform.weights > 0
        is_read[self.word_order.words if self.word_order else []] = True
        return is_read

    @cached_property
    def _term_table(self) -> TermTable | None:
        if not isinstance(self.transform, Weighted):
            return None
        linear = {
            learner.name: learner.fitted.scorer
            for learner in self.learners
            if isinstance(learner.fitted.scorer, Linear) and learner.fitted.seen.all()
        }
        return TermTable(self.transform, linear)

    @cached_property
    def _word_order_tables(self) -> Tables:
        assert self.word_order
        return self.word_order.tables(self)

    def is_linear_in_words(self, names: Sequence[str]) -> bool:
        """Whether it has these learners, at least one, and each of them gives every word n-gram a weight."""
        return self.view == "words" and bool(names) and set(names) <= set(self.term_weights)

    def with_learners(self, names: Container[str]) -> FeaturePipeline:
        """This pipeline with only the named learners, and with its network if those include what it reads."""
        keeps_network = self.word_order and all(name in names for name in self.word_order.learners)
        learners = [learner for learner in self.learners if learner.name in names]
        return replace(self, learners=learners, word_order=self.word_order if keeps_network else None)

    def _learner_columns(
        self, learner: BaseLearner, score: NDArray[np.float64], order: OrderedTerms | None
    ) -> NamedScores:
        columns = {learner.view: score}
        if learner.by_length and order is not None:
            columns["length"] = score * (np.log1p(np.diff(order.offsets)) / np.log(_USUAL_TOKENS))[:, None]
        if learner.positions and order is not None:
            weights = self.term_weights.get(learner.name)
            # A fold that lacked a class has no term weights, but must still fill the columns.
            places = [0 * score] * len(PLACES) if weights is None else evidence_by_place(order, weights)
            columns |= zip(PLACES, places, strict=True)
        return {f"{learner.name}_{name}": values for name, values in columns.items()}


def _ngram_counts(order: OrderedTerms) -> NDArray[np.int64]:
    """Each review's number of n-grams, known or not. Each further size has one fewer."""
    tokens, sizes = np.diff(order.offsets), np.arange(order.columns.shape[1])
    return np.maximum(tokens[:, None] - sizes, 0).sum(axis=1)


def base_scores(pipelines: Iterable[FeaturePipeline], views: Views) -> NamedScores:
    return {name: columns for pipeline in pipelines for name, columns in pipeline.scores(views).items()}


def only_learners(pipelines: Sequence[FeaturePipeline], names: Container[str]) -> list[FeaturePipeline]:
    """The pipelines with only the named learners. The one that measures evidence stays, even if empty."""
    ranked = [pipeline for pipeline in pipelines if pipeline.evidence_rank is not None]
    measuring = min(ranked, key=lambda pipeline: pipeline.evidence_rank or 0, default=None)
    return [kept for each in pipelines if (kept := each.with_learners(names)).learners or each is measuring]


def terms_read(pipelines: Iterable[FeaturePipeline], view: str) -> NDArray[np.bool_]:
    """Which of a view's terms can change a score. A single value stands for all the terms."""
    return reduce(np.logical_or, (pipeline.terms_read for pipeline in pipelines if pipeline.view == view))


def join_rows(batches: Sequence[NamedScores]) -> NamedScores:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
