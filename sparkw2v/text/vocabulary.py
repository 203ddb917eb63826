"""The words of a model, and how counts become them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.errors import InputError
from sparkw2v.native.index import WordIndex
from sparkw2v.native.tables import MAX_WORDS


@dataclass(frozen=True)
class Census:
    """What counting found."""

    rows: int
    tokens: int
    top_count: int
    frequent: pa.Table
    """Columns `word` and `count`, for at least the words that reach the minimum count."""


class WordCounter:
    """Adds up the dictionaries of chunks, in memory that follows the distinct words."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, words: pa.Array, counts: NDArray[np.int64] | pa.Array) -> None:
        self._tables.append(pa.table({"word": widened(words), "count": counts}))
        if sum(map(len, self._tables[1:])) > max(len(self._tables[0]), 1_000_000):
            self._tables = [self._total()]

    def census(self, rows: int) -> Census:
        table = self._total()
        counts = table["count"]
        return Census(rows, pc.sum(counts).as_py() or 0, pc.max(counts).as_py() or 0, table)

    def _total(self) -> pa.Table:
        if not self._tables:
            return pa.table({"word": pa.array([], pa.string()), "count": pa.array([], pa.int64())})
        encoded = pa.chunked_array([c for t in self._tables for c in t["word"].chunks])
        encoded = encoded.dictionary_encode().combine_chunks()
        totals = np.zeros(len(encoded.dictionary), np.int64)
        counts = np.concatenate([table["count"].to_numpy() for table in self._tables])
        np.add.at(totals, encoded.indices.to_numpy(), counts)
        return pa.table({"word": encoded.dictionary, "count": totals})


def widened(words: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Plain Arrow strings hold 2 GB in all, which a large vocabulary passes."""
    return words if pa.types.is_integer(words.type) else words.cast(pa.large_string())


class Vocabulary:
    def __init__(self, words: pa.Array, counts: NDArray[np.int64] | None = None) -> None:
        self.words: pa.Array = widened(words)
        self.counts = counts

    @classmethod
    def select(cls, census: Census, min_count: int, max_size: int | None) -> "Vocabulary":
        """By falling count, with ties in the order of the words."""
        if not census.tokens:
            raise InputError(f"the corpus is empty: read {census.rows:,} rows and no tokens")
        if census.top_count < min_count:
            raise InputError(
                f"no word reaches minCount = {min_count:,}: read {census.rows:,} rows and "
                f"{census.tokens:,} tokens, and the top count is {census.top_count:,}; "
                "lower minCount or give more text"
            )
        table = census.frequent
        table = pa.table({"word": widened(table["word"]), "count": table["count"]})
        table = table.filter(pc.greater_equal(table["count"], min_count))
        table = table.sort_by([("count", "descending"), ("word", "ascending")])[:max_size]
        if len(table) > MAX_WORDS:
            raise InputError(
                f"{len(table):,} words are more than the {MAX_WORDS:,} that a model holds; "
                "raise minCount or set maxVocabSize"
            )
        return cls(table["word"].combine_chunks(), table["count"].to_numpy())

    def __len__(self) -> int:
        return len(self.words)

    def __reduce__(self) -> tuple[type, tuple[pa.Array, NDArray[np.int64] | None]]:
        return Vocabulary, (self.words, self.counts)  # the index is quicker built than sent

    @property
    def is_text(self) -> bool:
        return not pa.types.is_integer(self.words.type)

    def ids(self, tokens: pa.Array) -> NDArray[np.int32]:
        """Each token's row, or -1."""
        return self._index.find(tokens)

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words)
