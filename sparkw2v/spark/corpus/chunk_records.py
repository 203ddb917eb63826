"""A chunk of the corpus as the records that Spark caches."""

import zlib
from collections.abc import Container, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import ROW_FIELDS, USER, WEIGHT, Chunk
from sparkw2v.errors import InputError
from sparkw2v.native.text import pack_ids, unpack_ids
from sparkw2v.spark.platform.tasks import Batches

PLACE, CONTENT = ("origin", "source", "number"), ("rows", "tokens", "checksum")
"""The columns of a chunk's place in the input, and of what it held when it was counted."""

Key = tuple[Any, ...]
"""A chunk's place and content."""

# The JVM copies a record several times, and keeps a task's copies for up to two seconds after its
# end. With a whole chunk in a record, quick tasks fill a heap of 1 GB.
_RECORD_BYTES = 1 << 20


def records_schema(word: str, fields: Mapping[str, str]) -> str:
    """Returns the schema of the records, for words and any `ROW_FIELDS` of those Spark types."""
    kinds = {**fields, WEIGHT: "double", USER: "smallint"}
    further = (
        f", {ROW_FIELDS[name]} array<{kinds[name]}>" for name in ROW_FIELDS if name in fields
    )
    return (
        "origin string, source int, number int, rows bigint, tokens bigint, checksum bigint, "
        f"size bigint, records int, section int, words array<{word}>, counts array<bigint>, "
        f"ids binary{''.join(further)}"
    )


def as_records(chunk: Chunk, place: Key, section: int) -> Batches:
    """Yields a chunk as records that each hold an equal share of its arrays. Only the first
    describes the chunk, and says how many records it has."""
    (origin, source, index), counts = place, chunk.counts()
    ids = pack_ids(np.concatenate([chunk.lengths, chunk.ids], dtype=np.int32))
    arrays = {"words": chunk.words, "counts": counts, "ids": ids} | chunk.row_fields
    records = sum(array.nbytes for array in arrays.values()) // _RECORD_BYTES + 1
    head = {
        "origin": pa.array([origin]),
        "source": pa.array([source], pa.int32()),
        "number": pa.array([index], pa.int32()),
        "rows": pa.array([len(chunk.lengths)]),
        "tokens": pa.array([len(chunk.ids)]),
        "checksum": pa.array([zlib.crc32(ids.data)]),
        "size": pa.array([chunk.words.nbytes + counts.nbytes]),
        "records": pa.array([records], pa.int32()),
    }
    blank = {name: pa.nulls(1, value.type) for name, value in head.items()}
    for number in range(records):
        record = {**(blank if number else head), "section": pa.array([section], pa.int32())}
        for name, array in arrays.items():
            share = array[len(array) * number // records : len(array) * (number + 1) // records]
            record[name] = _as_binary(share) if name == "ids" else _as_list(share)
        yield pa.record_batch(record)


def from_records(batches: Batches, counted: Container[Key]) -> Iterator[tuple[Key, Chunk]]:
    """Yields each chunk with its key, which must be among those that were `counted`."""
    records = (batch.slice(i, 1) for batch in batches for i in range(batch.num_rows))
    for first in records:
        key = tuple(first[name][0].as_py() for name in PLACE + CONTENT)
        if key not in counted:
            raise InputError(
                "Spark lost part of the corpus and read it again, but the input had changed; "
                f"set {named('checkpointDir')}, or write the input to files first"
            )
        shares = [first, *islice(records, first["records"][0].as_py() - 1)]
        stored = np.concatenate([np.frombuffer(s["ids"][0].as_buffer(), np.uint8) for s in shares])
        rows, tokens, _ = key[len(PLACE) :]
        ids = unpack_ids(stored, rows + tokens)
        lengths, ids = ids[:rows].astype(np.int64), ids[rows:]
        names = (name for name in ROW_FIELDS.values() if name in first.schema.names)
        fields = {name: _concat_lists(shares, name) for name in names}
        yield key, Chunk(_concat_lists(shares, "words"), ids, lengths, **fields)


def _as_binary(values: NDArray[Any]) -> pa.Array:
    return pa.array([values.tobytes()], pa.binary())


def _as_list(values: pa.Array | NDArray[Any]) -> pa.Array:
    return pa.ListArray.from_arrays([0, len(values)], values)


def _concat_lists(records: list[pa.RecordBatch], column: str) -> pa.Array:
    return pa.concat_arrays([each[column][0].values for each in records])
