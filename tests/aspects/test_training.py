"""The model of mentions, as `SentimentStack` trains and saves it."""

import pytest
from pyspark.sql import functions as F

import stackspark
from stackspark import SentimentStack
from stackspark.errors import ModelError
from stackspark.spark.dataset.rows import Roles, read_rows
from stackspark.spark.dataset.sources import text_payload
from stackspark.spark.training import mentions
from stackspark.stored import pack
from tests.corpus import make_reviews

TOPICS = {"lens": ["lens"], "battery": ["battery"]}


def fit_on_sample(frame):
    with read_rows(frame, text_payload(frame, "text", "textCol"), Roles(F.col("label")), seed=0) as rows:
        return mentions.fit_on_sample(rows)


@pytest.mark.slow
def test_a_saved_model_judges_mentions(spark, tmp_path):
    reviews = make_reviews().assign(label=lambda rows: (rows.label == "positive") * 4 + 1)
    SentimentStack(preset="fast").fit(spark.createDataFrame(reviews)).save(str(tmp_path / "model"))
    model = stackspark.load(tmp_path / "model")
    found, missing = model.mentions(["great lens, but the battery is awful", None], topics=TOPICS)
    assert [mention[:4] for mention in found] == [("lens", 6, 10, 5), ("battery", 20, 27, 1)]
    assert all(mention.clear and 0.5 < mention.confidence <= 1 for mention in found) and missing == []


def test_a_model_of_an_earlier_version_says_what_to_do(request):
    model = stackspark.load(request.config.rootpath / "tests" / "compatibility" / "format_1" / "default")
    with pytest.raises(ModelError, match="train it again"):
        model.mentions("great lens", TOPICS)


@pytest.mark.slow
def test_the_sample_ignores_the_order_of_the_rows(spark, monkeypatch):
    frame = spark.createDataFrame(make_reviews(600))
    whole = fit_on_sample(frame)
    monkeypatch.setattr(mentions, "_SAMPLE_REVIEWS", 100)
    sampled = fit_on_sample(frame)
    assert pack(sampled) != pack(whole)
    assert pack(fit_on_sample(frame.repartition(3).sortWithinPartitions(F.desc("text")))) == pack(sampled)


@pytest.mark.slow
def test_tokens_give_no_model(spark):
    assert (
        fit_on_sample(spark.createDataFrame(make_reviews(50)).withColumn("text", F.split("text", " ")))
        is None
    )
