"""The stack as a Spark ML classifier of features vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasFeaturesCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from stackspark.ensemble.stack import Stack
from stackspark.errors import SettingsError
from stackspark.serving.predictor import Prediction
from stackspark.spark.dataset.folds import choose_placement
from stackspark.spark.dataset.sources import VectorSource
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.stages.params import StackParams
from stackspark.spark.stages.scoring import Scored, score
from stackspark.spark.stages.stack_model import StackModel
from stackspark.spark.training.fit import train_stack
from stackspark.stored import stored


class StackingClassifier(
    Estimator["StackingClassificationModel"],
    StackParams,
    HasFeaturesCol,
    DefaultParamsReadable,
    DefaultParamsWritable,
):
    """Seven base learners and a meta learner, on any features vector.

    It also reads the other views that ReviewVectoriser puts beside its features, where they are present.
    """

    def __init__(
        self,
        *,
        featuresCol: str | None = None,
        labelCol: str | None = None,
        preset: str | None = None,
        settings: dict[str, Any] | None = None,
        **params: Any,
    ) -> None:
        super().__init__()
        self.setParams(featuresCol=featuresCol, labelCol=labelCol, preset=preset, settings=settings, **params)

    def _fit(self, dataset: DataFrame) -> "StackingClassificationModel":
        settings = self.resolve_settings()
        if settings.deep.model:
            raise SettingsError(
                "a transformer reads text, not vectors; use SentimentStack, or unset deep.model"
            )
        source = VectorSource.of(dataset, self.getFeaturesCol(), settings.views)
        with self._training_rows(dataset, source.payload(dataset, self.getFeaturesCol()), settings) as rows:
            checkpoints = self._checkpoints(rows, settings).given(source)
            placement = choose_placement(rows, settings)
            stack, record, _ = train_stack(rows, source, settings, placement, checkpoints, Stopwatch())
        return self._copyValues(StackingClassificationModel(VectorStack(source, stack), record))


@stored("vector_stack")
@dataclass(frozen=True)
class VectorStack:
    source: VectorSource
    stack: Stack

    def probabilities(self, table: pa.Table, outside: dict[str, pd.Series]) -> np.ndarray:
        given = self.stack.outside_features(outside, len(table))
        parts = [
            self.stack.probabilities(
                self.stack.features(views) | {name: it[rows] for name, it in given.items()}
            )
            for rows, views in self.source.views(table, self.source.view_names)
        ]
        return np.where(table["words_size"].is_null().to_numpy()[:, None], np.nan, np.concatenate(parts))


class StackingClassificationModel(StackModel, HasFeaturesCol):
    fitted: VectorStack

    def _score(self, frame: DataFrame) -> Scored:
        fitted = self.fitted
        columns = fitted.source.payload(frame, self.getFeaturesCol()).columns
        names = list(columns)

        def judge(values: Sequence[pd.Series], outside: dict[str, pd.Series]) -> Prediction:
            found = fitted.probabilities(pa.table([pa.array(it) for it in values], names), outside)
            return Prediction(found, np.zeros(len(found), bool))

        return score(frame, fitted.stack, list(columns.values()), judge)
