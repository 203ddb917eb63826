"""Trains a row as often as its weight says, in epochs that are as long as they would be without."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.row_weights import MOST_TIMES_TYPICAL
from sparkw2v.corpus.segments import Segment, ranks_within
from sparkw2v.corpus.tallies import Entries, RunTallies, Tally
from sparkw2v.word2vec.bags import Bags


def count_by_weight(run: RunTallies, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Returns each word's count, with every token taken at its row's weight."""
    (sums,) = run([Tally(_weighted_words, int(counts.sum()), len(counts))])
    weighted = np.zeros(len(counts))
    # Rounding hides the order of the sums, which differs between the backends.
    fractions, exponents = np.frexp(sums.values)
    weighted[sums.keys >> 32] = np.ldexp(np.rint(fractions * 2**32), exponents - 32)
    return weighted


def _weighted_words(chunk: EncodedChunk) -> Iterator[Entries]:
    assert chunk.weights is not None
    words, places = np.unique(chunk.tokens, return_inverse=True)
    sums = np.bincount(places, np.repeat(chunk.weights, chunk.known), len(words))
    yield Entries(words.astype(np.int64) << 32, sums.astype(np.float64))


def resample_rows(segment: Segment, mean_weight: float, seed: int, epoch: int) -> Segment:
    """Repeats or drops sentences for one epoch. One of a third of the mean weight is in every third
    epoch, so that it is not left to chance."""
    assert segment.weights is not None
    rates = np.round(segment.weights / mean_weight, 6).clip(max=MOST_TIMES_TYPICAL)
    phases = mix_bits(segment.documents.astype(np.uint64) + np.uint64(stream_seed(seed, 3)))
    due = np.floor(np.outer([epoch, epoch + 1], rates) + (phases >> np.uint64(44)) / 2**20)
    times = (due[1] - due[0]).astype(np.int64)
    # A sentence's copies are kept apart.
    order = np.repeat(np.arange(len(times)), times)[np.argsort(ranks_within(times), kind="stable")]
    sentences = Bags.of(segment.tokens, segment.lengths).chosen(order)
    return Segment(segment.step, segment.documents[order], sentences.lengths, sentences.rows)
