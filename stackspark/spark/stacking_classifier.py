"""The stack as a Spark ML classifier of features vectors."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasFeaturesCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame

from stackspark.model.stack import Label, Stack
from stackspark.progress import Stopwatch
from stackspark.spark.params import StackParams
from stackspark.spark.sources import VectorSource
from stackspark.spark.splits import choose_placement
from stackspark.spark.stack_model import StackModel, probability_udf
from stackspark.spark.training import train_stack


class StackingClassifier(
    Estimator["StackingClassificationModel"], StackParams, HasFeaturesCol, DefaultParamsReadable, DefaultParamsWritable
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
        source = VectorSource.of(dataset, self.getFeaturesCol(), settings.views)
        with self._training_rows(dataset, source.payload(dataset, self.getFeaturesCol()), settings) as rows:
            checkpoints = self._checkpoints(rows, settings).given(source)
            placement = choose_placement(rows, settings)
            stack, record = train_stack(rows, source, settings, placement, checkpoints, Stopwatch())
        return self._copyValues(StackingClassificationModel([source, stack], record))


class StackingClassificationModel(StackModel, HasFeaturesCol):
    fitted: tuple[VectorSource, Stack]

    @property
    def labels(self) -> list[Label]:
        return list(self.fitted[1].labels)

    def probabilities(self, frame: DataFrame) -> Column:
        source, stack = self.fitted
        columns = source.payload(frame, self.getFeaturesCol()).columns
        names = list(columns)

        def score(*values: pd.Series) -> np.ndarray:
            table = pa.table([pa.array(it) for it in values], names)
            result = np.concatenate([stack.probabilities(it) for _, it in source.views(table, source.view_names)])
            result[table["words_size"].is_null().to_numpy()] = np.nan
            return result

        return probability_udf(score)(*columns.values())
