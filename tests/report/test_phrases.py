import pytest

from stackspark.evaluation.report.phrases import strongest_phrases
from tests.corpus import PHRASES, make_reviews
from tests.explain.stacks import only, train_here


@pytest.mark.parametrize(
    "changes", [only("svm", "nb") | {"text.stem": True}, only("lda")], ids=["stems", "not linear"]
)
def test_each_class_is_led_by_its_own_opinions(changes):
    reviews = make_reviews(600, tuple(PHRASES))
    model = train_here(reviews, changes)
    for label, found in zip(model.labels, strongest_phrases(model, reviews.text.tolist()), strict=True):
        opinions = set(" ".join(PHRASES[label]).lower().split())
        assert len(found) == 12 and all(opinions & set(phrase.text.split()) for phrase in found[:6])
    assert strongest_phrases(model, ["One review alone"]) == [[], [], []]
