"""The params that our estimators share with their models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import IntegralType

from stackspark.settings import Settings, load_settings
from stackspark.spark.checkpoints import Checkpoints
from stackspark.spark.columns import column, find_field
from stackspark.spark.rows import Rows, check_classes, label_column, read_rows
from stackspark.spark.sources import Payload


def text_param(name: str, doc: str) -> Param[str]:
    return Param(Params._dummy(), name, doc, TypeConverters.toString)


class HasSettings(Params):
    preset = text_param("preset", "the preset that `settings` are laid over")
    settings: Param[dict[str, Any]] = Param(
        Params._dummy(), "settings", "settings to change, nested or dotted, as in {'text.stem': True}"
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(preset="default", settings={})

    def setParams(self, **params: Any) -> Self:
        """Set any params by name. None leaves one as it is."""
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def resolve_settings(self) -> Settings:
        return load_settings(self.getOrDefault(self.preset), overrides=self.getOrDefault(self.settings))


class StackParams(HasSettings, HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    predictedLabelCol = text_param("predictedLabelCol", "output: the predicted label, as the user knows it")
    labelIndexCol = text_param("labelIndexCol", "output: a label that is not a number, in prediction's terms")
    groupCol = text_param("groupCol", "rows with the same value here share a fold")
    keyCol = text_param("keyCol", "the meta DataFrame's row_key; by default xxhash64 of the input column")
    workDir = text_param("workDir", "a folder for finished stages, from which a later run resumes")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(predictedLabelCol="predictedLabel", labelIndexCol="labelIndex")
        self._setDefault(groupCol="", keyCol="", workDir="")

    @contextmanager
    def _training_rows(self, frame: DataFrame, payload: Payload, settings: Settings) -> Iterator[Rows]:
        label = label_column(frame, self.getLabelCol())
        group, key = self._optional(frame, self.groupCol), self._optional(frame, self.keyCol)
        with read_rows(frame, payload, label, settings.seed, group, key) as rows:
            check_classes(rows.counts, settings)
            yield rows

    def _checkpoints(self, rows: Rows, settings: Settings) -> Checkpoints:
        work_dir = self.getOrDefault(self.workDir)
        return Checkpoints(rows.frame.sparkSession, work_dir).given(rows.digest, settings.seed)

    def _optional(self, frame: DataFrame, param: Param[str]) -> Column | None:
        if not (name := self.getOrDefault(param)):
            return None
        field = find_field(frame, name, param.name)
        return column(field.name).cast("long" if isinstance(field.dataType, IntegralType) else "string")
