"""The sampler against distributions that are known exactly."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2

from sparkw2v.base.hashing import stream_seed
from sparkw2v.native import sweep_topics, topics
from sparkw2v.native.sweep_topics import MOST_ABREAST, Block, Partition, Turn
from sparkw2v.native.topics import OPENER, Counts, Documents, Prior, Priors
from sparkw2v.topics.model import customers_of, is_legal, no_counts
from sparkw2v.topics.words import link_terms
from tests import topic_oracle as oracle

DOCUMENTS = [[0, 0, 1], [0, 2]]
WORDS = 4  # one is never seen
STEMS = [np.array([0, 0, 1, 1], np.int32)]
TWO_LEVELS = [np.array([0, 1, 1, 2], np.int32), np.array([0, 0, 1], np.int32)]
SHARED = Prior(0.3, 0.8)
CASES = {
    "plain": ([], None, False),
    "shared topics": ([], SHARED, False),
    "shared words": ([], None, True),
    "both, sparse": ([], SHARED, True),
    "back-off": (STEMS, None, False),
    "everything": (TWO_LEVELS, SHARED, True),
}


class Chain:
    """One partition and one block, and so a sweep in one turn."""

    def __init__(self, rows, priors, terms, k, abreast=1):
        self.text = np.concatenate(rows).astype(np.int32), np.array([len(row) for row in rows])
        self.partition, empty = Partition(*self.text, terms, k), no_counts(terms, k)
        demand = terms.sum_by_term(np.bincount(self.text[0], minlength=terms.starts[1]))
        self.block, self.totals = Block(terms, np.minimum(demand, k), empty.cells), empty.totals
        self.priors, self.words, self.abreast = priors, range(terms.starts[1]), abreast

    def sweep(self, number):
        how = Turn(stream_seed(1, number), self.words, 128, not number, self.abreast)
        return self.partition.sample(self.block, self.totals, self.priors, how)


def visits(priors, terms, k, count):
    """Every third state, which is near enough to independent for Pearson's test."""
    chain, seen = Chain(DOCUMENTS, priors, terms, k), Counter()
    for number in range(count):
        chain.sweep(number)
        if number % 3 == 2:
            labels, tables = chain.partition.labels(), chain.totals[:, :, 1].sum(1).tolist()
            documents = int((labels >= OPENER).sum()), tables[-1]
            seen[tuple((labels % OPENER).tolist()), documents, tuple(tables[:-1])] += 1
    return seen


@pytest.fixture(params=["dense", "sparse"])
def records(request, monkeypatch):
    """Back-off always has sparse records."""
    monkeypatch.setattr(sweep_topics, "MOST_DENSE_TOPICS", 1000 * (request.param == "dense"))


def grouping(labels, *_):
    """Topics are exchangeable, and the chain swaps their names only slowly."""
    return tuple(map(labels.index, labels))


def fits(seen, exact, view):
    assert seen.keys() <= exact.keys()
    seen, exact = oracle.regrouped(seen, view), oracle.regrouped(exact, view)
    observed, expected = np.array([(seen[s], exact[s] * seen.total()) for s in exact]).T
    rare = expected < 5
    observed, expected = (np.append(v[~rare], v[rare].sum()) for v in (observed, expected))
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 5)).sum()
    return chi2.sf(statistic, len(expected) - 1) > 1e-4


VIEWS = (grouping, lambda _, documents, __: documents, lambda _, __, words: words)


@pytest.mark.parametrize("count", [18_000, pytest.param(300_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("case", CASES)
def test_visits_match_the_enumerated_posterior(case, count, monkeypatch):
    if "sparse" in case:
        monkeypatch.setattr(sweep_topics, "MOST_DENSE_TOPICS", 0)
    links, shared, shared_words = CASES[case]
    terms = link_terms(WORDS, links, shared_words)
    words = (Prior(0.6, 0.5), Prior(0.2, 0.3), Prior(0.4, 1.5))[: len(links) + 1]
    priors = Priors(Prior(0.5, 1.0), shared, words)
    seen, exact = visits(priors, terms, 3, count), oracle.posterior(DOCUMENTS, priors, terms, 3)
    assert [fits(seen, exact, view) for view in VIEWS] == [True] * 3
    # The test can tell this posterior from its neighbours.
    near = oracle.posterior(DOCUMENTS, priors._replace(documents=Prior(0.4, 1.0)), terms, 3)
    assert not all(fits(seen, near, view) for view in VIEWS)


def test_discount_zero_is_lda(isa, records):
    priors = Priors(Prior(0, 1.4), None, (Prior(0, 1.2),))
    seen = visits(priors, link_terms(WORDS, [], False), 2, 9000)
    exact = oracle.dirichlet_posterior(DOCUMENTS, 1.4 / 2, 1.2 / WORDS, WORDS, 2)
    labels = oracle.regrouped(seen, lambda labels, *_: (labels,))
    assert fits(labels, {(state,): chance for state, chance in exact.items()}, grouping)


@pytest.mark.parametrize("k", [20, 70, 150])
def test_a_lone_token_is_drawn_and_scored_by_its_weights(isa, records, k):
    """With more topics than a vector has lanes, and counts that other partitions have made."""
    random, terms = np.random.default_rng(k), link_terms(1, [], False)
    priors = Priors(Prior(0.5, 1), Prior(0.3, 2), (Prior(0.4, 3),))
    totals = np.zeros((2, k, 2), np.int64)
    totals[..., 0], totals[..., 1] = random.integers(5, 30, (2, k)), 1
    bases = totals[1, :, 0] - 0.3 + (2 + 0.3 * k) / k
    weights = bases / bases.sum() * (3 + 0.4) / (3 + totals[0, :, 0])
    seen = Counter()
    for number in range(3000):
        chain = Chain([[0]], priors, terms, k)
        chain.totals = totals.copy()
        likelihood, scored = chain.sweep(number + 1)
        seen[int(chain.partition.labels()[0] % OPENER),] += 1
    assert (np.exp(likelihood), scored) == (pytest.approx(weights.sum(), rel=1e-5), 1)
    assert fits(seen, {(t,): w for t, w in enumerate(weights / weights.sum())}, lambda t: t)


@pytest.mark.parametrize("links", [[], [np.arange(60, dtype=np.int32) // 7]])
@pytest.mark.parametrize("k", [2, 33, 64, 300])
def test_counts_stay_legal_and_follow_the_labels(isa, records, k, links):
    random = np.random.default_rng(k)
    lengths = 0, 1, 6000, *random.integers(0, 100, 40)
    rows, terms = [random.zipf(1.3, length) % 60 for length in lengths], link_terms(60, links, True)
    priors = Priors(Prior(0.5, 1), SHARED, (Prior(0.5, 1), Prior(0, 0.01))[: len(links) + 1])
    chain = Chain(rows, priors, terms, k, MOST_ABREAST)
    for number in range(6):
        chain.sweep(number)
        labels, counts = chain.partition.labels(), Counts(chain.block.cells(), chain.totals)
        expected = np.zeros((60, k), int)
        np.add.at(expected, (np.concatenate(rows), labels % OPENER), 1)
        np.testing.assert_array_equal(customers_of(counts.cells)[:60].toarray(), expected)
        assert is_legal(terms, counts)
        openers = labels[labels >= OPENER] - OPENER
        assert (np.bincount(openers, minlength=k) == counts.totals[-1, :, 0]).all()
    again = Partition(*chain.text, terms, k, labels)
    documents, _ = again.tally(priors.documents, 1)
    np.testing.assert_array_equal(again.labels(), labels)
    assert (tuple(documents[:, 0]), documents[:, 1].sum()) == (lengths, len(openers))


def test_a_document_too_long_for_a_dense_record_is_counted():
    terms, priors = link_terms(1, [], True), Priors(Prior(0.5, 1), SHARED, (Prior(0.5, 1),))
    chain = Chain([np.zeros(140_000, int)], priors, terms, 2)
    for number in range(2):
        chain.sweep(number)
    assert chain.partition.tally(priors.documents, 1)[0][0, 0] == 140_000
    assert is_legal(terms, Counts(chain.block.cells(), chain.totals))


def test_tokens_outside_the_words_are_refused():
    text, terms = (np.array([0, WORDS], np.int32), np.array([2])), link_terms(WORDS, STEMS, True)
    with pytest.raises(ValueError, match="do not fit"):
        Documents.of(*text, terms)
    with pytest.raises(ValueError, match="must be <"):
        Partition(*text, terms, 2)


def exact_singles(customers, discount):
    logs = np.array([-np.inf, 0.0])  # of S(n, 0), ..., S(n, n)
    for n in range(1, customers):
        before = np.append(-np.inf, logs)
        joined = logs + np.log(n - discount * np.arange(n + 1))
        logs = np.logaddexp(before, np.append(joined, -np.inf))
    return np.exp(before[1:] - logs[1:])


@pytest.mark.parametrize("discount", [0, 0.2, 0.5, 0.8])
def test_chances_of_sitting_alone(discount):
    def errors(customers):
        dishes = np.stack([np.full(customers, customers), np.arange(1, customers + 1)], 1)
        found, exact = topics.single_chances(discount, dishes), exact_singles(customers, discount)
        assert found[0] == 0 and found[-1] == 1
        return np.abs(found[1:] / exact[1:] - 1)

    assert errors(2).max() < 1e-6 and errors(topics.EXACT_CUSTOMERS).max() < 1e-6
    beyond = errors(4000)
    print(discount, beyond.max(), beyond[10:].max(), beyond[100:].max())
    assert beyond.max() < 0.25 and beyond[10:].max() < 0.04


def test_fresh_customers_follow_the_slope_of_the_stirling_numbers():
    """d log S / d a = -E[fresh] / (1 - a), which makes the discount's draw exact."""
    discount, step, dishes = 0.4, 1e-6, np.tile([30, 6], (20_000, 1))
    ratio = oracle.stirling(30, 6, discount + step) / oracle.stirling(30, 6, discount)
    mean = topics.count_fresh(discount, dishes, 1) / len(dishes)
    assert mean == pytest.approx(-np.log(ratio) / step * (1 - discount), rel=0.01)
