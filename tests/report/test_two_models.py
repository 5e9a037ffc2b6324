"""`evaluate` with two models, and `compare_models`."""

import doctest
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

import stackspark
from stackspark.ensemble.decision import Decision
from stackspark.errors import InputError, SettingsError
from stackspark.evaluation.comparison import Difference, compare_models
from tests.report.test_report import words_of

pytestmark = pytest.mark.slow


def with_stack(model, **changes):
    changed = model.copy()
    changed.fitted = replace(model.fitted, stack=replace(model.stack, **changes))
    return changed


@pytest.fixture(scope="module")
def model(run):
    return stackspark.SentimentStackModel.load(str(run.model))


def test_the_paired_difference_is_that_of_the_predictors(run, model, command, tmp_path):
    biased, reviews = with_stack(model, decision=Decision(np.array([0.95, 0.05]))), run.reviews["test"]
    biased.save(str(tmp_path / "<i>biased"))
    arguments = [
        "evaluate",
        run.folder / "test.parquet",
        "--model",
        tmp_path / "<i>biased",
        "--model",
        run.model,
    ]
    printed = json.loads(command(*arguments, "--json"))
    found = printed["comparison"]
    answers = [each.fitted.predict(reviews.text) for each in (biased, model)]
    first, second = ((own == reviews.label).to_numpy() for own in answers)
    gaps = second * 1.0 - first
    assert printed["accuracy"] == pytest.approx(first.mean())
    assert found["accuracy"]["difference"] == pytest.approx(gaps.mean())
    assert found["accuracy"]["interval"] == pytest.approx(
        stats.norm.interval(0.95, gaps.mean(), stats.sem(gaps, ddof=0))
    )
    assert found["balanced_accuracy"]["second"] == pytest.approx(
        balanced_accuracy_score(reviews.label, answers[1])
    )
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    assert (found["only_second_right"], found["only_first_right"], found["better"]) == (
        wins,
        losses,
        "second",
    )
    assert found["p_value"] == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    for text in (words_of(Path(printed["report"])), command(*arguments)):
        assert "The second model is more accurate" in text and f"{100 * gaps.mean():+.2f}" in text
        assert "<i>biased" in text


def test_classes_are_matched_by_meaning_and_training_rows_are_named(run, model):
    coded, reversed_codes = with_stack(model, labels=[0, 1]), with_stack(model, labels=["pos", "neg"])
    reviews = run.reviews["train"].assign(label=lambda table: (table.label == model.labels[1]) * 1)
    comparison = compare_models(coded, reversed_codes, reviews)
    assert comparison.accuracy.second == pytest.approx(1 - comparison.accuracy.first)
    assert "The first model is" in str(comparison) and "second was trained on about 401" in str(comparison)
    with pytest.raises(InputError, match="same classes"):
        compare_models(model, with_stack(model, labels=["spam", "ham"]), run.reviews["test"].head(5))


def test_the_example_runs(run, model):
    names = {"model": model, "reviews": run.reviews["test"], "compare_models": compare_models}
    (example,) = doctest.DocTestFinder().find(compare_models, globs=names)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 2)


def test_three_models_are_refused(command):
    with pytest.raises(SettingsError, match="two models, not 3"):
        command("evaluate", "test.csv", *["--model", "model"] * 3)


def test_the_interval_of_balanced_accuracy_holds_the_truth_19_times_in_20():
    draw, y, held = np.random.default_rng(0), np.repeat([0, 1], [200, 2_000]), []
    for _ in range(1_000):
        first = draw.random(len(y)) < np.where(y, 0.95, 0.5)
        second = first | (draw.random(len(y)) < 0.4)
        low, high = Difference.of(first, second, np.ones(len(y)), y).interval
        held.append(low < 0.4 * (0.05 + 0.5) / 2 < high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)
