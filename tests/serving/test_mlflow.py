"""Real MLflow, always in a process of its own, with an environment that reaches only loopback."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.serving.processes import free_port, offline_environment, process_group

pytestmark = pytest.mark.slow

SUMMARY = {
    "settings": {"seed": 3, "decision": {"class_weights": {"<1 star>": 2}}},
    "stack": {"meta_learner": "logistic", "test_accuracy": 0.5, "test_auc": None, "test_rare_class": 1},
    "learners": {"svm": {"engine": "tasks", "rows": 400}},
    "meta_learners": {},
    "seconds": {"reading the reviews": 1.5},
}
REPORT = '<p>figures</p><h2 id="phrases">Phrases</h2><blockquote>private</blockquote><h2 id="run">Data</h2>'
LOG = """
import json, sys, mlflow, stackspark
from stackspark.evaluation.tracking import log_run
uri = log_run(stackspark.load(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3])
run = mlflow.last_active_run()
print(json.dumps({
    "uri": uri, "status": run.info.status, "params": run.data.params, "metrics": run.data.metrics,
    "rare_class": run.data.tags["stack.test_rare_class"],
    "report": mlflow.artifacts.load_text(f"{run.info.artifact_uri}/report.html"),
    "folder": mlflow.artifacts.download_artifacts(uri, dst_path="downloaded"),
}))
"""


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    with offline_environment() as environment:
        yield {
            "env": environment | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
            "cwd": tmp_path_factory.mktemp("mlflow"),
        }


@pytest.fixture(scope="module")
def logged(folder, options):
    output = subprocess.check_output(
        [sys.executable, "-c", LOG, folder, json.dumps(SUMMARY), REPORT], **options
    )
    return json.loads(output.splitlines()[-1])


def test_a_run_has_its_settings_metrics_and_report(logged):
    assert (logged["status"], logged["rare_class"]) == ("FINISHED", "1")
    assert "figures" in logged["report"] and "private" not in logged["report"]
    assert logged["params"] == {"seed": "3", "decision.class_weights._1 star_": "2"}
    assert logged["metrics"] == {
        "stack.test_accuracy": 0.5,
        "learners.svm.rows": 400,
        "seconds.reading the reviews": 1.5,
    }


def test_the_logged_model_needs_no_pickle_and_no_pyspark(logged, options):
    folder = Path(options["cwd"], logged["folder"])
    assert not [*folder.rglob("*.pkl")]
    assert "pyspark" not in (folder / "requirements.txt").read_text()


def test_mlflow_serves_the_predictors_answers(logged, options, model, texts):
    port = free_port()
    serve = [
        "mlflow",
        "models",
        "serve",
        "-m",
        logged["uri"],
        "--env-manager=local",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    request = {"dataframe_records": [{"text": text} for text in [*texts, ""]], "params": {"explain": True}}
    post = ["curl", "-sS", "--fail-with-body", "--retry", "90", "--retry-delay", "1", "--retry-connrefused"]
    post += [
        f"http://127.0.0.1:{port}/invocations",
        "-H",
        "Content-Type: application/json",
        "-d",
        json.dumps(request),
    ]
    with process_group(serve, **options):
        output = subprocess.check_output(post, **options)
    *answers, blank = json.loads(output, parse_constant=pytest.fail)["predictions"]
    assert set(blank.values()) == {None}
    assert [answer["prediction"] for answer in answers] == model.predict(texts)
    probabilities = [[answer[f"probability_{label}"] for label in model.labels] for answer in answers]
    np.testing.assert_allclose(probabilities, model.predict_proba(texts), atol=1e-6)
    assert answers[0]["explanation"]["phrases"][0]["text"] == model.explain(texts[0])[0].phrases[0].text
