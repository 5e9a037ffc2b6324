"""Make a dump of any size from a small one. It serves for time and memory only, never for accuracy.

    python scripts/make_large_dump.py SOURCE.parquet ROWS OUTPUT_DIR

Each review is the first half of one source review and the second half of another with the same label,
around a rare made-up word, so that the vocabulary keeps growing as a real dump's does.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROWS_PER_FILE = 25_000
LETTERS = str.maketrans("0123456789", "ghijklmnop")


def make_large_dump(source: Path, rows: int, output: Path, seed: int = 0) -> None:
    reviews = pd.read_parquet(source)
    if "label" not in reviews:
        reviews = reviews[reviews.stars != 3]
        reviews = reviews.assign(label=np.where(reviews.stars > 3, "positive", "negative"))
    cuts = [max(text.rfind(" ", 0, len(text) // 2), 0) for text in reviews.text]
    heads = [text[:cut] for text, cut in zip(reviews.text, cuts, strict=True)]
    tails = [text[cut:] for text, cut in zip(reviews.text, cuts, strict=True)]
    labels, random = reviews.label.to_numpy(), np.random.default_rng(seed)
    output.mkdir(parents=True, exist_ok=True)
    for start in range(0, rows, ROWS_PER_FILE):
        first = random.integers(len(labels), size=min(ROWS_PER_FILE, rows - start))
        second = np.empty_like(first)
        for label, members in reviews.groupby("label").indices.items():
            wanted = labels[first] == label
            second[wanted] = random.choice(members, wanted.sum())
        words = (f"zq{number:x}".translate(LETTERS) for number in random.zipf(1.05, len(first)))
        texts = [f"{heads[a]} {word}{tails[b]}" for a, word, b in zip(first, words, second, strict=True)]
        part = pd.DataFrame({"text": texts, "label": labels[first]})
        part.to_parquet(output / f"part-{start // ROWS_PER_FILE:05}.parquet", row_group_size=5_000)


if __name__ == "__main__":
    make_large_dump(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
