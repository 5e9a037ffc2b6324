"""Logistic regression, the simplest meta learner."""

from stackspark.learners.scores import Classes, Linear
from stackspark.settings.learners import LogisticSettings
from stackspark.sparse import Matrix, to_scipy


def fit(x: Matrix, y: Classes, settings: LogisticSettings, seed: int) -> Linear:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=settings.cost, max_iter=settings.iterations).fit(to_scipy(x), y)
    return Linear.of(model.coef_, model.intercept_)
