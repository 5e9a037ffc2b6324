"""`stackspark doctor`."""

import os

from stackspark.cli.environment import check_driver, check_java, check_spark, check_workers
from stackspark.cli.session import spark_session


def run() -> None:
    _show("driver", check_driver())
    if "SPARK_REMOTE" not in os.environ:
        print(f"ok  Java {check_java()}")
    with spark_session(check=False) as spark:
        print(f"ok  Spark {check_spark(spark)}")
        for worker in check_workers(spark):
            _show("worker", worker)


def _show(role: str, found: dict[str, str]) -> None:
    versions = ", ".join(f"{name} {it}" for name, it in found.items() if name not in ("host", "executable"))
    print(f"ok  {role} on {found['host']}: {versions}")
