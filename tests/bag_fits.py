"""Small corpora for subwords, features and documents, with a planted answer for each."""

import numpy as np
import pyarrow as pa

from sparkw2v.corpus.chunks import annotated
from sparkw2v.word2vec.features import FeatureTable
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.settings import DocumentSettings
from tests.helpers import SMALL, fit_here

STEMS = ["žába", "kočka", "ryba", "strom", "voda", "kámen", "oheň", "vítr", "slunce", "měsíc"]
ENDINGS = [first + second for first in "klmnp" for second in "aeiou"]


def word(number):
    """Words of one topic share a stem. Those from 200 on are in no corpus."""
    return STEMS[number % 10] + ENDINGS[number // 10]


def topic_of(token):
    return next(number for number, stem in enumerate(STEMS) if token.startswith(stem))


ROWS = [[word(token) for token in row] for row in SMALL.rows[:1500].tolist()]
TOPICS = np.array([np.bincount(row % 10).argmax() for row in SMALL.rows[:1500]])
USERS = [f"user{topic}-{number % 3}" for number, topic in enumerate(TOPICS)]
CATALOGUE = pa.table(
    {
        "item": [word(number) for number in range(220)],
        "shelf": [number % 10 for number in range(220)],
        "about": [f"thing size{number // 10 % 3}" for number in range(220)],
    }
)
FEATURES = FeatureTable.of(CATALOGUE)


def fit_with_features(rows=ROWS, table=FEATURES, initial=None, **params):
    return fit_here(rows, given=FitInputs(initial, features=table), **params)


def documents(rows=ROWS, tags=None):
    lists = pa.array(rows, pa.list_(pa.string()))
    return lists if tags is None else annotated(lists, {"tag": pa.array(tags[: len(rows)])})


def fit_documents(rows=ROWS, tags=None, **params):
    return fit_here(documents(rows, tags), kind=DocumentSettings, **{"sample": 0, **params})


def share_of_own_topic(vectors, queries, topics):
    found = vectors.most_similar_to_each(queries, 5)
    return np.mean(
        [topic_of(w) == own for near, own in zip(found, topics, strict=True) for w, _ in near]
    )
