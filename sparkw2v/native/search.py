"""Binds the kernel's search, which screens rows by codes or floats, and ranks them exactly."""

import ctypes as c
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native import library as abi
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids

_CODED_ROWS, _TRAILER, _MOST_CODED = (
    abi.constant(f"W2V_{name}") for name in ("CODED_ROWS", "CODE_TRAILER", "MOST_CODED")
)
_LEAST_CODED = 4  # in fewer dimensions, a query has too many rows within the margin
_LINE = 64
_NO_MATCH = -0x7F800001 << 32  # the row -1, at minus infinity


def code_build(size: int) -> str | None:
    """Names the build that scans the codes of rows of that size here, if any does."""
    isa = abi.instruction_set()
    if not _LEAST_CODED <= size <= _MOST_CODED or isa not in ("avx512", "avx2"):
        return None
    return isa if abi.cpu_supports("avx512vnni") else "avx2"


def code_bytes(rows: int, size: int) -> int:
    """Returns how much memory the codes of so many rows take."""
    return -(-rows // _CODED_ROWS) * _CODED_ROWS * (-(-size // 4) * 4 + _TRAILER)


class Candidates:
    """Some rows of a matrix, or of two that lie side by side, as the kernel ranks them."""

    def __init__(
        self,
        halves: list[Floats],
        numbers: int | Ids,
        cosine: bool,
        inverse_lengths: Floats | None = None,
    ) -> None:
        """`numbers` say which rows they are: the first of consecutive ones, or all, rising."""
        self.halves = [np.require(half, np.float32, ["C", "A"]) for half in halves]
        self.numbers, (count, size) = numbers, halves[0].shape
        self.size = size * len(halves)
        left, right, *_ = *(abi.address(h, np.float32, (count, size)) for h in self.halves), None
        self._struct = abi.structs.w2v_candidates(
            left, right, count=count, size=size, cosine=cosine
        )
        if isinstance(numbers, int):
            self._struct.first = numbers
        else:
            self._struct.numbers = abi.address(numbers, np.int32, (count,))
        if inverse_lengths is None:
            inverse_lengths = np.empty(count, np.float32)
            abi.function("w2v_measure_rows")(self._struct, inverse_lengths.ctypes.data)
        self.inverse_lengths = np.require(inverse_lengths, np.float32, ["C", "A"])
        self._struct.inverse_lengths = abi.address(self.inverse_lengths, np.float32, (count,))
        self.codes: Codes | None = None

    def __len__(self) -> int:
        return len(self.inverse_lengths)

    def encode(self, build: str) -> None:
        """Rounds the rows to the `codes` that a `code_build` scans."""
        if self.size > _MOST_CODED:
            raise ValueError("the rows are too long for codes")
        memory = np.empty(code_bytes(len(self), self.size) + _LINE, np.uint8)
        address = -(-memory.ctypes.data // _LINE) * _LINE
        abi.function("w2v_encode_rows", build)(self._struct, address)
        self.codes = Codes(build, memory, address)

    def struct(self, count: int, biases: Floats | None) -> Any:
        """Describes the first `count` rows to C. Threads may share the rows, so it is a copy."""
        if not 0 < count <= len(self):
            raise ValueError("there are not that many rows")
        struct = type(self._struct).from_buffer_copy(self._struct)
        struct.count = count
        if biases is not None:
            struct.biases = abi.address(biases, np.float32, (count,))
        return struct


class Codes(NamedTuple):
    """Rows at 8 bits a value, as one build lays them out."""

    build: str
    memory: NDArray[np.uint8]
    address: int


class Changes(NamedTuple):
    """What each query adds to its scores of a few rows. Minus infinity leaves a row out."""

    bounds: NDArray[np.int64]
    rows: Ids
    """They rise within each query, and only one that is left out may come twice."""
    amounts: Floats

    @classmethod
    def leaving_out(cls, rows: NDArray[np.integer]) -> "Changes":
        """Takes a row for each query, or as many rows for each. -1 stands for none."""
        each = 1 if rows.ndim == 1 else rows.shape[1]
        listed = rows.astype(np.int32, order="C")
        if each > 1:
            listed.sort()
        amounts = np.empty(listed.size, np.float32)
        amounts.fill(-np.inf)
        return cls(np.arange(0, listed.size + 1, each, dtype=np.int64), listed.ravel(), amounts)

    def chosen(self, queries: NDArray[np.intp]) -> "Changes":
        """Returns those of some queries, which rise."""
        lengths = np.diff(self.bounds)
        kept = np.repeat(np.isin(np.arange(len(lengths)), queries), lengths)
        return Changes(
            np.append(0, np.cumsum(lengths[queries])), self.rows[kept], self.amounts[kept]
        )

    def amounts_at(self, rows: Ids) -> Floats:
        """Takes as many rows for each query, and returns what it adds to their scores."""
        firsts = np.arange(len(rows)) << 32
        keys = np.append(np.repeat(firsts, np.diff(self.bounds)) + self.rows, 2**62)
        places = np.searchsorted(keys, wanted := firsts[:, None] + rows)
        return np.where(keys[places] == wanted, np.append(self.amounts, 0)[places], 0).astype("f4")


class BestMatches:
    """Keeps each query's best rows so far. Of equal scores, the lower row wins.

    A query must be offered rows in rising order. Threads may make offers to different queries.
    """

    def __init__(self, queries: Floats, keep: int, changes: Changes) -> None:
        bounds, total = changes.bounds, len(changes.rows)
        if keep < 1:
            raise ValueError("at least one match must be kept")
        if bounds[0] < 0 or bounds[-1] > total or (len(bounds) > 2 and np.diff(bounds).min() < 0):
            raise ValueError("the bounds do not cut the changes into lists")
        self._queries, self._changes = queries, changes
        self._heaps = np.empty((len(queries), keep), np.int64)
        self._heaps.fill(_NO_MATCH)
        self._struct = abi.structs.w2v_queries(
            abi.address(queries, np.float32, queries.shape),
            abi.address(bounds, np.int64, (len(queries) + 1,)),
            abi.address(changes.rows, np.int32, (total,)),
            abi.address(changes.amounts, np.float32, (total,)),
            abi.address(self._heaps, np.int64, self._heaps.shape),
            keep,
        )

    def offer_codes(self, rows: Candidates, count: int, biases: Floats | None, to: range) -> int:
        """Offers the first `count` rows to some queries, and returns how many it did offer.

        That is fewer where their scores lie too close together for codes.
        """
        assert rows.codes
        self._check(rows, to)
        screen, done = abi.function("w2v_screen_codes", rows.codes.build), c.c_int64()
        asking = self._struct, to.start, to.stop, c.byref(done)
        abi.check(screen(rows.struct(count, biases), rows.codes.address, *asking))
        return done.value

    def offer_floats(
        self, rows: Candidates, places: range, biases: Floats | None, to: range
    ) -> None:
        """Offers the rows at some places to some queries, `places.step` of them at a time."""
        self._check(rows, to)
        screen, struct = abi.function("w2v_screen_floats"), rows.struct(places.stop, biases)
        queries, (left, *right) = self._queries[to.start : to.stop], rows.halves
        squares = np.einsum("ij,ij->i", queries, queries, dtype=np.float64)
        asking = abi.address(squares, np.float64, (len(to),)), self._struct, to.start, to.stop
        for start in places:
            tile = slice(start, min(start + places.step, places.stop))
            with np.errstate(all="ignore"):  # a row that overflows is scored exactly
                dots = queries[:, : left.shape[1]] @ left[tile].T
                if right:
                    dots += queries[:, left.shape[1] :] @ right[0][tile].T
            address = abi.address(dots, np.float32, (len(to), tile.stop - start))
            screen(struct, start, tile.stop - start, address, *asking)

    def ranked(self) -> tuple[Ids, Floats]:
        """Ends the search, and returns rows and scores, best first. Rows run out as -1."""
        self._heaps.sort()
        abi.function("w2v_open_matches")(self._struct.heaps, self._heaps.size)
        return self._heaps.view(np.int32)[:, -2::-2], self._heaps.view(np.float32)[:, ::-2]

    def _check(self, rows: Candidates, to: range) -> None:
        queries, size = self._queries.shape
        if rows.size != size or not 0 <= to.start < to.stop <= queries:
            raise ValueError("there are no such queries, or they are of another size")
