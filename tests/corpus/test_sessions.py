from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise, permutations
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkw2v.corpus.chunks import tokens_of
from sparkw2v.corpus.readers import sessions as event_runs
from sparkw2v.corpus.readers.lines import integer_lists, token_lists
from sparkw2v.corpus.readers.sessions import microseconds, sessions_of_batches, tidy_events
from sparkw2v.errors import InputError

NOON = 1_717_156_800  # 2024-05-31 12:00 UTC


def naive_sessions(events, gap):
    """(user, start, end, items) for each session. Events of one moment go in the order given."""
    sessions, whole = [], (event for event in events if None not in event)
    for user, item, time in sorted(whole, key=lambda event: (event[0], event[2])):
        if not sessions or sessions[-1][0] != user or time - sessions[-1][2] > gap:
            sessions.append((user, time, time, []))
        sessions[-1] = (user, sessions[-1][1], time, [*sessions[-1][3], item])
    return sessions


def sessions(gap=0, **columns):
    tidy = tidy_events(pa.record_batch(columns), False, False, False)
    return [
        row for batch in sessions_of_batches([tidy], gap) for row in tokens_of(batch).to_pylist()
    ]


NAMES = st.sampled_from(["a", "B", "é", "", "\uffff", "😀", None])


@given(st.lists(st.tuples(NAMES, NAMES, st.none() | st.integers(-9, 9))), st.integers(0, 4))
def test_sessions_are_those_of_a_plain_loop(events, gap):
    kinds = pa.string(), pa.string(), pa.int32()
    user, item, time = (pa.array([event[at] for event in events], kinds[at]) for at in range(3))
    order = pa.array(range(len(events)), pa.int32())
    found = sessions(gap, user=user, item=item, time=time, order=order)
    assert found == [items for *_, items in naive_sessions(events, gap)]


@pytest.mark.parametrize(
    "order",
    [
        ["9", " 10", "10.5", ""],
        [-1.5, -0.0, 2.0, float("nan")],
        [2**62, 2**62 + 1, 2**62 + 2, None],
        [str(2**62 + n) for n in range(4)],
        [date(2024, 1, day) for day in (1, 2, 3, 4)],
    ],
    ids=str,
)
def test_an_order_is_by_number_and_a_missing_one_is_last(order):
    for places in permutations(range(4)):
        items, ranks = (pa.array(each).take(list(places)) for each in (list("abcd"), order))
        assert sessions(session=[7] * 4, item=items, order=ranks) == [list("abcd")]


def test_an_order_that_is_no_number_is_named():
    with pytest.raises(InputError, match="the order 'first' is not a number"):
        sessions(session=[1, 1], item=["a", "b"], order=["1", "first"])


def test_a_session_column_takes_the_place_of_the_gap():
    columns = {"user": list("uuuvv"), "session": [1, 2, 1, 1, None], "item": list("abcde")}
    assert sessions(**columns, time=[9e6, 5, 0, 1, 2]) == [["c", "a"], ["b"], ["d"]]


def test_ties_teach_neither_the_order_of_ids_nor_any_other_and_are_warned_of():
    users, items = np.divmod(np.arange(20_000), 10)
    with pytest.warns(UserWarning, match="100% of the first events .* orderCol"):
        found = sessions(user=users, item=items, time=np.zeros(len(users)))
        reversed_ = sessions(user=users[::-1], item=items[::-1], time=np.zeros(len(users)))
    assert found == reversed_ and all(sorted(row) == list(range(10)) for row in found)
    steps = Counter(step for row in found for step in pairwise(row))
    assert len(steps) == 90 and max(steps.values()) < 1.3 * 200 and min(steps.values()) > 0.7 * 200


@pytest.mark.filterwarnings("error")
def test_a_few_ties_are_not_warned_of():
    assert len(sessions(9, user=[1] * 20, item=range(20), time=[0, *range(19)])) == 1


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        ("2024-05-31T12:00:00Z", 0),
        (" 2024-05-31 12:00 ", 0),
        ("2024-05-31 12:00:01.25 UTC", 1.25),
        ("2024-05-31T12:00:00,500000999", 0.5),
        ("2024-05-31T17:30:00+05:30", 0),
        ("2024-05-31 10:00:00 -0200", 0),
        ("2024-05-31 13:00:00+01", 0),
        ("2024-05-31 12:00:00.000250Z", 0.00025),
        ("2024-05-31T12:00:00.5", 0.5),
        ("2024-05-31T09:30-0230", 0),
        ("2024-05-31", -43_200),
        (f"{NOON}.5", 0.5),
        (NOON, 0),
        (Decimal(f"{NOON}.25"), 0.25),
        (date(2024, 6, 1), 43_200),
        (datetime(2024, 5, 31, 12, 1), 60),
    ],
)
def test_times(time, seconds):
    expected = NOON * 10**6 + seconds * 10**6
    assert microseconds(pa.array([None, time])).to_pylist() == [None, expected]
    if isinstance(time, str):  # a column of mixed spellings is parsed in another way
        assert microseconds(pa.array([time, "7"])).to_pylist() == [expected, 7 * 10**6]


@pytest.mark.parametrize(
    "time",
    ["01/02/2024", "2024-02-30", "2024-05-31 25:00", "2024-05-31 1:00 PM", "1,5", f"{NOON}000"],
)
def test_a_bad_time_is_named(time):
    with pytest.raises(InputError, match=f"the time '?{time}"):
        microseconds(pa.array(["2024-05-31", None, "7", time, "", "2024-05-31"]))


@pytest.mark.parametrize(("unit", "zeros"), [("ms", 0), ("us", 3), ("ns", 6)])
def test_a_number_may_count_a_finer_unit(unit, zeros):
    number = (NOON * 1000 + 123) * 10**zeros
    for times in ([number], [str(number)], [float(number)], ["2024-05-31 12:00:00.123"]):
        assert microseconds(pa.array(times), unit).to_pylist() == [NOON * 10**6 + 123_000]


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
@given(st.lists(st.tuples(*[st.integers(-9, 20)] * 3), min_size=20, max_size=200))
def test_a_log_sorted_in_runs_gives_the_same_sessions(kind, events):
    user, item, time = map(pa.array, zip(*events, strict=True))
    columns = {"user": user.cast(kind), "item": item, "time": time, "order": item}
    tidy = pa.table(tidy_events(pa.record_batch(columns), False, False, False))
    with patch.multiple(event_runs, _RUN_EVENTS=16, _BLOCK_EVENTS=4):
        found = list(sessions_of_batches(tidy.to_batches(5), 3))
    assert [row for batch in found for row in tokens_of(batch).to_pylist()] == sessions(
        3, **columns
    )


@pytest.mark.smoke
def test_integer_tokens():
    rows = token_lists(pa.array(["skipped", f"3 {2**63 - 1}", "", f"{'0' * 30}7"]))[1:]
    assert integer_lists(rows).to_pylist() == [[3, 2**63 - 1], [], [7]]


def test_any_64_bit_integer_is_a_token():
    rows = pa.array([["0", "-0", "-007", str(-(2**63))]])
    assert integer_lists(rows).to_pylist() == [[0, 0, -7, -(2**63)]]


@pytest.mark.parametrize(
    "token", ["-", "--4", "+4", "1.0", "1e3", "0x1", "1,2", "٣", str(2**63), str(-(2**63) - 1)]
)
def test_a_token_that_is_no_id_is_named(token):
    with pytest.raises(InputError) as refusal:
        integer_lists(pa.array([["1", None, token]]))
    assert f"the token {token!r} is not a whole number" in str(refusal.value)
