"""From no labels to an updated model, on Spark."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import stackspark
from stackspark import SentimentStack, SentimentStackModel
from stackspark.errors import InputError, ModelError, SettingsError, SetupError
from stackspark.evaluation.suggestions import suggest
from tests.cli.test_commands import command
from tests.corpus import make_reviews
from tests.deep.conftest import SMALL_ENCODER
from tests.few_labels.conftest import accuracy, wordy_reviews

TOPICS = {"lamp": ["lamp"]}


@pytest.mark.slow
def test_suggested_reviews_are_labelled_and_read_back(start_folder, tmp_path, capsys):
    reviews = make_reviews(700, seed=1)
    reviews["text"] = "=" + reviews.text
    dump, sheet, model = tmp_path / "dump.parquet", tmp_path / "label-me.csv", tmp_path / "model"
    reviews[["text"]].to_parquet(dump)
    asking = ["suggest", dump, "--model", start_folder, "--output", sheet, "--rows", 50]
    assert command(*asking) == 0
    table = pd.read_csv(sheet)
    assert len(table) == 50 and table.label.isna().all() and table.text.str.startswith("'=").all()

    answers = table.text.str[1:].map(dict(zip(reviews.text, reviews.label.str[:3], strict=True)))
    table.assign(label=answers.mask(table.index >= 40)).to_csv(sheet, index=False)
    assert "may hold labels" in command(*asking)
    capsys.readouterr()
    assert command("train", sheet, dump, "--start-from", start_folder, "--model", model, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["validation_rows"], summary["few_labels"]["unlabelled_rows"]) == (40, 660)
    assert set(summary["meta_learners"]) == {"blend", "start alone"}

    loaded = stackspark.load(model)
    assert loaded.predict(["The sofa was awful", "I love it", ""]) == ["neg", "pos", None]
    assert "awful" in loaded.explain("We had guests, and the soup was awful")[0].phrases[0].text
    assert loaded.mentions("The lamp was awful.", TOPICS)[0][0].label == "neg"


@pytest.mark.slow
def test_a_model_with_a_start_scores_on_spark_and_refuses_what_it_has_seen(start_folder, tmp_path):
    few, test = make_reviews(60, seed=1), make_reviews(80, seed=2)
    SentimentStack(startFrom=start_folder).fit(few.assign(label=few.label == "positive")).save(
        tmp_path / "new"
    )
    model = SentimentStackModel.load(str(tmp_path / "new"))
    assert model.labels == [False, True]
    assert model.transform(test[["text"]]).predictedLabel.tolist() == model.fitted.predict(test.text)
    assert "start alone" in model.report(test)
    assert model.refitMeta({"decision.unsure_below": 0.99}).fitted.predict("It was raining") == ["unsure"]
    assert not set(suggest(pd.concat([few, test]), model, rows=200).text) & set(few.text)
    for seen in (few, make_reviews(400)):
        with pytest.raises(InputError, match="already learnt from about 100%"):
            SentimentStack(startFrom=str(tmp_path / "new")).fit(seen)


@pytest.mark.slow
def test_many_new_labels_train_the_whole_stack_beside_the_start(start_folder, tmp_path):
    folder = start_folder
    for month in range(3):
        reviews = pd.concat([wordy_reviews(3_000, month), make_reviews(40, seed=month + 1, noise=0)])
        model = SentimentStack(preset="fast", startFrom=folder).fit(reviews)
        model.save(folder := str(tmp_path / str(month)))
    loaded = stackspark.load(folder)
    assert len(loaded.stack.learners) == 3 and not loaded.stack.outside_columns
    assert loaded.start.start.start is None
    assert accuracy(loaded, wordy_reviews(300, 9)) > 0.95
    assert accuracy(loaded, make_reviews(300, seed=9)) > 0.9


@pytest.mark.slow
def test_null_labels_help_unless_the_user_chose_the_learners(spark):
    reviews, test = wordy_reviews(1_500, words=400), wordy_reviews(400, 1, words=400)
    reviews["label"] = reviews.label.mask(reviews.index >= 60)
    helped = SentimentStack(preset="fast").fit(reviews)
    plain = SentimentStack(preset="fast", settings={"learners.lda.enabled": False}).fit(reviews)
    assert helped.summary["validation_rows"] == 60 and "few_labels" not in plain.summary
    assert accuracy(helped.fitted, test) > accuracy(plain.fitted, test) + 0.02


def test_requests_that_cannot_work_are_refused(start_folder, tmp_path):
    reviews = make_reviews(5, seed=1)
    with pytest.raises(SettingsError, match="not both"):
        SentimentStack(teacher="default", startFrom=start_folder).fit(reviews)
    with pytest.raises(SettingsError, match="cannot be combined with outside scores"):
        SentimentStack(startFrom=start_folder, outsideCols=["other"]).fit(reviews)
    with pytest.raises(ModelError):
        SentimentStack(startFrom=str(tmp_path)).fit(reviews)
    with pytest.raises(SettingsError, match="from 1 to 2,000"):
        suggest(reviews, rows=0)


@pytest.mark.slow
def test_a_teacher_makes_a_model_that_needs_no_pytorch(spark, tmp_path, capsys):
    dump, test, model = tmp_path / "dump.csv", tmp_path / "test.csv", tmp_path / "model"
    make_reviews(800, noise=0)[["text"]].to_csv(dump, index=False)
    make_reviews(200, seed=1, noise=0).to_csv(test, index=False)
    assert "--teacher" in command("train", dump, "--model", model)
    teaching = [
        "train",
        dump,
        "--model",
        model,
        "--teacher",
        "default",
        "--set",
        "few_labels.teacher_rows=100",
    ]
    capsys.readouterr()
    assert command(*teaching) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "model-report.html").read_text()
    assert "agreement with the teacher" in printed and "accuracy" not in printed
    assert "Agrees with its teacher" in page

    assert command(*teaching, "--test", test, "--overwrite", "--json") == 0
    printed = capsys.readouterr().out
    summary = json.loads(printed)
    assert (summary["teacher"]["rows"], summary["labels"]) == (100, ["negative", "positive"])
    assert "validation_accuracy" not in printed and summary["stack"]["validation_agreement"] > 0.8
    assert summary["stack"]["test_accuracy"] > 0.9
    script = "import stackspark as s, sys; s.load(sys.argv[1]).predict('Poor'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, model], text=True).strip() == "False"
    assert np.isfinite(
        SentimentStackModel.load(str(model)).refitMeta().leaderboard.validation_agreement
    ).all()
    with pytest.raises(SetupError, match="has no classes to teach"):
        SentimentStack(teacher=SMALL_ENCODER).fit(make_reviews(5))
