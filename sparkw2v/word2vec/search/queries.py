"""Answers queries by word: for neighbours, analogies and recommendations."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.naming import Style, current_style
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError, MissingPartError
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.native.search import Changes
from sparkw2v.storage.parts import Matrix
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import Boost, Overrides, Recommender
from sparkw2v.word2vec.search.filters import Filter, RecentFilters
from sparkw2v.word2vec.search.lookup import Lookup, Query, Term
from sparkw2v.word2vec.search.neighbours import Search

Neighbours = list[tuple[Any, float]]

SCORES = ("cosine", "output")
MOST_MATCHES = 1 << 22
"""The most matches that are held at once. Longer lists of queries go in batches."""

_LEAST_FACTOR, _LOG_MILLIONTH = np.finfo(np.float32).tiny, math.log(1e-6)


def scored_matrix(model: Embedding, score: str) -> Matrix:
    """Returns the matrix that queries are compared with under that score."""
    if score not in SCORES:
        raise InputError(f"score must be 'cosine' or 'output', not {score!r}")
    if score == "cosine":
        return model.vectors
    if model.negative_weights is None:
        raise MissingPartError("the model has no output vectors; train with negative above 0")
    return model.negative_weights


def check_count(count: int) -> None:
    """Refuses a number of neighbours that is not a whole number from 1 up."""
    if not isinstance(count, (int, Integral)) or count < 1:
        name = {Style.PARAMS: "num", Style.FLAGS: "--top"}.get(
            current_style() or Style.KEYWORDS, "count"
        )
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")


def has_neighbours(vectors: NDArray[np.floating], own_rows: Ids) -> NDArray[np.bool_]:
    """Tells the true queries from the zeros that stand for nothing known, such as the mean of
    unknown tokens, or a word with no known n-gram."""
    return np.asarray(vectors.any(axis=1) | (own_rows >= 0))


def as_word_list(words: Iterable[Any], role: str) -> list[Any]:
    """Lists the words, and refuses a lone one, whose letters would be taken for words."""
    _check_many(words, role)
    return list(words)


def _check_many(words: Iterable[Any], role: str) -> None:
    if isinstance(words, str) or not isinstance(words, (list, Iterable)):
        what = "None" if words is None else "one word"
        raise InputError(f"the {role} must be a list of words, not {what}")


def rows_of_same_kind(vocabulary: Vocabulary, words: Sequence[Any], role: str) -> Ids:
    """Returns each word's row, or -1. It refuses one of the wrong type, which would pass for
    unknown."""
    kind, ours = (str, "strings") if vocabulary.is_text else (Integral, "integers")
    for word in (word for word in words if word is not None and not isinstance(word, kind)):
        raise InputError(
            f"the {role} hold{'s' * (role[-1] != 's')} {word!r}, but the model's words are {ours}"
        )
    return vocabulary.rows_of(words)


class Queries(Lookup):
    """Answers queries on a model, and keeps a search for each score."""

    def __init__(self, model: Embedding, search: Callable[[Matrix, bool], Search] = Search) -> None:
        super().__init__(model)
        self._new_search = search
        self._searches: dict[str, Search] = {}
        self._recommender: Recommender | None = None
        self._filters = RecentFilters()

    def forget_searches(self) -> None:
        """Drops the lengths and the codes that were computed from the matrices."""
        self._searches, self._recommender = {}, None

    def neighbours(
        self,
        queries: Iterable[Query | None],
        count: int,
        among: Iterable[Any] | None,
        score: str,
        ignore_missing: bool = False,
    ) -> list[Neighbours]:
        """Returns the `count` best words for each query. A word is not its own neighbour."""
        check_count(count)
        listed = as_word_list(queries, "queries")
        vocabulary, candidates = self._model.vocabulary, self._candidates(among)
        search = self._search(score)
        step, found = max(MOST_MATCHES // min(count, len(vocabulary)), 1), []
        for start in range(0, len(listed), step):
            vectors, own, _ = self.vectors_of(listed[start : start + step], ignore_missing)
            own_rows = np.array(own, np.int32)
            rows, scores = search.best(vectors, count, Changes.leaving_out(own_rows), candidates)
            found += self._listed(
                np.where(has_neighbours(vectors, own_rows)[:, None], rows, -1), scores
            )
        return found

    def neighbours_of_mean(
        self,
        terms: Sequence[Term],
        count: int,
        among: Iterable[Any] | None = None,
        score: str = "cosine",
        first: int | None = None,
    ) -> Neighbours:
        """Returns the best of the `first` words for a weighted mean, apart from its own words."""
        check_count(count)
        (mean, own_rows), candidates = self._mean_of(terms, score), self._candidates(among)
        if first is not None and first < len(self._model.vocabulary):
            rows = np.arange(first, dtype=np.int32) if candidates is None else candidates.rows
            candidates = Filter(rows[: np.searchsorted(rows, first)])
        # As in MLlib and gensim, zeros are ranked, unless they are words with no known n-gram.
        if (
            max(own_rows) < 0
            and not mean.any()
            and all(isinstance(term.query, str) for term in terms)
        ):
            return []
        asked = mean[None], count, Changes.leaving_out(np.array([own_rows], np.int32)), candidates
        return self._listed(*self._search(score).best(*asked))[0]

    def all_scores(self, terms: Sequence[Term], score: str) -> Floats:
        """Returns the score of every word for a weighted mean."""
        return self._search(score).scores(self._mean_of(terms, score)[0])

    def closer_rows(self, word: Any, other: Any) -> NDArray[np.intp]:
        """Returns the rows that are closer to a word than another word is, apart from its own."""
        if (row := self.row_of(other)) < 0:
            raise self.unknown(other)
        scores = self.all_scores([Term(word, 1)], "cosine")
        rows = np.flatnonzero(scores > scores[row])
        return rows.compress(rows != self.row_of(word))

    def analogy(self, a: Any, b: Any, c: Any, count: int) -> Neighbours:
        """Answers "`a` is to `b` as `c` is to what?" by 3CosAdd, and leaves the three out."""
        return self.neighbours_of_mean([Term(b, 1), Term(a, -1), Term(c, 1)], count)

    def neighbours_by_product(
        self, above: Sequence[Term], below: Sequence[Term], count: int
    ) -> Neighbours:
        """Ranks by 3CosMul, and leaves the query's words out. A weight is an exponent."""
        check_count(count)
        logs, own_rows = self.log_products(above, below)
        logs[[row for row in own_rows if row >= 0]] = np.nan
        last = min(count, len(logs)) - 1
        least = -np.partition(-logs, last)[last]  # a NaN comes last
        rows = np.flatnonzero(logs >= (-np.inf if np.isnan(least) else least))
        best = rows[np.argsort(-logs[rows], kind="stable")][None, :count].astype(np.int32)
        return self._listed(best, np.exp(logs[best], dtype=np.float64))[0]

    def log_products(
        self, above: Sequence[Term], below: Sequence[Term]
    ) -> tuple[Floats, list[int]]:
        """Returns the log of every word's 3CosMul, as the product of many factors would vanish,
        and the rows of the query's words."""
        terms = [*above, *below]
        vectors, own_rows, _ = self.vectors_of([term.query for term in terms])
        top, bottom = np.zeros((2, len(self._model.vocabulary)), np.float32)
        for at, (vector, term) in enumerate(zip(vectors, terms, strict=True)):
            factors = self._search("cosine").scores(vector)
            factors += 1
            factors /= 2
            logs = np.log(factors.clip(_LEAST_FACTOR, 1, out=factors), out=factors)
            total = top if at < len(above) else bottom
            total += logs if term.weight == 1 else term.weight * logs
        # The divisor has a millionth added. NumPy's `logaddexp` would take longer than the rest.
        top -= np.log(1 + np.exp(-np.abs(bottom - _LOG_MILLIONTH)))
        top -= bottom.clip(_LOG_MILLIONTH, np.inf, out=bottom)
        return top, own_rows

    def recommendations(
        self,
        history: Iterable[Any],
        count: int,
        among: Iterable[Any] | None,
        exclude: Iterable[Any] | None,
        overrides: Overrides,
    ) -> Neighbours:
        """Returns the `count` likeliest items after a history, whose unknown items are skipped."""
        check_count(count)
        recommender = self._recommender = self._recommender or Recommender.of(self._model)
        items = self._item_list(history, "history")
        banned = None if exclude is None else self._item_list(exclude, "exclusions")
        found = recommender.best(items, count, self._candidates(among), banned, overrides)
        return self._listed(*found)[0]

    def boost_of(self, boost: Mapping[Any, float] | None) -> Boost | None:
        """Looks up the items of a dict, or of anything else that has `items`, such as a Series."""
        if boost is None:
            return None
        if not callable(getattr(boost, "items", None)):
            raise InputError(f"boost must map items to numbers, and is a {type(boost).__name__}")
        pairs = list(boost.items())
        items = self._item_list([item for item, _ in pairs], "boosts")
        return Boost.of(items.rows, [added for _, added in pairs])

    def _item_list(self, items: Iterable[Any], role: str) -> Bags:
        rows = self.rows_of(listed := as_word_list(items, role))
        if len(rows) and rows.min() < 0:
            rows_of_same_kind(self._model.vocabulary, listed, role)
        return Bags(rows, np.array([0, len(rows)]))

    def _candidates(self, among: Iterable[Any] | None) -> Filter | None:
        if among is None:
            return None
        _check_many(among, "candidates")
        return self._filters.of(among, self.rows_of)

    def _search(self, score: str) -> Search:
        if score not in self._searches:
            matrix = scored_matrix(self._model, score)
            self._searches[score] = self._new_search(matrix, score == "cosine")
        return self._searches[score]

    def _mean_of(self, terms: Sequence[Term], score: str) -> tuple[NDArray[np.float64], list[int]]:
        queries, weights = zip(*terms, strict=True)
        if weights == (1,):  # one word is not scaled twice, so that it scores as it does in a batch
            return self.doubles_of(queries[0]), [self.row_of(queries[0])]
        return self.mean(queries, weights, unit=score == "cosine")

    def _listed(self, rows: Ids, scores: NDArray[np.floating]) -> list[Neighbours]:
        found = rows >= 0
        pairs = list(zip(self.words_at(rows[found]), scores[found].tolist(), strict=True))
        if len(rows) == 1:
            return [pairs]
        stops = np.cumsum(found.sum(axis=1)).tolist()
        return [pairs[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
