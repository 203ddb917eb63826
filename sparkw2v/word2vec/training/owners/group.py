"""Says which task owns each row, and how the owners fetch and send rows.

Each owner calls every other. Passing calls through relays nearly doubles the bytes, and pays only
below about 200 kB a call. Streams that stay open save about 5%, which is not worth their state.
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.errors import PeerError
from sparkw2v.native.matrices import Floats, RowIds, zeros
from sparkw2v.native.merging import LEVEL, Rows, gather, scatter
from sparkw2v.network.calls import Arrays
from sparkw2v.network.group import PeerGroup
from sparkw2v.network.mailbox import Mailbox, Verb
from sparkw2v.network.peers import WorkerContext
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.parts import BlockMatrix, Generation, Parts, as_parquet, block_table
from sparkw2v.word2vec.training.initial_state import WarmStartWeights
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan

PIECE_BYTES = 4 << 20


class Piece(NamedTuple):
    """Rows of one owner, few enough for one call."""

    owner: int
    places: RowIds
    """Where they stand among that owner's rows. They rise."""


def piece_rows(plan: ReplicatedPlan) -> int:
    """Returns the most rows that go in one call."""
    return max(PIECE_BYTES // plan.fetch_bytes, 1)


@dataclass(frozen=True)
class Ownership:
    """Row r of a model is at place r // owners with owner r % owners.

    Rows go to the owners in turn, so the frequent ones share no owner.
    """

    rows: int
    owners: int

    def places_below(self, row: int, owner: int) -> int:
        """Counts an owner's rows that come before a row of the model."""
        return len(range(owner, row, self.owners))

    def rows_of(self, piece: Piece) -> RowIds:
        """Returns the numbers that a piece's rows have in the model."""
        return piece.places * np.uint32(self.owners) + np.uint32(piece.owner)

    def pieces(self, rows: RowIds, most: int, caller: int = 0) -> list[Piece]:
        """Deals distinct rows into pieces of at `most` that many.

        They take the owners in turn, from the one after the caller, so that none is called by all
        the others at once.
        """
        span = self.places_below(self.rows, 0)
        places = rows // np.uint32(self.owners)
        keys = (rows - places * np.uint32(self.owners)) * np.uint32(span) + places
        keys.sort()
        firsts = np.arange(self.owners, dtype=np.uint32) * np.uint32(span)
        edges, ordered = [*np.searchsorted(keys, firsts).tolist(), len(keys)], []
        for owner, (start, stop) in enumerate(pairwise(edges)):
            for turn, at in enumerate(range(start, stop, most)):
                piece = Piece(owner, keys[at : min(at + most, stop)] - firsts[owner])
                ordered.append(((turn, (owner - caller - 1) % self.owners), piece))
        return [piece for _, piece in sorted(ordered, key=lambda entry: entry[0])]


class OwnedRows:
    """An owner's rows, as the other owners reach them through its mailbox.

    No call changes a weight. Changes wait in the mailbox until the owner itself takes them.
    """

    def __init__(self, mailbox: Mailbox, rows: int, size: int) -> None:
        self.weights, self._size, self._mailbox = zeros(rows, size), size, mailbox
        self.best: Floats | None = None
        mailbox.serve(Verb.FETCH, self._fetch)
        mailbox.serve(Verb.DELTA, self._take_delta)
        mailbox.serve(Verb.VALUES, self._take_values)

    def _fetch(self, rounded: int, best: int, _: int, arrays: Arrays) -> Arrays:
        self._check(arrays)
        source = self.best if best and self.best is not None else self.weights
        return [gather(source, arrays[0], self._size, bool(rounded))]

    def _take_delta(self, step: int, partition: int, number: int, arrays: Arrays) -> Arrays:
        if len(arrays) == 3:
            self._check(arrays, (np.float32,), (np.float32, self._size))
        else:
            self._check(arrays, (np.float32,), (LEVEL, self._size), (np.float32,))
        return self._mailbox.put(step, partition, number, arrays)

    def _take_values(self, step: int, sender: int, number: int, arrays: Arrays) -> Arrays:
        self._check(arrays, (np.float32, self._size))
        return self._mailbox.put(step, sender, number, arrays)

    def _check(self, arrays: Arrays, *columns: tuple[object, ...]) -> None:
        """Refuses all but rising places of this owner, and these types and widths beside them."""
        count = arrays[0].size if arrays else 0
        wanted = [(kind, count, *width) for kind, *width in ((np.uint32,), *columns)]
        if [(array.dtype, *array.shape) for array in arrays] != wanted:
            raise PeerError("a call's arrays do not suit the model")
        places = arrays[0]
        if count and not (places[-1] < len(self.weights) and (places[:-1] < places[1:]).all()):
            raise PeerError(f"a call's rows do not rise, or are not among {len(self.weights):,}")


class Group(PeerGroup):
    """One owner's view of them all, and of their rows."""

    def __init__(self, plan: ReplicatedPlan, context: WorkerContext, pool: Executor) -> None:
        super().__init__(context, pool, "owner", plan.settings.shard_timeout)
        self._plan, self.ownership = plan, Ownership(plan.layout.rows, self.size)
        places = self.ownership.places_below(plan.layout.rows, self.number)
        self.own = OwnedRows(self.mailbox, places, plan.settings.vector_size)

    def pieces(self, rows: RowIds) -> list[Piece]:
        """Deals distinct rows of the model to their owners, in pieces that suit a call."""
        return self.ownership.pieces(rows, piece_rows(self._plan), self.number)

    def fetch(self, piece: Piece, rounded: bool = False, best: bool = False) -> Rows:
        """Gets a piece's rows from their owner: as they are, or as they were in the best round."""
        size = len(piece.places) * self._plan.settings.vector_size * (2 if rounded else 4)
        return self._call(piece.owner, (Verb.FETCH, rounded, best, 0), [piece.places], size)[0]

    def fetch_range(self, rows: range, into: Floats, best: bool = False) -> Floats:
        """Fills a matrix, padded or not, with consecutive rows of the model."""

        def fill(piece: Piece) -> None:
            values = self.fetch(piece, best=best)
            first = piece.owner + int(piece.places[0]) * self.size - rows.start
            into[first :: self.size][: len(values), : values.shape[1]] = values

        self.each(fill, self.pieces(np.arange(rows.start, rows.stop, dtype=np.uint32)))
        return into

    def fetch_rows(self, rows: RowIds) -> Floats:
        """Gets any rising rows of the model."""
        values = np.empty((len(rows), self._plan.settings.vector_size), np.float32)

        def fill(piece: Piece) -> None:
            values[np.searchsorted(rows, self.ownership.rows_of(piece))] = self.fetch(piece)

        self.each(fill, self.pieces(rows))
        return values


class OwnedMatrix(BlockMatrix):
    """A range of the model's rows, whose blocks are put together from every owner's share.

    The owners handle the blocks in turn. So what is stored does not depend on their number, and no
    process holds a matrix.
    """

    def __init__(
        self, group: Group, rows: slice, size: int, block_bytes: int, best: bool = False
    ) -> None:
        length = rows.stop - rows.start
        super().__init__(range(0, length, max(block_bytes // (4 * size), 1)), length, size)
        self._group, self._first_row, self._best = group, rows.start, best

    def block(self, number: int) -> Floats:
        rows = range(*(self._first_row + edge for edge in self.edges[number : number + 2]))
        block = np.empty((len(rows), self.shape[1]), np.float32)
        return self._group.fetch_range(rows, block, self._best)


def own_blocks(group: Group, matrix: BlockMatrix) -> range:
    """Returns the numbers of the blocks that this owner handles."""
    return range(group.number, len(matrix.edges) - 1, group.size)


def scatter_matrix(group: Group, warm_start: WarmStartWeights, target: Floats) -> None:
    """Has every owner read some blocks of a matrix, and take its own rows of them all."""
    matrix = warm_start.matrix
    assert isinstance(matrix, BlockMatrix)
    for first in range(0, len(matrix.edges) - 1, group.size):
        step, number = group.new_step(), first + group.number
        if number < len(matrix.edges) - 1:
            _send_block(group, step, *warm_start.locate(matrix.edges[number], matrix.block(number)))
        for places, values in group.receive_all(step).values():
            scatter(target, places, values)


def _send_block(group: Group, step: int, rows: NDArray[np.int64], values: Floats) -> None:
    order = np.argsort(rows, kind="stable")
    rising = rows[order].astype(np.uint32)

    def send(numbered: tuple[int, Piece]) -> None:
        number, piece = numbered
        own = values[order[np.searchsorted(rising, group.ownership.rows_of(piece))]]
        group.send(step, piece.owner, Verb.VALUES, (group.number, number), [piece.places, own])

    group.each(send, enumerate(group.pieces(rising)))


def write_table(
    group: Group, folder: Folder, parts: Generation | None, name: str, matrix: BlockMatrix
) -> Parts:
    """Has every owner write some parts of a table. The root alone has their generation, and
    gets the list of them."""

    def write_own(_: Folder, roots_files: list[str], __: object) -> None:
        files = group.broadcast_from_root(roots_files)
        for number in own_blocks(group, matrix):
            folder.write(files[number], as_parquet(block_table(matrix, number)))
        group.wait_for_all()

    if parts is None:
        write_own(folder, [], None)
        return []
    return parts.write_matrix(name, matrix, write_own)
