"""Scores the items that a ranker offers against those that did come next."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.queries import Ids
from sparkw2v.native.search import Changes
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.evaluation.cases import Cases
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import NO_OVERRIDES, Overrides, Recommender
from sparkw2v.word2vec.search.neighbours import Search
from sparkw2v.word2vec.search.queries import MOST_MATCHES, scored_matrix

NO_SESSIONS = "no session has two different items, so there is nothing to predict"


class Ranker(NamedTuple):
    """Offers items, as the rows of its own vocabulary."""

    vocabulary: Vocabulary
    offer: Callable[[Bags, int, Bags | None], Ids]
    """Takes histories, how many to offer, and what each must not get. -1 is no offer."""
    from_last: bool = False
    """Whether it is shown only a history's last item."""


@dataclass(frozen=True)
class Ranking:
    """Means over the cases. An answer that the ranker does not know is a miss."""

    hit_rate: float
    mrr: float
    ndcg: float
    precision: float
    recall: float
    coverage: float
    """The share of the ranker's items that any case was offered."""
    cases: int
    known: int
    """The cases whose last item and some answer are in the vocabulary."""


@dataclass
class Totals:
    """What a `Ranking` is the mean of. Tasks' totals are added up."""

    sums: NDArray[np.float64]
    is_offered: NDArray[np.bool_]

    @classmethod
    def of_nothing(cls, items: int) -> "Totals":
        return cls(np.zeros(len(fields(Ranking)) - 1), np.zeros(items, bool))

    def add_cases(self, ranker: Ranker, cases: Cases, top: int) -> None:
        """Scores the `top` items that a ranker offers."""
        cases = cases.from_last() if ranker.from_last else cases
        most = MOST_MATCHES // min(top, len(ranker.vocabulary)) + 1
        for histories, answers in cases.blocks(ranker.vocabulary, most):
            last = histories.filter(histories.ages == 0)
            offered = ranker.offer(histories, top, last if cases.hides_last else None)
            self.is_offered[offered[offered >= 0]] = True
            is_known = answers.filter(answers.rows >= 0).lengths > 0
            is_known &= last.filter(last.rows >= 0).lengths > 0
            self.sums += (*_gains(offered, answers, top), len(offered), is_known.sum())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.sums + other.sums, self.is_offered | other.is_offered)

    def ranking(self, if_empty: str = NO_SESSIONS) -> Ranking:
        *gains, cases, known = self.sums.tolist()
        if not cases:
            raise InputError(if_empty)
        hits, mrr, ndcg, precision, recall = (gain / cases for gain in gains)
        coverage = float(self.is_offered.mean())
        return Ranking(hits, mrr, ndcg, precision, recall, coverage, int(cases), int(known))


def _gains(offered: Ids, answers: Bags, top: int) -> list[float]:
    """Sums the hits, reciprocal ranks, NDCG, precision and recall of some cases."""
    keys = (np.arange(len(offered)) << 32)[:, None] + offered
    is_hit = np.isin(keys, (answers.owners << 32) + answers.rows) & (offered >= 0)
    hits, discounts = is_hit.sum(axis=1), 1 / np.log2(np.arange(offered.shape[1]) + 2)
    wanted = np.minimum(answers.lengths, top)
    ideal = np.cumsum(1 / np.log2(np.arange(wanted.max()) + 2))[wanted - 1]
    reciprocal = (hits > 0) / (is_hit.argmax(axis=1) + 1)
    each = hits > 0, reciprocal, is_hit @ discounts / ideal, hits / top, hits / answers.lengths
    return [float(values.sum()) for values in each]


def rankings(
    rankers: Mapping[str, Ranker], cases: Iterable[Cases], top: int, if_empty: str = NO_SESSIONS
) -> dict[str, Ranking]:
    """Scores several rankers in one pass over the cases."""
    return {name: t.ranking(if_empty) for name, t in totals_of(rankers, cases, top).items()}


def totals_of(rankers: Mapping[str, Ranker], cases: Iterable[Cases], top: int) -> dict[str, Totals]:
    totals = {name: Totals.of_nothing(len(ranker.vocabulary)) for name, ranker in rankers.items()}
    for some in cases:
        for name, ranker in rankers.items():
            totals[name].add_cases(ranker, some, top)
    return totals


def by_recommending(
    recommender: Recommender, vocabulary: Vocabulary, overrides: Overrides = NO_OVERRIDES
) -> Ranker:
    """Offers what `recommend` would."""

    def offer(histories: Bags, top: int, excluded: Bags | None) -> Ids:
        return recommender.best(histories, top, None, excluded, overrides)[0]

    return Ranker(vocabulary, offer)


def by_model(model: Embedding, overrides: Overrides = NO_OVERRIDES) -> Ranker:
    return by_recommending(Recommender.of(model), model.vocabulary, overrides)


def by_neighbours(model: Embedding, score: str) -> Ranker:
    """Offers the neighbours of the last item, and nothing after an unknown one."""
    search = Search(scored_matrix(model, score), score == "cosine")

    def offer(last: Bags, top: int, _: Bags | None) -> Ids:
        rows = last.rows[is_known := last.rows >= 0]
        found, _scores = search.best(model.vectors[rows], top, Changes.leaving_out(rows))
        offered = np.full((len(is_known), found.shape[1]), -1, np.int32)
        offered[is_known] = found
        return offered

    return Ranker(model.vocabulary, offer, from_last=True)
