"""Lays out vectors in a plane by t-SNE, and groups them for their colours."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward

from sparkw2v.native.matrices import Floats
from sparkw2v.native.threads import one_blas_thread

_PERPLEXITY, _EARLY_STEPS, _LATE_STEPS = 20, 100, 250
_ROWS_AT_ONCE = 64  # their distances to all the others stay in the cache


@one_blas_thread()
def positions(unit: Floats) -> Floats:
    """Returns a point in the plane for each unit vector.

    It starts from the principal components, so it repeats, and keeps the broad arrangement.
    """
    places = np.zeros((len(unit), 2), np.float32)
    if not np.ptp(unit, axis=0).any():
        return places
    left, spreads, _ = np.linalg.svd(unit - unit.mean(axis=0), full_matrices=False)
    places[:, : len(spreads)] = (left * spreads)[:, :2]
    places *= 1e-2 / max(places.std(), 1e-12)
    wanted, velocity = _affinities(unit), np.zeros_like(places)
    rate = max(len(unit) / 12, 1)
    for steps, exaggeration, momentum in ((_EARLY_STEPS, 6, 0.5), (_LATE_STEPS, 1.2, 0.9)):
        attraction = exaggeration * wanted
        for _ in range(steps):
            velocity = momentum * velocity - rate * _gradient(places, attraction)
            places += velocity
    return places


def groups(unit: Floats, count: int) -> NDArray[np.intp]:
    """Returns Ward's clusters, numbered from 0.

    They colour the map, as a check on its arrangement.
    """
    if len(unit) < 2:
        return np.zeros(len(unit), np.intp)
    return np.asarray(fcluster(ward(unit), count, "maxclust") - 1, np.intp)


def _affinities(unit: Floats) -> Floats:
    """Returns t-SNE's joint probabilities.

    Each row's sharpness is found by bisection, to give it the same number of neighbours.
    """
    distances = 1 - unit @ unit.T
    np.fill_diagonal(distances, 1e6)
    distances -= distances.min(axis=1, keepdims=True)
    entropy = np.log(min(_PERPLEXITY, max(len(unit) / 3, 1.5)))
    log_sharpness = np.full((len(unit), 1), 4, np.float32)
    for halvings in range(12):
        energies = distances * np.exp(log_sharpness)
        chances = np.exp(-np.minimum(energies, 50))
        totals = chances.sum(axis=1, keepdims=True)
        chances /= totals
        found = np.log(totals) + (chances * energies).sum(axis=1, keepdims=True)
        log_sharpness += np.sign(found - entropy) * 4 / 2**halvings
    affinities: Floats = (chances + chances.T) / (2 * len(unit))
    return affinities


def _gradient(places: Floats, attraction: Floats) -> Floats:
    """Returns t-SNE's gradient. Both the distances and the sums of forces are matrix products."""
    squares = np.square(places).sum(axis=1, keepdims=True)
    ones = np.ones_like(squares)
    left, right = (
        np.hstack([places, ones, squares + 1]),
        np.hstack([-2 * places, squares, ones]).T.copy(),
    )
    pull, push, total = np.empty_like(left), np.empty_like(left), 0.0
    for start in range(0, len(places), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        nearness = 1 / (left[rows] @ right)
        np.fill_diagonal(nearness[:, rows], 0)
        total += float(nearness.sum())
        pull[rows] = (attraction[rows] * nearness) @ left
        push[rows] = np.square(nearness, out=nearness) @ left
    forces = pull - push / total
    return np.asarray(4 * (forces[:, 2:3] * places - forces[:, :2]), np.float32)
