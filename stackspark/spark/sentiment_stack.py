"""From text to sentiment in one Spark ML stage."""

import html
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
from pyspark import keyword_only
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.errors import SettingsError
from stackspark.serving.predictor import Prediction, Predictor
from stackspark.settings import Settings
from stackspark.spark.dataset.rows import read_rows
from stackspark.spark.dataset.sources import REVIEW, TextSource, text_payload
from stackspark.spark.placements.base import choose_placement
from stackspark.spark.runtime.columns import column, find_field, review_column, text_bytes
from stackspark.spark.runtime.shipping import for_tasks
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.runtime.tasks import Shared
from stackspark.spark.stages.params import AnyFrame, StackParams, text_param
from stackspark.spark.stages.stack_model import Scored, Scorer, StackModel
from stackspark.spark.stages.token_stages import TOKENS, fit_token_stages, remaining_steps, with_tokens
from stackspark.spark.training.cascade import add_cascade
from stackspark.spark.training.few_labels import MOST_LABELS, may_self_train, self_trained_if_better
from stackspark.spark.training.fit import library_versions, train_stack
from stackspark.spark.training.mentions import training_mentions
from stackspark.spark.training.samples import sample_unlabelled, text_column
from stackspark.spark.training.start import Start
from stackspark.spark.training.teacher import as_agreement, learn_from_teacher
from stackspark.spark.training.vocabulary import fit_vectoriser, make_tokeniser
from stackspark.text.vectoriser import decode_reviews
from stackspark.transformer.fetching import fetch
lazy from stackspark.evaluation.report import html_report  # that package builds on this one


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
    """Train a stacked sentiment classifier on review text.

    Several base learners are fitted on word and character n-grams, and a meta learner is fitted on their
    out-of-fold scores. This is `ReviewVectoriser` followed by `StackingClassifier`, but faster, because
    the vectors stay in Python. `fit` takes a Spark or a pandas DataFrame, and leaves out the rows that have
    no text. Rows with a null label help where labels are few, and are otherwise left out too.

    Parameters
    ----------
    textCol : str, default "text"
        The reviews, as text or as arrays of tokens.
    labelCol : str, default "label"
        The classes, as text, numbers or booleans.
    preset : str, default "default"
        The named group of settings to start from, such as "fast". docs/settings.md lists them.
    settings : dict, optional
        Settings to change, nested or dotted, as in ``{"text.stem": True}``.
    groupCol : str, optional
        Rows with the same value here, such as a product's id, share a fold.
    timeCol : str, optional
        Dates or numbers. Folds are then spans of time, and the latest rows are held out.
    keyCol : str, optional
        What identifies a row in `metaFrame`. By default, `xxhash64` of its text.
    outsideCols : list of str, optional
        Scores from other models, which become meta features. Scoring then needs them too.
    workDir : str, optional
        A folder for finished steps, from which an interrupted `fit` resumes.
    teacher : str, optional
        For reviews with no labels: a text classifier that labels a sample of them. It is "default", a name
        on Hugging Face, or a local folder. No label column is read. It needs the extra `deep`.
    startFrom : str, optional
        The folder of a saved model, which the new one builds on and holds. docs/labels.md describes both.
    predictionCol, predictedLabelCol, probabilityCol, rawPredictionCol, labelIndexCol, routedCol, \
    expectedStarsCol : str
        The names of the columns that `SentimentStackModel` adds. An empty name leaves a column out.

    Examples
    --------
    Here `reviews` is a DataFrame with the columns `text` and `label`.

    >>> from stackspark import SentimentStack
    >>> model = SentimentStack(preset="fast", settings={"seed": 1}).fit(reviews)
    >>> model.labels
    ['negative', 'positive']
    """

    teacher = text_param("teacher", "a classifier that supplies the labels: 'default', a name or a folder")
    startFrom = text_param("startFrom", "the folder of a saved model to start from")

    @keyword_only
    def __init__(
        self,
        *,
        textCol: str = "text",
        labelCol: str = "label",
        preset: str = "default",
        settings: dict[str, Any] | None = None,
        groupCol: str | None = None,
        timeCol: str | None = None,
        keyCol: str | None = None,
        outsideCols: list[str] | None = None,
        workDir: str | None = None,
        teacher: str | None = None,
        startFrom: str | None = None,
        predictionCol: str = "prediction",
        predictedLabelCol: str = "predictedLabel",
        probabilityCol: str = "probability",
        rawPredictionCol: str = "rawPrediction",
        labelIndexCol: str = "labelIndex",
        routedCol: str = "routed",
        expectedStarsCol: str = "expectedStars",
    ) -> None:
        super().__init__()
        self._setDefault(teacher="", startFrom="")
        self.setParams(**self._input_kwargs)

    def _fit(self, dataset: AnyFrame) -> SentimentStackModel:
        if self.getOrDefault(self.keyCol).lower() == self.getTextCol().lower():
            # A model must not store reviews, so the key is the text's hash, as it is by default.
            return self.copy({self.keyCol: ""})._fit(dataset)
        dataset, settings, stopwatch = self._as_spark(dataset), self.resolve_settings(), Stopwatch()
        self._check_teacher_and_start(settings)
        if teacher := self.getOrDefault(self.teacher):
            text = text_column(dataset, self.getTextCol(), "`teacher`")
            model = SentimentStackModel(*learn_from_teacher(dataset, text, teacher, settings, stopwatch))
        elif self.getOrDefault(self.startFrom):
            model = self._fit_from_start(dataset, settings, stopwatch)
        else:
            model = self._fit_stack(dataset, settings, stopwatch)
        model.summary.update(seconds=stopwatch.seconds, versions=library_versions(dataset.sparkSession))
        return self._copyValues(model)

    def _fit_stack(
        self, dataset: DataFrame, settings: Settings, stopwatch: Stopwatch, start: Start | None = None
    ) -> SentimentStackModel:
        text_field = find_field(dataset, self.getTextCol(), "textCol")
        text = column(text_field.name)
        transformer = fetch(settings.deep) if settings.deep.model else None  # refused now, not after training
        stages = fit_token_stages(dataset, text, settings.text)
        tokeniser = make_tokeniser(remaining_steps(settings.text))
        if stages:
            dataset = with_tokens(dataset, text, stages, settings.text)
            payload = replace(text_payload(dataset, TOKENS, "textCol"), key=F.xxhash64(text))
        else:
            payload = text_payload(dataset, self.getTextCol(), "textCol")
        scores = start.columns(payload.columns[REVIEW]) if start else None
        if start:  # The start's scores are worth caching, even if the reviews are cached already.
            payload = replace(payload, is_cached=False)
        with ExitStack() as caches:
            with stopwatch.stage("reading the reviews"):
                rows = caches.enter_context(self._training_rows(dataset, payload, settings, scores))
            if start:
                start.check(rows)
            mention_model = caches.enter_context(training_mentions(rows))
            placement = choose_placement(rows, settings)
            views = settings.views_for(rows.size)
            checkpoints = self._checkpoints(rows, settings).given(tokeniser, views)
            with stopwatch.stage("counting the vocabulary", rows.total):
                vectoriser = checkpoints.stage("vocabulary", lambda: fit_vectoriser(rows, tokeniser, views))
            trained = train_stack(rows, TextSource(vectoriser), settings, placement, checkpoints, stopwatch)
            cascade = None
            if transformer:
                with stopwatch.stage("teaching the transformer", rows.total):
                    trained, cascade = add_cascade(trained, rows, transformer, settings)
            predictor = Predictor(vectoriser, trained.stack, cascade, mention_model.result())
            if start:
                return SentimentStackModel(
                    replace(predictor, start=start.predictor), start.noted_in(trained.record)
                )
            is_plain = isinstance(text_field.dataType, StringType) and not self._extras(settings)
            if is_plain and may_self_train(rows, settings, self.getOrDefault(self.preset)):
                with stopwatch.stage("learning from the unlabelled reviews"):
                    unlabelled = sample_unlabelled(dataset, text, self._roles(dataset).label, rows, settings)
                    return SentimentStackModel(
                        *self_trained_if_better(predictor, trained.record, rows, unlabelled, settings)
                    )
        return SentimentStackModel(predictor, trained.record, stages)

    def _fit_from_start(
        self, dataset: DataFrame, settings: Settings, stopwatch: Stopwatch
    ) -> SentimentStackModel:
        text, path = text_column(dataset, self.getTextCol(), "`startFrom`"), self.getOrDefault(self.startFrom)
        with stopwatch.stage("opening the starting model"):
            saved = SentimentStackModel.load(path)
            start = Start.of(path, saved.fitted, saved.record, saved.stages is not None)
            start = start.shortened(dataset, text, settings)
        roles = self._roles(dataset)
        if dataset.where(roles.label.isNotNull()).limit(MOST_LABELS + 1).count() > MOST_LABELS:
            return self._fit_stack(dataset, settings, stopwatch, start)
        payload = text_payload(dataset, self.getTextCol(), "textCol")
        with (
            stopwatch.stage("learning from few labels"),
            read_rows(dataset, payload, roles, settings.seed) as rows,
        ):
            start.check(rows)
            unlabelled = sample_unlabelled(dataset, text, roles.label, rows, settings)
            predictor, record = start.adapt(rows, unlabelled, settings)
        return SentimentStackModel(predictor, start.noted_in(record))

    def _extras(self, settings: Settings) -> list[str]:
        """What the user has asked for that only the whole stack, trained from labels alone, can give."""
        asked = {
            "outside scores": self.getOrDefault(self.outsideCols),
            "deep.model": settings.deep.model,
            "text.spark_nlp": settings.text.spark_nlp,
            "text.stages": settings.text.stages,
        }
        return [name for name, value in asked.items() if value]

    def _check_teacher_and_start(self, settings: Settings) -> None:
        teacher, start = self.getOrDefault(self.teacher), self.getOrDefault(self.startFrom)
        if teacher and start:
            raise SettingsError(
                "give `teacher` or `startFrom`, not both; start from the taught model afterwards"
            )
        if (teacher or start) and (extras := self._extras(settings)):
            option = "teacher" if teacher else "startFrom"
            raise SettingsError(f"`{option}` cannot be combined with {extras[0]}; leave one out")
        roles = [
            param.name for param in (self.groupCol, self.timeCol, self.keyCol) if self.getOrDefault(param)
        ]
        if teacher and roles:
            raise SettingsError(f"`teacher` reads only the text; leave out `{roles[0]}`")


class Report(str):
    """A whole HTML page. It is a string, and a notebook shows it as the page."""

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles apart from the notebook's.
        return f'<iframe srcdoc="{html.escape(self)}" style="width: 100%; height: 80vh; border: 0"></iframe>'


class SentimentStackModel(StackModel, _SentimentParams):
    """A fitted `SentimentStack`. The `stackspark` command saves and loads the same models.

    `transform` takes a Spark DataFrame, a stream or a pandas DataFrame, and returns the same kind with
    these columns added. They are null for a blank review.

    - `probability` and `rawPrediction` are vectors of probabilities and their logs, in the order of `labels`.
    - `predictedLabel` is the answer, in the labels' own type.
    - `prediction` is a double: the label if the labels are numbers, and otherwise its index.
    - `routed`, for a model with a transformer, says whether that read the review.
    - `expectedStars`, where the classes are ratings, is their mean under `probability`.
    - `labelIndex` and `predictionIndex`, where the input has labels, are indices in `labels`. Give them
      to Spark's evaluators.

    Attributes
    ----------
    labels : list
        The classes.
    leaderboard : pandas.DataFrame
        The validation figures of the stack and of each learner.
    summary : dict
        The figures, settings and versions of the training run.
    metaFrame : pyspark.sql.DataFrame
        The base learners' out-of-fold scores.
    fitted : Predictor
        The same model for use without Spark.

    Examples
    --------
    >>> import pandas as pd
    >>> model.transform(pd.DataFrame({"text": ["Superb, I love it", "Awful"]})).predictedLabel.tolist()
    ['positive', 'negative']
    >>> from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    >>> evaluator = MulticlassClassificationEvaluator(labelCol="labelIndex", predictionCol="predictionIndex")
    >>> evaluator.evaluate(model.transform(reviews)) > 0.9
    True
    """

    fitted: Predictor

    @property
    def has_cascade(self) -> bool:
        return self.fitted.cascade is not None

    def report(self, reviews: AnyFrame | None = None) -> Report:
        """Make the HTML report that `stackspark train` and `stackspark evaluate` write.

        Parameters
        ----------
        reviews : Spark or pandas DataFrame, optional
            Labelled reviews to test the model on. Without them, the report is of the validation rows.

        Returns
        -------
        str
            The page. A notebook displays it, and `Path.write_text` saves it.

        Examples
        --------
        >>> "svm" in model.report()
        True
        """
        return Report(html_report(self, None if reviews is None else self._as_spark(reviews)))

    def refitMeta(self, settings: dict[str, Any] | None = None, outside: DataFrame | None = None) -> Self:
        refitted = super().refitMeta(settings, outside)
        if "teacher" in self.summary:
            refitted.record.summary = as_agreement(refitted.summary)
        return refitted

    def registerFunction(self, name: str, spark: SparkSession | None = None) -> None:
        """Make this model a Spark SQL function, for as long as the session lasts.

        The function takes the text, followed by any outside scores. It returns a struct of `prediction`,
        `confidence` and `probability_<label>` for each class, which are the columns of `stackspark score`.

        Parameters
        ----------
        name : str
            The function's name in SQL.
        spark : SparkSession, optional
            By default, the active session.

        Examples
        --------
        >>> model.registerFunction("sentiment")
        >>> spark.sql("SELECT sentiment('A waste of money').prediction").first()[0]
        'negative'
        """
        if self.stages:
            raise SettingsError(
                "this model tokenises with Spark stages, which SQL cannot call; use `transform`"
            )
        spark = spark or SparkSession.active()
        spark.udf.register(name, self._scorer(spark).udf(for_sql=True))

    def prepare(self, frame: DataFrame, text: Column) -> tuple[DataFrame, Column]:
        """Return `frame` and what the model reads of `text`: its bytes, or the tokens of its Spark stages."""
        if self.stages:
            settings = self.fitted.vectoriser.tokeniser.settings
            return with_tokens(frame, text, self.stages, settings), F.array_compact(TOKENS)
        return frame, text_bytes(text)

    def score(self, frame: DataFrame, review: Column) -> Scored:
        """Score what `prepare` returned. The commands use this to choose their own columns."""
        return self._scorer(frame.sparkSession).score(frame, [review])

    def _scorer(self, spark: SparkSession) -> Scorer:
        predictor = Shared(for_tasks(spark, self.fitted.trimmed))

        def predict(columns: Sequence[pa.Array], outside: dict[str, pa.Array]) -> Prediction:
            return predictor.value.outcome(decode_reviews(columns[0]), outside)

        return Scorer(self.stack, self.has_cascade, predict)

    def _score(self, frame: DataFrame) -> Scored:
        review = review_column(frame, self.getTextCol(), "textCol")
        if self.stages:
            frame, review = self.prepare(frame, column(self.getTextCol()))
        return self.score(frame, review)
