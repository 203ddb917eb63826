"""The mean vector of each row's tokens, as a column."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, DoubleType, IntegerType, StructType

from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.spark.corpus import packed_tokens
from sparkw2v.spark.platform.broadcast import BroadcastHandle
from sparkw2v.spark.platform.cluster import setting
from sparkw2v.spark.platform.tasks import Batches, arrow_function, map_in_arrow
from sparkw2v.spark.serving.served import ServedModel
from sparkw2v.storage.parts import BlockMatrix, Matrix, as_lists
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.means import sum_tokens
from sparkw2v.word2vec.search.lookup import normalise_column
from sparkw2v.word2vec.subwords import Subwords

RowSums = tuple[NDArray[np.float64], NDArray[Any]]
"""Each row's sum of vectors, and what to divide it by."""

_KEY, _FOUND, _TIMES = "_sparkw2v_key", "_sparkw2v_vectors", "_sparkw2v_times"
_FETCHED = "key binary, row int, times double, vector array<float>"
_SHARES_PER_TASK = 16
_BATCHES_PER_READING = 16  # of unknown words, for which all the subwords are read


def mean_column(
    spark: SparkSession, served: ServedModel, known_only: bool, by_idf: bool, tokens: Column
) -> Column:
    """Returns the mean of each row's vectors, with its tokens spelt as the model's text was."""
    packed = pack_tokens(tokens, served.model.vocabulary)
    vectors = served.matrix(spark, served.model.vectors)
    of_words = served.words(spark), served.spelling(spark), served.subwords(spark)
    function = _Sums(*of_words, vectors, known_only, served.idf(spark) if by_idf else None)
    return mean_vectors(function, vectors.shape[1], packed, _lengths(tokens))


def _lengths(tokens: Column) -> Column:
    return sql.when(tokens.isNotNull(), sql.size(tokens)).otherwise(0)


def mean_vectors(function: Callable[..., RowSums], size: int, *columns: Column) -> Column:
    """Makes Spark's vectors from a function of Arrow arrays. As in MLlib, the mean of nothing is a
    sparse zero."""
    if hasattr(sql, "arrow_udf"):
        return arrow_function(lambda *a: _as_vectors(*function(*a)), VectorUDT())(*columns)
    lists = arrow_function(lambda *a: _as_lists(*function(*a)), ArrayType(DoubleType()))(*columns)
    # Python has no other way to write a constant vector.
    sparse = json.dumps({"zero": {"type": 0, "size": size, "indices": [], "values": []}})
    zero = sql.from_json(sql.lit(sparse), StructType().add("zero", VectorUDT()))["zero"]
    return sql.when(sql.size(lists) > 0, array_to_vector(lists)).otherwise(zero)


def pack_tokens(tokens: Column, vocabulary: Vocabulary) -> Column:
    """Returns arrays of tokens in the form that reaches Python soonest, without their nulls."""
    return packed_tokens.packed(tokens) if vocabulary.is_text else sql.array_compact(tokens)


def unpack_tokens(
    packed: pa.Array, vocabulary: Vocabulary, spelling: Phrasing | None = None
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Ids, with -1 for an unknown token, and the bounds of the rows. With a `spelling`, each
    unknown token is tried as that spells it."""
    tokens, bounds = _split_tokens(packed, vocabulary)
    return normalise_column(spelling, vocabulary, tokens)[1], bounds


def _split_tokens(packed: pa.Array, vocabulary: Vocabulary) -> tuple[pa.Array, NDArray[np.int64]]:
    if vocabulary.is_text:
        rows = packed_tokens.unpacked(packed)
    else:
        rows = packed.cast(pa.list_(pa.int64()))
    lengths = pc.list_value_length(rows).fill_null(0)
    return rows.flatten(), np.append(0, np.cumsum(lengths, dtype=np.int64))


@dataclass(frozen=True)
class _Sums:
    """What Spark's tasks run on each batch. Every task unpickles its own."""

    words: BroadcastHandle[Vocabulary]
    spelling: BroadcastHandle[Phrasing] | None
    subwords: Callable[[], Subwords] | None
    vectors: BlockMatrix
    known_only: bool
    idf: BroadcastHandle[NDArray[np.float64]] | None

    @cached_property
    def _for_task(self) -> tuple[Vocabulary, Matrix]:
        is_whole = len(self.vectors.edges) == 2  # then no batch need look for its blocks
        return self.words.value(), self.vectors.block(0) if is_whole else self.vectors

    def __call__(self, packed: pa.Array, lengths: pa.Array) -> RowSums:
        vocabulary, vectors = self._for_task
        tokens, bounds = _split_tokens(packed, vocabulary)
        if self.spelling:  # here and not in a column of its own, which Spark would convert twice
            spelt = self.spelling.value().joined(pa.ListArray.from_arrays(bounds, tokens))
            tokens, bounds = spelt.flatten(), np.array(spelt.offsets, np.int64)
            lengths = pc.list_value_length(spelt)
        subwords = self.subwords() if self.subwords else None
        idf = self.idf.value() if self.idf else None
        sums, known = sum_tokens(tokens, bounds, vocabulary, vectors, subwords, idf)
        return sums, known if self.known_only or self.idf else lengths.to_numpy()


def _as_lists(sums: NDArray[np.float64], divisors: NDArray[Any]) -> pa.Array:
    filled = divisors > 0
    sums *= (1 / np.where(filled, divisors, 1))[:, None]
    offsets = np.append(0, np.cumsum(filled) * sums.shape[1]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, (sums if filled.all() else sums[filled]).ravel())


def _as_vectors(sums: NDArray[np.float64], divisors: NDArray[Any]) -> pa.Array:
    (count, size), dense = sums.shape, divisors > 0
    no_indices = np.zeros(count + 1, np.int32), pa.array([], pa.int32())
    return pa.StructArray.from_arrays(
        [
            pa.array(dense.astype(np.int8)),
            pa.array(np.full(count, size, np.int32), mask=dense),
            pa.ListArray.from_arrays(*no_indices, mask=pa.array(dense)),
            _as_lists(sums, divisors),
        ],
        names=["type", "size", "indices", "values"],
    )


def join_means(
    rows: DataFrame, served: ServedModel, tokens: Column, known_only: bool, by_idf: bool
) -> tuple[DataFrame, Column]:
    """Returns `rows` with further columns and in another order, and their mean vector as a column.

    It is for a model that stays in storage, where a look-up for each row would read the whole model
    for every batch. Tokens are sorted to the blocks that hold them, each block is read once, and
    the vectors are joined back to their rows.
    """
    if rows.isStreaming:
        raise InputError(
            "a model that stays in storage, as a sharded one does, cannot transform a stream; "
            "call it in foreachBatch"
        )
    spark = rows.sparkSession
    matrix = served.matrix(spark, served.model.vectors)
    words, tokens = served.words(spark), served.normalise(spark, tokens)
    # Equal rows share one key, and no key depends on a row's place, which may change on a retry.
    key = sql.unhex(sql.sha2(sql.to_json(tokens), 256))

    distinct = rows.select(key.alias("key"), tokens.alias("tokens")).dropDuplicates(["key"])
    each = distinct.select("key", sql.explode("tokens").alias("word")).where("word is not null")
    row = arrow_function(lambda found: pa.array(words.value().ids(found)), IntegerType())("word")
    bags = each.groupBy("key", "word").count().withColumn("row", row)
    weight = sql.lit(1.0)
    if by_idf:
        idf = served.idf(spark)
        weight = arrow_function(lambda at: pa.array(idf.value()[at.to_numpy()]), DoubleType())(
            "row"
        )
    bags = bags.withColumn("count", bags["count"] * weight)
    by_block = spread_over_blocks(
        bags.where("row >= 0").drop("word"), matrix, served.model.vocabulary
    )
    fetched = by_block.sortWithinPartitions("row").transform(
        map_in_arrow, partial(_fetch_task, matrix), _FETCHED
    )
    if subwords := served.subwords(spark):
        compose = partial(_compose_task, subwords)
        fetched = fetched.union(bags.where("row < 0").transform(map_in_arrow, compose, _FETCHED))
    listed = sql.sort_array(sql.collect_list(sql.struct("row", "times", "vector")))
    found = fetched.groupBy(sql.col("key").alias(_KEY)).agg(listed.alias("found"))
    found = found.select(
        _KEY, sql.flatten("found.vector").alias(_FOUND), sql.col("found.times").alias(_TIMES)
    )

    # Spark cannot know how large `found` is, and might broadcast it.
    joined = rows.join(found.hint("merge"), key == sql.col(_KEY), "left")
    size, columns = matrix.shape[1], (sql.col(_FOUND), sql.col(_TIMES), _lengths(tokens))
    return joined, mean_vectors(partial(_sums, size, known_only or by_idf), size, *columns)


def spread_over_blocks(bags: DataFrame, matrix: BlockMatrix, vocabulary: Vocabulary) -> DataFrame:
    """Brings together the entries whose `row` lies in one block, so that few tasks read it.

    The first block has all the frequent words, and so most of the entries. Each block is therefore
    dealt, by `key`, to as many tasks as its share of the tokens calls for.
    """
    edges, counts = np.array(matrix.edges), vocabulary.counts
    # Where the counts are not known, Zipf's law stands in.
    tokens = np.diff(np.log1p(edges)) if counts is None else np.add.reduceat(counts, edges[:-1])
    partitions = setting(bags.sparkSession, "sql.shuffle.partitions", "200")
    # A task that gets several shares of one block still reads it once.
    shares = _SHARES_PER_TASK * (int(partitions) if partitions.isdecimal() else 200)
    ways = np.maximum(shares * (tokens / tokens.sum()), 1).astype(np.int64)
    block = f"int(row div {matrix.edges[1]})"
    listed = f"array({','.join(map(str, ways))})"
    share = f"pmod(xxhash64(key), {listed}[least({block}, {len(ways) - 1})])"
    return bags.repartition(sql.expr(block), sql.expr(share))


def _fetch_task(matrix: BlockMatrix, batches: Batches) -> Batches:
    for batch in batches:
        yield _with_vectors(batch, matrix[batch["row"].to_numpy()])


def _compose_task(subwords: Callable[[], Subwords], batches: Batches) -> Batches:
    batches = iter(batches)
    while some := list(islice(batches, _BATCHES_PER_READING)):
        vectors = subwords().vectors_of(pa.concat_arrays([batch["word"] for batch in some]))
        yield from map(_with_vectors, some, np.split(vectors, np.cumsum(list(map(len, some)))))


def _with_vectors(batch: pa.RecordBatch, vectors: Floats) -> pa.RecordBatch:
    columns = {"key": batch["key"], "row": batch["row"], "times": batch["count"]}
    return pa.record_batch({**columns, "vector": as_lists(vectors)})


def _sums(
    size: int, known_only: bool, found: pa.Array, times: pa.Array, lengths: pa.Array
) -> RowSums:
    times = times.cast(pa.list_(pa.float64()))
    vectors = found.cast(pa.list_(pa.float32())).flatten().to_numpy().reshape(-1, size)
    bounds = np.append(0, np.cumsum(pc.list_value_length(times).fill_null(0), dtype=np.int64))
    weights = times.flatten().to_numpy()
    bags = Bags(np.arange(len(weights), dtype=np.int32), bounds)
    totals = np.bincount(bags.owners, weights, len(times))
    return bags.sums(vectors, weights), totals if known_only else lengths.to_numpy()
