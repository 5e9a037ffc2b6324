"""`stackspark score`."""

import json
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from stackspark.cli.session import Needs, needs_spark_nlp_jar, spark_session
from stackspark.ensemble.decision import UNSURE_LABEL
from stackspark.errors import OutputError, SettingsError
from stackspark.progress import log
from stackspark.reviews.dump import open_dump
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.output import check_output, score_columns, write_scores
from stackspark.reviews.stream import open_stream
from stackspark.serving.predictor import Predictor
from stackspark.spark.runtime.columns import column, decode_reviews, number_column, text_bytes
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.runtime.shipping import for_tasks, spread_for
from stackspark.spark.runtime.tasks import collect_results
from stackspark.spark.stages.sentiment_stack import SentimentStackModel

_FAMILIARITY_SAMPLE = 1_000
_UNFAMILIAR = 0.5
_EXPLANATION = (
    "learners map<string, double>, phrases array<struct<text string, start int, end int, weight double>>"
)


@dataclass(frozen=True)
class ScoreRequest:
    inputs: list[str]
    options: ReadOptions
    model: str
    trust_pickle: bool
    output: str
    output_format: str
    explain: bool

    def load_model(self) -> SentimentStackModel:
        return SentimentStackModel.read().trustPickle(self.trust_pickle).load(self.model)

    def check_output(self, spark: SparkSession, overwrite: bool) -> None:
        needed = [*self.inputs, self.model]
        check_output(spark, self.output, needed, format=self.output_format, overwrite=overwrite)


def run(job: ScoreRequest, overwrite: bool) -> None:
    with spark_session(Needs(job.inputs, "scoring", needs_spark_nlp_jar(job.model))) as spark:
        model = job.load_model()
        job.check_output(spark, overwrite)
        with open_dump(spark, job.inputs, job.options, labelled=False) as dump:
            accounting = dump.accounting()
            _warn_if_unfamiliar(model, *model.prepare(dump.records.limit(_FAMILIARITY_SAMPLE), dump.text))
            records = spread_for(model.fitted, dump.records, accounting.read)
            scored, prediction = _with_answers(job, model, records, dump.text)
            answers = [*model.labels, *[UNSURE_LABEL] * bool(model.stack.decision.unsure_below)]
            counters = [
                F.count(F.when(prediction.cast("string") == F.lit(it).cast("string"), 1)) for it in answers
            ]
            counts = Observation()
            observed = scored.observe(counts, *(it.alias(f"n{at}") for at, it in enumerate(counters)))
            write_scores(observed, job.output, format=job.output_format, overwrite=overwrite)
            totals = [counts.get[f"n{at}"] for at in range(len(answers))]
    shares = (
        f"{answer} {n:,} ({n / max(sum(totals), 1):.1%})" for answer, n in zip(answers, totals, strict=True)
    )
    malformed = accounting.left_out["malformed"]
    print(f"Scored {sum(totals):,} of {accounting.read:,} records into {job.output}: {', '.join(shares)}")
    print(f"{accounting.read - malformed - sum(totals):,} had no text, and {malformed:,} were malformed")
    if accounting.malformed_output:
        print(f"The malformed records are in {accounting.malformed_output}")


def follow(job: ScoreRequest, checkpoint: str | None, once: bool) -> None:
    """Spark's file sink logs each batch that it commits, so a review is scored once across restarts."""
    if len(job.inputs) > 1 or job.output_format not in ("parquet", "jsonl"):
        raise SettingsError("--stream follows one folder, and writes parquet or jsonl")
    with spark_session(Needs(spark_nlp=needs_spark_nlp_jar(job.model))) as spark:
        model, checkpoint = job.load_model(), checkpoint or f"{job.output}/_checkpoint"
        job.check_output(spark, overwrite=True)
        # A new stream would hide earlier files from Spark's readers, or skip batches that it took for done.
        if open_folder(spark, job.output).files() and not open_folder(spark, f"{checkpoint}/offsets").files():
            raise OutputError(
                f"{job.output} has files from another run; give its --checkpoint, or a new --output"
            )
        scored, _ = _with_answers(job, model, *open_stream(spark, job.inputs[0], job.options))
        sink = "json" if job.output_format == "jsonl" else job.output_format
        writer = scored.writeStream.format(sink).options(
            checkpointLocation=checkpoint, ignoreNullFields=False
        )
        query = (writer.trigger(availableNow=True) if once else writer).start(job.output)
        log.info("Following %s", job.inputs[0])
        query.awaitTermination()


def _with_answers(
    job: ScoreRequest, model: SentimentStackModel, records: DataFrame, text: Column
) -> tuple[DataFrame, Column]:
    names, scored = score_columns(records.columns, model.labels), model.score(*model.prepare(records, text))
    added = {names.prediction: scored.label, names.confidence: scored.confidence}
    added |= dict(zip(names.probabilities, scored.probabilities, strict=True))
    if model.has_cascade:
        added[names.routed] = scored.routed
    if job.explain and model.stages:
        raise SettingsError(
            "--explain needs the built-in tokeniser, and this model has Spark stages; leave it out"
        )
    if job.explain:
        added[names.explanation] = _explanation(for_tasks(records.sparkSession, model.fitted), records, text)
    return scored.with_columns(added), column(names.prediction)


def _explanation(predictor: Predictor, records: DataFrame, text: Column) -> Column:
    """It travels as JSON, since what pandas UDFs can nest differs between Spark's versions."""
    outside = predictor.stack.outside_columns

    @F.pandas_udf("string")  # type: ignore[call-overload]
    def explain(*columns: pd.Series) -> pd.Series:
        texts = [it or "" for it in decode_reviews(columns[0].tolist())]
        found = predictor.explain(texts, dict(zip(outside, columns[1:], strict=True)))
        return pd.Series([it and json.dumps(it.to_dict()) for it in found], dtype=object)

    scores = [number_column(records, name, "the input's outside score") for name in outside]
    return F.from_json(explain(text_bytes(text), *scores), _EXPLANATION)


def _warn_if_unfamiliar(model: SentimentStackModel, sample: DataFrame, review: Column) -> None:
    vectoriser = model.fitted.vectoriser
    (familiarity,) = collect_results(
        sample.select(review.alias("review")).coalesce(1),
        lambda batches: [
            vectoriser.familiarity(decode_reviews([it for batch in batches for it in batch[0].to_pylist()]))
        ],
    )
    if familiarity < _UNFAMILIAR:
        log.warning(
            "warning: these reviews look unlike the training data: the model knows %.0f%% as many of their "
            "phrases. Check their language and the text column.",
            100 * familiarity,
        )
