from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stackspark.evaluation import paper
from stackspark.evaluation.paper.procedures import train_as_paper, train_by_folds
from stackspark.settings import load_settings
from stackspark.text.tokens import adopt
from stackspark.text.vectoriser import Tokeniser

SEVEN = {"knn", "rpart", "nb", "lda", "nnet", "svm", "ctree"}


@pytest.fixture
def run(findings):
    return {table: pd.DataFrame(records) for table, records in next(iter(findings.values())).items()}


def test_the_preset_reduces_text_as_tm_would_with_lemmas():
    tokeniser = Tokeniser(load_settings("paper").text, ["the", "not"])
    tokens = tokeniser.tokens(["The 2 Children were NOT ok, amazing films!"])
    assert tokens.hashes.tolist() == adopt([["child", "be", "amaz", "film"]]).hashes.tolist()


def test_both_splits_are_70_30_and_keep_the_classes_in_proportion(make_sample):
    sample = make_sample(1_000)
    split = sample.split(0.3)
    assert list(map(len, split)) == [700, 210, 90]
    assert sorted(np.concatenate(split)) == list(range(1_000))
    assert [sample.y[rows].mean() for rows in split] == pytest.approx([sample.y.mean()] * 3, abs=0.02)


@pytest.mark.parametrize(("train", "preset"), [(train_as_paper, "paper"), (train_by_folds, "default")])
def test_the_test_rows_teach_nothing(experiment, make_sample, train, preset):
    sample = make_sample()
    split = sample.split(0.3)
    texts, y = sample.texts.copy(), sample.y.copy()
    texts[split.test], y[split.test] = "words found nowhere else", 1 - y[split.test]
    first, second = (
        train(version, split, *getattr(experiment, preset))
        for version in (sample, replace(sample, texts=texts, y=y))
    )
    for name, result in first.results.items():
        np.testing.assert_array_equal(
            result.final_estimator.log_probabilities(first.test_rows.features),
            second.results[name].final_estimator.log_probabilities(first.test_rows.features),
        )
    np.testing.assert_array_equal(
        *(trained.vectoriser.vocabularies["words"].keys for trained in (first, second))
    )
    np.testing.assert_array_equal(first.meta_rows.features["svm"], second.meta_rows.features["svm"])


@pytest.mark.parametrize(
    ("level", "on_test", "fair"),
    [(paper.BASE, paper.BEST_ON_TEST, paper.BEST_FAIR), (paper.META, paper.STACK_ON_TEST, paper.STACK_FAIR)],
)
def test_each_level_has_the_seven_and_two_picks_among_them(run, level, on_test, fair):
    scores = run["scores"].set_index(["level", "name"])
    seven, overall = scores.loc[level, "accuracy"], scores.loc[paper.OVERALL]
    assert set(seven.index) == SEVEN
    assert overall.accuracy[on_test] == seven.max() > 0.6
    assert overall.accuracy[fair] == seven[overall.picked[fair]]


def test_the_studies_cover_every_subset_and_agree_with_each_other(run):
    for preset in ("paper", "default"):
        subsets, costs = (run[table][run[table].preset == preset] for table in ("subsets", "costs"))
        assert subsets.members.nunique() == 2**7 - 1
        accuracy = {frozenset(row.members.split()): row.accuracy for row in subsets.itertuples()}
        for cost in costs.itertuples():
            assert cost.adds == pytest.approx(
                accuracy[frozenset(SEVEN)] - accuracy[frozenset(SEVEN - {cost.name})]
            )
            assert cost.fit_seconds > 0
    assert set(run["features"].name) == SEVEN | {"stack"}
    assert run["features"].terms.min() == 100


def test_three_classes_work(experiment, make_sample):
    found = replace(experiment, default=None).run(make_sample(600, ("negative", "neutral", "positive")))
    assert {row["name"]: row["accuracy"] for row in found["scores"]}[paper.VOTE] > 0.5
