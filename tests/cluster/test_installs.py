"""Installed copies, used from outside the checkout."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.cluster.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_scores(source, start, dump, tmp_path):
    package = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True)
    start("uv", "pip", "install", "--compile-bytecode", "--python", tmp_path / "env", package).finish()
    command, model = tmp_path / "env/bin/stackspark", ["--model", tmp_path / "model"]
    start(command, "train", dump, *model, "--preset", "classic", "--set", "placement=tasks").finish()
    start(command, "score", dump, *model, "--output", tmp_path / "scores").finish()
    scored = pd.read_parquet(tmp_path / "scores")
    assert (scored.prediction == scored.label).mean() > 0.8
