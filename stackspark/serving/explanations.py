"""Why a review got its answer: take a phrase out, ask the whole stack again, and see how far it moves.

Only a fixed number of phrases is tested, so the work is linear in a review's length.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import join_rows
from stackspark.ensemble.decision import Label
from stackspark.errors import SettingsError
from stackspark.learners.scores import Classes, Scores, log_softmax, per_class
from stackspark.serving.phrases import Suspect, linear_values, suspects, word_weights
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS
from stackspark.text.offsets import Places, original_places
from stackspark.text.vectoriser import chunks, is_blank

if TYPE_CHECKING:
    from stackspark.serving.predictor import Outside, Predictor

_WINDOW = 12  # tokens
_UNMOVED = 1e-9


@dataclass(frozen=True)
class Phrase:
    text: str  # review[start:end], as the user wrote it
    start: int
    end: int
    weight: float  # the log-odds that the label loses without it; negative if it speaks against the label


@dataclass(frozen=True)
class Explanation:
    prediction: Label | None  # as `predict` gives it
    label: Label  # the class that is explained: the prediction, or the best class if that is "unsure"
    confidence: float
    routed: bool  # whether a transformer had a say; the learners and phrases are still the stack's
    learners: dict[str, float]  # each one's margin for the label; negative if it prefers another
    phrases: list[Phrase]  # strongest first

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Opinions(NamedTuple):
    """Rows x classes."""

    stack: Scores
    learners: dict[str, Scores]

    def support(self, labels: Classes) -> NDArray[np.float64]:
        """Rows x (the stack's log-odds of each row's label, the learners' mean probability of it)."""
        own, others = _split(self.stack, labels)
        shares = [np.exp(_split(log_softmax(it), labels)[0]) for it in self.learners.values()]
        return np.column_stack([own - np.logaddexp.reduce(others, axis=1), np.mean(shares, axis=0)])


def explain(
    predictor: "Predictor", texts: Sequence[str], outside: "Outside", phrases: int
) -> list[Explanation | None]:
    if phrases < 0:
        raise SettingsError(f"phrases is {phrases}; give the number of phrases to report, from 0")
    given = predictor.stack.outside_features(outside, len(texts))
    scores = dict(zip(predictor.stack.outside_columns, given.values(), strict=True))
    found: list[Explanation | None] = []
    for chunk in chunks(texts) if texts else ():
        found += _Batch(predictor, texts[chunk], {name: it[chunk] for name, it in scores.items()}).explain(
            phrases
        )
    return [None if blank else it for it, blank in zip(found, is_blank(texts), strict=True)]


class _Batch:
    def __init__(self, predictor: "Predictor", texts: Sequence[str], outside: dict[str, NDArray]) -> None:
        self._predictor, self._outside = predictor, outside
        self._texts = [text[:MAX_REVIEW_CHARACTERS] for text in texts]
        self._opinions = self._ask(self._texts, np.arange(len(texts)))
        self._probabilities, self._routed = predictor.apply_cascade(self._texts, np.exp(self._opinions.stack))
        self._labels = predictor.stack.decision.best(self._probabilities)

    def explain(self, limit: int) -> list[Explanation]:
        stack, margins = self._predictor.stack, {}
        for name, scores in self._opinions.learners.items():
            own, others = _split(scores, self._labels)
            margins[name] = (own - others.max(axis=1)).tolist()
        answers = self._predictor.answers(self._probabilities)
        return [
            Explanation(
                answers[row],
                stack.labels[label],
                float(self._probabilities[row, label]),
                bool(self._routed[row]),
                {name: it[row] for name, it in margins.items()},
                sorted(phrases, key=lambda it: -abs(it.weight))[:limit],
            )
            for row, (label, phrases) in enumerate(zip(self._labels, self._phrases(limit), strict=True))
        ]

    def _phrases(self, limit: int) -> list[list[Phrase]]:
        tests = [(row, suspect) for row, found in enumerate(self._suspects(limit)) for suspect in found]
        rows = np.array([row for row, _ in tests], np.int64)
        without = self._support([_without(self._texts[row], it.places) for row, it in tests], rows)
        losses = _losses(self._opinions.support(self._labels)[rows], without)
        phrases: list[list[Phrase]] = [[] for _ in self._texts]
        for (row, suspect), loss in zip(tests, losses, strict=True):
            # Removing any words also concentrates the rest. A move the wrong way shows only that.
            if loss * suspect.direction > 0:
                for (start, end), weight in zip(
                    suspect.places, (loss * suspect.shares).tolist(), strict=True
                ):
                    phrases[row].append(Phrase(self._texts[row][start:end], start, end, weight))
        return phrases

    def _suspects(self, count: int) -> list[list[Suspect]]:
        vectoriser = self._predictor.vectoriser
        settings, tokens = vectoriser.tokeniser.settings, vectoriser.tokeniser.tokens(self._texts)
        reviews = [slice(*bounds) for bounds in pairwise(tokens.offsets)]
        places = [
            original_places(text, settings.lowercase, tokens.starts[review] - at, tokens.ends[review] - at)
            for text, review, at in zip(self._texts, reviews, tokens.text_offsets, strict=False)
        ]
        if (evidence := word_weights(self._predictor.stack)) and (order := vectoriser.views_of(tokens).order):
            values = [
                linear_values(evidence, label, order.columns[review], settings.words.ngrams[0])
                for label, review in zip(self._labels, reviews, strict=True)
            ]
        else:
            values = np.split(self._window_values(places), tokens.offsets[1:-1])
        return [
            suspects(text, places[row], tokens.hashes[reviews[row]], values[row], count)
            for row, text in enumerate(self._texts)
        ]

    def _window_values(self, places: list[Places]) -> NDArray[np.float64]:
        """With no linear learner to ask: what each token is worth to a short stretch of its review."""
        probes: list[str] = []
        rows, wholes, lacking = list[int](), list[int](), list[int]()
        for row, (text, spans) in enumerate(zip(self._texts, places, strict=True)):
            for first in range(0, len(spans), _WINDOW):
                window = spans[first : first + _WINDOW]
                stretch = text[window[0, 0] : window[-1, 1]]
                wholes += [len(probes)] * len(window)
                lacking += range(len(probes) + 1, len(probes) + 1 + len(window))
                probes += [stretch, *(_without(stretch, [span]) for span in (window - window[0, 0]).tolist())]
                rows += [row] * (1 + len(window))
        support = self._support(probes, np.array(rows, np.int64))
        return _losses(support[wholes], support[lacking])

    def _support(self, probes: list[str], rows: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._ask(probes, rows).support(self._labels[rows]) if probes else np.empty((0, 2))

    def _ask(self, probes: list[str], rows: NDArray[np.int64]) -> Opinions:
        """Each probe stands for one of the batch's `rows`, and keeps that row's outside scores."""
        stack, outside = self._predictor.stack, {name: it[rows] for name, it in self._outside.items()}
        features = join_rows(list(self._predictor.features(probes, outside)))
        learners = {name: per_class(features[name]) for name in stack.learners}
        return Opinions(stack.final_estimator.log_probabilities(features), learners)


def _losses(before: NDArray[np.float64], after: NDArray[np.float64]) -> NDArray[np.float64]:
    """A meta learner that moves in steps, such as a tree, may not move at all. Then the learners speak."""
    stack, learners = np.where(np.abs(before - after) > _UNMOVED, before - after, 0).T
    return np.where(stack != 0, stack, learners)


def _split(scores: Scores, labels: Classes) -> tuple[NDArray[np.float64], Scores]:
    """Each row's score for its label, and its scores with that one ruled out."""
    is_label = np.arange(scores.shape[1]) == labels[:, None]
    return scores[is_label], np.where(is_label, -np.inf, scores)


def _without(text: str, places: Iterable[Sequence[int]]) -> str:
    bounds = [0, *(bound for place in sorted(places, key=min) for bound in place), len(text)]
    return "".join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
