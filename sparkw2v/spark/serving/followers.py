"""Sends a model's transitions to the executors, in pieces that their workers map and share."""

from itertools import pairwise

import numpy as np

from sparkw2v.native.histories import Followers
from sparkw2v.native.queries import Ids
from sparkw2v.spark.platform import broadcast
from sparkw2v.word2vec.bags import Bags


class ServedFollowers:
    """A task calls it for a table that has at least the rows of some items."""

    def __init__(self, table: Followers, broadcaster: broadcast.Broadcaster) -> None:
        bounds, rows, strengths = table
        numbers = bounds[:-1] * (rows.itemsize + strengths.itemsize) // broadcast.PIECE_BYTES
        self._edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()
        self._pieces = []
        for start, stop in pairwise(self._edges):
            own, entries = (
                bounds[start : stop + 1] - bounds[start],
                slice(bounds[start], bounds[stop]),
            )
            piece = Followers(own, rows[entries].copy(), strengths[entries].copy())
            self._pieces.append(broadcaster.broadcast(piece))

    def __call__(self, items: Ids) -> Followers:
        if len(self._pieces) == 1:
            return self._pieces[0].value()
        lengths, wanted = np.zeros(self._edges[-1], np.int64), np.unique(items)
        rows, strengths = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for (start, stop), handle in zip(pairwise(self._edges), self._pieces, strict=True):
            if len(own := wanted[(wanted >= start) & (wanted < stop)]):
                piece = handle.value()
                lengths[own], places = Bags(piece.rows, piece.bounds).places_of(own - start)
                rows.append(piece.rows[places])
                strengths.append(piece.strengths[places])
        bounds = np.append(0, np.cumsum(lengths))
        return Followers(bounds, np.concatenate(rows), np.concatenate(strengths))
