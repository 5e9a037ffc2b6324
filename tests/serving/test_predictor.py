import pickle
from dataclasses import replace

import numpy as np
import pytest

from tests.corpus import make_reviews
from tests.explain.stacks import only, train_here

TEXTS = make_reviews(60, seed=1, noise=0.5).text.tolist()


@pytest.mark.parametrize(
    ("changes", "meta", "needed"),
    [
        ({}, "lean", ["nb", "lda", "svm"]),
        ({"text.words.terms": "hashed"}, "lean", ["nb", "lda", "svm"]),
        (only("knn", "ctree"), "lean", ["knn", "ctree"]),
        (only("knn", "svm"), "logistic", ["knn", "svm"]),
    ],
)
def test_skipping_what_the_meta_learner_does_not_read_changes_nothing(changes, meta, needed):
    model = train_here(make_reviews(1_500, noise=0.6), changes, meta)
    whole = replace(model, stack=replace(model.stack, final_estimator=model.stack.candidates[meta]))
    (features,) = whole.features(TEXTS)
    assert whole.trimmed.stack.learners == needed
    assert whole.predict_proba(TEXTS) == pytest.approx(whole.stack.probabilities(features), abs=1e-12)


def test_a_pickle_does_not_grow_with_use():
    model = train_here(make_reviews())
    before = len(pickle.dumps(model))
    model.predict(TEXTS)
    assert len(pickle.dumps(model)) == before


def test_a_learner_also_gives_its_score_scaled_by_the_length():
    model = train_here(make_reviews(), only("lda"))
    (features,) = model.features(["superb " * 149, "superb"])
    assert features["lda_length"][:, 0] == pytest.approx(features["lda"][:, 0] * [1, np.log(2) / np.log(150)])
