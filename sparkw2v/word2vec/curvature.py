"""How sharply the loss curves along each direction, for input rows and for output rows.

A row's curvature is its usage times the second moment of the rows that it was multiplied with.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from sparkw2v.native.matrices import Floats, Rows, padded
from sparkw2v.word2vec import knobs

_SAMPLED_ROWS = 2048
_LOCK = threading.Lock()


def second_moment(matrix: Floats, rows: Rows, usage: Floats, cbow=False) -> Floats:
    """The mean of a a^T over `rows`, weighted by usage, from an evenly spaced sample."""
    size = matrix.shape[1]
    reached = np.cumsum(usage, dtype=np.float64)
    if not (len(rows) and np.isfinite(reached[-1])):
        return np.zeros((size, size), np.float32)
    marks = (np.arange(_SAMPLED_ROWS) + 0.5) * (reached[-1] / _SAMPLED_ROWS)
    sample = matrix[rows[np.searchsorted(reached, marks)]]
    if cbow:
        mean = sample.mean(axis=0)
        sample = mean + (sample - mean) * np.float32(knobs.CM ** 0.5)
    with _one_blas_thread(), np.errstate(all="ignore"):  # divergence is reported elsewhere
        moment: Floats = sample.T @ sample / np.float32(_SAMPLED_ROWS)
    return moment


@dataclass(frozen=True)
class Directions:
    """A moment's eigenvectors and eigenvalues, padded for the kernel."""

    basis: Floats
    inverse: Floats
    curvatures: Floats

    @classmethod
    def of(cls, moment: NDArray[np.float64], scale: float, floor: float) -> "Directions":
        """`floor` is the share of the total that every direction gets on top of its own."""
        with _one_blas_thread():
            values, vectors = np.linalg.eigh(np.nan_to_num(moment, posinf=0, neginf=0))
        values = np.maximum(values, 0)
        curvatures = np.minimum(scale * (values + floor * values.sum()), 1e20)
        return cls(padded(vectors), padded(vectors.T), padded(curvatures[None])[0])


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Threaded BLAS adds in another order, and so gives other bits."""
    with _LOCK, _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
