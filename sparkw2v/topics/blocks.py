"""Deals a model's terms into blocks, each of which one partition holds at a time."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from sparkw2v.native.topics import Terms
from sparkw2v.topics.words import narrow_terms

_WEIGHED_FAMILIES = 64  # for each block. The others are small, and are dealt in turn


class BlockTerms(NamedTuple):
    """Some words, with all the coarser terms above them."""

    rows: NDArray[np.int64]
    """Their rows in the model, in order."""
    terms: Terms
    room: NDArray[np.int64]
    """The most cells that each can have."""
    first_word: int
    """Partitions number the words block by block."""

    @property
    def words(self) -> NDArray[np.int64]:
        """The rows of the words alone."""
        return self.rows[: self.terms.starts[1]]


def deal_terms(
    terms: Terms, demand: NDArray[np.int64], topics: int, count: int
) -> list[BlockTerms]:
    """Makes blocks of about as many tokens, given the tokens that each term stands for.

    Words that share a coarser term share its counts, so such a family stays together.
    """
    roots: NDArray[np.int32] = np.arange(terms.starts[1], dtype=np.int32)
    for _ in terms.levels[1:]:
        roots = terms.parents[roots]
    owners = _deal_by_weight(demand[terms.levels[-1]], count)[roots - terms.starts[-2]]
    blocks, first_word = [], 0
    for number in range(count):
        rows, own, _ = narrow_terms(terms, np.flatnonzero(owners == number).astype(np.int32))
        blocks.append(BlockTerms(rows, own, np.minimum(demand[rows], topics), first_word))
        first_word += own.starts[1]
    return blocks


def _deal_by_weight(weights: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    order, owners = np.argsort(-weights, kind="stable"), np.empty(len(weights), np.int64)
    turns = np.arange(len(order)) % (2 * count)
    owners[order] = np.minimum(turns, 2 * count - 1 - turns)
    loads = [(0, number) for number in range(count)]
    for item in order[: _WEIGHED_FAMILIES * count].tolist():
        load, owners[item] = loads[0]
        heapq.heapreplace(loads, (load + int(weights[item]), loads[0][1]))
    return owners


def place_cells(block: BlockTerms, cells: csr_array, rows: int) -> csr_array:
    """Returns a block's cells as those of a model of that many rows, whose others are empty."""
    starts = np.zeros(rows + 1, np.int64)
    starts[block.rows + 1] = np.diff(cells.indptr)
    return csr_array((cells.data, cells.indices, starts.cumsum()), (rows, cells.shape[1]))


def join_cells(blocks: Sequence[BlockTerms], cells: Sequence[csr_array]) -> csr_array:
    """Puts all the blocks' cells together, in the model's order."""
    return vstack(cells, format="csr")[np.argsort(np.concatenate([each.rows for each in blocks]))]


def pack_cells(cells: csr_array) -> list[NDArray[np.integer]]:
    """Returns cells as arrays that can go in a call."""
    return [cells.indptr.astype(np.int64), cells.indices.astype(np.uint16), cells.data]


def unpack_cells(arrays: Sequence[NDArray[np.integer]], topics: int) -> csr_array:
    """Reads what `pack_cells` gave, and checks that the kernel can index by it."""
    starts, indices, values = arrays
    cells = csr_array((values, indices.astype(np.int32), starts), (len(starts) - 1, topics))
    cells.check_format()
    return cells
