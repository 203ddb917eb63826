"""Shuffles the encoded corpus to its partitions, and stores it."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkw2v.base.encryption import Cipher
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.encoded_folder import (
    CHUNK_SCHEMA,
    EncodedCorpus,
    as_record,
    from_records,
    renumber,
)
from sparkw2v.corpus.segments import CORPUS_FOLDER, Partitioner, Segment, join_parts
from sparkw2v.corpus.vocabulary import Vocabulary, WordCounts
from sparkw2v.errors import InputError
from sparkw2v.spark.corpus.rows import EncodedTask, SparkCorpus
from sparkw2v.spark.platform.compat import collect_arrow
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow
from sparkw2v.storage.location import Location

# A part's step is stored as `turn`, which is how version 1 of the checkpoints spells it.
PARTS_SCHEMA = "partition int, turn bigint, position bigint, payload binary"
_COLUMNS = [column.split()[0] for column in PARTS_SCHEMA.split(",")]


def segment_parts(
    corpus: SparkCorpus,
    vocabulary: Vocabulary,
    partitioner: Partitioner,
    cipher: Cipher | None = None,
) -> DataFrame:
    """Cuts the encoded corpus into parts of segments, each tagged with its partition and step.
    Any `cipher` encrypts their payloads."""
    return corpus.map_encoded(vocabulary, partial(_parts_task, partitioner, cipher), PARTS_SCHEMA)


def store_parts(parts: DataFrame, folder: Location, resuming: bool) -> DataFrame:
    """Stores the parts in a fit's folder, unless it is resuming, and reads them from there.

    A file that is lost or damaged then fails the fit, whatever Spark's settings."""
    if not resuming:
        writer = parts.write.mode("overwrite").option("parquet.block.size", 16 << 20)
        writer.parquet((folder / CORPUS_FOLDER).to_write)
    strict = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}
    reader = parts.sparkSession.read.schema(PARTS_SCHEMA).options(**strict)
    checked = reader.option("parquet.page.verify-checksum.enabled", "true")
    return checked.parquet((folder / CORPUS_FOLDER).to_read)


def samples_of(parts: DataFrame, cipher: Cipher | None = None) -> dict[int, Segment]:
    """Brings to the driver the segments that are scored and never trained, by their step."""
    try:
        samples = collect_arrow(parts.where("turn < 0"))
    except Exception as error:  # this is the first job to read a stored corpus
        if damaged := re.search(rf"reading file (\S*/{CORPUS_FOLDER}/\S*\.parquet)", str(error)):
            raise InputError(
                f"cannot read {damaged[1]}, which holds part of the encoded corpus; restore it, "
                "or delete the checkpoint"
            ) from error
        raise
    ordered = samples.sort_by([("turn", "ascending"), ("position", "ascending")])
    payloads = map(cipher.decrypt if cipher else bytes, ordered["payload"].to_pylist())
    return {segment.step: segment for segment in join_parts(payloads)}


def _parts_task(
    partitioner: Partitioner, cipher: Cipher | None, chunks: Iterator[EncodedChunk]
) -> Batches:
    encrypt = cipher.encrypt if cipher else bytes
    kinds = pa.int32(), pa.int64(), pa.int64(), pa.binary()
    for chunk in chunks:
        if parts := [(*part[:3], encrypt(part.payload)) for part in partitioner.parts(chunk)]:
            columns = map(pa.array, zip(*parts, strict=True), kinds)
            yield pa.record_batch(list(columns), names=_COLUMNS)


def write_chunks(corpus: SparkCorpus, vocabulary: Vocabulary, path: str) -> None:
    records = corpus.map_encoded(vocabulary, lambda chunks: map(as_record, chunks), CHUNK_SCHEMA)
    records.write.options(maxRecordsPerFile=1, compression="none").parquet(path)


class EncodedOnSpark:
    """The `SparkCorpus` in a folder that `sparkw2v encode` wrote."""

    def __init__(self, spark: SparkSession, stored: EncodedCorpus) -> None:
        self.spark, self._stored = spark, stored

    def count(
        self, min_count: int, most: int | None = None, known: Vocabulary | None = None
    ) -> WordCounts:
        return self._stored.count()

    def map_encoded(self, vocabulary: Vocabulary, task: EncodedTask, schema: str) -> DataFrame:
        stored, rows = self._stored, self._stored.id_map(vocabulary)
        files = [(stored.folder.location / name).to_read for name in stored.chunks]
        records = self.spark.read.schema(CHUNK_SCHEMA).parquet(*files)
        return map_in_arrow(records, lambda batches: task(_chunks(iter(batches), rows)), schema)

    def uncache(self) -> None:
        pass

    close = uncache


def _chunks(batches: Batches, rows: Any) -> Iterator[EncodedChunk]:
    return (renumber(chunk, rows) for batch in batches for chunk in from_records(batch))
