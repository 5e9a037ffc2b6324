"""Discovering the things that reviews judge."""

import numpy as np
import pandas as pd
import pytest

from stackspark.aspects.discovery import discover_topics
from tests.corpus import THINGS, make_reviews


def test_topics_are_the_things_that_are_judged(model):
    texts = make_reviews(600, seed=1).text.tolist()
    assert discover_topics(texts, model) == {
        thing: [thing] for thing in THINGS
    }  # not "box", "shop" or "awful"
    assert len(discover_topics(texts, model, count=3)) == 3


def test_plurals_join_their_topic_which_then_comes_first(model):
    texts = make_reviews(600, seed=1).text.tolist()
    plurals = make_reviews(300, seed=2).text.str.replace("(lamp|sofa|tent) ", r"\1s ", regex=True)
    topics = discover_topics(texts + [text for text in plurals if text.count("s was") > 1] * 2, model)
    assert dict(list(topics.items())[:3]) == {
        thing: [thing, thing + "s"] for thing in ("lamp", "sofa", "tent")
    }


def test_boilerplate_is_no_topic(model):
    texts = [f"{text} The widget was great." for text in make_reviews(100, seed=3).text]
    assert set(discover_topics(make_reviews(600).text.tolist() + texts, model)) == set(THINGS)


@pytest.mark.parametrize(
    "texts", [[], [""], ["!!!!!!"], ["a"] * 9, ["好" * 50], ["The lamp was awful."] * 99]
)
def test_too_little_text_gives_no_topics(model, texts):
    assert discover_topics(texts, model) == {}


def discovered(fit, reviews):
    reviews = reviews.dropna(subset="text").sample(frac=1, random_state=0)
    if "stars" in reviews:
        reviews = reviews[reviews.stars != 3].assign(label=lambda rows: np.sign(rows.stars - 3))
    return discover_topics(reviews.text.tolist(), fit(reviews.groupby("label").head(8000))[0])


@pytest.mark.slow
def test_real_camera_reviews(fit, shared_data):
    topics = discovered(fit, pd.read_parquet(shared_data / "cameras.parquet"))
    assert {"lens", "zoom", "price", "screen", "flash"} <= set(topics)
    assert "batteries" in topics["battery"] and {"photos", "pics"} <= set(topics["pictures"])
    words = {word for words in topics.values() for word in words}
    assert not words & {"great", "poor", "very", "it", "is", "works"} and "video" not in topics["pictures"]


@pytest.mark.slow
def test_real_chinese_reviews(fit, shared_data):
    topics = discovered(fit, pd.read_parquet(shared_data / "zh_hotels" / "all.parquet"))
    assert {"房间", "服务", "早餐", "价格", "设施", "位置"} <= set(
        topics
    )  # room, service, breakfast and so on
    assert not {"不错", "非常", "但是"} & set(topics)  # good, very, but
