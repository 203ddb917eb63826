"""Infers the vector of each row's document, as a column."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, SparkSession

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.spark.platform.cluster import executor_slots
from sparkw2v.spark.platform.containers import fits_a_worker, worker_room
from sparkw2v.spark.platform.host_files import executor_turn
from sparkw2v.spark.serving.means import RowSums, mean_vectors, pack_tokens, unpack_tokens
from sparkw2v.spark.serving.served import ServedModel
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.documents import Inference
from sparkw2v.word2vec.model import Embedding


def inferred_column(
    spark: SparkSession, served: ServedModel, tokens: Column, epochs: int | None
) -> Column:
    """Returns each row's vector, by the words' part of a Doc2Vec model."""
    model = served.model
    matrices = model.vectors, model.tree_weights, model.negative_weights
    size = sum(4 * each.shape[0] * each.shape[1] for each in matrices if each is not None)
    at_once = 0
    if not fits_a_worker(spark, size):
        at_once = max(int(executor_slots(spark) * worker_room(spark) / 2 / size), 1)
    task = _Task(served.word_model(spark), epochs, at_once)
    packed = pack_tokens(tokens, model.vocabulary)
    return mean_vectors(task, model.vectors.shape[1], packed)


@dataclass(frozen=True)
class _Task:
    """What Spark's tasks run. A worker lays the model out once for all the tasks of a column."""

    word_model: Callable[[], Embedding] = field(compare=False)
    epochs: int | None
    at_once: int
    """If an executor has room for only so many copies, workers take turns, and keep none."""
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, packed: pa.Array) -> RowSums:
        with executor_turn(self.at_once):
            vocabulary, inference = (_load_inference if self.at_once else _load_once)(self)
            vectors = inference.vectors(Bags(*unpack_tokens(packed, vocabulary)), self.epochs)
            del inference
        return vectors.astype(np.float64), np.ones(len(vectors), np.int64)


def _load_inference(task: _Task) -> tuple[Vocabulary, Inference]:
    model = task.word_model()
    return model.vocabulary, Inference(model)


_load_once = lru_cache(maxsize=1)(_load_inference)
