"""The learners of preset `paper` against R's, on the same matrices of term counts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer

from stackspark.features.transforms import Standardised
from stackspark.learners.fitting import fit_learner
from stackspark.learners.tree import LEAF
from stackspark.settings import load_settings
from stackspark.sparse import SparseRows

pytestmark = pytest.mark.slow

TRAIN, TEST, TERMS = 1_500, 600, 150


def simulated(classes):
    draw = np.random.default_rng(classes)
    y = draw.choice(classes, TRAIN + TEST, p=softmax(np.arange(classes) / 3))
    rates = draw.lognormal(-2, 0.8, TERMS) * draw.lognormal(0, 0.4, (classes, TERMS))
    rates[0, :3] = 0  # terms that one class never uses
    return draw.poisson(rates[y]), y


def yelp(classes, folder):
    reviews = pd.read_parquet(folder / "yelp" / "train.parquet")
    reviews = reviews[reviews.stars.isin([1, 5, 3][:classes])]
    reviews = reviews.groupby("stars").head((TRAIN + TEST) // classes).sample(frac=1, random_state=0)
    counts = CountVectorizer(max_features=TERMS, stop_words="english").fit_transform(reviews.text)
    return counts.toarray(), pd.factorize(reviews.stars, sort=True)[0]


def sparse_rows(counts):
    rows = csr_matrix(counts, dtype=np.float32)
    return SparseRows(rows.indptr.astype(np.int64), rows.indices, rows.data, TERMS)


class Case(NamedTuple):
    train: SparseRows
    y: np.ndarray
    test: SparseRows
    r: dict

    def fit(self, name):
        """Our scorer, and its scores for the test rows."""
        settings, train, test = load_settings("paper").learners[name], self.train, self.test
        if settings.features == "standardised":
            train, test = map(Standardised.fit(train).apply, (train, test))
        fitted = fit_learner(train, self.y, self.y.max() + 1, settings, seed=0)
        return fitted.scorer, fitted.scores(test)


@pytest.fixture(scope="module", params=["simulated-2", "simulated-3", "yelp-2", "yelp-3"])
def case(request, run_r, tmp_path_factory):
    source, classes = request.param.split("-")
    if source == "yelp":
        counts, y = yelp(int(classes), request.getfixturevalue("shared_data"))
    else:
        counts, y = simulated(int(classes))
    folder, table = tmp_path_factory.mktemp("r"), pd.DataFrame(counts).add_prefix("term")
    table[:TRAIN].assign(y=y[:TRAIN]).to_csv(folder / "train.csv", index=False)
    table[TRAIN:].to_csv(folder / "test.csv", index=False)
    run_r("learners.R", folder)
    answers = {file.stem: pd.read_csv(file).to_numpy() for file in folder.iterdir()}
    return Case(sparse_rows(counts[:TRAIN]), y[:TRAIN], sparse_rows(counts[TRAIN:]), answers)


def test_ctree_grows_partykits_tree(case):
    tree, _ = case.fit("ctree")

    def depth_first(node):
        if tree.left[node] == LEAF:
            return [[-1, 0]]
        split = [tree.features[node], tree.thresholds[node]]
        return [split, *depth_first(tree.left[node]), *depth_first(tree.right[node])]

    assert len(case.r["ctree"]) > 10
    assert depth_first(0) == case.r["ctree"].tolist()


@pytest.mark.parametrize("name", ["lda", "nb"])
def test_posteriors_are_rs(case, name):
    np.testing.assert_allclose(softmax(case.fit(name)[1], axis=1), case.r[name], atol=1e-5)


@pytest.mark.parametrize("name", ["knn", "rpart", "svm"])
def test_predictions_agree_with_r(case, name):
    _, scores = case.fit(name)
    ranked = np.sort(scores, axis=1)
    untied = ranked[:, -1] > ranked[:, -2]  # R breaks a tied vote at random
    agreement = np.mean((scores.argmax(axis=1) == case.r[name][:, 0])[untied])
    print(f"{name} agrees on {agreement:.2%} of {untied.sum()} rows")
    assert untied.mean() > 0.85
    assert agreement >= 0.97
