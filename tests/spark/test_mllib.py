import numpy as np
import pytest
from pyspark.ml import classification as ml
from pyspark.ml.linalg import Vectors

from stackspark import SentimentStack
from stackspark.learners.scores import contrasts
from stackspark.spark.placements import mllib_export as export
from tests.corpus import make_reviews


@pytest.fixture(scope="module")
def examples(spark):
    # On Spark 4.1, MLlib cannot send a model to its tasks once the session has had an Observation.
    spark = spark.newSession()

    def make(classes):
        random = np.random.default_rng(0)
        y = random.integers(classes, size=200)
        x = (
            (random.poisson(1 + 2 * np.eye(5)[y]) * random.random((200, 5)))
            .astype(np.float32)
            .astype(np.float64)
        )
        rows = [(float(label), Vectors.dense(row)) for label, row in zip(y, x, strict=True)]
        return x, spark.createDataFrame(rows, ["label", "features"]).coalesce(1).localCheckpoint()

    return {classes: make(classes) for classes in (2, 3)}


def raw_predictions(model, frame):
    return np.array([row[0].toArray() for row in model.transform(frame).select("rawPrediction").collect()])


@pytest.mark.parametrize(
    ("make", "classes", "scale"),
    [
        (lambda: ml.NaiveBayes(), 2, 1),
        (lambda: ml.NaiveBayes(), 3, 1),
        (lambda: ml.NaiveBayes(modelType="gaussian"), 3, 1),
        (lambda: ml.LinearSVC(maxIter=3), 2, 2),  # MLlib writes a margin m as (-m, m)
        (lambda: ml.OneVsRest(classifier=ml.LinearSVC(maxIter=2)), 3, 1),
        (lambda: ml.LogisticRegression(maxIter=3), 3, 1),
        (lambda: ml.MultilayerPerceptronClassifier(layers=[5, 4, 2], maxIter=3, seed=0), 2, 1),
        (lambda: ml.MultilayerPerceptronClassifier(layers=[5, 4, 3, 3], maxIter=3, seed=0), 3, 1),
        (lambda: ml.GBTClassifier(maxIter=2, maxDepth=2, seed=0), 2, 1),
        (lambda: ml.FMClassifier(maxIter=3, seed=0), 2, 2),
    ],
    ids=["nb", "nb3", "gaussian", "svm", "svm3", "logistic", "nnet", "deep", "gbt", "fm"],
)
@pytest.mark.slow
def test_an_mllib_model_and_its_arrays_give_the_same_scores(examples, make, classes, scale):
    x, frame = examples[classes]
    model = make().fit(frame)
    ours = contrasts(export.any_classifier(model, classes).scores(x))
    assert scale * ours == pytest.approx(contrasts(raw_predictions(model, frame)), abs=1e-4)


def test_an_mllib_tree_and_its_arrays_give_the_same_counts(examples):
    x, frame = examples[3]
    model = ml.DecisionTreeClassifier(maxDepth=5, seed=0).fit(frame)
    tree = export.decision_tree(model, 3)
    tree = tree.with_leaf_counts(tree.leaf_counts(x, np.array([int(row.label) for row in frame.collect()])))
    assert (tree.counts[tree.leaves(x)] == raw_predictions(model, frame)).all()
    assert tree.counts[0].sum() == 200


def test_a_forest_is_exported_as_the_vote_of_its_trees(examples):
    x, frame = examples[3]
    model = ml.RandomForestClassifier(numTrees=3, maxDepth=3, seed=0).fit(frame)
    votes = sum(np.eye(3)[raw_predictions(tree, frame).argmax(axis=1)] for tree in model.trees)
    assert (export.any_classifier(model, 3).scores(x).argmax(axis=1) == votes.argmax(axis=1)).all()


@pytest.mark.slow
def test_hashed_classic_is_really_fitted_by_mllib_on_all_rows(spark, monkeypatch):
    fitted, fit = [], ml.JavaPredictor._fit

    def noting_fit(self, frame):
        fitted.append(type(self).__name__)
        return fit(self, frame)

    monkeypatch.setattr(ml.JavaPredictor, "_fit", noting_fit)
    spark.catalog.clearCache()
    cached_before = set(spark.sparkContext._jsc.getPersistentRDDs())
    settings = {"text.words": {"terms": "hashed", "max_terms": 4_096}, "learners.rpart.max_depth": 3}
    settings |= {"learners.svm.iterations": 4, "learners.nnet.iterations": 8}
    labels = ("negative", "neutral", "positive")
    model = SentimentStack(preset="classic", settings=settings).fit(
        spark.createDataFrame(make_reviews(500, labels))
    )
    assert set(fitted) == {
        "NaiveBayes",
        "LinearSVC",
        "DecisionTreeClassifier",
        "MultilayerPerceptronClassifier",
    }
    assert {learner["rows"] for learner in model.summary["learners"].values()} == {500}
    assert 60 < model.summary["validation_rows"] < 140
    new = make_reviews(200, labels, seed=1)
    assert (model.fitted.predict(new.text) == new.label).mean() > 0.85
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= cached_before
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()
