"""For every kind of label, Spark's evaluators give the figures that scikit-learn gives."""

from dataclasses import replace

import numpy as np
import pytest
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from sklearn.metrics import log_loss, roc_auc_score

from stackspark import SentimentStack
from stackspark.errors import InputError
from stackspark.spark.runtime.columns import match_labels
from tests.corpus import make_reviews

pytestmark = pytest.mark.slow

NOISY = make_reviews(120, seed=2, noise=0.7)
WORDS = ["negative", "positive"]


def relabelled(model, labels):
    """Training sees only the classes' order, so one fitted model can stand for every kind of label."""
    copy = model.copy()
    copy.fitted = replace(model.fitted, stack=replace(model.stack, labels=labels))
    return copy


def evaluate(scored, metric):
    evaluator = MulticlassClassificationEvaluator(labelCol="labelIndex", predictionCol="predictionIndex")
    return evaluator.setMetricName(metric).evaluate(scored)


def check_figures(spark, model, texts, classes, spellings, numbers):
    """The input calls the classes `spellings`, and `prediction` must call them `numbers`."""
    rows = [(text, spellings[index]) for text, index in zip(texts, classes, strict=True)]
    scored = model.transform(spark.createDataFrame(rows, ["text", "label"]).coalesce(1)).localCheckpoint()
    probabilities = model.fitted.predict_proba(texts)
    best = probabilities.argmax(axis=1)
    assert 0.3 < np.mean(best == classes) < 1
    assert [row.prediction for row in scored.collect()] == [numbers[index] for index in best]
    assert evaluate(scored, "accuracy") == pytest.approx(np.mean(best == classes))
    assert evaluate(scored, "logLoss") == pytest.approx(log_loss(classes, probabilities))
    if len(spellings) == 2:
        auc = BinaryClassificationEvaluator(labelCol="labelIndex").evaluate(scored)
        assert auc == pytest.approx(roc_auc_score(classes, probabilities[:, 1]))


@pytest.mark.parametrize(
    ("labels", "spellings", "numbers"),
    [
        ([0, 1], [0, 1], [0, 1]),
        ([1, 2], [1, 2], [1, 2]),
        ([-1, 1], ["-1", "+1"], [-1, 1]),
        ([0.5, 1.0], [0.5, 1.0], [0.5, 1]),
        ([False, True], [False, True], [0, 1]),
        (WORDS, ["neg", "POS "], [0, 1]),
        (WORDS, [0, 1], [0, 1]),
        (["Good", "good"], ["Good", "good"], [0, 1]),
    ],
    ids=str,
)
def test_two_classes(spark, model, labels, spellings, numbers):
    classes = (NOISY.label == "positive").to_numpy(int)
    check_figures(spark, relabelled(model, labels), NOISY.text, classes, spellings, numbers)


def test_stars_as_text_or_as_numbers(spark):
    table = make_reviews(300, labels=("negative", "neutral", "positive"))
    is_odd = np.arange(len(table)) % 2
    classes = table.label.map({"negative": 0, "neutral": 2, "positive": 3}) + is_odd * (
        table.label != "neutral"
    )
    stars = [1, 2, 3, 4, 5]
    model = SentimentStack(preset="fast").fit(table.assign(label=(classes + 1).astype(str)))
    assert model.labels == list(map(str, stars))
    check_figures(spark, model, table.text, classes, model.labels, range(5))
    check_figures(spark, model, table.text, classes, stars, range(5))
    check_figures(spark, relabelled(model, stars), table.text, classes, list(map(float, stars)), stars)


def test_an_index_that_string_indexer_made_is_left_alone(spark, model):
    frame = spark.createDataFrame([("Poor", 0.0)], ["text", "labelIndex"])
    scored = relabelled(model, [0.0, 1.0]).transform(frame, {model.labelCol: "labelIndex"})
    assert scored.columns.count("labelIndex") == 1


def test_labels_are_matched_only_where_their_meaning_is_plain():
    assert match_labels(["1", "Neg", True], WORDS) == {"1": 1, "Neg": 0, True: 1}
    assert match_labels(["positive", "0.0"], [0, 1]) == {"positive": 1, "0.0": 0}
    for found, labels in [([1, 2], WORDS), ([-1], WORDS), ([0], [*WORDS, "neutral"]), (["pos"], [1, 2])]:
        with pytest.raises(InputError, match="but the model knows"):
            match_labels(found, labels)
