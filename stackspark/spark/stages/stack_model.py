"""What the two fitted classifiers share: scoring a DataFrame, and the record of their training."""

import html
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.ensemble import meta_table
from stackspark.ensemble.base_level import only_learners
from stackspark.ensemble.decision import UNSURE_LABEL, Label, check_decision
from stackspark.ensemble.stack import Stack
from stackspark.errors import InputError, SettingsError
from stackspark.metrics import main_metric
from stackspark.serving.outputs import (
    EXPECTED_STARS,
    PREDICTION,
    ROUTED,
    output_table,
    output_types,
    probability_names,
)
from stackspark.serving.predictor import Prediction
from stackspark.settings import load_settings
from stackspark.spark.runtime.columns import (
    column,
    has_labels,
    key_column,
    label_column,
    matched_label_index,
    outside_columns,
    outside_score,
    quoted,
    require_new,
)
from stackspark.spark.runtime.file_systems import to_dataframe
from stackspark.spark.runtime.tasks import collect_results, count_slots
from stackspark.spark.runtime.udfs import arrow_udf
from stackspark.spark.stages.params import AnyFrame, StackParams
from stackspark.spark.stages.persistence import SavedModel
from stackspark.spark.stages.token_stages import TOKENS
from stackspark.spark.training.fit import TrainingRecord, train_meta_level

_LEAST_PROBABILITY = 1e-300  # keeps its logarithm finite
_RESULT = "_stackspark_result"
_SQL_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}


@dataclass(frozen=True)
class Scorer:
    """A fitted stack, and how to apply it to a batch.

    `predict` takes the `inputs` columns that hold the reviews, and the outside scores by name.
    """

    stack: Stack
    has_cascade: bool
    predict: Callable[[Sequence[pa.Array], dict[str, pa.Array]], Prediction]
    inputs: int = 1

    def udf(self, for_sql: bool = False) -> Any:
        """Return a UDF of the input columns and then the outside scores, which gives a struct.

        Spark cannot tell apart fields whose names differ only in case, as labels may. So outside SQL the
        fields are numbered, and a last one holds the index of the best class.
        """
        stack = replace(self.stack, pipelines=[])  # every task unpickles this, and the weights are not needed
        has_cascade, predict, inputs = self.has_cascade, self.predict, self.inputs
        types = output_types(stack, has_cascade)
        if not for_sql:
            types = {f"c{at}": kind for at, kind in enumerate(types.values())} | {"best": int}

        def answer(*columns: pa.Array) -> pa.Array:
            outside = dict(zip(stack.outside_columns, columns[inputs:], strict=True))
            prediction = predict(columns[:inputs], outside)
            arrays = output_table(stack, has_cascade, prediction).columns
            if not for_sql:
                is_blank = np.isnan(prediction.probabilities[:, 0])
                arrays.append(pa.array(stack.decision.best(prediction.probabilities), mask=is_blank))
            return pa.table(arrays, list(types)).to_struct_array().combine_chunks()

        schema = ", ".join(f"{quoted(name)} {_SQL_TYPES[kind]}" for name, kind in types.items())
        return arrow_udf(schema)(answer)

    def score(self, frame: DataFrame, inputs: Sequence[Column]) -> Scored:
        """Only `inputs` and the outside scores go to Python. The other columns stay in the JVM."""
        outside = [outside_score(frame, name) for name in self.stack.outside_columns]
        names = output_types(self.stack, self.has_cascade)
        return Scored(
            frame.select("*", self.udf()(*inputs, *outside).alias(_RESULT)),
            {name: F.col(f"{_RESULT}.c{at}") for at, name in enumerate(names)},
            F.col(f"{_RESULT}.best"),
        )


@dataclass(frozen=True)
class Scored:
    """A DataFrame with its answers. Every column is null for a blank review."""

    frame: DataFrame
    outputs: dict[str, Column]  # as `output_types` names them
    best: Column  # the index of the best class, also where the answer is "unsure"

    def with_columns(self, columns: dict[str, Column]) -> DataFrame:
        """Return the input, followed by `columns`."""
        added = [values.alias(name) for name, values in columns.items()]
        return self.frame.select("*", *added).drop(_RESULT, TOKENS)


class StackModel(SavedModel, StackParams):
    """The base of `SentimentStackModel` and `StackingClassificationModel`."""

    record: TrainingRecord

    @property
    def stack(self) -> Stack:
        """The fitted base learners and meta learner."""
        return self.fitted.stack

    @property
    def labels(self) -> list[Label]:
        """The classes, in the order of the probability vector."""
        return list(self.stack.labels)

    @property
    def has_cascade(self) -> bool:
        """Whether a transformer reads the reviews that the stack is least certain of."""
        return False

    @property
    def summary(self) -> dict[str, Any]:
        """The figures, settings and versions of the training run, as in the saved training.json."""
        return self.record.summary

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The validation figures of the stack, each base learner and each meta learner, best first.

        Examples
        --------
        >>> model.leaderboard.loc["base"].validation_accuracy.is_monotonic_decreasing
        True
        >>> bool(model.leaderboard.loc[("stack", "stack"), "validation_accuracy"] > 0.9)
        True
        """
        summary, main = self.summary, f"validation_{main_metric(self.summary)}"
        rows = {("stack", "stack"): summary["stack"]}
        for level, entries in (("base", summary["learners"]), ("meta", summary["meta_learners"])):
            ranked = sorted(entries, key=lambda name: -entries[name][main])
            rows |= {(level, name): entries[name] for name in ranked}
        index = pd.MultiIndex.from_tuples(list(rows), names=["level", "learner"])
        return pd.DataFrame(list(rows.values()), index)

    @property
    def metaFrame(self) -> DataFrame:
        """The meta DataFrame: `row_key`, `label`, and each base learner's out-of-fold scores.

        Examples
        --------
        >>> {"row_key", "label", "svm"} <= set(model.metaFrame.columns)
        True
        """
        return to_dataframe(SparkSession.active(), self.record.meta_table())

    def refitMeta(self, settings: dict[str, Any] | None = None, outside: DataFrame | None = None) -> Self:
        """Fit a new meta learner on the stored out-of-fold scores. The base learners stay as they are.

        Parameters
        ----------
        settings : dict, optional
            Changes to `meta.features`, `meta.learners` and `decision`. They may also switch learners off.
        outside : pyspark.sql.DataFrame, optional
            The column `row_key`, as in `metaFrame`, and columns of scores to add as meta features.

        Returns
        -------
        A copy of this model.

        Examples
        --------
        >>> cautious = model.refitMeta({"decision.unsure_below": 0.99})
        >>> cautious.fitted.predict(["It was raining"])
        ['unsure']
        """
        if self.has_cascade:
            raise SettingsError(
                "a transformer depends on this meta level, so refitMeta cannot change it; use fit"
            )
        spark, table = SparkSession.active(), self.record.meta_table()
        before = load_settings("default", self.summary["settings"])
        after = load_settings("default", self.summary["settings"], settings or {})
        changed = [name for name, new in after.base_learners.items() if new != before.base_learners.get(name)]
        if changed or (after.text, after.deep) != (before.text, before.deep):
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

    def _transform(self, dataset: AnyFrame) -> Any:
        return self._add_columns(dataset, self._with_outputs)

    def _with_outputs(self, frame: DataFrame) -> DataFrame:
        scored = self._score(frame)
        probabilities = [scored.outputs[name] for name in probability_names(self.stack)]
        answered = scored.best.isNotNull()
        logs = [F.log(F.greatest(share, F.lit(_LEAST_PROBABILITY))) for share in probabilities]
        prediction = F.get(F.array(*map(F.lit, _as_numbers(self.labels))), scored.best.cast("int"))
        if self.stack.decision.unsure_below:
            prediction = F.when(scored.outputs[PREDICTION] != UNSURE_LABEL, prediction)
        outputs = [  # the param that names a column, an ending for that name, and the column
            ("rawPredictionCol", "", F.when(answered, array_to_vector(F.array(*logs)))),
            ("probabilityCol", "", F.when(answered, array_to_vector(F.array(*probabilities)))),
            ("predictionCol", "", prediction),
            ("predictedLabelCol", "", scored.outputs[PREDICTION]),
        ]
        if self.has_cascade:
            outputs.append(("routedCol", "", scored.outputs[ROUTED]))
        label, index_name = self.getLabelCol(), self.getOrDefault(self.labelIndexCol)
        if index_name and has_labels(frame, label):
            if label != index_name:  # StringIndexer's output often has this very name
                index = matched_label_index(label_column(frame, label), self.labels)
                outputs.append(("labelIndexCol", "", index))
            outputs.append(("predictionCol", "Index", scored.best.cast("double")))
        if EXPECTED_STARS in scored.outputs:
            outputs.append(("expectedStarsCol", "", scored.outputs[EXPECTED_STARS]))
        added = {}
        for param, ending, values in outputs:
            if name := self.getOrDefault(param):  # "" leaves a column out
                require_new(frame, name + ending, param)
                added[name + ending] = values
        return scored.with_columns(added)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(labels={self.labels}, learners={list(self.stack.learners)})"

    def _repr_html_(self) -> str:
        figures = self.leaderboard.filter(like="validation_")
        figures.columns = [name.removeprefix("validation_") for name in figures.columns]
        caption = (
            f"{type(self).__name__} of the classes {', '.join(map(str, self.labels))}, trained on "
            f"{self.summary['rows']:,} rows. Figures on {self.summary['validation_rows']:,} validation rows:"
        )
        return f"<p>{html.escape(caption)}</p>" + figures.to_html(float_format="{:.4f}".format, na_rep="")


def _as_numbers(labels: list[Label]) -> list[float]:
    """What the column `prediction` holds for each class: the label if it is a number, and else its index."""
    if not isinstance(labels[0], str):
        return [float(label) for label in labels]
    return [float(index) for index in range(len(labels))]


def _with_outside(table: pa.Table, outside: DataFrame) -> pa.Table:
    """Add the scores to the meta rows. Spark does the join, as `outside` may be as large as a dump."""
    key = meta_table.KEY
    scores = outside_columns(outside, [name for name in outside.columns if name != key])
    wanted = to_dataframe(outside.sparkSession, table.select([key]))
    given = outside.select(
        key_column(outside, key, key).alias(key), *(values.alias(name) for name, values in scores.items())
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
