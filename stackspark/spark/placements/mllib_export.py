"""MLlib's fitted models, as the plain arrays that our scorers read."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pyspark.ml.classification import (
    DecisionTreeClassificationModel,
    FMClassificationModel,
    GBTClassificationModel,
    LinearSVCModel,
    LogisticRegressionModel,
    MultilayerPerceptronClassificationModel,
    NaiveBayesModel,
    OneVsRestModel,
    RandomForestClassificationModel,
)

from stackspark.errors import SettingsError
from stackspark.learners.ensembles import FactorisationMachine, OneVsRest, TreeEnsemble
from stackspark.learners.nb import Gaussian
from stackspark.learners.nnet import Network
from stackspark.learners.scores import Linear, Scorer, one_hot
from stackspark.learners.tree import LEAF, Tree

_NODE = re.compile(r"^ *(?:If \(feature (\d+) <= (\S+)\)|Predict: (\S+))$", re.MULTILINE)
_TREE_HEADING = re.compile(r"^ *Tree \d+ .*$", re.MULTILINE)


def naive_bayes(model: NaiveBayesModel) -> Linear | Gaussian:
    if model.getModelType() == "gaussian":
        return Gaussian(model.pi.toArray(), model.theta.toArray(), np.sqrt(model.sigma.toArray()))
    return Linear.of(model.theta.toArray(), model.pi.toArray())


def linear_svcs(models: Sequence[LinearSVCModel]) -> Linear:
    """Join one model for two classes, or one for each class against the rest."""
    coefficients = np.array([model.coefficients.toArray() for model in models])
    return Linear.of(coefficients, np.array([model.intercept for model in models]))


def logistic_regression(model: LogisticRegressionModel) -> Linear:
    return Linear.of(model.coefficientMatrix.toArray(), model.interceptVector.toArray())


def perceptron(model: MultilayerPerceptronClassificationModel) -> Scorer:
    sizes = model.getLayers()
    weights, layers = model.weights.toArray().copy(), []
    for inputs, outputs in pairwise(sizes):  # each layer's weights, input by input, and then its biases
        matrix, biases, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
        layers.append((matrix.reshape(inputs, outputs), biases))
    matrix, biases = layers.pop()
    scorer: Scorer = Linear.of(matrix.T, biases)
    for matrix, biases in reversed(layers):
        scorer = Network(matrix, biases, scorer)
    return scorer


def decision_tree(model: Any, classes: int) -> Tree:
    """Export the splits. The class counts are left at zero."""
    return _trees(model, classes)[0][0]


def any_classifier(model: Any, classes: int) -> Scorer:
    match model:
        case NaiveBayesModel():
            return naive_bayes(model)
        case LinearSVCModel():
            return linear_svcs([model])
        case LogisticRegressionModel():
            return logistic_regression(model)
        case MultilayerPerceptronClassificationModel():
            return perceptron(model)
        case DecisionTreeClassificationModel():
            return decision_tree(model, classes)
        case RandomForestClassificationModel():
            return _forest(model, classes)
        case GBTClassificationModel():
            trees, leaves = _trees(model, classes)
            margins = [
                2 * weight * values[:, None] for weight, values in zip(model.treeWeights, leaves, strict=True)
            ]
            return TreeEnsemble(trees, margins, is_vote=False)
        case FMClassificationModel():
            linear = Linear.of(model.linear.toArray()[None], np.array([model.intercept]))
            return FactorisationMachine(linear, model.factors.toArray().copy("C"))
        case OneVsRestModel():
            return OneVsRest([_as_ensemble(member) for member in model.models])
    raise SettingsError(
        f"{type(model).__name__} is not one of MLlib's classifiers; give its scores as outsideCols"
    )


def _as_ensemble(model: Any) -> Scorer:
    """Export a member of OneVsRest. A tree gives a plain vote there, since we do not count its leaves."""
    if not isinstance(model, DecisionTreeClassificationModel | RandomForestClassificationModel):
        return any_classifier(model, 2)
    return _forest(model, 2)


def _forest(model: Any, classes: int) -> TreeEnsemble:
    trees, leaves = _trees(model, classes)
    return TreeEnsemble(trees, [one_hot(votes.astype(np.int64), classes) for votes in leaves], is_vote=True)


def _trees(model: Any, classes: int) -> tuple[list[Tree], list[np.ndarray]]:
    """Return each tree's splits, and what its leaves predict.

    Python can see the nodes only in MLlib's debug text, or in a saved copy, which would need a shared folder.
    The text lists them depth first, with numbers in full precision.
    """
    described = [nodes for text in _TREE_HEADING.split(model.toDebugString) if (nodes := _NODE.findall(text))]
    predictions = [np.array([float(node[2] or 0) for node in nodes]) for nodes in described]
    return [_tree(nodes, classes) for nodes in described], predictions


def _tree(nodes: list[tuple[str, str, str]], classes: int) -> Tree:
    left, right, awaiting_right = np.full(len(nodes), LEAF), np.full(len(nodes), LEAF), []
    for node, (feature, _, _) in enumerate(nodes):
        if feature:
            left[node] = node + 1
            awaiting_right.append(node)
        elif awaiting_right:
            right[awaiting_right.pop()] = node + 1
    features = np.array([int(node[0] or 0) for node in nodes])
    thresholds = np.array([float(node[1] or 0) for node in nodes])
    return Tree(features, thresholds, left, right, np.zeros((len(nodes), classes)))
