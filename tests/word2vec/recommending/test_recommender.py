from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkw2v import Vectors, evaluate_recommendations
from sparkw2v.corpus.tallies import Entries
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native import histories as native_histories
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.storage.parts import ArrayBlocks
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import Boost, Overrides, Recommender
from sparkw2v.word2vec.recommending.score import Blend, LearntScore, count_repeats, plain_blend
from sparkw2v.word2vec.recommending.transitions import Transitions, pair_keys
from sparkw2v.word2vec.search import neighbours
from sparkw2v.word2vec.search.filters import Filter
from tests import shops
from tests.helpers import SMALL_ROWS, fit_here

_random = np.random.default_rng(0)
INPUTS, OUTPUTS, SMOOTHED = _random.normal(size=(3, 20, 5)).astype(np.float32)
COUNTS = _random.integers(1, 100, 20)
MODEL = Embedding(Vocabulary(pa.array(range(20)), COUNTS), INPUTS, negative_weights=OUTPUTS)
AFTER, BEFORE = _random.integers(1, 9, (2, 20, 20)) * (_random.random((20, 20)) < 0.3)
POPULARITY = _random.random(20).astype(np.float32) * COUNTS.astype(np.float32)
_keys = pair_keys(*np.nonzero(AFTER))
_pairs = Entries(np.append(_keys, _keys + 1), np.append(AFTER[AFTER > 0], BEFORE[AFTER > 0]) * 1.0)
TRANSITIONS = Transitions.of(_pairs.summed(), POPULARITY, COUNTS.astype(np.float32))
BLEND = Blend(3.0, 1.5, -0.5, 0.3, 0.7, seen=-0.4, again=0.9, last=0.6, decay=0.6)
ITEMS = st.lists(st.integers(-1, 19), max_size=14)


def bags(lists):
    return Bags.of(np.array([n for row in lists for n in row], np.int32), list(map(len, lists)))


def unit(matrix):
    return matrix / np.linalg.norm(matrix, axis=-1, keepdims=True)


def naive(model, history, repeats, decay):
    """Scores every item, as docs/recommendations.md says."""
    blend, history = model.score.blend, [item for item in history if item >= 0]
    if not history:
        return np.log1p(POPULARITY)
    weights = (blend.decay if decay is None else decay) ** np.arange(len(history))[::-1]
    weights = weights * (weights >= 0.01) / weights[weights >= 0.01].sum()
    if model.score.smoothed_vectors is not None:
        of_vectors = SMOOTHED @ (weights @ unit(INPUTS)[history])
    elif model.negative_weights is not None:
        of_vectors = weights @ (INPUTS @ OUTPUTS.T + OUTPUTS @ INPUTS.T)[history] / 2
    else:
        of_vectors = unit(INPUTS) @ unit(weights @ unit(INPUTS)[history])
    scores = blend.vectors * of_vectors + blend.popularity * np.log1p(POPULARITY)
    scores += weights @ (blend.after * np.log1p(AFTER) + blend.before * np.log1p(BEFORE))[history]
    scores += blend.freshness * np.log(POPULARITY / COUNTS)
    for item in set(history):
        scores[item] += blend.again * np.log(history.count(item)) + (0 if repeats else blend.seen)
        if repeats is False or (repeats is None and not blend.offers_seen):
            scores[item] = -np.inf
    scores[history[-1]] += blend.last if repeats or blend.offers_last else -np.inf
    return scores


@given(
    rows=st.lists(st.tuples(ITEMS, ITEMS), max_size=9),
    among=st.none() | st.sets(st.integers(0, 19)),
    count=st.integers(1, 25),
    repeats=st.none() | st.booleans(),
    decay=st.sampled_from([None, 0.0, 1.0]),
    boosted=st.sets(st.integers(0, 19), max_size=3),
    offers=st.tuples(st.booleans(), st.booleans()),
    outputs=st.sampled_from([None, OUTPUTS, ArrayBlocks(OUTPUTS, 7)]),
    smoothed=st.sampled_from([None, SMOOTHED, ArrayBlocks(SMOOTHED, 6)]),
)
def test_recommendations_are_those_of_scoring_every_item(
    rows, among, count, repeats, decay, boosted, offers, outputs, smoothed
):
    blend = replace(BLEND, offers_seen=offers[0], offers_last=offers[1])
    score = LearntScore(blend, TRANSITIONS.weighted(blend.after, blend.before), smoothed)
    model = replace(MODEL, negative_weights=outputs, score=score)
    candidates = None if among is None else Filter(np.array(sorted(among), np.int32))
    histories, excluded = (bags([row[at] for row in rows]) for at in (0, 1))
    boost = Boost.of(np.array(list(boosted), np.int32), [2.5] * len(boosted))
    with (
        patch.multiple(neighbours, _TILE_QUERIES=4, _TILE_SCORES=48, _CODED_QUERIES=5),
        patch.object(native_histories, "_MOST_CHANGES", 50),
    ):
        asked = histories, count, candidates, excluded, Overrides(repeats, decay, boost)
        found, scores = Recommender.of(model).best(*asked)
    for items, values, (history, banned) in zip(found, scores, rows, strict=True):
        every = naive(model, history, repeats, decay) + 2.5 * np.isin(range(20), list(boosted))
        offered = set(range(20) if among is None else among) - set(banned)
        best = sorted((i for i in offered if every[i] > -np.inf), key=lambda i: -every[i])[:count]
        assert items[items >= 0].tolist() == best
        assert values[items >= 0] == pytest.approx(every[best], abs=1e-4)


def test_a_model_with_a_tree_alone_recommends_as_well_as_one_with_outputs(recwarn):
    rows, later = shops.visits(4000), shops.visits(500, seed=1)
    models = (Vectors(fit_here(rows, maxIter=10, **own)) for own in ({}, {"negative": 5}))
    tree, outputs = (evaluate_recommendations(m, rows, later)["hit_rate"]["model"] for m in models)
    assert tree > 0.95 * outputs > 0.5 and not recwarn


def test_one_repeat_in_thousands_hardly_moves_the_score_of_a_model_that_learnt_none():
    seen = [plain_blend(True, repeats, 24_000).seen for repeats in range(3000)]
    assert seen == sorted(seen) and seen[1] < -10 and seen[-1] > 2
    assert np.diff(seen[1:]).max() < 3


@pytest.mark.parametrize("history", [[], [77, None]])
def test_a_history_with_no_known_item_gets_the_most_popular(history):
    popular = np.argsort(-COUNTS, kind="stable").tolist()
    offered = Vectors(MODEL).recommend(history, 3, exclude=popular[:1])
    assert [item for item, _ in offered] == popular[1:4]


def test_repeats_are_counted_within_rows_and_not_in_runs():
    assert count_repeats(bags([[1, 1, 2, 1], [2, 3], [], [4, 5, 6, 4]])) == (2, 4)


@pytest.mark.parametrize("returning", [False, True])
def test_earlier_items_come_again_only_where_users_come_back_to_them(returning):
    rows = [list(dict.fromkeys(row))[:4] for row in SMALL_ROWS]
    vectors = Vectors(fit_here([row + row[:returning] for row in rows], negative=5, maxIter=3))
    offers = [dict(vectors.recommend(row, 5)) for row in rows[:200] if len(row) == 4]
    again = np.mean(
        [
            row[0] in offer
            for row, offer in zip((r for r in rows if len(r) == 4), offers, strict=False)
        ]
    )
    assert again > 0.7 if returning else again == 0


def test_looking_only_after_a_token_teaches_which_way_things_go():
    rows = [[str(n) for n in range(start, start + 4)] for start in list(range(30)) * 40]
    params = {"negative": 5, "windowSize": 1, "maxIter": 10, "windowSide": "after"}
    vectors = Vectors(fit_here(rows, **params))
    assert all(
        vectors.most_similar(str(n), 1, score="output")[0][0] == str(n + 1) for n in range(30)
    )


def test_a_loaded_model_recommends_alike_even_after_its_folder_is_replaced(tmp_path):
    model, folder = fit_here(SMALL_ROWS, negative=5), ArrowFolder(tmp_path / "model")
    model_folder.save(model, folder)
    expected = Vectors(model).recommend(["w3", "unknown", "w1"], exclude=["w0", "unknown"])
    assert len(expected) == 10 and "w0" not in dict(expected)
    loaded, first_words, late = (Vectors.load(folder.path, limit=n) for n in (None, 30, None))
    assert loaded.recommend(iter(["w3", "w1"]), exclude={"w0"}) == expected
    assert dict(first_words.recommend(["w1"])) == pytest.approx(
        dict(loaded.recommend(["w1"], among=first_words))
    )
    model_folder.save(fit_here(SMALL_ROWS, negative=5, seed=2), folder)
    assert late.recommend(["w3", "w1"], exclude=["w0"]) == expected


@pytest.mark.parametrize(
    ("arguments", "error", "complaint"),
    [
        ((3,), InputError, "the history must be a list"),
        (("abc",), InputError, "the history must be a list"),
        (([77, "3"],), InputError, "holds '3', but the model's words are integers"),
        (([1], 0), InputError, "at least 1"),
        (([1], 3, [77]), InputError, "none of the candidates"),
        (([1], 3, None, 2), InputError, "the exclusions must be a list"),
        (
            ([1], 3, None, [2, None, "3"]),
            InputError,
            "hold '3', but the model's words are integers",
        ),
        ((None,), InputError, "a list of words, not None"),
    ],
)
def test_mistakes(arguments, error, complaint):
    with pytest.raises(error, match=complaint):
        Vectors(MODEL).recommend(*arguments)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"repeats": "no"}, "repeats must be True, False or None"),
        ({"decay": 1.5}, "decay must be a number from 0 to 1"),
        ({"decay": float("nan")}, "decay must be"),
        ({"boost": [3]}, "boost must map items to numbers"),
        ({"boost": {3: float("nan")}}, "boost must give each item a number"),
        ({"boost": {3: "1"}}, "boost must give each item a number"),
        ({"boost": {"3": 1}}, "hold '3', but the model's words are integers"),
    ],
)
def test_mistaken_overrides(options, complaint):
    with pytest.raises(InputError, match=complaint):
        Vectors(MODEL).recommend([1], **options)
