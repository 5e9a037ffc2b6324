"""`stackspark train`: read the reviews once, fit the stack, measure it, and save it with its report."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from stackspark.cli.accounting import print_accounting
from stackspark.cli.output import (
    console,
    print_json,
    print_leaderboard,
    print_suspects,
    warn_if_no_better_than_guessing,
)
from stackspark.ensemble.meta_table import KEY
from stackspark.errors import OutputError, SettingsError
from stackspark.evaluation import tracking
from stackspark.evaluation.measure import (
    Overlap,
    Totals,
    class_column,
    figures,
    measure,
    shared_texts,
    validation_totals,
)
from stackspark.evaluation.page import without_quotations
from stackspark.evaluation.report import describe_model, learners_used, render_report
from stackspark.evaluation.report.destination import training_destinations, write_report
from stackspark.evaluation.suspects import write_suspects
from stackspark.progress import log
from stackspark.reviews.accounting import Accounting
from stackspark.reviews.dump import Dump, open_dump
from stackspark.reviews.options import ReadOptions
from stackspark.serving import storage
from stackspark.serving.folders import Location
from stackspark.settings import Settings
from stackspark.spark.runtime.attempts import claim, is_claimed
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.runtime.tasks import driver_threads
from stackspark.spark.sentiment_stack import SentimentStack, SentimentStackModel
from stackspark.spark.training.few_labels import MOST_LABELS
from stackspark.transformer.packed import require_extra


@dataclass(frozen=True)
class TrainRequest:
    """The command's arguments. `params` are those of SentimentStack that name columns and folders."""

    inputs: list[str]
    test: str | None
    options: ReadOptions
    model: str
    preset: str
    settings: Settings
    params: dict[str, Any]
    overwrite: bool
    as_json: bool
    to_mlflow: bool


def run(spark: SparkSession, request: TrainRequest) -> None:
    estimator = SentimentStack(
        preset=request.preset, settings=request.settings.model_dump(mode="json"), **request.params
    )
    malformed_output = request.options.malformed_output or Location.parse(request.model).beside("-malformed")
    options = replace(request.options, malformed_output=malformed_output)
    _check_request(spark, request, malformed_output)
    destinations, stopwatch = training_destinations(spark, request.model), Stopwatch()
    with ExitStack() as dumps:
        with stopwatch.stage("checking the input"):
            training = dumps.enter_context(_open_training(spark, request, options))
            accounting = training.accounting(detailed=True)
            if request.test:
                test_options = replace(options, split="test", malformed_output=None)
                test: Dump | None = open_dump(spark, [request.test], test_options, cache=True)
            else:
                test = training.test_part()
            if test:  # a test file that cannot be used is better refused now than after training
                dumps.enter_context(test)
                test_labels = test.accounting().labels
                if not (
                    request.params["teacher"] or request.params["startFrom"]
                ):  # they bring their own classes
                    class_column(test_labels, list(accounting.labels))
        print_accounting(console(request.as_json), accounting)

        model, reviews = _fit(estimator, training)
        summary = model.summary
        summary |= {"preset": request.preset, "accounting": _for_summary(accounting)}
        summary["stack"]["learners_used"] = learners_used(model)
        stopwatch.seconds |= summary["seconds"]
        summary["seconds"] = stopwatch.seconds
        writer = model.write()
        writer.overwrite()
        try:
            with driver_threads(spark, 1) as thread:
                suspects = thread.submit(write_suspects, model, reviews, request.model)
                totals, page = _measure_and_report(model, reviews, test, stopwatch)
                writer.with_report(without_quotations(page))
                with stopwatch.stage("listing the suspect labels"):
                    summary["suspects"] = suspects.result()
        finally:  # hours of training are not lost to a failure in testing or reporting
            claim(spark, request.model)
            writer.save(request.model)
            log.info("Saved the model in %s", request.model)
    summary["report"] = write_report(page, destinations) or f"{writer.written_to}/{storage.REPORT}"
    try:
        if request.to_mlflow:
            summary["mlflow_model"] = tracking.log_run(model.fitted, summary, page)
    finally:
        if request.as_json:
            print_json(summary)
        else:
            _print_results(model)
    if test or "teacher" not in summary:
        warn_if_no_better_than_guessing(totals["stack"], model.labels)


def _open_training(spark: SparkSession, request: TrainRequest, options: ReadOptions) -> Dump:
    if not request.params["teacher"]:
        return open_dump(spark, request.inputs, options, cache=True)
    log.info("The teacher supplies the labels, so any in the input are not read")
    # The teacher's sample holds no copies in any case.
    return open_dump(spark, request.inputs, replace(options, drop_duplicates=False), labelled=False)


def _fit(estimator: SentimentStack, training: Dump) -> tuple[SentimentStackModel, DataFrame]:
    """Return the model, and the reviews whose labels it learnt from."""
    if estimator.getOrDefault(estimator.teacher):
        texts = training.records.select(training.text.alias("text"))
        model = estimator.fit(texts)
        keys = F.broadcast(model.metaFrame.select(KEY))
        return model, texts.join(keys, F.xxhash64("text") == F.col(KEY), "left_semi")
    reviews = everything = training.reviews()
    if training.accounting().kept <= MOST_LABELS and (unlabelled := training.unlabelled()) is not None:
        everything = reviews.unionByName(unlabelled, allowMissingColumns=True)
    return estimator.fit(everything), reviews


def _check_request(spark: SparkSession, request: TrainRequest, malformed_output: str) -> None:
    """Refuse now whatever would otherwise fail after the long work."""
    if request.to_mlflow:
        if request.settings.text.spark_nlp or request.settings.text.stages:
            raise SettingsError(
                "--mlflow logs a model that needs no Spark; unset text.spark_nlp and text.stages"
            )
        tracking.require_mlflow()
    if request.settings.deep.model or request.params["teacher"]:
        require_extra()
    for option, path in (("--malformed-output", malformed_output), ("--work-dir", request.params["workDir"])):
        if path and Location.parse(path).is_within(Location.parse(request.model)):
            raise OutputError(f"{option} {path} lies in the model's folder; choose a place outside it")
    may_replace = request.overwrite or is_claimed(spark, request.model)
    storage.check_destination(open_folder(spark, request.model), may_replace)


def _for_summary(accounting: Accounting) -> dict[str, Any]:
    """A label column may hold stray pieces of reviews, which are left out and must not reach the model."""
    mapping = {
        value: label
        for value, label in accounting.label_mapping.items()
        if label is not None or re.fullmatch(r"[-+\d.,/ ]{0,8}", value)
    }
    return accounting.to_dict() | {"label_mapping": mapping}


def _measure_and_report(
    model: SentimentStackModel, reviews: DataFrame, test: Dump | None, stopwatch: Stopwatch
) -> tuple[Totals, str]:
    """Measure the model on the test rows if there are any, and otherwise on the validation rows."""
    if test is None:
        with stopwatch.stage("writing the report"):
            totals = validation_totals(model, reviews)
            return totals, render_report(model, totals, is_test=False)
    summary, accounting = model.summary, test.accounting()
    with stopwatch.stage("testing", accounting.kept):
        y = class_column(accounting.labels, model.labels)
        totals = measure(model, test.reviews(), y, accounting.kept, with_overlap=False)
        overlap = Overlap(shared_texts(reviews, test.reviews()), is_exact=True)
    board = figures(totals, model.stack, "test_")
    summary["stack"] |= board.pop("stack")
    for section, entries in board.items():
        for name, metrics in entries.items():
            summary[section][name] |= metrics
    summary["test_rows"], summary["test_accounting"] = totals["stack"].rows, _for_summary(accounting)
    summary["test_texts_in_training"] = overlap.rows
    with stopwatch.stage("writing the report"):
        return totals, render_report(model, totals, True, summary["test_accounting"], overlap)


def _print_results(model: SentimentStackModel) -> None:
    summary, classes = model.summary, len(model.labels)
    rows, meta_learner = summary["validation_rows"], summary["stack"]["meta_learner"]
    print()
    title = f"Validation, % on {rows:,} held-out rows; meta learner: {meta_learner}"
    print_leaderboard(title, summary, classes, "validation_")
    if "test_rows" in summary:
        rows, shared = summary["test_rows"], summary["test_texts_in_training"]
        title = f"Test, % on {rows:,} rows, of which {shared:,} also occur in training"
        print_leaderboard(title, summary, classes, "test_")
    print(f"The model is {describe_model(model)}.")
    if "start_from" in summary:
        print(f"It also holds the model that it started from, {summary['start_from']['model']}.")
    if unlabelled := summary.get("few_labels", {}).get("unlabelled_rows"):
        print(f"It also learnt from {unlabelled:,} reviews that had no label.")
    print(f"Report: {summary['report']}")
    print_suspects(summary)
    if "mlflow_model" in summary:
        print(f"MLflow model: {summary['mlflow_model']}")
