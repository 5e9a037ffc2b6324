"""`stackspark evaluate`."""

from stackspark.cli.options import Reading
from stackspark.cli.output import console, print_json, print_leaderboard
from stackspark.cli.session import spark_session
from stackspark.evaluation.measure import class_column, figures, measure
from stackspark.reviews.dump import open_dump
from stackspark.reviews.options import CLASS_COUNTS
from stackspark.spark.sentiment_stack import SentimentStackModel


def run(inputs: list[str], reading: Reading, path: str, trust_pickle: bool, as_json: bool) -> None:
    with spark_session() as spark:
        model = SentimentStackModel.read().trustPickle(trust_pickle).load(path)
        # Stars are read into as many classes as the model has, unless the user says otherwise.
        options = reading.options(classes=min((n for n in CLASS_COUNTS if n >= len(model.labels)), default=2))
        with open_dump(spark, inputs, options) as dump:
            accounting = dump.accounting()
            y = class_column(list(accounting.labels), model.labels)
            totals = measure(model.fitted, dump.reviews(), y, accounting.kept)
    board, outcomes = figures(totals, model.stack), totals["stack"]
    if as_json:
        counts = {"rows": outcomes.rows, "labels": model.labels, "confusion": outcomes.confusion.tolist()}
        print_json({**board.pop("stack"), **counts, **board, "accounting": accounting.to_dict()})
    else:
        print_leaderboard(console(), f"% on {outcomes.rows:,} rows, of {accounting.read:,} read", board)
