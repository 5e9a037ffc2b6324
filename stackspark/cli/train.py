"""`stackspark train`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from stackspark.cli.accounting import print_accounting
from stackspark.cli.output import console, print_json, print_leaderboard
from stackspark.cli.session import Needs, spark_session
from stackspark.errors import SettingsError
from stackspark.evaluation import report, tracking
from stackspark.evaluation.measure import Totals, class_column, figures, measure
from stackspark.evaluation.report.validation import validation_totals
from stackspark.progress import log
from stackspark.reviews.dump import Dump, open_dump
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.texts import shared_texts
from stackspark.serving.storage import check_destination
from stackspark.settings.loading import load_settings, parse_assignments, read_settings_file
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.runtime.stopwatch import Stopwatch
from stackspark.spark.stages.sentiment_stack import SentimentStack, SentimentStackModel
from stackspark.transformer.packed import require_extra

_REPORT = "report.html"


def make_estimator(
    preset: str, config: Path | None, assignments: list[str], params: dict[str, Any]
) -> SentimentStack:
    settings = load_settings(
        preset, read_settings_file(config) if config else {}, parse_assignments(assignments)
    )
    return SentimentStack(preset=preset, settings=settings.model_dump(mode="json"), **params)


def run(
    estimator: SentimentStack,
    inputs: list[str],
    test: str | None,
    options: ReadOptions,
    path: str,
    overwrite: bool,
    as_json: bool,
    to_mlflow: bool,
) -> None:
    settings = estimator.resolve_settings()
    text = settings.text
    if to_mlflow and (text.spark_nlp or text.stages):
        raise SettingsError("--mlflow logs a model that needs no Spark; unset text.spark_nlp and text.stages")
    if to_mlflow:
        tracking.require_mlflow()
    if settings.deep.model:
        require_extra()
    report.preload()
    out, stopwatch = console(as_json), Stopwatch()
    with spark_session(Needs(inputs, "training", text.spark_nlp)) as spark, ExitStack() as dumps:
        check_destination(open_folder(spark, path), overwrite)
        with stopwatch.stage("checking the input"):
            dump = dumps.enter_context(open_dump(spark, inputs, options))
            test_dump = test and dumps.enter_context(
                open_dump(spark, [test], replace(options, malformed_output=None))
            )
            accounting = dump.accounting(detailed=True)
            if test_dump:  # a test file that cannot be used is better refused now than after training
                class_column(list(test_dump.accounting().labels), list(accounting.labels))
        print_accounting(out, accounting)
        model = estimator.fit(dump.reviews())
        summary = model.summary
        summary |= {"preset": estimator.getOrDefault("preset"), "accounting": accounting.to_dict()}
        stopwatch.seconds |= summary["seconds"]
        summary["seconds"] = stopwatch.seconds
        writer = model.write()
        writer.overwrite()
        try:
            page = _judge(model, dump, test_dump or None, stopwatch)
            writer.with_report(page)
        finally:  # hours of training are not lost to a failure in testing or reporting
            writer.save(path)
            log.info("Saved the model in %s", path)
    summary["report"] = f"{writer.written_to}/{_REPORT}"
    try:
        if to_mlflow:
            summary["mlflow_model"] = tracking.log_run(model.fitted, summary, page)
    finally:
        (print_json if as_json else _print_results)(summary)


def _judge(model: SentimentStackModel, training: Dump, test: Dump | None, stopwatch: Stopwatch) -> str:
    """The report: on the test rows if there are any, else on the validation rows."""
    from stackspark.evaluation.report.contents import render_report

    summary, accounts = model.summary, {"Training": model.summary["accounting"]}
    if test:
        with stopwatch.stage("testing"):
            totals = _add_test_figures(model, training, test)
        accounts["Test"] = summary["test_accounting"] | {"in_training": summary["test_texts_in_training"]}
    with stopwatch.stage("writing the report"):
        if not test:
            totals = validation_totals(model, training.reviews())
        return render_report(model, totals, accounts, is_test=bool(test))


def _add_test_figures(model: SentimentStackModel, training: Dump, test: Dump) -> Totals:
    summary, accounting = model.summary, test.accounting()
    totals = measure(
        model, test.reviews(), class_column(list(accounting.labels), model.labels), accounting.kept
    )
    found = figures(totals, model.stack, "test_")
    summary["stack"] |= found.pop("stack")
    for section, entries in found.items():
        for name, metrics in entries.items():
            summary[section][name] |= metrics
    summary["test_rows"], summary["test_accounting"] = totals["stack"].rows, accounting.to_dict()
    summary["test_texts_in_training"] = shared_texts(training.reviews(), test.reviews())
    return totals


def _print_results(summary: dict[str, Any]) -> None:
    out = console()
    rows, meta_learner = summary["validation_rows"], summary["stack"]["meta_learner"]
    title = f"Validation, % on {rows:,} held-out rows; meta learner: {meta_learner}"
    out.print()
    print_leaderboard(out, title, summary, "validation_")
    if "test_rows" in summary:
        rows, shared = summary["test_rows"], summary["test_texts_in_training"]
        title = f"Test, % on {rows:,} rows, of which {shared:,} also occur in training"
        print_leaderboard(out, title, summary, "test_")
    print(f"Report: {summary['report']}")
    if "mlflow_model" in summary:
        print(f"MLflow model: {summary['mlflow_model']}")
