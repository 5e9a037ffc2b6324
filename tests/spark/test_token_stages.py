import json

import pandas as pd
import pytest
from pyspark.ml.feature import RegexTokenizer, StopWordsRemover

import stackspark
from stackspark import SentimentStack
from stackspark.errors import ModelError, SettingsError, SetupError
from stackspark.spark.stages.token_stages import spark_nlp_coordinate
from tests.cli.test_commands import command
from tests.corpus import make_reviews

pytestmark = pytest.mark.slow


def own_stages():
    return [
        RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+"),
        StopWordsRemover(inputCol="words", outputCol="tokens", stopWords=["the", "was"]),
    ]


def stages_without_tokens():
    return own_stages()[:1]


def test_a_model_with_its_own_stages_goes_through_the_same_commands(spark, tmp_path, capsys):
    make_reviews().to_parquet(tmp_path / "train.parquet")
    texts = ["The tent was superb, great", "The lamp was awful, poor", "the", None]
    pd.DataFrame({"text": texts, "tokens": range(4), "odd.name": "kept"}).to_parquet(tmp_path / "new.parquet")
    model, stages = (
        ["--model", tmp_path / "model"],
        ["--set", "text.stages=tests.spark.test_token_stages:own_stages"],
    )
    assert command("train", tmp_path / "train.parquet", *model, *stages) == 0
    assert "will need Spark to score" in capsys.readouterr().err
    assert command("evaluate", tmp_path / "train.parquet", *model, "--json") == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.95
    assert command("score", tmp_path / "new.parquet", *model, "--output", tmp_path / "out") == 0
    scored = pd.read_parquet(tmp_path / "out").sort_values("tokens")
    assert list(scored)[:4] == ["text", "tokens", "odd.name", "prediction"]
    assert scored.prediction[:2].tolist() == ["positive", "negative"]
    assert scored.prediction.isna().tolist() == [False, False, False, True]
    with pytest.raises(ModelError, match="tokenises with Spark stages"):
        stackspark.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "message"),
    [("no.such:thing", "cannot find"), ("tests.spark.test_token_stages:stages_without_tokens", "must add")],
)
def test_stages_that_cannot_work_are_refused(reviews, name, message):
    with pytest.raises(SettingsError, match=message):
        SentimentStack(settings={"text.stages": name}).fit(reviews)


def test_a_missing_jar_gives_its_coordinate(reviews):
    pytest.importorskip("sparknlp")
    with pytest.raises(SetupError, match=r"--packages com\.johnsnowlabs\.nlp:spark-nlp_2\.13:\d"):
        SentimentStack(settings={"text.spark_nlp": True}).fit(reviews)


def test_spark_4_0_0_has_a_jar_of_its_own(monkeypatch):
    pytest.importorskip("sparknlp")
    monkeypatch.setattr("pyspark.__version__", "4.0.0")
    assert ":spark-nlp-spark400_2.13:" in spark_nlp_coordinate()
