"""The mean vector of each row's tokens, as a column."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as sql

from sparkw2v.native.queries import sum_rows
from sparkw2v.spark.serving import Served
from sparkw2v.spark.shipping import Shipment
from sparkw2v.spark.versions import allow_vector_results, arrow_function
from sparkw2v.spark.worker import settle_in
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.word2vec.blocks import BlockMatrix

_SEPARATOR, _NULL = b"\xff", b"\xfe"  # never part of UTF-8


def mean_column(spark: SparkSession, served: Served, tokens: str, known_only: bool) -> Column:
    """`tokens` is a quoted column name. A null row gives null."""
    if served.model.vocabulary.is_text:
        # Spark turns one long value into Arrow several times faster than many short ones.
        marks = ", ".join(f"cast(X'{mark.hex()}' as string)" for mark in (_SEPARATOR, _NULL))
        joined = sql.expr(f"cast(array_join({tokens}, {marks}) as binary)")
        packed = sql.when(sql.size(tokens) > 0, joined)
    else:
        packed = sql.array_compact(tokens)
    allow_vector_results(spark)
    vectors = served.matrix(spark, served.model.vectors)
    means = arrow_function(partial(_means, served.words(spark), vectors, known_only), VectorUDT())
    present = sql.col(tokens).isNotNull()
    return sql.when(present, means(packed, sql.when(present, sql.size(tokens)).otherwise(0)))


def _means(
    words: Shipment[Vocabulary],
    vectors: BlockMatrix,
    known_only: bool,
    packed: pa.Array,
    lengths: pa.Array,
) -> pa.Array:
    settle_in()
    vocabulary = words.value()
    if vocabulary.is_text:
        rows = pc.split_pattern(packed.cast(pa.binary()), _SEPARATOR)
    else:
        rows = packed.cast(pa.list_(pa.int64()))
    ids = vocabulary.ids(rows.flatten())
    bounds = np.append(0, np.cumsum(pc.list_value_length(rows).fill_null(0), dtype=np.int64))
    sums = np.zeros((len(rows), vectors.shape[1]))
    held = np.bincount(np.searchsorted(vectors.edges, ids, "right"), minlength=2)[1:]
    for number in np.flatnonzero(held).tolist():  # a worker loads only the blocks that it needs
        sum_rows(vectors.block(number), vectors.edges[number], ids, bounds, sums)
    known = np.diff(np.append(0, np.cumsum(ids >= 0))[bounds])
    return as_means(sums, known if known_only else lengths.to_numpy())


def as_means(sums: NDArray[np.float64], divisors: NDArray[np.integer]) -> pa.Array:
    """Laid out as Spark's vectors. As in MLlib, the mean of nothing is a sparse zero."""
    (count, size), empty = sums.shape, divisors == 0
    sums *= (1 / np.maximum(divisors, 1))[:, None]
    values = sums[~empty] if empty.any() else sums
    value_offsets = np.append(0, np.cumsum(~empty) * size).astype(np.int32)
    no_indices = np.zeros(count + 1, np.int32), pa.array([], pa.int32())
    return pa.StructArray.from_arrays(
        [
            pa.array((~empty).astype(np.int8)),
            pa.array(np.full(count, size, np.int32), mask=~empty),
            pa.ListArray.from_arrays(*no_indices, mask=pa.array(~empty)),
            pa.ListArray.from_arrays(value_offsets, values.ravel()),
        ],
        names=["type", "size", "indices", "values"],
    )
