import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sparkw2v import Vectors
from sparkw2v.errors import InputError

MATRIX = np.asfortranarray([[1, 0], [1, 1], [0, 2]], np.float64)


@pytest.mark.parametrize("words", [["a b", "", "ž\n"], [5, -1, 2**62]], ids=["text", "integers"])
@pytest.mark.parametrize("kind", [iter, np.array, pd.Index, pd.Categorical, pl.Series, pa.array])
def test_arrays_come_back_from_a_saved_model_as_a_table(tmp_path, words, kind):
    Vectors.from_arrays(kind(words), MATRIX).save(tmp_path)
    frame = (vectors := Vectors.load(tmp_path)).to_pandas()
    expected = pd.DataFrame(MATRIX, pd.Index(words, name="word"), dtype=np.float32)
    pd.testing.assert_frame_equal(frame, expected)
    again = Vectors.from_arrays(frame.index, frame)
    assert again.most_similar(words[0], 1) == [(words[1], pytest.approx(0.5**0.5))]
    assert again.words == vectors.words == words


def test_neither_call_shares_memory():
    vectors = Vectors.from_arrays(np.uint8([1, 2]), matrix := np.ones((2, 2), np.float32))
    frame = vectors.to_pandas()
    matrix[:] = frame.iloc[:] = 7
    assert (vectors.matrix == 1).all()


@pytest.mark.parametrize(
    ("words", "matrix", "complaint"),
    [
        (["a", "b"], MATRIX, "2 words and 3 rows"),
        (["a", "b", "a"], MATRIX, "'a' appears twice"),
        (["a", None, "b"], MATRIX, "null"),
        (["a", 1, "b"], MATRIX, "all be strings, or all integers"),
        ([1, 2, 2**63], MATRIX, "all be strings, or all integers"),
        ([1.0, 2.0, 3.0], MATRIX, "not strings or integers"),
        ("abc", MATRIX, "list them"),
        ({"a", "b", "c"}, MATRIX, "list them"),
        (["a", "b"], [1, 2], r"not the shape \(2,\)"),
        ([], np.empty((0, 2)), "a row for each word"),
        (["a"], [[]], "number of dimensions"),
        (["a", "b"], [[1], [np.nan]], "'b' has a value that is not a finite"),
        (["a", "b"], [[1e300], [1]], "'a' has a value that is not a finite"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(words, matrix, complaint):
    with pytest.raises(InputError, match=complaint):
        Vectors.from_arrays(words, matrix)
