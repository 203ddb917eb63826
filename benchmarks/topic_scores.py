"""Held-out documents, and the scores that every topic model gets from its word chances alone."""

import gzip
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.topics.stop_words import ENGLISH_STOP_WORDS

RowIds = list[NDArray[np.int32]]
Chances = NDArray[Any]
"""p(word | topic), by word and topic."""

CORPORA = {
    "wiki": ("wiki/*.gz", 40, 0),
    "news": ("20newsgroups.tsv.gz", 20, 2),
    "topics": ("topics.tsv.gz", 10, 0),
}
"""The files, the documents for each test document, and the column of any label."""

_CONCENTRATIONS, _STEPS, _TOP_WORDS = (0.25, 0.5, 1, 2, 4, 8), 20, 10


@dataclass(frozen=True)
class Split:
    """Without stop words, and without words seen under five times in training."""

    words: int
    train: RowIds
    validation: RowIds
    test: RowIds
    labels: list[str]
    """Of the test documents, where the corpus has them."""

    @classmethod
    def of(cls, data: Path, corpus: str, every: int = 1) -> "Split":
        """Takes every nth document of a corpus."""
        pattern, period, label = CORPORA[corpus]
        files = sorted(data.glob(pattern))
        lines = [
            line for f in files for line in gzip.decompress(f.read_bytes()).decode().splitlines()
        ]
        lines = lines[corpus != "wiki" :: every]
        texts = [line.rpartition("\t")[2] for line in lines]
        train = [text for number, text in enumerate(texts) if number % period > 1]
        counts, stop = Counter(w for text in train for w in text.split()), ENGLISH_STOP_WORDS
        words = [word for word, count in counts.most_common() if count >= 5 and word not in stop]
        ids = {word: number for number, word in enumerate(words)}

        def encoded(texts: list[str]) -> RowIds:
            return [
                np.array([ids[w] for w in text.split() if w in ids], np.int32) for text in texts
            ]

        labels = [line.split("\t")[label] for line in lines[::period] if "\t" in line]
        rows = [row for row in encoded(train) if len(row)]
        return cls(len(words), rows, encoded(texts[1::period]), encoded(texts[::period]), labels)

    def concentration(self, chances: Chances) -> float:
        """Of the documents' prior: the one that suits this model best on the validation set."""
        return min(_CONCENTRATIONS, key=lambda c: perplexity(chances, self.validation, c))

    def coherence(self, chances: Chances) -> float:
        """The mean NPMI of pairs of each topic's ten best words, over the training documents."""
        present, values = (_bags(self.train, self.words) > 0).astype(float).tocsc(), []
        for best in np.argsort(-chances, axis=0)[:_TOP_WORDS].T:
            both = (present[:, best].T @ present[:, best]).toarray() / len(self.train)
            values += [
                np.log(both[i, j] / both[i, i] / both[j, j]) / -np.log(both[i, j])
                if both[i, j]
                else -1
                for i, j in combinations(range(_TOP_WORDS), 2)
            ]
        return float(np.mean(values))

    def agreement(self, chances: Chances, concentration: float) -> float:
        """Normalised mutual information between a test document's label and its largest topic."""
        topics = mixtures(chances, self.test, concentration).argmax(1)
        labels = np.unique(self.labels, return_inverse=True)[1]
        a, b, both = map(_entropy, (labels, topics, labels * chances.shape[1] + topics))
        return 2 * (a + b - both) / (a + b)


def perplexity(chances: Chances, rows: RowIds, concentration: float) -> float:
    """Document completion: tokens in even places give the mixture that predicts the others."""
    found = mixtures(chances, [row[::2] for row in rows], concentration)
    words, owners = _flat([row[1::2] for row in rows])
    return float(np.exp(-np.log((found[owners] * chances[words]).sum(1, dtype=float)).mean()))


def mixtures(chances: Chances, rows: RowIds, concentration: float) -> Chances:
    """By CVB0 under a Dirichlet prior, whose mean is fitted to these same tokens."""
    words, owners = _flat(rows)
    members = np.ones(len(words), np.float32), (owners, np.arange(len(words)))
    by_document, likelihoods = csr_array(members, (len(rows), len(words))), chances[words]
    shares = likelihoods / likelihoods.sum(1, keepdims=True)
    for _ in range(_STEPS):
        counts = by_document @ shares
        prior = concentration * (counts.sum(0) + 1) / (len(words) + counts.shape[1])
        shares = likelihoods * (np.maximum(counts[owners] - shares, 0) + prior)
        shares /= shares.sum(1, keepdims=True)
    return (counts + prior) / (counts + prior).sum(1, keepdims=True)  # type: ignore[no-any-return]


def _flat(rows: RowIds) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    return np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))


def _bags(rows: RowIds, words: int) -> csr_array:
    tokens, owners = _flat(rows)
    return csr_array((np.ones(len(tokens)), (owners, tokens)), (len(rows), words))


def _entropy(values: NDArray[np.int64]) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-(shares * np.log(shares)).sum())
