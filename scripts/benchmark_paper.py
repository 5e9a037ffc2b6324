"""Time `stackspark paper` against the same procedure in R, each on all of this machine's cores."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def seconds(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run([str(part) for part in command], check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="a Parquet file with the columns text and label")
    parser.add_argument("--size", type=int, default=3_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--r-seeds", type=int, help="fewer for R: a multiple of the cores; its time is scaled up"
    )
    given = parser.parse_args()
    r_seeds = given.r_seeds or given.seeds
    with tempfile.TemporaryDirectory() as folder:
        options = ("--sizes", given.size, "--seeds", given.seeds, "--output", Path(folder, "results"))
        ours = seconds(sys.executable, "-m", "stackspark", "paper", given.reviews, *options)
        print(f"stackspark: {ours:.1f} s for {given.seeds} seeds", flush=True)
        csv = Path(folder, "reviews.csv")
        pd.read_parquet(given.reviews, columns=["text", "label"]).to_csv(csv, index=False)
        theirs = seconds(
            "Rscript", Path(__file__).with_suffix(".R"), csv, given.size, r_seeds, os.cpu_count()
        )
    print(f"R: {theirs:.1f} s for {r_seeds} seeds")
    print(f"Seed for seed, stackspark takes {(ours / given.seeds) / (theirs / r_seeds):.3f} of R's time")


if __name__ == "__main__":
    main()
