"""Score reviews in this process. Spark's workers run this same code."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.aspects.model import Mention, MentionModel
from stackspark.aspects.topics import Topics
from stackspark.ensemble.base_level import NamedScores, join_rows, terms_read
from stackspark.ensemble.blend import start_features
from stackspark.ensemble.decision import UNSURE_LABEL, Label
from stackspark.ensemble.meta_features import START_PREFIX
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError, ModelError
from stackspark.learners import ensembles  # noqa: F401 - registers its stored types
from stackspark.learners.scores import log_of
from stackspark.ratings import star_values
from stackspark.serving import storage
from stackspark.serving.explanations import Explanation, explain
from stackspark.serving.folders import ArrowFolder
from stackspark.stored import stored
from stackspark.text.vectoriser import Vectoriser, chunks, is_blank
from stackspark.transformer.cascade import Cascade, Probabilities
from stackspark.transformer.packed import require_extra

type Texts = str | Iterable[str | None]
type Outside = Mapping[str, Any] | None  # for a model that was trained with outside scores: a column of each


class Prediction(NamedTuple):
    probabilities: Probabilities  # rows x classes; NaN for a blank review
    routed: NDArray[np.bool_]  # whether a transformer read the review


@stored("predictor")
@dataclass(frozen=True)
class Predictor:
    """A trained model that scores reviews in this process, with no Spark.

    Get one from `stackspark.load`, or as the attribute `fitted` of a `SentimentStackModel`. It never
    changes, so threads may share it, and it can be pickled.

    Attributes
    ----------
    labels : list
        The classes, in the order of the columns of `predict_proba`.
    vectoriser : Vectoriser
        Turns text into term counts.
    stack : Stack
        The base learners, the meta learner and the decision.
    cascade : Cascade or None
        The transformer that reads the least certain reviews, if there is one.
    mention_model : MentionModel or None
        Judges the opinion at each mention of a topic.
    start : Predictor or None
        The model that this one started from. The meta learner reads its scores.

    Examples
    --------
    >>> model = stackspark.load("model")
    >>> model.labels
    ['negative', 'positive']
    >>> model.predict(["A waste of money.", "I love it.", ""])
    ['negative', 'positive', None]
    """

    vectoriser: Vectoriser
    stack: Stack
    cascade: Cascade | None = None
    mention_model: MentionModel | None = None
    start: Predictor | None = None

    @property
    def labels(self) -> list[Label]:
        return list(self.stack.labels)

    def predict(self, texts: Texts, outside: Outside = None) -> list[Label | None]:
        """Predict a label for each review.

        Parameters
        ----------
        texts : str, or a list, pandas Series, NumPy array or Arrow array of str
            One review, or several.
        outside : mapping of str to array, optional
            For a model that was trained with outside scores: each score's name, and a value for each review.

        Returns
        -------
        list
            A label for each review. It is None for a blank or missing review, and "unsure" where the
            confidence is below the setting ``decision.unsure_below``.

        Examples
        --------
        >>> model.predict("It broke at once.")
        ['negative']
        """
        return self.answers(self.predict_proba(texts, outside))

    def predict_proba(self, texts: Texts, outside: Outside = None) -> NDArray[np.float64]:
        """Predict the calibrated probability of each class.

        A review with little evidence, such as one in another language, gets probabilities near the
        classes' shares of the training rows.

        Parameters
        ----------
        texts, outside
            As for `predict`.

        Returns
        -------
        ndarray of shape (reviews, classes)
            The columns are in the order of `labels`. A blank or missing review's row is NaN.

        Examples
        --------
        >>> model.predict_proba(["I love it.", "qwzx plmk."]).round(1)[1]
        array([0.5, 0.5])
        """
        return self.outcome(as_strings(texts), outside).probabilities

    def expected_stars(self, texts: Texts, outside: Outside = None) -> NDArray[np.float64]:
        """Predict each review's rating: the mean of the classes' stars, each weighed by its probability.

        Parameters
        ----------
        texts, outside
            As for `predict`.

        Returns
        -------
        ndarray of shape (reviews,)
            It is NaN for a blank or missing review.
        """
        if (stars := star_values(self.labels)) is None:
            raise ModelError("this model's classes are not ratings; train with `classes=5`")
        return self.predict_proba(texts, outside) @ stars

    def explain(self, texts: Texts, outside: Outside = None, phrases: int = 10) -> list[Explanation | None]:
        """Explain the answer for each review.

        Parameters
        ----------
        texts, outside
            As for `predict`.
        phrases : int, default 10
            The most phrases to report for a review. Each costs one more scoring of it.

        Returns
        -------
        list of Explanation
            One for each review, or None for a blank or missing one.

        Examples
        --------
        >>> [why] = model.explain("The lamp was superb", phrases=1)
        >>> why.prediction, len(why.phrases)
        ('positive', 1)
        """
        return explain(self, as_strings(texts), outside, phrases)

    def mentions(self, texts: Texts, topics: Topics) -> list[list[Mention]]:
        """Find where each review mentions these topics, and the opinion that it gives there.

        Parameters
        ----------
        texts
            As for `predict`.
        topics : mapping of str to list of str
            Each topic's name, and its words and phrases. They match whole words, in any case.

        Returns
        -------
        list of list of Mention
            The mentions of each review, in the order of its text.

        Raises
        ------
        ModelError
            If the model was saved without the part that judges mentions.

        Examples
        --------
        >>> topics = {"lamp": ["lamp", "lamps"], "sofa": ["sofa"]}
        >>> [found] = model.mentions("The lamp was superb, but the sofa was awful.", topics)
        >>> [(mention.topic, mention.start, mention.end, mention.label) for mention in found]
        [('lamp', 4, 8, 'positive'), ('sofa', 29, 33, 'negative')]
        """
        return self.require_mention_model().mentions(as_strings(texts), topics, self.labels)

    def require_mention_model(self) -> MentionModel:
        """Return `mention_model`, or raise a ModelError that says how to get one."""
        if self.mention_model is None:
            raise ModelError(
                "this model cannot judge mentions, because it was saved by an earlier version or learnt from "
                "tokens or very little text; train it again, on plain text"
            )
        return self.mention_model

    def routed(self, texts: Texts, outside: Outside = None) -> NDArray[np.bool_]:
        """Find which reviews the transformer would read, without running it.

        Parameters
        ----------
        texts, outside
            As for `predict`.

        Returns
        -------
        ndarray of bool
            All False for a model that has no transformer.
        """
        return self._routes(self._stack_probabilities(as_strings(texts), outside))

    def answers(self, probabilities: NDArray[np.float64]) -> list[Label | None]:
        """Turn the result of `predict_proba` into that of `predict`, without scoring again."""
        answers = [*self.labels, UNSURE_LABEL, None]  # UNSURE and BLANK are indices from the end.
        return [answers[choice] for choice in self.stack.decision.choose(probabilities).tolist()]

    def outcome(self, reviews: Sequence[Any], outside: Outside = None) -> Prediction:
        """Score reviews that are already all strings, or all lists of tokens."""
        return self.apply_cascade(reviews, self._stack_probabilities(reviews, outside))

    def apply_cascade(self, reviews: Sequence[Any], plain: Probabilities) -> Prediction:
        """Given the stack's probabilities, re-score the least certain rows with the transformer, if any."""
        refined = self.cascade.refine(reviews, plain, self._text_features) if self.cascade else plain
        return Prediction(refined, self._routes(plain))

    def features(self, reviews: Sequence[Any], outside: Outside = None) -> Iterator[NamedScores]:
        """Yield the meta features of successive chunks of the reviews."""
        return self._features(
            reviews, outside, lambda chunk: self.stack.features(self.vectoriser.views(chunk))
        )

    @cached_property
    def trimmed(self) -> Predictor:
        """A faster copy, with only the learners, views and terms that can move a probability."""
        stack, known = self.stack.trimmed(), self.vectoriser.vocabularies
        views = dict.fromkeys(pipeline.view for pipeline in stack.pipelines)
        vocabularies = {view: known[view].only(terms_read(stack.pipelines, view)) for view in views}
        return Predictor(
            replace(self.vectoriser, vocabularies=vocabularies), stack, self.cascade, start=self.start
        )

    def _features(
        self, reviews: Sequence[Any], outside: Outside, from_text: Callable[[Sequence[Any]], NamedScores]
    ) -> Iterator[NamedScores]:
        given = self.stack.outside_features(outside, len(reviews))
        for chunk in chunks(reviews):
            outside_scores = {name: scores[chunk] for name, scores in given.items()}
            yield from_text(reviews[chunk]) | outside_scores | self._start_features(reviews[chunk])

    def _start_features(self, reviews: Sequence[Any]) -> NamedScores:
        if self.start:
            return start_features(log_of(self.start.outcome(reviews).probabilities))
        # A layer that has been parted from its start takes that model's scores as missing.
        names = [name for name in self.stack.final_estimator.inputs if name.startswith(START_PREFIX)]
        return {name: np.full((len(reviews), 1), np.nan) for name in names}

    def _text_features(self, reviews: Sequence[Any]) -> NamedScores:
        stack, vectoriser = self.trimmed.stack, self.trimmed.vectoriser
        return join_rows([stack.features(vectoriser.views(reviews[chunk])) for chunk in chunks(reviews)])

    def _stack_probabilities(self, reviews: Sequence[Any], outside: Outside) -> Probabilities:
        trimmed = self.trimmed
        batches = trimmed._features(
            reviews, outside, partial(trimmed.stack.features_by_need, trimmed.vectoriser)
        )
        probabilities = np.concatenate([self.stack.probabilities(features) for features in batches])
        probabilities[is_blank(reviews)] = np.nan
        return probabilities

    def _routes(self, plain: Probabilities) -> NDArray[np.bool_]:
        return self.cascade.routing.routes(plain) if self.cascade else np.zeros(len(plain), bool)

    def __repr__(self) -> str:
        return f"Predictor(labels={self.labels}, learners={list(self.stack.learners)})"

    def _repr_html_(self) -> str:
        vocabularies = self.vectoriser.vocabularies
        facts = {
            "Labels": self.labels,
            "Learners trained": self.stack.learners,
            "Learners that score": self.stack.trimmed().learners,
            "Terms": [f"{view}: {vocabulary.width:,}" for view, vocabulary in vocabularies.items()],
            "Outside scores": self.stack.outside_columns,
            "Transformer": [self.cascade.transformer.name] if self.cascade else [],
        }
        rows = (
            f'<tr><th>{name}</th><td style="text-align:left">{escape(", ".join(map(str, values)))}</td></tr>'
            for name, values in facts.items()
            if values
        )
        return f"<table><caption>stackspark.Predictor</caption>{''.join(rows)}</table>"


def as_strings(texts: Any) -> list[str]:
    """Turn one string, or any column of them, into a list that has "" for each missing one."""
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
    """Open a saved model for scoring in this process. It needs neither Spark nor Java.

    Parameters
    ----------
    path : str or path-like
        The folder that ``stackspark train`` or `SentimentStackModel.save` wrote, or any URI that Arrow
        opens, such as ``s3://bucket/model``.
    trust_pickle : bool, default False
        A model with your own scikit-learn learner holds a pickle, which can run any code. Such a model
        opens only if this is true.

    Returns
    -------
    Predictor

    Raises
    ------
    ModelError
        If the model is missing or damaged, needs Spark to score, or holds a pickle that is not trusted.

    Examples
    --------
    >>> stackspark.load("model").predict("Well worth it.")
    ['positive']
    """
    content = storage.read(ArrowFolder(path), trust_pickle).content
    if not isinstance(content["fitted"], Predictor):
        raise ModelError(f"{path} holds a single Spark ML stage, which needs Spark; load it by its own class")
    if content["needs_spark"]:
        raise ModelError(
            f"the model at {path} tokenises with Spark stages; use `score` or SentimentStackModel"
        )
    if content["fitted"].cascade:
        require_extra()
    return content["fitted"]
