"""Looks vectors up by word, compares them and searches them, with the calls that gensim has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Integral
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.checks import short_repr
from sparkw2v.vectors.mutation import MutationTracker, TrackedList
from sparkw2v.word2vec.exchange.arrays import read_arrays
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.search.lookup import (
    WORD_TYPES,
    Query,
    is_folded,
    normalise_lists,
    spelling_of_keys,
    terms_of,
)
from sparkw2v.word2vec.search.neighbours import Search, length_of, unit_rows
from sparkw2v.word2vec.search.queries import Neighbours, Queries, as_word_list, scored_matrix

if TYPE_CHECKING:
    import pandas as pd

Word = str | int
Terms = Query | Iterable[Query | tuple[Query, float]]
"""A word, a vector, or a list of those, each perhaps paired with its weight."""

_ONE_KEY = *WORD_TYPES, bytes


class KeyedVectors:
    """The queries of `Vectors`. `v[word]` and `v[words]` give copies of vectors."""

    def __init__(self, embedding: Embedding, scales: Floats | None = None) -> None:
        """`scales` are the inverse lengths of vectors that cannot be written to."""
        self._embedding, self._inputs = embedding, MutationTracker(embedding.vectors)
        outputs = embedding.negative_weights
        self._outputs = None if outputs is None else MutationTracker(outputs)
        self._queries = Queries(
            embedding, lambda matrix, cosine: Search(matrix, cosine, scales if cosine else None)
        )
        self._searched_edition = self._edition()
        self._words: TrackedList | None = None
        self._count, self._spelling = len(embedding.vocabulary), spelling_of_keys(embedding)

    @classmethod
    def from_arrays(cls, words: Iterable[Word], matrix: ArrayLike) -> Self:
        """Builds a model of vectors that were made elsewhere. It has no counts or output vectors.

        Parameters
        ----------
        words : iterable of words
            Distinct strings, or distinct integers.
        matrix : array-like
            A row of finite numbers for each word. It is copied, as float32.

        Returns
        -------
        Vectors

        Examples
        --------
        >>> Vectors.from_arrays(["tea", "coffee"], [[1, 0], [1, 1]]).similarity("tea", "coffee")
        0.71
        """
        return cls(read_arrays(words, matrix))

    def to_pandas(self) -> pd.DataFrame:
        """Copies the vectors into a table.

        Returns
        -------
        pandas.DataFrame
            A float32 column for each dimension, numbered from 0. Its index, `word`, has the words.

        Examples
        --------
        >>> frame = vectors.to_pandas()
        >>> centred = Vectors.from_arrays(frame.index, frame - frame.mean())
        """
        import pandas as pd  # queries start without it

        words = pd.Index(self._embedding.vocabulary.words.to_pandas(), name="word")
        return pd.DataFrame(self._embedding.vectors[:], words, copy=True)

    @property
    def words(self) -> list[Any]:
        """The vocabulary in the order of the rows, as strings or integers, whichever it was trained
        on. A list that has been changed, as by sorting, is the caller's own from then on."""
        if self._words is None or self._words.has_changed:
            self._words = TrackedList(self._embedding.vocabulary.words.to_pylist())
        return self._words

    index_to_key = words

    @cached_property
    def key_to_index(self) -> dict[Any, int]:
        """The row of each word. A word must be spelt here as the model has it."""
        return dict(zip(self.words, range(len(self)), strict=True))

    @cached_property
    def vector_size(self) -> int:
        """The number of dimensions."""
        return int(self._embedding.vectors.shape[1])

    @property
    def matrix(self) -> Floats:
        """One float32 row for each of `words`. Queries follow what is written to it.

        While you hold it or a view of it, each search first checks it for changes, which takes
        longer than the search. A mapped file's is read-only, and a model in storage gives a copy.
        """
        return self._inputs.lend()

    @matrix.setter
    def matrix(self, values: ArrayLike) -> None:
        if not self._inputs.is_writable:
            raise InputError("these vectors stay in their file, and so cannot be changed")
        if np.shape(values) != (shape := self._embedding.vectors.shape):
            raise InputError(f"the matrix must keep its shape {shape}, not {np.shape(values)}")
        self._inputs.lend()[:] = values

    vectors = matrix

    @property
    def counts(self) -> NDArray[np.int64] | None:
        """How often each of `words` was seen. Most vector files do not say."""
        return self._embedding.vocabulary.counts

    @property
    def output_matrix(self) -> Floats:
        """The output vectors of negative sampling, one for each of `words`."""
        scored_matrix(self._embedding, "output")
        assert self._outputs
        return self._outputs.lend()

    def get_vector(self, key: Word, norm: bool = False) -> Floats:
        """Looks up one word. With subwords, any string has a vector.

        An integer is a word, and never the number of a row: for that, use `matrix[row]`.

        Parameters
        ----------
        key : str or int
        norm : bool
            Scale the vector to length 1.

        Returns
        -------
        numpy.ndarray
            A copy of the vector.

        Examples
        --------
        >>> vectors.get_vector("paris", norm=True).shape
        (100,)
        """
        vector = self._queries.vector_of(key)
        return _unit(vector.astype(np.float64)) if norm else vector.copy()

    def get_index(self, key: Word, default: int | None = None) -> int:
        """Looks up a word's row.

        Parameters
        ----------
        key : str or int
        default : int, optional
            What an unknown word gives, in place of a KeyError.

        Returns
        -------
        int
            Its place in `words` and in `matrix`.

        Examples
        --------
        >>> vectors.get_index("paris")
        1203
        """
        if (row := self._queries.row_of(key)) >= 0:
            return row
        if default is None:
            raise self._queries.unknown(key)
        return default

    def get_mean_vector(
        self,
        keys: Iterable[Query],
        weights: ArrayLike | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """Averages words and vectors.

        Words are folded as the model's text was. Its phrases are joined unless there are `weights`.

        Parameters
        ----------
        keys : iterable of words or vectors
        weights : sequence of float, optional
            One for each key.
        pre_normalize, post_normalize : bool
            Scale each word's vector, and the result, to length 1.
        ignore_missing : bool
            Skip an unknown word, which is otherwise a KeyError.

        Returns
        -------
        numpy.ndarray
            The mean, or zeros if no word is known.

        Examples
        --------
        >>> vectors.get_mean_vector("we met in paris".split())
        """
        mean = self._mean(keys, weights, pre_normalize, ignore_missing)
        return _unit(mean) if post_normalize else mean.astype(np.float32)

    def similarity(self, w1: Query, w2: Query) -> float:
        """Compares two words or vectors.

        Parameters
        ----------
        w1, w2 : word or vector

        Returns
        -------
        float
            Their cosine.

        Examples
        --------
        >>> vectors.similarity("paris", "vienna")
        0.78
        """
        return _cosine(self._queries.doubles_of(w1), self._queries.doubles_of(w2))

    def distance(self, w1: Query, w2: Query) -> float:
        """Measures how far apart two words or vectors are.

        Parameters
        ----------
        w1, w2 : word or vector

        Returns
        -------
        float
            1 minus their cosine.

        Examples
        --------
        >>> vectors.distance("paris", "vienna")
        0.22
        """
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Iterable[Query], ws2: Iterable[Query]) -> float:
        """Compares two lists of words. Unknown ones are skipped.

        Parameters
        ----------
        ws1, ws2 : iterable of words or vectors

        Returns
        -------
        float
            The cosine of their means.

        Examples
        --------
        >>> vectors.n_similarity(["green", "tea"], ["black", "coffee"])
        0.71
        """
        return _cosine(self._mean(ws1), self._mean(ws2))

    def doesnt_match(self, words: Iterable[Word]) -> Word:
        """Finds the odd one out. Unknown words are skipped.

        Parameters
        ----------
        words : iterable of words

        Returns
        -------
        str or int
            The word that is furthest from the mean of all.

        Examples
        --------
        >>> vectors.doesnt_match(["paris", "vienna", "tea"])
        'tea'
        """
        listed = as_word_list(words, "words")
        vectors, _, missing = self._queries.vectors_of(listed, ignore_missing=True)
        if len(missing) == len(listed):
            raise InputError("none of the words is in the vocabulary; give some that are")
        unit = unit_rows(vectors).astype(np.float64)
        closeness = unit @ unit.sum(axis=0)
        closeness[missing] = np.inf
        odd: Word = listed[closeness.argmin()]
        return odd

    def closer_than(self, key1: Word, key2: Word) -> list[Any]:
        """Lists the words that are closer to one word than another is.

        Parameters
        ----------
        key1, key2 : str or int

        Returns
        -------
        list of words
            Those whose cosine with `key1` is above that of `key2`, in the order of `words`.

        Examples
        --------
        >>> vectors.closer_than("paris", "lyon")
        ['vienna']
        """
        return self._queries.words_at(self._searches().closer_rows(key1, key2))

    def rank(self, key1: Word, key2: Word) -> int:
        """Finds one word's place among the neighbours of another.

        Parameters
        ----------
        key1, key2 : str or int

        Returns
        -------
        int
            1 if `key2` is the nearest word to `key1`, and so on.

        Examples
        --------
        >>> vectors.rank("paris", "lyon")
        2
        """
        return len(self._searches().closer_rows(key1, key2)) + 1

    @overload
    def most_similar(
        self,
        positive: Terms | None = None,
        count: int = 10,
        among: Iterable[Word] | None = None,
        score: str = "cosine",
        *,
        negative: Terms | None = None,
        restrict_vocab: int | None = None,
        topn: int = ...,
    ) -> Neighbours: ...

    @overload
    def most_similar(
        self,
        positive: Terms | None = None,
        *,
        score: str = "cosine",
        negative: Terms | None = None,
        restrict_vocab: int | None = None,
        topn: None,
    ) -> Floats: ...

    def most_similar(
        self,
        positive: Terms | None = None,
        count: int = 10,
        among: Iterable[Word] | None = None,
        score: str = "cosine",
        *,
        negative: Terms | None = None,
        restrict_vocab: int | None = None,
        topn: int | EllipsisType | None = ...,
    ) -> Neighbours | Floats:
        """Finds the nearest words to a word, a vector, or a weighted mean of several.

        The search is exact, and a tie goes to the earlier row. As in MLlib, a vector of zeros gets
        the first words, at 0.0.

        Parameters
        ----------
        positive : word, vector, or list of those
            The query, whose words are left out of the results. An entry of a list may be a pair
            with its weight. In a model of integers, integers are words and floats are a vector.
        count : int
            How many words to return.
        among : iterable of words, optional
            The only words that may be returned.
        score : {"cosine", "output"}
            The cosine finds what is alike, and the product with output vectors what comes together.
        negative : word, vector, or list of those, optional
            What is subtracted from the query.
        restrict_vocab : int, optional
            Search only so many first words.
        topn : int or None, optional
            gensim's name for `count`. None asks for the score of every word.

        Returns
        -------
        list of (word, float)
            The words with their scores, best first. With `topn=None`, an array in `words`' order.

        Notes
        -----
        A first query builds nothing. From the fourth, or for a batch of 32, the model keeps 8-bit
        codes for each score, which take a quarter of the vectors' memory. Many look-ups add a dict
        of about 128 bytes a word. It keeps the filters of the last eight lists of candidates, each
        a copy of the list and up to 8 bytes a row. You may change such a list between calls. A
        set takes longer to compare with its copy than a list, a tuple or an array does.

        Examples
        --------
        >>> vectors.most_similar("paris", 2)
        [('vienna', 0.78), ('lyon', 0.77)]
        >>> vectors.most_similar(["king", "woman"], 1, negative=["man"])
        [('queen', 0.71)]
        """
        if not isinstance(count, (int, Integral)):
            raise InputError(
                f"count must be a whole number, not {short_repr(count)}; to subtract words, give "
                "them as negative="
            )
        if count != 10 and topn is not ...:
            raise InputError("topn is gensim's name for count; give one of them")
        terms = terms_of(positive, 1, self._embedding) + terms_of(negative, -1, self._embedding)
        if not terms:
            raise InputError("the query is empty; give at least one word or vector")
        first, wanted = _first_words(restrict_vocab), count if topn is ... else topn
        if wanted is None:
            if among is not None:
                raise InputError("topn=None scores every word, and so takes no among")
            return self._searches().all_scores(terms, score)[:first]
        if isinstance(wanted, (int, Integral)) and wanted < 1:  # as in gensim
            return []
        return self._searches().neighbours_of_mean(terms, wanted, among, score, first)

    def most_similar_to_each(
        self,
        queries: Iterable[Query | None],
        count: int = 10,
        among: Iterable[Word] | None = None,
        score: str = "cosine",
        approximate: bool = False,
        ignore_missing: bool = False,
    ) -> list[Neighbours]:
        """Answers `most_similar` for many words or vectors, many times faster than a loop.

        A vector of zeros gets an empty list.

        Parameters
        ----------
        queries : iterable of words or vectors
        count, among, score
            As in `most_similar`.
        approximate : bool
            Allow a search that misses some neighbours. None is sooner, so the search stays exact.
        ignore_missing : bool
            Give an unknown word or a None no neighbours, in place of an error.

        Returns
        -------
        list of lists of (word, float)

        Examples
        --------
        >>> vectors.most_similar_to_each(["paris", "tea"], 1)
        [[('vienna', 0.78)], [('coffee', 0.81)]]
        """
        return self._searches().neighbours(queries, count, among, score, ignore_missing)

    def analogy(self, a: Word, b: Word, c: Word, count: int = 10) -> Neighbours:
        """Answers "`a` is to `b` as `c` is to what?".

        Parameters
        ----------
        a, b, c : str or int
            Words, which are left out of the results.
        count : int
            How many answers to return.

        Returns
        -------
        list of (word, float)

        Examples
        --------
        >>> vectors.analogy("man", "king", "woman", 1)
        [('queen', 0.71)]
        """
        return self._searches().analogy(a, b, c, count)

    def similar_by_word(
        self, word: Word, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Neighbours | Any:
        """Does `most_similar` for one word, under gensim's name.

        Parameters
        ----------
        word : str or int
        topn, restrict_vocab
            As in `most_similar`.

        Returns
        -------
        list of (word, float)

        Examples
        --------
        >>> vectors.similar_by_word("paris", topn=1)
        [('vienna', 0.78)]
        """
        return self.most_similar([word], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_vector(
        self, vector: ArrayLike, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Neighbours | Any:
        """Does `most_similar` for one vector, under gensim's name.

        Parameters
        ----------
        vector : array-like
        topn, restrict_vocab
            As in `most_similar`.

        Returns
        -------
        list of (word, float)

        Examples
        --------
        >>> vectors.similar_by_vector(vectors["paris"], topn=1)
        [('paris', 1.0)]
        """
        query = np.asarray(vector, float)
        return self.most_similar(query, topn=topn, restrict_vocab=restrict_vocab)

    def most_similar_cosmul(
        self, positive: Terms | None = None, negative: Terms | None = None, topn: int | None = 10
    ) -> Neighbours | Any:
        """Ranks by Levy and Goldberg's 3CosMul, with each cosine moved to between 0 and 1.

        Parameters
        ----------
        positive, negative : word, vector, or list of those
            A word's cosines with the first are multiplied, and divided by those with the second.
        topn
            As in `most_similar`.

        Returns
        -------
        list of (word, float)

        Examples
        --------
        >>> vectors.most_similar_cosmul(["king", "woman"], ["man"], topn=1)
        [('queen', 0.93)]
        """
        above, below = (terms_of(given, 1, self._embedding) for given in (positive, negative))
        if not above:
            raise InputError("the query is empty; give at least one positive word or vector")
        if topn is None:
            return np.exp(self._searches().log_products(above, below)[0], dtype=np.float64)
        return self._searches().neighbours_by_product(above, below, topn)

    def __getitem__(self, word: Word | Iterable[Word]) -> Floats:
        if isinstance(word, _ONE_KEY) or not isinstance(word, Iterable):
            return self._queries.vector_of(word).copy()
        return self._queries.look_up(list(word))[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype) if copy else np.asarray(self.matrix, dtype)

    def __contains__(self, word: object) -> bool:
        return self._queries.has(word)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.words)

    def __len__(self) -> int:
        return self._count

    def _mean(
        self,
        keys: Iterable[Query],
        weights: ArrayLike | None = None,
        unit: bool = False,
        ignore_missing: bool = True,
    ) -> NDArray[np.float64]:
        if not (listed := as_word_list(keys, "keys")):
            raise InputError("the list of keys is empty; give at least one")
        if weights is not None and np.shape(weights) != (len(listed),):
            raise InputError(f"give one weight for each of the {len(listed):,} keys")
        spelling = self._spelling
        is_text = spelling and weights is None and all(isinstance(key, str) for key in listed)
        if spelling and is_text and (spelling.passes or not all(map(is_folded, listed))):
            (listed,) = normalise_lists(spelling, [listed])
        shares = [1] * len(listed) if weights is None else np.asarray(weights, float).tolist()
        return self._queries.mean(listed, shares, unit, ignore_missing)[0]

    def _edition(self) -> int:
        return self._inputs.edition() + (self._outputs.edition() if self._outputs else 0)

    def _searches(self) -> Queries:
        """Returns the queries, with no lengths and no codes of a matrix that has since changed."""
        if (edition := self._edition()) != self._searched_edition:
            self._queries.forget_searches()
            self._searched_edition = edition
        return self._queries


def _unit(vector: NDArray[np.float64]) -> Floats:
    return (vector / length_of(vector)).astype(np.float32)


def _cosine(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    return min(max(float(first.dot(second)) / length_of(first) / length_of(second), -1.0), 1.0)


def _first_words(count: object) -> int | None:
    if count is not None and (not isinstance(count, Integral) or int(count) < 0):
        raise InputError(f"restrict_vocab must be a number of words, not {count!r}")
    return int(count) if count else None
