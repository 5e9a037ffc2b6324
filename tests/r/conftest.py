import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGES = {"tm", "rpart", "e1071", "MASS", "class", "partykit"}


def rscript(*arguments):
    done = subprocess.run(["Rscript", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def run_r():
    """Runs a script of this folder, and gives what it printed."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed; see docs/paper.md")
    if missing := PACKAGES - set(rscript("-e", "cat(.packages(all.available = TRUE))").split()):
        pytest.skip(f"R lacks the packages {', '.join(sorted(missing))}; see docs/paper.md")
    return lambda script, *arguments: rscript(Path(__file__).with_name(script), *arguments)
