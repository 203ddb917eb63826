"""The search for a repeated word, which every model passes through as it loads."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkw2v.storage.checks import first_repeat


@pytest.mark.parametrize("kind", [pa.int32(), pa.int64(), pa.string(), pa.large_string()], ids=str)
@given(st.lists(st.integers(-9, 30), max_size=12))
def test_the_first_word_to_come_again_is_found_with_both_its_rows(kind, words):
    repeats = ((words.index(word), row) for row, word in enumerate(words) if word in words[:row])
    assert first_repeat(pa.array([99, *words]).cast(kind)[1:]) == next(repeats, None)


def test_it_takes_no_hash_table_from_arrow():
    words, usual = pa.array(range(300_000)), pa.default_memory_pool()
    watched = pa.proxy_memory_pool(usual)
    pa.set_memory_pool(watched)
    try:
        assert first_repeat(words) is None
    finally:
        pa.set_memory_pool(usual)
    assert watched.max_memory() <= words.nbytes
