"""Measure the stack and each of its members on labelled reviews, in one pass over the cluster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble.base_level import NamedScores, join_rows
from stackspark.ensemble.decision import UNSURE, Label
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError
from stackspark.evaluation.report.counts import count_for_report, keep_examples
from stackspark.learners.scores import Classes, log_of, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.reviews.spellings import canonical_label
from stackspark.serving.predictor import Predictor
from stackspark.spark.dataset.sources import REVIEW
from stackspark.spark.runtime.columns import decode_reviews, number_column, text_bytes
from stackspark.spark.runtime.shipping import for_tasks, spread_for
from stackspark.spark.runtime.tasks import Batches, count_slots, tree_sum
from stackspark.spark.stages.sentiment_stack import SentimentStackModel
from stackspark.transformer.cascade import Probabilities

_ROWS_PER_PARTITION = 200_000

Totals = dict[Any, Any]  # values that add up, by name


def class_column(found: Sequence[str], labels: Sequence[Label]) -> Column:
    """The class, from 0, of the column `label`, whose `found` values may have other spellings."""
    known = {canonical_label(label): at for at, label in enumerate(labels)}
    if unknown := [it for it in found if canonical_label(it) not in known]:
        raise InputError(
            f"the reviews have the label {unknown[0]!r}, but the model knows {', '.join(map(str, labels))}; "
            "use the same --label and --classes as in training, or relabel them"
        )
    classes = F.create_map(*(F.lit(it) for name in found for it in (name, known[canonical_label(name)])))
    return classes[F.col("label").cast("string")].cast("long")


def measure(model: SentimentStackModel, reviews: DataFrame, y: Column, rows: int) -> Totals:
    """`reviews` has the column `text`, and about `rows` rows."""
    predictor, has_stages = for_tasks(reviews.sparkSession, model.fitted), model.stages is not None
    outside = predictor.stack.outside_columns

    def work(batches: Batches) -> Iterator[Totals]:
        for batch in batches:
            scores = {name: batch[f"outside{at}"].to_numpy(False) for at, name in enumerate(outside)}
            texts, y = decode_reviews(batch[REVIEW].to_pylist()), batch["y"].to_numpy()
            read = decode_reviews(batch["tokens"].to_pylist()) if has_stages else texts
            features = join_rows(list(predictor.features(read, scores)))
            yield _count_batch(predictor, texts, read, features, y)

    reviews, review = model.prepare(reviews, F.col("text"))
    frame = reviews.select(
        text_bytes(F.col("text")).alias(REVIEW),
        *([review.alias("tokens")] if has_stages else []),
        y.alias("y"),
        *(
            number_column(reviews, name, "the outside score").alias(f"outside{at}")
            for at, name in enumerate(outside)
        ),
    )
    partitions = max(count_slots(reviews.sparkSession), rows // _ROWS_PER_PARTITION)
    return tree_sum(spread_for(predictor, frame, rows).coalesce(partitions), partitions, work)


def _count_batch(
    predictor: Predictor, texts: Sequence[str], read: Sequence[Any], features: NamedScores, y: Classes
) -> Totals:
    """`read` is what the model reads of `texts`."""
    stack, plain = predictor.stack, predictor.stack.probabilities(features)
    probabilities = predictor.apply_cascade(read, plain).probabilities
    predicted = stack.decision.best(probabilities)
    totals = count_answers(stack, features, y, probabilities, predicted)
    for name, candidate in stack.candidates.items():
        totals["meta_learners", name] = ClassificationCounts.of(candidate.log_probabilities(features), y)
    if predictor.cascade:
        totals["routing"] = predictor.cascade.routing.count(plain, stack.decision.best(plain), predicted, y)
    return totals | keep_examples(texts, probabilities, predicted, y)


def count_answers(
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
        **count_for_report(probabilities, predicted, [it.argmax(axis=1) for it in learners.values()], y),
    }


def figures(totals: Totals, stack: Stack, prefix: str = "") -> dict[str, Any]:
    """The metrics, in the sections of a leaderboard."""
    rows, own = totals["stack"].rows, totals["stack"].metrics(prefix)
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
