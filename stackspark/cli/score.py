"""`stackspark score`: add a model's answers to every row, in one pass or as a stream."""

import json
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from stackspark.cli.accounting import skipped_line
from stackspark.ensemble.decision import UNSURE_LABEL
from stackspark.errors import OutputError, SettingsError
from stackspark.progress import log
from stackspark.reviews.accounting import Accounting
from stackspark.reviews.dump import open_dump
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.output import TABLE_FORMATS, check_apart, check_output, write_scores
from stackspark.reviews.output.tables import require_lasting_catalog
from stackspark.reviews.stream import open_stream
from stackspark.serving.folders import Location
from stackspark.serving.outputs import PREDICTION
from stackspark.serving.predictor import Predictor
from stackspark.spark.runtime.columns import column, outside_score, text_bytes
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.runtime.shipping import for_tasks, spread_for
from stackspark.spark.runtime.stopwatch import showing_progress
from stackspark.spark.runtime.tasks import Shared
from stackspark.spark.runtime.udfs import arrow_udf
from stackspark.spark.sentiment_stack import SentimentStackModel
from stackspark.text.vectoriser import decode_reviews

# The familiarity check reads the openings of the first reviews in each of the first partitions.
_SAMPLED_PARTITIONS, _SAMPLED_ROWS, _SAMPLED_CHARACTERS, _SAMPLED_TOKENS = 8, 250, 1_000, 200
_UNFAMILIAR = 0.5
_SECONDS_BETWEEN_CHECKS = 2
_EXPLANATION = (
    "learners map<string, double>, phrases array<struct<text string, start int, end int, weight double>>"
)


@dataclass(frozen=True)
class ScoreRequest:
    """The arguments that a batch job and a stream share."""

    inputs: list[str]
    options: ReadOptions
    model: str
    trust_pickle: bool
    output: str
    output_format: str
    explain: bool

    def load_model(self) -> SentimentStackModel:
        model = SentimentStackModel.read().trustPickle(self.trust_pickle).load(self.model)
        if self.explain and model.stages:
            raise SettingsError(
                "--explain needs the built-in tokeniser, and this model has Spark stages; leave it out"
            )
        return model


def run(spark: SparkSession, request: ScoreRequest, overwrite: bool) -> None:
    """The job that writes the scores also counts the records and answers, and samples the reviews."""
    model, output, output_format = request.load_model(), request.output, request.output_format
    if output_format in TABLE_FORMATS:
        require_lasting_catalog(spark, output)
    check_output(spark, output, [*request.inputs, request.model], format=output_format, overwrite=overwrite)
    malformed_output = request.options.malformed_output or Location.parse(output).beside("-malformed")
    if Location.parse(malformed_output).is_within(Location.parse(output)):
        raise OutputError(
            f"--malformed-output {malformed_output} lies in the output; choose a place outside it"
        )
    options = replace(request.options, malformed_output=malformed_output)
    answers = [*model.labels, *([UNSURE_LABEL] if model.stack.decision.unsure_below else [])]
    with open_dump(spark, request.inputs, options, labelled=False) as dump, showing_progress(0):
        if model.has_cascade:
            # A transformer's tasks are sized by rows, and it is so slow that counting them is free.
            records = spread_for(model.fitted, dump.records, dump.accounting().read)
        else:
            records = dump.counted_records()
        sample, counts = Observation(), Observation()
        scored, prediction = _with_answers(model, records, dump.text, request.explain, sample)
        counters = [
            F.count_if(prediction.cast("string") == F.lit(answer).cast("string")) for answer in answers
        ]
        counted = scored.observe(counts, *(count.alias(f"n{index}") for index, count in enumerate(counters)))
        write_scores(counted, output, format=output_format, overwrite=overwrite, check=dump.accounting)
        totals = counts.get
        _print_results(
            {answer: totals[f"n{index}"] for index, answer in enumerate(answers)}, dump.accounting(), output
        )
    _warn_if_unfamiliar(model.fitted, json.loads(sample.get["reviews"]))


def follow(spark: SparkSession, request: ScoreRequest, checkpoint: str | None, once: bool) -> None:
    """Spark's file sink logs each batch that it commits, so a review is scored once across restarts."""
    if len(request.inputs) > 1 or request.output_format not in ("parquet", "jsonl"):
        raise SettingsError("--stream follows one folder, and writes parquet or jsonl")
    model, output = request.load_model(), str(Location.parse(request.output))
    checkpoint = str(Location.parse(checkpoint or f"{output}/_checkpoint"))
    check_apart(spark, output, [*request.inputs, request.model])
    folder = open_folder(spark, output)
    # A new stream would hide earlier files from Spark's readers, or skip batches that it took for done.
    if folder.files() and not open_folder(spark, f"{checkpoint}/offsets").files():
        raise OutputError(f"{output} has files from another run; give its --checkpoint, or a new --output")
    records, text = open_stream(spark, request.inputs[0], request.options)
    malformed = [name for name in records.columns if name.startswith("malformed_record")][-1]
    records = records.observe("records", F.count(column(malformed)).alias("malformed"))
    scored, _ = _with_answers(model, records, text, request.explain)
    sink = "json" if request.output_format == "jsonl" else request.output_format
    writer = scored.writeStream.format(sink).options(checkpointLocation=checkpoint, ignoreNullFields=False)
    query = (writer.trigger(availableNow=True) if once else writer).start(output)
    log.info("Following %s", request.inputs[0])
    last_reported, has_ended = -1, False
    while not has_ended:
        has_ended = bool(query.awaitTermination(_SECONDS_BETWEEN_CHECKS))
        for batch in query.recentProgress:
            if batch["batchId"] > last_reported and (
                counts := batch.get("observedMetrics", {}).get("records")
            ):
                last_reported = batch["batchId"]
                if rows := counts["malformed"]:
                    log.warning(
                        "warning: %s records could not be read; see the column %s", f"{rows:,}", malformed
                    )


def _with_answers(
    model: SentimentStackModel,
    records: DataFrame,
    text: Column,
    explain: bool,
    sample: Observation | None = None,
) -> tuple[DataFrame, Column]:
    """Return the records with the model's outputs added, and the column of predictions among those."""
    prepared, review = model.prepare(records, text)
    if sample:
        prepared = _sampling(prepared, review, bool(model.stages), sample)
    scored = model.score(prepared, review)
    outputs = dict(scored.outputs)
    if explain:
        outputs["explanation"] = _explanation(for_tasks(records.sparkSession, model.fitted), records, text)
    names = dict(zip(outputs, unused_names(outputs, taken=records.columns), strict=True))
    return scored.with_columns({names[name]: outputs[name] for name in outputs}), column(names[PREDICTION])


def _sampling(frame: DataFrame, review: Column, is_tokens: bool, sample: Observation) -> DataFrame:
    """The same rows. The job that reads them leaves a few reviews in `sample`, as JSON."""
    # The id's upper bits hold the partition, and its lower 33 the row's place in that.
    row_id = "_stackspark_row_id"
    is_early = F.expr(f"{row_id} < {_SAMPLED_PARTITIONS << 33}L and {row_id} % {1 << 33}L < {_SAMPLED_ROWS}")
    if is_tokens:
        opening = F.slice(review, 1, _SAMPLED_TOKENS)
    else:
        opening = F.substring(review.cast("string"), 1, _SAMPLED_CHARACTERS)
    reviews = F.to_json(F.collect_list(F.when(is_early, opening))).alias("reviews")
    return frame.withColumn(row_id, F.monotonically_increasing_id()).observe(sample, reviews).drop(row_id)


def _explanation(predictor: Predictor, records: DataFrame, text: Column) -> Column:
    """Explanations travel as JSON, since what a UDF can nest differs between Spark's versions."""
    outside, shared = predictor.stack.outside_columns, Shared(predictor)

    @arrow_udf("string")
    def explain(*columns: pa.Array) -> pa.Array:
        texts = [text or "" for text in decode_reviews(columns[0])]
        found = shared.value.explain(texts, dict(zip(outside, columns[1:], strict=True)))
        return pa.array([why and json.dumps(why.to_dict()) for why in found], pa.string())

    scores = [outside_score(records, name) for name in outside]
    return F.from_json(explain(text_bytes(text), *scores), _EXPLANATION)


def _print_results(answers: dict[object, int], accounting: Accounting, output: str) -> None:
    scored, malformed = sum(answers.values()), accounting.left_out["malformed"]
    shares = (f"{answer} {rows:,} ({rows / max(scored, 1):.1%})" for answer, rows in answers.items())
    print(f"Scored {scored:,} of {accounting.read:,} records into {output}: {', '.join(shares)}")
    print(f"{accounting.read - malformed - scored:,} had no text, and {malformed:,} were malformed")
    if skipped := skipped_line(accounting):
        print(f"Skipped: {skipped}")
    if accounting.malformed_output:
        print(f"The malformed records are in {accounting.malformed_output}")


def _warn_if_unfamiliar(predictor: Predictor, sample: list[str] | list[list[str]]) -> None:
    if sample and (familiarity := predictor.vectoriser.familiarity(sample)) < _UNFAMILIAR:
        log.warning(
            "warning: these reviews look unlike the training data: the model knows %.0f%% as many of their "
            "phrases. Check their language and the text column.",
            100 * familiarity,
        )
