"""Binds a topic model's counts and priors, and inference from them."""

import ctypes as c
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.native.library import address, check, constant, function, structs

MAX_LEVELS = constant("W2V_MAX_LEVELS")
OPENER, UNSEATED = constant("W2V_OPENER"), constant("W2V_UNSEATED")
EXACT_CUSTOMERS, _SADDLE_STEPS = constant("W2V_EXACT_CUSTOMERS"), constant("W2V_SADDLE_STEPS")
_SINGLES_STRIDE = constant("W2V_SINGLES_STRIDE")

Totals = NDArray[np.int64]
"""Counts whose last axis is (customers, tables)."""


class Prior(NamedTuple):
    """The two parameters of a Pitman-Yor process."""

    discount: float
    strength: float


class Priors(NamedTuple):
    """The priors of all the processes in a topic model."""

    documents: Prior
    shared: Prior | None
    """None gives documents a uniform base."""
    words: tuple[Prior, ...]
    """One prior for each level of terms."""


@dataclass(frozen=True)
class Terms:
    """The words, and then each level of coarser terms, numbered as rows."""

    starts: tuple[int, ...]
    """Each level's first row, and then the number of rows."""
    parents: NDArray[np.int32]
    """A row of the next level; at the last, the number of rows."""
    siblings: NDArray[np.int32]
    shared: bool
    """Whether siblings' shares of their parent are learnt, or equal."""

    @property
    def levels(self) -> list[slice]:
        """The rows of each level."""
        return list(map(slice, self.starts, self.starts[1:]))

    def __len__(self) -> int:
        return self.starts[-1]

    def sum_by_term(self, per_word: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns, for each term, the sum over the words that it stands for."""
        sums = np.zeros(len(self) + 1, np.int64)
        sums[: self.starts[1]] = per_word
        for level in self.levels[:-1]:
            np.add.at(sums, self.parents[level], sums[level].copy())
        return sums[:-1]


@dataclass(frozen=True)
class Counts:
    """The customers and tables of each term in each topic, and their totals."""

    cells: csr_array
    """Terms by topics, holding customers << 32 | tables, so that changes can be added."""
    totals: Totals
    """By level and topic. The shared process comes after the levels."""
    samples: int = 1
    """How many states were added up to make these."""

    def __add__(self, other: "Counts") -> "Counts":
        samples = self.samples + other.samples
        return Counts(self.cells + other.cells, self.totals + other.totals, samples)


@dataclass(frozen=True)
class Documents:
    """Documents as the sampler reads them: all their tokens, and where each document starts."""

    tokens: NDArray[np.int32]
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, tokens: NDArray[np.int32], lengths: NDArray[np.int64], terms: Terms) -> "Documents":
        counts = np.bincount(tokens, minlength=terms.starts[1])
        if len(counts) > terms.starts[1] or lengths.sum() != len(tokens) or (lengths < 0).any():
            raise ValueError("the tokens do not fit the vocabulary, or the lengths of documents")
        return cls(tokens, np.concatenate([[0], np.cumsum(lengths)]))

    def __len__(self) -> int:
        return len(self.bounds) - 1


def infer(
    terms: Terms,
    counts: Counts,
    priors: Priors,
    documents: Documents,
    sweeps: int,
    streams: NDArray[np.uint64],
) -> NDArray[np.float64]:
    """Returns each document's mixture of topics under fixed counts."""
    mixtures = np.zeros((len(documents), counts.cells.shape[1]))
    text = structs.w2v_documents(
        address(documents.tokens, np.int32, (documents.bounds[-1],)),
        address(documents.bounds, np.int64, (len(documents) + 1,)),
        len(documents),
    )
    check(
        function("w2v_infer_topics")(
            model_struct(terms, cells_struct(counts.cells), counts.totals, priors),
            text,
            max(sweeps, 1),
            address(streams, np.uint64, (len(documents),)),
            mixtures.ctypes.data,
        )
    )
    return mixtures


def single_chances(discount: float, dishes: Totals) -> NDArray[np.float64]:
    """Returns, for each dish, the chance that a given customer sits alone."""
    chances, prior = np.empty(len(dishes)), prior_struct(Prior(discount, 0))
    function("w2v_single_chances")(prior, _legal(dishes), len(dishes), chances.ctypes.data)
    return chances


def count_fresh(discount: float, dishes: Totals, stream: int) -> int:
    """Draws the dishes' seatings, and returns the power of (1 - discount) in their likelihood."""
    prior = prior_struct(Prior(discount, 0))
    return int(function("w2v_count_fresh")(prior, _legal(dishes), len(dishes), stream))


def _legal(dishes: Totals) -> int:
    if not ((dishes[:, 1] >= 1) & (dishes[:, 1] <= dishes[:, 0])).all():
        raise ValueError("a dish needs from one table to as many as it has customers")
    return address(dishes, np.int64, (len(dishes), 2))


@lru_cache(maxsize=MAX_LEVELS + 2)
def _singles(discount: float) -> NDArray[np.float32]:
    singles = np.empty(EXACT_CUSTOMERS * _SINGLES_STRIDE + _SADDLE_STEPS + 2, np.float32)
    function("w2v_tabulate_singles")(discount, singles.ctypes.data)
    return singles


def prior_struct(prior: Prior) -> c.Structure:
    """Describes a prior to the kernel. Like the two below, it keeps alive what it points to."""
    singles = _singles(prior.discount)
    struct: c.Structure = structs.w2v_prior(*prior, singles.ctypes.data)
    struct.kept = singles
    return struct


def cells_struct(cells: csr_array) -> c.Structure:
    """Describes cells to the kernel."""
    return arrays_struct(
        cells.indptr.astype(np.int64, copy=False),
        cells.indices.astype(np.int32, copy=False),
        cells.data,
    )


def arrays_struct(
    starts: NDArray[np.int64], topics: NDArray[np.int32], counts: NDArray[np.int64]
) -> c.Structure:
    """Describes the three arrays of some cells to the kernel."""
    struct: c.Structure = structs.w2v_cells(
        address(starts, np.int64, (len(starts),)),
        address(topics, np.int32, (starts[-1],)),
        address(counts, np.int64, (starts[-1],)),
    )
    struct.kept = starts, topics, counts
    return struct


def model_struct(terms: Terms, cells: c.Structure, totals: Totals, priors: Priors) -> c.Structure:
    """Describes a model to the kernel, which may change its cells and totals."""
    rows, topics = len(terms), totals.shape[1]
    every = priors.documents, priors.shared or priors.documents, *priors.words
    documents, shared, *words = map(prior_struct, every)
    struct: c.Structure = structs.w2v_topic_model(
        *(topics, len(terms.levels), rows),
        address(terms.parents, np.int32, (rows,)),
        address(terms.siblings, np.int32, (rows,)),
        cells,
        address(totals, np.int64, (len(words) + 1, topics, 2)),
        *(priors.shared is not None, terms.shared, documents, shared, tuple(words)),
    )
    struct.kept = cells, documents, shared, words
    return struct
