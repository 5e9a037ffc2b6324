"""Measure the stack and each of its learners, on test reviews or on the validation rows that training kept.

The result is `Totals`: counts and a few examples. They add up over batches, and their size is bounded.
"""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble import meta_table
from stackspark.ensemble.base_level import NamedScores, join_rows
from stackspark.ensemble.decision import UNSURE, Label, held_out_answers
from stackspark.ensemble.stack import Stack
from stackspark.learners.scores import Classes, log_of, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.serving.predictor import Predictor
from stackspark.settings.schema import DecisionSettings
from stackspark.spark.dataset.copies import SAMPLED_FINGERPRINTS
from stackspark.spark.runtime.columns import key_column, match_labels, outside_score, text_bytes
from stackspark.spark.runtime.shipping import for_tasks, spread_for
from stackspark.spark.runtime.tasks import Batches, count_slots, tree_sum
from stackspark.spark.sentiment_stack import SentimentStackModel
from stackspark.text.vectoriser import decode_reviews, fingerprints

_ROWS_PER_PARTITION = 200_000
_MISTAKES = 8
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 2_000, 1_500
_CALIBRATION_BINS = 10

Totals = dict[Any, Any]  # values that can be added, by name
Probabilities = NDArray[np.float64]


class Mistake(NamedTuple):
    """A wrong answer. Mistakes sort by their confidence."""

    confidence: float
    actual: int
    predicted: int
    text: str


class Overlap(NamedTuple):
    """How many of the measured rows have a text that also occurs in training."""

    rows: int
    is_exact: bool


@dataclass(frozen=True)
class Top:
    """The greatest distinct items, greatest first. Adding two keeps the greatest of both."""

    items: list[Any]
    limit: int

    @classmethod
    def of(cls, items: Iterable[Any], limit: int) -> "Top":
        return cls(heapq.nlargest(limit, set(items)), limit)

    def __add__(self, other: "Top") -> "Top":
        return Top.of(self.items + other.items, self.limit)


def class_column(found: Iterable[str], labels: Sequence[Label]) -> Column:
    """The index in a model's `labels` of the column `label`, whose `found` values may be spelt otherwise."""
    classes = F.create_map(*(F.lit(side) for pair in match_labels(found, labels).items() for side in pair))
    return classes[F.col("label").cast("string")].cast("long")


def measure(
    model: SentimentStackModel, reviews: DataFrame, y: Column, rows: int, with_overlap: bool = True
) -> Totals:
    """Measure `model` in one pass. `reviews` has the column `text`, and about `rows` rows of classes `y`."""
    predictor, has_stages = for_tasks(reviews.sparkSession, model.fitted), model.stages is not None
    outside = predictor.stack.outside_columns
    training_fingerprints = model.record.fingerprints if with_overlap else None

    def count(batches: Batches) -> Iterator[Totals]:
        for batch in batches:
            scores = {name: batch[f"outside{index}"].to_numpy(False) for index, name in enumerate(outside)}
            texts = decode_reviews(batch["text"])
            model_input = decode_reviews(batch["tokens"]) if has_stages else texts
            features = join_rows(list(predictor.features(model_input, scores)))
            totals = _count_batch(predictor, texts, model_input, features, batch["y"].to_numpy())
            if training_fingerprints is not None:
                totals["overlap"] = count_overlap(fingerprints(texts), training_fingerprints)
            yield totals

    reviews, tokens = model.prepare(reviews, F.col("text"))
    frame = reviews.select(
        text_bytes(F.col("text")).alias("text"),
        *([tokens.alias("tokens")] if has_stages else []),
        y.alias("y"),
        *(outside_score(reviews, name).alias(f"outside{index}") for index, name in enumerate(outside)),
    )
    partitions = max(count_slots(reviews.sparkSession), rows // _ROWS_PER_PARTITION)
    return tree_sum(spread_for(predictor, frame, rows).coalesce(partitions), partitions, count)


def validation_totals(model: SentimentStackModel, reviews: DataFrame | None) -> Totals:
    """Measure `model` by its stored meta rows. The training `reviews`, if given, supply the examples."""
    table = model.record.meta_table()
    rows, probabilities = meta_table.from_table(table, model.labels)
    settings = DecisionSettings(**model.summary["settings"]["decision"])
    predicted = held_out_answers(probabilities, rows.y, rows.folds, model.labels, settings)
    totals = _count_answers(model.stack, rows.features, rows.y, probabilities, predicted)
    if model.has_cascade:
        totals["routing"] = np.array(model.summary["deep"]["routing"])
    mistakes: list[Mistake] = []
    sample: list[tuple[int, str]] = []
    if reviews is not None:
        keys = table[meta_table.KEY].to_pylist()
        keyed = [key is not None for key in keys]
        wrong = _wrong_answers(probabilities, np.where(keyed, predicted, rows.y), rows.y)
        worst = Top.of(((answer, keys[row]) for row, answer in wrong.items()), _MISTAKES).items
        texts, sample = _fetch_texts(model, reviews, [key for _, key in worst])
        mistakes = [Mistake._make((*answer, texts[key])) for answer, key in worst if key in texts]
    return totals | {"mistakes": Top.of(mistakes, _MISTAKES), "sample": Top.of(sample, _SAMPLE_TEXTS)}


def figures(totals: Totals, stack: Stack, prefix: str = "") -> dict[str, Any]:
    """The metrics of `measure`'s totals, in the sections of a leaderboard."""
    rows, own = totals["stack"].rows, totals["stack"].metrics(prefix, stack.labels)
    if stack.decision.unsure_below:
        own[f"{prefix}unsure_share"] = totals["unsure"] / rows
        own[f"{prefix}accuracy_when_sure"] = totals["sure_and_right"] / max(rows - totals["unsure"], 1)
    if "routing" in totals:
        own[f"{prefix}routed_share"] = float(totals["routing"][0].sum() / rows)
    return {
        "stack": own,
        "learners": {name: totals["learners", name].metrics(prefix) for name in stack.learners},
        "meta_learners": {name: totals["meta_learners", name].metrics(prefix) for name in stack.candidates},
    }


def estimate_overlap(totals: Totals) -> Overlap | None:
    """Scale the share of copies among the rows that could be compared up to all rows, if there were any."""
    compared, copies = totals.get("overlap", (0, 0))
    rows = totals["stack"].rows
    return Overlap(round(rows * copies / compared), bool(compared == rows)) if compared else None


def count_overlap(found: NDArray[np.int64], training_sample: NDArray[np.int64]) -> NDArray[np.int64]:
    """Count the fingerprints that `training_sample` can vouch for, and those of them that it holds.

    The sample is the lowest fingerprints of training, so it says nothing about any that is higher.
    """
    if len(training_sample) >= SAMPLED_FINGERPRINTS:
        found = found[found <= training_sample[-1]]
    return np.array([len(found), np.isin(found, training_sample).sum()])


def count_agreement(
    probabilities: Probabilities, predicted: Classes, learners: Sequence[Classes], y: Classes
) -> dict[str, NDArray]:
    """`learners` holds each base learner's answers. In the square tables, the stack comes after them."""
    answers = np.array([*learners, predicted])
    right = (answers == y).astype(np.float64)
    return {
        "both_right": (right @ right.T).astype(np.int64),
        "differ": np.array([np.count_nonzero(answers != own, axis=1) for own in answers]),
        "calibration": np.array([_calibration(own, y == label) for label, own in enumerate(probabilities.T)]),
    }


def keep_examples(
    texts: Sequence[str], probabilities: Probabilities, predicted: Classes, y: Classes
) -> dict[str, Top]:
    """The most confident mistakes, and a sample that is drawn by hash, so that no partitioning changes it."""
    wrong = _wrong_answers(probabilities, predicted, y)
    openings = (text[:_SAMPLE_CHARACTERS] for text in texts)
    return {
        "mistakes": Top.of((Mistake(*answer, texts[row]) for row, answer in wrong.items()), _MISTAKES),
        "sample": Top.of(((zlib.crc32(text.encode()), text) for text in openings), _SAMPLE_TEXTS),
    }


def _count_batch(
    predictor: Predictor, texts: Sequence[str], model_input: Sequence[Any], features: NamedScores, y: Classes
) -> Totals:
    stack, plain = predictor.stack, predictor.stack.probabilities(features)
    probabilities = predictor.apply_cascade(model_input, plain).probabilities
    predicted = stack.decision.best(probabilities)
    totals = _count_answers(stack, features, y, probabilities, predicted)
    for name, candidate in stack.candidates.items():
        totals["meta_learners", name] = ClassificationCounts.of(candidate.log_probabilities(features), y)
    if predictor.cascade:
        totals["routing"] = predictor.cascade.routing.count(plain, stack.decision.best(plain), predicted, y)
    return totals | keep_examples(texts, probabilities, predicted, y)


def _count_answers(
    stack: Stack, features: NamedScores, y: Classes, probabilities: Probabilities, predicted: Classes
) -> Totals:
    """The counts for the base learners, and for a stack that gave these answers."""
    learners = {name: per_class(features[name]) for name in stack.learners}
    choices = stack.decision.choose(probabilities)
    return {
        "stack": ClassificationCounts.of(log_of(probabilities), y, predicted),
        "unsure": np.count_nonzero(choices == UNSURE),
        "sure_and_right": np.count_nonzero(choices == y),
        **{("learners", name): ClassificationCounts.of(scores, y) for name, scores in learners.items()},
        **count_agreement(probabilities, predicted, [own.argmax(axis=1) for own in learners.values()], y),
    }


def _wrong_answers(
    probabilities: Probabilities, predicted: Classes, y: Classes
) -> dict[int, tuple[float, int, int]]:
    """For each row that was misjudged, the fields of a Mistake that come before its text."""
    rows = np.flatnonzero(predicted != y)
    fields = (probabilities[rows, predicted[rows]].tolist(), y[rows].tolist(), predicted[rows].tolist())
    return dict(zip(rows.tolist(), zip(*fields, strict=True), strict=True))


def _calibration(probability: NDArray[np.float64], is_member: NDArray[np.bool_]) -> list[NDArray]:
    """For each bin of probability: the rows, the expected number of the class's members, and the true one."""
    bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    return [np.bincount(bins, weights, _CALIBRATION_BINS) for weights in (None, probability, is_member)]


def _fetch_texts(
    model: SentimentStackModel, reviews: DataFrame, keys: list[object]
) -> tuple[dict[object, str], list[tuple[int, str]]]:
    """Fetch the openings of the texts with those row keys, and of a sample with their hashes.

    The driver gets one row for each key and each sampled text, however many reviews share them.
    """
    text_hash, key_name = F.xxhash64("text"), model.getOrDefault(model.keyCol)
    key = key_column(reviews, key_name, "keyCol") if key_name else text_hash
    is_wanted = key.isin(keys) if keys else F.lit(False)
    is_sampled = F.pmod(text_hash, F.lit(model.summary["rows"])) < _SAMPLE_TEXTS
    groups = (
        reviews.where(is_wanted | is_sampled)
        .groupBy(F.when(is_wanted, key).alias("key"), F.when(is_sampled, text_hash).alias("sampled"))
        .agg(
            F.min(text_hash),
            F.max(text_hash),
            F.first(text_bytes(F.substring("text", 1, _SAMPLE_CHARACTERS))),
        )
        .collect()
    )
    texts: dict[int, str] = {}
    hashes_by_key: dict[object, set[int]] = {}
    for row_key, _, lowest, highest, opening in groups:
        texts[lowest] = opening.decode(errors="replace")
        hashes_by_key.setdefault(row_key, set()).update((lowest, highest))
    # A key that the user gave to several texts does not say which of them was misjudged.
    by_key = {row_key: texts[min(hashes)] for row_key, hashes in hashes_by_key.items() if len(hashes) == 1}
    return by_key, [(group.sampled, texts[group.sampled]) for group in groups if group.sampled is not None]
