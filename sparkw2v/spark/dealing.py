"""The deal on Spark: encoded chunks become each partition's runs, and stay there."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from sparkw2v.spark.corpus import SparkCorpus
from sparkw2v.spark.versions import collect_arrow, placed
from sparkw2v.text.encoded import Encoded
from sparkw2v.text.runs import Deal, Piece, Run, joined
from sparkw2v.text.vocabulary import Vocabulary

PIECES = "partition int, turn bigint, position bigint, payload binary"


def digest(corpus: SparkCorpus, vocabulary: Vocabulary) -> int:
    parts = corpus.map_encoded(vocabulary, _digest_task, "digest bigint").collect()
    return int(sum(part.digest for part in parts)) % 2**64


def pieces_of(corpus: SparkCorpus, vocabulary: Vocabulary, deal: Deal) -> DataFrame:
    """Wherever they were made."""
    return corpus.map_encoded(vocabulary, partial(_pieces_task, deal), PIECES)


class PlacedPieces:
    """Pieces in their partitions, in the order of training."""

    def __init__(self, pieces: DataFrame, partitions: int) -> None:
        moved = placed(pieces, "partition", partitions).drop("partition")
        self._pieces = moved.sortWithinPartitions("turn", "position").persist()

    def samples(self) -> dict[int, Run]:
        payloads = collect_arrow(self._pieces.where("turn < 0"))["payload"].to_pylist()
        return {run.turn: run for run in joined(payloads)}

    def payloads(self, turns: range) -> DataFrame:
        """Those of other turns never reach Python."""
        chosen = self._pieces.where(f"turn >= {turns.start} and turn < {turns.stop}")
        return chosen.select("payload")

    def close(self) -> None:
        self._pieces.unpersist()


def _digest_task(chunks: Iterator[Encoded]) -> Iterator[pa.RecordBatch]:
    total = sum(chunk.digest() for chunk in chunks)
    yield pa.record_batch({"digest": np.array([total % 2**64], np.uint64).view(np.int64)})


def _pieces_task(deal: Deal, chunks: Iterator[Encoded]) -> Iterator[pa.RecordBatch]:
    kinds = pa.int32(), pa.int64(), pa.int64(), pa.binary()
    for chunk in chunks:
        if pieces := list(deal.pieces(chunk)):
            columns = map(pa.array, zip(*pieces, strict=True), kinds)
            yield pa.record_batch(list(columns), names=Piece._fields)
