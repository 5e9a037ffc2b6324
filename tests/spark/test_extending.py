import numpy as np
import pytest
from pyspark.sql import functions as F
from sklearn.ensemble import ExtraTreesClassifier

import stackspark
from stackspark import SentimentStack, SentimentStackModel
from stackspark.errors import InputError, ModelError, SettingsError
from tests.corpus import make_reviews

NEW = make_reviews(100, seed=1)


@pytest.mark.slow
def test_a_scikit_learn_learner_joins_and_loads_only_when_trusted(reviews, tmp_path):
    learners = {
        "trees": {"kind": "sklearn", "estimator": ExtraTreesClassifier(10)},
        "ridge": {
            "kind": "sklearn",
            "estimator": "sklearn.linear_model.RidgeClassifier",
            "features": "weighted",
        },
    }
    model = SentimentStack(settings={"learners": learners}).fit(reviews)
    assert min(model.summary["learners"][name]["validation_accuracy"] for name in learners) > 0.8
    model.save(str(tmp_path))
    for load in (stackspark.load, SentimentStackModel.load):
        with pytest.raises(ModelError, match=r"pickled learner .*scikit-learn \d.*--trust-pickle"):
            load(str(tmp_path))
    assert stackspark.load(tmp_path, trust_pickle=True).predict(NEW.text) == model.fitted.predict(NEW.text)
    assert SentimentStackModel.read().trustPickle().load(str(tmp_path)).labels == model.labels


@pytest.mark.slow
def test_an_mllib_learner_joins_and_needs_no_pickle(reviews, tmp_path):
    forest = {
        "kind": "mllib",
        "estimator": "pyspark.ml.classification.RandomForestClassifier",
        "params": {"numTrees": 5},
    }
    off = {name: {"enabled": False} for name in ("svm", "nnet", "rpart", "nb")}
    model = SentimentStack(settings={"learners": {"forest": forest, **off}, "meta.refit": False}).fit(reviews)
    assert "forest" in model.summary["placement"]["reason"]
    assert model.summary["learners"]["forest"]["validation_accuracy"] > 0.75
    model.save(str(tmp_path))
    assert stackspark.load(tmp_path).predict(NEW.text) == model.fitted.predict(NEW.text)


def test_a_learner_that_cannot_be_made_is_refused_before_any_work(reviews):
    with pytest.raises(SettingsError, match=r"cannot make the learner no\.such\.Class"):
        SentimentStack(settings={"learners.mine": {"kind": "sklearn", "estimator": "no.such.Class"}}).fit(
            reviews
        )


@pytest.mark.slow
def test_outside_scores_are_meta_features(spark):
    table = make_reviews(noise=0.8).assign(id=[f"r{row}" for row in range(400)])
    table["expert"] = np.where(np.arange(400) % 20, 100.0 + 100 * (table.label == "positive"), np.nan)
    frame = spark.createDataFrame(table)
    model = SentimentStack(outsideCols=["expert"], keyCol="id").fit(frame)
    assert model.summary["learners"]["svm"]["validation_accuracy"] < 0.8
    assert model.summary["stack"]["validation_accuracy"] > 0.93
    assert {row.row_key for row in model.metaFrame.collect()} == set(table.id)
    assert model.transform(frame).where("predictedLabel = label").count() > 380
    assert model.fitted.predict(["a lamp"] * 2, {"expert": [100, 200]}) == ["negative", "positive"]
    with pytest.raises(InputError, match="also reads the score 'expert'"):
        model.fitted.predict(["a lamp"])


def test_the_meta_level_alone_can_be_refitted(model, reviews):
    outside = reviews.select(
        F.xxhash64("text").alias("row_key"), (F.col("label") == "positive").cast("int").alias("oracle")
    )
    refitted = model.refitMeta({"learners.knn.enabled": False}, outside)
    assert refitted.summary["stack"]["validation_accuracy"] > 0.99
    assert "knn" not in refitted.summary["learners"]
    assert "knn" in model.summary["learners"]
    assert refitted.stack.outside_columns == ["oracle"]
    with pytest.raises(SettingsError, match="use fit for that"):
        model.refitMeta({"learners.svm.cost": 5})


def test_low_confidence_is_answered_with_unsure(model, spark):
    cautious = model.refitMeta({"decision.unsure_below": 0.99})
    texts = ["It was raining", "The tent was superb. The lamp was great. The sofa was very sturdy."]
    scored = cautious.transform(spark.createDataFrame([(text,) for text in texts], ["text"])).collect()
    assert [row.predictedLabel for row in scored] == cautious.fitted.predict(texts) == ["unsure", "positive"]
    assert [row.prediction for row in scored] == [None, 1]
