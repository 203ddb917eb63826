"""Finds phrases pass by pass.

Each chunk's pairs are counted and dealt into buckets. A bucket is summed by itself, so the counts
are exact, and yet only the pairs that reach `minCount` are ever held together.
"""

import logging
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.corpus.chunks import Chunk
from sparkw2v.corpus.local import ChunkedCorpus
from sparkw2v.corpus.phrases.pairs import (
    Pairs,
    Totals,
    are_connectors,
    check_text,
    number_strings,
    pairs_in,
    select_phrases,
    sum_pairs,
)
from sparkw2v.corpus.phrases.phrasing import PhrasePass, Phrasing
from sparkw2v.corpus.phrases.settings import PhraseSettings
from sparkw2v.corpus.segments import Extent, Spool
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.threads import in_threads

log = logging.getLogger(__name__)

_BUCKET_TOKENS, _MOST_BUCKETS = 500_000, 1024


class PhraseCorpus(NamedTuple):
    """What a backend does to an open corpus for the sake of its phrases."""

    find: Callable[[PhraseSettings], PhrasePass]
    rewrite: Callable[[Callable[[Chunk], Chunk]], None]
    """Replaces each chunk with what a function makes of it."""


def learn_phrases(corpus: PhraseCorpus, settings: PhraseSettings) -> Phrasing:
    """Finds the phrases of every pass. The corpus is left with all but the last pass's joined."""
    passes: list[PhrasePass] = []
    for number in range(1, settings.passes + 1):
        if passes:
            corpus.rewrite(passes[-1].joined)
        passes.append(corpus.find(settings))
        log.info("pass %d found %s phrases", number, f"{len(passes[-1].table):,}")
    return Phrasing(settings, tuple(passes))


def choose_phrases(
    asked: PhraseSettings | Phrasing | None, initial: Phrasing | None
) -> PhraseSettings | Phrasing | None:
    """Prefers an initial model's phrases to finding new ones, which would respell its words."""
    if initial is None or isinstance(asked, Phrasing):
        return asked
    if asked not in (None, PhraseSettings(), initial.settings):
        warnings.warn(
            "the settings of phrases have no effect, as the initial model's phrases are kept",
            stacklevel=1,
        )
    return initial


def encoded_has_no_phrases() -> InputError:
    return InputError(
        "phrases cannot be found or joined in an encoded corpus, which has lost its rare words; "
        "train on the text itself"
    )


class _Spooled(NamedTuple):
    """One chunk's counted pairs, in the order of their first words."""

    columns: list[Extent]
    cuts: NDArray[np.int64]
    """Where each bucket's pairs start, and the last one's end."""
    links: pa.Array


def find_phrases(corpus: ChunkedCorpus, threads: int, settings: PhraseSettings) -> PhrasePass:
    """Counts the pairs of each chunk, and then sums and scores them a range of words at a time."""
    read = corpus.count(1)
    read.check_not_empty()
    words, counts = read.frequent["word"].combine_chunks(), read.frequent["count"].to_numpy()
    check_text(words)
    buckets = min(read.tokens // _BUCKET_TOKENS + 1, _MOST_BUCKETS)
    shares = np.arange(buckets) * read.tokens // buckets
    edges = np.append(np.searchsorted(np.cumsum(counts), shares, side="right"), len(words))
    vocabulary = Vocabulary(words)
    vocabulary.ids(words[:1])  # builds the index once, before the threads want it

    def count(chunk_of: Callable[[], Chunk]) -> _Spooled:
        chunk = chunk_of()
        pairs, links = pairs_in(chunk, settings, vocabulary.ids(chunk.words))
        columns = [
            spool.append(np.asarray(column, np.int32).view(np.uint8).data) for column in pairs
        ]
        return _Spooled(columns, np.searchsorted(pairs.first, edges.astype(np.int32)), links)

    def total(bucket: int) -> tuple[int, Pairs]:
        parts = []
        for chunk, link_ids in zip(spooled, renumbered, strict=True):
            start, stop = 4 * chunk.cuts[bucket : bucket + 2]
            first, link, last, times = (
                np.frombuffer(spool.read(at + start, stop - start), np.int32)
                for at, _ in chunk.columns
            )
            parts.append((first, link_ids.take(link), last, times))
        pairs = sum_pairs(*map(np.concatenate, zip(*parts, strict=True)))
        return len(pairs.counts), pairs.chosen(np.flatnonzero(pairs.counts >= settings.min_count))

    with closing(Spool()) as spool:
        spooled = in_threads(count, corpus.chunks(), threads)
        links, renumbered = number_strings([chunk.links for chunk in spooled])
        distinct, frequent = zip(*in_threads(total, range(buckets), threads), strict=True)
    pairs = Pairs(*map(np.concatenate, zip(*frequent, strict=True)))
    totals = Totals(read.tokens, sum(distinct) + int((~are_connectors(words, settings)).sum()))
    rows, scores = select_phrases(
        pairs.counts, counts[pairs.first], counts[pairs.last], totals, settings
    )
    table = pa.table({**pairs.chosen(rows).spelt(words, links), "score": scores})
    return PhrasePass(table, settings, totals.entries)
