"""Averages the vectors of each row's tokens, as `transform` does."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.parts import Matrix
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.model import Embedding, idf_weights
from sparkw2v.word2vec.settings import PRESETS
from sparkw2v.word2vec.subwords import Subwords


def sum_tokens(
    tokens: pa.Array,
    bounds: NDArray[np.int64],
    vocabulary: Vocabulary,
    vectors: Matrix,
    subwords: Subwords | None,
    idf: NDArray[np.float64] | None,
) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """Returns each row's sum of vectors, and the weight of its tokens that have a vector."""
    rows = Bags(vocabulary.ids(tokens), bounds)
    weights = None if idf is None else idf[rows.rows]
    sums, has_vector = rows.sums(vectors, weights), rows.rows >= 0
    if subwords:
        is_new = ~has_vector
        new = tokens.filter(is_new).dictionary_encode()
        places = Bags(new.indices.to_numpy(), rows.filter(is_new).bounds)
        composed = subwords.vectors_of(new.dictionary)
        sums += places.sums(composed, None if weights is None else weights[is_new])
        has_vector |= is_new
    if weights is None:
        return sums, rows.filter(has_vector).lengths
    return sums, np.bincount(rows.owners, weights * has_vector, len(sums))


def preset_weighting(model: Embedding) -> str:
    """Returns how the model's preset, if it has one, weighs a row's tokens."""
    preset = model.params.get("preset")
    return PRESETS[preset].weighting if preset else "uniform"


class Averager:
    """Averages token lists in this process, with their tokens spelt as the model's text was."""

    def __init__(self, model: Embedding, known_only: bool, by_idf: bool) -> None:
        self._model, self._spelling = model, model.spelling
        self._known_only = known_only or by_idf
        self._idf = idf_weights(model) if by_idf else None

    def average(self, rows: pa.Array) -> Floats:
        """Returns a vector for each list. One that is null, empty or unknown gets zeros."""
        model = self._model
        if not len(tokens := rows.flatten()):  # then it may be of either type
            return np.zeros((len(rows), model.vectors.shape[1]), np.float32)
        model.vocabulary.check_kind(tokens, "the input")
        if self._spelling:
            tokens = (rows := self._spelling.joined(rows)).flatten()
        lengths = pc.list_value_length(rows).fill_null(0).to_numpy()
        present = np.append(0, np.cumsum(np.asarray(tokens.is_valid())))
        bounds = present[np.append(0, np.cumsum(lengths))]
        sums, known = sum_tokens(
            tokens.drop_null(), bounds, model.vocabulary, model.vectors, model.subwords, self._idf
        )
        divisors = known if self._known_only else lengths
        return np.asarray(sums / np.where(divisors > 0, divisors, 1)[:, None], np.float32)
