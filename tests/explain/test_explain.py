import random
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stackspark.errors import InputError, SettingsError
from tests.corpus import make_reviews
from tests.explain.stacks import only, train_here

REVIEWS = make_reviews(600)
CUSTOM = {
    "learners.own": {"kind": "sklearn", "estimator": "sklearn.naive_bayes.BernoulliNB", "features": "counts"}
}
STACKS = {
    "default": {},
    "stems and stop words": {
        "changes": {"text.stem": True, "text.min_length": 2},
        "stop_words": ["the", "was"],
    },
    "hashed pairs": {
        "changes": {"text.words.terms": "hashed", "text.words.ngrams": [2, 3], "text.words.max_terms": 2**15}
    },
    "no linear learner": {"changes": only("lda", "knn", "rpart")},
    "characters only": {
        "changes": only("svm")
        | {"learners.svm": {"views": ["chars"], "positions": False, "by_length": False}}
    },
    "a custom learner": {"changes": only() | CUSTOM},
    "a tree over classes": {"changes": {"meta.features": "classes"}, "meta": "rpart"},
}


@pytest.fixture(scope="module")
def model():
    return train_here(REVIEWS)


def log_odds(model, texts, labels):
    probabilities = model.predict_proba(texts).clip(1e-300)
    own = np.array(model.labels) == np.array(labels)[:, None]
    return np.log(probabilities[own] / (probabilities * ~own).sum(axis=1))


def without(text, spans):
    return "".join(
        character for at, character in enumerate(text) if not any(start <= at < end for start, end in spans)
    )


def losses(model, texts):
    """The mean loss of log-odds without each review's top phrases, and without random ones as long."""
    draw, found, top, chance = random.Random(0), model.explain(texts), [], []
    for text, why in zip(texts, found, strict=True):
        phrases, words = (
            [phrase for phrase in why.phrases if phrase.weight > 0][:3],
            [*re.finditer(r"\w+", text)],
        )
        starts = [(draw.randrange(len(words) - 4), len(phrase.text.split())) for phrase in phrases]
        top.append(without(text, [(phrase.start, phrase.end) for phrase in phrases]))
        chance.append(without(text, [(words[at].start(), words[at + size - 1].end()) for at, size in starts]))
    whole, *lacking = (
        log_odds(model, version, [why.label for why in found]) for version in (texts, top, chance)
    )
    return [(whole - version).mean() for version in lacking]


@pytest.mark.parametrize("name", STACKS)
def test_removing_the_top_phrases_moves_the_score_far_more_than_random_ones(name):
    top, chance = losses(train_here(REVIEWS, **STACKS[name]), make_reviews(60, seed=1).text.tolist())
    assert top > 3 * abs(chance)


@pytest.mark.slow
def test_explanations_of_real_reviews_are_faithful(shared_data):
    reviews = pd.read_parquet(shared_data / "imdb" / "train.parquet").sample(4_200, random_state=0)
    top, chance = losses(train_here(reviews[200:]), reviews.text[:200].tolist())
    print(f"log-odds lost: {top:.2f} without the top phrases, {chance:.2f} without random ones")
    assert top > 10 * abs(chance)


def test_a_weight_is_the_log_odds_lost_without_the_phrase(model):
    model = replace(model, stack=replace(model.stack, shrinkage=None))
    text = "We had guests. The soup was awful, the lamp superb, the tent very dull."
    (why,) = model.explain(text)
    strongest = why.phrases[0]
    whole, lacking = log_odds(
        model, [text, without(text, [(strongest.start, strongest.end)])], [why.label] * 2
    )
    assert strongest.weight == pytest.approx(whole - lacking, abs=1e-4)
    signs = {word: phrase.weight > 0 for phrase in why.phrases for word in phrase.text.split()}
    assert (why.label, signs["awful"], signs["superb"]) == ("negative", True, False)


def test_little_evidence_scales_a_reviews_weights_and_changes_no_phrase(model):
    text = "The lamp was superb, the soup was awful, a waste of money, " + "qwzx plmk " * 15
    (shrunk,) = model.explain(text)
    (plain,) = replace(model, stack=replace(model.stack, shrinkage=None)).explain(text)
    assert [phrase.text for phrase in shrunk.phrases] == [phrase.text for phrase in plain.phrases]
    ratios = [ours.weight / full.weight for ours, full in zip(shrunk.phrases, plain.phrases, strict=True)]
    assert 0 < ratios[0] < 1 and ratios == pytest.approx([ratios[0]] * len(ratios))


def test_the_answer_and_the_learners_are_those_of_predict(model):
    texts = REVIEWS.text[:30].tolist()
    found = model.explain(texts)
    assert [why.prediction for why in found] == model.predict(texts)
    assert [why.confidence for why in found] == pytest.approx(model.predict_proba(texts).max(axis=1))
    (features,) = model.features(texts)
    for name in model.stack.learners:
        margins = [why.learners[name] * (1 if why.label == "positive" else -1) for why in found]
        assert margins == pytest.approx(features[name][:, 0])


@pytest.mark.parametrize("written", ["AWFUL", "ＡＷＦＵＬ", "&#97;wful", "Awful"])
def test_phrases_keep_the_users_spelling_and_place(model, written):
    text = f"Straße&nbsp;ﬁne 👩‍👩‍👧 <b>e\u0301</b>,<br />{written}<br />, we had guests"
    strongest = model.explain(text)[0].phrases[0]
    assert (strongest.text, strongest.start) == (written, text.index(written))


def test_a_repeated_word_is_shown_in_each_place(model):
    text = "Awful, we had guests, awful"
    assert sorted((phrase.start, phrase.end) for phrase in model.explain(text)[0].phrases[:2]) == [
        (0, 5),
        (22, 27),
    ]


def test_blank_and_unknown_texts_have_no_phrases(model):
    assert model.explain([]) == []
    missing, blank, unknown, markup = model.explain([None, " ", "zzz qqq", "<br>"])
    assert (missing, blank, unknown.phrases, markup.phrases) == (None, None, [], [])


def test_a_batch_changes_nothing(model):
    texts = REVIEWS.text[:8].tolist()
    for together, text in zip(model.explain(texts), texts, strict=True):
        alone = {phrase.start: phrase.weight for phrase in model.explain(text)[0].phrases}
        assert {phrase.start: phrase.weight for phrase in together.phrases} == pytest.approx(alone, abs=1e-4)


def test_a_very_long_review_gives_the_number_of_phrases_asked_for(model):
    text = "We had guests. " * 5_000 + "It was awful"
    (why,) = model.explain(text, phrases=4)
    assert 0 < len(why.phrases) <= 4
    assert any(
        "awful" in phrase.text and text[phrase.start : phrase.end] == phrase.text for phrase in why.phrases
    )
    with pytest.raises(SettingsError, match="from 0"):
        model.explain(text, phrases=-1)


def test_an_unsure_answer_explains_the_best_class(model):
    stack = replace(model.stack, decision=replace(model.stack.decision, unsure_below=1.0))
    (why,) = replace(model, stack=stack).explain("The kettle was awful")
    assert (why.prediction, why.label) == ("unsure", "negative")


def test_a_third_class_has_its_own_phrases():
    model = train_here(make_reviews(600, ("negative", "neutral", "positive")), only("svm", "nb"))
    (why,) = model.explain("We had guests, middling, it was raining")
    assert (why.label, why.phrases[0].text) == ("neutral", "middling")


def test_chinese_phrases_span_several_characters():
    draw, words = random.Random(0), {"差": ["很脏", "糟糕", "太吵"], "好": ["干净", "满意", "舒服"]}
    labels = draw.choices(list(words), k=300)
    texts = [
        f"{draw.choice(['房间', '早餐', '位置'])}，{draw.choice(words[label])}。我们住了两晚"
        for label in labels
    ]
    model = train_here(pd.DataFrame({"text": texts, "label": labels}), only("svm", "nb"))
    strongest = model.explain("我们住了两晚，早餐，糟糕！")[0].phrases[0]
    assert (strongest.text, strongest.start) == ("糟糕", 10)


def test_outside_scores_are_needed_and_used():
    reviews = make_reviews(400, noise=0.6)
    reviews["stars"] = (reviews.label == "positive") + np.random.default_rng(0).normal(0, 0.3, len(reviews))
    model, texts = train_here(reviews, only("svm"), outside="stars"), ["The lamp was superb"] * 2
    assert [why.label for why in model.explain(texts, {"stars": [-1, 2]})] == ["negative", "positive"]
    with pytest.raises(InputError, match="stars"):
        model.explain(texts)
