"""The word-order network, on reviews whose verdict no bag of short n-grams can find."""

import random

import numpy as np
import pandas as pd
import pytest

import stackspark
from stackspark import SentimentStack
from stackspark.ensemble.base_level import WORD_ORDER
from tests.corpus import make_reviews

ENGLISH = {
    "moods": {
        "negative": ["awful", "dull"],
        "neutral": ["average", "plain"],
        "positive": ["superb", "great"],
    },
    "speakers": ["myself", "others"],
    "fillers": ["so", "well", "then", "quite"],
    "space": " ",
}
CHINESE = {
    "moods": {"negative": "差糟", "neutral": "平常", "positive": "好棒"},
    "speakers": "我他",
    "fillers": "说这个很",
    "space": "",
}
SETTINGS = {"network.min_rows": 200, "network.budget": 1.0, "network.epochs": 12, "folds": 2}


def hearsay(rows, labels, script, seed=0):
    """Each review gives the writer's opinion and another's, too far from the speaker for a trigram."""
    draw = random.Random(seed)

    def review(label):
        moods = label, draw.choice([other for other in labels if other != label])
        clauses = [
            [speaker, *draw.choices(script["fillers"], k=2), draw.choice(script["moods"][mood]), "."]
            for speaker, mood in zip(script["speakers"], moods, strict=True)
        ]
        draw.shuffle(clauses)
        return script["space"].join([*clauses[0], *draw.choices(script["fillers"], k=12), *clauses[1]])

    chosen = draw.choices(labels, k=rows)
    return pd.DataFrame({"text": map(review, chosen), "label": chosen})


def fit(reviews, **changes):
    settings = SETTINGS | {"network.learners": ["svm", "nb"]} | changes
    return SentimentStack(preset="fast", settings=settings).fit(reviews)


def accuracy(predictor, reviews):
    return np.mean(predictor.predict(reviews.text) == reviews.label)


@pytest.fixture(scope="module")
def reader(spark):
    return fit(hearsay(3_000, ["negative", "positive"], ENGLISH))


def test_it_reads_what_the_linear_learners_cannot(reader):
    summary = reader.summary
    assert summary["learners"]["svm"]["validation_accuracy"] < 0.6
    assert summary["network"]["kept"]
    assert summary["meta_learners"]["word order"]["validation_accuracy"] > 0.8
    assert accuracy(reader.fitted, hearsay(500, ["negative", "positive"], ENGLISH, seed=1)) > 0.8


@pytest.mark.slow
def test_it_stops_reading_the_reviews_that_it_cannot_improve(spark):
    labels = ["negative", "positive"]
    model = fit(pd.concat([hearsay(1_500, labels, ENGLISH), make_reviews(1_500, noise=0)[["text", "label"]]]))
    hard, easy = hearsay(200, labels, ENGLISH, seed=1), make_reviews(200, noise=0, seed=1)
    shares = [
        next(model.fitted.features(part.text.tolist()))[WORD_ORDER].any(1).mean() for part in (hard, easy)
    ]
    assert shares[0] > 0.8 and shares[1] < 0.1
    assert 0.4 < model.summary["network"]["routed_share"] < 0.55
    assert accuracy(model.fitted, hard) > 0.8
    assert model.refitMeta().summary["network"] == model.summary["network"]


def test_saved_and_trimmed_models_answer_alike(reader, tmp_path):
    texts = [*hearsay(50, ["negative", "positive"], ENGLISH, seed=2).text, "so " * 1_000, "?", "qwzx"]
    [features] = reader.fitted.features(texts)
    reader.save(str(tmp_path / "model"))
    loaded = stackspark.load(tmp_path / "model")
    assert loaded.predict_proba(texts) == pytest.approx(reader.stack.probabilities(features), abs=1e-5)
    assert loaded.predict_proba(texts[0]) == pytest.approx(loaded.predict_proba(texts)[:1], abs=1e-5)


def test_a_phrase_weighs_what_the_whole_model_loses_without_it(reader):
    def log_odds(text, label):
        [features] = reader.fitted.features([text])
        return np.diff(reader.stack.opinion(features))[0, 0] * (1 if label == "positive" else -1)

    texts = hearsay(30, ["negative", "positive"], ENGLISH, seed=3).text
    # Copies of a phrase are removed together, so only a word that occurs once can be checked alone.
    single = [
        (why, phrase)
        for why in reader.fitted.explain(texts)
        for phrase in why.phrases
        if why.review.count(phrase.text) == 1 and " " not in phrase.text
    ]
    assert single
    for why, phrase in single:
        without = why.review[: phrase.start] + why.review[phrase.end :]
        [features] = reader.fitted.features([why.review])
        lost = log_odds(why.review, why.label) - log_odds(without, why.label)
        assert phrase.weight == pytest.approx(lost * reader.stack.reliability(features)[0], abs=1e-3)


def test_a_new_meta_level_keeps_it_only_with_the_learners_that_it_reads(reader):
    assert reader.refitMeta({"decision.unsure_below": 0.6}).summary["network"]["kept"]
    without = reader.refitMeta({"learners.nb.enabled": False})
    assert "network" not in without.summary
    assert without.fitted.predict("myself so so great")[0] in without.labels


@pytest.mark.slow
def test_three_classes_in_chinese_on_the_cluster(spark):
    labels = ["negative", "neutral", "positive"]
    model = fit(hearsay(6_000, labels, CHINESE), **{"placement": "cluster", "meta.holdout": 0.5})
    assert model.summary["learners"]["svm"]["validation_accuracy"] < 0.6
    assert accuracy(model.fitted, hearsay(500, labels, CHINESE, seed=1)) > 0.75


@pytest.mark.slow
def test_it_is_left_out_where_it_adds_nothing(spark):
    reviews = make_reviews(1_500)
    reviews["label"] = np.random.default_rng(0).permutation(reviews.label)
    model = fit(reviews, **{"network.epochs": 3})
    assert not model.summary["network"]["kept"]
    assert not any(pipeline.word_order for pipeline in model.stack.pipelines)


@pytest.mark.slow
def test_only_the_routed_reviews_need_the_other_views(spark, shared_data):
    reviews = pd.read_parquet(shared_data / "imdb" / "train.parquet")
    settings = {"learners.svm.views": ["words", "pairs"], "network.learners": ["svm", "nb"]}
    model = SentimentStack(preset="fast", settings=settings).fit(reviews).fitted
    texts = pd.read_parquet(shared_data / "imdb" / "test.parquet").text[:200].tolist()
    [whole], trimmed = model.features(texts), model.trimmed
    by_need = trimmed.stack.features_by_need(trimmed.vectoriser, texts)
    routed = whole["row_word_order"].any(axis=1)
    assert model.stack.words_estimator and 0 < routed.mean() < 1
    assert by_need["svm_pairs"][routed] == pytest.approx(whole["svm_pairs"][routed], abs=1e-5)
    assert np.ptp(by_need["svm_pairs"][~routed]) == 0 < np.ptp(whole["svm_pairs"][~routed])
    assert model.predict_proba(texts) == pytest.approx(model.stack.probabilities(whole), abs=1e-5)
