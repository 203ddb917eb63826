"""Estimates how sharply the loss curves along each direction, for input and for output rows.

A row's curvature is its usage times the second moment of the rows that it was multiplied with. For
wide vectors that moment is too large to hold. Replicas then report the sampled rows themselves, and
the merge keeps only their main directions.

Usage is the sum of rate * |label - p| / 2 over a row's predictions. The textbook p (1 - p) would
vanish when a row overshoots, just when damping is needed. The number of replicas that share a row
is taken as (sum of usages)^2 / (sum of squared usages).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native.matrices import Floats, RowIds, pad_rows, stride_of
from sparkw2v.native.threads import one_blas_thread
from sparkw2v.word2vec.settings import Settings

MOMENT_REPORTERS = 8
"""The shuffle makes every partition a fair sample, so this many can speak for all."""

_SAMPLED_ROWS = 2048
_WIDEST_EXACT = 1024
# For wider vectors: the most rows and floats that all reporters together sample from one matrix.
_WIDE_ROWS, _WIDE_FLOATS = 512, 1 << 23
_MOST_DIRECTIONS = 256

# Usage alone would give 1. But an input and an output both move to mend the same error.
_COUPLING = 1.5
# The share of the total curvature that every direction gets, for what the moments miss.
_FLOOR = {"skipgram": 1e-3, "cbow": 1e-4}
# In CBOW, what is a row's own reaches the hidden vector only as one part of a mean.
_CBOW_DILUTION = 0.3


def second_moments(
    settings: Settings,
    values_of: Callable[[RowIds], Floats],
    rows: RowIds,
    usage: Floats,
    inputs: int,
    partition: int,
    partitions: int,
) -> Floats:
    """Returns the mean of a a^T over a replica's inputs, and its outputs, weighted by usage.

    The first `inputs` of `rows` and `usage` are input rows. For wide vectors it gives, in place of
    each moment, a few rows R such that the moment is about R^T R.
    """
    size, count, offset = settings.vector_size, _SAMPLED_ROWS, 0.5
    if size > _WIDEST_EXACT:
        # Reporters have much the same usage, so each starts elsewhere to find other rows.
        reporters = min(partitions, MOMENT_REPORTERS)
        count, offset = _wide_rows(size) // reporters, (partition + 0.5) / reporters

    def sample(side: slice) -> Floats:
        picked = _sample(rows[side], usage[side], count, offset)
        return (
            np.zeros((count, size), np.float32)
            if picked is None
            else np.ascontiguousarray(values_of(picked))
        )

    with one_blas_thread(), np.errstate(all="ignore"):  # `check_merge` reports divergence
        hidden, outputs = sample(slice(inputs)), sample(slice(inputs, None))
        if settings.cbow:
            common = hidden.mean(axis=0)
            hidden = common + (hidden - common) * np.float32(_CBOW_DILUTION**0.5)
        if size > _WIDEST_EXACT:
            moments = np.stack([hidden, outputs]) / np.float32(count**0.5)
        else:
            moments = np.stack([hidden.T @ hidden, outputs.T @ outputs]) / np.float32(count)
    return np.asarray(np.nan_to_num(moments, copy=False, posinf=0, neginf=0))


def _wide_rows(size: int) -> int:
    return min(_WIDE_ROWS, _WIDE_FLOATS // size)


def _sample(rows: RowIds, usage: Floats, count: int, offset: float) -> RowIds | None:
    """Picks rows at even steps of the running sum of usage, from `offset` of a step."""
    reached = np.cumsum(usage, dtype=np.float64)
    if not (len(rows) and np.isfinite(reached[-1])):
        return None
    marks = (np.arange(count) + offset) * (reached[-1] / count)
    return np.asarray(rows[np.searchsorted(reached, marks)])


def report_bytes(size: int, partitions: int) -> int:
    """Returns about the most that all of a round's reports take. Those without moments are tiny."""
    return min(partitions, MOMENT_REPORTERS) * 8 * size * size + partitions * 512


def working_bytes(size: int, partitions: int) -> int:
    """Estimates the most memory that reporting moments, or finding directions from them, takes."""
    if size > _WIDEST_EXACT:
        rows = _wide_rows(size)
        return 32 * rows * size + 32 * rows * rows
    reporters = min(partitions, MOMENT_REPORTERS)
    return (8 * reporters + 96) * size * size + 16 * _SAMPLED_ROWS * size


@dataclass(frozen=True)
class Directions:
    """Eigenvectors, and the curvature along each for a usage of 1, padded for the kernel."""

    basis: Floats
    inverse: Floats
    curvatures: Floats
    rest: float | None = None
    """The curvature at right angles to them all, if there are fewer than the vectors' size."""


def directions(
    settings: Settings, reported: Sequence[Floats], shares: Sequence[float]
) -> tuple[Directions, Directions]:
    """Returns the directions of the input rows and the output rows, each from the other's moment.

    `reported` holds each reporter's `second_moments`, and `shares` how much each counts.
    """
    dilution = _CBOW_DILUTION if settings.cbow else 1

    def curvatures(values: NDArray[np.float64], total: float) -> NDArray[np.float64]:
        floored = _COUPLING * (values + _FLOOR[settings.architecture] * total)
        return np.minimum(floored, 1e20)

    def exact(moment: NDArray[np.float64]) -> Directions:
        with one_blas_thread():
            values, vectors = np.linalg.eigh(moment)
        values = np.maximum(values, 0)
        along = curvatures(values, values.sum())
        return Directions(pad_rows(vectors), pad_rows(vectors.T), pad_rows(along[None])[0])

    def main(side: int, scale: float) -> Directions:
        weighted = zip(reported, np.sqrt(scale * np.array(shares)), strict=True)
        values, vectors = _main_directions(np.concatenate([m[side] * w for m, w in weighted]))
        kept, others = values[: len(vectors)], values[len(vectors) :]
        # Changes lie along the other directions in proportion to their eigenvalues.
        rest = np.square(others).sum() / others.sum() if others.any() else 0.0
        along = curvatures(np.append(kept, rest), values.sum())
        inverse = pad_rows(np.pad(vectors, ((0, stride_of(len(kept)) - len(kept)), (0, 0))))
        return Directions(pad_rows(vectors.T), inverse, pad_rows(along[None, :-1])[0], along[-1])

    if settings.vector_size > _WIDEST_EXACT:
        return main(1, dilution), main(0, 1)
    moments = (moment * np.float64(share) for moment, share in zip(reported, shares, strict=True))
    of_inputs, of_outputs = reduce(np.add, moments)
    return exact(of_outputs * dilution), exact(of_inputs)


def _main_directions(rows: NDArray[np.floating]) -> tuple[NDArray[np.float64], Floats]:
    """Returns the eigenvalues of R^T R, largest first, and the first few eigenvectors as rows.

    They come from R R^T, which has the same eigenvalues and is no larger than the sample.
    """
    rows = rows.astype(np.float64, copy=False)
    with one_blas_thread():
        values, mixes = np.linalg.eigh(rows @ rows.T)
        values, mixes = np.maximum(values[::-1], 0), mixes[:, ::-1]
        count = min(max(int((values > 1e-6 * values.sum()).sum()), 1), _MOST_DIRECTIONS)
        lengths = np.sqrt(np.maximum(values[:count], 1e-300))
        return values, ((mixes[:, :count] / lengths).T @ rows).astype(np.float32)
