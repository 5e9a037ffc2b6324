"""One pandas UDF from reviews to answers, and the columns that are read off its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.ensemble.decision import BLANK, UNSURE, UNSURE_LABEL
from stackspark.ensemble.stack import Stack
from stackspark.serving.predictor import Prediction
from stackspark.spark.runtime.columns import number_column
from stackspark.spark.stages.token_stages import TOKENS

_RESULT = "_stackspark_result"

# From the columns of a batch, and its outside scores.
BatchScorer = Callable[[Sequence[pd.Series], dict[str, pd.Series]], Prediction]


@dataclass(frozen=True)
class Scored:
    """Every column is null for a blank review."""

    frame: DataFrame
    stack: Stack

    @property
    def probabilities(self) -> list[Column]:
        return [self.if_answered(F.col(f"{_RESULT}.p{at}")) for at in range(len(self.stack.labels))]

    @property
    def label(self) -> Column:
        """In the labels' own type, or as text where the answer may be "unsure"."""
        if not self.stack.decision.unsure_below:
            return self.pick(self.stack.labels)
        label = self.pick(self.stack.labels).cast("string")
        return F.when(F.col(f"{_RESULT}.choice") == UNSURE, UNSURE_LABEL).otherwise(label)

    @property
    def confidence(self) -> Column:
        """The probability of the best class, also when it is too low to be given as the answer."""
        return self.if_answered(F.col(f"{_RESULT}.confidence"))

    @property
    def routed(self) -> Column:
        return self.if_answered(F.col(f"{_RESULT}.routed"))

    def pick(self, options: Sequence[Any]) -> Column:
        """The option that stands for the chosen class; null if there is none."""
        return F.get(F.array(*map(F.lit, options)), F.col(f"{_RESULT}.choice"))

    def if_answered(self, value: Column) -> Column:
        return F.when(F.col(f"{_RESULT}.choice") != BLANK, value)

    def with_columns(self, columns: dict[str, Column]) -> DataFrame:
        """The input, followed by `columns`."""
        return self.frame.select("*", *(it.alias(name) for name, it in columns.items())).drop(_RESULT, TOKENS)


def score(frame: DataFrame, stack: Stack, inputs: Sequence[Column], judge: BatchScorer) -> Scored:
    """Only `inputs` go to Python; the other columns stay in the JVM, whatever their types."""
    decision, outside, count = stack.decision, stack.outside_columns, len(inputs)
    names = [f"p{at}" for at in range(len(stack.labels))]
    fields = [*(f"{name} double" for name in names), "confidence double", "choice int", "routed boolean"]

    @F.pandas_udf(", ".join(fields))  # type: ignore[call-overload]
    def answer(*columns: pd.Series) -> pd.DataFrame:
        matrix, routed = judge(columns[:count], dict(zip(outside, columns[count:], strict=True)))
        confidence = matrix[np.arange(len(matrix)), decision.best(matrix)]
        choice = decision.choose(matrix).astype(np.int32)
        return pd.DataFrame(matrix, columns=names).assign(confidence=confidence, choice=choice, routed=routed)

    scores = [number_column(frame, name, "the input's outside score") for name in outside]
    return Scored(frame.select("*", answer(*inputs, *scores).alias(_RESULT)), stack)
