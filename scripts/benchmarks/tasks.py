"""The data sets, cut so that every system gets the same rows."""

from pathlib import Path

import pandas as pd

CORPORA = ["imdb", "amazon", "yelp"]
LARGE_CORPORA = ["films", "games"]
SHORT_OR_UNSPACED = ["sentences", "chinese"]  # scikit-learn's expert adds character n-grams for these
TASKS = [
    *CORPORA,
    *(f"{corpus}-3000" for corpus in CORPORA),
    *(f"{corpus}-{classes}" for corpus in ("amazon", "yelp") for classes in (3, 5)),
    *SHORT_OR_UNSPACED,
]


def prepare(task: str, data: Path, folder: Path) -> tuple[Path, Path]:
    """Train and test files with the columns text and label, an integer from 0."""
    corpus, _, variant = task.partition("-")
    if corpus in CORPORA + LARGE_CORPORA:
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
        (part.sample(3_000, random_state=0) if is_sampled else part).to_parquet(
            path, index=False, row_group_size=20_000
        )
    return paths
