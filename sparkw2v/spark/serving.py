"""A model as the executors see it, and its tables."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession

from sparkw2v.formats.parts import as_lists
from sparkw2v.spark.shipping import Shipment, ShippedMatrix, carrier_for
from sparkw2v.spark.versions import is_connect
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.word2vec.blocks import BlockMatrix, Matrix
from sparkw2v.word2vec.model import Embedding


class Served:
    """Sends each part of a model to the executors when it is first needed, and only once."""

    def __init__(self, model: Embedding) -> None:
        self.model = model
        self._lock = threading.Lock()
        self._owner: object = None
        self._shipped: dict[object, Any] = {}

    @property
    def word_type(self) -> str:
        names = {pa.int32(): "int", pa.int64(): "bigint"}
        return names.get(self.model.vocabulary.words.type, "string")

    def words(self, spark: SparkSession) -> Shipment[Vocabulary]:
        words = Vocabulary(self.model.vocabulary.words)
        return self._once(spark, "words", lambda carrier: carrier.ship(words))  # type: ignore[no-any-return]

    def matrix(self, spark: SparkSession, matrix: Matrix) -> BlockMatrix:
        """`matrix` is one of the model's."""
        if isinstance(matrix, BlockMatrix):
            return matrix
        return self._once(spark, id(matrix), lambda carrier: ShippedMatrix(carrier, matrix))  # type: ignore[no-any-return]

    def table(self, spark: SparkSession, matrix: Matrix) -> DataFrame:
        """`word`, and `vector` as an array of floats."""
        blocks = self.matrix(spark, matrix)
        count = len(blocks.edges) - 1
        task = partial(_table_task, self.words(spark), blocks)
        schema = f"word {self.word_type}, vector array<float>"
        return spark.range(0, count, 1, count).mapInArrow(task, schema)

    def vector_table(self, spark: SparkSession, matrix: Matrix) -> DataFrame:
        table = self.table(spark, matrix)
        return table.withColumn("vector", array_to_vector(table["vector"]))

    def count_table(self, spark: SparkSession) -> DataFrame:
        counts = self.model.vocabulary.counts
        shipped = self._once(spark, "counts", lambda carrier: carrier.ship(counts))
        task = partial(_count_task, self.words(spark), shipped)
        rows = spark.range(len(self.model.vocabulary))
        return rows.mapInArrow(task, f"word {self.word_type}, count bigint")

    def _once(self, spark: SparkSession, key: object, ship: Any) -> Any:
        owner = spark if is_connect(spark) else spark.sparkContext
        with self._lock:
            if owner is not self._owner:
                self._owner, self._shipped = owner, {}
            if key not in self._shipped:
                self._shipped[key] = ship(carrier_for(spark))
            return self._shipped[key]


def for_spark(words: pa.Array) -> pa.Array:
    if pa.types.is_integer(words.type):
        return words
    return pa.concat_arrays([words]).cast(pa.string())  # a slice's offsets may be past 2 GB


def _table_task(
    words: Shipment[Vocabulary], matrix: BlockMatrix, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for number in (number for batch in batches for number in batch["id"].to_pylist()):
        block = matrix.block(number)
        listed = words.value().words.slice(matrix.edges[number], len(block))
        yield pa.record_batch({"word": for_spark(listed), "vector": as_lists(block)})


def _count_task(
    words: Shipment[Vocabulary], counts: Shipment[Any], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for rows in (batch["id"].to_numpy() for batch in batches):
        listed = for_spark(words.value().words.take(rows))
        yield pa.record_batch({"word": listed, "count": counts.value()[rows]})
