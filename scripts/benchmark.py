"""stackspark beside its peers, on the same files and cores. Prints the tables of docs/benchmarks.md.

    uv run --group benchmark scripts/benchmark.py DATA_DIR WORK_DIR SECTION...

A section is a task of TASKS, or one of: text, predict, score. The last two use the models that the task
`imdb` left in WORK_DIR.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from make_large_dump import make_large_dump
from peers import for_fasttext
from threadpoolctl import threadpool_limits

PRESETS = ["default", "fast"]
PEERS = ["scikit-learn SVM", "scikit-learn stack", "fastText", "MLlib linear", "MLlib stack"]
CORPORA = ["imdb", "amazon", "yelp"]
TASKS = [
    *CORPORA,
    *(f"{it}-3000" for it in CORPORA),
    "amazon-3",
    "amazon-5",
    "yelp-3",
    "yelp-5",
    "sentences",
    "chinese",
    "million",
]
SCORED_ROWS = 500_000
STACKSPARK = Path(sys.executable).with_name("stackspark")


def prepare(task: str, data: Path, folder: Path) -> tuple[Path, Path]:
    """Train and test files with the columns text and label, an integer from 0."""
    corpus, _, variant = ("imdb" if task == "million" else task).partition("-")
    if corpus in CORPORA:
        parts = [pd.read_parquet(data / corpus / f"{name}.parquet") for name in ("train", "test")]
    else:
        if corpus == "chinese":
            whole = pd.read_parquet(data / "zh_hotels" / "all.parquet")
        else:
            whole = pd.read_csv(
                data / "dumps" / "imdb_labelled.txt", sep="\t", names=["text", "label"], quoting=3
            )
        whole = whole[whole.text.str.strip() != ""].drop_duplicates("text").sample(frac=1, random_state=0)
        parts = [whole[len(whole) // 5 :], whole[: len(whole) // 5]]
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "train.parquet", folder / "test.parquet"
    for part, path in zip(parts, paths, strict=True):
        if "stars" in part:
            classes = {"3": {1: 0, 2: 0, 3: 1, 4: 2, 5: 2}, "5": {stars: stars - 1 for stars in range(1, 6)}}
            part = part.assign(label=part.stars.map(classes.get(variant, {1: 0, 2: 0, 4: 1, 5: 1}))).dropna()
        part = part[["text"]].assign(label=part.label.factorize(sort=True)[0])
        is_sampled = variant == "3000" and path == paths[0]
        (part.sample(3_000, random_state=0) if is_sampled else part).to_parquet(path, index=False)
    if task != "million":
        return paths
    make_large_dump(paths[0], 1_000_000, folder / "large")
    return folder / "large", paths[1]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def heading(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def train_all(task: str, data: Path, work: Path) -> None:
    folder = work / task
    train, test = prepare(task, data, folder)
    heading(task, "test accuracy, %", "training, whole process, s")
    for preset in PRESETS:
        model = ["--model", folder / preset]
        took = seconds(partial(run, STACKSPARK, "train", train, *model, "--preset", preset, "--overwrite"))
        accuracy = json.loads(run(STACKSPARK, "evaluate", test, *model, "--json"))["accuracy"]
        row(f"stackspark {preset}", f"{100 * accuracy:.2f}", f"{took:.1f}")
    for peer in ["fastText", "MLlib stack"] if task == "million" else PEERS:
        command = [sys.executable, Path(__file__).with_name("peers.py"), peer, train, test, folder / peer]
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, *["--chars"] * (task in ("sentences", "chinese"))], stdout=subprocess.PIPE, text=True
        ) as process:
            next(process.stdout)
            took = time.perf_counter() - started
            row(peer, f"{100 * float(next(process.stdout)):.2f}", f"{took:.1f}")


def time_text(data: Path, work: Path) -> None:
    from sklearn.feature_extraction.text import HashingVectorizer

    from stackspark.settings import load_settings
    from stackspark.text.vectoriser import Tokeniser, Vectoriser, chunks
    from stackspark.text.vocabulary import HashedTerms

    tokeniser = Tokeniser(load_settings("default", {"text.words.ngrams": [1, 2]}).text)
    ours, theirs = (
        Vectoriser(tokeniser, {"words": HashedTerms(2**20)}),
        HashingVectorizer(ngram_range=(1, 2), norm=None),
    )
    ours.views(["warm up"])
    heading("hashed word 1-2-grams, one core", "stackspark, MB/s", "HashingVectorizer, MB/s")
    for corpus in CORPORA:
        texts = pd.read_parquet(data / corpus / "test.parquet").text.tolist()
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        took = seconds(lambda texts=texts: sum(len(ours.views(texts[it]).counts) for it in chunks(texts)))
        row(corpus, f"{megabytes / took:.0f}", f"{megabytes / seconds(partial(theirs.transform, texts)):.1f}")


def time_predict(data: Path, work: Path) -> None:
    import fasttext

    import stackspark

    texts, short = pd.read_parquet(work / "imdb" / "test.parquet").text.tolist(), "Not worth the money."
    peer = fasttext.load_model(str(work / "imdb" / "fastText" / "model.bin"))
    predictors = {f"stackspark {it}": stackspark.load(work / "imdb" / it).predict for it in PRESETS}
    predictors["fastText"] = lambda reviews: peer.predict(list(map(for_fasttext, reviews)))
    heading("predict, one core", "IMDB reviews a second", "one short review, median ms")
    for name, predict in predictors.items():
        latency = statistics.median(seconds(partial(predict, [short])) for _ in range(1_000))
        row(name, f"{len(texts) / seconds(partial(predict, texts)):,.0f}", f"{1_000 * latency:.2f}")
    heading("cold process", "median s")
    for arguments in (["--help"], ["predict", "--model", work / "imdb" / "default", short]):
        row(
            f"stackspark {arguments[0]}",
            f"{statistics.median(seconds(partial(run, STACKSPARK, *arguments)) for _ in range(5)):.2f}",
        )


def time_score(data: Path, work: Path) -> None:
    from pyspark.ml import PipelineModel
    from pyspark.sql import functions as F

    from stackspark import SentimentStackModel
    from stackspark.cli.session import spark_session

    models, dump = work / "imdb", work / "to-score"
    if not dump.exists():
        make_large_dump(models / "test.parquet", SCORED_ROWS, dump)
    with spark_session() as spark:
        nothing = F.pandas_udf(lambda texts: pd.Series(0.0, texts.index), "double")
        transforms = {
            "a pandas UDF that does nothing": lambda it: it.withColumns(
                {"prediction": nothing("text"), "probability": F.lit(0)}
            )
        }
        transforms |= {
            f"stackspark {it}": SentimentStackModel.load(str(models / it)).transform for it in PRESETS
        }
        transforms |= {it: PipelineModel.load(str(models / it)).transform for it in PEERS[3:]}
        heading(f"score {SCORED_ROWS:,} reviews, Parquet to Parquet", "reviews a second")
        for name, transform in transforms.items():
            for source in (models / "test.parquet", dump):  # the first is to warm up
                scored = transform(spark.read.parquet(str(source))).select(
                    "text", "label", "prediction", "probability"
                )
                took = seconds(partial(scored.write.parquet, str(work / "scores"), "overwrite"))
            row(name, f"{SCORED_ROWS / took:,.0f}")


def main(data: Path, work: Path, sections: list[str]) -> None:
    known = {"text": time_text, "predict": time_predict, "score": time_score}
    known |= {task: partial(train_all, task) for task in TASKS}
    if not sections or set(sections) - set(known):
        sys.exit(f"error: name sections from: {' '.join(known)}")
    with threadpool_limits(1):
        for section in sections:
            known[section](data, work)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:])
