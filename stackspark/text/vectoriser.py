"""Turn reviews into named views: counts of n-grams and of pairs of words, and the words in order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stackspark.errors import InputError
from stackspark.settings.text import TermSettings, TextSettings
from stackspark.sparse import SparseRows, count_columns, join_offsets
from stackspark.stored import stored
from stackspark.text import counting
from stackspark.text.cleaning import Cleaner
from stackspark.text.ngrams import KEY_MASK, Grams, fragments, ngrams, pairs
from stackspark.text.tokens import Tokens, adopt, character_kinds, hash_reviews, split
from stackspark.text.vocabulary import CountedTerms, Vocabulary
from stackspark.text.words import reduce_words

type Reviews = Sequence[str] | Sequence[Sequence[str]]  # texts, or each review's tokens

# Each chunk pulls the model's tables into the processor's cache anew, so smaller ones are slower.
_CHUNK_CHARACTERS = 800_000
_CHUNK_REVIEWS = 2_000

# glibc hands each chunk's arrays back to the system, and getting fresh pages costs more than the work on
# them. It stops that once it has seen a larger block freed, of up to 32 MB (see `man mallopt`).
np.empty(31 << 20, np.uint8)


class OrderedTerms(NamedTuple):
    """Row `t` of `columns` holds the word n-grams that start at token `t`; -1 marks an unknown one."""

    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]

    @classmethod
    def join(cls, parts: Sequence[OrderedTerms]) -> OrderedTerms:
        offsets, columns = zip(*parts, strict=True)
        return cls(join_offsets(offsets), np.concatenate(columns))


class Views(NamedTuple):
    """What learners read of a batch: term counts by the name of their view, and the words in order."""

    counts: dict[str, SparseRows]
    order: OrderedTerms | None = None


def is_blank(reviews: Sequence[Any]) -> NDArray[np.bool_]:
    """Which reviews have no tokens, or no text but white space."""
    blank = (not len(review) or (isinstance(review, str) and review.isspace()) for review in reviews)
    return np.fromiter(blank, bool, len(reviews))


def chunks(reviews: Sequence[Any]) -> Iterator[slice]:
    """Cut `reviews` into runs of bounded size, so that memory does not grow with their number."""
    start = size = 0
    for at, review in enumerate(reviews):
        if size >= _CHUNK_CHARACTERS or at - start >= _CHUNK_REVIEWS:
            yield slice(start, at)
            start, size = at, 0
        size += len(review)
    yield slice(start, len(reviews))


def decode_reviews(values: Any) -> list[Any]:
    """Return a column that Spark sent, of text, UTF-8 or tokens, as all strings or all lists of tokens.

    `values` is a list or an Arrow array. A null becomes a blank review.
    """
    values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if any(isinstance(value, bytes) for value in values):
        return [value.decode(errors="replace") if value else "" for value in values]
    if any(isinstance(value, str) for value in values):
        return [value or "" for value in values]
    return [[] if value is None else list(value) for value in values]


def fingerprints(reviews: Sequence[Any]) -> NDArray[np.int64]:
    """Return hashes that are equal for reviews that differ only in case, spacing, markup or punctuation.

    Emoticons count as words. So does the punctuation of a review that has nothing else.
    """
    if not _are_texts(reviews):
        reviews = [" ".join(tokens) for tokens in reviews]
    cleaner = Cleaner(emoticons=True, case_rules="any")
    return np.concatenate([hash_reviews(reviews[chunk], cleaner) for chunk in chunks(reviews)])


def _are_texts(reviews: Sequence[Any]) -> bool:
    return not len(reviews) or isinstance(reviews[0], str)


@stored("tokeniser")
@dataclass(frozen=True)
class Tokeniser:
    """Splits reviews into tokens and n-grams. Make one for a new model with `Tokeniser.latest`.

    A saved model keeps the `version` of the rules that it was trained with. Version 2 added
    emoticons, the Turkish dotted and dotless I, and Korean syllables as tokens.
    """

    settings: TextSettings
    stop_words: Sequence[str] = ()
    version: int = 1

    @classmethod
    def latest(cls, settings: TextSettings, stop_words: Sequence[str] = ()) -> Self:
        return cls(settings, stop_words, version=2)

    @cached_property
    def cleaner(self) -> Cleaner:
        settings = self.settings
        if self.version == 1:
            return Cleaner(settings.lowercase)
        # Settings that drop all punctuation, as the paper's do, drop emoticons with it.
        case_rules = "turkish" if settings.language == "turkish" else "any"
        return Cleaner(settings.lowercase, bool(settings.punctuation), case_rules)

    @property
    def kinds(self) -> NDArray[np.uint8]:
        """The kind of every code point, by which text is split."""
        return character_kinds(self.settings.digits, self.settings.punctuation, syllables=self.version > 1)

    def tokens(self, reviews: Sequence[Any]) -> Tokens:
        """Tokenise texts. Reviews that are already lists of tokens are not cleaned or split again."""
        settings, cleaner = self.settings, self.cleaner
        if _are_texts(reviews):
            tokens = split(reviews, cleaner, self.kinds)
        else:
            tokens = adopt([list(map(cleaner.fold_case, words)) for words in reviews])
        return reduce_words(tokens, settings, self._stop_set)

    def grams(self, tokens: Tokens, view: str) -> Grams:
        """Return the terms of the view "words", "chars" or "pairs"."""
        if view == "words":
            return ngrams(tokens.hashes, tokens.offsets, self.settings.words.ngrams)
        if view == "pairs":
            assert self.settings.pairs
            return pairs(tokens.hashes, tokens.offsets, self.settings.pairs.window)
        if (sizes := self.settings.chars.ngrams) == "auto":
            return fragments(tokens.text, tokens.text_offsets)
        return ngrams(tokens.text, tokens.text_offsets, sizes)

    def document_frequencies(self, reviews: Reviews, views: Sequence[str]) -> dict[str, counting.Frequencies]:
        """For each view, count how many of `reviews` hold each n-gram."""
        parts: dict[str, list[counting.Frequencies]] = {view: [] for view in views}
        for chunk in chunks(reviews):
            tokens = self.tokens(reviews[chunk])
            for view in views:
                parts[view].append(counting.document_frequencies(self.grams(tokens, view)))
        return {view: counting.merge(parts.pop(view)) for view in views}

    @cached_property
    def _stop_set(self) -> frozenset[str]:
        return frozenset(word.casefold() for word in self.stop_words)


def common_terms(
    frequencies: counting.Frequencies, settings: TermSettings, reviews: int
) -> counting.Frequencies:
    """Keep the terms that are common enough, among that many `reviews`, to be given a column."""
    # As in R's tm, a term stays if it is in strictly more than reviews * (1 - sparsity) of them.
    at_least = max(settings.min_reviews, int(reviews * (1 - settings.sparsity)) + 1)
    return counting.most_common(frequencies, at_least, settings.term_limit(reviews))


def counted_terms(
    frequencies: counting.Frequencies,
    settings: TermSettings,
    reviews: int,
    view: str,
    occurrences: int | None = None,
) -> CountedTerms:
    """Make a vocabulary. If rare terms were already dropped, `occurrences` is the total before that."""
    common = common_terms(frequencies, settings, reviews)
    keys, coverage = (
        common & KEY_MASK,
        counting.total(common) / max(occurrences or counting.total(frequencies), 1),
    )
    if view == "words" and not len(keys):
        raise InputError(
            f"no word is common enough in these {reviews:,} reviews to learn from; check the text column, "
            "or lower text.words.min_reviews and raise text.words.sparsity"
        )
    # Very short texts may have no character n-gram or pair, but learners need at least one column.
    return CountedTerms(keys if len(keys) else np.array([KEY_MASK]), coverage)


@stored("vectoriser")
@dataclass(frozen=True)
class Vectoriser:
    """A tokeniser, and a vocabulary for each view."""

    tokeniser: Tokeniser
    vocabularies: dict[str, Vocabulary]

    def views(self, reviews: Reviews) -> Views:
        """Vectorise one of `chunks`."""
        return self.views_of(self.tokeniser.tokens(reviews))

    def only(self, views: Iterable[str]) -> Vectoriser:
        """A vectoriser that makes just those views."""
        return replace(self, vocabularies={view: self.vocabularies[view] for view in views})

    def familiarity(self, reviews: Reviews) -> float:
        """The share of these reviews' word n-grams that are known, relative to the training reviews' share.

        Hashing knows every n-gram, and so gives 1.
        """
        vocabulary = self.vocabularies.get("words")
        frequencies = self.tokeniser.document_frequencies(reviews, ["words"])["words"]
        if not (isinstance(vocabulary, CountedTerms) and len(frequencies)):
            return 1.0
        known = frequencies[vocabulary.columns(frequencies & KEY_MASK) >= 0]
        return counting.total(known) / counting.total(frequencies) / vocabulary.coverage

    def views_of(self, tokens: Tokens) -> Views:
        """Vectorise reviews that this tokeniser has already read."""
        counts, order = {}, None
        for view, vocabulary in self.vocabularies.items():
            grams = self.tokeniser.grams(tokens, view)
            columns = vocabulary.columns(grams.keys)
            counts[view] = count_columns(columns, grams.offsets, vocabulary.width)
            if view == "words":
                shortest, longest = self.tokeniser.settings.words.ngrams
                order = OrderedTerms(tokens.offsets, columns.reshape(-1, longest - shortest + 1))
        return Views(counts, order)
