"""`stackspark train`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from stackspark.cli.accounting import print_accounting
from stackspark.cli.output import console, print_json, print_leaderboard
from stackspark.cli.session import spark_session
from stackspark.evaluation.measure import class_column, figures, measure
from stackspark.model.files import check_destination
from stackspark.progress import Stopwatch, log
from stackspark.reviews.dump import Dump, open_dump, shared_texts
from stackspark.reviews.options import ReadOptions
from stackspark.settings.loading import load_settings, parse_assignments, read_settings_file
from stackspark.spark.folders import open_folder
from stackspark.spark.sentiment_stack import SentimentStack, SentimentStackModel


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
) -> None:
    out, stopwatch = console(as_json), Stopwatch()
    with spark_session() as spark, ExitStack() as dumps:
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
        if test_dump:
            with stopwatch.stage("testing"):
                _add_test_figures(model, dump, test_dump)
        summary["seconds"] = stopwatch.seconds | summary["seconds"]
        writer = model.write().overwrite()
        writer.save(path)
    if as_json:
        print_json(summary)
    else:
        _print_results(summary)
    log.info("Saved the model in %s", path)


def _add_test_figures(model: SentimentStackModel, training: Dump, test: Dump) -> None:
    summary, accounting = model.summary, test.accounting()
    totals = measure(
        model.fitted, test.reviews(), class_column(list(accounting.labels), model.labels), accounting.kept
    )
    found = figures(totals, model.stack, "test_")
    summary["stack"] |= found.pop("stack")
    for section, entries in found.items():
        for name, metrics in entries.items():
            summary[section][name] |= metrics
    summary["test_rows"], summary["test_accounting"] = totals["stack"].rows, accounting.to_dict()
    summary["test_texts_in_training"] = shared_texts(training.reviews(), test.reviews())


def _print_results(summary: dict[str, Any]) -> None:
    out = console()
    title = f"Validation, % on {summary['validation_rows']:,} held-out rows; meta learner: {summary['stack']['meta_learner']}"
    out.print()
    print_leaderboard(out, title, summary, "validation_")
    if "test_rows" in summary:
        title = f"Test, % on {summary['test_rows']:,} rows, of which {summary['test_texts_in_training']:,} also occur in training"
        print_leaderboard(out, title, summary, "test_")
