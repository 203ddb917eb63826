"""A fit on Spark, with its clean-up and with workers' complaints made readable."""

import logging
import re

from pyspark.sql import DataFrame

from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.formats.checkpoint import CheckpointFolder
from sparkw2v.spark.engine import SparkEngine
from sparkw2v.spark.folder import open_folder
from sparkw2v.word2vec.fit import fit
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings

log = logging.getLogger(__name__)


def fit_on_spark(
    settings: Settings, rows: DataFrame, lowercase: bool = False, bar: bool = False
) -> Embedding:
    """`rows` is as `SparkCorpus` takes it."""
    checkpoint = None
    if settings.checkpoint_dir:
        folder = open_folder(rows.sparkSession.sparkContext, settings.checkpoint_dir)
        checkpoint = CheckpointFolder(folder, settings)
    engine = SparkEngine(rows, lowercase)
    interrupted = False
    try:
        return fit(settings, engine, checkpoint, bar)
    except KeyboardInterrupt:
        interrupted = True
        raise
    except Exception as error:
        if plain := _raised_by_worker(str(error)):
            raise plain from None
        raise
    finally:
        try:
            engine.close(interrupted)
        except Exception:  # Spark may be gone; that must not cost the model or hide the cause
            log.debug("could not release the fit's files", exc_info=True)


def _raised_by_worker(trace: str) -> Sparkw2vError | None:
    if found := re.search(r"^sparkw2v\.errors\.(\w+): (.*)", trace, re.MULTILINE):
        return (InputError if found[1] == "InputError" else Sparkw2vError)(found[2])
    if found := re.search(r"No module named '(sparkw2v|numpy|pyarrow|threadpoolctl)\b", trace):
        return Sparkw2vError(
            f"the executors' Python cannot import {found[1]}; install it there, or ship it with "
            "--archives or --py-files (docs/cluster.md)"
        )
    return None
