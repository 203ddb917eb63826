"""A topic model's counts, and the word probabilities and mixtures that follow."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.segments import ranks_within
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.topics import Counts, Documents, Prior, Priors, Terms, Totals, infer
from sparkw2v.redaction import params_without_secrets
from sparkw2v.topics.words import narrow_terms

Chances = NDArray[np.float64]
_BLOCK_VALUES = 1 << 21


def list_cells(cells: csr_array) -> tuple[NDArray[np.int32], NDArray[np.uint16], NDArray[np.int64]]:
    """Returns each cell's row, topic and value."""
    rows = np.repeat(np.arange(cells.shape[0], dtype=np.int32), np.diff(cells.indptr))
    return rows, cells.indices.astype(np.uint16), cells.data


def customers_of(cells: csr_array) -> csr_array:
    """Unpacks the number of customers in each cell."""
    return _with_values(cells, cells.data >> 32)


def tables_of(cells: csr_array) -> csr_array:
    """Unpacks the number of tables in each cell."""
    return _with_values(cells, cells.data & 0xFFFFFFFF)


def no_counts(terms: Terms, topics: int) -> Counts:
    """Returns the counts of a model that has seen no token."""
    cells = csr_array((len(terms), topics), dtype=np.int64)
    return Counts(cells, np.zeros((len(terms.levels) + 1, topics, 2), np.int64))


def with_totals(terms: Terms, cells: csr_array, shared: Totals) -> Counts:
    """Returns the cells as `Counts`, with each level's totals added up from them."""
    totals = np.zeros((len(terms.levels) + 1, *shared.shape), np.int64)
    for level, (start, stop) in enumerate(zip(terms.starts, terms.starts[1:], strict=False)):
        span = slice(cells.indptr[start], cells.indptr[stop])
        topics, values = cells.indices[span], cells.data[span]
        totals[level, :, 0] = np.bincount(topics, values >> 32, len(shared))
        totals[level, :, 1] = np.bincount(topics, values & 0xFFFFFFFF, len(shared))
    totals[-1] = shared
    return Counts(cells, totals)


def is_legal(terms: Terms, counts: Counts) -> bool:
    """Says whether some seating of customers at tables could give these counts."""
    customers, tables = customers_of(counts.cells), tables_of(counts.cells)
    in_base, at_base = counts.totals[-1].T
    return bool(
        ((tables.data >= 1) & (tables.data <= customers.data)).all()
        and ((at_base >= np.sign(in_base)) & (at_base >= 0) & (at_base <= in_base)).all()
        and (with_totals(terms, counts.cells, counts.totals[-1]).totals == counts.totals).all()
        and not any(  # a table at one level is a customer at the next
            (
                _sum_by_parent(tables[level], terms.parents[level] - above.start)
                != customers[above]
            ).nnz
            for level, above in pairwise(terms.levels)
        )
    )


def _sum_by_parent(cells: csr_array, parents: NDArray[np.int32]) -> csr_array:
    members = (np.ones(len(parents), np.int64), (parents, np.arange(len(parents))))
    return (csr_array(members) @ cells).sorted_indices()


def _with_values(cells: csr_array, values: NDArray[np.int64]) -> csr_array:
    return csr_array((values, cells.indices, cells.indptr), cells.shape)


@dataclass(frozen=True)
class Topics:
    """A trained topic model: its words, counts and priors, and the record of its fit."""

    vocabulary: Vocabulary
    terms: Terms
    counts: Counts
    priors: Priors
    params: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    phrases: Phrasing | None = None
    """How the text was read, if its phrases were joined."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", params_without_secrets(self.params))

    @property
    def k(self) -> int:
        return int(self.counts.cells.shape[1])

    @property
    def spelling(self) -> Phrasing | None:
        """What folds and joins new text as the model's own was, unless that was read as it is."""
        is_text = self.vocabulary.is_text
        return self.phrases or (Phrasing.of_folding(self.training) if is_text else None)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of tokens in each topic."""
        return self.counts.totals[0, :, 0] // self.counts.samples

    def chances(self, rows: NDArray[Any], level: int = 0) -> Chances:
        """Returns p(word | topic), by word and topic."""
        if level == len(self.priors.words):
            return np.ones((len(rows), 1))
        (discount, strength), cells = self._scaled.words[level], self.counts.cells[rows]
        customers, tables = self.counts.totals[level].T
        base = self.chances(self.terms.parents[rows], level + 1) * self._shares[rows, None]
        joining = (customers_of(cells) - discount * tables_of(cells)).toarray()
        return np.asarray(
            (joining + (strength + discount * tables) * base) / (strength + customers)
        )

    def best_words(self, count: int) -> tuple[NDArray[np.int64], Chances]:
        """Returns each topic's likeliest words, best first, and their chances."""
        if len(self.priors.words) == 1:
            return self._best_of_cells(min(count, len(self.vocabulary)))
        rows, chances = np.empty((self.k, 0), np.int64), np.empty((self.k, 0))
        for block in self._blocks(len(self.vocabulary)):
            added = np.arange(len(self.vocabulary))[block]
            rows = np.hstack([rows, np.broadcast_to(added, (self.k, len(added)))])
            chances = np.hstack([chances, self.chances(added).T])
            best = np.argpartition(-chances, min(count, rows.shape[1]) - 1)[:, :count]
            rows, chances = np.take_along_axis(rows, best, 1), np.take_along_axis(chances, best, 1)
        order = np.lexsort((rows, -chances))
        return np.take_along_axis(rows, order, 1), np.take_along_axis(chances, order, 1)

    def describe(self, count: int) -> tuple[list[list[Any]], list[list[float]]]:
        """Returns `best_words` as lists, with the words themselves in place of their rows."""
        rows, chances = self.best_words(count)
        return [self.vocabulary.words.take(best).to_pylist() for best in rows], chances.tolist()

    def mixtures(
        self, ids: NDArray[np.int32], lengths: NDArray[np.int64], sweeps: int, seed: int
    ) -> Chances:
        """Infers each document's topics, from its own tokens and the seed alone.

        Ids of -1 are skipped.
        """
        ids, lengths = _chosen(ids, lengths, ids >= 0)
        marks = mix_bits(ids.astype(np.uint64) << np.uint64(32) | ranks_within(lengths).view("u8"))
        streams = np.full(len(lengths), stream_seed(seed), np.uint64)
        np.add.at(streams, _owners(lengths), marks)
        needed, terms, tokens = narrow_terms(self.terms, ids)
        counts = Counts(self.counts.cells[needed], self.counts.totals)
        documents = Documents.of(tokens, lengths, terms)
        return infer(terms, counts, self._scaled, documents, sweeps, streams)

    def completion(
        self, ids: NDArray[np.int32], lengths: NDArray[np.int64], sweeps: int, seed: int
    ) -> tuple[float, int]:
        """Returns the log-likelihood of the known tokens, and their number.

        Those in odd places are predicted from those in even places, and the reverse.
        """
        ids, lengths = _chosen(ids, lengths, ids >= 0)
        odd, total = ranks_within(lengths) % 2 == 1, 0.0
        for hidden in (odd, ~odd):
            mixtures = self.mixtures(*_chosen(ids, lengths, ~hidden), sweeps, seed)
            words, owners = ids[hidden], _owners(lengths)[hidden]
            for block in self._blocks(len(words)):
                joint = self.chances(words[block]) * mixtures[owners[block]]
                total += float(np.log(joint.sum(1)).sum())
        return total, len(ids)

    def _best_of_cells(self, count: int) -> tuple[NDArray[np.int64], Chances]:
        """Without back-off, a best word is in the topic's cells, or else is among the commonest."""
        (discount, strength), cells = self._scaled.words[0], self.counts.cells
        joining = (customers_of(cells) - discount * tables_of(cells)).tocsc()
        commonest = np.argsort(-self._shares, kind="stable")[:count]
        best, chances = np.empty((self.k, count), np.int64), np.empty((self.k, count))
        for topic, (customers, tables) in enumerate(self.counts.totals[0]):
            own = slice(*joining.indptr[topic : topic + 2])
            rows, first = np.unique(np.append(joining.indices[own], commonest), return_index=True)
            weights = np.append(joining.data[own], np.zeros(count))[first]
            found = (weights + (strength + discount * tables) * self._shares[rows]) / (
                strength + customers
            )
            order = np.argsort(-found, kind="stable")[:count]
            best[topic], chances[topic] = rows[order], found[order]
        return best, chances

    @cached_property
    def _scaled(self) -> Priors:
        """The priors with larger strengths, so that summed samples act as their mean does."""

        def scaled(prior: Prior) -> Prior:
            return Prior(prior.discount, prior.strength * self.counts.samples)

        documents, shared, words = self.priors
        return Priors(documents, shared and scaled(shared), tuple(map(scaled, words)))

    @cached_property
    def _shares(self) -> Chances:
        """Each term's part of its parent."""
        tables = tables_of(self.counts.cells).sum(1) * self.terms.shared
        parents = self.terms.parents
        return np.asarray(
            (tables + 1) / (np.bincount(parents, tables)[parents] + self.terms.siblings)
        )

    def _blocks(self, rows: int) -> list[slice]:
        step = _BLOCK_VALUES // self.k
        return [slice(start, start + step) for start in range(0, rows, step)]


def _owners(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(lengths)), lengths)


def _chosen(
    ids: NDArray[np.int32], lengths: NDArray[np.int64], kept: NDArray[np.bool_]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    return ids[kept], np.bincount(_owners(lengths)[kept], minlength=len(lengths))
