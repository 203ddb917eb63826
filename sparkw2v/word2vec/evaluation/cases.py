"""Turns held-out sessions or customers into cases: a history, and the items that did come next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.readers.lines import as_integers
from sparkw2v.corpus.segments import LONGEST_SESSION, ranks_within
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.word2vec.bags import Bags

Places = NDArray[np.int64]

_BLOCK_ITEMS = 1 << 22


@dataclass(frozen=True)
class Cases:
    """Each history is a range of `items`, and so are its answers."""

    items: pa.Array
    histories: tuple[Places, Places]
    """Where each starts, and where it stops."""
    answers: tuple[Places, Places]
    hides_last: bool = False
    """Whether a history's last item is never its answer, and so must not be offered."""

    def __len__(self) -> int:
        return len(self.histories[0])

    def from_last(self) -> "Cases":
        """Cuts each history to its last item."""
        return replace(self, histories=(self.histories[1] - 1, self.histories[1]))

    def blocks(self, vocabulary: Vocabulary, most: int) -> Iterator[tuple[Bags, Bags]]:
        """Yields up to `most` histories at a time with their answers, as the rows of a model."""
        items = (
            self.items.cast(pa.large_string()) if vocabulary.is_text else as_integers(self.items)
        )
        rows, sizes = vocabulary.ids(items), self.histories[1] - self.histories[0]
        numbers = np.cumsum(sizes) // _BLOCK_ITEMS + np.arange(len(self)) // most

        def lists(ranges: tuple[Places, Places], block: slice) -> Bags:
            starts, lengths = ranges[0][block], ranges[1][block] - ranges[0][block]
            return Bags.of(rows[np.repeat(starts, lengths) + ranks_within(lengths)], lengths)

        for edges in pairwise(np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()):
            yield lists(self.histories, slice(*edges)), lists(self.answers, slice(*edges))


def last_items(sessions: pa.Array) -> Cases:
    """Asks for each session's last change of item. One without two different items is left out."""
    items, owners = _flattened(sessions)
    differs = pc.not_equal(items[:-1], items[1:]).to_numpy(zero_copy_only=False)
    changes = np.flatnonzero(differs & (owners[:-1] == owners[1:]))
    ends = changes[np.diff(owners[changes], append=-1) != 0] + 1
    return Cases(items, (np.searchsorted(owners, owners[ends]), ends), (ends, ends + 1), True)


def prefixes(sessions: pa.Array) -> Cases:
    """Asks for every item of a session but its first, as the papers on click logs do."""
    items, owners = _flattened(sessions)
    ends = np.flatnonzero(owners[:-1] == owners[1:]) + 1
    starts = np.maximum(np.searchsorted(owners, owners[ends]), ends - LONGEST_SESSION)
    return Cases(items, (starts, ends), (ends, ends + 1))


def customers(earlier: pa.Array, later: pa.Array, repeats: bool) -> Cases:
    """Takes two lists for each customer, and asks for the distinct items of the later. Without
    `repeats`, those that the earlier has are left out. So is a customer who then has none."""
    (old, old_owners), (new, new_owners) = _flattened(earlier), _flattened(later)
    both = pa.concat_arrays([each.cast(pa.large_string()) for each in (old, new)])
    keys = np.append(old_owners, new_owners) << 32 | both.dictionary_encode().indices.to_numpy()
    distinct, places = np.unique(keys[len(old) :], return_index=True)
    places = places if repeats else places[~np.isin(distinct, keys[: len(old)])]
    asked = np.unique(owners := new_owners[places])
    firsts, stops = (
        (np.searchsorted(old_owners, asked, side), len(old) + np.searchsorted(owners, asked, side))
        for side in ("left", "right")
    )
    items = both.take(np.append(np.arange(len(old)), len(old) + places))
    return Cases(items, (firsts[0], stops[0]), (firsts[1], stops[1]))


def _flattened(lists: pa.Array) -> tuple[pa.Array, Places]:
    """Returns the items without any nulls, and the list that each is in."""
    items, lengths = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
    owners = np.repeat(np.arange(len(lists)), lengths)
    return items.drop_null(), owners[items.is_valid().to_numpy(zero_copy_only=False)]
