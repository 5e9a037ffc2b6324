"""Ordered classes and suspect labels, on a model of stars of which a few are plainly wrong."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import stackspark
from stackspark.evaluation.measure import keep_examples
from stackspark.evaluation.suspects import suspect_labels, write_suspects
from stackspark.ratings import class_distances, star_values
from tests.corpus import make_reviews
from tests.report.test_report import words_of

pytestmark = pytest.mark.slow

WRONG = ["=superb. Well worth it. I love it. Very sturdy.", "Awful. A waste of money. Broke at once. Poor."]


@pytest.fixture(scope="module")
def stars(command, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stars")
    reviews = make_reviews(450, ("negative", "neutral", "positive"), noise=0.3)
    reviews["stars"] = reviews.pop("label").map({"negative": 1, "neutral": 3, "positive": 5})
    reviews = pd.concat([reviews, pd.DataFrame({"text": WRONG, "stars": [1, 5]})], ignore_index=True)
    reviews.to_csv(folder / "train.csv", index_label="id")
    model = folder / "model"
    arguments = [folder / "train.csv", "--model", model, "--classes", 5, "--json"]
    trained = json.loads(command("train", *arguments, *run.settings))
    loaded = stackspark.SentimentStackModel.load(str(model))
    return SimpleNamespace(folder=folder, reviews=reviews, model=loaded, trained=trained, arguments=arguments)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "2", "5"], [1, 2, 5]),
        ([1, 10, 2], [1, 10, 2]),
        (["1 star", "2 star", "4 stars"], [1, 2, 4]),
        *((labels, None) for labels in ([1, 5], [1, 2, 3], [0, 3, 4], ["1", "4", "spam"], range(1, 13))),
    ],
)
def test_ratings_are_told_from_codes(labels, expected):
    found = star_values(labels)
    assert (None if found is None else found.tolist()) == expected


def test_neutral_lies_between_the_other_two():
    assert class_distances(["Positive", "Negative", "Neutral"])[0].tolist() == [0, 2, 1]


def test_the_error_and_kappa_are_scikit_learns(stars, command):
    printed = json.loads(command("evaluate", *stars.arguments))
    actual, given = stars.reviews.stars, np.array(stars.model.fitted.predict(stars.reviews.text), int)
    assert printed["mean_absolute_error"] == pytest.approx((actual - given).abs().mean())
    assert printed["quadratic_kappa"] == pytest.approx(cohen_kappa_score(actual, given, weights="quadratic"))
    assert f"{printed['mean_absolute_error']:.3f} stars" in words_of(Path(printed["report"]))
    assert 0.5 < stars.trained["stack"]["validation_quadratic_kappa"] < 1


def test_mistakes_rank_by_how_far_off_they_are():
    probabilities = np.array([[0.0, 0.01, 0.99], [0.3, 0.3, 0.4], [0.2, 0.2, 0.6]])
    examples = keep_examples(
        ["near", "far", "far and sure"], probabilities, np.full(3, 2), np.array([1, 0, 0]), [1, 4, 5]
    )
    assert [mistake.text for mistake in examples["mistakes"].items] == ["far and sure", "far", "near"]


def test_every_output_has_the_expected_stars(stars, command, spark):
    texts, output = [WRONG[0], ""], stars.folder / "scores"
    expected = pytest.approx(stars.model.fitted.predict_proba(texts)[0] @ [1, 3, 5])
    pd.DataFrame({"text": texts}).to_parquet(stars.folder / "new.parquet")
    command("score", stars.folder / "new.parquet", *stars.arguments[1:3], "--output", output)
    scored = pd.read_parquet(output)
    assert list(scored.columns[1:]) == [
        "prediction", "confidence", "probability_1", "probability_3", "probability_5", "expected_stars",
    ]  # fmt: skip
    assert scored.expected_stars[0] == expected and np.isnan(scored.expected_stars[1])
    assert stars.model.transform(pd.DataFrame({"text": texts})).expectedStars[0] == expected
    explained = json.loads(command("predict", *stars.arguments[1:3], "--explain", WRONG[0]))
    assert explained["expected_stars"] == expected


def test_the_stars_that_contradict_their_text_come_first(stars):
    told = stars.trained["suspects"]
    assert (told["path"], told["rows_checked"]) == (str(stars.folder / "model-suspects.csv"), 452)
    suspects = pd.read_csv(told["path"])
    assert len(suspects) == told["rows"] < 100 and suspects.suspicion.is_monotonic_decreasing
    wrong = suspects.head(5).set_index("id").loc[[450, 451]]
    assert wrong.text.tolist() == ["'" + WRONG[0], WRONG[1]]
    assert (wrong.stars.tolist(), wrong.likeliest.tolist()) == ([1, 5], [5, 1])
    files = (path for path in (stars.folder / "model").rglob("*") if path.is_file())
    assert not any(b"waste of money" in path.read_bytes() for path in files)
    in_python = suspect_labels(stars.model, stars.reviews.assign(label=stars.reviews.stars.astype(str)), 5)
    assert in_python.suspicion.tolist() == suspects.suspicion[:5].tolist()


def test_suspects_replace_no_other_file(stars, spark, tmp_path):
    (tmp_path / "model-suspects.csv").write_text("my notes")
    assert write_suspects(stars.model, spark.range(1), str(tmp_path / "model")) is None
    assert (tmp_path / "model-suspects.csv").read_text() == "my notes"
