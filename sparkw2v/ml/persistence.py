"""Saving as pyspark.ml expects it, by calls that Spark Connect has too."""

import json
import os
import time
from typing import Any, TypeVar

from pyspark.ml.param import Params
from pyspark.ml.util import DefaultParamsReader, MLReadable, MLWriter
from pyspark.sql import SparkSession

from sparkw2v.errors import InputError
from sparkw2v.formats import model_folder
from sparkw2v.formats.folder import Folder, Location
from sparkw2v.ml.params import Owner
from sparkw2v.spark.folder import open_folder

Stage = TypeVar("Stage", bound=MLReadable[Any])


def saved_params(stage: Params) -> dict[str, Any]:
    return {"uid": stage.uid, "paramMap": {p.name: value for p, value in stage._paramMap.items()}}


def restore_params(stage: Owner, saved: dict[str, Any], path: Location) -> Owner:
    try:
        return stage._resetUid(saved["uid"])._set(**saved["paramMap"])
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"cannot read the params in {path}: {error}") from None


class ParamsWriter(MLWriter):
    """Unlike MLWriter's own `save`, this removes nothing until the new content is whole."""

    def __init__(self, stage: Params) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: Location) -> None:
        spark = self.sparkSession
        metadata = _metadata(self._stage, spark)
        folder = open_folder(spark, path)
        model_folder.check_destination(folder, self.shouldOverwrite, "use write().overwrite()")
        self._save_content(folder)
        folder.remove("metadata")
        folder.write("metadata/part-00000", metadata)

    def _save_content(self, folder: Folder) -> None:
        """An estimator has none; but a model that it replaces must no longer load."""
        folder.remove(model_folder.MANIFEST)


class EstimatorReader(DefaultParamsReader[Stage]):
    def load(self, path: Location) -> Stage:
        if open_folder(self.sparkSession, path).exists(model_folder.MANIFEST):
            raise InputError(f"{path} holds a trained model; use {self.cls.__name__}Model.load")
        return super().load(os.fspath(path))


def _metadata(stage: Params, spark: SparkSession) -> bytes:
    """A Pipeline finds a stage's class here."""
    kind, saved = type(stage), saved_params(stage)
    if not isinstance(saved["paramMap"].get("initialModel"), str | None):
        raise InputError("to save this estimator, save its initialModel and set that to the path")
    metadata = {
        "class": f"{kind.__module__}.{kind.__name__}",
        "timestamp": round(time.time() * 1000),
        "sparkVersion": spark.version,
        "defaultParamMap": {},
    }
    return json.dumps(metadata | saved).encode()
