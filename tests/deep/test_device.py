"""Which device a task would use. The worker only claims to have a GPU, so nothing runs on it."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

JOB = """
import sys, numpy as np
from pyspark.sql import SparkSession
from stackspark.spark.runtime.tasks import run_in_tasks
from stackspark.spark.runtime.shipping import ship
from stackspark.transformer.packed import Transformer

settings = {f"spark.{role}.resource.gpu.amount": 1 for role in ("worker", "executor", "task")}
settings |= {"spark.worker.resource.gpu.discoveryScript": sys.argv[1], "spark.ui.enabled": "false"}
spark = SparkSession.builder.master("local-cluster[1,1,1024]").config(map=settings).getOrCreate()
shipped = ship(spark, Transformer("", "", "0", np.frombuffer(b"weights", np.uint8), 32, "", False))
print(*run_in_tasks(spark, 1, [0], lambda *_: [shipped.device(), shipped.open_archive().read().decode()]))
spark.stop()
"""


def test_a_task_uses_the_gpu_that_spark_assigns(tmp_path):
    script = tmp_path / "gpus.sh"
    script.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["3"]}'\n""")
    script.chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_")}
    environment |= {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", JOB, script], env=environment, text=True, timeout=600
    )
    assert printed == "cuda:3 weights\n"
