"""From text to sentiment in one Spark ML stage."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.serving.predictor import Prediction, Predictor
from stackspark.spark.dataset.folds import choose_placement
from stackspark.spark.dataset.sources import TextSource, text_payload
from stackspark.spark.runtime.columns import column, decode_reviews, find_field, review_column, text_bytes
from stackspark.spark.runtime.shipping import for_tasks
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.stages.params import StackParams, text_param
from stackspark.spark.stages.scoring import Scored, score
from stackspark.spark.stages.stack_model import StackModel
from stackspark.spark.stages.token_stages import TOKENS, fit_token_stages, remaining_steps, with_tokens
from stackspark.spark.training.cascade import add_cascade
from stackspark.spark.training.fit import train_stack
from stackspark.spark.training.vocabulary import fit_vectoriser, make_tokeniser
from stackspark.transformer.fetching import fetch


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
        text = column(find_field(dataset, self.getTextCol(), "textCol").name)
        transformer = fetch(settings.deep) if settings.deep.model else None  # refused now, not after training
        stages = fit_token_stages(dataset, text, settings.text)
        tokeniser = make_tokeniser(remaining_steps(settings.text))
        if stages:
            dataset = with_tokens(dataset, text, stages)
            payload = replace(text_payload(dataset, TOKENS, "textCol"), key=F.xxhash64(text))
        else:
            payload = text_payload(dataset, self.getTextCol(), "textCol")
        with ExitStack() as caches:
            with stopwatch.stage("reading the reviews"):
                rows = caches.enter_context(self._training_rows(dataset, payload, settings))
            placement = choose_placement(rows, settings)
            checkpoints = self._checkpoints(rows, settings).given(tokeniser, settings.views)
            with stopwatch.stage("counting the vocabulary"):
                vectoriser = checkpoints.stage(
                    "vocabulary", lambda: fit_vectoriser(rows, tokeniser, settings.views)
                )
            trained = train_stack(rows, TextSource(vectoriser), settings, placement, checkpoints, stopwatch)
            cascade = None
            if transformer:
                with stopwatch.stage("teaching the transformer"):
                    trained, cascade = add_cascade(trained, rows, transformer, settings)
        predictor = Predictor(vectoriser, trained.stack, cascade)
        return self._copyValues(SentimentStackModel(predictor, trained.record, stages))


class SentimentStackModel(StackModel, _SentimentParams):
    """Adds prediction, predictedLabel, probability and rawPrediction, in a single pass through Python."""

    fitted: Predictor

    @property
    def has_cascade(self) -> bool:
        return self.fitted.cascade is not None

    def prepare(self, frame: DataFrame, text: Column) -> tuple[DataFrame, Column]:
        """`frame`, and what the predictor reads of `text`: its bytes, or this model's stages' tokens."""
        if self.stages:
            return with_tokens(frame, text, self.stages), F.array_compact(TOKENS)
        return frame, text_bytes(text)

    def score(self, frame: DataFrame, review: Column) -> Scored:
        """The arguments are from `prepare`."""
        predictor = for_tasks(frame.sparkSession, self.fitted.trimmed)

        def judge(columns: Sequence[pd.Series], outside: dict[str, pd.Series]) -> Prediction:
            return predictor.outcome(decode_reviews(columns[0].tolist()), outside)

        return score(frame, predictor.stack, [review], judge)

    def _score(self, frame: DataFrame) -> Scored:
        review = review_column(frame, self.getTextCol(), "textCol")
        return self.score(*self.prepare(frame, column(self.getTextCol())) if self.stages else (frame, review))
