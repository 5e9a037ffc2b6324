"""What must hold on every Spark. tests/cluster runs these again on Spark 3.5 and on Spark Connect."""

import os

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import functions as F

import stackspark
from stackspark import ReviewVectoriser, SentimentStack, SentimentStackModel, StackingClassifier
from stackspark.errors import OutputError
from tests.corpus import make_reviews

NEW = make_reviews(200, seed=1)


def probabilities(scored):
    return np.array([row.probability.toArray() for row in scored.select("probability").collect()])


def accuracy(model, spark):
    scored = model.transform(spark.createDataFrame(NEW))
    return scored.where(F.col("predictedLabel") == F.col("label")).count() / len(NEW)


def test_the_stack_learns(model, spark):
    assert accuracy(model, spark) > 0.95
    assert model.labels == ["negative", "positive"]


def test_spark_and_the_predictor_give_the_same_probabilities(model, spark, tmp_path):
    path, frame = (
        f"file://{tmp_path}/a model [1]",
        spark.createDataFrame(NEW),
    )  # a URI goes through Spark's writers
    model.write().save(path)
    expected = probabilities(model.transform(frame))
    assert stackspark.load(tmp_path / "a model [1]").predict_proba(NEW.text) == pytest.approx(
        expected, abs=1e-9
    )
    loaded = SentimentStackModel.load(path)
    assert probabilities(loaded.transform(frame)) == pytest.approx(expected, abs=1e-9)
    assert loaded.summary == model.summary
    assert loaded.metaFrame.count() == 400


@pytest.mark.slow
def test_overwriting_must_be_asked_for_and_clears_the_old_model(model, tmp_path):
    path = f"file://{tmp_path}/model"
    model.write().save(path)
    with pytest.raises(OutputError, match="overwrite"):
        model.write().save(path)
    model.copy({model.predictionCol: "answer"}).write().overwrite().save(path)
    assert SentimentStackModel.load(path).getPredictionCol() == "answer"
    assert len(list(tmp_path.rglob("arrays.parquet"))) == 1


@pytest.mark.slow
def test_classic_trains_on_mllib(reviews, spark):
    quick = {
        "learners.svm.iterations": 5,
        "learners.nnet.iterations": 10,
        "learners.rpart.max_depth": 3,
        "meta.refit": False,
    }
    model = SentimentStack(preset="classic", settings=quick).fit(reviews)
    engines = {name: learner["engine"] for name, learner in model.summary["learners"].items()}
    assert {name for name, engine in engines.items() if engine == "mllib"} == {"nb", "svm", "rpart", "nnet"}
    assert accuracy(model, spark) > 0.9


@pytest.mark.slow
def test_the_two_stages_together_are_the_sentiment_stack(spark, tmp_path):
    # One finds copies by their text and the other by their vectors. Only groups give them the same folds.
    reviews = spark.createDataFrame(make_reviews(noise=0.4).reset_index())
    model = SentimentStack(groupCol="index", keyCol="index").fit(reviews)
    stages = [ReviewVectoriser(), StackingClassifier(groupCol="index", keyCol="index")]
    Pipeline(stages=stages).fit(reviews).save(str(tmp_path / "pipeline"))
    pipeline = PipelineModel.load(str(tmp_path / "pipeline"))
    ours, theirs = (stage.record.meta_table().to_pandas() for stage in (model, pipeline.stages[1]))
    assert list(ours) == list(theirs)
    exact = ["nb", "nb_chars", "nb_pairs", "lda", "row_evidence", "row_known_share"]
    assert theirs.sort_values("row_key")[exact].to_numpy() == pytest.approx(
        ours.sort_values("row_key")[exact].to_numpy(), abs=1e-3
    )
    # They still visit the rows in different orders, which moves the iterative learners a little.
    frame = spark.createDataFrame(NEW)
    expected = probabilities(model.transform(frame))
    assert probabilities(pipeline.transform(frame)) == pytest.approx(expected, abs=0.02)


def test_a_model_becomes_a_sql_function(model, spark):
    model.registerFunction("sentiment")
    texts = ["The tent was superb, great", "The lamp was awful, poor", " ", None]
    frame = spark.createDataFrame([(text,) for text in texts], "text string")
    rows = frame.selectExpr("sentiment(text) AS answer").select("answer.*").collect()
    assert [row.prediction for row in rows] == ["positive", "negative", None, None]
    assert [[row.probability_negative, row.probability_positive] for row in rows[:2]] == pytest.approx(
        model.fitted.predict_proba(texts[:2])
    )


def test_an_unknown_label_is_an_error_and_a_missing_one_is_null(spark, model):
    frame = spark.createDataFrame([("Fine", "neutral"), ("Poor", None)], ["text", "label"])
    with pytest.raises(Exception, match="the label 'neutral', but the model knows negative, positive"):
        model.transform(frame).collect()
    assert model.transform(frame.where(F.col("label").isNull())).first().labelIndex is None
    assert len(model.transform(frame, {model.labelIndexCol: ""}).collect()) == 2


def test_pandas_goes_in_and_comes_out(model):
    table = pd.DataFrame(
        {
            "text": ["The tent was superb, great", np.nan, "The lamp was awful, poor"],
            "label": pd.Categorical(["pos", "neg", None]),
            "odd.objects": [object(), 1, "a"],
        },
        index=[7, 7, 3],
    )
    scored = model.transform(table)
    pd.testing.assert_frame_equal(scored[table.columns], table)
    assert scored.predictedLabel.fillna("").tolist() == ["positive", "", "negative"]
    assert scored.labelIndex.fillna(-1).tolist() == [1, 0, -1]


def test_blank_and_broken_text_keeps_its_row(model, spark):
    rows = [(0, None), (1, b""), (2, b" \n"), (3, b"superb \xff\xfe great"), (4, b"awful " * 900_000)]
    frame = spark.createDataFrame(rows, "id int, text binary").withColumn(
        "text", F.col("text").cast("string")
    )
    scored = model.transform(frame).drop("text").collect()
    assert [row.predictedLabel for row in scored] == [None, None, None, "positive", "negative"]
    assert {(row.prediction, row.probability, row.rawPrediction) for row in scored[:3]} == {
        (None, None, None)
    }


def test_transform_works_on_a_stream(model, spark, tmp_path):
    NEW.to_parquet(tmp_path / "new.parquet")
    stream = model.transform(
        spark.readStream.schema("text string, label string").parquet(f"{tmp_path}/*.parquet")
    )
    writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    expected = model.fitted.predict_proba(NEW.text)
    assert probabilities(spark.read.parquet(str(tmp_path / "out"))) == pytest.approx(expected, abs=1e-9)


@pytest.mark.skipif(
    "STACKSPARK_EXCHANGE" not in os.environ, reason="tests/cluster/test_versions.py runs this"
)
def test_models_pass_between_sparks(model, spark):
    exchange = os.environ["STACKSPARK_EXCHANGE"]
    model.write().save(f"file://{exchange}/from_here")
    np.save(f"{exchange}/from_here.npy", probabilities(model.transform(spark.createDataFrame(NEW))))
    scored = SentimentStackModel.load(f"file://{exchange}/to_here").transform(spark.createDataFrame(NEW))
    assert probabilities(scored) == pytest.approx(np.load(f"{exchange}/to_here.npy"), abs=1e-9)
