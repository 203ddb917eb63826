"""Draws the discounts and strengths of a topic model, given its seating."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from sparkw2v.native.topics import Prior, Priors, Totals, count_fresh
from sparkw2v.topics.settings import LEAST_STRENGTH, MOST_DISCOUNT, MOST_STRENGTH

_LEAST_DISCOUNT = 1e-4  # below it, the differences of gammaln would be rounding error
_SLICE_STEPS = 5


@dataclass(frozen=True)
class Seating:
    """The sufficient statistics of some restaurants for the posterior of their prior."""

    customers: Counter[int] = field(default_factory=Counter)
    tables: Counter[int] = field(default_factory=Counter)
    """How many restaurants have each number of them."""
    fresh: int = 0

    @classmethod
    def of(cls, restaurants: Totals, fresh: int) -> "Seating":
        """Builds the statistics from each restaurant's (customers, tables)."""
        used = restaurants[restaurants[:, 0] > 0]
        return cls(_histogram(used[:, 0]), _histogram(used[:, 1]), fresh)

    @classmethod
    def from_plain(cls, plain: list[Any]) -> "Seating":
        """Reads what `to_plain` gave."""
        customers, tables, fresh = plain
        return cls(Counter(dict(customers)), Counter(dict(tables)), fresh)

    def to_plain(self) -> list[Any]:
        """Returns the statistics as JSON can hold them."""
        return [list(self.customers.items()), list(self.tables.items()), self.fresh]

    def __add__(self, other: "Seating") -> "Seating":
        return Seating(
            self.customers + other.customers, self.tables + other.tables, self.fresh + other.fresh
        )

    def log_likelihood(self) -> Callable[[float, float], float]:
        """Returns the log-likelihood as a function of the discount and the strength."""
        customers, with_customers = np.array(sorted(self.customers.items()), float).T
        tables, with_tables = np.array(sorted(self.tables.items()), float).T

        def value(discount: float, strength: float) -> float:
            opened = (with_tables * _log_rising(strength + discount, discount, tables - 1)).sum()
            seated = (with_customers * _log_rising(strength + 1, 1, customers - 1)).sum()
            return float(opened - seated + self.fresh * math.log1p(-discount))

        return value


def resample_priors(
    priors: Priors, totals: Totals, fresh: Sequence[int], documents: Seating, stream: int
) -> Priors:
    """Draws new priors for every process, given the totals, `count_fresh` of each level's cells,
    and the documents' seating.

    All documents share one discount and strength, and all topics one pair for each level. A
    discount's own prior is uniform, and a strength's is uniform in its logarithm.
    """
    random = np.random.Generator(np.random.PCG64(stream))
    words = [
        resample_prior(prior, Seating.of(restaurants, of_level), random)
        for prior, restaurants, of_level in zip(priors.words, totals[:-1], fresh, strict=True)
    ]
    shared, dishes = priors.shared, totals[-1][totals[-1, :, 0] > 0]
    if shared:
        of_shared = count_fresh(shared.discount, dishes, int(random.integers(2**63)))
        shared = resample_prior(shared, Seating.of(dishes.sum(0, keepdims=True), of_shared), random)
    return Priors(resample_prior(priors.documents, documents, random), shared, tuple(words))


def resample_prior(prior: Prior, seating: Seating, random: np.random.Generator) -> Prior:
    """Draws one process's strength and discount by slice sampling. A discount of 0 stays 0."""
    if not seating.customers:
        return prior
    likelihood, (discount, strength) = seating.log_likelihood(), prior

    def of_strength(logarithm: float) -> float:
        return likelihood(discount, math.exp(logarithm))

    def of_discount(value: float) -> float:
        return likelihood(value, strength)

    limits = math.log(LEAST_STRENGTH), math.log(MOST_STRENGTH)
    for _ in range(_SLICE_STEPS):
        strength = math.exp(_slice_step(of_strength, math.log(strength), *limits, random))
        if discount:
            discount = _slice_step(of_discount, discount, _LEAST_DISCOUNT, MOST_DISCOUNT, random)
    return Prior(discount, strength)


def _slice_step(
    log_density: Callable[[float], float],
    current: float,
    low: float,
    high: float,
    random: np.random.Generator,
) -> float:
    """Takes one step of slice sampling (Neal 2003), shrinking from the whole range."""
    level = log_density(current) - random.exponential()
    while high - low > 1e-12:
        candidate = random.uniform(low, high)
        if log_density(candidate) >= level:
            return candidate
        low, high = (candidate, high) if candidate < current else (low, candidate)
    return current


def _log_rising(first: float, step: float, terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the logarithm of first * (first + step) * ..., for each number of terms."""
    if not step:
        return terms * math.log(first)
    return np.asarray(
        terms * math.log(step) + gammaln(first / step + terms) - gammaln(first / step)
    )


def _histogram(values: NDArray[np.int64]) -> Counter[int]:
    distinct, times = np.unique(values, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), times.tolist(), strict=True)))
