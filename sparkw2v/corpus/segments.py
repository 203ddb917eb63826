"""Cuts the encoded corpus into segments, shuffles them by the seed, and keeps them in files.

Everything here follows from a token's position in the whole input, so the result is the same
however the input was split.
"""

import os
import struct
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.encryption import Cipher
from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.native.text import pack_ids, unpack_ids
from sparkw2v.storage.folder import Folder

PROBE = -1
"""The `step` of a small fixed sample of the text. It shows how often tokens repeat."""
_PROBE_SNIPPETS, _PROBE_SNIPPET_TOKENS = 512, 24

HELD_OUT = -2
"""The `step` of the sentences that are kept for validation."""
MOST_HELD_OUT_TOKENS = 4_000_000
"""The most tokens that are held out. More would cost time, and make the loss no surer."""

LONGEST_SESSION = 1000
"""For `recommend`, a row of more known tokens counts as several sessions."""

SAMPLES = range(HELD_OUT, 0)
"""The steps of both samples. Partition 0 holds them, and the driver reads them."""

_HEADER, _PLAIN_HEADER_BYTES = struct.Struct("<qqq"), 16

_INDEX = np.dtype([(name, np.int64) for name in ("partition", "step", "position", "at", "size")])

Extent = tuple[int, int]
"""The offset and size of some bytes in a spool."""

CORPUS_FOLDER = "sparkw2v-corpus"


@dataclass(frozen=True)
class Segment:
    """Neighbouring sentences that one partition trains in one step."""

    step: int
    """When its partition trains it, counted from the start of an epoch."""
    documents: NDArray[np.int64]
    """The input row of each sentence, or the number of its tag."""
    lengths: NDArray[np.int64]
    tokens: NDArray[np.int32]
    weights: NDArray[np.float64] | None = None
    """Of each sentence, if the rows have weights."""

    def to_bytes(self) -> bytes:
        """Serialises the segment as the payload that docs/formats.md describes."""
        count = len(self.tokens) if self.weights is None else ~len(self.tokens)
        header = _HEADER.pack(self.step, ~len(self.lengths), count)
        weights = b"" if self.weights is None else self.weights.data
        ids = np.concatenate([self.lengths, self.tokens], dtype=np.int32)
        return b"".join((header, self.documents.data, weights, pack_ids(ids).data))

    @classmethod
    def from_bytes(cls, payload: bytes) -> "Segment":
        step, sentences, count = _HEADER.unpack_from(payload)
        if sentences >= 0:  # as version 1 of the checkpoints has it
            table = np.frombuffer(payload, np.int64, 2 * sentences, _PLAIN_HEADER_BYTES)
            tokens = np.frombuffer(payload, np.int32, offset=_PLAIN_HEADER_BYTES + table.nbytes)
            return cls(step, table[:sentences], table[sentences:], tokens)
        documents = np.frombuffer(payload, np.int64, sentences := ~sentences, _HEADER.size)
        at, weights = _HEADER.size + documents.nbytes, None
        if count < 0:
            weights = np.frombuffer(payload, np.float64, sentences, at)
            at, count = at + weights.nbytes, ~count
        ids = unpack_ids(np.frombuffer(payload, np.uint8, offset=at), sentences + count)
        return cls(step, documents, ids[:sentences].astype(np.int64), ids[sentences:], weights)


def join_segments(parts: Sequence[Segment]) -> Segment:
    """Puts segments end to end, at the step of the first."""
    if len(parts) == 1:
        return parts[0]
    names = ["documents", "lengths", "tokens", *["weights"] * (parts[0].weights is not None)]
    return Segment(parts[0].step, *(np.concatenate([getattr(p, n) for p in parts]) for n in names))


def step_of(payload: bytes) -> int:
    """Returns the step of a serialised segment."""
    return int(_HEADER.unpack_from(payload)[0])


class SegmentPart(NamedTuple):
    """The part of a segment that lies in one chunk. Sorting parts puts them in training order."""

    partition: int
    step: int
    position: int
    payload: bytes


class Partitioner(Protocol):
    """Deals a corpus to its partitions."""

    def parts(self, chunk: EncodedChunk) -> Iterator[SegmentPart]: ...


def join_parts(payloads: Iterable[bytes]) -> Iterator[Segment]:
    """Joins the payloads of one partition's sorted segment parts into whole segments."""
    for _, parts in groupby(map(Segment.from_bytes, payloads), key=lambda part: part.step):
        yield join_segments(list(parts))


@dataclass(frozen=True)
class CorpusPartitioner:
    """Assigns each segment of the corpus to a partition and a step, by the seed."""

    seed: int
    partitions: int
    input_tokens: int
    """Tokens in the input, those outside the vocabulary included."""
    max_sentence_length: int
    validation_fraction: float = 0.0
    holds_out_halves: bool = False
    """Whether a sentence gives only its second half to validation, so that its document still
    gets a vector."""
    held_sessions: bytes = b""
    """The positions, as int64, of the sessions that are kept for learning `recommend`'s score."""

    @property
    def segment_tokens(self) -> int:
        """The input tokens in a segment.

        Long segments train better than shuffled lines, but a partition needs a few hundred to be a
        fair sample, and a huge corpus must not have millions to shuffle.
        """
        fair = min(max(self.input_tokens // (256 * self.partitions), 16), 8192)
        return max(fair, self.input_tokens // 2_000_000)

    @property
    def steps(self) -> int:
        """The number of segments that a partition trains in an epoch."""
        return -(-self._segment_count // self.partitions)

    @property
    def _segment_count(self) -> int:
        return -(-self.input_tokens // self.segment_tokens)

    def parts(self, chunk: EncodedChunk) -> Iterator[SegmentPart]:
        """Cuts a chunk into segment parts, with its held-out sentences and its probe sample."""
        chunk = self._without_held_sessions(chunk) if self.held_sessions else chunk
        tokens = chunk.tokens
        rows, lengths, positions = cut_into_sentences(chunk, self.max_sentence_length)
        documents, positions = chunk.documents_of(rows), positions + chunk.first_token
        tails = self._held_out(positions) * (lengths // 2 if self.holds_out_halves else lengths)
        if (held := tails > 0).any():
            of_tokens = in_tails(lengths, tails)
            segment = Segment(HELD_OUT, documents[held], tails[held], tokens[of_tokens])
            yield SegmentPart(0, HELD_OUT, int(positions[held][0]), segment.to_bytes())
            left = (lengths := lengths - tails) > 0
            documents, lengths, positions = documents[left], lengths[left], positions[left]
            rows, tokens = rows[left], tokens[~of_tokens]
        offsets = np.concatenate([[0], np.cumsum(lengths)])

        numbers = positions // self.segment_tokens
        shuffled = _permutation(self.seed, self._segment_count)
        edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(edges):
            step, partition = divmod(int(shuffled[numbers[start]]), self.partitions)
            text = tokens[offsets[start] : offsets[stop]]
            weights = None if chunk.weights is None else chunk.weights[rows[start:stop]]
            segment = Segment(step, documents[start:stop], lengths[start:stop], text, weights)
            yield SegmentPart(partition, step, int(positions[start]), segment.to_bytes())

        spacing = max(self.input_tokens // _PROBE_SNIPPETS, 1)
        chosen = np.flatnonzero(positions // spacing != (positions + lengths) // spacing)
        if len(chosen):
            sizes = np.minimum(lengths[chosen], _PROBE_SNIPPET_TOKENS)
            snippets = tokens[np.repeat(offsets[chosen], sizes) + ranks_within(sizes)]
            segment = Segment(PROBE, documents[chosen], sizes, snippets)
            yield SegmentPart(0, PROBE, int(positions[chosen[0]]), segment.to_bytes())

    def _without_held_sessions(self, chunk: EncodedChunk) -> EncodedChunk:
        rows, lengths, positions = cut_into_sentences(chunk, LONGEST_SESSION)
        is_kept = ~np.isin(
            positions + chunk.first_token, np.frombuffer(self.held_sessions, np.int64)
        )
        known = np.bincount(rows, lengths * is_kept, len(chunk.known)).astype(np.int64)
        return replace(chunk, tokens=chunk.tokens[np.repeat(is_kept, lengths)], known=known)

    def _held_out(self, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Picks the sentences for validation. Not whole rows, as the input may be one huge row."""
        share = min(self.validation_fraction, MOST_HELD_OUT_TOKENS / self.input_tokens)
        share = min(2 * share, 1 - 2**-32) if self.holds_out_halves else share
        hashes = mix_bits(positions.astype(np.uint64) + np.uint64(stream_seed(self.seed, HELD_OUT)))
        return hashes < np.uint64(share * 2**64)


def cut_into_sentences(
    chunk: EncodedChunk, limit: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Cuts rows at `limit` known tokens, and returns each sentence's row, its length, and its
    position in the chunk as it was read."""
    known, read = chunk.known, chunk.read
    cuts = -(-known // limit)
    rows = np.repeat(np.arange(len(known)), cuts)
    skipped = ranks_within(cuts) * limit
    lengths = np.minimum(known[rows] - skipped, limit)
    starts = np.cumsum(read) - read
    return rows, lengths, starts[rows] + skipped * read[rows] // known[rows]


def in_tails(lengths: NDArray[np.int64], tails: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Marks the last `tails` tokens of each sentence."""
    runs = np.stack([lengths - tails, tails], axis=1).ravel()
    return np.repeat(np.tile([False, True], len(lengths)), runs)


def ranks_within(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Numbers the members of consecutive groups: sizes [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


@lru_cache(maxsize=1)
def _permutation(seed: int, count: int) -> NDArray[np.intp]:
    return np.argsort(mix_bits(np.arange(count, dtype=np.uint64) + np.uint64(stream_seed(seed))))


class Spool:
    """A temporary file that any thread may append to and read from."""

    def __init__(self, folder: str | None = None) -> None:
        """A task gives one of Spark's local folders, and anyone else none."""
        self._folder, self._file = folder, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def append(self, payload: bytes | memoryview) -> Extent:
        """Adds some bytes, and returns what `read` takes to find them."""
        with self._lock:
            at = self._file.tell()
            try:
                self._file.write(payload)
                self._file.flush()
            except OSError as error:
                setting = "spark.local.dir" if self._folder else "TMPDIR"
                raise OSError(
                    f"cannot keep the corpus in {self._folder or tempfile.gettempdir()}: "
                    f"{error.strerror}; make room there, or set {setting} to another folder"
                ) from None
        return at, len(payload)

    def read(self, at: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, at)

    def close(self) -> None:
        with suppress(OSError):  # it would try again to write what a full disk refused
            self._file.close()


class SegmentSpool:
    """A shuffled corpus in a temporary file: parts go in in any order, and segments come out."""

    def __init__(self, folder: str | None = None, cipher: Cipher | None = None) -> None:
        self._spool, self._cipher = Spool(folder), cipher
        self._entries: list[NDArray[np.void]] = [np.empty(0, _INDEX)]

    def add(self, parts: Iterable[SegmentPart]) -> None:
        """Any thread may call it, until the first segment is read."""
        encrypt = self._cipher.encrypt if self._cipher else bytes
        places = [(*part[:3], *self._spool.append(encrypt(part.payload))) for part in parts]
        self._entries.append(np.array(places, _INDEX))

    def segments(self, partition: int, steps: range) -> Iterator[Segment]:
        bounds = np.array([(partition, t, 0, 0, 0) for t in (steps.start, steps.stop)], _INDEX)
        entries = self._index[slice(*np.searchsorted(self._index, bounds))]
        payloads = (self._spool.read(*place) for place in entries[["at", "size"]].tolist())
        return join_parts(map(self._cipher.decrypt, payloads) if self._cipher else payloads)

    def close(self) -> None:
        self._spool.close()

    @cached_property
    def _index(self) -> NDArray[np.void]:
        return np.sort(np.concatenate(self._entries))


def corpus_files(folder: Folder) -> dict[str, int]:
    """Returns the size of each file of the stored corpus that Spark would read, by name."""
    sizes = sorted(folder.sizes(CORPUS_FOLDER).items())
    return {name: size for name, size in sizes if "/." not in name and "/_" not in name}
