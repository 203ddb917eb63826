"""Counts words, and selects a model's vocabulary from the counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.errors import InputError
from sparkw2v.native.tables import MAX_WORDS, WordIndex
from sparkw2v.native.text import Dictionary
from sparkw2v.storage.checks import as_arrow, as_binary, as_numpy, widen_strings


@dataclass(frozen=True)
class WordCounts:
    """The size of a corpus, and how often its words occur."""

    rows: int
    tokens: int
    top_count: int
    frequent: pa.Table
    """Columns `word` and `count`, for at least the words that reach the minimum count."""
    tags: pa.Array | None = None
    """The distinct tags of the rows, in no set order, if they have tags."""
    is_weighted: bool = False
    """Whether the rows have weights, which these counts do not go by."""

    def check_not_empty(self) -> None:
        if not self.tokens:
            which = " with a weight above 0" * self.is_weighted
            raise InputError(f"the corpus is empty: read {self.rows:,} rows and no tokens{which}")


class WordCounter:
    """Adds up the dictionaries of chunks, in memory that follows the distinct words."""

    def __init__(self) -> None:
        self._dictionary, self._totals = Dictionary(), np.zeros(0, np.int64)

    def add(self, words: pa.Array, counts: NDArray[np.int64] | pa.Array) -> None:
        """Adds the counts of some words."""
        try:
            ids = self._dictionary.number(words)
        except TypeError:
            raise InputError("tokens are text in some files and integers in others") from None
        if (size := len(self._dictionary)) > len(self._totals):
            self._totals = np.pad(self._totals, (0, size + size // 4 - len(self._totals)))
        np.add.at(self._totals, ids, as_numpy(counts) if isinstance(counts, pa.Array) else counts)

    def word_counts(self, rows: int) -> WordCounts:
        """Returns the totals of all that was added, for a corpus of that many rows."""
        totals = self._totals[: len(self._dictionary)]
        table = pa.table({"word": self._dictionary.words(), "count": as_arrow(totals)})
        return WordCounts(rows, int(totals.sum()), int(totals.max(initial=0)), table)


class Vocabulary:
    """A model's words in the order of its rows, with their counts if those are known."""

    def __init__(
        self,
        words: pa.Array,
        counts: NDArray[np.int64] | None = None,
        tags: "Vocabulary | None" = None,
    ) -> None:
        """`tags` number the documents, in a vocabulary that is to encode tagged rows."""
        self.words: pa.Array = widen_strings(words)
        self.counts, self.tags = counts, tags

    @classmethod
    def select(cls, word_counts: WordCounts, min_count: int, max_size: int | None) -> "Vocabulary":
        """Keeps the most frequent words, by falling count and with ties in the order of words."""
        word_counts.check_not_empty()
        if word_counts.top_count < min_count:
            raise InputError(
                f"no word reaches {named('minCount')} = {min_count:,}: read {word_counts.rows:,} "
                f"rows and {word_counts.tokens:,} tokens, and the top count is "
                f"{word_counts.top_count:,}; lower {named('minCount')} or give more text"
            )
        table = ranked_words(word_counts.frequent, min_count)[:max_size]
        _check_size(len(table))
        return cls(table["word"].combine_chunks(), table["count"].to_numpy())

    def extend(
        self, word_counts: WordCounts, min_count: int, max_size: int | None
    ) -> tuple["Vocabulary", NDArray[np.int64]]:
        """Appends a corpus's new words, and returns the result with each word's count in that
        corpus."""
        word_counts.check_not_empty()
        found = widen_strings(word_counts.frequent["word"]).combine_chunks()
        self.check_kind(found, "the corpus")
        rows = self.ids(found)
        room = None if max_size is None else max(max_size - len(self), 0)
        new = ranked_words(word_counts.frequent.filter(pa.array(rows < 0)), min_count)[:room]
        counts = np.concatenate([np.zeros(len(self), np.int64), new["count"].to_numpy()])
        counts[rows[rows >= 0]] = word_counts.frequent["count"].to_numpy()[rows >= 0]
        if not counts.any():
            raise InputError(
                "the corpus has no word of the initial model, and no new one is let in by "
                f"{named('minCount')} = {min_count:,} and {named('maxVocabSize')}; read "
                f"{word_counts.tokens:,} tokens"
            )
        grown = self.followed_by(new["word"].combine_chunks())
        totals = None if grown.counts is None else counts + grown.counts
        return Vocabulary(grown.words, totals), counts

    def followed_by(self, words: pa.Array) -> "Vocabulary":
        """Appends words that this lacks, with counts of 0."""
        _check_size(len(self) + len(words))
        words = widen_strings(words)
        kind = self.words.type if self.words.type == words.type else pa.int64()
        counts = None if self.counts is None else np.pad(self.counts, (0, len(words)))
        return Vocabulary(pa.concat_arrays([self.words.cast(kind), words.cast(kind)]), counts)

    def without_counts(self) -> "Vocabulary":
        """Returns all that a task needs to look tokens up."""
        return Vocabulary(self.words, tags=self.tags)

    def __len__(self) -> int:
        return len(self.words)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Vocabulary, (self.words, self.counts, self.tags)  # the index is quicker built anew

    @property
    def word_type(self) -> pa.DataType:
        return self.words.type

    @property
    def is_text(self) -> bool:
        return not pa.types.is_integer(self.word_type)

    @property
    def has_frequencies(self) -> bool:
        """Whether counts rank the words. Equal ones only stand in for counts that were lost."""
        return self.counts is not None and bool((self.counts != self.counts[0]).any())

    def words_at(self, rows: NDArray[np.integer] | pa.Array) -> pa.Array:
        return self.words.take(as_arrow(rows) if isinstance(rows, np.ndarray) else rows)

    def ids(self, tokens: pa.Array) -> NDArray[np.int32]:
        """Returns each token's row, or -1."""
        return self._index.find(tokens)

    def rows_of(self, words: Sequence[object]) -> NDArray[np.int32]:
        """Returns the row of each Python value, or -1. One of the wrong type is just unknown."""
        if self.is_text:  # no word has the byte FF, which is not UTF-8
            texts = [
                w.encode(errors="surrogatepass") if isinstance(w, str) else b"\xff" for w in words
            ]
            return self.ids(as_binary(texts))
        numbers = [int(word) if isinstance(word, Integral) else 2**63 for word in words]
        fits = np.array([-(2**63) <= number < 2**63 for number in numbers], bool)
        rows = np.full(len(words), -1, np.int32)
        rows[fits] = self.ids(as_arrow(np.array([*compress(numbers, fits)], np.int64)))
        return rows

    def check_kind(self, tokens: pa.Array, source: str) -> None:
        """Refuses integer tokens for a vocabulary of strings, and the reverse."""
        if len(tokens) and pa.types.is_integer(tokens.type) == self.is_text:
            theirs, ours = ("integers", "strings") if self.is_text else ("strings", "integers")
            raise InputError(f"{source} holds {theirs}, but the model's words are {ours}")

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self.words)


class RowNumbers(Vocabulary):
    """The numbers from 0, which name documents that have no tags. It lists them only if asked."""

    def __init__(self, count: int) -> None:
        self._count, self.counts, self.tags = count, None, None

    @cached_property
    def words(self) -> pa.Array:
        return pa.array(np.arange(self._count))

    def words_at(self, rows: NDArray[np.integer] | pa.Array) -> pa.Array:
        return pa.array(np.asarray(rows, np.int64))

    def without_counts(self) -> Vocabulary:
        return self

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RowNumbers, (self._count,)

    @property
    def word_type(self) -> pa.DataType:
        return pa.int64()

    def ids(self, tokens: pa.Array) -> NDArray[np.int32]:
        numbers = tokens.cast(pa.int64()).fill_null(-1).to_numpy()
        return np.where((numbers >= 0) & (numbers < self._count), numbers, -1).astype(np.int32)


def ranked_words(table: pa.Table, min_count: int) -> pa.Table:
    """Returns the words that reach the count, by falling count and with ties in their own order."""
    table = pa.table({"word": widen_strings(table["word"]), "count": table["count"]})
    table = table.filter(pc.greater_equal(table["count"], min_count))
    return table.sort_by([("count", "descending"), ("word", "ascending")])


def _check_size(words: int) -> None:
    if words > MAX_WORDS:
        raise InputError(
            f"{words:,} words are more than the {MAX_WORDS:,} that a model holds; "
            f"raise {named('minCount')} or set {named('maxVocabSize')}"
        )
