"""From text to sentiment in one Spark ML stage."""

from contextlib import ExitStack
from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame

from stackspark.model.predictor import Predictor
from stackspark.progress import Stopwatch
from stackspark.spark.params import StackParams, text_param
from stackspark.spark.scoring import Scored, score
from stackspark.spark.sources import TextSource, as_reviews, review_column, text_payload
from stackspark.spark.splits import choose_placement
from stackspark.spark.stack_model import StackModel
from stackspark.spark.training import train_stack
from stackspark.spark.vocabulary import fit_vectoriser, make_tokeniser


class _SentimentParams(StackParams):
    textCol = text_param("textCol", "the reviews: text, or an array of tokens")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(textCol="text")

    def getTextCol(self) -> str:
        return self.getOrDefault(self.textCol)


class SentimentStack(
    Estimator["SentimentStackModel"], _SentimentParams, DefaultParamsReadable, DefaultParamsWritable
):
    """ReviewVectoriser and StackingClassifier, fused so that views reach the JVM only for MLlib.

    >>> model = SentimentStack(textCol="text", labelCol="label", settings={"seed": 1}).fit(reviews)
    """

    def __init__(
        self,
        *,
        textCol: str | None = None,
        labelCol: str | None = None,
        preset: str | None = None,
        settings: dict[str, Any] | None = None,
        **params: Any,
    ) -> None:
        super().__init__()
        self.setParams(textCol=textCol, labelCol=labelCol, preset=preset, settings=settings, **params)

    def _fit(self, dataset: DataFrame) -> "SentimentStackModel":
        settings, stopwatch = self.resolve_settings(), Stopwatch()
        tokeniser = make_tokeniser(settings.text)
        payload = text_payload(dataset, self.getTextCol(), "textCol", tokeniser)
        with ExitStack() as caches:
            with stopwatch.stage("reading the reviews"):
                rows = caches.enter_context(self._training_rows(dataset, payload, settings))
            placement = choose_placement(rows, settings)
            checkpoints = self._checkpoints(rows, settings).given(tokeniser, settings.views)
            with stopwatch.stage("counting the vocabulary"):
                vectoriser = checkpoints.stage(
                    "vocabulary", lambda: fit_vectoriser(rows, tokeniser, settings.views)
                )
            source = TextSource(vectoriser)
            stack, record = train_stack(rows, source, settings, placement, checkpoints, stopwatch)
        return self._copyValues(SentimentStackModel(Predictor(vectoriser, stack), record))


class SentimentStackModel(StackModel, _SentimentParams):
    """Adds prediction, predictedLabel, probability and rawPrediction, in a single pass through Python."""

    fitted: Predictor

    def score(self, frame: DataFrame, review: Column) -> Scored:
        """`review` is from `review_column` or `text_bytes`."""
        predictor = self.fitted
        return score(
            frame,
            predictor.stack,
            [review],
            lambda columns, outside: predictor.probabilities(as_reviews(columns[0].tolist()), outside),
        )

    def _score(self, frame: DataFrame) -> Scored:
        return self.score(frame, review_column(frame, self.getTextCol(), "textCol"))
