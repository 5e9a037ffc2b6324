"""Test accuracy beside the peers'. Nothing is timed, so one Spark session serves them all."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks import peers
from benchmarks.tables import PRESETS, heading, row, run
from benchmarks.tasks import SHORT_OR_UNSPACED, prepare
from stackspark import SentimentStack
from stackspark.cli.session import spark_session


def _train(name: str, reviews: Path, model: Path, chars: bool) -> peers.Predict:
    if name != "fastText":
        return peers.train(name, reviews, model, chars)
    run(sys.executable, peers.__file__, name, reviews, model)  # in a well-used process it can meet NaN
    return peers.load_fast_text(model)


def compare(data: Path, work: Path, tasks: list[str], rivals: list[str]) -> None:
    heading("test accuracy, %", *PRESETS, *rivals)
    with spark_session() as spark:
        for task in tasks:
            train, test = prepare(task, data, work / task)
            reviews, predictors = pd.read_parquet(test), []
            for preset in PRESETS:
                model = SentimentStack(preset=preset).fit(spark.read.parquet(str(train)))
                model.write().overwrite().save(work / task / preset)
                predictors.append(model.fitted.predict)
            for name in rivals:
                predictors.append(_train(name, train, work / task / name, task in SHORT_OR_UNSPACED))
                spark.catalog.clearCache()
            row(
                task,
                *(
                    f"{100 * (predict(reviews.text.tolist()) == reviews.label).mean():.2f}"
                    for predict in predictors
                ),
            )
