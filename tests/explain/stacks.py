"""Real stacks, trained in this process, for tests that have no other need of Spark."""

import numpy as np

from stackspark.model.base_level import gather
from stackspark.model.base_training import Batch, fit_branches, plan_branches
from stackspark.model.contest import MetaRows, hold_trials
from stackspark.model.meta_features import meta_features
from stackspark.model.meta_level import complete_stack
from stackspark.model.predictor import Predictor
from stackspark.settings import load_settings
from stackspark.text.vectoriser import Tokeniser, Vectoriser, counted_terms
from stackspark.text.vocabulary import HashedTerms

LEARNERS = ("knn", "rpart", "nb", "lda", "nnet", "svm", "ctree")


def only(*learners):
    return {f"learners.{name}.enabled": name in learners for name in LEARNERS}


def train_here(reviews, changes=None, meta="logistic", stop_words=(), outside=None):
    """The first half of the reviews teaches the learners, and the second the meta learner."""
    settings = load_settings("default", changes or {})
    texts, half = reviews.text.tolist(), len(reviews) // 2
    labels, y = np.unique(reviews.label, return_inverse=True)
    tokeniser, learners = Tokeniser(settings.text, stop_words), list(settings.base_learners)

    def vocabulary(view):
        terms = settings.text.terms(view)
        if terms.terms == "hashed":
            return HashedTerms(terms.max_terms)
        return counted_terms(tokeniser.tally(texts, [view])[view], terms, len(texts), view)

    vectoriser = Vectoriser(tokeniser, {view: vocabulary(view) for view in settings.views})
    batch = Batch(vectoriser.views(texts[:half]), y[:half].copy())
    branches = list(fit_branches(plan_branches(settings, settings.views), [batch], len(labels), 0))
    features = meta_features(gather(branches, vectoriser.views(texts[half:])), learners)
    if outside:
        features[f"outside_{outside}"] = reviews[[outside]].to_numpy()[half:]
    rows = MetaRows(features, y[half:].copy(), np.arange(len(y) - half), len(labels))
    trials = hold_trials(rows, [meta], settings)
    return Predictor(vectoriser, complete_stack(labels.tolist(), branches, rows, trials, settings)[0])
