"""Sums values by key over the encoded corpus, as one map and reduce that any backend can run.

A reducer holds one group of keys at a time, so no process needs room for them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.corpus.chunks import EncodedChunk

ENTRY_BYTES = 16
_GROUP_ENTRIES, _MOST_GROUPS = 1 << 19, 4096


class Entries(NamedTuple):
    """Keys and their values. Keys that share their upper 32 bits are reduced together."""

    keys: NDArray[np.int64]
    values: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: Iterable["Entries"]) -> "Entries":
        none = cls(np.empty(0, np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    @classmethod
    def from_bytes(cls, payload: bytes) -> "Entries":
        keys, values = np.frombuffer(payload, np.int64).reshape(2, -1)
        return cls(keys, values.view(np.float64))

    def to_bytes(self) -> bytes:
        return self.keys.tobytes() + self.values.tobytes()

    def take(self, places: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Entries":
        return Entries(self.keys[places], self.values[places])

    def summed(self) -> "Entries":
        """Returns each key once, in rising order, with the sum of its values."""
        keys, values = self.take(np.argsort(self.keys, kind="stable"))
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        return Entries(keys[firsts], np.add.reduceat(values, firsts))


class Tally(NamedTuple):
    """One thing to sum."""

    entries_of: Callable[[EncodedChunk], Iterable[Entries]]
    size: int
    """About the most entries that all the chunks give."""
    kept: int
    """About the most that come to the driver."""
    prune: Callable[[Entries], Entries] | None = None
    """Drops some of a group's sums."""

    @property
    def groups(self) -> int:
        return min(self.size // _GROUP_ENTRIES + 1, _MOST_GROUPS)


@dataclass(frozen=True)
class TallyJob:
    """Several tallies, which share a pass over the corpus."""

    tallies: Sequence[Tally]

    @property
    def groups(self) -> int:
        return self._first_groups[-1]

    @property
    def result_bytes(self) -> int:
        return ENTRY_BYTES * sum(tally.kept for tally in self.tallies)

    def map(self, chunk: EncodedChunk) -> Iterator[tuple[int, bytes]]:
        """Yields payloads, each with the group that it goes to."""
        for tally, first in zip(self.tallies, self._first_groups, strict=False):
            for entries in tally.entries_of(chunk):
                groups = ((entries.keys >> 32) % tally.groups).astype(np.uint16)
                entries = entries.take(np.argsort(groups, kind="stable"))
                edges = pairwise(accumulate(np.bincount(groups).tolist(), initial=0))
                for group, (start, stop) in enumerate(edges, first):
                    if stop > start:
                        yield group, entries.take(slice(start, stop)).to_bytes()

    def reduce(self, group: int, payloads: Iterable[bytes]) -> bytes:
        sums = Entries.joined(map(Entries.from_bytes, payloads)).summed()
        prune = self.tallies[self._tally_of(group)].prune
        return (prune(sums) if prune else sums).to_bytes()

    def results(self, reduced: Iterable[tuple[int, bytes]]) -> list[Entries]:
        """Puts together what `reduce` gave for each group, as the sums of each tally."""
        found: list[list[Entries]] = [[] for _ in self.tallies]
        for group, payload in reduced:
            found[self._tally_of(group)].append(Entries.from_bytes(payload))
        return [Entries.joined(parts).summed() for parts in found]

    @cached_property
    def _first_groups(self) -> list[int]:
        return list(accumulate((tally.groups for tally in self.tallies), initial=0))

    def _tally_of(self, group: int) -> int:
        return int(np.searchsorted(self._first_groups, group, "right")) - 1


RunTallies = Callable[[Sequence[Tally]], list[Entries]]
"""Makes one pass over a corpus, and returns the sums of each tally."""
