"""What the two fitted classifiers share: their outputs, and the record of their training."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.ensemble import meta_table
from stackspark.ensemble.base_level import only_learners
from stackspark.ensemble.decision import Label, check_decision
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError, SettingsError
from stackspark.serving.predictor import check_trust
from stackspark.settings import load_settings
from stackspark.spark.runtime.columns import (
    column,
    key_column,
    label_column,
    label_index,
    outside_columns,
    require_new,
)
from stackspark.spark.runtime.file_systems import to_dataframe
from stackspark.spark.runtime.tasks import collect_results, count_slots
from stackspark.spark.stages.params import StackParams
from stackspark.spark.stages.persistence import SavedModel
from stackspark.spark.stages.scoring import Scored
from stackspark.spark.training.fit import TrainingRecord, train_meta_level
from stackspark.transformer.packed import require_extra

_LEAST_PROBABILITY = 1e-300


class StackModel(SavedModel, StackParams):
    record: TrainingRecord

    @property
    def stack(self) -> Stack:
        return self.fitted.stack

    @property
    def labels(self) -> list[Label]:
        """The classes, in the order of the probability vector."""
        return list(self.stack.labels)

    @property
    def has_cascade(self) -> bool:
        """Whether a transformer reads the reviews that the stack is unsure of."""
        return False

    @property
    def summary(self) -> dict[str, Any]:
        """The leaderboard, settings and versions, as in the saved training.json."""
        return self.record.summary

    @property
    def metaFrame(self) -> DataFrame:
        """The meta DataFrame: row_key, label, and each learner's columns for rows that it never saw."""
        return to_dataframe(SparkSession.active(), self.record.meta_table())

    def refitMeta(self, settings: dict[str, Any] | None = None, outside: DataFrame | None = None) -> Self:
        """A copy with a new meta level, from the stored meta rows. The base learners stay as they are.

        `settings` may change meta.features, meta.learners and decision, and may switch learners off.
        `outside` has row_key, and columns of scores to add.
        """
        if self.has_cascade:
            raise SettingsError(
                "a transformer depends on this meta level, so refitMeta cannot change it; use fit"
            )
        spark, table = SparkSession.active(), self.record.meta_table()
        before = load_settings("default", self.summary["settings"])
        after = load_settings("default", self.summary["settings"], settings or {})
        if (after.text, after.deep) != (before.text, before.deep) or any(
            it != before.base_learners.get(n) for n, it in after.base_learners.items()
        ):
            raise SettingsError(
                "refitMeta cannot change a base learner, or the text or deep settings; use fit for that"
            )
        check_decision(after.decision, self.labels)
        rows, _ = meta_table.from_table(
            table if outside is None else _with_outside(table, outside), self.labels
        )
        pipelines = only_learners(self.stack.pipelines, after.base_learners)
        keys, refitted = table[meta_table.KEY], self.copy()
        stack, refitted.record = train_meta_level(
            spark, count_slots(spark), pipelines, rows, keys, after, self.summary
        )
        refitted.fitted = replace(self.fitted, stack=stack)
        return refitted

    @abstractmethod
    def _score(self, frame: DataFrame) -> Scored: ...

    def _transform(self, dataset: DataFrame) -> DataFrame:
        labels, scored = self.labels, self._score(dataset)
        # Spark's evaluators compare numbers: a numeric label stands for itself, and any other has an index.
        are_numbers = not isinstance(labels[0], str | bool)
        logs = [F.log(F.greatest(it, F.lit(_LEAST_PROBABILITY))) for it in scored.probabilities]
        outputs = {
            self.rawPredictionCol: scored.if_answered(array_to_vector(F.array(*logs))),
            self.probabilityCol: scored.if_answered(array_to_vector(F.array(*scored.probabilities))),
            self.predictionCol: scored.pick(
                [float(it if are_numbers else at) for at, it in enumerate(labels)]
            ),
            self.predictedLabelCol: scored.label,
        }
        if self.has_cascade:
            outputs[self.routedCol] = scored.routed
        label_type = "string" if isinstance(labels[0], str) else "boolean"
        if not are_numbers and (self.getLabelCol(), label_type) in dataset.dtypes:
            index = label_index(label_column(dataset, self.getLabelCol()), labels)
            outputs[self.labelIndexCol] = F.when(index >= 0, index.cast("double"))
        names = {param: name for param in outputs if (name := self.getOrDefault(param))}  # "" leaves one out
        require_new(dataset, {param.name: name for param, name in names.items()})
        return scored.with_columns({name: outputs[param] for param, name in names.items()})

    def _check_usable(self, path: object, trust_pickle: bool) -> None:
        check_trust(self.stack, path, trust_pickle)
        if self.has_cascade:
            require_extra()


def _with_outside(table: pa.Table, outside: DataFrame) -> pa.Table:
    """The join runs in Spark, as `outside` may have a row for every review of a dump."""
    key = meta_table.KEY
    scores = outside_columns(outside, [name for name in outside.columns if name != key])
    wanted = to_dataframe(outside.sparkSession, table.select([key]))
    given = outside.select(
        key_column(outside, key, key).alias(key), *(it.alias(name) for name, it in scores.items())
    )
    means = (
        given.join(wanted, key, "semi")
        .groupBy(key)
        .agg(*(F.avg(column(name)).alias(name) for name in scores))
    )
    if not (batches := collect_results(means, list)):
        raise InputError(
            f"no {key} of the outside scores is among the meta rows; compare them with metaFrame"
        )
    found = pa.Table.from_batches(batches)
    places = pc.index_in(table[key], found[key].cast(table[key].type))
    kept = table.drop_columns([name for name in scores if name in table.column_names])
    return pa.table(
        [*kept.columns, *(found[name].take(places) for name in scores)], [*kept.column_names, *scores]
    )
