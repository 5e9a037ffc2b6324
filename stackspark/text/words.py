"""Drop stop words and short words, and reduce the rest to lemmas and stems."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import Stemmer

from stackspark.settings.text import TextSettings
from stackspark.text.characters import spell
from stackspark.text.languages import language_code
from stackspark.text.tokens import Tokens, adopt


def reduce_words(tokens: Tokens, settings: TextSettings, stop_words: Collection[str]) -> Tokens:
    """Each distinct word is handled once. A token that stays keeps its place in the text."""
    if not (stop_words or settings.min_length > 1 or settings.lemmatise or settings.stem):
        return tokens
    word_of_token, words = _distinct_words(tokens)
    is_kept = [len(word) >= settings.min_length and word.casefold() not in stop_words for word in words]
    hashes = adopt([base_forms(words, settings)]).hashes
    kept = np.flatnonzero(np.array(is_kept, bool)[word_of_token])
    return tokens._replace(
        hashes=hashes[word_of_token[kept]],
        starts=tokens.starts[kept],
        ends=tokens.ends[kept],
        offsets=np.searchsorted(kept, tokens.offsets),
    )


def base_forms(words: list[str], settings: TextSettings) -> list[str]:
    if settings.lemmatise:
        import simplemma  # slow to import, and seldom used

        code = language_code(settings.language)
        words = [word and simplemma.lemmatize(word, code) for word in words]
        words = [word.casefold() for word in words] if settings.lowercase else words
    if settings.stem:
        # A stemmer is cheap to make, and must not be shared between threads.
        words = Stemmer.Stemmer(settings.language, 0).stemWords(words)
    return words


def _distinct_words(tokens: Tokens) -> tuple[np.ndarray, list[str]]:
    encoded = pa.array(tokens.hashes).dictionary_encode()
    word_of_token = encoded.indices.to_numpy()
    example = np.empty(len(encoded.dictionary), np.int64)
    example[word_of_token] = np.arange(len(word_of_token))
    text = spell(tokens.text)
    spans = zip(tokens.starts[example].tolist(), tokens.ends[example].tolist(), strict=True)
    return word_of_token, [text[start:end].replace("`", "'") for start, end in spans]
