"""Logistic regression, the simplest meta learner."""

import numpy as np
lazy from sklearn.linear_model import LogisticRegression

from stackspark.learners.scores import Classes, Linear
from stackspark.settings.learners import LogisticSettings
from stackspark.sparse import Matrix, to_scipy

_MOST_NEWTON_WEIGHTS = 600


def fit(x: Matrix, y: Classes, settings: LogisticSettings, seed: int) -> Linear:
    model = LogisticRegression(alpha=1 / settings.cost, max_iter=settings.iterations)
    outputs = 1 if y.max() == 1 else y.max() + 1
    # Meta features are so correlated that L-BFGS is still short of the optimum after a hundred steps.
    if isinstance(x, np.ndarray) and x.shape[1] * outputs <= min(_MOST_NEWTON_WEIGHTS, len(y)):
        model.set_params(solver="newton-cholesky")
        x = x.astype(np.float32)
    model.fit(to_scipy(x), y)
    return Linear.of(model.coef_, model.intercept_)
