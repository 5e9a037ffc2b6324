"""Count the vocabulary across the cluster, on a sample of bounded size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.ml.feature import StopWordsRemover

from stackspark.errors import SettingsError
from stackspark.settings.schema import MEGABYTE
from stackspark.settings.text import TextSettings
from stackspark.spark.dataset.rows import Dataset
from stackspark.spark.dataset.sources import REVIEW
from stackspark.spark.runtime.tasks import Batches, merge_by_key
from stackspark.text import counting
from stackspark.text.vectoriser import Tokeniser, Vectoriser, common_terms, counted_terms, decode_reviews
from stackspark.text.vocabulary import HashedTerms, Vocabulary
from stackspark.text.words import choose_stop_words

_BYTES_PER_TASK = 32 * MEGABYTE
_SHARDS = 8  # ranges of keys; one task merges the counts of each, and keeps its commonest terms


def stop_words(settings: TextSettings) -> list[str]:
    if settings.stop_words == "keep":
        return []
    return choose_stop_words(StopWordsRemover.loadDefaultStopWords(settings.language), settings)


def make_tokeniser(settings: TextSettings) -> Tokeniser:
    """Make a new model's tokeniser. It keeps a copy of Spark's stop list, so that scoring needs no Spark."""
    if settings.stages or settings.spark_nlp:
        raise SettingsError("only SentimentStack and `train` take text.stages and text.spark_nlp; unset them")
    return Tokeniser.latest(settings, stop_words(settings))


def fit_vectoriser(rows: Dataset, tokeniser: Tokeniser, views: Sequence[str]) -> Vectoriser:
    """Give each view its vocabulary. The model keeps the settings, with "auto" replaced by a number."""
    settings = tokeniser.settings
    for view in views:
        limit = settings.terms(view).term_limit(rows.total, max(len(rows.counts), 2))
        settings = settings.model_copy(
            update={view: settings.terms(view).model_copy(update={"max_terms": limit})}
        )
    tokeniser = replace(tokeniser, settings=settings)
    counted = [view for view in views if settings.terms(view).terms == "counted"]
    vocabularies: dict[str, Vocabulary] = {
        view: HashedTerms(settings.terms(view).term_limit()) for view in views
    }
    if counted:
        vocabularies |= _count(rows, tokeniser, counted)
    return Vectoriser(tokeniser, vocabularies)


def _count(rows: Dataset, tokeniser: Tokeniser, views: list[str]) -> dict[str, Vocabulary]:
    settings = tokeniser.settings
    share = min(1, settings.vocabulary_sample_mb * MEGABYTE / max(rows.size, 1))
    reviews = round(rows.total * share)

    def count_shards(batches: Batches) -> Iterator[tuple[int, Any]]:
        parts = [tokeniser.document_frequencies(decode_reviews(batch[REVIEW]), views) for batch in batches]
        for view in views:
            counts = counting.merge(part.pop(view) for part in parts)
            edges = np.searchsorted(
                counts, np.arange(1, _SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS)
            )
            for shard, piece in enumerate(np.split(counts, edges)):
                yield views.index(view) * _SHARDS + shard, (view, piece)

    def merge(pieces: list[tuple[str, counting.Frequencies]]) -> tuple[str, counting.Frequencies, int]:
        view, shard = pieces[0][0], counting.merge(piece for _, piece in pieces)
        return view, common_terms(shard, settings.terms(view), reviews), counting.total(shard)

    def vocabulary(view: str) -> Vocabulary:
        _, frequencies, totals = zip(*(shard for shard in shards if shard[0] == view), strict=True)
        return counted_terms(np.concatenate(frequencies), settings.terms(view), reviews, view, sum(totals))

    sample = rows.sample(share).select(REVIEW)
    # Few tasks send few counts, since each merges its own. The tasks must still fit in memory.
    tasks = max(rows.slots, math.ceil(rows.size * share / _BYTES_PER_TASK))
    sample = sample.repartition(tasks) if rows.partitions < tasks else sample.coalesce(tasks)
    shards = merge_by_key(sample, count_shards, merge)
    return {view: vocabulary(view) for view in views}
