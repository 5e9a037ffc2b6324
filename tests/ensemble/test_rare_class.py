"""A class of five reviews among a thousand: three teach the base learners, and two the meta level."""

import pandas as pd
import pytest

from tests.corpus import make_reviews
from tests.explain.stacks import only, train_here


def train_with(rare_texts, common_labels, seed, changes):
    common, rare = make_reviews(995, common_labels, seed), pd.DataFrame({"text": rare_texts, "label": "rare"})
    return train_here(pd.concat([rare[:3], common, rare[3:]]), only("nb", "lda", "svm") | changes)


@pytest.mark.parametrize("common_labels", [("positive",), ("negative", "positive")])
@pytest.mark.parametrize("seed", range(3))
def test_a_distinct_rare_class_is_predicted(common_labels, seed):
    neutral = make_reviews(105, ["neutral"], seed + 50).text.tolist()
    model = train_with(neutral[:5], common_labels, seed, {})
    assert model.predict(neutral[5:]).count("rare") > 40
    assert model.predict(make_reviews(500, common_labels, seed + 99).text).count("rare") < 5


@pytest.mark.parametrize("change", [{"class_weights": "balanced"}, {"tune_for": "balanced_accuracy"}])
@pytest.mark.parametrize("common_labels", [("positive",), ("negative", "positive")])
def test_a_rare_class_that_looks_like_the_rest_does_not_swallow_it(common_labels, change):
    for seed in range(3):
        alike = make_reviews(5, common_labels, seed + 50).text.tolist()
        model = train_with(alike, common_labels, seed, {"decision": change})
        assert model.predict(make_reviews(1_000, common_labels, seed + 99).text).count("rare") < 50
