from unittest.mock import patch

import numpy as np
import pyarrow as pa

from sparkw2v.backends.local import LocalBackend
from sparkw2v.corpus.local import SpooledCorpus
from sparkw2v.topics.settings import TopicSettings

K, WORDS_EACH = 5, 30


def planted(documents, seed):
    """Each document mixes two topics. The word t3w7 is the eighth likeliest of topic 3."""
    random, ranks = np.random.default_rng(seed), 1 / np.arange(1, WORDS_EACH + 1)
    rows = []
    for number in range(documents):
        topics = random.choice([number % K, random.integers(K)], 40, p=[0.8, 0.2])
        words = random.choice(WORDS_EACH, 40, p=ranks / ranks.sum())
        rows.append([f"t{topic}w{word}" for topic, word in zip(topics, words, strict=True)])
    return rows


ROWS, HELD_OUT = planted(400, 1), planted(100, 2)


class Machines(LocalBackend):
    """Samplers that are threads, but pass blocks to each other as those on a cluster do."""

    def __init__(self, machines, cores):
        super().__init__(cores)
        self._machines = machines

    def topic_workers(self):
        return self._machines, self.cores


def fit_topics(rows=ROWS, lists=None, watcher=None, threads=2, machines=1, memory=2**32, **params):
    settings = TopicSettings.from_params({"k": K, "maxIter": 12, "minCount": 1, **params})
    splits = [[pa.array(rows[at : at + 150])] for at in range(0, len(rows), 150)]
    corpus = SpooledCorpus(splits, threads)
    with patch("sparkw2v.backends.local.machine_bytes", lambda: memory):
        return Machines(machines, threads).train_topics(settings, corpus, lists, watcher=watcher)


def encoded(model, rows):
    ids = model.vocabulary.rows_of([word for row in rows for word in row])
    return ids, np.array([len(row) for row in rows])


def planted_topics(model):
    """For each topic, the planted ones that its ten best words come from."""
    return [{int(word[1]) for word in words} for words in model.describe(10)[0]]


def assert_same_topics(model, other):
    assert model.vocabulary.words.equals(other.vocabulary.words)
    assert (model.counts.cells != other.counts.cells).nnz == 0
    np.testing.assert_array_equal(model.counts.totals, other.counts.totals)
    np.testing.assert_array_equal(model.terms.parents, other.terms.parents)
    assert (model.priors, model.counts.samples) == (other.priors, other.counts.samples)
    assert model.training["examples"] == other.training["examples"]
