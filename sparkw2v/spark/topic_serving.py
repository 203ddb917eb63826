"""A topic model as the executors see it: the topics of documents, and their likelihood."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from sparkw2v.spark.means import as_means, packed_tokens, unpacked_tokens
from sparkw2v.spark.shipping import Shipment, carrier_for
from sparkw2v.spark.versions import allow_vector_results, arrow_function, is_connect
from sparkw2v.spark.worker import settle_in
from sparkw2v.topics.model import Topics


class ServedTopics:
    """Sends the model when it is first needed, and only once. `tokens` is a quoted column name."""

    def __init__(self, model: Topics) -> None:
        self._model, self._lock = model, threading.Lock()
        self._shipped: tuple[object, Shipment[Topics]] | None = None

    def mixtures(self, spark: SparkSession, tokens: str, sweeps: int, seed: int) -> Column:
        """A null row gives null."""
        allow_vector_results(spark)
        function = arrow_function(partial(_mixtures, self._ship(spark), sweeps, seed), VectorUDT())
        packed = packed_tokens(tokens, self._model.vocabulary)
        return sql.when(sql.col(tokens).isNotNull(), function(packed))

    def completion(self, rows: DataFrame, tokens: str, sweeps: int, seed: int) -> tuple[float, int]:
        """See `Topics.completion`."""
        task = partial(_completion_task, self._ship(rows.sparkSession), sweeps, seed)
        packed = rows.select(packed_tokens(tokens, self._model.vocabulary).alias("tokens"))
        parts = packed.mapInArrow(task, "likelihood double, tokens bigint")
        likelihood, count = parts.agg(sql.sum("likelihood"), sql.sum("tokens")).collect()[0]
        return likelihood or 0.0, count or 0

    def _ship(self, spark: SparkSession) -> Shipment[Topics]:
        owner = spark if is_connect(spark) else spark.sparkContext
        with self._lock:
            if not self._shipped or self._shipped[0] is not owner:
                self._shipped = owner, carrier_for(spark).ship(replace(self._model, training={}))
            return self._shipped[1]


def _mixtures(shipped: Shipment[Topics], sweeps: int, seed: int, packed: pa.Array) -> pa.Array:
    settle_in()
    model = shipped.value()
    ids, bounds = unpacked_tokens(packed, model.vocabulary)
    return as_means(model.mixtures(ids, np.diff(bounds), sweeps, seed), np.ones(len(packed), int))


def _completion_task(
    shipped: Shipment[Topics], sweeps: int, seed: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    settle_in()
    model = shipped.value()
    for batch in batches:
        ids, bounds = unpacked_tokens(batch["tokens"], model.vocabulary)
        likelihood, tokens = model.completion(ids, np.diff(bounds), sweeps, seed)
        yield pa.record_batch({"likelihood": [likelihood], "tokens": [tokens]})
