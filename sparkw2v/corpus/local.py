"""What a fit asks of a corpus, and a corpus that this process reads alone."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Protocol, TypeVar

import pyarrow as pa

from sparkw2v.corpus.chunks import Chunk, EncodedChunk, make_chunks
from sparkw2v.corpus.segments import Extent, Spool
from sparkw2v.corpus.tallies import Entries, TallyJob
from sparkw2v.corpus.vocabulary import Vocabulary, WordCounter, WordCounts
from sparkw2v.errors import InputError
from sparkw2v.native.threads import in_threads, map_in_threads, raise_if_stopped
from sparkw2v.storage.parts import as_stream

InputSplit = Iterable[pa.Array]
"""Batches of token lists: a part of the input that one thread can read by itself."""

_Part = TypeVar("_Part")
_Spooled = tuple[WordCounts, list[tuple[Extent, int, int]]]
"""The counts, and each chunk's extent, rows and tokens."""


class Corpus(Protocol):
    """Rows of tokens, which are read only once however often they are used."""

    def count(
        self, min_count: int, most: int | None = None, known: Vocabulary | None = None
    ) -> WordCounts:
        """Counts the rows and tokens, and at least the words that a vocabulary can take: those
        that are `known`, and the `most` frequent others that come `min_count` times."""

    def close(self) -> None:
        """Frees what reading has stored."""


class LocalCorpus(Corpus, Protocol):
    """A corpus that this process can encode by itself."""

    def encoders(self, vocabulary: Vocabulary) -> Iterator[Callable[[], EncodedChunk]]:
        """Yields a job for each chunk, in the order of the input. Any thread may run one."""


class ChunkedCorpus(Corpus, Protocol):
    """A corpus whose chunks this process can read, with all their words."""

    def chunks(self) -> list[Callable[[], Chunk]]:
        """Returns a job that reads each chunk, in the order of the input."""


class SpooledCorpus:
    """A `LocalCorpus` whose chunks wait in a temporary file, so that memory stays flat."""

    def __init__(self, splits: Iterable[InputSplit], threads: int) -> None:
        """Splits that are not listed yet are drawn as threads fall free, in the thread that first
        uses the corpus: a user's generator may hold a connection that no other thread can use."""
        self._splits, self._threads, self._spool = splits, threads, Spool()

    def count(
        self, min_count: int = 1, most: int | None = None, known: Vocabulary | None = None
    ) -> WordCounts:
        return self._read[0]

    def chunks(self) -> list[Callable[[], Chunk]]:
        return [partial(_stored_chunk, self._spool, stored) for stored, _, _ in self._read[1]]

    def encoders(self, vocabulary: Vocabulary) -> Iterator[Callable[[], EncodedChunk]]:
        row = token = 0
        for stored, rows, tokens in self._read[1]:
            yield partial(self._encode, stored, vocabulary, row, token)
            row, token = row + rows, token + tokens

    def rewrite(self, function: Callable[[Chunk], Chunk]) -> None:
        """Replaces each chunk with what `function` makes of it."""
        chunks = self.chunks()
        with closing(self._spool):
            self._spool = Spool()
            self._read = self._spooled(lambda chunk_of: [function(chunk_of())], chunks)

    def close(self) -> None:
        self._spool.close()
        vars(self).pop("_read", None)  # the counts of every distinct token can be large

    @cached_property
    def _read(self) -> _Spooled:
        """Makes the one pass."""
        return self._spooled(make_chunks, self._splits)

    def _spooled(
        self, chunks_of: Callable[[_Part], Iterable[Chunk]], parts: Iterable[_Part]
    ) -> _Spooled:
        counter, tags, lock = WordCounter(), WordCounter(), threading.Lock()
        tag_types, fields = set(), set[str]()

        def read(part: _Part) -> list[tuple[Extent, int, int]]:
            spooled = []
            for chunk in chunks_of(part):
                raise_if_stopped()
                counts, stored = chunk.counts(), self._spool.append(_serialised(chunk))
                with lock:
                    counter.add(chunk.words, counts)
                    fields.update(chunk.row_fields)
                    if chunk.tags is not None:
                        tag_types.add(chunk.tags.type)
                        if len(tag_types) > 1:
                            raise InputError("tags are text in some files and integers in others")
                        tags.add(*chunk.tags.value_counts().flatten())
                spooled.append((stored, len(chunk.lengths), len(chunk.ids)))
            return spooled

        each = in_threads if isinstance(parts, Sequence) else map_in_threads
        chunks = list(chain.from_iterable(each(read, parts, self._threads)))
        found = counter.word_counts(sum(rows for _, rows, _ in chunks))
        found = replace(found, is_weighted="weights" in fields)
        if tag_types:
            found = replace(found, tags=tags.word_counts(0).frequent["word"].combine_chunks())
        return found, chunks

    def _encode(self, stored: Extent, vocabulary: Vocabulary, row: int, token: int) -> EncodedChunk:
        return EncodedChunk.of(_stored_chunk(self._spool, stored), vocabulary, row, token)


def run_tallies(
    corpus: LocalCorpus, vocabulary: Vocabulary, job: TallyJob, threads: int
) -> list[Entries]:
    """Returns the sums of each of the job's tallies. What is mapped waits in a temporary file."""
    extents: list[list[Extent]] = [[] for _ in range(job.groups)]
    with closing(Spool()) as spool:

        def map_chunk(encode: Callable[[], EncodedChunk]) -> None:
            for group, payload in job.map(encode()):
                raise_if_stopped()
                extents[group].append(spool.append(payload))

        def reduce(group: int) -> tuple[int, bytes]:
            return group, job.reduce(group, (spool.read(*extent) for extent in extents[group]))

        in_threads(map_chunk, corpus.encoders(vocabulary), threads)
        return job.results(in_threads(reduce, range(job.groups), threads))


def _stored_chunk(spool: Spool, stored: Extent) -> Chunk:
    batch = pa.ipc.open_stream(spool.read(*stored)).read_next_batch()
    arrays = {name: batch[name].values for name in batch.schema.names}
    return Chunk(**arrays | {name: arrays[name].to_numpy() for name in ("ids", "lengths")})


def _serialised(chunk: Chunk) -> pa.Buffer:
    arrays = {"words": chunk.words, "ids": chunk.ids, "lengths": chunk.lengths} | chunk.row_fields
    batch = pa.record_batch(
        {name: pa.ListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()}
    )
    return as_stream(pa.table(batch))
