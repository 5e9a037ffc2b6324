"""From text to labels, in this process. Spark's workers run this same code."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_level import NamedScores, terms_read
from stackspark.ensemble.decision import UNSURE_LABEL, Label
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError, ModelError
from stackspark.learners import ensembles  # noqa: F401 - registers its stored types
from stackspark.serving import storage
from stackspark.serving.explanations import Explanation, explain
from stackspark.serving.folders import ArrowFolder
from stackspark.stored import stored
from stackspark.text.vectoriser import Vectoriser, chunks, is_blank
from stackspark.transformer.cascade import Cascade, Probabilities
from stackspark.transformer.packed import require_extra

Texts = str | Iterable[str | None]
Outside = Mapping[str, Any] | None  # for a model that was trained with outside scores: a column of each


class Prediction(NamedTuple):
    probabilities: Probabilities  # rows x classes; NaN for a blank review
    routed: NDArray[np.bool_]  # whether a transformer read the review


@stored("predictor")
@dataclass(frozen=True)
class Predictor:
    """A trained model. It never changes, so threads may share it, and it can be pickled."""

    vectoriser: Vectoriser
    stack: Stack
    cascade: Cascade | None = None

    @property
    def labels(self) -> list[Label]:
        return list(self.stack.labels)

    def predict(self, texts: Texts, outside: Outside = None) -> list[Label | None]:
        """A label for each text; None for a blank one; "unsure" where the model was told to say so."""
        return self.answers(self.predict_proba(texts, outside))

    def answers(self, probabilities: NDArray[np.float64]) -> list[Label | None]:
        """What `predict` says, given the result of `predict_proba`."""
        answers = [*self.labels, UNSURE_LABEL, None]  # UNSURE and BLANK count from the end
        return [answers[choice] for choice in self.stack.decision.choose(probabilities).tolist()]

    def predict_proba(self, texts: Texts, outside: Outside = None) -> NDArray[np.float64]:
        """Rows x classes, in the order of `labels`. A blank text's row is NaN."""
        return self.outcome(as_strings(texts), outside).probabilities

    def routed(self, texts: Texts, outside: Outside = None) -> NDArray[np.bool_]:
        """Which texts a transformer reads. Finding that out does not run it."""
        return self._routes(self._plain(as_strings(texts), outside))

    def explain(self, texts: Texts, outside: Outside = None, phrases: int = 10) -> list[Explanation | None]:
        """For each text: its answer, each learner's score, and its strongest `phrases`. None if blank."""
        return explain(self, as_strings(texts), outside, phrases)

    def outcome(self, reviews: Sequence[Any], outside: Outside = None) -> Prediction:
        """For reviews that are already all strings, or all lists of tokens."""
        return self.apply_cascade(reviews, self._plain(reviews, outside))

    def apply_cascade(self, reviews: Sequence[Any], plain: Probabilities) -> Prediction:
        """What becomes of the stack's own probabilities."""
        return Prediction(self.cascade.refine(reviews, plain) if self.cascade else plain, self._routes(plain))

    def features(self, reviews: Sequence[Any], outside: Outside = None) -> Iterator[NamedScores]:
        """The meta level's columns, for successive runs of the reviews."""
        given = self.stack.outside_features(outside, len(reviews))
        for chunk in chunks(reviews):
            learnt = self.stack.features(self.vectoriser.views(reviews[chunk]))
            yield learnt | {name: scores[chunk] for name, scores in given.items()}

    @cached_property
    def trimmed(self) -> "Predictor":
        """Only the learners, views and terms that can move a probability."""
        stack, known = self.stack.trimmed(), self.vectoriser.vocabularies
        vocabularies = {
            it.view: known[it.view].only(terms_read(stack.pipelines, it.view)) for it in stack.pipelines
        }
        return Predictor(replace(self.vectoriser, vocabularies=vocabularies), stack, self.cascade)

    def _plain(self, reviews: Sequence[Any], outside: Outside) -> Probabilities:
        result = np.concatenate(
            [self.stack.probabilities(it) for it in self.trimmed.features(reviews, outside)]
        )
        result[is_blank(reviews)] = np.nan
        return result

    def _routes(self, plain: Probabilities) -> NDArray[np.bool_]:
        return self.cascade.routing.routes(plain) if self.cascade else np.zeros(len(plain), bool)

    def __repr__(self) -> str:
        return f"Predictor(labels={self.labels}, learners={list(self.stack.learners)})"


def as_strings(texts: Any) -> list[str]:
    """One string, or a list, Series, NumPy or Arrow array of them, as a list with "" for each missing one."""
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, dict | bytes) or getattr(texts, "ndim", 1) != 1 or not isinstance(texts, Iterable):
        raise InputError(
            f"cannot read reviews from a {type(texts).__name__}; give a list or column of strings"
        )
    items = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
    return [text if isinstance(text, str) else _missing(text) for text in items]


def _missing(value: object) -> str:
    if value is None or str(value) in ("nan", "<NA>"):
        return ""
    raise InputError(f"a review must be a string or missing, and one is of type {type(value).__name__}")


def load(path: str | os.PathLike[str], *, trust_pickle: bool = False) -> Predictor:
    """Open a saved model, from a folder or an object-store URI. Needs neither Spark nor Java.

    A model with a user's own scikit-learn learner holds a pickle, and opens only with `trust_pickle`.
    """
    content = storage.read(ArrowFolder(path)).content
    if not isinstance(content["fitted"], Predictor):
        raise ModelError(f"{path} holds a single Spark ML stage, which needs Spark; load it by its own class")
    if content["needs_spark"]:
        raise ModelError(
            f"the model at {path} tokenises with Spark stages; use `score` or SentimentStackModel"
        )
    check_trust(content["fitted"].stack, path, trust_pickle)
    if content["fitted"].cascade:
        require_extra()
    return content["fitted"]


def check_trust(stack: Stack, path: object, trust_pickle: bool) -> None:
    if stack.pickles and not (trust_pickle or os.environ.get("STACKSPARK_TRUST_PICKLE") == "1"):
        versions = {f"{name} {it}" for pickled in stack.pickles for name, it in pickled.versions.items()}
        raise ModelError(
            f"the model at {path} holds a pickled learner ({', '.join(sorted(versions))}), which can run any "
            "code; if you trust it, use --trust-pickle, trust_pickle=True or STACKSPARK_TRUST_PICKLE=1"
        )
