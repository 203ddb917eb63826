"""Exact nearest neighbours by cosine."""

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native.matrices import Floats

_BLOCK_ROWS = 16_384


def unit_rows(matrix: NDArray[np.floating]) -> Floats:
    """Zero rows stay zero. Lengths are taken in float64, where no float32 row overflows."""
    unit = np.empty(matrix.shape, np.float32)
    for start in range(0, len(matrix), _BLOCK_ROWS):
        block = matrix[start : start + _BLOCK_ROWS].astype(np.float64)
        lengths = np.linalg.norm(block, axis=1, keepdims=True)
        unit[start : start + _BLOCK_ROWS] = block / np.where(lengths > 0, lengths, 1)
    return unit


def nearest(
    unit: Floats, query: NDArray[np.floating], count: int, excluded: int | None = None
) -> tuple[NDArray[np.intp], Floats]:
    """The rows of `unit` closest to `query` and their cosines: best first, ties by row."""
    scores = np.clip(unit @ unit_rows(query[None])[0], -1, 1)
    if excluded is not None:
        scores[excluded] = -np.inf
    count = min(count, len(scores) - (excluded is not None))
    if not count:
        return np.empty(0, np.intp), scores[:0]
    rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
    return rows, scores[rows]
