"""The strongest phrases for each class. A model keeps only hashes, so sample reviews supply the names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.model.explain_phrases import evidence_for, word_evidence
from stackspark.model.predictor import Predictor
from stackspark.text import counting
from stackspark.text.characters import spell
from stackspark.text.ngrams import KEY_MASK, LOW_MASK
from stackspark.text.vocabulary import UNKNOWN, CountedTerms

LEAST_REVIEWS = 3  # a rarer phrase may be an accident, or belong to one writer
_SHOWN = 12
_CANDIDATES, _CANDIDATES_TO_SCORE = 30_000, 3_000


class StrongPhrase(NamedTuple):
    text: str
    strength: float  # as a share of the class's strongest


def strongest_phrases(predictor: Predictor, texts: Sequence[str]) -> list[list[StrongPhrase]]:
    """By the linear learners' weights; without such a learner, by the stack's verdict on the phrase alone."""
    tokeniser, evidence = predictor.vectoriser.tokeniser, word_evidence(predictor.stack)
    tokens, (shortest, longest) = tokeniser.tokens(texts), tokeniser.settings.words.ngrams
    grams = tokeniser.grams(tokens, "words")
    limit = _CANDIDATES if evidence else _CANDIDATES_TO_SCORE
    common = counting.most_common(counting.tally(grams), LEAST_REVIEWS, limit)
    keys = common & KEY_MASK
    if not len(keys):
        return [[] for _ in predictor.labels]
    candidate_of_gram, example = CountedTerms(keys).columns(grams.keys), np.zeros(len(keys), np.int64)
    occurrences = np.flatnonzero(candidate_of_gram != UNKNOWN)
    example[candidate_of_gram[occurrences]] = occurrences
    first, extra = np.divmod(example, longest - shortest + 1)
    text, spans = (
        spell(tokens.text),
        zip(tokens.starts[first], tokens.ends[first + shortest + extra - 1], strict=True),
    )
    names = [" ".join(text[start:end].split()) for start, end in spans]
    if evidence:
        columns = predictor.vectoriser.vocabularies["words"].columns(keys)
        strengths = [
            np.sum([_scaled(evidence_for(it, label, columns)) for it in evidence], axis=0)
            for label in range(len(predictor.labels))
        ]
    else:
        unknown = dict.fromkeys(predictor.stack.outside_columns, np.full(len(names), np.nan))
        probabilities = np.nan_to_num(predictor.probabilities(names, unknown))
        strengths = list((probabilities - np.median(probabilities, axis=0)).T)
    # Pull alone would put rare turns of phrase ahead of the words that do most of the work.
    return [_distinct(names, it * np.log(common & LOW_MASK)) for it in strengths]


def _scaled(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    return weights / (np.abs(weights).max() or 1)


def _distinct(names: list[str], strengths: NDArray[np.float64]) -> list[StrongPhrase]:
    """After "worst", there is no news in "the worst"."""
    chosen: list[StrongPhrase] = []
    for at in np.argsort(-strengths, kind="stable"):
        if len(chosen) == _SHOWN or strengths[at] <= 0:
            break
        name = names[at].strip(". ")
        if name and not any(name in it.text or it.text in name for it in chosen):
            chosen.append(StrongPhrase(name, float(strengths[at] / strengths.max())))
    return chosen
