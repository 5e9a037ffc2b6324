"""A review with little evidence gets a probability near the class shares, and no other review suffers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import CountVectorizer, RegexTokenizer
from sklearn.metrics import average_precision_score

from stackspark import StackingClassifier
from stackspark.ensemble.base_level import EVIDENCE, KNOWN_SHARE, join_rows
from stackspark.ensemble.reliability import fit_shrinkage
from stackspark.learners.scores import log_softmax, per_class
from tests.corpus import make_reviews
from tests.explain.stacks import only, train_here

GERMAN = (
    "Das Gerät ist Schrott, nie wieder. Ich habe es im Januar gekauft und war so enttäuscht, dass man es "
    "kaum in Worte fassen kann. Der Akku hält nur eine Stunde, das Display flackert, und die App stürzt "
    "ständig ab. Der Support hat mir nicht geholfen. Was soll das? Also ging das Tablet an Amazon zurück."
)
UNINFORMATIVE = ["qwzx plmk.", "It is.", ".", GERMAN[:34], GERMAN, GERMAN * 5]
LINEAR = only("nb", "lda", "svm")


def read_corpus(shared_data, name, rows):
    reviews = pd.read_parquet(shared_data / name / "train.parquet")
    if "stars" in reviews:
        reviews = reviews[reviews.stars != 3]
        reviews = reviews.assign(label=np.where(reviews.stars > 3, "positive", "negative"))
    return reviews.sample(rows, random_state=0)


@pytest.fixture(scope="module")
def amazon(shared_data):
    return read_corpus(shared_data, "amazon", 6_000)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("default", LINEAR),
        ("fast", {"text.words.terms": "hashed"}),
        ("classic", LINEAR),
        ("paper", only("lda")),
    ],
)
def test_little_evidence_gives_the_class_shares_and_one_telling_word_does_not(amazon, preset, changes):
    model = train_here(
        amazon,
        changes,
        "logistic" if preset != "paper" else "lda",
        ["it", "is"] * (preset in ("classic", "paper")),
        preset=preset,
    )
    share = (amazon.label == "positive").mean()
    assert model.predict_proba(UNINFORMATIVE)[:, 1] == pytest.approx(share, abs=0.08)
    if preset != "paper":  # Its few hundred terms lack "junk".
        great, junk = model.predict_proba(["Great!", "Junk."])[:, 1]
        assert great > 0.95 and junk < 0.25
    explained = [why.confidence for why in model.explain(UNINFORMATIVE)]
    assert explained == pytest.approx(model.predict_proba(UNINFORMATIVE).max(axis=1))


def test_repeating_a_phrase_does_not_make_it_unknown():
    model = train_here(make_reviews(), LINEAR)
    assert model.predict_proba("the soup was awful " * 200)[0, 0] > 0.9


def test_an_outside_score_still_decides_where_the_text_says_nothing():
    reviews = make_reviews(400, noise=0.6)
    reviews["stars"] = (reviews.label == "positive") + np.random.default_rng(0).normal(0, 0.3, len(reviews))
    model = train_here(reviews, only("svm"), outside="stars")
    low, missing, high = model.predict_proba(["qwzx plmk."] * 3, {"stars": [-0.5, np.nan, 1.5]})[:, 1]
    assert low < 0.05 and missing == pytest.approx(0.5, abs=0.1) and high > 0.95


def test_the_thresholds_give_way_where_weak_rows_prove_informative():
    random = np.random.default_rng(0)
    log_odds = random.normal(scale=2, size=(2_000, 1))
    y = (random.random(2_000) < 1 / (1 + np.exp(-log_odds[:, 0]))).astype(np.int64)
    scores, features = log_softmax(per_class(log_odds)), {EVIDENCE: np.full((2_000, 1), 0.2)}
    shrinkage = fit_shrinkage(lambda trial: trial.apply(scores, features), y, features, np.full(2, 0.5))
    assert np.exp(shrinkage.apply(scores, features)) == pytest.approx(np.exp(scores), abs=0.05)


@pytest.mark.slow
def test_a_classifier_of_vectors_shrinks_too_and_so_does_its_refit(spark):
    reviews = make_reviews(400, shares=(1, 3))
    words = RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\w+|\.", gaps=False)
    stages = [words, CountVectorizer(inputCol="words", outputCol="features")]
    pipeline = Pipeline(stages=[*stages, StackingClassifier(preset="fast")]).fit(
        spark.createDataFrame(reviews)
    )
    pipeline.stages.append(pipeline.stages.pop().refitMeta({"learners.lda.enabled": False}))
    texts = spark.createDataFrame(pd.DataFrame({"text": ["qwzx plmk.", "qwzx", "Awful."]}))
    *unknown, awful = (row.probability[1] for row in pipeline.transform(texts).collect())
    assert unknown == pytest.approx([(reviews.label == "positive").mean()] * 2, abs=0.03)
    assert awful < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("amazon", 46_000), ("games_sample", 80_000)])
def test_shrinking_costs_real_reviews_nothing_and_leaves_them_calibrated(shared_data, name, rows):
    """Prints the table in docs/serving.md. The last third of the rows is held out."""
    reviews = read_corpus(shared_data, name, rows)
    model, fresh = train_here(reviews[: rows * 2 // 3], LINEAR), reviews[rows * 2 // 3 :]
    features = join_rows(list(model.features(fresh.text.tolist())))
    positive = (fresh.label == "positive").to_numpy()
    figures = {}
    for version, stack in (("before", replace(model.stack, shrinkage=None)), ("after", model.stack)):
        p = stack.probabilities(features)[:, 1]
        figures[version] = pd.DataFrame(
            {
                "accuracy": (p > 0.5) == positive,
                "confidence": np.maximum(p, 1 - p),
                "log loss": -np.log(np.where(positive, p, 1 - p)),
                "AP": average_precision_score(~positive, -p),
            }
        )
    table = pd.concat(figures, axis=1)
    print(f"\n{name}, {len(table)} rows\n{table.mean().round(4).to_string()}")
    before, after = table["before"].mean(), table["after"].mean()
    assert after["accuracy"] > before["accuracy"] - 0.001
    assert after["log loss"] < before["log loss"] + 0.001
    assert after["AP"] > before["AP"] - 0.002
    words = pd.cut(fresh.text.str.split().str.len().to_numpy(), [0, 3, 10, 50, np.inf])
    for bins in (words, pd.cut(features[KNOWN_SHARE][:, 0], [-1, 0.2, 0.4, 1])):
        groups = table.drop(columns="AP", level=1).groupby(bins, observed=True)
        means, sizes = groups.mean(), groups.size()
        gaps = (means["after", "confidence"] - means["after", "accuracy"]).abs()
        assert (gaps < 0.01 + 1 / np.sqrt(sizes)).all()
