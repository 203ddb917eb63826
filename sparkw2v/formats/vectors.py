"""A model's vectors, with no Spark and no JVM."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sparkw2v.errors import InputError, UnknownWordError
from sparkw2v.formats import model_folder
from sparkw2v.formats.folder import ArrowFolder, Location
from sparkw2v.native.matrices import Floats
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.neighbours import nearest, unit_rows


class Vectors:
    """Get one from `Vectors.load`.

    >>> vectors = Vectors.load("model")
    >>> vectors["paris"].shape
    (100,)
    >>> vectors.most_similar("paris", 2)
    [('vienna', 0.78), ('lyon', 0.77)]
    """

    def __init__(self, embedding: Embedding) -> None:
        self._vocabulary = embedding.vocabulary
        self._matrix = embedding.vectors

    @classmethod
    def load(cls, path: Location) -> "Vectors":
        """Opens a model folder: a local path, or a URI that pyarrow knows, such as s3://."""
        return cls(model_folder.load(ArrowFolder(path), vectors_only=True)[0])

    @cached_property
    def words(self) -> list[Any]:
        """Strings or integers, as they were trained."""
        words: list[Any] = self._vocabulary.words.to_pylist()
        return words

    @property
    def matrix(self) -> Floats:
        """One float32 row for each of `words`."""
        return self._matrix

    def most_similar(
        self, query: str | int | ArrayLike, count: int = 10
    ) -> list[tuple[Any, float]]:
        """The words nearest by cosine to a word, which is left out, or to a vector."""
        if count < 1:
            raise InputError(f"the number of neighbours must be at least 1, not {count}")
        row = None
        if isinstance(query, str | Integral):
            row = self._row(query)
            query = self._matrix[row]
        vector = np.asarray(query, np.float64)
        if vector.shape != self._matrix.shape[1:] or not np.isfinite(vector).all():
            raise InputError(f"a query vector must be {self._matrix.shape[1]} finite numbers")
        rows, scores = nearest(self._unit, vector, count, row)
        words = self._vocabulary.words.take(rows).to_pylist()
        return list(zip(words, scores.tolist(), strict=True))

    def __getitem__(self, word: str | int) -> Floats:
        vector: Floats = self._matrix[self._row(word)].copy()
        return vector

    def __contains__(self, word: object) -> bool:
        return self._find(word) >= 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self._matrix)

    def __repr__(self) -> str:
        return f"Vectors({len(self):,} words, {self._matrix.shape[1]} dimensions)"

    @cached_property
    def _unit(self) -> Floats:
        return unit_rows(self._matrix)

    def _row(self, word: object) -> int:
        row = self._find(word)
        if row < 0:
            raise UnknownWordError(word)
        return row

    def _find(self, word: object) -> int:
        if not isinstance(word, str if self._vocabulary.is_text else Integral):
            return -1
        try:
            return int(self._vocabulary.ids(pa.array([word]))[0])
        except (OverflowError, UnicodeError):
            return -1
