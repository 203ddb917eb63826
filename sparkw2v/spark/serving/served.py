"""A model as the executors see it, and its tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, NumericType, StringType

from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import INPUTS, NEGATIVES, TREE, Floats
from sparkw2v.network.relay import RelayingFolder
from sparkw2v.spark.corpus.readers import holds_tokens
from sparkw2v.spark.platform.broadcast import (
    BroadcastCache,
    Broadcaster,
    BroadcastHandle,
    BroadcastMatrix,
    HostCopy,
    host_folder_name,
    keep_while_reachable,
)
from sparkw2v.spark.platform.cluster import (
    cached_if_allowed,
    collect_by_key,
    decrypts_broadcasts,
    result_budget,
)
from sparkw2v.spark.platform.containers import fits_a_worker
from sparkw2v.spark.platform.sharing import relayed_matrix
from sparkw2v.spark.platform.tasks import Batches, arrow_function, map_in_arrow, quote_column
from sparkw2v.spark.serving.followers import ServedFollowers
from sparkw2v.storage.checks import require_distinct, vector_column, word_column
from sparkw2v.storage.folder import Scratch
from sparkw2v.storage.parts import PART_BYTES, BlockMatrix, FetchedMatrix, Matrix, as_lists
from sparkw2v.word2vec.model import Embedding, idf_weights
from sparkw2v.word2vec.recommending.recommender import (
    Recommender,
    VectorPart,
    blend_of,
    check_has_items,
    item_parts,
)
from sparkw2v.word2vec.subwords import Ngrams, Subwords

_LARGEST_HOST_COPY = 8 << 30


class ServedPhrases:
    """Sends the phrases when they are first needed, and only once."""

    def __init__(self, phrasing: Phrasing) -> None:
        self._phrasing, self._once = phrasing, BroadcastCache()

    def handle(self, spark: SparkSession) -> BroadcastHandle[Phrasing]:
        """Returns what a task reads the phrases from."""
        return self._once(spark, "phrases", lambda sender: sender.broadcast(self._phrasing))

    def joined(self, spark: SparkSession, tokens: Column) -> Column:
        """Folds and joins arrays of strings. A null row gives null, and null tokens go."""
        return arrow_function(partial(_joined, self.handle(spark)), ArrayType(StringType()))(tokens)


def _joined(handle: BroadcastHandle[Phrasing], rows: pa.Array) -> pa.Array:
    # By way of pandas, a batch with no token comes with no type.
    return handle.value().joined(rows.cast(pa.list_(pa.string())))


def word_type_of(vocabulary: Vocabulary) -> str:
    return {pa.int32(): "int", pa.int64(): "bigint"}.get(vocabulary.word_type, "string")


class ServedModel:
    """Sends each part of a model to the executors when it is first needed, and only once."""

    def __init__(self, model: Embedding) -> None:
        self.model = model
        self._phrases = ServedPhrases(spelling) if (spelling := model.spelling) else None
        self._once, self._scratches = BroadcastCache(), list[Scratch]()

    @property
    def word_type(self) -> str:
        return word_type_of(self.model.vocabulary)

    def words(self, spark: SparkSession) -> BroadcastHandle[Vocabulary]:
        def broadcast(broadcaster: Broadcaster) -> BroadcastHandle[Vocabulary]:
            words = broadcaster.broadcast(self.model.vocabulary.without_counts())
            if self.model.scratch:  # every DataFrame that reads the matrices carries the words
                keep_while_reachable(words, self.model.scratch)
            return words

        return self._once(spark, "words", broadcast)

    def matrix(self, spark: SparkSession, matrix: Matrix) -> BlockMatrix:
        """Returns one of the model's matrices in a form that tasks can read, and have room for."""
        if isinstance(matrix, BlockMatrix) and not self._is_copied_to_hosts(spark, matrix):
            return matrix
        words = self.words(spark)

        def send(broadcaster: Broadcaster) -> BlockMatrix:
            if isinstance(matrix, BlockMatrix):
                return HostCopy(matrix, words, host_folder_name(spark))
            if self._is_fetched(spark, matrix):
                stored = relayed_matrix(spark, matrix)
                self._scratches.append(scratch := Scratch(stored.folder.remove))
                keep_while_reachable(words, scratch)
                return stored
            return BroadcastMatrix(broadcaster, matrix, keep=fits_a_worker(spark, matrix.nbytes))

        return self._once(spark, id(matrix), send)

    def looks_up_rows(self, spark: SparkSession) -> bool:
        """Says whether every host has all the vectors. If not, each block is best read once."""
        if isinstance(vectors := self.model.vectors, BlockMatrix):
            return self._is_copied_to_hosts(spark, vectors)
        return not self._is_fetched(spark, vectors)

    def _is_fetched(self, spark: SparkSession, matrix: Floats) -> bool:
        """Spark decrypts all of a task's broadcasts into its worker, which may have no room."""
        is_large = matrix.nbytes > PART_BYTES and not fits_a_worker(spark, matrix.nbytes)
        return is_large and decrypts_broadcasts(spark)

    def _is_copied_to_hosts(self, spark: SparkSession, matrix: BlockMatrix) -> bool:
        """A matrix that only the driver can open is fetched once, and not for every batch."""
        is_relayed = isinstance(matrix, FetchedMatrix) and isinstance(matrix.folder, RelayingFolder)
        is_modest = 4 * matrix.shape[0] * matrix.shape[1] <= _LARGEST_HOST_COPY
        return is_relayed and is_modest and not decrypts_broadcasts(spark)

    def subwords(self, spark: SparkSession) -> Callable[[], Subwords] | None:
        """Returns what a task calls for the model's subwords, if it has any."""
        if (own := self.model.subwords) is None:
            return None
        buckets = self._once(spark, "buckets", lambda sender: sender.broadcast(own.buckets))
        return partial(_subwords, own.ngrams, buckets, self.matrix(spark, own.vectors))

    def idf(self, spark: SparkSession) -> BroadcastHandle[NDArray[np.float64]]:
        """Returns what a task reads the `idf_weights` from."""
        return self._once(spark, "idf", lambda sender: sender.broadcast(idf_weights(self.model)))

    def normalise(self, spark: SparkSession, tokens: Column) -> Column:
        """Folds a column of token lists and joins its phrases, where the model calls for it."""
        return self._phrases.joined(spark, tokens) if self._phrases else tokens

    def spelling(self, spark: SparkSession) -> BroadcastHandle[Phrasing] | None:
        """Returns what a task folds the model's keys by, if anything. Tags are never folded."""
        return self._phrases.handle(spark) if self._phrases and not self.model.is_doc2vec else None

    def word_model(self, spark: SparkSession) -> Callable[[], Embedding]:
        """Returns what a task calls for all that inferring a document takes."""
        model, names = self.model, (INPUTS, TREE, NEGATIVES)
        counts, tree = model.vocabulary.counts, model.tree
        tables = self._once(spark, "tables", lambda sender: sender.broadcast((counts, tree)))
        held = {name: getattr(model, name) for name in names if getattr(model, name) is not None}
        matrices = {name: self.matrix(spark, matrix) for name, matrix in held.items()}
        return partial(
            _word_model, self.words(spark), tables, params=model.trained_params, **matrices
        )

    def recommender(self, spark: SparkSession) -> Recommender:
        """Returns a recommender that tasks can carry."""
        check_has_items(model := self.model)
        parts = self._once(spark, "item parts", lambda sender: sender.broadcast(item_parts(model)))
        own, followers = VectorPart.of(model), None
        outputs, smoothed = (
            None if matrix is None else self.matrix(spark, matrix)
            for matrix in (own.outputs, own.smoothed)
        )
        if model.score:
            send = partial(ServedFollowers, model.score.transitions.followers)
            followers = self._once(spark, "followers", send)
        vectors = VectorPart(self.matrix(spark, own.inputs), outputs, smoothed)
        return Recommender(blend_of(model), vectors, parts.value, followers)

    def table(self, spark: SparkSession, matrix: Matrix) -> DataFrame:
        """Returns a table of `word`, and `vector` as an array of floats."""
        blocks = self.matrix(spark, matrix)
        task = partial(_table_task, self.words(spark), blocks)
        schema = f"word {self.word_type}, vector array<float>"
        # One input row for each output row, so that Spark's estimate of the size is not tiny.
        return spark.range(0, len(blocks), 1, len(blocks.edges) - 1).transform(
            map_in_arrow, task, schema
        )

    def vector_table(self, spark: SparkSession, matrix: Matrix) -> DataFrame:
        table = self.table(spark, matrix)
        return table.withColumn("vector", array_to_vector(table["vector"]))

    def count_table(self, spark: SparkSession) -> DataFrame:
        counts = self.model.vocabulary.counts
        handle = self._once(spark, "counts", lambda broadcaster: broadcaster.broadcast(counts))
        task = partial(_count_task, self.words(spark), handle)
        rows = spark.range(len(self.model.vocabulary))
        return rows.transform(map_in_arrow, task, f"word {self.word_type}, count bigint")


def for_spark(words: pa.Array) -> pa.Array:
    return words if pa.types.is_integer(words.type) else words.cast(pa.string())


def _subwords(
    ngrams: Ngrams, buckets: BroadcastHandle[Vocabulary], vectors: BlockMatrix
) -> Subwords:
    return Subwords(ngrams, buckets.value(), vectors)


def _word_model(
    words: BroadcastHandle[Vocabulary], tables: BroadcastHandle[Any], **fields: Any
) -> Embedding:
    counts, tree = tables.value()
    return Embedding(Vocabulary(words.value().words, counts), tree=tree, **fields)


def _table_task(
    words: BroadcastHandle[Vocabulary], matrix: BlockMatrix, batches: Batches
) -> Batches:
    for rows in (batch["id"].to_numpy() for batch in batches):
        listed = for_spark(words.value().words_at(rows))
        yield pa.record_batch({"word": listed, "vector": as_lists(matrix[rows])})


def _count_task(
    words: BroadcastHandle[Vocabulary],
    counts: BroadcastHandle[Any],
    batches: Batches,
) -> Batches:
    for rows in (batch["id"].to_numpy() for batch in batches):
        listed = for_spark(words.value().words_at(rows))
        yield pa.record_batch({"word": listed, "count": counts.value()[rows]})


def embedding_from(table: DataFrame, word_col: str, vector_col: str) -> Embedding:
    for name in {word_col, vector_col} - set(table.columns):
        raise InputError(f"there is no column {name!r}; the columns are {table.columns}")
    word_type, kind = (table.schema[name].dataType for name in (word_col, vector_col))
    if not holds_tokens(ArrayType(word_type)):
        raise InputError(f"column {word_col!r} must hold strings or integers")
    vector = sql.col(quote_column(vector_col))
    if isinstance(kind, VectorUDT):
        vector = sql.when(vector.isNotNull(), vector_to_array(vector))
    elif not (isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType)):
        raise InputError(f"column {vector_col!r} must hold vectors, or arrays of numbers")
    pairs = table.select(quote_column(word_col), vector.cast("array<float>")).toDF("word", "vector")

    with cached_if_allowed(pairs):
        rows, size = pairs.agg(sql.count("*"), sql.max(sql.size("vector"))).collect()[0]
        if not rows:
            raise InputError("the table of vectors has no rows")
        bytes_needed = rows * (4 * max(size or 0, 0) + 32)
        collected = collect_by_key(pairs, "word", bytes_needed, result_budget(table.sparkSession))
    try:
        words = require_distinct(word_column(collected))
        return Embedding(Vocabulary(words), vector_column(collected, size or 1))
    except ValueError as error:
        raise InputError(f"cannot use the table of vectors: {error}") from None
