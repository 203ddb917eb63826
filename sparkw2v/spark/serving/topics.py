"""Infers each row's topics as a column, and adds up a topic model's scores over a DataFrame."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, SparkSession

from sparkw2v.spark.platform.broadcast import BroadcastCache, BroadcastHandle
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow
from sparkw2v.spark.serving.means import RowSums, mean_vectors, pack_tokens, unpack_tokens
from sparkw2v.spark.serving.served import ServedPhrases
from sparkw2v.topics.model import Topics
from sparkw2v.topics.scores import Tally


class ServedTopics:
    """Sends the model when it is first needed, and only once."""

    def __init__(self, model: Topics) -> None:
        self._model, self._once = replace(model, training={}, phrases=None), BroadcastCache()
        self._phrases = ServedPhrases(spelling) if (spelling := model.spelling) else None

    def mixtures(self, spark: SparkSession, tokens: Column, sweeps: int, seed: int) -> Column:
        """Returns each row's mix of topics."""
        function = partial(_mixtures, self._broadcast(spark), sweeps, seed)
        return mean_vectors(function, self._model.k, self._packed(spark, tokens))

    def add_up(self, rows: DataFrame, tokens: Column, tally: Tally) -> NDArray[Any] | int:
        """Adds up a tally over a DataFrame's documents. With none, it gives 0."""
        task = partial(_tally_task, self._broadcast(rows.sparkSession), tally)
        packed = rows.select(self._packed(rows.sparkSession, tokens).alias("tokens"))
        parts = map_in_arrow(packed, task, "place bigint, value double")
        sums = sorted(parts.groupBy("place").sum("value").collect())
        return np.array([value for _, value in sums]) if sums else 0

    def _packed(self, spark: SparkSession, tokens: Column) -> Column:
        spelt = self._phrases.joined(spark, tokens) if self._phrases else tokens
        return pack_tokens(spelt, self._model.vocabulary)

    def _broadcast(self, spark: SparkSession) -> BroadcastHandle[Topics]:
        return self._once(spark, "model", lambda broadcaster: broadcaster.broadcast(self._model))


def _mixtures(handle: BroadcastHandle[Topics], sweeps: int, seed: int, packed: pa.Array) -> RowSums:
    model = handle.value()
    ids, bounds = unpack_tokens(packed, model.vocabulary)
    return model.mixtures(ids, np.diff(bounds), sweeps, seed), np.ones(len(packed), np.int64)


def _tally_task(handle: BroadcastHandle[Topics], tally: Tally, batches: Batches) -> Batches:
    model = handle.value()
    encoded = (unpack_tokens(batch["tokens"], model.vocabulary) for batch in batches)
    sums = sum(tally(model, ids, np.diff(bounds)) for ids, bounds in encoded)
    if isinstance(sums, np.ndarray):
        yield pa.record_batch({"place": np.arange(len(sums)), "value": sums.astype(np.float64)})
