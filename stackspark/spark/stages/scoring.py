"""Score a DataFrame with one pandas UDF, and read columns off its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble.stack import Stack
from stackspark.serving.outputs import (
    CONFIDENCE,
    PREDICTION,
    ROUTED,
    output_table,
    output_types,
    probability_names,
)
from stackspark.serving.predictor import Prediction
from stackspark.spark.runtime.columns import outside_score, quoted
from stackspark.spark.stages.token_stages import TOKENS

_RESULT = "_stackspark_result"
_SQL_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}


@dataclass(frozen=True)
class Scorer:
    """A fitted stack, and how to apply it to a batch.

    `predict` takes the `inputs` columns that hold the reviews, and the outside scores by name.
    """

    stack: Stack
    has_cascade: bool
    predict: Callable[[Sequence[pd.Series], dict[str, pd.Series]], Prediction]
    inputs: int = 1

    def udf(self, for_sql: bool = False) -> Any:
        """Return a pandas UDF of the input columns and then the outside scores, which gives a struct.

        Spark cannot tell apart fields whose names differ only in case, as labels may. So outside SQL the
        fields are numbered, and a last one holds the index of the best class.
        """
        stack, has_cascade, predict, inputs = self.stack, self.has_cascade, self.predict, self.inputs
        types = output_types(stack, has_cascade)
        if not for_sql:
            types = {f"c{at}": kind for at, kind in enumerate(types.values())} | {"best": int}

        def answer(*columns: pd.Series) -> pd.DataFrame:
            outside = dict(zip(stack.outside_columns, columns[inputs:], strict=True))
            prediction = predict(columns[:inputs], outside)
            arrays = output_table(stack, has_cascade, prediction).columns
            if not for_sql:
                is_blank = np.isnan(prediction.probabilities[:, 0])
                arrays.append(pa.array(stack.decision.best(prediction.probabilities), mask=is_blank))
            return pa.table(arrays, list(types)).to_pandas(types_mapper=pd.ArrowDtype)

        schema = ", ".join(f"{quoted(name)} {_SQL_TYPES[kind]}" for name, kind in types.items())
        return F.pandas_udf(answer, schema)  # type: ignore[call-overload]

    def score(self, frame: DataFrame, inputs: Sequence[Column]) -> "Scored":
        """Only `inputs` and the outside scores go to Python. The other columns stay in the JVM."""
        outside = [outside_score(frame, name) for name in self.stack.outside_columns]
        names = output_types(self.stack, self.has_cascade)
        return Scored(
            frame.select("*", self.udf()(*inputs, *outside).alias(_RESULT)),
            {name: F.col(f"{_RESULT}.c{at}") for at, name in enumerate(names)},
            F.col(f"{_RESULT}.best"),
            self.stack,
        )


@dataclass(frozen=True)
class Scored:
    """A DataFrame with its answers. Every column is null for a blank review."""

    frame: DataFrame
    outputs: dict[str, Column]  # as `output_types` names them
    best: Column  # the index of the best class, also where the answer is "unsure"
    stack: Stack

    @property
    def probabilities(self) -> list[Column]:
        return [self.outputs[name] for name in probability_names(self.stack)]

    @property
    def label(self) -> Column:
        return self.outputs[PREDICTION]

    @property
    def confidence(self) -> Column:
        return self.outputs[CONFIDENCE]

    @property
    def routed(self) -> Column:
        return self.outputs[ROUTED]

    def with_columns(self, columns: dict[str, Column]) -> DataFrame:
        """Return the input, followed by `columns`."""
        added = [values.alias(name) for name, values in columns.items()]
        return self.frame.select("*", *added).drop(_RESULT, TOKENS)
