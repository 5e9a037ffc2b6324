"""The HTML report on a model. Only `contents` and `charts` import the plotting library."""

from importlib import import_module
from threading import Thread


def preload() -> None:
    """Import `contents`, which is slow, while this process would only be waiting for Spark."""
    Thread(target=import_module, args=["stackspark.evaluation.report.contents"]).start()
