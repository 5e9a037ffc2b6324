"""Fit a learner on all the rows across the cluster, and export it as our own arrays."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml.classification import (
    DecisionTreeClassifier,
    LinearSVC,
    LogisticRegression,
    MultilayerPerceptronClassifier,
    NaiveBayes,
)
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField, StructType

from stackspark.ensemble.base_level import FeaturePipeline
from stackspark.learners import lda, nb, rpart
from stackspark.learners.custom import make_estimator
from stackspark.learners.scores import Classes, Linear, Scorer, require_narrow
from stackspark.learners.tree import Tree
from stackspark.settings import learners as kinds
from stackspark.spark.dataset.rows import Dataset
from stackspark.spark.dataset.sources import Source
from stackspark.spark.placements import mllib_export as export
from stackspark.spark.placements.base import labelled_batches
from stackspark.spark.runtime.tasks import Batches, driver_threads, tree_sum
from stackspark.spark.runtime.vectors import from_unwrapped, to_vectors, unwrap
from stackspark.sparse import Matrix, SparseRows

_EXAMPLE = StructType([StructField("label", DoubleType()), StructField("features", VectorUDT())])
_BALLAST = 1e6
_PARTITIONS_PER_GRADIENT = 4
_GRADIENTS_PER_TASK = 16  # the most that one task, or the driver, adds up


@dataclass(frozen=True)
class Examples:
    """A branch's input as MLlib takes it, in the columns label and features."""

    frame: DataFrame
    partitions: int
    slots: int
    rows: int
    classes: int
    width: int
    is_sparse: bool

    def total(self, statistic: Callable[[Matrix, Classes], np.ndarray]) -> np.ndarray:
        """Add up a statistic of each batch."""
        width = self.width

        def work(batches: Batches) -> Iterator[dict[str, np.ndarray]]:
            for table in map(pa.table, batches):
                yield {"total": statistic(from_unwrapped(table, "x", width), table["y"].to_numpy())}

        plain = self.frame.select(F.col("label").cast("long").alias("y"), *unwrap(F.col("features"), "x"))
        return tree_sum(plain, self.partitions, work)["total"]


def make_examples(
    rows: Dataset, source: Source, pipeline: FeaturePipeline, terms: int, class_rows: np.ndarray
) -> Examples:
    view, transform = pipeline.view, pipeline.transform

    def vectorise(batches: Batches) -> Batches:
        for batch in batches:
            for views, y in labelled_batches(source, pa.table(batch), [view]):
                features = to_vectors(transform.apply(views.counts[view]))
                yield pa.record_batch([y.astype(np.float64), features], names=_EXAMPLE.names)

    no_rows = transform.apply(
        SparseRows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), terms)
    )
    frame = rows.frame.mapInArrow(vectorise, _EXAMPLE)
    count, width, is_sparse = int(class_rows.sum()), no_rows.shape[1], isinstance(no_rows, SparseRows)
    return Examples(frame, rows.partitions, rows.slots, count, len(class_rows), width, is_sparse)


def fit_nb(examples: Examples, settings: kinds.NbSettings, seed: int) -> Scorer:
    is_multinomial = nb.is_multinomial(examples.is_sparse, settings)
    if not is_multinomial:
        require_narrow(examples.width, "Gaussian nb")
    model_type = "multinomial" if is_multinomial else "gaussian"
    return export.naive_bayes(
        NaiveBayes(smoothing=settings.smoothing, modelType=model_type).fit(examples.frame)
    )


def fit_svm(examples: Examples, settings: kinds.SvmSettings, seed: int) -> Linear:
    # MLlib has the plain hinge, which needs about twice the cost of the squared one that tasks use.
    machine = LinearSVC(
        regParam=1 / (2 * settings.cost * examples.rows), **_descent(examples, settings.iterations)
    )
    # With an intercept, the solver stalls for ten iterations at "always the commonest class". Frequent terms
    # do that job anyway.
    machine.setFitIntercept(not examples.is_sparse)
    frame = _with_ballast(examples)

    def against_the_rest(label: int) -> Any:
        return machine.fit(frame.withColumn("label", (F.col("label") == label).cast("double")))

    with driver_threads(frame.sparkSession, examples.classes) as threads:
        labels = [1] if examples.classes == 2 else range(examples.classes)
        return export.linear_svcs(list(threads.map(against_the_rest, labels)))


def fit_logistic(examples: Examples, settings: kinds.LogisticSettings, seed: int) -> Linear:
    regression = LogisticRegression(
        regParam=1 / (settings.cost * examples.rows), **_descent(examples, settings.iterations)
    )
    return export.logistic_regression(regression.fit(_with_ballast(examples)))


def fit_rpart(examples: Examples, settings: kinds.RpartSettings, seed: int) -> Scorer:
    require_narrow(examples.width, "MLlib's rpart")
    grower = DecisionTreeClassifier(
        maxDepth=settings.max_depth, minInstancesPerNode=settings.min_leaf, seed=seed
    )
    tree = export.decision_tree(grower.fit(examples.frame), examples.classes)
    return rpart.prune(_counted(tree, examples), settings.cp)


def fit_nnet(examples: Examples, settings: kinds.NnetSettings, seed: int) -> Scorer:
    require_narrow(examples.width, "MLlib's nnet")
    layers = [examples.width, settings.hidden, examples.classes]
    network = MultilayerPerceptronClassifier(
        layers=layers, maxIter=settings.iterations, seed=seed, blockSize=512
    )
    return export.perceptron(network.fit(examples.frame))


def fit_lda(examples: Examples, settings: kinds.LdaSettings, seed: int) -> Linear:
    return lda.fit_from(examples.total, examples.classes, examples.is_sparse, settings)


def fit_custom(examples: Examples, settings: kinds.MllibSettings, seed: int) -> Scorer:
    estimator = make_estimator(settings)
    columns = {"featuresCol": "features", "labelCol": "label"}
    estimator.setParams(
        **columns, **({"seed": seed} if estimator.hasParam("seed") and not estimator.isSet("seed") else {})
    )
    return _counted(export.any_classifier(estimator.fit(examples.frame), examples.classes), examples)


def _counted(scorer: Any, examples: Examples) -> Any:
    """An exported tree has only its splits."""
    return scorer.with_leaf_counts(examples.total(scorer.leaf_counts)) if isinstance(scorer, Tree) else scorer


def _descent_tasks(examples: Examples) -> int:
    """Fewer than the partitions, since each task sends back a whole gradient at every step."""
    return math.ceil(examples.partitions / _PARTITIONS_PER_GRADIENT / examples.slots) * examples.slots


def _descent(examples: Examples, iterations: int) -> dict[str, Any]:
    depth = max(2, math.ceil(math.log(_descent_tasks(examples), _GRADIENTS_PER_TASK)))
    return {"maxIter": iterations, "aggregationDepth": depth, "standardization": False, "weightCol": "weight"}


def _with_ballast(examples: Examples) -> DataFrame:
    """Add one row that is huge in every feature and weighs almost nothing.

    MLlib's linear solvers always divide each feature by its deviation. That inflates rare terms, and
    takes hundreds of iterations to undo. This row gives every feature a deviation of about 1, while its
    own pull on the gradient is 1 / _BALLAST.
    """
    # Made from a column, since a constant would be sent with every task.
    huge = F.array_repeat(F.col("id") + _BALLAST, examples.width)
    row = examples.frame.sparkSession.range(1, numPartitions=1).select(
        F.lit(0.0), array_to_vector(huge), F.lit(examples.rows / _BALLAST**2)
    )
    return examples.frame.withColumn("weight", F.lit(1.0)).union(row).coalesce(_descent_tasks(examples))


class ClusterFit(NamedTuple):
    fit: Callable[[Examples, Any, int], Scorer]
    engine: str


_CLUSTER_FITS = {
    "nb": ClusterFit(fit_nb, "mllib"),
    "svm": ClusterFit(fit_svm, "mllib"),
    "logistic": ClusterFit(fit_logistic, "mllib"),
    "rpart": ClusterFit(fit_rpart, "mllib"),
    "nnet": ClusterFit(fit_nnet, "mllib"),
    "mllib": ClusterFit(fit_custom, "mllib"),
    "lda": ClusterFit(fit_lda, "tasks"),
}


def cluster_fit(settings: kinds.LearnerSettings) -> ClusterFit | None:
    """How to fit this learner on every row, or None if it learns from a sample, in one task."""
    if settings.max_rows or (settings.kind == "svm" and not settings.is_linear):
        return None
    return _CLUSTER_FITS.get(settings.kind)
