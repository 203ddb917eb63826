"""Finds and quotes each topic's best documents."""

from collections.abc import Iterable, MutableMapping
from itertools import groupby, islice, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.vocabulary import Vocabulary

_EACH, _QUOTED_TOKENS, _QUOTED_CHARACTERS = 3, 40, 300
_GAP = "…"
_DOUBT = 20  # added to a document's length, so that a very short one does not win by chance

Candidate = tuple[int, float, int, float]
"""A topic, a document's score for it, that document's row, and the topic's share of it."""
Openings = MutableMapping[int, NDArray[np.int32]]
"""The first tokens of some rows, with -1 where some are missing."""


def find_candidates(counts: csr_array, rows: NDArray[np.int64]) -> list[Candidate]:
    """Returns the best of some documents, given their tokens' counts by topic."""
    lengths, by_topic, found = counts.sum(1), counts.tocsc(), []
    for topic, (start, stop) in enumerate(pairwise(by_topic.indptr)):
        owners, tokens = by_topic.indices[start:stop], by_topic.data[start:stop]
        scores = tokens / (lengths[owners] + _DOUBT)
        for at in np.argsort(-scores, kind="stable")[:_EACH]:
            share = tokens[at] / lengths[owners[at]]
            found.append((topic, float(scores[at]), int(rows[owners[at]]), float(share)))
    return found


def keep_best(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Keeps each topic's best candidates, best first."""
    ordered = sorted(candidates, key=lambda each: (each[0], -each[1], each[2]))
    return [each for _, own in groupby(ordered, itemgetter(0)) for each in islice(own, _EACH)]


def quote_examples(
    best: list[Candidate], openings: Openings, quotable: Vocabulary, topics: int
) -> list[list[dict[str, Any]]]:
    """Lists each topic's best documents: `row` in the input, the topic's `share`, and `text`."""
    examples: list[list[dict[str, Any]]] = [[] for _ in range(topics)]
    for topic, _, row, share in best:
        words = quotable.words.take(pa.array(openings[row], mask=openings[row] < 0))
        text = " ".join(words.cast(pa.large_string()).fill_null(_GAP).to_pylist())
        examples[topic].append({"row": row, "share": share, "text": text[:_QUOTED_CHARACTERS]})
    return examples


def find_openings(rows: NDArray[np.int64], chunk: EncodedChunk) -> Openings:
    """Returns the openings of those rows that the chunk has."""
    bounds = np.append(0, np.cumsum(chunk.known))
    gaps, found = np.empty(0, np.int64) if chunk.gaps is None else chunk.gaps, {}
    for row in rows[
        (rows >= chunk.first_row) & (rows < chunk.first_row + len(chunk.known))
    ].tolist():
        start, stop = bounds[row - chunk.first_row :][:2]
        stop = min(stop, start + _QUOTED_TOKENS)
        inside = np.unique(gaps[slice(*np.searchsorted(gaps, [start + 1, stop]))])
        found[row] = np.insert(chunk.tokens[start:stop], inside - start, -1)
    return found
