import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from stackspark import SentimentStack
from stackspark.errors import InputError, SettingsError
from stackspark.settings import load_settings
from stackspark.spark.dataset.folds import Placement, choose_folds
from stackspark.spark.dataset.rows import at_most
from stackspark.spark.dataset.sources import text_payload
from stackspark.spark.runtime.tasks import tree_sum
from tests.corpus import make_reviews


def folds_of(frame, placement="tasks", **params):
    settings = load_settings()
    payload = text_payload(frame, "text", "textCol")
    with SentimentStack(keyCol="id", **params)._training_rows(frame, payload, settings) as rows:
        fold = choose_folds(rows, settings, Placement(placement, "")).fold
        return rows.frame.select("key", fold.alias("fold")).toPandas().set_index("key").fold.sort_index()


def test_the_meta_frame_has_a_named_column_for_each_learner(model, reviews):
    meta = model.metaFrame
    assert {"row_key", "label", *model.summary["learners"], "svm_chars", "svm_closing"} <= set(meta.columns)
    assert meta.join(reviews.withColumn("row_key", F.xxhash64("text")), ["row_key", "label"]).count() == 400


def test_the_summary_records_the_contest(model):
    summary = model.summary
    assert set(summary["meta_learners"]) == {*summary["learners"], "lean", "logistic"}
    assert {learner["rows"] for learner in summary["learners"].values()} == {400}
    assert summary["stack"]["validation_accuracy"] >= max(
        it["validation_accuracy"] for it in summary["learners"].values()
    )
    assert summary["placement"]["name"] == "tasks"
    assert {"spark", "python", "scikit-learn"} <= set(summary["versions"])


def test_row_order_and_partitions_change_nothing(model, reviews):
    again = SentimentStack().fit(reviews.orderBy(F.rand(1)).repartition(5))
    assert again.record.meta_table().equals(model.record.meta_table())
    texts = make_reviews(50, seed=2).text
    assert (again.fitted.predict_proba(texts) == model.fitted.predict_proba(texts)).all()


def test_random_labels_on_repeated_texts_give_chance(spark):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(3_000, size=20)) for _ in range(600)]
    once = pd.DataFrame({"text": texts, "label": random.integers(2, size=600)})
    copies = pd.concat(
        [once, once.assign(text=once.text.str.upper()), once.assign(text=once.text + "<br />!")]
    )
    summary = SentimentStack().fit(spark.createDataFrame(copies)).summary
    for entry in (summary["stack"], *summary["learners"].values(), *summary["meta_learners"].values()):
        assert 0.4 < entry["validation_accuracy"] < 0.6


def test_folds_follow_groups_or_time(spark):
    table = make_reviews().assign(id=range(400), product=np.arange(400) % 40)
    table["day"] = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    frame = spark.createDataFrame(table)
    assert folds_of(frame, groupCol="product").groupby(table["product"]).nunique().max() == 1
    assert folds_of(frame, timeCol="day").tolist() == np.repeat([4, 3, 2, 1, 0], 80).tolist()
    assert folds_of(frame, "mllib", timeCol="day").tolist() == [1] * 320 + [0] * 80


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
    table = make_reviews(200).groupby("label").head(5)
    assert SentimentStack().fit(spark.createDataFrame(table)).fitted.predict(["superb"])[0] in set(
        table.label
    )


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
    assert (nothing, len(everything)) == (set(), 5)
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
    assert [row.draw for row in at_most(frame, 300).collect()] == [0] * 100 + list(range(5_000, 5_200))
