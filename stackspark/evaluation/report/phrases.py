"""The strongest phrases for each class. A model keeps only hashes, so sample reviews supply the names."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.serving.phrases import weights_for, word_weights
from stackspark.serving.predictor import Predictor
from stackspark.sparse import SparseRows, count_columns
from stackspark.text import counting
from stackspark.text.ngrams import KEY_MASK, LOW_MASK
from stackspark.text.tokens import spell
from stackspark.text.vocabulary import UNKNOWN, CountedTerms

LEAST_REVIEWS = 3  # a rarer phrase may be an accident, or belong to one writer
_SHOWN = 12
_CANDIDATES = 30_000


class StrongPhrase(NamedTuple):
    text: str
    strength: float  # as a share of the class's strongest


def strongest_phrases(predictor: Predictor, texts: Sequence[str]) -> list[list[StrongPhrase]]:
    """For each class, the phrases of `texts` that pull hardest towards it."""
    tokeniser = predictor.vectoriser.tokeniser
    tokens, (shortest, longest) = tokeniser.tokens(texts), tokeniser.settings.words.ngrams
    grams, text = tokeniser.grams(tokens, "words"), spell(tokens.text)
    common = counting.most_common(counting.document_frequencies(grams), LEAST_REVIEWS, _CANDIDATES)
    if not len(keys := common & KEY_MASK):
        return [[] for _ in predictor.labels]
    candidates, example = CountedTerms(keys).columns(grams.keys), np.zeros(len(keys), np.int64)
    occurrences = np.flatnonzero(candidates != UNKNOWN)
    example[candidates[occurrences]] = occurrences

    def words(candidate: int) -> tuple[str, set[str]]:
        """The phrase as one of its occurrences spells it, and the set of its words."""
        first, extra = divmod(example[candidate], longest - shortest + 1)
        starts, ends = (edges[first : first + shortest + extra] for edges in (tokens.starts, tokens.ends))
        name = " ".join(text[starts[0] : ends[-1]].split()).strip(". ")
        return name, {text[start:end] for start, end in zip(starts, ends, strict=True)} - {"."}

    if word_weights(predictor.stack):
        pulls = _linear_pulls(predictor, keys)
    else:
        pulls = _observed_pulls(predictor, texts, count_columns(candidates, grams.offsets, len(keys)))
    # Pull alone would put rare turns of phrase ahead of the words that do most of the work.
    return [_distinct(words, pull * np.log(common & LOW_MASK)) for pull in pulls]


def _linear_pulls(predictor: Predictor, keys: NDArray[np.uint64]) -> list[NDArray]:
    """For each class, the linear learners' weights, scaled so that each learner has an equal say."""
    columns, pulls = predictor.vectoriser.vocabularies["words"].columns(keys), []
    for label in range(len(predictor.labels)):
        weights = [weights_for(learner, label, columns) for learner in word_weights(predictor.stack)]
        pulls.append(np.sum([own / (np.abs(own).max() or 1) for own in weights], axis=0))
    return pulls


def _observed_pulls(predictor: Predictor, texts: Sequence[str], holding: SparseRows) -> list[NDArray]:
    """For each class, how much likelier the stack finds it in the reviews that hold the phrase."""
    probabilities = np.nan_to_num(predictor.predict_proba(texts, average_outside(predictor, len(texts))))
    lifts = np.repeat(probabilities - probabilities.mean(axis=0), np.diff(holding.offsets), axis=0)
    return [np.bincount(holding.columns, lift) / np.bincount(holding.columns) for lift in lifts.T]


def average_outside(predictor: Predictor, rows: int) -> dict[str, NDArray[np.float64]]:
    """Outside scores that leave the answer to the text: a missing one counts as average."""
    return {name: np.full(rows, np.nan) for name in predictor.stack.outside_columns}


def _distinct(
    words: Callable[[int], tuple[str, set[str]]], strengths: NDArray[np.float64]
) -> list[StrongPhrase]:
    """The strongest phrases, less those that span two sentences or repeat a stronger one's words."""
    chosen: list[StrongPhrase] = []
    said: list[set[str]] = []
    for candidate in np.argsort(-strengths, kind="stable"):
        if len(chosen) == _SHOWN or strengths[candidate] <= 0:
            break
        name, own = words(candidate)
        if own and ". " not in name and not any(own <= other or other <= own for other in said):
            chosen.append(StrongPhrase(name, float(strengths[candidate] / strengths.max())))
            said.append(own)
    return chosen
