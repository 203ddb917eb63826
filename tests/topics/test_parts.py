import numpy as np
import pytest
from scipy.sparse import csr_array

from sparkw2v.errors import InputError
from sparkw2v.native.topics import Prior, count_fresh
from sparkw2v.topics.blocks import deal_terms
from sparkw2v.topics.model import is_legal, with_totals
from sparkw2v.topics.priors import Seating, resample_prior
from sparkw2v.topics.words import backoff_links, check_backoff, link_terms


def cells(*rows):
    return csr_array(np.array([[(n << 32) + t for n, t in row] for row in rows]))


@pytest.mark.parametrize(
    ("parent", "word", "shared", "legal"),
    [
        ((4, 3), (4, 2), (2, 1), True),
        ((5, 3), (4, 2), (2, 1), False),
        ((4, 0), (4, 2), (2, 1), False),
        ((4, 3), (1, 2), (2, 1), False),
        ((4, 3), (4, 2), (2, 0), False),
        ((4, 3), (4, 2), (0, 1), False),
        ((4, 3), (4, 2), (-1, -1), False),
    ],
)
def test_counts_that_no_seating_gives_are_told_apart(parent, word, shared, legal):
    terms = link_terms(2, [np.array([0, 0], np.int32)], True)
    counts = cells([(2, 1), (3, 2)], [(0, 0), word], [(1, 1), parent])
    assert is_legal(terms, with_totals(terms, counts, np.array([(0, 0), shared]))) == legal


def seated(prior, customers, dishes, random):
    """A Chinese restaurant over equally likely dishes, as (customers, tables) for each."""
    sizes = []
    for n in range(customers):
        weights = [size - prior.discount for size in sizes]
        weights.append(prior.strength + prior.discount * len(sizes))
        table = np.searchsorted(np.cumsum(weights), random.random() * (prior.strength + n))
        sizes[table : table + 1] = [sum(sizes[table : table + 1]) + 1]
    served = random.integers(dishes, size=len(sizes))
    return np.stack([np.bincount(served, sizes, dishes), np.bincount(served, None, dishes)], 1)


@pytest.mark.parametrize("truth", [Prior(0.2, 5.0), Prior(0.7, 1.5)])
def test_priors_find_those_that_made_the_data(truth):
    random = np.random.default_rng(1)
    restaurants = np.array([seated(truth, 100, 30, random) for _ in range(300)], np.int64)
    dishes, prior, drawn = restaurants[restaurants[..., 0] > 0], Prior(0.5, 1.0), []
    for step in range(60):
        seating = Seating.of(restaurants.sum(1), count_fresh(prior.discount, dishes, step << 40))
        drawn.append(prior := resample_prior(prior, seating, random))
    discount, strength = np.mean(drawn[20:], axis=0)
    assert discount == pytest.approx(truth.discount, abs=0.04)
    assert strength == pytest.approx(truth.strength, rel=0.2)


def test_a_gap_in_the_back_off_map_stands_for_itself():
    coarser = {"running": "run", "ran": "run", "run": "run", "a b c": "b c", "b c": "c", "x": "y"}
    check_backoff(coarser)
    links = backoff_links(["running", "cat", "run", "ran", "a b c", "c"], coarser)
    assert [link.tolist() for link in links] == [[0, 1, 0, 0, 2, 3], [0, 1, 2, 2]]


def test_cycles_and_long_chains_are_named():
    with pytest.raises(InputError, match="a cycle: 'x' -> 'a' -> 'b' -> 'a'"):
        check_backoff({"x": "a", "a": "b", "b": "a"})
    check_backoff({str(n): str(n + 1) for n in range(7)})
    with pytest.raises(InputError, match="more than 8 levels"):
        check_backoff({str(n): str(n + 1) for n in range(8)})


def test_blocks_have_whole_families_and_about_as_many_tokens():
    counts = 100_000 // np.arange(20, 3020)
    terms = link_terms(3000, [np.arange(3000, dtype=np.int32) % 1100], True)
    blocks = deal_terms(terms, terms.sum_by_term(counts), 50, 7)
    assert sorted(np.concatenate([block.rows for block in blocks])) == list(range(len(terms)))
    sizes = [counts[block.words].sum() for block in blocks]
    assert max(sizes) < 1.01 * min(sizes)
