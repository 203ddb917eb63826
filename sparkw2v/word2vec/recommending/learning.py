"""Learns the weights of the score, by predicting the ends of some of the fit's own sessions.

The vectors have not trained on those sessions, and they are taken out of the counts meanwhile.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from sparkw2v.corpus.segments import ranks_within
from sparkw2v.native.histories import HistoryTerms
from sparkw2v.native.matrices import Floats
from sparkw2v.native.queries import Ids
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.counting import ENDS, Counts
from sparkw2v.word2vec.recommending.recommender import Recommender
from sparkw2v.word2vec.recommending.score import Blend, LearntScore, plain_blend
from sparkw2v.word2vec.recommending.transitions import Transitions, strongest
from sparkw2v.word2vec.search.neighbours import unit_rows

# The constants were chosen on the validation splits of `benchmarks.sequences.sessions`.
_NEIGHBOURS, _OWN_WEIGHT, _SMOOTHED_WEIGHT = 12, 0.1, 6.0
_DECAYS = 0.2, 0.35, 0.5, 0.7, 0.9
_CANDIDATES = 100
_SHARPNESS, _HALF_GAIN_RANK = 8.0, 10.0
_PULL = 5.0  # towards the first weights, which keeps a small log from learning its noise
_STEPS = 20
_LEAST_REPEATED = 0.01  # below this share, their learnt weight would keep repeats out anyway

_PARTS = {
    "vectors": 0.01,
    "after": None,
    "before": None,
    "popularity": 0.02,  # below 0, what nobody buys would lead wherever the counts are silent
    "freshness": 0.5,  # sessions of the past cannot show how much it matters for those to come
    "seen": None,
    "again": None,
    "last": None,
}
"""The weights that are learnt, and the least that each may be."""
_BLOCK_ROWS, _BLOCK_CASES = 1 << 15, 64


class _Cases(NamedTuple):
    """Histories, the best items for each, and which of those came next."""

    histories: Bags
    candidates: Ids
    answers: NDArray[np.intp]


def learn_score(model: Embedding, counts: Counts) -> LearntScore:
    """Returns the score of a model that was trained without the sessions that were drawn."""
    rest = counts.transitions.minus(counts.of_drawn, counts.most)
    first = replace(
        _first_blend(model, counts.transitions),
        offers_seen=counts.repeated >= _LEAST_REPEATED,
        offers_last=counts.repeated_at_once >= _LEAST_REPEATED,
    )
    smoothed = smooth_vectors(model, rest) if _smooths(model, counts.transitions) else None
    trial = replace(model, score=LearntScore(first, rest, smoothed))
    with threadpool_limits(1):  # BLAS would otherwise sum in an order that follows the cores
        blend = _learn_blend(trial, counts.drawn.items)
    del trial, rest, smoothed
    return _score_of(model, blend, counts.transitions)


def update_score(model: Embedding, counts: Counts, earlier: LearntScore, adds: bool) -> LearntScore:
    """Returns the score of a model that went on from another, whose counts it `adds` or replaces.

    It keeps the weights. The vectors may have trained on any session, and would seem too good.
    """
    transitions = counts.transitions
    transitions = transitions.plus(earlier.transitions, counts.most) if adds else transitions
    blend = earlier.blend
    if _smooths(model, transitions) != (earlier.smoothed_vectors is not None):
        repeats = {name: getattr(blend, name) for name in ("offers_seen", "offers_last")}
        blend = replace(_first_blend(model, transitions), **repeats)
    return _score_of(model, blend, transitions)


def _smooths(model: Embedding, transitions: Transitions) -> bool:
    return bool(len(transitions.follower)) and not model.in_storage


def _first_blend(model: Embedding, transitions: Transitions) -> Blend:
    if _smooths(model, transitions):
        return Blend(_SMOOTHED_WEIGHT)
    return Blend(plain_blend(model.negative_weights is not None, 0, 0).vectors)


def _score_of(model: Embedding, blend: Blend, transitions: Transitions) -> LearntScore:
    smoothed = smooth_vectors(model, transitions) if _smooths(model, transitions) else None
    return LearntScore(blend, transitions.weighted(blend.after, blend.before), smoothed)


def smooth_vectors(model: Embedding, transitions: Transitions) -> Floats:
    """Returns the mean direction of each item's strongest neighbours.

    A rare item's own vector only repeats its few counts. Its neighbours' vectors know more.
    """
    vectors, totals = model.vectors[:], transitions.after + transitions.before
    mean = vectors.mean(axis=0, dtype=np.float64)
    axis, blocks = unit_rows(mean[None])[0], range(0, len(vectors), _BLOCK_ROWS)
    directions, smoothed = (np.empty(vectors.shape, np.float32) for _ in range(2))
    for rows in (slice(start, start + _BLOCK_ROWS) for start in blocks):
        directions[rows] = unit_rows(vectors[rows] - mean)
    near = transitions.filter(kept := strongest(transitions.owners, totals, _NEIGHBOURS))
    weights = totals[kept].astype(np.float64)
    for start in blocks:
        bags = Bags(near.follower, near.bounds[start : start + _BLOCK_ROWS + 1])
        sums = bags.sums(directions, weights) + _OWN_WEIGHT * directions[start:][:_BLOCK_ROWS]
        # All vectors share the mean. With none of it here, a query need not be centred.
        sums -= np.outer(np.einsum("ij,j->i", sums, axis), axis)
        smoothed[start : start + _BLOCK_ROWS] = unit_rows(sums)
    return smoothed


def _learn_blend(model: Embedding, sessions: Bags) -> Blend:
    """Takes a model whose score has the first weights, and counts that lack the `sessions`."""
    assert model.score
    first, transitions = model.score.blend, model.score.transitions
    histories, answers = _ends_of(sessions)
    blend = first
    # Better weights find other candidates, against which they must hold too.
    for decays in ((first.decay,), _DECAYS):
        weighted = transitions.weighted(blend.after, blend.before)
        score = replace(model.score, blend=blend, transitions=weighted)
        recommender = Recommender.of(replace(model, score=score))
        cases = _with_candidates(recommender, histories, answers)
        if not len(cases.answers):
            break
        parts = _Parts(recommender, transitions, cases, decays)
        fits = [_fit(parts.at(d), cases, first, replace(blend, decay=d)) for d in decays]
        blend = max(fits, key=lambda fit: (fit[0], -abs(fit[1].decay - first.decay)))[1]
    return blend


def _ends_of(sessions: Bags) -> tuple[Bags, Ids]:
    """Returns what came before each of the last few items of each session, and those items."""
    places = ranks_within(sessions.lengths)
    ends = np.flatnonzero((places > 0) & (sessions.ages < ENDS))
    lengths = places[ends]
    before = sessions.rows[np.repeat(ends - lengths, lengths) + ranks_within(lengths)]
    return Bags.of(before, lengths), sessions.rows[ends]


def _with_candidates(recommender: Recommender, histories: Bags, answers: Ids) -> _Cases:
    """Keeps the cases whose answer is among the best. No small change would lift the others."""
    candidates, _ = recommender.best(histories, _CANDIDATES)
    cases, places = np.nonzero(candidates == answers[:, None])
    return _Cases(histories.chosen(cases), candidates[cases], places)


class _Parts:
    """Computes each part of the score by itself, for the candidates of some cases."""

    def __init__(
        self,
        recommender: Recommender,
        transitions: Transitions,
        cases: _Cases,
        decays: tuple[float, ...],
    ) -> None:
        self._cases, self._plain = cases, recommender.with_followers(None)
        self._by_counts = {
            name: recommender.with_followers(transitions.weighted(*weights).followers)
            for name, weights in {"after": (1, 0), "before": (0, 1)}.items()
        }
        popularity, freshness = recommender.item_parts()[:, cases.candidates]
        self._fixed = {"popularity": popularity, "freshness": freshness}
        for name in ("seen", "again", "last"):
            self._fixed[name] = self._changes(self._plain, HistoryTerms(0, **{name: 1}))
        self._by_vectors = dict(zip(decays, self._products(decays), strict=True))

    def at(self, decay: float) -> Floats:
        """Returns an array by case, candidate and part."""
        parts = {n: self._changes(r, HistoryTerms(decay)) for n, r in self._by_counts.items()}
        parts |= {"vectors": self._by_vectors[decay], **self._fixed}
        return np.stack([parts[name] for name in _PARTS], axis=2)

    def _changes(self, recommender: Recommender, terms: HistoryTerms) -> Floats:
        found, done = [], 0
        for _, read in recommender.read(self._cases.histories, terms):
            found.append(read.changes.amounts_at(self._cases.candidates[done:][: len(read.known)]))
            done += len(read.known)
        return np.vstack(found)

    def _products(self, decays: tuple[float, ...]) -> Floats:
        vectors, candidates = self._plain.vectors, self._cases.candidates
        queries = np.stack([self._queries(decay) for decay in decays], axis=2)
        distinct, places = np.unique(candidates.clip(0), return_inverse=True)
        rows, places = vectors.candidates(distinct), places.reshape(candidates.shape)
        blocks = (slice(at, at + _BLOCK_CASES) for at in range(0, len(places), _BLOCK_CASES))
        return np.moveaxis(np.vstack([rows[places[at]] @ queries[at] for at in blocks]), 2, 0)

    def _queries(self, decay: float) -> Floats:
        vectors, parts = (
            self._plain.vectors,
            self._plain.read(self._cases.histories, HistoryTerms(decay)),
        )
        queries = np.vstack([vectors.queries(some, read.weights) for some, read in parts])
        return unit_rows(queries) if vectors.is_cosine else queries.astype(np.float32)


def _fit(parts: Floats, cases: _Cases, first: Blend, start: Blend) -> tuple[float, Blend]:
    """Lifts the answers' ranks, made smooth, and returns the gain and the weights. Likelihood would
    spend the weights on the order of items that are never offered."""
    from scipy.optimize import minimize  # only a fit on sessions loads SciPy
    from scipy.special import expit

    count, width = cases.candidates.shape
    is_rival = (cases.candidates >= 0) & (np.arange(width) != cases.answers[:, None])
    leads = (parts - parts[np.arange(count), cases.answers][:, None]).reshape(-1, len(_PARTS))
    spread = leads[is_rival.ravel()].std(axis=0, dtype=np.float64) if is_rival.any() else 0
    spread = np.where(spread > 1e-3, spread, np.ones(len(_PARTS)))
    leads *= (_SHARPNESS / spread).astype(np.float32)
    prior, begun = (spread * [getattr(each, name) for name in _PARTS] for each in (first, start))

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        ahead = expit(leads @ weights.astype(np.float32)).reshape(count, width) * is_rival
        gains = 1 / (1 + ahead.sum(axis=1) / _HALF_GAIN_RANK)
        slopes = ahead * (1 - ahead) * (gains**2 / _HALF_GAIN_RANK)[:, None]
        drift = weights - prior
        value = _PULL / 2 * (drift @ drift) - gains.sum(dtype=np.float64)
        return float(value), slopes.ravel() @ leads + _PULL * drift

    bounds = [
        (least and least * by, None) for least, by in zip(_PARTS.values(), spread, strict=True)
    ]
    found = minimize(loss, begun, jac=True, bounds=bounds, options={"maxiter": _STEPS})
    learnt = dict(zip(_PARTS, np.round(found.x / spread, 3).tolist(), strict=True))
    return -found.fun, replace(start, **learnt)
