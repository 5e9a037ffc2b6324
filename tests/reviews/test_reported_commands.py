"""What the commands make of the files in reported/, where counting the rows rightly is not enough."""

import json
from pathlib import Path

import pandas as pd
import pytest

import stackspark
from tests.cli.test_commands import command

REPORTED = Path(__file__).parent / "reported"

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("spark")]


@pytest.fixture
def run(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        assert command(*arguments) == 0
        return capsys.readouterr().out

    return run


def test_emoticons_are_learned(run, tmp_path):
    printed = run("train", REPORTED / "emoticons.csv", "--model", tmp_path / "model", "--json")
    assert json.loads(printed)["stack"]["validation_accuracy"] > 0.95


def test_turkish_capitals_get_the_answer_of_their_small_letters(run, tmp_path):
    run("train", REPORTED / "turkish_capitals.csv", "--model", tmp_path / "model")
    model = stackspark.load(tmp_path / "model")
    assert model.predict(["İyi", "İade"]) == ["1", "0"]
    assert model.predict_proba(["İyi", "İade"]) == pytest.approx(model.predict_proba(["iyi", "iade"]))


def test_a_model_under_a_uri_with_a_space_predicts_and_knows_its_training_texts(run, tmp_path):
    model = f"file://{tmp_path}/a b"
    run("train", REPORTED / "overlap/train.csv", "--model", model)
    review = pd.read_csv(REPORTED / "overlap/train.csv", dtype=str).iloc[0]
    assert run("predict", review.text, "--model", model).split()[0] == review.label
    printed = run("evaluate", REPORTED / "overlap/test.csv", "--model", model)
    assert "on 60 rows" in printed and "\n60 of these rows also occur in training" in printed


def test_the_leaderboard_names_the_class_whose_figures_it_shows(run, tmp_path):
    printed = run("train", REPORTED / "positive_sorts_first.csv", "--model", tmp_path / "model")
    assert "for the rarer class, Olumsuz" in printed


@pytest.fixture
def polar_model(run, tmp_path):
    """A negative/positive model of the reviews in zero_one_labels.csv."""
    table = pd.concat([pd.read_csv(REPORTED / "zero_one_labels.csv")] * 6, ignore_index=True)
    table["text"] += [f" order {number}" for number in table.index]
    table["label"] = table.label.map({0: "negative", 1: "positive"})
    table.to_csv(tmp_path / "train.csv", index=False)
    run("train", tmp_path / "train.csv", "--model", tmp_path / "model")
    return tmp_path / "model"


def test_a_negative_positive_model_is_evaluated_on_zeros_and_ones(run, polar_model):
    found = json.loads(run("evaluate", REPORTED / "zero_one_labels.csv", "--model", polar_model, "--json"))
    assert (found["labels"], found["confusion"]) == (["negative", "positive"], [[5, 0], [0, 5]])


def test_a_file_gets_the_same_scores_alone_and_among_others(run, polar_model, tmp_path):
    folder = REPORTED / "two_text_columns"
    run("score", folder, "--model", polar_model, "--output", tmp_path / "together")
    run("score", folder / "b.csv", "--model", polar_model, "--output", tmp_path / "alone")
    together, alone = (pd.read_parquet(tmp_path / name) for name in ("together", "alone"))
    same_row = together[together.comment == alone.comment.item()]
    assert same_row.probability_positive.item() == pytest.approx(alone.probability_positive.item())
