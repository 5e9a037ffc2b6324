"""MLlib's fitted models, as the plain arrays that our scorers read."""

import re
from collections.abc import Sequence

import numpy as np
from pyspark.ml.classification import (
    DecisionTreeClassificationModel,
    LinearSVCModel,
    LogisticRegressionModel,
    MultilayerPerceptronClassificationModel,
    NaiveBayesModel,
)

from stackspark.learners.nb import Gaussian
from stackspark.learners.nnet import Network
from stackspark.learners.scores import Linear
from stackspark.learners.tree import LEAF, Tree

_NODE = re.compile(r"^ *(?:If \(feature (\d+) <= (\S+)\)|Predict: \S+)$", re.MULTILINE)


def naive_bayes(model: NaiveBayesModel) -> Linear | Gaussian:
    if model.getModelType() == "gaussian":
        return Gaussian(model.pi.toArray(), model.theta.toArray(), np.sqrt(model.sigma.toArray()))
    return Linear.of(model.theta.toArray(), model.pi.toArray())


def linear_svcs(models: Sequence[LinearSVCModel]) -> Linear:
    """One model for two classes, or one for each class against the rest."""
    coefficients = np.array([model.coefficients.toArray() for model in models])
    return Linear.of(coefficients, np.array([model.intercept for model in models]))


def logistic_regression(model: LogisticRegressionModel) -> Linear:
    return Linear.of(model.coefficientMatrix.toArray(), model.interceptVector.toArray())


def perceptron(model: MultilayerPerceptronClassificationModel) -> Network:
    inputs, hidden, classes = model.getLayers()
    # Each layer's weights, input by input, and then its biases.
    ends = np.cumsum([inputs * hidden, hidden, hidden * classes])
    first, first_biases, second, second_biases = np.split(model.weights.toArray().copy(), ends)
    output = Linear.of(second.reshape(hidden, classes).T, second_biases)
    return Network(first.reshape(inputs, hidden), first_biases, output)


def decision_tree(model: DecisionTreeClassificationModel, classes: int) -> Tree:
    """The splits, without class counts.

    Python sees the nodes only in this description, or in a saved copy, which would need a shared folder.
    It lists them depth first, with thresholds in full precision.
    """
    nodes = _NODE.findall(model.toDebugString)
    assert len(nodes) == model.numNodes
    left, right, awaiting_right = np.full(len(nodes), LEAF), np.full(len(nodes), LEAF), []
    for node, (feature, _) in enumerate(nodes):
        if feature:
            left[node] = node + 1
            awaiting_right.append(node)
        elif awaiting_right:
            right[awaiting_right.pop()] = node + 1
    features = np.array([int(feature or 0) for feature, _ in nodes])
    thresholds = np.array([float(threshold or 0) for _, threshold in nodes])
    return Tree(features, thresholds, left, right, np.zeros((len(nodes), classes)))
