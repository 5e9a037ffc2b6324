"""The commands and their arguments.

Their work is imported lazily, so that --help is quick and Java can start during the imports.
"""

import atexit
import gc
import logging
import os
import sys
import warnings
from typing import Annotated

from typer import Argument, Option, Typer

from stackspark.cli import interruption
from stackspark.cli.options import (
    AsJson,
    Assignments,
    Config,
    Inputs,
    ModelFolder,
    ModelFolders,
    Overwrite,
    Preset,
    Reading,
    TrustPickle,
    reads_reviews,
    with_flags,
)
from stackspark.errors import StackSparkError
from stackspark.progress import log
lazy from stackspark.cli import environment
lazy from stackspark.cli import evaluate as evaluate_command
lazy from stackspark.cli import inspect as inspect_command
lazy from stackspark.cli import paper as paper_command
lazy from stackspark.cli import predict as predict_command
lazy from stackspark.cli import score as score_command
lazy from stackspark.cli import suggest as suggest_command
lazy from stackspark.cli import summarise as summarise_command
lazy from stackspark.cli import train as train_command
lazy from stackspark.cli.local_settings import Needs
lazy from stackspark.cli.session import (
    is_session_offered,
    needs_spark_nlp_jar,
    separate_standard_error,
    spark_session,
)
lazy from stackspark.settings.loading import load_settings, parse_assignments, read_settings_file

app = Typer(
    help="Sentiment classification for whole review dumps, on Apache Spark.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
@reads_reviews
def train(
    inputs: Inputs,
    model: ModelFolder,
    reading: Reading,
    test: Annotated[
        str | None, Option(metavar="INPUT", help="Labelled reviews for the test figures.")
    ] = None,
    teacher: Annotated[
        str | None,
        Option(metavar="NAME", help="With no labels: default, or a Hugging Face classifier, supplies them."),
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="MODEL", help="Build on a saved model: for few labels, or new reviews.")
    ] = None,
    preset: Preset = "default",
    config: Config = None,
    assignments: Assignments = None,
    group: Annotated[str | None, Option(metavar="COL", help="Rows with one value share a fold.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Make folds and hold-out by time.")] = None,
    key: Annotated[str | None, Option(metavar="COL", help="The row key of the meta DataFrame.")] = None,
    outside: Annotated[
        list[str] | None, Option(metavar="COL", help="Outside scores for the meta level.")
    ] = None,
    work_dir: Annotated[
        str | None, Option(metavar="DIR", help="Keep stages here, and resume from them.")
    ] = None,
    mlflow: Annotated[bool, Option("--mlflow", help="Log the run and the model to MLflow.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train the stack, print its leaderboard, and save it with a report."""
    log.info("Starting Spark ...")
    from_file = read_settings_file(config) if config else {}
    settings = load_settings(preset, from_file, parse_assignments(assignments or []))
    options = reading.options(split="train")
    params = {"groupCol": group, "timeCol": time, "keyCol": key, "outsideCols": outside, "workDir": work_dir}
    params |= {"teacher": teacher, "startFrom": start_from}
    kinds = {settings.placement, *(learner.kind for learner in settings.base_learners.values())}
    needs = Needs(
        [*inputs, test] if test else inputs,
        "training",
        settings.text.spark_nlp,
        fits_in_java="mllib" in kinds,
        module="stackspark.cli.train",
    )
    with spark_session(needs) as spark:
        request = train_command.TrainRequest(
            inputs, test, options, model, preset, settings, params, overwrite, as_json, mlflow
        )
        train_command.run(spark, request)


@app.command()
@reads_reviews
def suggest(
    inputs: Inputs,
    output: Annotated[str, Option(metavar="FILE", help="The CSV file to write, with an empty label column.")],
    reading: Reading,
    model: Annotated[
        str | None, Option(metavar="DIR", help="Prefer the reviews that this model is unsure of.")
    ] = None,
    rows: Annotated[int, Option(metavar="N", help="How many reviews to choose.")] = 200,
    overwrite: Overwrite = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Choose the reviews that are most worth labelling."""
    with spark_session(Needs(inputs, module="stackspark.cli.suggest")) as spark:
        options = reading.options(split="train")
        suggest_command.run(
            spark, inputs, options, model, output, rows, overwrite=overwrite, trust_pickle=trust_pickle
        )


@app.command()
@reads_reviews
def score(
    inputs: Inputs,
    model: ModelFolder,
    output: Annotated[str, Option(metavar="DIR", help="Where to write every row, with its answer.")],
    reading: Reading,
    output_format: Annotated[
        str, Option(metavar="NAME", help="parquet, jsonl, csv, delta, table or delta-table.")
    ] = "parquet",
    explain: Annotated[bool, Option("--explain", help="Add a column that says why.")] = False,
    stream: Annotated[bool, Option("--stream", help="Follow a folder, scoring each new file once.")] = False,
    checkpoint: Annotated[
        str | None, Option(metavar="DIR", help="A stream's progress [OUTPUT/_checkpoint].")
    ] = None,
    once: Annotated[bool, Option("--once", help="End the stream when it has caught up.")] = False,
    overwrite: Overwrite = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Add a prediction and probabilities to every row."""
    options, spark_nlp = reading.options(), needs_spark_nlp_jar(model)
    needs = Needs(inputs, "scoring", spark_nlp, output_format=output_format, module="stackspark.cli.score")
    with spark_session(needs) as spark:
        request = score_command.ScoreRequest(
            inputs, options, model, trust_pickle, output, output_format, explain
        )
        if stream or checkpoint or once:
            score_command.follow(spark, request, checkpoint, once)
        else:
            score_command.run(spark, request, overwrite)


@app.command()
@reads_reviews
def evaluate(
    inputs: Inputs,
    models: ModelFolders,
    reading: Reading,
    report: Annotated[
        str | None, Option(metavar="FILE", help="The HTML report [a new file in MODEL-reports/].")
    ] = None,
    as_json: AsJson = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Measure a model on labelled reviews, or compare two, and write a report."""
    needs = Needs(inputs, "scoring", any(map(needs_spark_nlp_jar, models)), module="stackspark.cli.evaluate")
    with spark_session(needs) as spark:
        evaluate_command.run(
            spark, inputs, reading, models, trust_pickle=trust_pickle, as_json=as_json, report=report
        )


@app.command()
@reads_reviews
def summarise(
    inputs: Inputs,
    model: ModelFolder,
    output: Annotated[str, Option(metavar="DIR", help="Where to write the page and its tables.")],
    reading: Reading,
    by: Annotated[str | None, Option(metavar="COL", help="Compare its values, such as products.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Dates, for trends and changes.")] = None,
    every: Annotated[str, Option(metavar="PERIOD", help="month, quarter or year.")] = "month",
    topics: Annotated[
        str | None, Option(metavar="FILE", help="A TOML file of topics [found in the reviews].")
    ] = None,
    negative: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A class that is bad, if its name does not say so.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Show what is getting worse, since when, and what people complain about."""
    needs = Needs(inputs, "summarising", needs_spark_nlp_jar(model), module="stackspark.cli.summarise")
    with spark_session(needs) as spark:
        question = {"by": by, "time": time, "every": every, "topics": topics, "negative": negative}
        request = summarise_command.SummariseRequest(
            inputs, reading.options(), model, trust_pickle, output, question
        )
        summarise_command.run(spark, request, overwrite, as_json)


@app.command()
@reads_reviews
def inspect(inputs: Inputs, reading: Reading, as_json: AsJson = False) -> None:
    """Show what a dump holds, and what training would leave out."""
    inspect_command.run(inputs, reading.options(), as_json)


@app.command()
def predict(
    model: ModelFolder,
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="Or lines on standard input.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show why: in colour, or as JSON if piped.")] = False,
    trust_pickle: TrustPickle = False,
) -> None:
    """Classify reviews without Spark."""
    predict_command.run(texts, model, explain, trust_pickle)


@app.command()
@reads_reviews
def paper(
    inputs: Inputs,
    output: Annotated[str, Option(metavar="DIR", help="Where to write the page and its tables.")],
    reading: Reading,
    sizes: Annotated[str, Option(metavar="N,N", help="The rows in a sample.")] = "3000,10000",
    seeds: Annotated[int, Option(metavar="N", help="How many samples of each size.")] = 10,
    studies: Annotated[bool, Option("--studies", help="Add preset default, and the open questions.")] = False,
    assignments: Assignments = None,
    resume: Annotated[bool, Option("--resume", help="Reuse the runs that OUTPUT already holds.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Repeat the paper's experiment. Each INPUT is one data set."""
    plan = paper_command.Plan.of(sizes, seeds, assignments or [], studies)
    paper_command.run(inputs, reading.options(), plan, output, overwrite, resume)


@app.command()
def doctor() -> None:
    """Check Java, Spark, Python and our dependencies, on the driver and the workers."""
    print(f"ok  {environment.summarise('driver', environment.check_driver())}")
    if not is_session_offered():
        print(f"ok  Java {environment.check_java()}")
    with spark_session(check=False) as spark:
        print(f"ok  Spark {environment.check_spark(spark)}")
        for worker in environment.check_workers(spark):
            print(f"ok  {environment.summarise('worker', worker)}")


class _WithFlags(logging.Formatter):
    """The library's messages name Python's arguments, and a command's should name its options."""

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record))


def _skip_last_collection() -> None:
    """On exit, Python would spend half a second searching our libraries for garbage."""
    if "torch" not in sys.modules:  # its extensions complain of whatever is left
        gc.freeze()


def main(command: str | None = None) -> None:
    """Run the command line, or one `command` with the process's arguments."""
    # Spark says this even of functions that see only Arrow, as all of ours do.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that tasks need
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        separate_standard_error()
    atexit.register(_skip_last_collection)
    log.handlers = [logging.StreamHandler()]
    log.handlers[0].setFormatter(_WithFlags())
    log.setLevel(logging.INFO)
    try:
        with interruption.ending_quietly():
            app([command, *sys.argv[1:]] if command else None, prog_name="stackspark")
    except (StackSparkError, OSError) as error:
        if os.environ.get("STACKSPARK_DEBUG"):
            raise
        sys.exit(f"error: {with_flags(str(error))}")
