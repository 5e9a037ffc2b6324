"""The params that our estimators share with their models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import Column, DataFrame

from stackspark.ensemble.decision import check_decision
from stackspark.learners.custom import make_estimator
from stackspark.settings import Settings, load_settings
from stackspark.settings.learners import CustomSettings
from stackspark.settings.schema import enabled
from stackspark.spark.dataset.rows import Dataset, Roles, check_classes, read_rows
from stackspark.spark.dataset.sources import Payload
from stackspark.spark.runtime.checkpoints import Checkpoints
from stackspark.spark.runtime.columns import key_column, label_column, outside_columns, time_column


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
        return load_settings(self.getOrDefault(self.preset), self.getOrDefault(self.settings))


class StackParams(HasSettings, HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    predictedLabelCol = text_param("predictedLabelCol", "output: the predicted label, as the user knows it")
    labelIndexCol = text_param("labelIndexCol", "output: a label that is not a number, in prediction's terms")
    routedCol = text_param("routedCol", "output, of a model with a transformer: whether that read the review")
    groupCol = text_param("groupCol", "rows with the same value here share a fold")
    keyCol = text_param("keyCol", "the meta DataFrame's row_key; by default xxhash64 of the input column")
    timeCol = text_param("timeCol", "folds are spans of this column's time, and the latest rows are held out")
    workDir = text_param("workDir", "a folder for finished stages, from which a later run resumes")
    outsideCols: Param[list[str]] = Param(
        Params._dummy(),
        "outsideCols",
        "columns of outside scores, for the meta level",
        TypeConverters.toListString,
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(predictedLabelCol="predictedLabel", labelIndexCol="labelIndex", routedCol="routed")
        self._setDefault(groupCol="", keyCol="", timeCol="", workDir="", outsideCols=[])

    @contextmanager
    def _training_rows(self, frame: DataFrame, payload: Payload, settings: Settings) -> Iterator[Dataset]:
        def role(param: Param[str], read: Callable[[DataFrame, str, str], Column]) -> Column | None:
            return read(frame, name, param.name) if (name := self.getOrDefault(param)) else None

        for learner in [*settings.base_learners.values(), *enabled(settings.meta.learners).values()]:
            if isinstance(learner, CustomSettings):
                make_estimator(learner)
        roles = Roles(
            label_column(frame, self.getLabelCol()),
            group=role(self.groupCol, key_column),
            key=role(self.keyCol, key_column),
            time=role(self.timeCol, time_column),
            outside=outside_columns(frame, self.getOrDefault(self.outsideCols)),
        )
        with read_rows(frame, payload, roles, settings.seed) as rows:
            check_classes(rows.counts, settings)
            check_decision(settings.decision, list(rows.counts))
            yield rows

    def _checkpoints(self, rows: Dataset, settings: Settings) -> Checkpoints:
        work_dir = self.getOrDefault(self.workDir)
        return Checkpoints(rows.frame.sparkSession, work_dir).given(rows.digest, settings.seed)
