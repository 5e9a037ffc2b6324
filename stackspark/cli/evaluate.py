"""`stackspark evaluate`."""

from typing import Any

from stackspark.cli.options import Reading
from stackspark.cli.output import console, print_json, print_leaderboard
from stackspark.cli.session import Needs, needs_spark_nlp_jar, spark_session
from stackspark.errors import OutputError
from stackspark.evaluation import report
from stackspark.evaluation.measure import Totals, class_column, figures, measure
from stackspark.evaluation.report.destination import choose_destination
from stackspark.progress import log
from stackspark.reviews.dump import open_dump
from stackspark.reviews.options import CLASS_COUNTS
from stackspark.spark.stages.sentiment_stack import SentimentStackModel


def run(
    inputs: list[str], reading: Reading, path: str, trust_pickle: bool, as_json: bool, report_path: str | None
) -> None:
    report.preload()
    with spark_session(Needs(inputs, "scoring", needs_spark_nlp_jar(path))) as spark:
        model = SentimentStackModel.read().trustPickle(trust_pickle).load(path)
        destination = choose_destination(spark, report_path, path)
        # Stars are read into as many classes as the model has, unless the user says otherwise.
        options = reading.options(classes=min((n for n in CLASS_COUNTS if n >= len(model.labels)), default=2))
        with open_dump(spark, inputs, options) as dump:
            accounting = dump.accounting()
            y = class_column(list(accounting.labels), model.labels)
            totals = measure(model, dump.reviews(), y, accounting.kept)
        written = None
        try:
            destination.write(_render(model, totals, accounting.to_dict()))
            written = destination.path
        except OutputError as error:
            if report_path:
                raise
            log.warning("warning: %s", error)  # a model may well be read-only
        finally:
            _print_results(model, totals, accounting.to_dict(), written, as_json)


def _render(model: SentimentStackModel, totals: Totals, accounting: dict[str, Any]) -> str:
    from stackspark.evaluation.report.contents import render_report

    training = {"Training": model.summary["accounting"]} if "accounting" in model.summary else {}
    return render_report(model, totals, training | {"Test": accounting}, is_test=True)


def _print_results(
    model: SentimentStackModel, totals: Totals, accounting: dict[str, Any], written: str | None, as_json: bool
) -> None:
    board, outcomes = figures(totals, model.stack), totals["stack"]
    if as_json:
        counts = {"rows": outcomes.rows, "labels": model.labels, "confusion": outcomes.confusion.tolist()}
        print_json({**board.pop("stack"), **counts, **board, "accounting": accounting, "report": written})
    else:
        print_leaderboard(console(), f"% on {outcomes.rows:,} rows, of {accounting['read']:,} read", board)
        if written:
            print(f"Report: {written}")
