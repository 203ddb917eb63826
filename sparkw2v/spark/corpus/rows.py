"""The corpus on Spark: one pass over the input, counting and encoding."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StringType

from sparkw2v.corpus.chunks import (
    ROW_FIELDS,
    TAG,
    WEIGHT,
    Chunk,
    EncodedChunk,
    annotated,
    fields_of,
    make_chunks,
)
from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.readers.lines import token_lists
from sparkw2v.corpus.segments import MOST_HELD_OUT_TOKENS
from sparkw2v.corpus.vocabulary import Vocabulary, WordCounter, WordCounts
from sparkw2v.spark.corpus.chunk_records import (
    PLACE,
    Key,
    as_records,
    from_records,
    records_schema,
)
from sparkw2v.spark.corpus.counting import count_in_spark, distinct_tags
from sparkw2v.spark.corpus.packed_tokens import packed, unpacked
from sparkw2v.spark.corpus.tiny_input import tiny_input
from sparkw2v.spark.platform.broadcast import BroadcastHandle, Value, broadcaster_for
from sparkw2v.spark.platform.cluster import result_budget
from sparkw2v.spark.platform.compat import collect_arrow
from sparkw2v.spark.platform.failures import clean_up
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow, map_numbers

# Spark 3.5 puts up to 10,000 records in one Arrow batch whatever their size, and a batch holds
# 2 GB. So a large partition, such as one gzipped file, goes back to Python in several sections.
_SECTION_BYTES = 256 << 20

# Up to this many bytes, even the words that a limit on the vocabulary will drop go to the driver.
_SMALL_DICTIONARIES = 1 << 20

# A corpus of up to this many bytes comes to the driver whole, in place of its words alone.
_SMALL_BYTES = 8 << 20

Starts = dict[Key, tuple[int, int]]
"""The first row and token of each chunk, by its place and content."""

EncodedTask = Callable[[Iterator[EncodedChunk]], Batches]
ChunkTask = Callable[[Iterator[Chunk]], Batches]
Rewriting = Callable[[Chunk], Chunk]


class _Head(NamedTuple):
    """What is known of a chunk without its arrays. It starts with the chunk's `Key`."""

    origin: str
    source: int
    number: int
    rows: int
    tokens: int
    checksum: int
    size: int
    section: int


class SparkCorpus(Corpus, Protocol):
    """A corpus whose chunks are encoded in Spark's tasks."""

    spark: SparkSession

    def map_encoded(self, vocabulary: Vocabulary, task: EncodedTask, schema: str) -> DataFrame:
        """Returns what `task` makes of each Spark partition's encoded chunks."""

    def uncache(self) -> None:
        """Says that the chunks will be needed again only if an executor is lost."""


class RowsCorpus:
    """The `SparkCorpus` of a DataFrame's rows, which it keeps in Spark's cache as chunks."""

    def __init__(self, rows: DataFrame, lowercase: bool = False) -> None:
        """The first column of `rows` holds token lists or lines. Rows are taken in the order of
        partitions, unless a column `origin` says where in the input each partition's came from.
        Further columns are named as the `ROW_FIELDS` are.
        """
        self.spark = rows.sparkSession
        self._broadcaster = broadcaster_for(self.spark)
        kind = rows.schema[0].dataType
        word = kind.elementType.simpleString() if isinstance(kind, ArrayType) else "string"
        further = (field for field in rows.schema.fields[1:] if field.name in ROW_FIELDS)
        self._fields = {field.name: field.dataType.simpleString() for field in further}
        self._tagged, self.is_text = TAG in self._fields, word.startswith("string")
        self._schema = records_schema(word, self._fields)
        self._rows, self._lowercase = _with_packed_tokens(rows), lowercase
        self._handles: dict[int, BroadcastHandle[tuple[Vocabulary, Starts]]] = {}
        self._further_handles: list[BroadcastHandle[Any]] = []

    @cached_property
    def _records_here(self) -> list[pa.RecordBatch] | None:
        """The chunks of a tiny input, which the driver makes so that no worker need start."""
        if self._fields or not self.is_text or (rows := tiny_input(self._rows)) is None:
            return None
        return list(_chunk_records(self._lowercase, _SECTION_BYTES, 0, iter([rows])))

    @cached_property
    def _chunks(self) -> DataFrame:
        if (records := self._records_here) is not None:
            return map_numbers(self.spark, 1, lambda _: records, self._schema, tasks=1)
        # The id keeps Spark from sharing this cache with another fit of the same rows.
        task = partial(_chunk_task, self._lowercase, _SECTION_BYTES, uuid.uuid4().hex)
        return map_in_arrow(self._rows, task, self._schema)

    @cached_property
    def _heads(self) -> list[_Head]:
        """Makes the one pass, which caches the chunks. Gives all but their content, in order."""
        rows: Sequence[Any]
        if (records := self._records_here) is not None:
            rows = [[each[name][0].as_py() for name in _Head._fields] for each in records]
        else:
            rows = self._chunks.persist().select(*_Head._fields).where("rows is not null").collect()
        return sorted(head for head in map(_Head._make, rows) if head.rows is not None)

    @property
    def dictionaries(self) -> DataFrame:
        """Lists of the chunks' `words`, and of their `counts`."""
        return self._chunks.select("words", "counts")

    def size(self) -> tuple[int, int]:
        """Returns the numbers of rows and of tokens."""
        return sum(c.rows for c in self._heads), sum(c.tokens for c in self._heads)

    def count(
        self, min_count: int, most: int | None = None, known: Vocabulary | None = None
    ) -> WordCounts:
        counts = self._count_words(min_count, most, known)
        counts = replace(counts, is_weighted=WEIGHT in self._fields)
        return replace(counts, tags=distinct_tags(self._chunks)) if self._tagged else counts

    def _count_words(
        self, min_count: int, most: int | None, known: Vocabulary | None
    ) -> WordCounts:
        (rows, tokens), size = self.size(), sum(chunk.size for chunk in self._heads)
        is_limited = size > _SMALL_DICTIONARIES and (most or known is not None)
        if is_limited or size > result_budget(self.spark) // 2:
            found = count_in_spark(self.dictionaries, min_count, most, known)
            return WordCounts(rows, tokens, *found)
        counter = WordCounter()  # quicker than a shuffle
        if self.is_small:
            for _, chunk in self._collected:
                counter.add(chunk.words, chunk.counts())
        else:
            for batch in collect_arrow(self.dictionaries).to_batches():
                counter.add(batch["words"].flatten(), batch["counts"].flatten())
        return counter.word_counts(rows)

    @property
    def is_small(self) -> bool:
        """Whether the driver holds the whole corpus. Tags may be of any size, so it has none."""
        size = sum(
            c.size + 4 * c.tokens + 8 * c.rows * (1 + len(self._fields)) for c in self._heads
        )
        return not self._tagged and size <= min(_SMALL_BYTES, result_budget(self.spark) // 2)

    @cached_property
    def _collected(self) -> list[tuple[Key, Chunk]]:
        records = self._records_here or collect_arrow(self._chunks).to_batches()
        return sorted(from_records(iter(records), self._starts()), key=itemgetter(0))

    def chunks(self) -> list[Callable[[], Chunk]]:
        """Makes a corpus that `is_small` a `ChunkedCorpus` too."""
        return [partial(itemgetter(1), entry) for entry in self._collected]

    def encoders(self, vocabulary: Vocabulary) -> Iterator[Callable[[], EncodedChunk]]:
        """Makes a corpus that `is_small` a `LocalCorpus` too."""
        starts = self._starts()
        for key, chunk in self._collected:
            yield partial(EncodedChunk.of, chunk, vocabulary, *starts[key])

    def map_encoded(self, vocabulary: Vocabulary, task: EncodedTask, schema: str) -> DataFrame:
        if id(vocabulary) not in self._handles:
            value = vocabulary.without_counts(), self._starts()
            self._handles[id(vocabulary)] = self._broadcaster.broadcast(value)
        handle = self._handles[id(vocabulary)]
        return self._mapped(lambda batches: task(_encode_chunks(handle, iter(batches))), schema)

    def map_chunks(self, task: ChunkTask, schema: str) -> DataFrame:
        """Returns what `task` makes of each Spark partition's chunks."""
        handle = self.broadcast(self._starts())
        return self._mapped(lambda batches: task(_chunks(handle, iter(batches))), schema)

    def rewrite(self, function: Rewriting) -> None:
        """Replaces each chunk in the cache with what `function` makes of it."""
        task = partial(_rewriting_task, self.broadcast((function, self._starts())))
        earlier, self._chunks = self._chunks, self._mapped(task, self._schema)
        self._records_here = None
        del self._heads
        vars(self).pop("_collected", None)
        try:
            self.size()  # fills the new cache while the earlier one is there
        finally:
            clean_up(earlier.unpersist)

    def uncache(self) -> None:
        if "_chunks" in vars(self):
            self._chunks.unpersist()

    def close(self) -> None:
        self.uncache()
        for handle in (*self._handles.values(), *self._further_handles):
            self._broadcaster.release(handle)

    def _starts(self) -> Starts:
        starts, row, token = {}, 0, 0
        for chunk in self._heads:
            starts[chunk[:-2]] = row, token
            row, token = row + chunk.rows, token + chunk.tokens
        return starts

    def broadcast(self, value: Value) -> BroadcastHandle[Value]:
        """Sends tasks a value that lasts as long as the corpus."""
        self._further_handles.append(handle := self._broadcaster.broadcast(value))
        return handle

    def _mapped(self, task: Callable[..., Batches], schema: str) -> DataFrame:
        # The last is open-ended, so that an input that has since grown is still noticed.
        last = max((chunk.section for chunk in self._heads), default=0)
        section = sql.least("section", sql.lit(last))
        results = (
            self._chunks.where(section == number)
            .drop("counts", "section")
            .transform(map_in_arrow, task, schema)
            for number in range(last + 1)
        )
        return reduce(lambda first, second: first.union(second), results)


def _with_packed_tokens(rows: DataFrame) -> DataFrame:
    """Names the first column `tokens`, and packs it if it holds lists of strings."""
    kind, rows = rows.schema[0].dataType, rows.toDF("tokens", *rows.columns[1:])
    if not (isinstance(kind, ArrayType) and isinstance(kind.elementType, StringType)):
        return rows
    return rows.withColumns({"tokens": packed(sql.col("tokens")), "size": sql.size("tokens")})


def _chunk_task(lowercase: bool, section_bytes: int, _id: str, batches: Batches) -> Batches:
    context = TaskContext.get()
    assert context
    return _chunk_records(lowercase, section_bytes, context.partitionId(), batches)


def _chunk_records(lowercase: bool, section_bytes: int, source: int, batches: Batches) -> Batches:
    index = full_sections = written = 0
    for origin, parts in groupby(_by_origin(batches, lowercase), key=lambda part: part[0]):
        for chunk in make_chunks(rows for _, rows in parts):
            if written >= section_bytes:
                full_sections, written = full_sections + 1, 0
            for record in as_records(chunk, (origin, source, index), full_sections):
                written += record.nbytes
                yield record
            index += 1


def _rewriting_task(handle: BroadcastHandle[tuple[Rewriting, Starts]], batches: Batches) -> Batches:
    function, starts = handle.value()
    for key, chunk in from_records(batches, starts):
        # Each section is by now a partition of its own.
        yield from as_records(function(chunk), key[: len(PLACE)], section=0)


def _by_origin(batches: Batches, lowercase: bool) -> Iterator[tuple[str, pa.Array]]:
    def rows_of(batch: pa.RecordBatch) -> pa.Array:
        rows = batch["tokens"]
        if "size" in batch.schema.names:
            rows = unpacked(rows, batch["size"])
        return annotated(token_lists(rows, lowercase), fields_of(batch))

    for batch in batches:
        if "origin" not in batch.schema.names:
            yield "", rows_of(batch)
            continue
        origins, start = pc.run_end_encode(batch["origin"]), 0
        for origin, stop in zip(
            origins.values.to_pylist(), origins.run_ends.to_pylist(), strict=True
        ):
            yield origin, rows_of(batch[start:stop])
            start = stop


def _encode_chunks(
    handle: BroadcastHandle[tuple[Vocabulary, Starts]], batches: Batches
) -> Iterator[EncodedChunk]:
    vocabulary, starts = handle.value()
    for key, chunk in from_records(batches, starts):
        yield EncodedChunk.of(chunk, vocabulary, *starts[key])


def _chunks(handle: BroadcastHandle[Starts], batches: Batches) -> Iterator[Chunk]:
    return (chunk for _, chunk in from_records(batches, handle.value()))


def validation_batches(rows: DataFrame, lowercase: bool = False) -> Iterator[pa.Array]:
    """Brings to the driver about as many rows of token lists or lines as a fit scores."""
    column = rows.select(rows.columns[0]).toDF("tokens").where("tokens is not null")
    is_lists = isinstance(column.schema[0].dataType, ArrayType)
    tokens = sql.size("tokens") if is_lists else sql.length("tokens") / 6
    count, total = column.agg(sql.count("*"), sql.sum(tokens)).collect()[0]
    if total and total > MOST_HELD_OUT_TOKENS:
        column = column.limit(int(count * MOST_HELD_OUT_TOKENS / total) + 1)
    for batch in collect_arrow(column)["tokens"].chunks:
        yield token_lists(batch, lowercase)
