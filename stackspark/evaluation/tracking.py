"""Log a training run to MLflow: its settings, metrics and report, and the model as a pyfunc."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import stackspark
from stackspark.errors import OutputError, SetupError, first_line
from stackspark.serving import pyfunc
from stackspark.serving.predictor import Predictor
from stackspark.transformer.packed import PACKAGES


def require_mlflow() -> None:
    if not find_spec("mlflow"):
        raise SetupError(
            "MLflow is not installed; install stackspark with its extra, as in pip install '.[mlflow]'"
        )


def log_run(predictor: Predictor, summary: Mapping[str, Any], report: str | None = None) -> str:
    """Log to the active run, or to a new one, wherever MLflow is set to track. Returns the model's URI."""
    require_mlflow()
    import mlflow

    figures = {name: summary[name] for name in ("stack", "learners", "meta_learners", "seconds")}
    with _active_run():
        mlflow.log_params(dict(_flat(summary["settings"])))
        mlflow.log_metrics({name: it for name, it in _flat(figures) if isinstance(it, int | float)})
        mlflow.log_dict(dict(summary), "training.json")
        if report:
            mlflow.log_text(report, "report.html")
        return _log_model(predictor)


@contextmanager
def _active_run() -> Iterator[None]:
    import mlflow

    try:
        if mlflow.active_run():
            yield
        else:
            with mlflow.start_run():
                yield
    except Exception as error:  # each kind of store raises its own library's errors
        raise OutputError(f"cannot log to MLflow ({first_line(error)}); check MLFLOW_TRACKING_URI") from error


def _log_model(predictor: Predictor) -> str:
    import mlflow
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    inputs: list[Any] = [
        ColSpec("string", pyfunc.TEXT),
        *(ColSpec("double", name) for name in predictor.stack.outside_columns),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module=pyfunc.__name__,
            data_path=pyfunc.save_for_serving(predictor, Path(scratch) / "model"),
            code_paths=stackspark.__path__[:],  # the very code that trained it, without its need for pyspark
            pip_requirements=_requirements(predictor),
            signature=ModelSignature(
                Schema(inputs), params=ParamSchema([ParamSpec("explain", "boolean", False)])
            ),
        )
    return logged.model_uri


def _requirements(predictor: Predictor) -> list[str]:
    names = [*pyfunc.SERVING_PACKAGES, "pandas", "mlflow-skinny"]
    names += ["simplemma"] if predictor.vectoriser.tokeniser.settings.lemmatise else []
    names += ["cloudpickle"] if predictor.stack.pickles else []
    names += PACKAGES if predictor.cascade else []
    versions = {name: version(name).partition("+")[0] for name in names}  # no index has torch's "+cpu"
    for pickled in predictor.stack.pickles:
        versions |= pickled.versions
    return [f"{name}=={it}" for name, it in versions.items()]


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = prefix + re.sub(
            r"[^\w -]", "_", key
        )  # a key may be a user's label, and MLflow allows few symbols
        yield from _flat(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]
