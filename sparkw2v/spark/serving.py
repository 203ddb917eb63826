"""A model's vectors as Spark columns and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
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

_PIECE_BYTES = 32 << 20  # the JVM holds a broadcast whole while it sends it


@dataclass(frozen=True)
class Shipped:
    vocabulary: Broadcast[Vocabulary]
    pieces: list[Broadcast[Floats]]
    piece_rows: int
    size: int

    def rows(self, rising: NDArray[np.int32]) -> NDArray[np.float64]:
        """A worker loads only the pieces that it needs."""
        found = np.empty((len(rising), self.size))
        pieces, within = np.divmod(rising, self.piece_rows)
        for piece in np.unique(pieces):
            part = slice(*np.searchsorted(pieces, [piece, piece + 1]))
            found[part] = self.pieces[piece].value[within[part]]
        return found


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
            return _mean_vectors(shipped, rows)

        # PySpark's stubs lack arrow_udf.
        column: Column = sql.arrow_udf(mean_vector, VectorUDT())(tokens)  # type: ignore[attr-defined]
        return column

    def table(self, spark: SparkSession) -> DataFrame:
        shipped = self._ship(spark)
        count = len(shipped.pieces)
        table = spark.range(
            0, count, 1, min(count, spark.sparkContext.defaultParallelism)
        ).mapInArrow(
            partial(_table_task, shipped),
            f"word {self.word_type}, vector array<float>",
        )
        return table.withColumn("vector", array_to_vector(table["vector"]))

    def _ship(self, spark: SparkSession) -> Shipped:
        context = spark.sparkContext
        if context not in self._shipped:
            use_this_python_locally(context)
            matrix, size = self._matrix, self._matrix.shape[1]
            step = max(_PIECE_BYTES // (4 * size), 1)
            pieces = [
                context.broadcast(matrix[at : at + step]) for at in range(0, len(matrix), step)
            ]
            self._shipped = {
                context: Shipped(context.broadcast(self._vocabulary), pieces, step, size)
            }
        return self._shipped[context]


def _mean_vectors(shipped: Shipped, rows: pa.Array) -> pa.Array:
    """As MLlib has it: unknown tokens count in the divisor, and an empty row is sparse."""
    from scipy.sparse import csr_array  # training tasks do without SciPy

    size = shipped.size
    lengths = pc.list_value_length(rows).fill_null(0).to_numpy()
    ids = shipped.vocabulary.value.ids(rows.flatten())
    known = ids >= 0
    used, columns = np.unique(ids[known], return_inverse=True)
    empty = lengths == 0
    bounds = np.concatenate([[0], np.cumsum(known)])[np.append(0, np.cumsum(lengths[~empty]))]
    bags = csr_array((np.ones(len(columns)), columns, bounds), (len(bounds) - 1, len(used)))
    means = bags @ shipped.rows(used) * (1 / lengths[~empty, None])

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


def _table_task(shipped: Shipped, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    vocabulary = shipped.vocabulary.value
    for piece in (piece for batch in batches for piece in batch["id"].to_pylist()):
        matrix = shipped.pieces[piece].value
        words = vocabulary.words.slice(piece * shipped.piece_rows, len(matrix))
        if vocabulary.is_text:
            words = pa.concat_arrays([words]).cast(pa.string())
        yield pa.record_batch({"word": words, "vector": as_lists(matrix)})
