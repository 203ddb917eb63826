"""Neighbours and recommendations for a whole column. Each task ranks the model for its rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    IntegerType,
    IntegralType,
    LongType,
    NumericType,
    StringType,
    StructType,
)

from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.native.search import Changes
from sparkw2v.spark.platform.broadcast import BroadcastHandle
from sparkw2v.spark.platform.tasks import arrow_function
from sparkw2v.spark.serving.means import pack_tokens, unpack_tokens
from sparkw2v.spark.serving.served import ServedModel, for_spark
from sparkw2v.storage.parts import BlockMatrix
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.recommending.recommender import Overrides
from sparkw2v.word2vec.search.filters import Filter
from sparkw2v.word2vec.search.lookup import normalise_column
from sparkw2v.word2vec.search.neighbours import Search
from sparkw2v.word2vec.search.queries import check_count, has_neighbours, scored_matrix
from sparkw2v.word2vec.subwords import Subwords

MOST_NEIGHBOURS = 1000
"""Spark hands over 10,000 queries at a time, and their answers must fit in one Arrow batch."""

WORD_TYPES = {"string": StringType(), "int": IntegerType(), "bigint": LongType()}


def check_table_count(count: int) -> None:
    """Refuses a number of matches for each row that a table cannot hold."""
    check_count(count)
    if count > MOST_NEIGHBOURS:
        raise InputError(f"a table holds up to {MOST_NEIGHBOURS:,} neighbours of each query")


def matches_type(word_type: DataType) -> DataType:
    return ArrayType(StructType().add("word", word_type).add("similarity", DoubleType()))


def as_matches(
    vocabulary: Vocabulary, rows: Ids, scores: Floats, asked: NDArray[np.bool_]
) -> pa.Array:
    """Returns a list of words and scores for each query that was `asked`, and else a null."""
    found, lengths = rows >= 0, np.zeros(len(asked), np.int32)
    lengths[asked] = found.sum(axis=1)
    columns = for_spark(vocabulary.words_at(rows[found])), scores[found].astype(np.float64)
    matches = pa.StructArray.from_arrays(columns, ["word", "similarity"])
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, matches, mask=pa.array(~asked))


@dataclass(frozen=True)
class NeighbourFinder:
    """Finds the nearest words for a column of queries, in Spark's tasks."""

    words: BroadcastHandle[Vocabulary]
    inputs: BlockMatrix
    search: Search
    count: int
    among: Filter | None
    word_type: DataType
    subwords: Callable[[], Subwords] | None
    phrases: BroadcastHandle[Phrasing] | None

    @classmethod
    def of(
        cls,
        spark: SparkSession,
        served: ServedModel,
        count: int,
        among: Filter | None,
        score: str,
    ) -> "NeighbourFinder":
        check_table_count(count)
        matrix = served.matrix(spark, scored_matrix(served.model, score))
        search = Search(matrix, score == "cosine")
        inputs = served.matrix(spark, served.model.vectors)
        of_words = WORD_TYPES[served.word_type], served.subwords(spark), served.spelling(spark)
        return cls(served.words(spark), inputs, search, count, among, *of_words)

    def of_vocabulary(self, spark: SparkSession, metadata: dict[str, float]) -> DataFrame:
        word = arrow_function(self._words_at, self.word_type)("id")
        found = arrow_function(self._of_rows, self._result_type)("id")
        return spark.range(len(self.inputs)).select(
            word.alias("word"), found.alias("neighbours", metadata=metadata)
        )

    def of_column(self, queries: Column, kind: DataType) -> Column:
        """Returns each query's neighbours, or null for a word with no vector or zeros."""
        if isinstance(kind, VectorUDT):
            queries = sql.when(queries.isNotNull(), vector_to_array(queries))
        elif not (isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType)):
            if not isinstance(kind, StringType if self.word_type == StringType() else IntegralType):
                raise InputError(
                    f"the queries are {kind.simpleString()}, but must be vectors, or words of "
                    f"type {self.word_type.simpleString()}"
                )
            filled = sql.coalesce(queries, sql.lit(0).cast(kind))  # see `arrow_function`
            return arrow_function(self._of_words, self._result_type)(filled)
        return arrow_function(self._of_vectors, self._result_type)(queries.cast("array<double>"))

    @property
    def _result_type(self) -> DataType:
        return matches_type(self.word_type)

    def _words_at(self, rows: pa.Array) -> pa.Array:
        return for_spark(self.words.value().words_at(rows))

    def _of_words(self, words: pa.Array) -> pa.Array:
        phrases = self.phrases.value() if self.phrases else None
        words, ids = normalise_column(phrases, self.words.value(), words)
        if not self.subwords:
            return self._of_rows(ids)
        vectors = np.empty((len(ids), self.inputs.shape[1]), np.float32)
        vectors[ids >= 0] = self.inputs[ids[ids >= 0]]
        vectors[ids < 0] = self.subwords().vectors_of(words.filter(ids < 0))
        return self._answers(vectors, ids, np.ones(len(ids), bool))

    def _of_rows(self, rows: pa.Array | Ids) -> pa.Array:
        ids = np.asarray(rows, np.int32)
        return self._answers(self.inputs[ids[ids >= 0]], ids[ids >= 0], asked=ids >= 0)

    def _of_vectors(self, lists: pa.Array) -> pa.Array:
        lists, size = lists.cast(pa.list_(pa.float64())), self.inputs.shape[1]
        values = lists.flatten().to_numpy(zero_copy_only=False)
        lengths = pc.list_value_length(lists).drop_null().to_numpy()
        if (lengths != size).any() or not np.isfinite(values).all():
            raise InputError(f"a query vector must be {size} finite numbers")
        asked = lists.is_valid().to_numpy(zero_copy_only=False)
        return self._answers(values.reshape(-1, size), np.full(len(lengths), -1, np.int32), asked)

    def _answers(
        self, vectors: NDArray[np.floating], excluded: Ids, asked: NDArray[np.bool_]
    ) -> pa.Array:
        directed, answered = has_neighbours(vectors, excluded), asked.copy()
        answered[asked] = directed
        rows, scores = self.search.best(
            vectors[directed], self.count, Changes.leaving_out(excluded[directed]), self.among
        )
        return as_matches(self.words.value(), rows, scores, answered)


def recommendations(
    spark: SparkSession,
    served: ServedModel,
    count: int,
    among: Filter | None,
    overrides: Overrides,
    *lists: Column,
) -> Column:
    """Returns the best items after each history. `lists` are the histories and, perhaps, what to
    exclude for each."""
    check_table_count(count)
    recommender, words, spelling = (
        served.recommender(spark),
        served.words(spark),
        served.spelling(spark),
    )

    def recommend(*packed: pa.Array) -> pa.Array:
        vocabulary, phrasing = words.value(), spelling.value() if spelling else None
        histories, *others = (Bags(*unpack_tokens(each, vocabulary, phrasing)) for each in packed)
        found = recommender.best(histories, count, among, next(iter(others), None), overrides)
        return as_matches(vocabulary, *found, np.ones(len(packed[0]), bool))

    packed = (pack_tokens(tokens, served.model.vocabulary) for tokens in lists)
    return arrow_function(recommend, matches_type(WORD_TYPES[served.word_type]))(*packed)
