import json
import logging

import pandas as pd
import pytest
from typer.testing import CliRunner

from stackspark import SentimentStack
from stackspark.cli.app import app
from stackspark.cli.paper import Plan, data_set_names
from stackspark.errors import OutputError, SettingsError
from stackspark.evaluation.paper.grid import RUNS, earlier_runs
from stackspark.serving.folders import ArrowFolder
from tests.corpus import make_reviews


@pytest.mark.parametrize(
    ("sizes", "seeds", "assignments", "message"),
    [
        ("3k", 1, [], "write it as 3000,10000"),
        ("3000", 0, [], "give 1 or more"),
        ("3000", 1, ["placement=mllib"], "does not use the setting placement"),
    ],
)
def test_bad_options_are_refused_before_spark_starts(sizes, seeds, assignments, message):
    with pytest.raises(SettingsError, match=message):
        Plan.of(sizes, seeds, assignments, studies=False)


def test_data_sets_are_named_after_their_files_or_folders():
    inputs = ["data/imdb/train.parquet", "yelp.json.gz", "s3a://dumps/amazon/*.json", "imdb/", "train.csv"]
    assert data_set_names(inputs) == ["imdb", "yelp", "amazon", "imdb_2", "train.csv"]


def test_nothing_is_replaced_unasked(tmp_path):
    folder = ArrowFolder(tmp_path)
    (tmp_path / "index.html").write_text("the user's own")
    with pytest.raises(OutputError, match="new or empty folder"):
        earlier_runs(folder, overwrite=True, resume=False)
    (tmp_path / RUNS).write_text("{")
    with pytest.raises(OutputError, match="already holds results"):
        earlier_runs(folder, overwrite=False, resume=False)
    with pytest.raises(OutputError, match="damaged"):
        earlier_runs(folder, overwrite=False, resume=True)
    assert earlier_runs(folder, overwrite=True, resume=False) == {}


@pytest.mark.slow
def test_a_grid_runs_and_then_widens_without_repeating_a_run(spark, tmp_path, caplog):
    inputs, output = [tmp_path / "lamps.parquet", tmp_path / "tents.parquet"], tmp_path / "out"
    for seed, path in enumerate(inputs):
        make_reviews(500, seed=seed, shares=(1, 2)).to_parquet(path)

    def paper(*options):
        arguments = ["paper", *inputs, "--output", output, "--sizes", 200, *options]
        with caplog.at_level(logging.INFO, "stackspark"):
            return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    assert "One seed cannot" in paper("--seeds", 1)
    assert "more consistent across data sets" in " ".join(paper("--seeds", 2, "--resume").split())
    assert "Running 2 of 4 samples" in caplog.text
    assert len(json.loads((output / RUNS).read_text())) == 4
    scores = pd.read_csv(output / "tables" / "scores.csv")
    assert set(scores.data) == {"lamps", "tents"}
    assert scores[scores.level == "overall"].accuracy.min() > 0.75
    assert "tents 200" in (output / "index.html").read_text()


@pytest.mark.slow
def test_the_preset_trains_a_model_like_any_other(spark):
    model = SentimentStack(preset="paper").fit(spark.createDataFrame(make_reviews(400)))
    summary = model.summary
    assert len(summary["learners"]) == len(summary["meta_learners"]) == 7
    assert summary["learners"]["svm"]["rows"] + summary["validation_rows"] == 400
    assert summary["stack"]["validation_accuracy"] > 0.8
