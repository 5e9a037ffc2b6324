"""How text becomes terms. conf/presets/default.toml explains each setting."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from stackspark.settings.section import Section
from stackspark.stored import stored

NgramSize = Annotated[int, Field(ge=1, le=8)]
Language = Literal[
    "danish", "dutch", "english", "finnish", "french", "german", "hungarian",
    "italian", "norwegian", "portuguese", "russian", "spanish", "swedish", "turkish",
]  # fmt: skip


class TermSettings(Section):
    ngrams: tuple[NgramSize, NgramSize]
    terms: Literal["counted", "hashed"]
    max_terms: int = Field(ge=1, le=16_000_000)  # a column must fit in the low bits of a key
    min_reviews: PositiveInt
    sparsity: float = Field(gt=0, le=1)
    min_ratio: float = Field(ge=0)

    @model_validator(mode="after")
    def _shortest_comes_first(self) -> Self:
        if self.ngrams[0] > self.ngrams[1]:
            raise ValueError("ngrams must be [shortest, longest]")
        return self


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
    words: TermSettings
    chars: TermSettings

    def terms(self, view: str) -> TermSettings:
        return self.chars if view == "chars" else self.words
