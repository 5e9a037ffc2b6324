"""Measure the stack and each of its members on labelled reviews, in one pass over the cluster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.errors import InputError
from stackspark.learners.scores import Classes, per_class
from stackspark.metrics import Outcomes
from stackspark.model.base_level import Evidence, join_rows
from stackspark.model.decision import UNSURE, Label
from stackspark.model.predictor import Predictor
from stackspark.model.stack import Stack
from stackspark.reviews.spellings import canonical_label
from stackspark.spark.columns import number_column
from stackspark.spark.distribute import Batches, count_slots, summed
from stackspark.spark.sources import REVIEW, as_reviews, review_column

_ROWS_PER_PARTITION = 200_000

Totals = dict[Any, Any]  # values that add up, by name


def class_column(found: Sequence[str], labels: Sequence[Label]) -> Column:
    """The class, from 0, of the column `label`, whose `found` values may be spelt otherwise than the model's."""
    known = {canonical_label(label): at for at, label in enumerate(labels)}
    if unknown := [it for it in found if canonical_label(it) not in known]:
        raise InputError(
            f"the reviews have the label {unknown[0]!r}, but the model knows {', '.join(map(str, labels))}; "
            "use the same --label and --classes as in training, or relabel them"
        )
    classes = F.create_map(
        *(F.lit(it) for name in found for it in (name.lower(), known[canonical_label(name)]))
    )
    return classes[F.lower(F.col("label").cast("string"))].cast("long")


def measure(predictor: Predictor, reviews: DataFrame, y: Column, rows: int) -> Totals:
    """`reviews` has the column `text`, and about `rows` rows."""
    outside = predictor.stack.outside_columns

    def work(batches: Batches) -> Iterator[Totals]:
        for batch in batches:
            scores = {name: batch[f"outside{at}"].to_numpy(False) for at, name in enumerate(outside)}
            features = join_rows(list(predictor.features(as_reviews(batch[REVIEW].to_pylist()), scores)))
            yield count_outcomes(predictor.stack, features, batch["y"].to_numpy())

    frame = reviews.select(
        review_column(reviews, "text", "--text").alias(REVIEW),
        y.alias("y"),
        *(
            number_column(reviews, name, "the outside score").alias(f"outside{at}")
            for at, name in enumerate(outside)
        ),
    )
    partitions = max(count_slots(reviews.sparkSession), rows // _ROWS_PER_PARTITION)
    return summed(frame.coalesce(partitions), partitions, work)


def count_outcomes(stack: Stack, features: Evidence, y: Classes) -> Totals:
    log_probabilities = stack.combiner.log_probabilities(features)
    choices = stack.decision.choose(np.exp(log_probabilities))
    return {
        "stack": Outcomes.of(log_probabilities, y, stack.decision.best(np.exp(log_probabilities))),
        "unsure": np.count_nonzero(choices == UNSURE),
        "sure_and_right": np.count_nonzero(choices == y),
        **{("learners", name): Outcomes.of(per_class(features[name]), y) for name in stack.learners},
        **{
            ("meta_learners", name): Outcomes.of(candidate.log_probabilities(features), y)
            for name, candidate in stack.candidates.items()
        },
    }


def figures(totals: Totals, stack: Stack, prefix: str = "") -> dict[str, Any]:
    """The metrics, in the sections of a leaderboard."""
    rows, own = totals["stack"].rows, totals["stack"].metrics(prefix)
    if stack.decision.unsure_below:
        own[f"{prefix}unsure_share"] = totals["unsure"] / rows
        own[f"{prefix}accuracy_when_sure"] = totals["sure_and_right"] / max(rows - totals["unsure"], 1)
    return {
        "stack": own,
        "learners": {name: totals["learners", name].metrics(prefix) for name in stack.learners},
        "meta_learners": {name: totals["meta_learners", name].metrics(prefix) for name in stack.candidates},
    }
