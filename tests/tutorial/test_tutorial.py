"""Run the tutorial's commands, and those of the tutorial that the first release had."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.serving.processes import code_blocks, free_port, offline_environment, process_group

pytestmark = pytest.mark.slow


def run_blocks(page, folder):
    """Return what `predict --explain` printed, and what the server answered."""
    script = "".join(code_blocks(page)).replace("5001", str(free_port()))
    with offline_environment() as environment, (folder / "output").open("w") as output:
        environment.pop("PYSPARK_GATEWAY_PORT", None)
        command = ["bash", "-eo", "pipefail", "-c", script]
        with process_group(command, cwd=folder, env=environment, stdout=output) as shell:
            assert shell.wait(600) == 0
    lines = (folder / "output").read_text().splitlines()
    (explained,) = [json.loads(line) for line in lines if line.startswith('{"text"')]
    (served,) = json.loads(lines[-1])["predictions"]
    return explained, served


def test_the_tutorial_trains_reports_scores_and_serves(shared_data, tmp_path):
    reviews = pd.read_parquet(shared_data / "imdb" / "train.parquet").sample(4_000, random_state=0)
    reviews["label"] = reviews.label.replace({"neg": "negative", "pos": "positive"})
    reviews[1_000:].to_csv(tmp_path / "train.csv", index=False)
    reviews[:1_000].to_csv(tmp_path / "test.csv", index=False)
    explained, served = run_blocks("tutorial.md", tmp_path)
    scores = pd.read_parquet(tmp_path / "films-scores")
    assert len(scores) == 1_000 and (scores.prediction == scores.label).mean() > 0.85
    assert "svm" in (tmp_path / "films-test.html").read_text()
    assert explained["prediction"] == served["prediction"] == "negative"
    assert "forest" in served["explanation"]["learners"]
    assert "wonderful" in min(explained["phrases"], key=lambda phrase: phrase["weight"])["text"]


def test_the_released_tutorial_still_runs(tmp_path):
    explained, served = run_blocks(Path(__file__).with_name("released_tutorial.md"), tmp_path)
    assert explained["prediction"] == served["prediction"] == "negative"
    assert "forest" in explained["learners"]
    assert served["confidence"] == pytest.approx(explained["confidence"])
    against, *_, in_favour = sorted(served["explanation"]["phrases"], key=lambda phrase: phrase["weight"])
    assert "quiet" in against["text"] and "flimsy" in in_favour["text"]
    assert "forest" in (tmp_path / "model/generation-1/report.html").read_text()
    assert [*tmp_path.glob("mlruns/**/report.html")]
