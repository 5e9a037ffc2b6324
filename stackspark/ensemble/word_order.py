"""The learner that reads word order. It looks again at the reviews that the linear learners are unsure of.

A bag of n-grams cannot tell a plot summary or a quotation from a verdict. The network sees each n-gram's
weights in their context, and learns where to trust them. It decides only between a review's two likeliest
classes, so its size and speed do not depend on the number of classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import FeaturePipeline, NamedScores
from stackspark.ensemble.cascade import Routing, choose_routing
from stackspark.ensemble.final_estimator import FinalEstimator
from stackspark.ensemble.meta_features import source_of
from stackspark.ensemble.selection import CrossValidation, MetaRows
from stackspark.features.transforms import Weighted
from stackspark.kernels import kernel
from stackspark.learners.network import Network, Sequences, train
from stackspark.learners.scores import Classes, Linear, Scores, contrasts
from stackspark.settings.learners import LogisticSettings
from stackspark.settings.schema import NetworkSettings
from stackspark.stored import stored
from stackspark.text.vectoriser import OrderedTerms

# (1 + terms) x (1 + learners x contrasts): each term's weight in the transform, and then in each learner.
# The first row is zero, and stands for an unknown term.
type Evidence = NDArray[np.float16]

_OPENING, _CLOSING = 100, 300  # the tokens that are read of a longer review
# With more, it learns the names of products. Random folds reward that, but it does harm on new products.
_EMBEDDED_WORDS = 500
_PLACE_INPUTS = 4
_TYPICAL_TERMS = 20_000  # the commonest, whose weights set the scale of all
_COVERED_ERRORS = 0.92  # the share of the expected errors that routing tries to reach
_OFFSET_SHARE = 0.2  # of the router's log-odds; with all of them, the network would learn too little


@stored("word_order")
@dataclass(frozen=True)
class WordOrder:
    """A fitted network, with what chooses the reviews for it. It is a part of a `FeaturePipeline`."""

    learners: Sequence[str]  # whose weights it reads
    router: FinalEstimator  # combines those learners' columns
    routing: Routing
    words: NDArray[np.int32]  # the columns of the terms that have an embedding
    network: Network

    def tables(self, pipeline: FeaturePipeline) -> Tables:
        return Tables.of(term_evidence(pipeline, self.learners), len(self.learners), self.words)

    def narrowed(self, features: NamedScores, stakes: NDArray) -> tuple[WordOrder, NDArray[np.bool_]]:
        """Apply `Routing.narrowed`. Also returns which of these rows are still routed."""
        plain = np.exp(self.router.log_probabilities(features))
        routing = self.routing.narrowed(plain, stakes)
        return replace(self, routing=routing), routing.routes(plain)

    def corrections(self, columns: NamedScores, order: OrderedTerms, tables: Tables) -> NDArray[np.float64]:
        """Rows x contrasts: what the network adds to the log-odds. It is zero unless a review is routed."""
        scores = self.router.log_probabilities(columns)
        rows = np.flatnonzero(self.routing.routes(np.exp(scores)))
        pairs = likeliest_pairs(scores[rows])
        found = self.network.corrections(_sequences(order, rows, pairs, tables))
        return spread_corrections(found, rows, pairs, scores.shape)


class Tables(NamedTuple):
    """What is looked up for each token, by 1 + the column of a term."""

    evidence: NDArray[np.float32]
    learners: int
    embedded: NDArray[np.int16]  # the row of the embedding

    @classmethod
    def of(cls, evidence: Evidence, learners: int, words: NDArray[np.int32]) -> Tables:
        embedded = np.zeros(len(evidence), np.int16)
        embedded[words + 1] = np.arange(1, len(words) + 1)
        return cls(evidence.astype(np.float32), learners, embedded)


def term_evidence(pipeline: FeaturePipeline, names: Sequence[str]) -> Evidence:
    """What the network reads of each term. The pipeline must be linear in words for the named learners."""
    weights = cast(Weighted, pipeline.transform).weights[:, None]
    scorers = {learner.name: cast(Linear, learner.fitted.scorer) for learner in pipeline.learners}
    parts = [weights, *(scorers[name].weights * (weights > 0) for name in names)]
    # A few huge weights would otherwise drown all the rest.
    squashed = [
        2 * np.tanh(part / (2 * np.sqrt(np.mean(part[:_TYPICAL_TERMS] ** 2)) + 1e-9)) for part in parts
    ]
    return np.pad(np.hstack(squashed), ((1, 0), (0, 0))).astype(np.float16)


def fit_router(
    rows: MetaRows, settings: NetworkSettings, most_rows: int, seed: int
) -> tuple[FinalEstimator, Routing, Scores]:
    """Choose the reviews to route, given the columns of the learners' pipeline as the features of `rows`.

    Returns the router, its thresholds and its log probabilities. Where errors are rare, few rows are routed.
    """
    inputs = [name for name in rows.features if source_of(name) in settings.learners]
    router = CrossValidation(rows, inputs, LogisticSettings(kind="logistic"), seed).final_estimator(1.0)
    scores = router.log_probabilities(rows.features)
    errors = np.sort(1 - np.exp(scores.max(axis=1)))[::-1].cumsum()
    wanted = min(np.searchsorted(errors, _COVERED_ERRORS * errors[-1]), most_rows)
    return router, choose_routing(np.exp(scores), min(wanted / len(errors), settings.budget)), scores


def likeliest_pairs(scores: Scores) -> NDArray[np.int64]:
    """Rows x 2: each row's two likeliest classes, the lower first."""
    return np.sort(np.argsort(scores, axis=1)[:, -2:], axis=1)


def spread_corrections(
    corrections: NDArray, rows: NDArray[np.integer], pairs: NDArray[np.int64], shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Turn some rows' corrections between their two classes into contrasts, for a batch of that shape."""
    scores = np.zeros(shape)
    scores[rows[:, None], pairs] = corrections[:, None] * [-0.5, 0.5]
    return contrasts(scores)


class RoutedRows(NamedTuple):
    """Distinct reviews that the network learns from."""

    scores: Scores  # the router's
    y: Classes
    folds: NDArray[np.int64]  # in which each was held out from the linear learners


class TrainingSet:
    """The network's input for some routed rows. Each row has the evidence of learners that never saw it."""

    def __init__(
        self, rows: RoutedRows, order: OrderedTerms, evidence: dict[int, Evidence], settings: NetworkSettings
    ) -> None:
        counts = np.bincount(order.columns[:, 0] + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:_EMBEDDED_WORDS]
        self.words = commonest[counts[commonest] > 1].astype(np.int32)
        pairs, every_row, parts = likeliest_pairs(rows.scores), np.arange(len(rows.y)), []
        for fold, table in sorted(evidence.items()):
            own, tables = every_row[rows.folds == fold], Tables.of(table, len(settings.learners), self.words)
            parts.append(_sequences(order, own, pairs[own], tables))
        self._x, self._places = Sequences.join(parts), np.argsort(np.argsort(rows.folds, kind="stable"))
        self._log_odds = _OFFSET_SHARE * np.diff(np.take_along_axis(rows.scores, pairs, axis=1))[:, 0]
        self._is_higher, self._is_in_pair = rows.y == pairs[:, 1], (rows.y[:, None] == pairs).any(axis=1)
        self._gated, self._epochs = len(settings.learners) * order.columns.shape[1] + 1, settings.epochs

    def fit(self, teaches: NDArray[np.bool_], seed: int) -> tuple[Network, NDArray]:
        """Train a network on the rows that `teaches` marks. Also returns its corrections for the rest."""
        random, rows = np.random.default_rng(seed), np.flatnonzero(teaches & self._is_in_pair)
        network = Network.initial(1 + len(self.words), self._x.inputs.shape[1], self._gated, random)
        train(
            network,
            self._x,
            self._places[rows],
            self._log_odds[rows],
            self._is_higher[rows],
            self._epochs,
            random,
        )
        others = self._places[~teaches]
        batches = np.array_split(others, len(others) // 100 + 1)  # so that the copies stay small
        return network, np.concatenate([network.corrections(self._x.take(batch)) for batch in batches])


@kernel
def _sequences(order: OrderedTerms, rows: NDArray, pairs: NDArray, tables: Tables) -> Sequences:
    """Make the network's input for those rows.

    A token's inputs are the learners' weights of the n-grams that start there, for the higher class of its
    review's pair against the lower. Then come a 1, whose gate is the token's own opinion, those n-grams'
    weights in the transform, and the token's place.
    """
    evidence, learners, embedded = tables
    sizes, contrast_count = order.columns.shape[1], (evidence.shape[1] - 1) // learners
    offsets = np.zeros(len(rows) + 1, np.int64)
    offsets[1:] = np.minimum(np.diff(order.offsets)[rows], _OPENING + _CLOSING).cumsum()
    inputs = np.empty((offsets[-1], (learners + 1) * sizes + 1 + _PLACE_INPUTS), np.float32)
    words, terms = np.empty(offsets[-1], np.int32), np.empty(_OPENING + _CLOSING, np.uint32)
    for review, row in enumerate(rows):
        length, kept = order.offsets[row + 1] - order.offsets[row], offsets[review + 1] - offsets[review]
        lower, higher = pairs[review, 0], pairs[review, 1]
        places = np.arange(kept)
        places[_OPENING:] += length - kept
        own = inputs[offsets[review] : offsets[review + 1]]
        for size in range(sizes):  # The loops over tokens are innermost, so that their reads overlap.
            for at, place in enumerate(places):
                terms[at] = order.columns[order.offsets[row] + place, size] + 1
            for at in range(kept):
                own[at, learners * sizes + 1 + size] = evidence[terms[at], 0]
            for learner in range(learners):
                found, first = own[:, learner * sizes + size], 1 + learner * contrast_count
                for at in range(kept):
                    found[at] = (
                        evidence[terms[at], first]
                        if contrast_count == 1
                        else evidence[terms[at], first + higher] - evidence[terms[at], first + lower]
                    )
            if size == 0:
                for at in range(kept):
                    words[offsets[review] + at] = embedded[terms[at]]
        log_length = np.log((length + 1) / 100)
        for at, place in enumerate(places):
            own[at, learners * sizes] = 1
            own[at, -4], own[at, -3] = 15 / (15 + place), 15 / (14 + length - place)
            own[at, -2], own[at, -1] = 2 * place / length - 1, log_length
    return Sequences(offsets, inputs, words)
