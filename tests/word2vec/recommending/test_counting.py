from collections import Counter
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkw2v.backends.local import LocalBackend
from sparkw2v.corpus import tallies
from sparkw2v.corpus.chunks import annotated
from sparkw2v.corpus.local import SpooledCorpus
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.word2vec.recommending import counting
from sparkw2v.word2vec.recommending.transitions import strongest
from tests.shops import visits


def count(rows, followers=100, splits=1, room=None, **fields):
    batch = annotated(pa.array(rows), {name: pa.array(each) for name, each in fields.items()})
    step = -(-len(batch) // splits)
    corpus = SpooledCorpus([[batch[at : at + step]] for at in range(0, len(batch), step)], 2)
    vocabulary = Vocabulary.select(corpus.count(), 1, None)
    run = partial(LocalBackend(2).tally, corpus, vocabulary)
    counts = counting.count_transitions(run, vocabulary.counts, followers, 1, room)
    return vocabulary.words.to_pylist(), counts


def pairs_of(words, transitions):
    columns = transitions.owners, transitions.follower, transitions.after, transitions.before
    return {
        (words[a], words[b]): (after, before) for a, b, after, before in zip(*columns, strict=True)
    }


def plainly(rows, weights):
    after = Counter()
    for row, weight in zip(rows, weights, strict=True):
        nearest = {}
        for apart in range(10, 0, -1):
            nearest |= dict.fromkeys(zip(row, row[apart:], strict=False), weight / apart**0.5)
        after.update(nearest)
    both = {*after, *((b, a) for a, b in after)}
    return {(a, b): pytest.approx((after[a, b], after[b, a]), abs=1e-4) for a, b in both}


@settings(max_examples=40)
@given(
    rows=st.lists(
        st.tuples(st.lists(st.integers(0, 8), max_size=14), st.integers(1, 4)), max_size=9
    ),
    splits=st.integers(1, 3),
)
def test_transitions_are_those_of_a_plain_loop(rows, splits):
    rows, weights = zip(([1, 2], 1), *rows, strict=True)
    with patch.object(counting, "_SLICE_TOKENS", 9), patch.object(tallies, "_GROUP_ENTRIES", 200):
        words, counts = count(rows, splits=splits, weight=weights)
    sizes, weights = np.array(list(map(len, rows))), np.array(weights, float)
    weights *= (sizes @ weights) / (sizes @ weights**2)
    assert pairs_of(words, counts.transitions) == plainly(rows, weights)
    having = np.array([[word in row for row in rows] for word in words])
    assert counts.transitions.popularity == pytest.approx(having @ weights, abs=1e-4)
    assert counts.transitions.sessions.tolist() == having.sum(axis=1).tolist()
    distinct = np.array([len(set(row)) for row in rows])
    assert counts.repeated == pytest.approx(1 - distinct @ weights / (sizes @ weights), abs=1e-4)


@given(rows=st.lists(st.lists(st.integers(1, 3), max_size=7), max_size=6), most=st.integers(1, 5))
def test_the_strongest_are_those_of_a_stable_sort(rows, most):
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows))).astype(int)
    kept = strongest(owners, np.array([n for row in rows for n in row], np.float32), most)
    best = (sorted(range(len(row)), key=lambda at: -row[at])[:most] for row in rows)
    expected = [at in own for row, own in zip(rows, best, strict=True) for at in range(len(row))]
    assert kept.tolist() == expected


def test_an_item_keeps_its_strongest_followers_however_the_corpus_is_split():
    rows = visits(3000)
    words, whole = count(rows)
    (_, one), (_, many) = count(rows, 3), count(rows, 3, splits=7)
    assert one.transitions.columns() == many.transitions.columns()
    assert one.drawn.positions.tolist() == many.drawn.positions.tolist() != []
    kept, every = pairs_of(words, one.transitions), pairs_of(words, whole.transitions)
    assert all(every[pair] == counts for pair, counts in kept.items())
    for word in words[:50]:
        totals = [
            sorted(sum(c) for (a, _), c in table.items() if a == word) for table in (kept, every)
        ]
        assert totals[0] == totals[1][-3:]


def test_taking_the_drawn_sessions_out_leaves_the_counts_of_the_others():
    rows = visits(2000)
    words, counts = count(rows)
    starts = np.cumsum([0, *map(len, rows)])[:-1]
    others = [row for row, at in zip(rows, starts, strict=True) if at not in counts.drawn.positions]
    assert 0.85 < len(others) / len(rows) < 0.95
    rest = counts.transitions.minus(counts.of_drawn, counts.most)
    assert pairs_of(words, rest) == plainly(others, [1] * len(others))


def test_no_drawn_session_has_an_item_that_only_drawn_ones_have():
    rows = [[*row, f"only-{at}"] if at % 2 else row for at, row in enumerate(visits(2000))]
    words, counts = count(rows)
    assert len(counts.drawn.weights) > 50
    assert not any(words[row].startswith("only") for row in counts.drawn.items.rows)


@pytest.mark.parametrize("in_one_row", [False, True])
def test_one_users_share_is_capped(in_one_row):
    rows = visits(3000)
    bot = [["s0-0", "junk"] * 2000] if in_one_row else [["s0-0", "junk"]] * 2000
    users = {} if in_one_row else {"user": [*map(str, range(3000)), *["bot"] * 2000]}
    words, counts = count(rows + bot, **users)
    after, _ = pairs_of(words, counts.transitions)["s0-0", "junk"]
    assert after < 1 if in_one_row else after == pytest.approx(150, rel=0.05)


def test_a_busy_items_counts_are_estimated_from_some_of_its_sessions():
    rows = [["hub", f"n{at % 4}" if at % 2 else "common"] for at in range(20_000)]
    with patch.object(counting, "_COUNTED_USES", 6000):
        words, counts = count(rows)
    found = pairs_of(words, counts.transitions)
    assert found["n1", "hub"] == (0, 5000)
    assert found["hub", "n1"][0] != 5000
    assert [found["hub", n][0] for n in ("n1", "common")] == pytest.approx([5000, 10_000], rel=0.06)


def test_fewer_followers_are_kept_where_the_driver_has_no_room(caplog):
    _, counts = count(visits(2000), room=1_000_000)
    assert np.diff(counts.transitions.bounds).max() == counts.most < 9
    assert "in place of 100" in caplog.text
