"""Counts the windows that a topic's best words share, and scores the topic by their NPMI."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Integers = NDArray[np.int64]

_EPSILON = 1e-12  # gensim's, which decides the score of words that never meet


@dataclass(frozen=True)
class WordPairs:
    """The pairs among each topic's best words, and each of those words with itself."""

    rows: Integers
    """The words' rows in the vocabulary, in order. A word's number is its place here."""
    members: Integers
    """The numbers of each topic's words."""
    places: csr_array
    """The place of each pair among the counts, from 1. Place 0 counts all windows."""

    @classmethod
    def of(cls, best: Integers) -> "WordPairs":
        """Takes the rows of each topic's best words."""
        rows = np.unique(best)
        members = np.searchsorted(rows, best)
        one, other = (members[:, side].ravel() for side in np.triu_indices(best.shape[1]))
        ends = np.minimum(one, other), np.maximum(one, other)
        places = csr_array((np.ones(len(one), np.int64), ends), (len(rows), len(rows)))
        places.sum_duplicates()
        places.data = np.arange(1, places.nnz + 1)
        return cls(rows, members, places)

    def count(self, ids: NDArray[np.int32], lengths: Integers, window: int | None) -> Integers:
        """Counts all windows of some documents, and then those that hold each pair.

        A document that is shorter than the window is one window. An id of -1 fills its place.
        """
        window = min(window or len(ids) + 1, len(ids) + 1)
        counts = np.zeros(self.places.nnz + 1, np.int64)
        counts[0] = np.maximum(lengths - window + 1, 1).sum()
        words, starts, stops = self._spans(ids, lengths, window)
        earlier, lag = np.arange(len(words)), 0
        starts = np.append(starts, len(ids))  # so that no span meets one past the last
        while len(earlier):
            later = earlier + lag
            shared = np.minimum(stops[earlier], stops[later]) - starts[later]
            places = self._place(words[earlier], words[later])
            counts[1:] += np.bincount(places, shared, len(counts))[1:].astype(np.int64)
            earlier, lag = earlier[starts[later + 1] < stops[earlier]], lag + 1
        return counts

    def score(self, counts: NDArray[np.number]) -> NDArray[np.float64]:
        """Returns each topic's mean NPMI. A pair with a word that never occurred scores -1."""
        chances = counts / counts[0]
        one, other = (self.members[:, side] for side in np.triu_indices(self.members.shape[1], 1))
        both = chances[self._place(one, other)] + _EPSILON
        apart = chances[self._place(one, one)] * chances[self._place(other, other)]
        npmi = np.log(both / np.where(apart > 0, apart, 1)) / -np.log(both)
        # Two words that are in every window give 0 / 0, which the epsilon turns into -1.
        return np.asarray(np.where(both > 1, 1, npmi).mean(axis=1))

    def _place(self, one: Integers, other: Integers) -> Integers:
        low, high = np.minimum(one, other).ravel(), np.maximum(one, other).ravel()
        return np.asarray(self.places[low, high]).reshape(one.shape)

    def _spans(
        self, ids: NDArray[np.int32], lengths: Integers, window: int
    ) -> tuple[Integers, Integers, Integers]:
        """Lists the runs of windows that hold a word: its number, the run's start and its stop.

        A window is named by its first token. Runs are in order, and a word's do not overlap.
        """
        numbers = np.full(max(ids.max(initial=0), self.rows[-1]) + 2, -1, np.int32)
        numbers[self.rows] = np.arange(len(self.rows))
        at = np.flatnonzero((numbered := numbers[ids]) >= 0)
        words, firsts = numbered[at].astype(np.int64), np.cumsum(lengths) - lengths
        each = np.diff(np.searchsorted(at, firsts), append=len(at))
        starts = np.maximum(at - window + 1, np.repeat(firsts, each))
        stops = np.repeat(firsts + np.maximum(lengths - window + 1, 1), each)

        order = np.argsort(words.astype(np.min_scalar_type(len(self.rows))), kind="stable")
        offsets = words[order] * len(ids)
        occurs, enters = offsets + at[order], offsets + starts[order]
        # gensim forgets a word when its first copy leaves the window, though another may remain.
        # Doing so too keeps our scores comparable with the many that were published from it.
        leaves = occurs[np.searchsorted(occurs, enters)] + 1
        leaves[:-1] = np.minimum(leaves[:-1], enters[1:])
        stops[order] = np.minimum(stops[order], leaves - offsets)
        kept = np.flatnonzero(stops > starts)
        return words[kept], starts[kept], stops[kept]
