"""A corpus held by this process alone. It lives in temporary files, so memory stays flat."""

import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from sparkw2v.text.chunks import Chunk, chunked
from sparkw2v.text.runs import Deal, Run, encode, joined
from sparkw2v.text.vocabulary import Census, Vocabulary, WordCounter

_INDEX = np.dtype([(name, np.int64) for name in ("partition", "turn", "position", "at", "size")])


class LocalCorpus:
    def __init__(self, batches: Iterable[pa.Array]) -> None:
        self._batches = batches
        self._chunk_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._piece_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._chunk_places: list[tuple[int, int]] = []
        self._index = np.empty(0, _INDEX)

    def count(self) -> Census:
        counter, rows = WordCounter(), 0
        for chunk in chunked(self._batches):
            counter.add(chunk.words, chunk.counts())
            rows += len(chunk.lengths)
            self._chunk_places.append(_append(self._chunk_file, _serialised(chunk)))
        return counter.census(rows)

    def digest(self, vocabulary: Vocabulary) -> int:
        """Order counts here: a resumed fit deals the corpus again, and must get the same runs."""
        of_tokens = of_lengths = 0
        for chunk in self._chunks():
            of_tokens = zlib.crc32(encode(chunk, vocabulary)[0].data, of_tokens)
            of_lengths = zlib.crc32(chunk.lengths[chunk.lengths > 0].data, of_lengths)
        return of_tokens << 32 | of_lengths

    def deal(self, vocabulary: Vocabulary, deal: Deal) -> None:
        indexes, row, token = [], 0, 0
        for chunk in self._chunks():
            entries = [
                (*piece[:3], *_append(self._piece_file, piece.payload))
                for piece in deal.pieces(chunk, vocabulary, row, token)
            ]
            indexes.append(np.array(entries, _INDEX))
            row, token = row + len(chunk.lengths), token + len(chunk.ids)
        self._index = np.sort(np.concatenate(indexes))
        self._chunk_file.close()

    def runs(self, partition: int, turns: range) -> Iterator[Run]:
        bounds = np.array([(partition, t, 0, 0, 0) for t in (turns.start, turns.stop)], _INDEX)
        entries = self._index[slice(*np.searchsorted(self._index, bounds))]
        file = self._piece_file.fileno()
        return joined(os.pread(file, size, at) for at, size in entries[["at", "size"]].tolist())

    def close(self) -> None:
        self._chunk_file.close()
        self._piece_file.close()

    def _chunks(self) -> Iterator[Chunk]:
        for at, size in self._chunk_places:
            self._chunk_file.seek(at)
            batch = pa.ipc.open_stream(self._chunk_file.read(size)).read_next_batch()
            words, ids, lengths = (column.values for column in batch.columns)
            yield Chunk(words, ids.to_numpy(), lengths.to_numpy())


def _serialised(chunk: Chunk) -> pa.Buffer:
    arrays = {"words": chunk.words, "ids": chunk.ids, "lengths": chunk.lengths}
    batch = pa.record_batch(
        {name: pa.ListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _append(file: IO[bytes], payload: bytes) -> tuple[int, int]:
    at = file.tell()
    file.write(payload)
    file.flush()
    return at, len(payload)
