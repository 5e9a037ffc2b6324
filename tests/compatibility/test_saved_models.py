"""Models of every format, as the code of their day saved them, must open whole and answer alike."""

import json
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel

import stackspark
from stackspark import SentimentStackModel
from stackspark.serving.storage import FORMAT_VERSION
lazy from stackspark.transformer import reader

ANSWERS = {
    file.parent: json.loads(file.read_text()) for file in Path(__file__).parent.glob("format_*/answers.json")
}
MODELS = sorted(folder / name for folder, answers in ANSWERS.items() for name in answers["models"])


def models(*without):
    return [
        pytest.param(
            path, id=f"{path.parent.name}-{path.name}", marks=[pytest.mark.slow] * (path.name == "deep")
        )
        for path in MODELS
        if path.name not in without
    ]


def check_answers(path, labels, probabilities):
    expected = ANSWERS[path.parent]["models"][path.name]
    tolerance = 1e-6
    if path.name == "deep":
        # The processor decides the number format, and a random network magnifies rounding.
        expected, tolerance = expected[str(reader._float_type("cpu")).removeprefix("torch.")], 0.02
    assert np.array(probabilities) == pytest.approx(np.array(expected["probabilities"]), abs=tolerance)
    assert labels == expected["labels"]


def test_every_format_has_saved_models():
    assert {folder.name for folder in ANSWERS} == {f"format_{number + 1}" for number in range(FORMAT_VERSION)}


@pytest.mark.parametrize("path", models("two_stages"))
def test_it_answers_alike_without_spark(path):
    model, texts = stackspark.load(path), ANSWERS[path.parent]["texts"]
    check_answers(path, model.predict(texts), model.predict_proba(texts))
    assert [explanation.prediction for explanation in model.explain(texts)] == model.predict(texts)


@pytest.mark.parametrize("path", models())
@pytest.mark.slow
def test_it_answers_alike_on_spark_and_keeps_its_record(spark, path):
    is_pipeline = path.name == "two_stages"
    model = (PipelineModel if is_pipeline else SentimentStackModel).load(str(path))
    texts = spark.createDataFrame([(text,) for text in ANSWERS[path.parent]["texts"]], ["text"])
    rows = model.transform(texts).collect()
    check_answers(path, [row.predictedLabel for row in rows], [row.probability.toArray() for row in rows])
    classifier = model.stages[-1] if is_pipeline else model
    assert classifier.metaFrame.count() == classifier.summary["validation_rows"]


@pytest.mark.parametrize(
    "path", [model for model in models() if model.values[0].name in ("default", "pairs")]
)
@pytest.mark.slow
def test_its_meta_level_can_be_refitted_and_saved_again(spark, path, tmp_path):
    SentimentStackModel.load(str(path)).refitMeta({"learners.knn.enabled": False}).save(str(tmp_path))
    texts = ["The tent was superb. I love it. Great", "The lamp was awful. A waste of money. Poor"]
    assert stackspark.load(tmp_path).predict(texts) == ["positive", "negative"]


def test_estimators_that_the_first_release_saved_still_load(spark):
    """A saved CrossValidatorModel holds its estimator, which Spark finds by the name of its module."""
    vectoriser, classifier, stack = Pipeline.load(
        str(Path(__file__).parent / "format_1/unfitted")
    ).getStages()
    assert vectoriser.getInputCol() == "body"
    assert classifier.resolve_settings().folds == 3
    assert stack.resolve_settings().seed == 4
