"""Holds many lists of a model's rows: users' histories, or the rows that make up words' inputs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.corpus.segments import ranks_within
from sparkw2v.native.matrices import ExtraRowCounts, Floats
from sparkw2v.native.queries import Ids, sum_rows
from sparkw2v.storage.parts import BlockMatrix, Matrix

# A row slows down once this share of the tokens have it.
_BUSY_BAG_SHARE = 0.003


class Bags(NamedTuple):
    """Lists of the model's rows, end to end. An unknown item is -1."""

    rows: Ids
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Ids, lengths: NDArray[np.int64] | list[int]) -> "Bags":
        return cls(rows, np.append(0, np.cumsum(lengths, dtype=np.int64)))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.bounds)

    @property
    def owners(self) -> NDArray[np.int64]:
        """The list that each row is in."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.lengths)

    @property
    def ages(self) -> NDArray[np.int64]:
        """How many rows come after each in its list."""
        return self.bounds[1:][self.owners] - 1 - np.arange(len(self.rows))

    def filter(self, kept: NDArray[np.bool_]) -> "Bags":
        return Bags(self.rows[kept], np.append(0, np.cumsum(kept))[self.bounds])

    def as_histories(self) -> "Bags":
        """Drops the unknown items, and counts an item that comes several times in a row once."""
        known = self.filter(self.rows >= 0)
        opens = np.diff(known.owners, prepend=-1) != 0
        return known.filter(opens | (np.diff(known.rows, prepend=-1) != 0))

    def split(self, lists: int) -> tuple["Bags", "Bags"]:
        """Returns so many first lists, and the others."""
        at = self.bounds[lists]
        rest = Bags(self.rows[at:], self.bounds[lists:] - at)
        return Bags(self.rows[:at], self.bounds[: lists + 1]), rest

    def chosen(self, lists: NDArray[np.int64]) -> "Bags":
        """Returns the lists of those numbers."""
        lengths, places = self.places_of(lists)
        return Bags.of(self.rows[places], lengths)

    def places_of(self, lists: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the lengths of some lists, and where their rows are."""
        starts = self.bounds[lists]
        lengths = self.bounds[lists + 1] - starts
        return lengths, np.repeat(starts, lengths) + ranks_within(lengths)

    def followed_by(self, other: "Bags") -> "Bags":
        """Appends to each list the other's list of the same number."""
        places = np.repeat(self.bounds[1:], other.lengths)
        return Bags(np.insert(self.rows, places, other.rows), self.bounds + other.bounds)

    def sums(
        self, matrix: Matrix, weights: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Adds up each list's rows of a matrix, times their entries in any `weights`. It reads only
        the blocks that it needs."""
        sums = np.zeros((len(self.bounds) - 1, matrix.shape[1]))
        if not isinstance(matrix, BlockMatrix):
            sum_rows(matrix, 0, self.rows, self.bounds, sums, weights)
            return sums
        held = np.bincount(np.searchsorted(matrix.edges, self.rows, "right"), minlength=2)[1:]
        for number in np.flatnonzero(held).tolist():
            sum_rows(
                matrix.block(number), matrix.edges[number], self.rows, self.bounds, sums, weights
            )
        return sums


def shared_row_scales(bags: Bags, kept: NDArray[np.float64], extra_rows: ExtraRowCounts) -> Floats:
    """Slows a row that many of the tokens share, so that none learns more in all than one that is
    just busy. It would otherwise take the steps of a whole window at once, and overshoot.

    The kernel gives the rest of a token's step to its other rows, which tell it from other tokens.
    """
    rows = len(kept) + extra_rows.subwords + extra_rows.features
    shares = np.bincount(bags.rows, np.repeat(kept / kept.sum(), bags.lengths), rows)
    return (_BUSY_BAG_SHARE / np.maximum(shares, _BUSY_BAG_SHARE)).astype(np.float32)


def dilution_of(bags: Bags, kept: NDArray[np.float64], extra_rows: ExtraRowCounts) -> float:
    """Returns by how much slowed rows shrink the other rows' part in a typical token's input.

    Rows must start that much larger, or the tokens would be too alike to leave the saddle at zero.
    """
    scales = shared_row_scales(bags, kept, extra_rows)
    sums = np.bincount(bags.owners, scales[bags.rows], len(kept))
    return round(1 / float(np.average((1 + sums) / (1 + bags.lengths), weights=kept)), 2)
