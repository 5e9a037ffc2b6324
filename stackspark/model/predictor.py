"""From text to labels, in this process. Spark's workers run this same code."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stackspark.errors import InputError, ModelError
from stackspark.model import files
from stackspark.model.folders import ArrowFolder
from stackspark.model.stack import Label, Stack
from stackspark.stored import stored
from stackspark.text.vectoriser import Vectoriser, chunks, is_blank

Texts = str | Iterable[str | None]


@stored
@dataclass(frozen=True)
class Predictor:
    """A trained model. It never changes, so threads may share it, and it can be pickled."""

    vectoriser: Vectoriser
    stack: Stack

    @property
    def labels(self) -> list[Label]:
        return list(self.stack.labels)

    def predict(self, texts: Texts) -> list[Label | None]:
        """A label for each text, or None for a blank one."""
        probabilities = self.predict_proba(texts)
        choices = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
        answers = [*self.labels, None]
        return [answers[choice] for choice in choices.tolist()]

    def predict_proba(self, texts: Texts) -> NDArray[np.float64]:
        """Rows x classes, in the order of `labels`. A blank text's row is NaN."""
        return self.probabilities(as_strings(texts))

    def probabilities(self, reviews: Sequence[Any]) -> NDArray[np.float64]:
        """As `predict_proba`, for reviews that are already all strings, or all lists of tokens."""
        parts = [self.stack.probabilities(self.vectoriser.views(reviews[chunk])) for chunk in chunks(reviews)]
        result = np.concatenate(parts)
        result[is_blank(reviews)] = np.nan
        return result

    def __repr__(self) -> str:
        return f"Predictor(labels={self.labels}, learners={list(self.stack.learners)})"


def as_strings(texts: Any) -> list[str]:
    """One string, or a list, Series, NumPy or Arrow array of them, as a list with "" for each missing one."""
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, dict | bytes) or getattr(texts, "ndim", 1) != 1 or not isinstance(texts, Iterable):
        raise InputError(f"cannot read reviews from a {type(texts).__name__}; give a list or column of strings")
    items = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
    return [text if isinstance(text, str) else _missing(text) for text in items]


def _missing(value: object) -> str:
    if value is None or str(value) in ("nan", "<NA>"):
        return ""
    raise InputError(f"a review must be a string or missing, and one is of type {type(value).__name__}")


def load(path: str | os.PathLike[str]) -> Predictor:
    """Open a saved model, from a folder or an object-store URI. Needs neither Spark nor Java."""
    fitted = files.read(ArrowFolder(path)).content["fitted"]
    if not isinstance(fitted, Predictor):
        raise ModelError(f"{path} holds a single Spark ML stage, which needs Spark; load it by its own class")
    return fitted
