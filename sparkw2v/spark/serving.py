"""A model's vectors as Spark columns and tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from sparkw2v.formats.parts import as_lists
from sparkw2v.native.matrices import Floats
from sparkw2v.spark.cluster import use_this_python_locally
from sparkw2v.spark.worker import settle_in
from sparkw2v.text.vocabulary import Vocabulary

_BATCH_VALUES = 2_000_000

Shipped = Broadcast[tuple[Vocabulary, Floats]]


class ServedVectors:
    """Sends the words and input vectors to the executors once, however often they are used."""

    def __init__(self, vocabulary: Vocabulary, matrix: Floats) -> None:
        self._vocabulary, self._matrix = Vocabulary(vocabulary.words), matrix
        self._shipped: dict[object, Shipped] = {}

    @property
    def word_type(self) -> str:
        names = {pa.int32(): "int", pa.int64(): "bigint"}
        return names.get(self._vocabulary.words.type, "string")

    def mean(self, spark: SparkSession, tokens: Column) -> Column:
        shipped = self._ship(spark)

        def mean_vector(rows: pa.Array) -> pa.Array:
            settle_in()
            return _mean_vectors(*shipped.value, rows)

        # PySpark's stubs lack arrow_udf.
        column: Column = sql.arrow_udf(mean_vector, VectorUDT())(tokens)  # type: ignore[attr-defined]
        return column

    def table(self, spark: SparkSession) -> DataFrame:
        step = max(_BATCH_VALUES // self._matrix.shape[1], 1)
        starts = range(0, len(self._matrix), step)
        tasks = min(len(starts), spark.sparkContext.defaultParallelism)
        table = spark.range(0, starts.stop, step, tasks).mapInArrow(
            partial(_table_task, self._ship(spark), step),
            f"word {self.word_type}, vector array<float>",
        )
        return table.withColumn("vector", array_to_vector(table["vector"]))

    def _ship(self, spark: SparkSession) -> Shipped:
        context = spark.sparkContext
        if context not in self._shipped:
            use_this_python_locally(context)
            self._shipped = {context: context.broadcast((self._vocabulary, self._matrix))}
        return self._shipped[context]


def _mean_vectors(vocabulary: Vocabulary, matrix: Floats, rows: pa.Array) -> pa.Array:
    """As MLlib has it: unknown tokens count in the divisor, and an empty row is sparse."""
    from scipy.sparse import csr_array  # training tasks do without SciPy

    size = matrix.shape[1]
    lengths = pc.list_value_length(rows).fill_null(0).to_numpy()
    ids = vocabulary.ids(rows.flatten())
    known = ids >= 0
    used, columns = np.unique(ids[known], return_inverse=True)
    empty = lengths == 0
    bounds = np.concatenate([[0], np.cumsum(known)])[np.append(0, np.cumsum(lengths[~empty]))]
    bags = csr_array((np.ones(len(columns)), columns, bounds), (len(bounds) - 1, len(used)))
    means = bags @ matrix[used].astype(np.float64) * (1 / lengths[~empty, None])

    value_offsets = np.append(0, np.cumsum(~empty) * size).astype(np.int32)
    no_indices = np.zeros(len(rows) + 1, np.int32), pa.array([], pa.int32())
    return pa.StructArray.from_arrays(
        [
            pa.array((~empty).astype(np.int8)),
            pa.array(np.full(len(rows), size, np.int32), mask=~empty),
            pa.ListArray.from_arrays(*no_indices, mask=pa.array(~empty)),
            pa.ListArray.from_arrays(value_offsets, means.ravel()),
        ],
        names=["type", "size", "indices", "values"],
        mask=rows.is_null(),
    )


def _table_task(
    shipped: Shipped, step: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    vocabulary, matrix = shipped.value
    for start in (start for batch in batches for start in batch["id"].to_pylist()):
        words = vocabulary.words[start : start + step]
        if vocabulary.is_text:
            words = pa.concat_arrays([words]).cast(pa.string())
        yield pa.record_batch({"word": words, "vector": as_lists(matrix[start : start + step])})
