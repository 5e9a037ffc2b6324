"""A saved model as MLflow's pyfunc. MLflow names this module as the loader, so nothing is pickled."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from stackspark.serving import storage
from stackspark.serving.folders import ArrowFolder
from stackspark.serving.predictor import Predictor, load

if TYPE_CHECKING:
    import pandas as pd

TEXT = "text"
# All that `load`, `predict` and `explain` import. docs/serving.md installs the same.
SERVING_PACKAGES = ("numba", "numpy", "pyarrow", "pydantic", "pystemmer", "regex")


class ServedModel:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, model_input: "pd.DataFrame", params: dict[str, Any] | None = None) -> "pd.DataFrame":
        """The columns that `score` adds, from a column `text` and any outside scores."""
        import pandas as pd

        predictor, texts = self._predictor, model_input[TEXT]
        outside = {name: model_input[name] for name in predictor.stack.outside_columns}
        probabilities, decision = predictor.predict_proba(texts, outside), predictor.stack.decision
        columns = {
            "prediction": predictor.answers(probabilities),
            "confidence": probabilities[range(len(texts)), decision.best(probabilities)],
            **{f"probability_{label}": probabilities[:, at] for at, label in enumerate(predictor.labels)},
        }
        if predictor.cascade:
            columns["routed"] = predictor.routed(texts, outside)
        if (params or {}).get("explain"):
            columns["explanation"] = [it and it.to_dict() for it in predictor.explain(texts, outside)]
        frame = pd.DataFrame(columns, model_input.index, dtype=object)
        return frame.where(frame.notna(), None)  # NaN is not JSON


def save_for_serving(predictor: Predictor, path: Path) -> str:
    """Write only what `load` reads: no meta rows, and nothing for Spark ML. Returns the folder."""
    storage.save(ArrowFolder(path), {"fitted": predictor, "needs_spark": False}, {})
    return str(path)


def _load_pyfunc(path: str) -> ServedModel:
    predictor = load(path)
    # MLflow's copy of the code has no compiled kernels, and the first request should not wait for them.
    predictor.explain("Warm up", {name: [0.0] for name in predictor.stack.outside_columns})
    return ServedModel(predictor)
