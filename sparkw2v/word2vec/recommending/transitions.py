"""Holds how often one item came soon after another, for each item's strongest neighbours."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.tallies import Entries
from sparkw2v.native.histories import Followers
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.storage.checks import as_numpy

TRANSITIONS = "transitions"
"""The name under which they are stored."""
FOLLOWER_BYTES = 16

_LISTS = {"follower": pa.int32(), **dict.fromkeys(("after", "before", "strength"), pa.float32())}
_TOTALS = "popularity", "sessions"


def pair_keys(items: NDArray[np.integer], others: NDArray[np.integer]) -> NDArray[np.int64]:
    """Returns the keys of how often `others` came after `items`. The next key counts before."""
    return items.astype(np.int64) << 32 | others.astype(np.int64) << 1


def strongest(owners: NDArray[np.integer], totals: Floats, most: int) -> NDArray[np.bool_]:
    """Marks the `most` largest totals of each owner, and of equal ones the first. Owners rise."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    lengths = np.diff(starts, append=len(owners))
    # Positive floats are in the order of their bits, and plain integers sort fastest.
    keys = owners.astype(np.int64) << 32 | 0x7FFFFFFF - totals.view(np.int32)
    weakest = np.repeat(np.sort(keys)[starts + np.minimum(lengths, most) - 1], lengths)
    is_above, is_level = keys < weakest, keys == weakest
    places = np.cumsum(is_level)
    last = places[starts] - is_level[starts] + most - np.add.reduceat(is_above, starts, dtype=int)
    return np.asarray(is_above | (is_level & (places <= np.repeat(last, lengths))))


def prune_pairs(most: int, sums: Entries) -> Entries:
    """Keeps each item's `most` neighbours that came most often, after and before it together."""
    firsts = np.flatnonzero(np.diff(sums.keys >> 1, prepend=-1))
    totals = np.add.reduceat(sums.values, firsts).astype(np.float32)
    kept = strongest(sums.keys[firsts] >> 32, totals, most)
    return sums.take(np.repeat(kept, np.diff(firsts, append=len(sums.keys))))


@dataclass(frozen=True)
class Transitions:
    """A sparse table with a row for each item. Counts are in sessions of typical weight."""

    bounds: NDArray[np.int64]
    follower: Ids
    """They rise within each row."""
    after: Floats
    """How often the follower came after the item. One that came d places later counts 1 / √d."""
    before: Floats
    strength: Floats
    """What the two counts add to the follower's score. It is stored to keep logs out of queries."""
    popularity: Floats
    """For each item, the weight of the sessions that have it."""
    sessions: Floats
    """Their plain number."""

    @classmethod
    def of(cls, pairs: Entries, popularity: Floats, sessions: Floats) -> "Transitions":
        """Takes summed entries with `pair_keys`. They have no strength yet."""
        is_first = np.diff(pairs.keys >> 1, prepend=-1) != 0
        keys = pairs.keys[is_first]
        counts = np.zeros((3, len(keys)), np.float32)
        counts[pairs.keys & 1, np.cumsum(is_first) - 1] = pairs.values
        bounds = np.searchsorted(keys, np.arange(len(sessions) + 1, dtype=np.int64) << 32)
        followers = (keys >> 1 & 0x7FFFFFFF).astype(np.int32)
        return cls(bounds, followers, counts[0], counts[1], counts[2], popularity, sessions)

    @classmethod
    def from_columns(cls, table: pa.Table) -> "Transitions":
        """Takes a table with the `columns`, without copying those that are in one piece."""
        lists = [_whole(table[name]) for name in _LISTS]
        totals = [_whole(table[name]) for name in _TOTALS]
        kinds = [getattr(column.type, "value_type", None) for column in lists]
        if kinds != [*_LISTS.values()] or any(column.type != pa.float32() for column in totals):
            raise ValueError("its transitions are of the wrong types")
        lengths = [pc.list_value_length(column) for column in lists]
        if lengths[0].null_count or any(not each.equals(lengths[0]) for each in lengths):
            raise ValueError("the lists of its transitions differ in length")
        bounds = np.append(0, np.cumsum(as_numpy(lengths[0]), dtype=np.int64))
        return cls(bounds, *(as_numpy(each) for each in (*(c.flatten() for c in lists), *totals)))

    def check(self) -> None:
        """Refuses values that no fit can have given. It reads them all."""
        counts = self.after, self.before, self.popularity, self.sessions
        is_finite = all(np.isfinite(each).all() for each in (*counts, self.strength))
        if not is_finite or any(each.min(initial=0) < 0 for each in (*counts, self.follower)):
            raise ValueError("its transitions are out of range")
        if self.follower.max(initial=0) >= len(self.sessions):
            raise ValueError("its transitions name an item that the model lacks")

    def columns(self, rows: slice = slice(None)) -> dict[str, pa.Array]:
        """Returns some rows as they are stored."""
        lists = {n: pa.LargeListArray.from_arrays(self.bounds, getattr(self, n)) for n in _LISTS}
        totals = {name: pa.array(getattr(self, name)) for name in _TOTALS}
        return {name: column[rows] for name, column in (lists | totals).items()}

    @property
    def owners(self) -> Ids:
        """The item that each entry is of."""
        return np.repeat(np.arange(len(self.sessions), dtype=np.int32), np.diff(self.bounds))

    @property
    def followers(self) -> Followers:
        return Followers(self.bounds, self.follower, self.strength)

    def weighted(self, after: float, before: float) -> "Transitions":
        """Gives each entry its strength, from the weights of the logs of its counts."""
        total = np.float32(after) * np.log1p(self.after) + np.float32(before) * np.log1p(
            self.before
        )
        return replace(self, strength=np.asarray(total, np.float32))

    def filter(self, kept: NDArray[np.bool_]) -> "Transitions":
        """Keeps some of the entries."""
        bounds = np.append(0, np.cumsum(kept))[self.bounds]
        return replace(self, bounds=bounds, **{name: getattr(self, name)[kept] for name in _LISTS})

    def of_first(self, items: int) -> "Transitions":
        """Keeps only the first items, as rows and as followers."""
        kept = self.filter(self.follower < items)
        totals = {name: getattr(self, name)[:items] for name in _TOTALS}
        lists = {name: getattr(kept, name)[: kept.bounds[items]] for name in _LISTS}
        return Transitions(kept.bounds[: items + 1], **lists, **totals)

    def plus(self, earlier: "Transitions", most: int) -> "Transitions":
        """Adds the counts of an earlier fit, whose items are the first of these."""
        pairs = Entries.joined([self._entries(), earlier._entries()]).summed()
        padding = 0, len(self.sessions) - len(earlier.sessions)
        totals = (getattr(self, n) + np.pad(getattr(earlier, n), padding) for n in _TOTALS)
        return Transitions.of(prune_pairs(most, pairs) if most else Entries.joined([]), *totals)

    def minus(self, part: "Transitions", most: int) -> "Transitions":
        """Returns the counts as they would be without some of the sessions."""
        totals = {name: (getattr(self, name) - getattr(part, name)).clip(0) for name in _TOTALS}
        if not len(self.follower):
            return replace(self, **totals)
        keys, wanted = pair_keys(self.owners, self.follower), pair_keys(part.owners, part.follower)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        is_kept, after, before = keys[places] == wanted, self.after.copy(), self.before.copy()
        after[places[is_kept]] -= part.after[is_kept]
        before[places[is_kept]] -= part.before[is_kept]
        rest = replace(self, after=after.clip(0), before=before.clip(0), **totals)
        # A pair that only those sessions lifted into a full row would give their answers away.
        lengths = np.diff(self.bounds)
        starts, lengths = self.bounds[:-1][lengths > 0], lengths[lengths > 0]
        floors = np.minimum.reduceat(self.after + self.before, starts) * (lengths >= most)
        return rest.filter(rest.after + rest.before >= np.repeat(floors.clip(1e-6), lengths))

    def _entries(self) -> Entries:
        keys = pair_keys(self.owners, self.follower)
        values = np.concatenate([self.after, self.before], dtype=np.float64)
        return Entries(np.concatenate([keys, keys + 1]), values)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
