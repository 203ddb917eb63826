"""Ranks the items that may come next after a history. docs/recommendations.md has the score."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.errors import InputError
from sparkw2v.native.histories import Followers, HistoryTerms, ReadHistories, read_histories
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.parts import Matrix
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.score import Blend, plain_blend
from sparkw2v.word2vec.search.filters import Filter
from sparkw2v.word2vec.search.neighbours import Search, unit_rows

_FEW_ROWS = 256
_LARGEST_BOOST = 1e6


def check_has_items(model: Embedding) -> None:
    """Refuses a model of documents, whose tags would pass for the items of a session."""
    if model.is_doc2vec:
        raise InputError(
            "a Doc2Vec model's vectors are of documents, which no session holds; use its word "
            f"vectors ({named('wordVectors')})"
        )


class Boost(NamedTuple):
    """What a caller adds to the scores of some items."""

    rows: Ids
    amounts: Floats

    @classmethod
    def of(cls, rows: Ids, amounts: object) -> "Boost":
        """Takes each item's row, or -1 for an unknown one, which is passed over."""
        values = np.asarray(amounts)
        if values.dtype.kind not in "iuf" or not (np.abs(values) <= _LARGEST_BOOST).all():
            raise InputError(f"boost must give each item a number within ±{_LARGEST_BOOST:,.0f}")
        return cls(rows[rows >= 0], values[rows >= 0].astype(np.float32))


@dataclass(frozen=True)
class Overrides:
    """What a caller puts in place of what was learnt."""

    repeats: bool | None = None
    decay: float | None = None
    boost: Boost | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.repeats, bool | np.bool_ | None):
            raise InputError(f"repeats must be True, False or None, not {short_repr(self.repeats)}")
        decay: object = 0 if self.decay is None else self.decay
        if isinstance(decay, bool) or not (isinstance(decay, Real) and 0 <= float(decay) <= 1):
            raise InputError(f"decay must be a number from 0 to 1, not {short_repr(decay)}")

    def terms(self, blend: Blend) -> HistoryTerms:
        """Returns what a history adds to the scores of its own items, and how it fades."""
        decay = blend.decay if self.decay is None else float(self.decay)
        if self.repeats:  # a penalty that the log taught would still keep them out
            return HistoryTerms(decay, *(max(w, 0) for w in (blend.seen, blend.again, blend.last)))
        if self.repeats is not None or not blend.offers_seen:
            return HistoryTerms(decay, -math.inf)
        last = blend.last if blend.offers_last else -math.inf
        return HistoryTerms(decay, blend.seen, blend.again, last)


NO_OVERRIDES = Overrides()


def blend_of(model: Embedding) -> Blend:
    """Returns the weights that a model learnt, or else those that suit its parts."""
    if model.score:
        return model.score.blend
    return plain_blend(model.negative_weights is not None, *model.repeats.values())


def item_parts(model: Embedding) -> Floats:
    """Returns the two parts of the score that no history changes: popularity and freshness."""
    parts = np.zeros((2, len(model.vocabulary)), np.float32)
    if model.score:
        weights, sessions = model.score.transitions.popularity, model.score.transitions.sessions
        parts[0] = np.log1p(weights)
        # An item that no session has, such as a new one with features, counts as fresh.
        parts[1] = np.log(np.where(sessions > 0, weights.clip(1e-9) / sessions.clip(1), 1))
    elif model.vocabulary.counts is not None:
        parts[0] = np.log1p(model.vocabulary.counts)
    return parts


@dataclass(frozen=True)
class VectorPart:
    """Compares a history with every item: with its smoothed vector if there is one, or else by both
    directions of negative sampling, or else by cosine. It never copies a matrix."""

    inputs: Matrix
    outputs: Matrix | None
    smoothed: Matrix | None

    @classmethod
    def of(cls, model: Embedding) -> "VectorPart":
        smoothed = model.score.smoothed_vectors if model.score else None
        return cls(model.vectors, model.negative_weights if smoothed is None else None, smoothed)

    @property
    def is_cosine(self) -> bool:
        return self.smoothed is None and self.outputs is None

    @cached_property
    def search(self) -> Search:
        matrix = self.inputs if self.smoothed is None else self.smoothed
        return Search(matrix, self.is_cosine, beside=self.outputs)

    def queries(self, histories: Bags, weights: NDArray[np.float64]) -> NDArray[np.floating]:
        """Returns the weighted mean of each history's vectors, as `search` takes it."""
        is_used = weights > 0
        rows, weights = histories.rows[is_used], weights[is_used]
        if len(histories.bounds) == 2 and len(rows) <= _FEW_ROWS:  # NumPy's calls add up
            return (weights @ self._of_history(rows))[None]
        distinct, places = np.unique(rows, return_inverse=True)
        used = Bags(places.astype(np.int32), histories.filter(is_used).bounds)
        return used.sums(self._of_history(distinct), weights)

    def candidates(self, rows: NDArray[np.integer]) -> Floats:
        """Returns what `search` compares a query with, for some items."""
        if self.outputs is not None:
            return np.hstack([self.inputs[rows], self.outputs[rows]])
        return unit_rows(self.inputs[rows]) if self.smoothed is None else self.smoothed[rows]

    def _of_history(self, rows: Ids) -> Floats:
        if self.outputs is None:
            return unit_rows(self.inputs[rows])
        return np.hstack([self.outputs[rows], self.inputs[rows]]) / np.float32(2)


@dataclass(frozen=True)
class Recommender:
    """Sums the parts of the score, and finds the best items. Spark's tasks fetch the tables."""

    blend: Blend
    vectors: VectorPart
    item_parts: Callable[[], Floats]
    followers: Callable[[Ids], Followers] | None = None
    """Gives a table that has at least those items' rows."""

    @classmethod
    def of(cls, model: Embedding) -> "Recommender":
        check_has_items(model)
        parts, table = item_parts(model), model.score and model.score.transitions.followers
        followers = (lambda _: table) if table else None
        return cls(blend_of(model), VectorPart.of(model), lambda: parts, followers)

    def best(
        self,
        histories: Bags,
        count: int,
        among: Filter | None = None,
        excluded: Bags | None = None,
        overrides: Overrides = NO_OVERRIDES,
    ) -> tuple[Ids, Floats]:
        """Returns each history's best rows and their scores, with -1 where rows run out. One with
        no known item gets the most popular."""
        biases, found = self._boosted(self._biases, overrides.boost), []
        for some, read in self.read(histories, overrides.terms(self.blend), excluded):
            queries = self.vectors.queries(some, read.weights)
            changes = read.changes._replace(amounts=read.changes.amounts / self._scale)
            rows, scores = self.vectors.search.best(queries, count, changes, among, biases)
            if not read.known.all():
                popular = self._boosted(self.item_parts()[0] / self._scale, overrides.boost)
                lists = np.flatnonzero(read.known == 0)
                asked = queries[lists], count, changes.chosen(lists), among, popular
                rows[lists], scores[lists] = self.vectors.search.best(*asked)
            found.append((rows, scores * self._scale))
        if len(found) == 1:
            return found[0]
        return np.vstack([rows for rows, _ in found]), np.vstack([scores for _, scores in found])

    def read(
        self, histories: Bags, terms: HistoryTerms, excluded: Bags | None = None
    ) -> Iterator[tuple[Bags, ReadHistories]]:
        """Yields the histories in as many parts as keep their changes small, each as it is read."""
        table = self.followers(histories.rows) if self.followers else None
        while True:
            read = read_histories(table, len(self.vectors.inputs), terms, histories, excluded)
            if (done := len(read.known)) == len(histories.bounds) - 1:
                yield histories, read
                return
            some, histories = histories.split(done)
            excluded = excluded and excluded.split(done)[1]
            yield some, read

    def with_followers(self, table: Followers | None) -> "Recommender":
        return replace(self, followers=(lambda _: table) if table else None)

    @cached_property
    def _scale(self) -> np.float32:
        """A search weighs the vectors by 1, so the other parts are divided by their weight."""
        return np.float32(self.blend.vectors)

    @cached_property
    def _biases(self) -> Floats:
        popularity, freshness = self.item_parts()
        total = self.blend.popularity * popularity + self.blend.freshness * freshness
        return np.asarray(total / self._scale, np.float32)

    def _boosted(self, biases: Floats, boost: Boost | None) -> Floats:
        if boost:
            np.add.at(biases := biases.copy(), boost.rows, boost.amounts / self._scale)
        return biases
