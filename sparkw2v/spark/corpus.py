"""The corpus on Spark: one pass over the input, counting, and the deal to partitions."""

import zlib
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark import RDD, Broadcast, TaskContext
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType

from sparkw2v.errors import InputError
from sparkw2v.spark.cluster import result_budget
from sparkw2v.spark.worker import settle_in
from sparkw2v.text.chunks import Chunk, chunked
from sparkw2v.text.encoded import Encoded
from sparkw2v.text.lines import token_lists
from sparkw2v.text.runs import Deal, Piece, Run, joined
from sparkw2v.text.vocabulary import Census, Vocabulary, WordCounter

# A chunk's place in the input, and what it held when it was counted.
_PLACE, _CONTENT = ("origin", "source", "index"), ("rows", "tokens", "checksum")
_PIECES = "partition int, turn bigint, position bigint, payload binary"

# The JVM copies a value several times. So the ids of a chunk with one huge row go on in further
# records, which hold nothing else.
_RECORD_IDS = 4_000_000

Starts = dict[tuple[Any, ...], tuple[int, int]]
"""The first row and token of each chunk, by its place and content."""


class SparkCorpus:
    def __init__(self, rows: DataFrame, fit_id: str, lowercase: bool = False) -> None:
        """The first column of `rows` holds token lists or lines. Rows are taken in the order of
        partitions, unless a second column names where in the input each partition's came from.
        """
        self._spark = rows.sparkSession
        kind = rows.schema[0].dataType
        word = kind.elementType.simpleString() if isinstance(kind, ArrayType) else "string"
        # The fit's id keeps Spark from sharing this cache with another fit of the same rows.
        self._chunks = rows.mapInArrow(
            partial(_chunk_task, lowercase, fit_id),
            "origin string, source int, index int, rows bigint, tokens bigint, checksum bigint, "
            f"size bigint, words array<{word}>, counts array<bigint>, ids binary, lengths binary",
        )
        self._starts: Starts = {}
        self._shipped: Broadcast[tuple[Vocabulary, Starts]] | None = None
        self._pieces: DataFrame | None = None
        self._slices: dict[range, RDD[bytes]] = {}

    def count(self, min_count: int) -> Census:
        self._chunks.persist()
        rows = tokens = size = 0
        heads = self._chunks.select(*_PLACE, *_CONTENT, "size").where("rows is not null")
        for chunk in sorted(heads.collect()):
            self._starts[chunk[:-1]] = rows, tokens
            rows, tokens, size = rows + chunk.rows, tokens + chunk.tokens, size + chunk.size
        budget = result_budget(self._spark.sparkContext)
        if size > budget // 2:
            return Census(rows, tokens, *self._count_in_spark(min_count, budget))
        counter = WordCounter()  # quicker than a shuffle
        for batch in self._chunks.select("words", "counts").toArrow().to_batches():
            counter.add(batch["words"].flatten(), batch["counts"].flatten())
        return counter.census(rows)

    def _count_in_spark(self, min_count: int, budget: int) -> tuple[int, pa.Table]:
        entries = self._chunks.select(sql.inline(sql.arrays_zip("words", "counts")))
        totals = entries.groupBy(sql.col("words").alias("word")).agg(
            sql.sum("counts").alias("count")
        )
        frequent = totals.where(sql.col("count") >= min_count).persist()
        try:
            entry_bytes = sql.octet_length(sql.col("word").cast("string")) + 16
            size, top = frequent.agg(sql.sum(entry_bytes), sql.max("count")).collect()[0]
            waves = (size or 0) // budget + 1
            wave = sql.pmod(sql.xxhash64("word"), sql.lit(waves))
            table = pa.concat_tables(frequent.where(wave == i).toArrow() for i in range(waves))
            return top or totals.agg(sql.max("count")).collect()[0][0], table
        finally:
            frequent.unpersist()

    def digest(self, vocabulary: Vocabulary) -> int:
        task = partial(_digest_task, self._ship(vocabulary))
        parts = self._chunks.drop("counts").mapInArrow(task, "digest bigint").collect()
        return int(sum(part.digest for part in parts)) % 2**64

    def encoded(self, vocabulary: Vocabulary, deal: Deal) -> DataFrame:
        """The pieces of the corpus, wherever they were made."""
        task = partial(_encode_task, self._ship(vocabulary), deal)
        return self._chunks.drop("counts").mapInArrow(task, _PIECES)

    def stored(self, path: str) -> DataFrame:
        return self._spark.read.schema(_PIECES).parquet(path)

    def place(self, pieces: DataFrame, partitions: int) -> Run | None:
        """Moves the pieces to their partitions and keeps them there. Returns the probe."""
        placed = pieces.repartitionById(partitions, "partition").drop("partition")
        self._pieces = placed.sortWithinPartitions("turn", "position").persist()
        probe = self._pieces.where("turn < 0").collect()
        self._chunks.unpersist()
        return {run.turn: run for run in joined(bytes(piece.payload) for piece in probe)}

    def slice(self, turns: range) -> RDD[bytes]:
        """Each partition's pieces for some turns, in order. The rest never reach Python."""
        assert self._pieces is not None
        if turns not in self._slices:
            chosen = self._pieces.where(f"turn >= {turns.start} and turn < {turns.stop}")
            # DataFrame.rdd would pickle each payload in the JVM; these are the bytes as they are.
            context = self._spark.sparkContext
            jvm: Any = context._jvm
            binary = getattr(jvm, "org.apache.spark.sql.Encoders").BINARY()
            payloads = getattr(chosen.select("payload")._jdf, "as")(binary).javaRDD()
            self._slices[turns] = RDD(payloads, context, NoOpSerializer())
        return self._slices[turns]

    def close(self) -> None:
        for cached in (self._pieces, self._chunks):
            if cached is not None:
                cached.unpersist()
        for rdd in list(self._slices.values())[:1]:
            rdd.cleanShuffleDependencies()
        if self._shipped:
            self._shipped.destroy()

    def _ship(self, vocabulary: Vocabulary) -> Broadcast[tuple[Vocabulary, Starts]]:
        if not self._shipped:
            words = Vocabulary(vocabulary.words)
            self._shipped = self._spark.sparkContext.broadcast((words, self._starts))
        return self._shipped


def _chunk_task(
    lowercase: bool, _fit_id: str, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    settle_in()
    context = TaskContext.get()
    assert context
    index = 0
    for origin, parts in groupby(_by_origin(batches), key=lambda part: part[0]):
        for chunk in chunked(token_lists(rows, lowercase) for _, rows in parts):
            counts, entries = chunk.counts(), [0, len(chunk.words)]
            record = pa.record_batch(
                {
                    "origin": [origin],
                    "source": pa.array([context.partitionId()], pa.int32()),
                    "index": pa.array([index], pa.int32()),
                    "rows": [len(chunk.lengths)],
                    "tokens": [len(chunk.ids)],
                    "checksum": [zlib.crc32(chunk.ids.data)],
                    "size": [chunk.words.nbytes + counts.nbytes],
                    "words": pa.ListArray.from_arrays(entries, chunk.words),
                    "counts": pa.ListArray.from_arrays(entries, counts),
                    "ids": _as_binary(chunk.ids[:_RECORD_IDS]),
                    "lengths": _as_binary(chunk.lengths),
                }
            )
            yield record
            blank = {field.name: pa.nulls(1, field.type) for field in record.schema}
            for at in range(_RECORD_IDS, len(chunk.ids), _RECORD_IDS):
                yield pa.record_batch(
                    {**blank, "ids": _as_binary(chunk.ids[at : at + _RECORD_IDS])}
                )
            index += 1


def _as_binary(values: NDArray[Any]) -> pa.Array:
    return pa.array([values.tobytes()], pa.binary())


def _by_origin(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.Array]]:
    for batch in batches:
        if batch.num_columns == 1:
            yield "", batch.column(0)
            continue
        origins, start = pc.run_end_encode(batch.column(1)), 0
        for origin, stop in zip(
            origins.values.to_pylist(), origins.run_ends.to_pylist(), strict=True
        ):
            yield origin, batch.column(0)[start:stop]
            start = stop


def _read_chunks(
    starts: Starts, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[Chunk, int, int]]:
    settle_in()
    records = (batch.slice(i, 1) for batch in batches for i in range(batch.num_rows))
    for record in records:
        key = tuple(record[name][0].as_py() for name in _PLACE + _CONTENT)
        if key not in starts:
            raise InputError(
                "Spark lost part of the corpus and read it again, but the input had changed; "
                "set checkpointDir, or write the input to files first"
            )
        further = range(_RECORD_IDS, record["tokens"][0].as_py(), _RECORD_IDS)
        parts = [record, *islice(records, len(further))]
        ids = np.concatenate(
            [np.frombuffer(part["ids"][0].as_buffer(), np.int32) for part in parts]
        )
        lengths = np.frombuffer(record["lengths"][0].as_buffer(), np.int64)
        yield Chunk(record["words"][0].values, ids, lengths), *starts[key]


def _digest_task(
    shipped: Broadcast[tuple[Vocabulary, Starts]], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    vocabulary, starts = shipped.value
    total = sum(
        Encoded.of(chunk, vocabulary, 0, 0).digest() for chunk, *_ in _read_chunks(starts, batches)
    )
    yield pa.record_batch({"digest": np.array([total % 2**64], np.uint64).view(np.int64)})


def _encode_task(
    shipped: Broadcast[tuple[Vocabulary, Starts]], deal: Deal, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    vocabulary, starts = shipped.value
    kinds = pa.int32(), pa.int64(), pa.int64(), pa.binary()
    for chunk, first_row, first_token in _read_chunks(starts, batches):
        if pieces := list(deal.pieces(Encoded.of(chunk, vocabulary, first_row, first_token))):
            columns = map(pa.array, zip(*pieces, strict=True), kinds)
            yield pa.record_batch(list(columns), names=Piece._fields)
