"""Tokens from other Spark stages, in place of our tokeniser: Spark NLP's, or the user's own."""

import pkgutil
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import pyspark
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from stackspark.errors import SettingsError, SetupError, first_line
from stackspark.progress import log
from stackspark.settings.text import TextSettings
from stackspark.spark.training.vocabulary import stop_words
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS, TAG

TOKENS = "_stackspark_tokens"

_ROW = "_stackspark_row"


def spark_nlp_coordinate() -> str:
    """The Maven coordinate of the jar that suits this Spark and the installed Python package."""
    if not find_spec("sparknlp"):
        raise SetupError("text.spark_nlp needs the package spark-nlp; install stackspark's extra `spark-nlp`")
    scala = "2.12" if pyspark.__version__.startswith("3.") else "2.13"
    return f"com.johnsnowlabs.nlp:spark-nlp_{scala}:{version('spark-nlp')}"


def require_spark_nlp() -> None:
    coordinate = spark_nlp_coordinate()
    from sparknlp.base import DocumentAssembler

    try:
        DocumentAssembler()
    except (TypeError, AttributeError, AssertionError):  # what Py4J raises when there is no such class
        raise SetupError(
            f"Spark NLP's jar is missing; start classic Spark with --packages {coordinate}"
        ) from None


def fit_token_stages(frame: DataFrame, text: Column, settings: TextSettings) -> PipelineModel | None:
    """Stages that read the column `text`, and add `tokens`."""
    if settings.spark_nlp:
        require_spark_nlp()
    if not (settings.stages or settings.spark_nlp):
        return None
    stages = _own_stages(settings.stages) if settings.stages else _spark_nlp_stages(settings)
    log.info("Spark stages make the tokens, so this model will need Spark to score")
    texts = frame.select(_readable(text))
    fitted = Pipeline(stages=stages).fit(texts)
    if ("tokens", "array<string>") not in fitted.transform(texts).dtypes:
        raise SettingsError(f"the stages of {settings.stages} must add an array of strings named `tokens`")
    return fitted


def remaining_steps(settings: TextSettings) -> TextSettings:
    """What is left for our vectoriser to do to the stages' tokens."""
    done: dict[str, Any] = {"stages": "", "spark_nlp": False}
    if settings.spark_nlp and not settings.stages:
        done |= {"stop_words": "keep", "stem": settings.stem and not _stems(settings)}
    return settings.model_copy(update=done)


def with_tokens(frame: DataFrame, text: Column, stages: PipelineModel) -> DataFrame:
    """`frame` and TOKENS. Its columns travel in a struct, so that no stage's column can clash with one."""
    tokenised = stages.transform(frame.select(F.struct("*").alias(_ROW), _readable(text)))
    # A review whose words were all dropped is not a blank one.
    tokens = F.when(F.size("tokens") > 0, F.col("tokens")).otherwise(F.array(F.lit("")))
    return tokenised.select(f"{_ROW}.*", F.when(F.col("text").rlike(r"(?U)\S"), tokens).alias(TOKENS))


def _readable(text: Column) -> Column:
    return F.substring(F.coalesce(text, F.lit("")), 1, MAX_REVIEW_CHARACTERS).alias("text")


def _own_stages(name: str) -> list[Any]:
    try:
        make = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(
            f"cannot find text.stages={name} ({first_line(error)}); give module:function, on PYTHONPATH"
        ) from None
    return list(make())


def _stems(settings: TextSettings) -> bool:
    """Spark NLP stems English alone. Lemmas come first, and are ours: its lemmatiser needs a download."""
    return settings.stem and settings.language == "english" and not settings.lemmatise


def _spark_nlp_stages(settings: TextSettings) -> list[Any]:
    from sparknlp.annotator import Normalizer, Stemmer, StopWordsCleaner, Tokenizer
    from sparknlp.base import DocumentAssembler, Finisher

    without_tags = f"SELECT *, regexp_replace(text, r'{TAG}', ' ') AS plain FROM __THIS__"
    kept = "".join(rf"\x{{{ord(mark):x}}}" for mark in f"'{settings.punctuation}")
    annotators = [
        Tokenizer(),
        Normalizer().setLowercase(settings.lowercase).setCleanupPatterns([rf"[^\pL\pN{kept}]"]),
        *([StopWordsCleaner().setStopWords(stop_words(settings))] if settings.stop_words != "keep" else []),
        *([Stemmer()] if _stems(settings) else []),
    ]
    for step, annotator in enumerate(annotators):
        annotator.setInputCols([f"step{step}"]).setOutputCol(f"step{step + 1}")
    return [
        SQLTransformer(statement=without_tags),
        DocumentAssembler().setInputCol("plain").setOutputCol("step0"),
        *annotators,
        Finisher().setInputCols([f"step{len(annotators)}"]).setOutputCols(["tokens"]),
    ]
