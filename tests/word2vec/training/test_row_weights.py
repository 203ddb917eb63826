"""A row counts as often as its weight says."""

import time

import numpy as np
import pandas as pd
import pytest

import sparkw2v
from sparkw2v.corpus.segments import Segment
from sparkw2v.errors import InputError
from sparkw2v.local.data import baseline_batches
from sparkw2v.word2vec.training.row_weights import resample_rows
from tests.helpers import total
from tests.shops import DAY, QUICK, events, train, visits

ROWS = visits(1500)
COLUMNS = {"input_col": "items", "weight_col": "w"}


def weighted(rows, weights, **changes):
    return train(pd.DataFrame({"items": rows, "w": weights}), **COLUMNS, **changes)


def test_equal_weights_change_nothing_and_a_row_of_none_is_not_there():
    plain = train(ROWS)
    other = weighted([["never", "s0-0"], *ROWS], [0] + [0.25] * len(ROWS))
    assert np.array_equal(other.matrix, plain.matrix) and other.words == plain.words
    assert other.recommend(ROWS[0]) == plain.recommend(ROWS[0])


def test_whole_weights_count_as_copies():
    weights = np.random.default_rng(0).integers(1, 5, len(ROWS))
    copies = [row for row, times in zip(ROWS, weights, strict=True) for _ in range(times)]
    models = weighted(ROWS, weights), train(copies, max_iter=0)
    first, second = (dict(zip(m.words, m.counts, strict=True)) for m in models)
    assert first == second


@pytest.mark.parametrize(
    "changes",
    [{}, {"num_partitions": 3}, {"num_partitions": 2, "model_placement": "executors"}],
    ids=str,
)
@pytest.mark.parametrize("heavy", ["s1", "s2"])
def test_the_vectors_follow_the_heavier_rows(heavy, changes):
    rows = [[*row[:2], "both", *row[2:]] if row[0][:3] in ("s1-", "s2-") else row for row in ROWS]
    weights = [8 if row[0].startswith(f"{heavy}-") else 1 for row in rows]
    model = weighted(rows, weights, preset=None, negative=5, max_iter=20, min_count=1, **changes)
    likeliest = model.most_similar("both", 5, score="output")
    assert all(word.startswith(f"{heavy}-") for word, _ in likeliest)
    assert total(model._embedding, "tokens") == 20 * sum(map(len, rows))


def test_over_the_epochs_a_sentence_is_trained_as_its_weight_says():
    weights = np.array([0.1, 0.5, 1, 2.5, 1e6])
    segment = Segment(0, np.arange(5), np.full(5, 2), np.arange(10, dtype=np.int32) // 2, weights)
    segment = Segment.from_bytes(segment.to_bytes())
    tokens = np.concatenate([resample_rows(segment, 1, 1, epoch).tokens for epoch in range(20)])
    assert (np.bincount(tokens) / 2).tolist() == [2, 10, 20, 50, 2000]


def test_weights_go_with_validation_and_phrases():
    options = {"validation_fraction": 0.1, "phrases": True, "phrase_threshold": 1}
    plain, doubled = train(ROWS, **options), weighted(ROWS, 2.0, **options)
    assert np.array_equal(plain.matrix, doubled.matrix) and any("_" in w for w in doubled.words)


def test_a_checkpoint_is_not_resumed_with_other_weights(tmp_path):
    weighted(ROWS, 1.0, checkpoint_dir=tmp_path)
    with pytest.raises(InputError, match="from other data"):
        weighted(ROWS, np.arange(len(ROWS)) + 1, checkpoint_dir=tmp_path)


def test_a_sessions_weight_halves_from_the_last_event_that_is_not_in_the_future():
    now = int(time.time())
    times = [now - 28 * DAY, now - 14 * DAY, now, now + 9000 * DAY]
    log = pd.DataFrame({"user": range(4), "item": "a", "time": times})
    (sessions,) = baseline_batches(log, {})
    assert sessions.field("weight").to_pylist() == [0.25, 0.5, 1, 1]


def test_one_mistyped_year_does_not_age_the_rest():
    log = events(ROWS)
    stray = pd.DataFrame(
        {"user": ["zz"], "item": ["s0-0"], "time": [log["time"].max() + 365 * DAY]}
    )
    plain, mistyped = (
        [
            weight
            for batch in baseline_batches(each, {})
            for weight in batch.field("weight").tolist()
        ]
        for each in (log, pd.concat([log, stray]))
    )
    assert mistyped == [*plain, 1]


def test_a_half_life_in_days_and_weights_of_nothing_are_named():
    with pytest.raises(InputError, match=r"half_life is in seconds.* for 14 days, give 1209600"):
        train(events(ROWS), half_life=14)
    with pytest.raises(InputError, match="read 1,500 rows and no tokens with a weight above 0"):
        weighted(ROWS, 0)
    assert len(train(events(ROWS), half_life=1800, max_iter=1)) == 600


def test_only_the_columns_with_other_names_need_naming():
    log = events(ROWS[:200])
    renamed = log.rename(columns={"item": "sku"}).assign(line=0)
    assert train(renamed, item_col="sku", order_col="line").words == train(log).words


@pytest.mark.parametrize(
    ("weight", "complaint"),
    [
        (-1.0, "a row has the weight -1; weight_col must hold numbers from 0"),
        (None, "a row has no weight"),
        (float("inf"), "the weight inf"),
    ],
)
@pytest.mark.parametrize("as_events", [False, True])
def test_bad_weights(weight, complaint, as_events):
    table = pd.DataFrame({"user": 1, "item": ["a", "b"], "time": [1, 2], "w": [1, weight]})
    with pytest.raises(InputError, match=complaint):
        train(table, weight_col="w", **({} if as_events else {"input_col": "item"}))


@pytest.mark.parametrize(
    ("call", "changes", "complaint"),
    [
        (sparkw2v.train, {**QUICK, "execution": "sharded"}, "'sharded' takes no weights"),
        (sparkw2v.train_documents, {}, "Doc2Vec takes no weights"),
        (sparkw2v.train_topics, {}, "a topic model takes no weights"),
        (sparkw2v.train, {"transitions": 10_001}, "transitions must be"),
    ],
)
def test_what_is_not_built_is_refused(call, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        call(pd.DataFrame({"items": ROWS, "w": 1}), **COLUMNS, **changes)
