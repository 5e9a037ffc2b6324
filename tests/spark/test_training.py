import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import roc_auc_score

from stackspark import SentimentStack
from stackspark.ensemble.base_level import join_rows
from stackspark.errors import InputError, SettingsError
from stackspark.settings import load_settings
from stackspark.spark.dataset.folds import choose_folds, with_folds
from stackspark.spark.dataset.rows import first_of_each_class
from stackspark.spark.dataset.sources import text_payload
from stackspark.spark.placements import base
from stackspark.spark.runtime.tasks import attainable_slots, tree_sum
from tests.corpus import make_reviews

LINEAR = {f"learners.{name}.enabled": False for name in ("knn", "rpart", "nnet", "ctree")}
LINEAR |= {
    f"meta.learners.{name}.enabled": False for name in ("logistic", "lda", "nb", "svm", "ctree", "nnet")
}
LINEAR |= {"chars_budget_mb": 1e-6, "pairs_budget_mb": 1e-6}


def folds_of(frame, cross_validate=True, seed=0, **params):
    settings = load_settings("default", {"seed": seed})
    payload = text_payload(frame, "text", "textCol")
    with (
        SentimentStack(keyCol="id", **params)._training_rows(frame, payload, settings) as rows,
        with_folds(rows, choose_folds(rows, settings, cross_validate)) as folded,
    ):
        return folded.frame.select("key", "fold").toPandas().set_index("key").fold.sort_index()


def test_the_meta_frame_has_a_named_column_for_each_learner(model, reviews):
    meta = model.metaFrame
    assert {"row_key", "label", *model.summary["learners"], "svm_chars", "svm_pairs", "svm_closing"} <= set(
        meta.columns
    )
    assert meta.join(reviews.withColumn("row_key", F.xxhash64("text")), ["row_key", "label"]).count() == 400


def test_the_summary_records_the_contest(model):
    summary = model.summary
    assert set(summary["meta_learners"]) == {*summary["learners"], "lean", "logistic"}
    assert {learner["rows"] for learner in summary["learners"].values()} == {400}
    assert summary["placement"]["name"] == "tasks"
    assert {"spark", "python", "scikit-learn"} <= set(summary["versions"])


def test_row_order_and_partitions_change_nothing(model, reviews):
    again = SentimentStack().fit(reviews.orderBy(F.rand(1)).repartition(5))
    assert again.record.meta_table().equals(model.record.meta_table())
    texts = make_reviews(50, seed=2).text
    assert (again.fitted.predict_proba(texts) == model.fitted.predict_proba(texts)).all()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("placement", "params"),
    [
        ("tasks", {}),
        ("tasks", {"groupCol": "product"}),
        ("tasks", {"timeCol": "day"}),
        slow("tasks", {"groupCol": "copy"}),
        slow("cluster", {}),
        slow("cluster", {"groupCol": "product"}),
        ("cluster", {"timeCol": "day", "groupCol": "product"}),
        slow("cluster", {"timeCol": "day"}),
        slow("mllib", {}),
        slow("mllib", {"groupCol": "product"}),
        slow("mllib", {"timeCol": "day"}),
    ],
)
def test_random_labels_on_repeated_texts_give_chance(spark, placement, params):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(3_000, size=20)) for _ in range(900)]
    once = pd.DataFrame({"text": texts, "label": random.integers(2, size=900)})
    spellings = [once.text, once.text.str.upper(), once.text + "<br />!"]
    copies = pd.concat([once.assign(text=text, copy=copy) for copy, text in enumerate(spellings)])
    copies = copies.assign(product=random.integers(200, size=2_700), day=random.permutation(2_700))
    settings = LINEAR | {"placement": placement, "meta.refit": False, "learners.svm.iterations": 10}
    summary = SentimentStack(settings=settings, **params).fit(spark.createDataFrame(copies)).summary
    assert summary["validation_rows"] > 150
    for entry in (summary["stack"], *summary["learners"].values(), *summary["meta_learners"].values()):
        assert 0.36 < entry["validation_accuracy"] < 0.64


def with_a_rare_class():
    rare = make_reviews(5, ("neutral",), noise=0)
    table = pd.concat([make_reviews(1_000), rare], ignore_index=True)
    return table.assign(id=table.index, day=-table.index)


@pytest.mark.parametrize(
    ("seed", "params"),
    [(0, {}), (1, {}), (0, {"timeCol": "day"}), *(slow(seed, {}) for seed in range(2, 12))],
)
@pytest.mark.slow
def test_the_hold_out_splits_a_class_of_five(spark, seed, params):
    folds = folds_of(spark.createDataFrame(with_a_rare_class()), False, seed, **params)
    assert sorted(folds[-5:]) == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("placement", ["cluster", slow("mllib")])
@pytest.mark.slow
def test_a_class_of_five_is_found_and_takes_few_other_reviews(spark, placement):
    settings = LINEAR | {"placement": placement, "decision.class_weights": "balanced"}
    model = SentimentStack(settings=settings).fit(spark.createDataFrame(with_a_rare_class())).fitted
    assert model.predict(make_reviews(1_000, seed=1).text).count("neutral") < 50
    assert model.predict(make_reviews(100, ("neutral",), seed=1, noise=0).text).count("neutral") > 50


@pytest.mark.parametrize("placement", ["tasks", "cluster"])
@pytest.mark.slow
def test_the_meta_table_is_bounded_in_bytes(spark, placement, monkeypatch):
    monkeypatch.setattr(base, "_META_TABLE_BYTES", 100_000)
    table = make_reviews(2_000, ("negative", "neutral", "positive"))
    estimator = SentimentStack(keyCol="id", settings=LINEAR | {"placement": placement})
    model = estimator.fit(spark.createDataFrame(table.assign(id=[f"{row:0400}" for row in table.index])))
    assert 60_000 < model.record.meta_table().nbytes < 105_000
    assert model.summary["learners"]["svm"]["rows"] == 2_000


@pytest.mark.parametrize("partitions", [2, 32])
@pytest.mark.slow
def test_cluster_and_tasks_fit_the_same_linear_learners(spark, partitions):
    table, new = make_reviews(3_000, noise=0.5, shares=[1, 9]), make_reviews(500, seed=1, noise=0.5)
    settings = LINEAR | {"learners.maxent": {"kind": "logistic", "features": "weighted"}}
    budget = table.text.str.len().sum() / 1e6 / 6 / partitions * 1.01
    models = [
        SentimentStack(settings=settings | changes).fit(spark.createDataFrame(table))
        for changes in ({}, {"task_budget_mb": budget})
    ]
    assert [model.summary["placement"]["name"] for model in models] == ["tasks", "cluster"]
    (in_tasks,), (on_cluster,) = (model.fitted.features(new.text.tolist()) for model in models)
    for name, tolerance in {"nb": 1e-4, "lda": 1e-3, "svm": 0.05, "maxent": 0.05}.items():
        assert np.sqrt(np.mean((in_tasks[name] - on_cluster[name]) ** 2)) < tolerance, name


@pytest.mark.slow
def test_every_learner_ranks_a_rare_class(spark, shared_data):
    test = pd.read_parquet(shared_data / "games_sample" / "test.parquet")
    reviews = spark.read.parquet(str(shared_data / "games_sample" / "train.parquet"))
    model = SentimentStack(settings={"task_budget_mb": 16}).fit(reviews)
    scores = join_rows(list(model.fitted.features(test.text.tolist())))
    least = {"svm": 90, "nb": 85, "lda": 85, "nnet": 82, "knn": 73, "rpart": 70, "ctree": 65}
    found = {name: 100 * roc_auc_score(test.label == "positive", scores[name][:, 0]) for name in least}
    assert all(found[name] >= least[name] for name in least), found


def test_dynamic_allocation_counts_the_executors_still_to_come(spark, monkeypatch):
    configured = {"spark.dynamicAllocation.enabled": "true", "spark.executor.cores": "4"}
    assert attainable_slots(spark, 100) == 2
    # A local session cannot be started with these settings, and a running one refuses to change them.
    monkeypatch.setattr(type(spark.conf), "get", lambda _, name, default=None: configured.get(name, default))
    assert attainable_slots(spark, 100) == 100
    configured["spark.dynamicAllocation.maxExecutors"] = "5"
    assert attainable_slots(spark, 100) == 20


@pytest.mark.slow
def test_folds_follow_groups_or_time(spark):
    table = make_reviews().assign(id=range(400), product=np.arange(400) % 40)
    table["day"] = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    frame = spark.createDataFrame(table)
    assert folds_of(frame, groupCol="product").groupby(table["product"]).nunique().max() == 1
    assert folds_of(frame, timeCol="day").tolist() == np.repeat([4, 3, 2, 1, 0], 80).tolist()
    assert folds_of(frame, False, timeCol="day").tolist() == [1] * 320 + [0] * 80


@pytest.mark.slow
def test_three_classes_with_predicted_classes_as_meta_features(spark):
    table = make_reviews(300, ("negative", "neutral", "positive"))
    table["label"] = table.label.map({"negative": 1, "neutral": 3, "positive": 5})
    blanks = pd.DataFrame({"text": [None, " "], "label": [1, 5]})
    frame = spark.createDataFrame(pd.concat([table, blanks]))
    model = SentimentStack(settings={"meta.features": "classes"}).fit(frame)
    assert (model.summary["rows"], model.summary["rows_left_out"], model.labels) == (300, 2, [1, 3, 5])
    assert model.stack.candidates["logistic"].inputs == [f"{name}_class" for name in model.stack.learners]
    assert model.transform(frame).where("prediction = label").count() > 280


def test_a_handful_of_reviews_is_enough(spark):
    table = make_reviews(200, noise=0).groupby("label").head(5)
    model = SentimentStack().fit(spark.createDataFrame(table)).fitted
    assert model.predict(table.text) == table.label.tolist()


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (lambda it: it, {"textCol": "body"}, "no column 'body'.*text, label"),
        (lambda it: it.withColumn("text", F.lit(1)), {}, "is of type int"),
        (lambda it: it.where("false"), {}, "no rows"),
        (lambda it: it.where("label = 'positive'"), {}, "at least two classes"),
        (lambda it: it.union(it.limit(2).withColumn("label", F.lit("odd"))), {}, "'odd' has 2 review"),
        (lambda it: it.withColumn("label", F.col("text")), {}, "more than 100 different labels"),
        (lambda it: it, {"settings": {"placement": "tasks", "task_budget_mb": 0.01}}, "exceed the budget"),
        (lambda it: it, {"settings": {"decision.tune_for": "f1:bad"}}, "the labels are negative, positive"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing_cached(reviews, spark, change, params, message):
    before = set(spark.sparkContext._jsc.getPersistentRDDs())
    with pytest.raises((InputError, SettingsError), match=message):
        SentimentStack(**params).fit(change(reviews))
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= before


def test_times_that_cannot_be_read_are_refused_before_the_vocabulary_is_counted(reviews, caplog):
    for times in (F.lit("soon"), F.lit(None).cast("long")):
        with caplog.at_level(logging.INFO, "stackspark"), pytest.raises(InputError, match="timeCol"):
            SentimentStack(timeCol="day").fit(reviews.withColumn("day", times))
    assert not any("vocabulary" in line for line in caplog.messages)


@pytest.mark.slow
def test_a_run_resumes_only_stages_whose_inputs_are_unchanged(reviews, tmp_path, caplog):
    def resumed(frame, **settings):
        caplog.clear()
        with caplog.at_level(logging.INFO, "stackspark"):
            model = SentimentStack(workDir=str(tmp_path), settings=settings).fit(frame)
        return {
            line.split()[1] for line in caplog.messages if line.startswith("Resumed")
        }, model.record.meta_table()

    nothing, first = resumed(reviews)
    everything, second = resumed(reviews.repartition(3))
    weighted = {f"{view}-weighted" for view in ("words", "chars", "pairs")}
    assert nothing == set()
    assert everything == {"vocabulary", "words-projected-24", "words-strongest-500", *weighted}
    assert first.equals(second)
    assert resumed(reviews, **{"learners.ctree.alpha": 0.1})[0] == everything - {"words-strongest-500"}
    assert resumed(reviews.where(F.length("text") > 130))[0] == set()


def test_sums_are_whole_through_a_tree_of_partitions(spark):
    total = tree_sum(
        spark.range(1_000, numPartitions=12),
        70,
        lambda batches: ({"sum": it["id"].to_numpy().sum()} for it in batches),
    )
    assert total == {"sum": 499_500}


def test_a_sample_stays_bounded_however_often_a_text_recurs(spark):
    draw = F.when(F.col("id") < 5_000, 0).otherwise(F.col("id"))
    frame = spark.range(6_000).select(
        draw.alias("draw"), *(F.col("id").alias(it) for it in ("y", "group", "key"))
    )
    assert sorted(
        row.draw for row in first_of_each_class(frame.withColumn("y", F.lit(0)), [300]).collect()
    ) == [0] * 100 + list(range(5_000, 5_200))
