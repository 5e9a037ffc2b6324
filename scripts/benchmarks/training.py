"""The time to train, as a whole process: from its start until the model is saved."""

import sys
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

import stackspark
from benchmarks import peers
from benchmarks.tables import PRESETS, STACKSPARK, heading, row, run, seconds
from benchmarks.tasks import prepare

ONE_LINE_ROWS, ONE_LINE_CHARACTERS = 395_000, 50


def time_imdb(data: Path, work: Path) -> None:
    _time_all(prepare("imdb", data, work / "imdb")[0], work / "imdb", PRESETS, peers.NAMES)


def time_full_dump(corpus: str, data: Path, work: Path) -> None:
    (train, test), folder = prepare(corpus, data, work / corpus), work / corpus
    _time_all(train, folder, PRESETS, ["fastText"])
    reviews = pd.read_parquet(test)
    heading(f"test on {corpus}", "accuracy, %", "average precision of negative, %")
    for preset in PRESETS:
        _print_test_figures(folder / preset, reviews)
    predicted = peers.load_fast_text(folder / "fastText")(reviews.text.tolist())
    row("fastText", f"{100 * (predicted == reviews.label).mean():.2f}", "")


def time_mllib(corpus: str, data: Path, work: Path) -> None:
    (train, test), model = prepare(corpus, data, work / corpus), work / corpus / "mllib"
    heading(f"placement=mllib on {corpus}", "accuracy, %", "average precision of negative, %")
    took = _time_training(train, model, "--set", "placement=mllib")
    _print_test_figures(model, pd.read_parquet(test))
    row("seconds", took, "")


def time_one_liners(data: Path, work: Path) -> None:
    reviews, folder = (
        pd.read_parquet(prepare("films", data, work / "films")[0])[:ONE_LINE_ROWS],
        work / "lines",
    )
    folder.mkdir(exist_ok=True)
    reviews.assign(text=reviews.text.str[:ONE_LINE_CHARACTERS]).to_parquet(folder / "train.parquet")
    _time_all(folder / "train.parquet", folder, ["default"], ["fastText"])


def time_many_classes(data: Path, work: Path) -> None:
    """Each class is a film, which is to be told from its reviews."""
    reviews = pd.read_parquet(data / "films" / "train.parquet", columns=["item", "text"])
    heading("many classes", "seconds")
    for classes, rows in ((30, 3_000), (100, 1_500)):
        films = reviews[reviews["item"].isin(reviews["item"].value_counts().index[:classes])]
        sample = films.groupby("item").sample(rows // classes, random_state=0)
        sample.rename(columns={"item": "label"}).to_parquet(work / "classes.parquet", index=False)
        row(f"{classes} on {rows:,} rows", _time_training(work / "classes.parquet", work / "classes"))


def _time_all(reviews: Path, folder: Path, presets: list[str], rivals: list[str]) -> None:
    heading(f"train on {folder.name}", "seconds")
    for preset in presets:
        row(f"stackspark {preset}", _time_training(reviews, folder / preset, "--preset", preset))
    for name in rivals:
        row(
            name, f"{seconds(partial(run, sys.executable, peers.__file__, name, reviews, folder / name)):.1f}"
        )


def _time_training(reviews: Path, model: Path, *options: str) -> str:
    command = [STACKSPARK, "train", reviews, "--model", model, "--overwrite", *options]
    return f"{seconds(partial(run, *command)):.1f}"


def _print_test_figures(model: Path, reviews: pd.DataFrame) -> None:
    probabilities = stackspark.load(model).predict_proba(reviews.text)
    accuracy = (probabilities.argmax(axis=1) == reviews.label).mean()
    precision = average_precision_score(reviews.label == 0, probabilities[:, 0])
    row(f"stackspark {model.name}", f"{100 * accuracy:.2f}", f"{100 * precision:.1f}")
