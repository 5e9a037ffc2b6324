import subprocess
import sys

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import HashingTF, RegexTokenizer, StringIndexer
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F

from stackspark import ReviewVectoriser, SentimentStack, StackingClassifier
from stackspark.errors import InputError
from stackspark.sparse import to_dense

SMALL = {
    "folds": 2,
    "learners": {name: {"enabled": False} for name in ("knn", "rpart", "nnet", "ctree")},
    "meta.learners": {name: {"enabled": False} for name in ("nb", "svm", "knn", "rpart", "nnet", "ctree")},
}


def test_scoring_calls_python_once(model, reviews):
    plan = model.transform(reviews)._jdf.queryExecution().executedPlan().toString()
    assert plan.count("EvalPython") == 1
    assert plan.count("answer(") == 1


def test_an_existing_column_is_never_overwritten(model, reviews):
    with pytest.raises(InputError, match="set `predictionCol`"):
        model.transform(reviews.withColumn("Prediction", F.lit(1)))


@pytest.mark.slow
def test_the_vectoriser_feeds_mllib_and_keeps_other_columns(reviews):
    vectoriser = ReviewVectoriser(views=["words"], preset="classic")
    stages = [StringIndexer(inputCol="label", outputCol="y"), vectoriser, NaiveBayes(labelCol="y")]
    frame = reviews.withColumn("odd.name", F.create_map(F.lit("a"), F.current_date()))
    pipeline = Pipeline(stages=stages).fit(frame)
    rows = pipeline.transform(frame).collect()
    assert np.mean([row.prediction == row.y for row in rows]) > 0.9
    assert list(rows[0]["odd.name"]) == ["a"]
    expected = to_dense(pipeline.stages[1].fitted.views([rows[0].text]).counts["words"])[0]
    assert (rows[0].features.toArray() == expected).all()


@pytest.mark.slow
def test_a_saved_pipeline_with_tokens_from_mllib_loads_in_a_new_process(reviews, tmp_path):
    stages = [
        RegexTokenizer(inputCol="text", outputCol="tokens", pattern=r"\W+"),
        ReviewVectoriser(inputCol="tokens"),
        StackingClassifier(settings=SMALL),
    ]
    Pipeline(stages=stages).fit(reviews).save(str(tmp_path / "pipeline"))
    program = f"""
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").getOrCreate()
frame = spark.sql("VALUES ('The lamp was awful, poor'), ('The tent was superb, great')").toDF("text")
scored = PipelineModel.load({str(tmp_path / "pipeline")!r}).transform(frame)
print(*(row.predictedLabel for row in scored.collect()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["negative", "positive"]


@pytest.mark.slow
def test_cross_validator_tunes_the_stack_on_mllibs_own_features(reviews):
    classifier = StackingClassifier()
    stages = [
        RegexTokenizer(inputCol="text", outputCol="tokens"),
        HashingTF(inputCol="tokens", outputCol="features"),
        classifier,
    ]
    crippled = {**SMALL, "learners.svm.enabled": False, "learners.nb.enabled": False}
    crippled |= {"learners.lda.features": "projected", "learners.lda.width": 1}
    grid = ParamGridBuilder().addGrid(classifier.settings, [crippled, SMALL]).build()
    evaluator = MulticlassClassificationEvaluator(
        labelCol="labelIndex", predictionCol="predictionIndex", metricName="accuracy"
    )
    tuned = CrossValidator(
        estimator=Pipeline(stages=stages), estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=0
    ).fit(reviews)
    assert tuned.avgMetrics[0] < 0.85 < tuned.avgMetrics[1]
    assert tuned.bestModel.stages[-1].stack.learners == ["nb", "lda", "svm"]


@pytest.mark.slow
def test_dense_features_are_learnt_by_value(spark):
    random = np.random.default_rng(0)
    rows = [(Vectors.dense(random.normal(100 + 3 * (row % 2), size=4)), bool(row % 2)) for row in range(200)]
    frame = spark.createDataFrame([*rows, (None, True)], ["features", "label"])
    model = StackingClassifier().fit(frame)
    assert min(learner["validation_accuracy"] for learner in model.summary["learners"].values()) > 0.88
    assert model.transform(frame).where("prediction IS NULL").count() == 1


def test_an_estimator_is_saved_with_its_params(spark, tmp_path):
    SentimentStack(textCol="body", settings={"seed": 4}).save(str(tmp_path / "stack"))
    (metadata,) = (tmp_path / "stack" / "metadata").glob("part-*")
    assert '"stackspark.SentimentStack"' in metadata.read_text()
    loaded = SentimentStack.load(str(tmp_path / "stack"))
    assert (loaded.getTextCol(), loaded.resolve_settings().seed) == ("body", 4)
