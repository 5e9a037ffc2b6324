import doctest
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

import stackspark
from stackspark.serving import explanations, predictor
from tests.corpus import distant_negations, make_reviews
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
    model = train_here(make_reviews(800, noise=0.6), changes, meta)
    whole = replace(model, stack=replace(model.stack, final_estimator=model.stack.candidates[meta]))
    (features,) = whole.features(TEXTS)
    assert whole.trimmed.stack.learners == needed
    assert whole.predict_proba(TEXTS) == pytest.approx(whole.stack.probabilities(features), abs=1e-12)


def test_a_pickle_does_not_grow_with_use(model):
    fresh = pickle.loads(pickle.dumps(model))
    before = len(pickle.dumps(fresh))
    fresh.predict(TEXTS)
    assert len(pickle.dumps(fresh)) == before


def test_a_learner_also_gives_its_score_scaled_by_the_length(model):
    (features,) = model.features(["superb " * 149, "superb"])
    assert features["lda_length"][:, 0] == pytest.approx(features["lda"][:, 0] * [1, np.log(2) / np.log(150)])


@pytest.mark.parametrize("module", [predictor, explanations])
def test_the_examples_in_the_docstrings_run(module, model, folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(module, extraglobs={"stackspark": stackspark, "model": model})
    assert results.attempted and not results.failed


def test_a_notebook_highlights_the_phrases_and_shows_the_review_as_text(model):
    (why,) = model.explain('<img src=x onerror="go()"> & the soup was awful <script>go()</script>')
    page = why._repr_html_()
    assert "<img" not in page and "<script" not in page
    assert "&lt;script&gt;go()&lt;/script&gt;" in page
    assert "awful</span>" in page and "<b>negative</b>" in page


def test_a_notebook_shows_a_models_labels_as_text(model):
    page = replace(model, stack=replace(model.stack, labels=["<b>no", "yes"]))._repr_html_()
    assert "&lt;b&gt;no, yes" in page and "svm" in page


@pytest.mark.parametrize("needs_chars", [False, True])
def test_characters_are_scored_only_where_they_help(needs_chars):
    reviews = make_reviews(1_200, noise=0.25)
    if needs_chars:  # words that are run together are new to the view of words
        reviews["text"] = reviews.text.str.replace(r"\W", "", regex=True) + " ok"
    # Otherwise, no character n-gram is telling enough to be given a weight.
    model = train_here(reviews, {"text.chars.min_ratio": 0.5 if needs_chars else 9}, meta="lean")
    assert ("chars" in model.trimmed.vectoriser.vocabularies) == needs_chars
    texts = reviews.text.tolist()[:50]
    [features] = model.features(texts)
    assert model.predict_proba(texts) == pytest.approx(model.stack.probabilities(features), abs=1e-5)


def test_pairs_read_a_distant_negation_and_are_then_scored_without_characters():
    reviews = distant_negations(1_000)
    model, unseen = train_here(reviews[:800], {"text.chars.min_ratio": 9}, meta="lean"), reviews[800:]
    assert set(model.trimmed.vectoriser.vocabularies) == {"words", "pairs"}
    assert model.predict(unseen.text) == unseen.label.tolist()
    [features] = model.features(unseen.text.tolist())
    assert model.predict_proba(unseen.text) == pytest.approx(model.stack.probabilities(features), abs=1e-5)
    assert ((features["svm_words"][:, 0] > 0) == (unseen.label == "positive")).mean() < 0.7
