"""The portable tests on Spark 3.5 and on Spark Connect, with a model passed each way."""

import socket
import subprocess
import sys

import numpy as np
import pytest

import stackspark
from stackspark import SentimentStack, SentimentStackModel
from tests.cluster.conftest import ROOT
from tests.spark.test_portable import NEW, probabilities

pytestmark = pytest.mark.slow

OLDEST_SPARK = "3.5.10"
PORTABLE_TESTS = [
    ROOT / "tests/spark/test_portable.py",
    ROOT / "tests/deep/test_cascade.py::test_spark_and_a_loaded_model_agree",
]


@pytest.fixture
def run_portable_tests(spark, start, dump, tmp_path):
    model = SentimentStack().fit(spark.read.parquet(str(dump)))
    model.save(str(tmp_path / "to_here"))
    np.save(tmp_path / "to_here.npy", model.fitted.predict_proba(NEW.text))

    def run(**environment):
        tests = [sys.executable, "-m", "pytest", "-q", "--slow", "-p", "no:cacheprovider", *PORTABLE_TESTS]
        done = start(*tests, environment={"STACKSPARK_EXCHANGE": str(tmp_path), **environment}).finish()
        assert "skipped" not in done.stdout
        returned = SentimentStackModel.load(str(tmp_path / "from_here"))
        expected = np.load(tmp_path / "from_here.npy")
        assert probabilities(returned.transform(spark.createDataFrame(NEW))) == pytest.approx(
            expected, abs=1e-9
        )
        return returned.summary["versions"]["spark"]

    return run


def test_spark_3_5(run_portable_tests, start, dump, tmp_path):
    packages = ROOT / ".cache" / f"pyspark-{OLDEST_SPARK}"
    install = [
        "uv",
        "pip",
        "install",
        "--quiet",
        "--no-config",
        "--python",
        sys.executable,
        "--target",
        packages,
    ]
    subprocess.run([*install, f"pyspark=={OLDEST_SPARK}"], check=True)
    environment = {"PYTHONPATH": str(packages), "SPARK_HOME": str(packages / "pyspark")}
    assert run_portable_tests(**environment) == OLDEST_SPARK
    start(
        "stackspark", "train", dump, "--test", dump, "--model", tmp_path / "model", environment=environment
    ).finish()
    assert stackspark.load(tmp_path / "model").predict("The tent was superb, great") == ["positive"]


def test_spark_connect(run_portable_tests, start, spark, dump, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = [f"spark.connect.grpc.binding.port={port}", "spark.connect.grpc.binding.address=127.0.0.1"]
    settings += ["spark.ui.enabled=false", "spark.sql.shuffle.partitions=4"]
    server = start(
        *("spark-submit", "--master", "local[2]", "--driver-memory", "3g"),
        *(part for setting in settings for part in ("--conf", setting)),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
        environment={"PYSPARK_PYTHON": sys.executable},
    )
    server.wait_until(lambda: "Spark Connect server started" in server.stderr)
    remote = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}
    assert run_portable_tests(**remote) == spark.version
    model = ["--model", tmp_path / "model"]
    start("stackspark", "train", dump, *model, environment=remote).finish()
    scoring = start(
        "stackspark", "score", dump, *model, "--output", tmp_path / "out", environment=remote
    ).finish()
    assert "Scored 1,500 of 1,500" in scoring.stdout
