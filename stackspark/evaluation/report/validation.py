"""The report's totals when there are no test rows: from the held-out answers that training kept."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble import meta_table
from stackspark.ensemble.decision import held_out_answers
from stackspark.evaluation.measure import Totals, count_answers
from stackspark.evaluation.report.counts import (
    MISTAKES,
    SAMPLE_CHARACTERS,
    SAMPLE_TEXTS,
    Mistake,
    Top,
    wrong_rows,
)
from stackspark.settings.schema import DecisionSettings
from stackspark.spark.runtime.columns import decode_reviews, key_column, text_bytes
from stackspark.spark.stages.sentiment_stack import SentimentStackModel


def validation_totals(model: SentimentStackModel, reviews: DataFrame) -> Totals:
    """`reviews` are the training rows. They are read once more, for a few of their texts."""
    table = model.record.meta_table()
    rows, probabilities = meta_table.from_table(table, model.labels)
    settings = DecisionSettings(**model.summary["settings"]["decision"])
    predicted = held_out_answers(probabilities, rows.y, rows.parts, model.labels, settings)
    totals = count_answers(model.stack, rows.features, rows.y, probabilities, predicted)
    if model.has_cascade:
        totals["routing"] = np.array(model.summary["deep"]["routing"])

    wrong, keys = wrong_rows(probabilities, predicted, rows.y), table[meta_table.KEY].to_pylist()
    worst = Top.of(((it, keys[row]) for row, it in wrong.items() if keys[row] is not None), MISTAKES).items
    found, sample = _texts(model, reviews, [key for _, key in worst])
    mistakes = [Mistake._make((*it, found[key])) for it, key in worst if key in found]
    return totals | {"mistakes": Top.of(mistakes, MISTAKES), "sample": Top.of(sample, SAMPLE_TEXTS)}


def _texts(
    model: SentimentStackModel, reviews: DataFrame, keys: list[object]
) -> tuple[dict[object, str], list[tuple[int, str]]]:
    """The texts with those row keys, and a sample of texts with their hashes."""
    key_name = model.getOrDefault(model.keyCol)
    key = key_column(reviews, key_name, "--key") if key_name else F.xxhash64("text")
    draw = F.pmod(F.xxhash64("text"), F.lit(model.summary["rows"]))
    is_wanted = key.isin(keys) if keys else F.lit(False)
    text = F.when(is_wanted, F.col("text")).otherwise(F.substring("text", 1, SAMPLE_CHARACTERS))
    chosen = reviews.where(is_wanted | (draw < SAMPLE_TEXTS))
    # A text may recur a million times, and the driver should get it once.
    found = chosen.select(F.when(is_wanted, key), draw, text_bytes(text)).distinct().collect()
    texts = decode_reviews([bytes(row[2]) for row in found])
    by_key: dict[object, list[str]] = {}
    for row, review in zip(found, texts, strict=True):
        by_key.setdefault(row[0], []).append(review)
    # A key that the user gave to several texts does not say which one was misjudged.
    unique = {key: its[0] for key, its in by_key.items() if len(its) == 1}
    return unique, [(row[1], review[:SAMPLE_CHARACTERS]) for row, review in zip(found, texts, strict=True)]
