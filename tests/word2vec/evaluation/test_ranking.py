from dataclasses import astuple
from itertools import groupby
from math import log2
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkw2v import evaluate_recommendations
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.word2vec.evaluation import cases, ranking
from sparkw2v.word2vec.evaluation.comparison import best_sellers
from sparkw2v.word2vec.model import Embedding
from tests import shops

WORDS = [7, 3, 9, 1, 4, 8, 2, 5]
_random = np.random.default_rng(0)
COUNTS = _random.integers(1, 4, 8)
INPUTS = _random.normal(size=(8, 3)).astype(np.float32)
INPUTS[0] = 0
OUTPUTS = _random.integers(-1, 2, (8, 3)).astype(np.float32) * np.float32([1, 0, 1])  # with ties
UNIT = INPUTS / np.maximum(np.linalg.norm(INPUTS, axis=1, keepdims=True), 1e-9)


def naive(offers, answers, top, items=None):
    """The measures of a `Ranking`, in its order, from each case's offers and set of answers."""
    gains = []
    for offered, wanted in zip(offers, answers, strict=True):
        ranks = [rank for rank, item in enumerate(offered) if item in wanted]
        ideal = sum(1 / log2(rank + 2) for rank in range(min(len(wanted), top)))
        ndcg = sum(1 / log2(rank + 2) for rank in ranks) / ideal
        mrr = 1 / (ranks[0] + 1) if ranks else 0
        gains.append((bool(ranks), mrr, ndcg, len(ranks) / top, len(ranks) / len(wanted)))
    coverage = len({item for offered in offers for item in offered}) / (items or len(WORDS))
    return pytest.approx((*np.mean(gains, axis=0), coverage, len(offers)))


@given(
    sessions=st.lists(st.none() | st.lists(st.none() | st.integers(0, 10), max_size=5)),
    top=st.integers(1, 9),
    score=st.sampled_from(["cosine", "output"]),
    word=st.sampled_from([int, str]),
    token=st.sampled_from([pa.int32(), pa.string()]),
)
def test_scores_are_those_of_sorting_every_item(sessions, top, score, word, token):
    sessions = [[9, 1], *sessions, [3, 4, 4]]
    runs = ([k for k, _ in groupby(i for i in row or [] if i is not None)] for row in sessions)
    steps = [run[-2:] for run in runs if len(run) > 1]
    table = UNIT @ UNIT.T if score == "cosine" else INPUTS @ OUTPUTS.T
    by_query = {q: dict(zip(WORDS, row, strict=True)) for q, row in zip(WORDS, table, strict=True)}

    vocabulary = Vocabulary(pa.array(map(word, WORDS)), COUNTS)
    model = Embedding(vocabulary, INPUTS, negative_weights=OUTPUTS)
    rows = pa.array(sessions).cast(pa.list_(token))
    rankers = {
        "model": ranking.by_neighbours(model, score),
        "popularity": ranking.by_model(best_sellers(vocabulary, COUNTS)),
    }
    with patch.object(ranking, "MOST_MATCHES", 24):
        found = ranking.rankings(
            rankers, map(cases.last_items, [rows[:0], rows[:1], rows[1:]]), top
        )

    assert found["model"].known == sum({*step} <= {*WORDS} for step in steps)
    popular = dict(zip(WORDS, COUNTS, strict=True))
    for name, scores_after in (("model", by_query.get), ("popularity", lambda *_: popular)):
        scores = [(query, scores_after(query, {})) for query, _ in steps]
        offers = [[w for w in sorted(s, key=lambda w: -s[w]) if w != q][:top] for q, s in scores]
        assert astuple(found[name])[:-1] == naive(offers, [{b} for _, b in steps], top)


EVENTS = shops.events(shops.visits(3000, returning=0.3), users=200)
SPLIT = EVENTS["time"].quantile(0.8)
EARLIER, LATER = EVENTS[EVENTS["time"] < SPLIT], EVENTS[EVENTS["time"] >= SPLIT]


@pytest.fixture(scope="module")
def model():
    return shops.train(EARLIER)


def offers_of(model, histories, top, **options):
    return [[item for item, _ in model.recommend(each, top, **options)] for each in histories]


@pytest.mark.parametrize("repeats", [None, True])
def test_by_date_each_returning_user_is_offered_what_recommend_would(model, repeats):
    stranger = pd.DataFrame({"user": ["new"], "item": ["s0-0"], "time": [int(SPLIT) + 1]})
    later = pd.concat([LATER, stranger])
    table = evaluate_recommendations(model, EARLIER, later, 7, repeats=repeats)
    old, new = (each.groupby("user")["item"].agg(list) for each in (EARLIER, LATER))
    answers = [set(new[user]) - set([] if repeats else old[user]) for user in new.index]
    offers = offers_of(model, old[new.index], 7, repeats=bool(repeats), decay=1)
    assert tuple(table.loc["model"]) == naive(offers, answers, 7, len(model))

    ends = EARLIER.groupby(["user", (EARLIER["time"].diff() > 1800).cumsum()])["time"]
    recent = EARLIER[ends.transform("max") >= EARLIER["time"].max() - 14 * shops.DAY]
    sales = recent["item"].value_counts()
    ranked = sorted(model.words, key=lambda item: -sales.get(item, 0))
    offers = [[i for i in ranked if repeats or i not in old[user]][:7] for user in new.index]
    assert tuple(table.loc["best_sellers"]) == naive(offers, answers, 7, len(model))


def test_every_prefix_is_a_case(model):
    rows = [
        *shops.visits(100, seed=3, returning=0.5),
        ["s0-0", "unknown", "s0-1", "s0-1"],
        ["s1-1"],
    ]
    table = evaluate_recommendations(model, shops.visits(3000), rows, 5)
    asked = [(row[:at], {row[at]}) for row in rows for at in range(1, len(row))]
    offers = offers_of(model, (history for history, _ in asked), 5)
    assert tuple(table.loc["model"]) == naive(offers, [a for _, a in asked], 5, len(model))
    assert table["mrr"]["counts"] > 10 * table["mrr"]["best_sellers"]


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        ((EARLIER, LATER.assign(user="other")), {}, "no user of the earlier events has a new item"),
        (([["a", "b"]], [["a", "b"]]), {"protocol": "date"}, "takes two tables of events"),
        (([["a", "b"]], [["a"]]), {}, "nothing to predict"),
        ((EARLIER, LATER), {"protocol": "leave-one-out"}, "protocol must be one of"),
        ((EARLIER, LATER), {"user": "u"}, "there is no input option 'user'"),
        ((LATER, EARLIER), {}, "the later events do not end after the earlier ones"),
        ((EARLIER, LATER), {"count": 0}, "count must be"),
        ((EARLIER, LATER[:0]), {}, "nothing to predict"),
    ],
)
def test_mistakes(model, data, options, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate_recommendations(model, *data, **options)
