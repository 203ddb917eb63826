"""Generated logs of a shop, whose visitors each browse one shelf."""

import numpy as np
import pandas as pd

import sparkw2v

SHELVES, SHELF_ITEMS, DAY = 30, 20, 86_400
QUICK = {"preset": "sessions", "vector_size": 16, "max_iter": 6, "num_threads": 1}


def visits(count, seed=0, returning=0.0):
    """A visitor mostly takes the next item of the shelf, and goes back to one with that chance."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        steps = random.choice([1, 2, 3], random.integers(3, 7), p=[0.6, 0.25, 0.15])
        places = (random.integers(SHELF_ITEMS) + np.cumsum(steps)) % SHELF_ITEMS
        row = [f"s{shelf}-{place}" for shelf in [random.integers(SHELVES)] for place in places]
        rows.append(row + [row[0]] * (random.random() < returning))
    return rows


def events(rows, users=500, days=100):
    """Spreads the visits evenly over some days and users."""
    times = np.linspace(0, days * DAY, len(rows)).astype(int) + 1_700_000_000
    listed = [
        (f"u{number % users}", item, time + place)
        for number, (row, time) in enumerate(zip(rows, times, strict=True))
        for place, item in enumerate(row)
    ]
    return pd.DataFrame(listed, columns=["user", "item", "time"])


def train(data, **changes):
    return sparkw2v.train(data, **QUICK | changes)


def assert_same_score(model, other):
    ours, theirs = model.score, other.score
    assert ours.blend == theirs.blend
    assert ours.transitions.columns() == theirs.transitions.columns()
    assert np.array_equal(ours.smoothed_vectors[:], theirs.smoothed_vectors[:])
