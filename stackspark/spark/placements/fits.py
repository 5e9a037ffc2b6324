"""The fits that span the cluster, ours and MLlib's, and the table that says which one a learner gets.

Each returns one of our own scorers, so a model never needs MLlib to score.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyspark import StorageLevel
from pyspark.ml import classification as mllib
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from stackspark.learners import lda, moments, nb, rpart, solver
from stackspark.learners.custom import make_estimator
from stackspark.learners.scores import Linear, Scorer, require_narrow
from stackspark.learners.tree import Tree
from stackspark.progress import log
from stackspark.settings import learners as kinds
from stackspark.spark.dataset.rows import cached
from stackspark.spark.placements import mllib_export as export
from stackspark.spark.placements.blocks import BlockMatrix
from stackspark.spark.runtime.tasks import driver_threads

_BALLAST = 1e6
_GRADIENTS_PER_TASK = 16  # the most that one of MLlib's tasks, or the driver, adds up
_VARIANCE_FLOOR = 3  # in units of the penalty's curvature; a higher one converges more slowly
_HINGE_COST_FACTOR = 2  # MLlib has the plain hinge, which needs a higher cost than the squared one


@dataclass
class TrainingMatrix:
    """The rows that some learners share, with whatever was worked out for one and can serve the others."""

    matrix: BlockMatrix
    class_counts: NDArray[np.integer]
    caches: ExitStack
    # The linear solver's results by their settings. A refit is given those of the first fit, to start from.
    solutions: dict[str, solver.Weights] = field(default_factory=dict)
    _shared: dict[str, Any] = field(default_factory=dict)
    _sharing: Lock = field(default_factory=Lock)

    @property
    def rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def classes(self) -> int:
        return len(self.class_counts)

    @property
    def taskfuls(self) -> float:
        """Its size in the linear solver, which holds no values where scales can stand in for them."""
        return self.matrix.taskfuls / (1 if self.matrix.column_scales is None else 2)

    @property
    def term_moments(self) -> dict[str, Any]:
        matrix = self.matrix
        if self.taskfuls <= 1:  # Leave a slot for the SVM's one task, which takes longer.
            matrix = replace(matrix, partitions=max(matrix.partitions - 1, 1))
        return self._once(
            "moments", lambda: matrix.total(partial(moments.term_moments, classes=self.classes))
        )

    @property
    def vectors(self) -> DataFrame:
        """MLlib's input. It is kept on disk, which leaves the memory to MLlib's own copy of it."""
        return self._once(
            "vectors",
            lambda: self.caches.enter_context(cached(self.matrix.vectors(), StorageLevel.DISK_ONLY)),
        )

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        with self._sharing:
            if name not in self._shared:
                self._shared[name] = compute()
            return self._shared[name]


def _sum_nb(data: TrainingMatrix, settings: kinds.NbSettings, seed: int) -> Linear:
    return nb.from_term_moments(data.term_moments, settings)


def _sum_lda(data: TrainingMatrix, settings: kinds.LdaSettings, seed: int) -> Linear:
    if lda.is_diagonal(data.matrix.is_sparse, settings):
        return lda.from_term_moments(data.term_moments)
    sums = data.matrix.total(partial(moments.cross_products, classes=data.classes))
    return lda.from_cross_products(sums["products"], data.classes, settings)


def _solve(data: TrainingMatrix, settings: kinds.SvmSettings | kinds.LogisticSettings, seed: int) -> Linear:
    if isinstance(settings, kinds.SvmSettings):
        objective = solver.Objective(solver.squared_hinge, settings.cost_for(data.rows), data.classes, True)
    else:
        objective = solver.Objective(solver.log_loss, settings.cost, data.classes, False)
    matrix, name = data.matrix, settings.model_dump_json()
    in_one_task, column_scales = replace(matrix, partitions=1).total, matrix.column_scales
    rows = solver.Rows(matrix.total, data.rows, matrix.partitions, in_one_task, data.taskfuls, column_scales)
    if (start := data.solutions.get(name)) is not None and len(start) != matrix.width + 1:
        start = None
    weights, converged = solver.solve(rows, objective, start, settings.tolerance, settings.iterations, seed)
    if not converged:
        log.info("  %s stopped after %d iterations, before it converged", settings.kind, settings.iterations)
    data.solutions[name] = weights
    return Linear.of(weights[:-1].T, weights[-1])


def _mllib_nb(data: TrainingMatrix, settings: kinds.NbSettings, seed: int) -> Scorer:
    if not (is_multinomial := nb.is_multinomial(data.matrix.is_sparse, settings)):
        require_narrow(data.matrix.width, "Gaussian nb")
    model_type = "multinomial" if is_multinomial else "gaussian"
    estimator = mllib.NaiveBayes(smoothing=settings.smoothing, modelType=model_type)
    return export.naive_bayes(estimator.fit(data.vectors))


def _mllib_svm(data: TrainingMatrix, settings: kinds.SvmSettings, seed: int) -> Linear:
    cost = _HINGE_COST_FACTOR * settings.cost_for(data.rows)
    machine, frame = mllib.LinearSVC(**_descent(data, cost, settings)), _with_ballast(data, cost)

    def against_the_rest(label: int) -> Any:
        return machine.fit(frame.withColumn("label", (F.col("label") == label).cast("double")))

    with driver_threads(frame.sparkSession, min(data.classes, 8)) as threads:
        labels = [1] if data.classes == 2 else range(data.classes)
        return export.linear_svcs(list(threads.map(against_the_rest, labels)))


def _mllib_logistic(data: TrainingMatrix, settings: kinds.LogisticSettings, seed: int) -> Linear:
    regression = mllib.LogisticRegression(**_descent(data, settings.cost, settings))
    return export.logistic_regression(regression.fit(_with_ballast(data, settings.cost)))


def _mllib_rpart(data: TrainingMatrix, settings: kinds.RpartSettings, seed: int) -> Scorer:
    require_narrow(data.matrix.width, "MLlib's rpart")
    grower = mllib.DecisionTreeClassifier(
        maxDepth=settings.max_depth, minInstancesPerNode=settings.min_leaf, seed=seed
    )
    tree = export.decision_tree(grower.fit(data.vectors), data.classes)
    return rpart.prune(_with_leaf_counts(tree, data.matrix), settings.cp)


def _mllib_nnet(data: TrainingMatrix, settings: kinds.NnetSettings, seed: int) -> Scorer:
    require_narrow(data.matrix.width, "MLlib's nnet")
    layers = [data.matrix.width, settings.hidden, data.classes]
    network = mllib.MultilayerPerceptronClassifier(
        layers=layers, maxIter=settings.iterations, seed=seed, blockSize=512
    )
    return export.perceptron(network.fit(data.vectors))


def _mllib_custom(data: TrainingMatrix, settings: kinds.MllibSettings, seed: int) -> Scorer:
    estimator = make_estimator(settings).setParams(featuresCol="features", labelCol="label")
    if estimator.hasParam("seed") and not estimator.isSet("seed"):
        estimator.setParams(seed=seed)
    scorer = export.any_classifier(estimator.fit(data.vectors), data.classes)
    return _with_leaf_counts(scorer, data.matrix) if isinstance(scorer, Tree) else scorer


def _with_leaf_counts(tree: Tree, matrix: BlockMatrix) -> Tree:
    """MLlib shows Python only a tree's splits, so we count the rows in its leaves ourselves."""
    sums = matrix.total(lambda examples: {"counts": sum(tree.leaf_counts(x, y) for x, y in examples)})
    return tree.with_leaf_counts(sums["counts"])


def _descent(data: TrainingMatrix, cost: float, settings: Any) -> dict[str, Any]:
    return {
        "regParam": 1 / (cost * data.rows),
        "maxIter": settings.iterations,
        "tol": settings.tolerance / 10,  # MLlib measures it against the objective at the start
        "aggregationDepth": max(2, math.ceil(math.log(data.matrix.partitions, _GRADIENTS_PER_TASK))),
        "standardization": False,
        "weightCol": "weight",
    }


def _with_ballast(data: TrainingMatrix, cost: float) -> DataFrame:
    """Add one row that is huge in every feature and weighs almost nothing.

    MLlib's linear solvers always divide each feature by its deviation. That suits common terms, but inflates
    rare ones, whose curvature comes from the penalty, and the solver then needs hundreds of iterations.
    This row adds the penalty's part to every variance, while its own pull on the gradient is negligible.
    """
    # It is made from a column, since a constant would be sent with every task.
    huge = F.array_repeat(F.col("id") + _BALLAST, data.matrix.width)
    row = data.vectors.sparkSession.range(1, numPartitions=1).select(
        F.lit(0.0), array_to_vector(huge), F.lit(_VARIANCE_FLOOR / cost / _BALLAST**2)
    )
    return data.vectors.withColumn("weight", F.lit(1.0)).union(row).coalesce(data.matrix.partitions)


class ClusterFit(NamedTuple):
    fit: Callable[[TrainingMatrix, Any, int], Scorer]
    engine: str  # as the leaderboard shows it


_IN_BOTH = {
    "lda": ClusterFit(_sum_lda, "cluster"),
    "rpart": ClusterFit(_mllib_rpart, "mllib"),
    "nnet": ClusterFit(_mllib_nnet, "mllib"),
    "mllib": ClusterFit(_mllib_custom, "mllib"),
}
_FITS = {
    "cluster": {
        **_IN_BOTH,
        "nb": ClusterFit(_sum_nb, "cluster"),
        "svm": ClusterFit(_solve, "cluster"),
        "logistic": ClusterFit(_solve, "cluster"),
    },
    "mllib": {
        **_IN_BOTH,
        "nb": ClusterFit(_mllib_nb, "mllib"),
        "svm": ClusterFit(_mllib_svm, "mllib"),
        "logistic": ClusterFit(_mllib_logistic, "mllib"),
    },
}


def spans_cluster(settings: kinds.LearnerSettings) -> bool:
    """Whether the table has a fit for this learner. Any other learns from a sample, in one task."""
    if settings.kind in ("rpart", "nnet", "mllib"):
        return True
    is_radial = settings.kind == "svm" and not settings.is_linear
    return settings.kind in _FITS["cluster"] and not (settings.max_rows or is_radial)


def choose_fit(placement: str, settings: kinds.LearnerSettings, is_sparse: bool) -> ClusterFit:
    is_gaussian = isinstance(settings, kinds.NbSettings) and not nb.is_multinomial(is_sparse, settings)
    return _FITS["mllib" if is_gaussian else placement][settings.kind]
