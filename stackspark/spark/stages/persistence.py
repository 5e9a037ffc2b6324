"""Spark ML's `write()` and `load()` for our models, on top of our own crash-safe files."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any, Self

from pyspark.ml import Model, PipelineModel
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter

from stackspark.errors import ModelError
from stackspark.serving import storage
from stackspark.serving.folders import ArrowFolder
from stackspark.settings.learners import described
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.stages.token_stages import require_spark_nlp
from stackspark.spark.training.fit import TrainingRecord

SUMMARY, META_ROWS, STAGES = "training.json", "meta.parquet", "stages"


class SavedModel(Model, MLWritable, MLReadable):
    """A fitted stage: something storable, its params, and perhaps a training record and token stages."""

    def __init__(
        self, fitted: Any, record: TrainingRecord | None = None, stages: PipelineModel | None = None
    ) -> None:
        super().__init__()
        self.fitted, self.record, self.stages = fitted, record, stages

    def write(self) -> "ModelWriter":
        return ModelWriter(self)

    @classmethod
    def read(cls) -> "ModelReader":
        return ModelReader(cls)

    def _check_usable(self, path: object, trust_pickle: bool) -> None:
        """Refuse a pickle that the user has not allowed, or a transformer that cannot run here."""


class ModelWriter(MLWriter):
    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        self._model = model
        self._attachments: dict[str, storage.Attachment] = {}
        self.written_to = ""  # the new generation's folder, once saved

    def attach(self, name: str, text: str) -> Self:
        """Save one more text file beside the model."""
        self._attachments[name] = text
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        # Not `saveImpl`: to overwrite, Spark's own `save` would first delete the old model.
        model, folder = self._model, open_folder(self.sparkSession, path)
        storage.check_destination(folder, self.shouldOverwrite)
        if model.record:
            self._attachments[SUMMARY] = json.dumps(model.record.summary, indent=2, ensure_ascii=False)
            self._attachments[META_ROWS] = model.record.meta_table()
        if model.stages:
            self._attachments[STAGES] = model.stages.save
        params = described({param.name: value for param, value in model.extractParamMap().items()})
        content = {
            "class": _class_path(type(model)),
            "uid": model.uid,
            "params": params,
            "fitted": model.fitted,
            "has_record": model.record is not None,
            "needs_spark": model.stages is not None,
        }
        self.written_to = f"{folder.path}/{storage.save(folder, content, self._attachments)}"
        folder.write_text(storage.SPARK_METADATA, json.dumps({"class": content["class"]}))


class ModelReader(MLReader):
    def __init__(self, model_class: type[SavedModel]) -> None:
        super().__init__()
        self._class, self._trusts_pickle = model_class, False

    def trustPickle(self, trust: bool = True) -> Self:
        """Allow a model that holds a user's own scikit-learn learner. A pickle can run any code."""
        self._trusts_pickle = trust
        return self

    def load(self, path: str | os.PathLike[str]) -> Any:
        saved = storage.read(open_folder(self.sparkSession, path))
        content = saved.content
        if content["class"] != _class_path(self._class):
            raise ModelError(f"{path} holds a {content['class']}; load it with that class")
        record = None
        if content["has_record"]:
            record = TrainingRecord(saved.read_json(SUMMARY), cache(lambda: saved.read_table(META_ROWS)))
        model = self._class(content["fitted"], record)._resetUid(content["uid"])
        model._check_usable(path, self._trusts_pickle)
        if content["needs_spark"]:
            if _uses_spark_nlp(saved):
                require_spark_nlp()
            model.stages = PipelineModel.load(f"{saved.folder.path}/{saved.generation}/{STAGES}")
        return model._set(**content["params"])


def needs_spark_nlp_jar(path: str) -> bool:
    """Asked before Spark starts, since a jar cannot be added later. Only a local model can say."""
    if "://" in path or not any(Path(path).glob(f"*/{STAGES}")):
        return False
    return _uses_spark_nlp(storage.read(ArrowFolder(path)))


def _uses_spark_nlp(saved: storage.Saved) -> bool:
    return saved.content["needs_spark"] and saved.read_json(SUMMARY)["settings"]["text"]["spark_nlp"]


def _class_path(model_class: type) -> str:
    """The public name, which stays valid if the class moves between modules."""
    return f"stackspark.{model_class.__name__}"
