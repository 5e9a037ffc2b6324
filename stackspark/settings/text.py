"""How text becomes terms. conf/presets/default.toml explains each setting."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from stackspark.settings.section import Section
from stackspark.stored import stored

NgramSize = Annotated[int, Field(ge=1, le=8)]
TermCount = Annotated[int, Field(ge=1, le=16_000_000)]  # a column must fit in the low bits of a key
Language = Literal[
    "danish", "dutch", "english", "finnish", "french", "german", "hungarian",
    "italian", "norwegian", "portuguese", "russian", "spanish", "swedish", "turkish",
]  # fmt: skip

_FEWEST_TERMS, _MOST_TERMS = 400_000, 2_000_000
_MOST_WEIGHTS = 4_000_000  # the solver on the driver needs about 200 bytes for each


class TermSettings(Section):
    terms: Literal["counted", "hashed"]
    max_terms: TermCount | Literal["auto"]
    min_reviews: PositiveInt
    sparsity: float = Field(gt=0, le=1)
    min_ratio: float = Field(ge=0)

    def term_limit(self, reviews: int = 0, classes: int = 2) -> int:
        """The most terms to keep. "auto" allows more for more reviews, and fewer for very many classes."""
        if self.max_terms != "auto":
            return self.max_terms
        weights_per_term = 1 if classes == 2 else classes
        return min(max(_FEWEST_TERMS, 4 * reviews), _MOST_TERMS, _MOST_WEIGHTS // weights_per_term)


class NgramSettings(TermSettings):
    ngrams: tuple[NgramSize, NgramSize] | Literal["auto"]

    @model_validator(mode="after")
    def _shortest_comes_first(self) -> Self:
        if self.ngrams != "auto" and self.ngrams[0] > self.ngrams[1]:
            raise ValueError("ngrams must be [shortest, longest]")
        return self


class WordSettings(NgramSettings):
    ngrams: tuple[NgramSize, NgramSize]


class PairSettings(TermSettings):
    window: int = Field(ge=1, le=8)


@stored("text_settings")
class TextSettings(Section):
    lowercase: bool
    digits: bool
    punctuation: str
    min_length: PositiveInt
    language: Language
    stop_words: Literal["keep", "drop", "drop_with_negations"]
    lemmatise: bool
    stem: bool
    spark_nlp: bool
    stages: str
    vocabulary_sample_mb: PositiveFloat
    words: WordSettings
    chars: NgramSettings
    pairs: PairSettings | None = None  # None in a model that was saved before this view existed

    def terms(self, view: str) -> TermSettings:
        return getattr(self, view)
