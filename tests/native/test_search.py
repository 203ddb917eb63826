"""Every screen, on every instruction set, gives to the bit what brute force in float64 does."""

from unittest.mock import patch

import numpy as np
import pytest

from sparkw2v.native.library import constant
from sparkw2v.native.search import BestMatches, Candidates, Changes, code_build
from sparkw2v.storage.parts import ArrayBlocks
from sparkw2v.word2vec.search import neighbours
from sparkw2v.word2vec.search.filters import Filter
from sparkw2v.word2vec.search.neighbours import Search, unit_rows

pytestmark = pytest.mark.filterwarnings("error")


def spread(random, rows, queries, size):
    both = random.normal(size=(rows + queries, size)) * random.lognormal(size=(rows + queries, 1))
    return both[:rows], both[rows:]


def bunched(random, rows, queries, size):
    """Their scores differ by less than codes can tell, or even a sum in float32."""
    noise = 10.0 ** random.integers(-7, -1)
    both = random.normal(size=size) + random.normal(0, noise, (rows + queries, size))
    return both[:rows], both[rows:]


def tied(random, rows, queries, size):
    return random.integers(-1, 2, (rows, size)), random.integers(-1, 2, (queries, size))


def spiky(random, rows, queries, size):
    return random.standard_cauchy((rows, size)) ** 3, random.standard_cauchy((queries, size)) ** 3


def wild(random, rows, queries, size):
    """Some are zeros, or not finite, or so small or large that their products leave float32."""
    matrix, asked = spread(random, rows, queries, size)
    for vectors, odd in ((matrix, [np.nan, np.inf]), (asked, [])):
        factors = [0, 1e-42, 1e-30, 1e-20, 1e-15, 1e14, 1e20, 1e35, *odd]
        chosen = random.integers(len(vectors), size=6)
        vectors[chosen] *= random.choice(factors, (6, 1))
    return matrix, asked


def rows_rounded_down(random, rows, queries, size):
    """Rounding takes all that it can from every score, so none of the margin is to spare."""
    signs = random.choice([-1, 1], size)
    matrix = (random.integers(2, size=(rows, size)) + random.uniform(0.48, 0.5, (rows, 1))) * signs
    matrix[:, 0] = 127
    return matrix, np.tile(signs, (queries, 1))


def queries_rounded_down(random, rows, queries, size):
    signs, most = random.choice([-1, 1], size), random.choice([63, 127])
    asked = (random.integers(2, size=(queries, size)) + 0.499) * signs
    asked[:, 0] = most
    return signs * random.uniform(1, 1.05, (rows, 1)), asked


def by_brute_force(matrix, queries, count, cosine, biases, changes):
    doubles = matrix.astype(np.float64)
    dots = (unit_rows(queries) if cosine else queries).astype(np.float64) @ doubles.T
    if cosine:
        lengths = np.sqrt((doubles**2).sum(axis=1))
        scales = np.minimum(1 / np.where(lengths > 0, lengths, 1), np.finfo("f").max).astype("f")
        dots = np.clip(dots * scales, -1, 1)
    scores = dots.astype(np.float32) + biases + changes
    scores[np.isnan(scores)] = -np.inf
    rows = np.argsort(-scores, kind="stable")[:, :count]
    best = np.take_along_axis(scores, rows, 1)
    return np.where(best > -np.inf, rows, -1), best


@pytest.mark.parametrize(
    "kind", [spread, bunched, tied, spiky, wild, rows_rounded_down, queries_rounded_down]
)
def test_no_screen_drops_a_row_that_is_among_the_best(isa, kind, monkeypatch):
    for seed in range(40):
        random = np.random.default_rng(seed)
        rows, asked = int(random.choice([1, 5, 64, 130, 700])), int(random.choice([1, 7, 13]))
        size = int(random.choice([1, 2, 3, 16, 17, 50, 100, 258, 3000 if rows < 700 else 64]))
        count, cosine = int(random.choice([1, 3, 10, 30, 1000])), bool(random.integers(2))
        with np.errstate(all="ignore"):
            matrix, queries = (a.astype(np.float32) for a in kind(random, rows, asked, size))
        biases = random.normal(size=rows).astype("f") if seed % 4 == 0 else None
        allowed = random.random(rows) < random.choice([1, 1, 0.9, 0.03])
        among = None if allowed.all() else Filter(np.flatnonzero(allowed).astype(np.int32))
        table = random.choice([0, -np.inf, 2, -2], (asked, rows), p=[0.97, *[0.01] * 3]).astype("f")
        owners, places = np.nonzero(table)
        bounds = np.searchsorted(owners, np.arange(asked + 1))
        changes = Changes(bounds, places.astype(np.int32), table[owners, places])
        with np.errstate(all="ignore"):
            added = np.where(allowed, 0 if biases is None else biases, -np.inf).astype("f")
            kept = max(min(count, allowed.sum()), 1)
            expected = by_brute_force(matrix, queries, kept, cosine, added, table)

        monkeypatch.setattr(neighbours, "_PIECE_VALUES", size * int(random.choice([100, 1000])))
        monkeypatch.setattr(neighbours, "_TILE_SCORES", 1300)
        if size % 2 or seed % 3:
            search = Search(matrix, cosine)
        else:
            left, right = np.hsplit(matrix, 2)
            search = Search(ArrayBlocks(left, 300), cosine, beside=ArrayBlocks(right, 170))
        for least in (100, 1):  # by floats, and by codes
            monkeypatch.setattr(neighbours, "_CODED_QUERIES", least)
            found = search.best(queries, count, changes, among, biases)
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_array_equal(ours, theirs, f"seed {seed}")


@pytest.mark.parametrize("size", [constant("W2V_MOST_CODED"), constant("W2V_MOST_CODED") + 1])
def test_the_longest_codes_do_not_overflow(isa, size):
    signs = np.where(np.arange(size) < np.arange(0, size, 100)[:, None], 1, -1).astype(np.float32)
    rows = np.arange(len(signs))
    found, scores = Search(signs, False).best(signs, 1, Changes.leaving_out(rows))
    assert found[1:, 0].tolist() == rows[:-1].tolist() and (scores == size - 200).all()


@pytest.mark.parametrize(("noise", "is_told_apart"), [(1, True), (1e-4, False)])
def test_codes_give_way_to_floats_where_they_tell_nothing_apart(isa, noise, is_told_apart):
    if not (build := code_build(32)):
        pytest.skip("this instruction set has no codes")
    matrix = unit_rows(1 + np.random.default_rng(0).normal(0, noise, (5000, 32)))
    (rows := Candidates([matrix], 0, cosine=True)).encode(build)
    matches = BestMatches(matrix[:50], 10, Changes.leaving_out(np.arange(50)))
    offered = matches.offer_codes(rows, 5000, None, range(50))
    assert offered == 5000 if is_told_apart else offered < 1000


def test_threads_and_kept_codes_change_nothing(isa, monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(1500, 20)).astype(np.float32)
    table = np.where(np.eye(600, 1500), -np.inf, 0).astype("f")
    expected = by_brute_force(matrix, matrix[:600], 5, True, 0, table)
    monkeypatch.setattr(neighbours, "_THREADED_SCORES", 1)
    monkeypatch.setattr(neighbours, "_threads", lambda: 3)
    search = Search(matrix, True)
    for asked in (600, 1, 2, 3, 600, 0):
        found = search.best(matrix[:asked], 5, Changes.leaving_out(np.arange(asked)))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs[:asked])


@pytest.mark.parametrize(("form", "pieces"), [("memory", 10), ("mapped", 2), ("storage", 0)])
def test_codes_are_kept_only_for_repeated_calls_and_where_there_is_room(form, pieces, monkeypatch):
    if not code_build(8):
        pytest.skip("this CPU has no codes")
    matrix = np.ones((640, 8), np.float32)
    matrix.flags.writeable = form != "mapped"
    monkeypatch.setattr(neighbours, "_PIECE_VALUES", 64 * 8)
    monkeypatch.setattr(neighbours, "_SHARED_ROOM", 2 * 64 * 16)
    search = Search(ArrayBlocks(matrix, 64) if form == "storage" else matrix, True)
    with patch.object(Candidates, "encode", autospec=True, side_effect=Candidates.encode) as encode:
        for call in range(8):
            search.best(matrix[:1], 1, Changes.leaving_out(np.array([-1])))
            assert encode.call_count == (pieces if call >= 3 else 0)
