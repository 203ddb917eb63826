"""Makes a model of words and a matrix that Python holds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.checks import require_distinct, require_positive, word_column
from sparkw2v.word2vec.exchange.vector_files import VectorBlock, check_finite
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import MAX_VECTOR_SIZE


def read_arrays(words: Iterable[Any], matrix: ArrayLike) -> Embedding:
    """Copies the words and their vectors, and refuses any that could not be saved."""
    try:
        vectors, listed = _as_matrix(matrix), _as_words(words)
        if len(listed) != len(vectors):
            raise ValueError(f"there are {len(listed):,} words and {len(vectors):,} rows")
        check_finite(VectorBlock(np.arange(len(listed)), listed, vectors))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot make vectors of these arrays: {error}") from None
    return Embedding(Vocabulary(listed), vectors)


def _as_matrix(matrix: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):  # an infinity is refused later, by its word
        vectors = np.array(matrix, np.float32, order="C")
    if vectors.ndim != 2 or not len(vectors):
        raise ValueError(f"the matrix must have a row for each word, not the shape {vectors.shape}")
    require_positive(vectors.shape[1], MAX_VECTOR_SIZE, "the number of dimensions")
    return vectors


def _as_words(words: Any) -> pa.Array:
    if isinstance(words, str | set | frozenset):
        raise ValueError(f"the words are a {type(words).__name__}; list them in the rows' order")
    try:
        listed = pa.array(np.asarray(words).tolist() if hasattr(words, "__array__") else [*words])
        if pa.types.is_integer(listed.type):
            listed = listed.cast(pa.int64())
    except (pa.ArrowException, OverflowError, UnicodeError):
        raise ValueError("the words must all be strings, or all integers of 64 bits") from None
    return require_distinct(word_column(pa.table({"word": listed})))
