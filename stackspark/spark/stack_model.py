"""What the two fitted classifiers share: their outputs, and the record of their training."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.model.stack import Label
from stackspark.spark.columns import require_new
from stackspark.spark.folders import frame_of
from stackspark.spark.params import StackParams
from stackspark.spark.persistence import SavedModel
from stackspark.spark.rows import label_column, label_index


def probability_udf(probabilities: Callable[..., np.ndarray]) -> Callable[..., Column]:
    """One pandas UDF, from a batch's columns to an array of probabilities that is null for a NaN row."""

    @F.pandas_udf("array<double>")  # type: ignore[call-overload]
    def score(*columns: pd.Series) -> pd.Series:
        matrix = probabilities(*columns)
        return pd.Series(list(matrix), dtype=object).where(~np.isnan(matrix[:, 0]), None)

    return score


def choose(probabilities: Column, options: list[Any]) -> Column:
    """The option at the place of the highest probability."""
    place = F.array_position(probabilities, F.array_max(probabilities)).cast("int")
    return F.element_at(F.array(*map(F.lit, options)), place)


class StackModel(SavedModel, StackParams):
    @property
    @abstractmethod
    def labels(self) -> list[Label]:
        """The classes, in the order of the probability vector."""

    @abstractmethod
    def probabilities(self, frame: DataFrame) -> Column:
        """Each row's probabilities as an array; null for a blank review."""

    @property
    def summary(self) -> dict[str, Any]:
        """The leaderboard, settings and versions, as in the saved training.json."""
        assert self.record is not None
        return self.record.summary

    @property
    def metaFrame(self) -> DataFrame:
        """The meta DataFrame: row_key, label, and each learner's columns for rows that it never saw."""
        assert self.record is not None
        return frame_of(SparkSession.active(), self.record.meta_table())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        labels = self.labels
        # Spark's evaluators compare numbers: a numeric label stands for itself, and any other has an index.
        are_numbers = not isinstance(labels[0], str | bool)
        numbers = [float(label if are_numbers else index) for index, label in enumerate(labels)]
        # An output that is named "" is left out, as in MLlib.
        scratch = f"{self.uid}_probabilities"
        scores = F.col(scratch)
        outputs = {
            self.rawPredictionCol: array_to_vector(F.transform(scores, lambda it: F.log(F.greatest(it, F.lit(1e-300))))),
            self.probabilityCol: array_to_vector(scores),
            self.predictionCol: choose(scores, numbers),
            self.predictedLabelCol: choose(scores, labels),
        }
        outputs = {param: F.when(scores.isNotNull(), value) for param, value in outputs.items()}
        if not are_numbers and self._has_labels_like_ours(dataset):
            index = label_index(label_column(dataset, self.getLabelCol()), labels)
            outputs[self.labelIndexCol] = F.when(index >= 0, index.cast("double"))
        names = {param: name for param in outputs if (name := self.getOrDefault(param))}
        require_new(dataset, {param.name: name for param, name in names.items()})
        scored = dataset.withColumn(scratch, self.probabilities(dataset))
        return scored.select("*", *(outputs[param].alias(name) for param, name in names.items())).drop(scratch)

    def _has_labels_like_ours(self, dataset: DataFrame) -> bool:
        kind = "string" if isinstance(self.labels[0], str) else "boolean"
        return (self.getLabelCol(), kind) in dataset.dtypes
