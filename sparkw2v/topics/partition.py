"""Deals documents to partitions, and reads a partition's documents again."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.segments import Segment, SegmentPart, ranks_within
from sparkw2v.native.sweep_topics import Labels
from sparkw2v.native.topics import OPENER, UNSEATED, Terms
from sparkw2v.network.peers import SegmentSource
from sparkw2v.topics.words import narrow_terms

TRAINED, HELD_OUT = 0, 1
"""The steps of a partition's segments. Only the first partition has held-out documents."""


@dataclass(frozen=True)
class DocumentPartitioner:
    """Assigns each document to a partition, by a hash of the seed and its row."""

    partitions: int
    seed: int
    words: int
    """Later rows of the vocabulary are dropped."""
    most_tokens: int | None
    """The most tokens that one document keeps."""
    held_out_share: float

    def parts(self, chunk: EncodedChunk) -> Iterator[SegmentPart]:
        """Splits a chunk among the partitions."""
        ids = np.where(chunk.tokens < self.words, chunk.tokens, np.int32(-1))
        chunk = EncodedChunk.of_ids(ids, chunk.known, chunk.first_row, chunk.first_token)
        used = np.flatnonzero(chunk.known)
        rows, lengths, tokens = used + chunk.first_row, chunk.known[used], chunk.tokens
        keys = mix_bits(rows.astype(np.uint64) + np.uint64(stream_seed(self.seed)))
        if self.most_tokens and (lengths > self.most_tokens).any():
            tokens = tokens[_sample(keys, lengths, self.most_tokens)]
            lengths = np.minimum(lengths, self.most_tokens)
        owners = (keys % np.uint64(self.partitions)).astype(np.uint16)
        owners[mix_bits(keys) < np.uint64(self.held_out_share * 2**64)] = self.partitions
        tokens = tokens[np.argsort(np.repeat(owners, lengths), kind="stable")]
        start = 0
        for owner in np.unique(owners).tolist():
            mine = owners == owner
            stop = start + int(lengths[mine].sum())
            partition, step = (0, HELD_OUT) if owner == self.partitions else (owner, TRAINED)
            segment = Segment(step, rows[mine], lengths[mine], tokens[start:stop])
            yield SegmentPart(partition, step, int(segment.documents[0]), segment.to_bytes())
            start = stop


def _sample(keys: NDArray[np.uint64], lengths: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """Returns the positions of a random sample of up to `most` tokens of each document."""
    places = ranks_within(lengths)
    draws = mix_bits(np.repeat(keys, lengths) + places.astype(np.uint64))
    shuffled = np.lexsort((draws, np.repeat(np.arange(len(lengths)), lengths)))
    return np.sort(shuffled[places < most])


def read_documents(segments: SegmentSource, partition: int, step: int = TRAINED) -> Segment:
    """Returns a partition's documents, none of which is empty."""
    nothing = Segment(step, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32))
    return next(iter(segments(partition, range(step, step + 1))), nothing)


def digest_documents(text: Segment, terms: Terms) -> int:
    """Hashes a partition's documents, so that a checkpoint's labels are never used with others."""
    needed, fewer, tokens = narrow_terms(terms, text.tokens)
    parts = needed, fewer.parents, np.append(0, np.cumsum(text.lengths)), tokens
    return stream_seed(*(zlib.crc32(part.data) for part in parts))


def count_topics(text: Segment, labels: Labels, topics: int) -> csr_array:
    """Counts the tokens that have a topic, by document and topic."""
    seated = (labels != UNSEATED).astype(np.int32)
    entries = seated, (labels % OPENER) * seated, np.append(0, np.cumsum(text.lengths))
    counts = csr_array(entries, (len(text.lengths), topics)).tocsc()  # which sorts by counting
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts.tocsr()
