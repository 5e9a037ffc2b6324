import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from stackspark.cli.app import app
from tests.corpus import make_reviews
from tests.explain.stacks import only

# Plainly glowing and labelled otherwise, so that it is among the most confident mistakes.
HOSTILE = (
    "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\"> The lamp was superb. "
    "The tent was well worth it. The sofa was very sturdy. The film was great. The soup was I love it."
)
LABELS = {"negative": "<b>$bad$</b>", "positive": "good 好"}


@pytest.fixture(scope="package")
def command(spark):
    """Run the command line on the tests' own session."""

    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return run


@pytest.fixture(scope="package")
def run(command, tmp_path_factory):
    """One `train` with no test set, and one `evaluate`."""
    folder = tmp_path_factory.mktemp("report")
    reviews = {}
    for name, seed in (("train", 0), ("test", 1)):
        reviews[name] = made = make_reviews(400, seed=seed, noise=0.3, shares=(1, 3))
        made.loc[len(made)] = HOSTILE, "negative"
        made["label"] = made.label.map(LABELS)
        made.to_parquet(folder / f"{name}.parquet")
    changes = only("svm", "nb", "lda") | {"folds": 3, "decision.tune_for": "balanced_accuracy"}
    changes |= {f"meta.learners.{name}.enabled": False for name in ("svm", "rpart", "ctree", "knn", "nnet")}
    settings = [f"--set={key}={str(value).lower()}" for key, value in changes.items()]
    model = folder / "model"
    trained = json.loads(
        command("train", folder / "train.parquet", "--model", model, "--json", "--key=text", *settings)
    )
    evaluated = json.loads(command("evaluate", folder / "test.parquet", "--model", model, "--json"))
    return SimpleNamespace(
        folder=folder,
        model=model,
        settings=settings,
        reviews=reviews,
        hostile=HOSTILE,
        trained=trained,
        evaluated=evaluated,
        pages={"validation": Path(trained["report"]), "test": Path(evaluated["report"])},
    )
