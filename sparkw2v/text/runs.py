"""The encoded corpus: runs of neighbouring sentences, dealt to partitions by the seed.

Everything here follows from a token's position in the whole input, so the result is the same
however the input was split.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.text.chunks import Chunk
from sparkw2v.text.hashing import scrambled, stream
from sparkw2v.text.vocabulary import Vocabulary

PROBE = -1
"""The `turn` of a small fixed sample of the text. It is scored after merges, never trained."""
_PROBE_SNIPPETS, _PROBE_SNIPPET_TOKENS = 512, 24

_HEADER = struct.Struct("<qq")


@dataclass(frozen=True)
class Run:
    turn: int
    """When its partition trains it, counted from the start of an epoch."""
    documents: NDArray[np.int64]
    """The input row of each sentence."""
    lengths: NDArray[np.int64]
    tokens: NDArray[np.int32]

    def to_bytes(self) -> bytes:
        arrays = (self.documents.data, self.lengths.data, self.tokens.data)
        return b"".join((_HEADER.pack(self.turn, len(self.lengths)), *arrays))

    @classmethod
    def from_bytes(cls, payload: bytes) -> "Run":
        turn, sentences = _HEADER.unpack_from(payload)
        table = np.frombuffer(payload, np.int64, 2 * sentences, _HEADER.size)
        tokens = np.frombuffer(payload, np.int32, offset=_HEADER.size + table.nbytes)
        return cls(turn, table[:sentences], table[sentences:], tokens)


class Piece(NamedTuple):
    """What one chunk holds of a run. The fields' order is the order of training."""

    partition: int
    turn: int
    position: int
    payload: bytes


def joined(payloads: Iterable[bytes]) -> Iterator[Run]:
    """Whole runs from one partition's sorted pieces."""
    for turn, group in groupby(map(Run.from_bytes, payloads), key=lambda run: run.turn):
        runs = list(group)
        if len(runs) == 1:
            yield runs[0]
        else:
            yield Run(
                turn,
                np.concatenate([run.documents for run in runs]),
                np.concatenate([run.lengths for run in runs]),
                np.concatenate([run.tokens for run in runs]),
            )


@dataclass(frozen=True)
class Deal:
    seed: int
    partitions: int
    input_tokens: int
    """Tokens in the input, those outside the vocabulary included."""
    max_sentence_length: int

    @property
    def run_tokens(self) -> int:
        """Long runs train better than shuffled lines, but a partition needs a few hundred to
        be a fair sample, and a huge corpus must not have millions to shuffle."""
        fair = min(max(self.input_tokens // (256 * self.partitions), 16), 8192)
        return max(fair, self.input_tokens // 2_000_000)

    @property
    def turns(self) -> int:
        """Runs per partition and epoch."""
        return -(-self._run_count // self.partitions)

    @property
    def _run_count(self) -> int:
        return -(-self.input_tokens // self.run_tokens)

    def pieces(
        self, chunk: Chunk, vocabulary: Vocabulary, first_row: int, first_token: int
    ) -> Iterator[Piece]:
        """Encodes a chunk that starts at the given row and token of the input."""
        tokens, known = encode(chunk, vocabulary)
        rows, lengths, positions = self._sentences(chunk.lengths, known)
        documents, positions = rows + first_row, positions + first_token
        offsets = np.concatenate([[0], np.cumsum(lengths)])

        runs = positions // self.run_tokens
        places = _shuffled(self.seed, self._run_count)
        edges = np.flatnonzero(np.diff(runs, prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(edges):
            turn, partition = divmod(int(places[runs[start]]), self.partitions)
            part = slice(start, stop)
            run = Run(turn, documents[part], lengths[part], tokens[offsets[start] : offsets[stop]])
            yield Piece(partition, turn, int(positions[start]), run.to_bytes())

        spacing = max(self.input_tokens // _PROBE_SNIPPETS, 1)
        chosen = np.flatnonzero(positions // spacing != (positions + lengths) // spacing)
        if len(chosen):
            sizes = np.minimum(lengths[chosen], _PROBE_SNIPPET_TOKENS)
            snippets = tokens[np.repeat(offsets[chosen], sizes) + _ranks_within(sizes)]
            run = Run(PROBE, documents[chosen], sizes, snippets)
            yield Piece(0, PROBE, int(positions[chosen[0]]), run.to_bytes())

    def _sentences(
        self, read: NDArray[np.int64], known: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Cuts rows of `known` tokens, out of `read`: each sentence's row, length and position."""
        limit = self.max_sentence_length
        cuts = -(-known // limit)
        rows = np.repeat(np.arange(len(known)), cuts)
        skipped = _ranks_within(cuts) * limit
        lengths = np.minimum(known[rows] - skipped, limit)
        starts = np.cumsum(read) - read
        return rows, lengths, starts[rows] + skipped * read[rows] // known[rows]


def encode(chunk: Chunk, vocabulary: Vocabulary) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The ids of a chunk's known tokens, and how many of them each row has."""
    ids = vocabulary.ids(chunk.words).take(chunk.ids)
    unknown = ids < 0
    owners = np.searchsorted(np.cumsum(chunk.lengths), np.flatnonzero(unknown), side="right")
    return ids[~unknown], chunk.lengths - np.bincount(owners, minlength=len(chunk.lengths))


def digest(chunk: Chunk, vocabulary: Vocabulary) -> int:
    """Summed over chunks modulo 2^64, this tells corpora apart whatever their rows' order."""
    tokens, known = encode(chunk, vocabulary)
    current = tokens.astype(np.uint64)
    previous = np.roll(current, 1) + np.uint64(1)
    previous[(np.cumsum(known) - known)[known > 0]] = 0
    return int(scrambled(previous << np.uint64(32) | current).sum())


def _ranks_within(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


@lru_cache(maxsize=1)
def _shuffled(seed: int, count: int) -> NDArray[np.intp]:
    return np.argsort(scrambled(np.arange(count, dtype=np.uint64) + np.uint64(stream(seed))))
