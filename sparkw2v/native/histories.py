"""Binds the kernel's reading of histories, which gives the sparse part of `recommend`'s score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native import library as abi
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.native.search import Changes

Lists = tuple[Ids, NDArray[np.int64]]
"""Rows end to end, and the bounds of each list."""

_MOST_CHANGES = 1 << 22


class Followers(NamedTuple):
    """For each item, some others and what it adds to their scores."""

    bounds: NDArray[np.int64]
    rows: Ids
    strengths: Floats


class HistoryTerms(NamedTuple):
    """How a history fades, and what it adds to the scores of its own items."""

    decay: float
    seen: float = 0.0
    again: float = 0.0
    """Times the log of how often the history has the item."""
    last: float = 0.0


class ReadHistories(NamedTuple):
    """What was found in the first histories."""

    changes: Changes
    weights: NDArray[np.float64]
    """Of each of their items. They add up to 1 in a history that has a known one."""
    known: NDArray[np.int64]
    """How many known items each has."""


def read_histories(
    followers: Followers | None,
    items: int,
    terms: HistoryTerms,
    histories: Lists,
    excluded: Lists | None = None,
) -> ReadHistories:
    """Reads as many histories as keep the changes small, and at least one if there are any."""
    (rows, bounds), count = histories, len(histories[1]) - 1
    room = items if count == 1 else items + _MOST_CHANGES
    changes = Changes(np.empty(count + 1, np.int64), np.empty(room, np.int32), np.empty(room, "f4"))
    weights, known = np.empty(len(rows)), np.empty(count, np.int64)
    asked = abi.structs.w2v_histories(
        *_addresses(histories, count),
        *(_addresses(excluded, count) if excluded else (None, None)),
        *(abi.address(each, each.dtype, each.shape) for each in (*changes, weights, known)),
        count,
        room,
    )
    table = abi.structs.w2v_followers(items=items)
    if followers:
        shape = (int(followers.bounds[-1]),)
        table.bounds = abi.address(followers.bounds, np.int64, (items + 1,))
        table.rows = abi.address(followers.rows, np.int32, shape)
        table.strengths = abi.address(followers.strengths, np.float32, shape)
    abi.check(
        abi.function("w2v_read_histories")(table, abi.structs.w2v_history_terms(*terms), asked)
    )
    done = asked.count
    filled = changes.bounds[done]
    changes = Changes(changes.bounds[: done + 1], changes.rows[:filled], changes.amounts[:filled])
    return ReadHistories(changes, weights[: bounds[done]], known[:done])


def _addresses(lists: Lists, count: int) -> tuple[int, int]:
    rows, bounds = lists
    if bounds[0] or bounds[-1] != len(rows) or (count > 1 and np.diff(bounds).min() < 0):
        raise ValueError("the bounds do not cut the rows into lists")
    return abi.address(rows, np.int32, (len(rows),)), abi.address(bounds, np.int64, (count + 1,))
