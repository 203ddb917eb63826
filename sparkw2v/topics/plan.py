"""Plans a topic model's fit, and says what it asks of the machines that it runs on."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.machine import MemoryUse
from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.sweep_topics import MOST_ABREAST
from sparkw2v.native.topics import Prior, Priors, Terms
from sparkw2v.network.peers import PeerRunner, Value
from sparkw2v.storage.folder import Folder
from sparkw2v.topics.blocks import BlockTerms, deal_terms
from sparkw2v.topics.partition import DocumentPartitioner
from sparkw2v.topics.settings import TopicSettings

_FEWEST_TOKENS, _USUAL_TOKENS, _MOST_TOKENS = 250_000, 50_000_000, 200_000_000  # in a partition
_TURN_TOKENS = 5_000  # of one partition and one block; fewer take less time than the turn's call
_FEW_PARTITIONS = 64  # whose turns never take long, however short they are
_SCORED_TOKENS, _MOST_HELD_OUT_TOKENS = 50_000, 200_000
_TOPIC_TOKENS_ABREAST = 256  # of an average topic, for each token that is drawn at once

_TOKEN_BYTES, _LOADING_BYTES, _DOCUMENT_BYTES, _ROW_BYTES = 10, 24, 192, 96
_HELD_CELL_BYTES, _GATHERED_CELL_BYTES = 36, 48


@dataclass(frozen=True)
class TopicPlan:
    """Decides the partitions, the memory and each sweep's options for a topic model's fit."""

    settings: TopicSettings
    terms: Terms
    counts: NDArray[np.int64]
    """The count of each word, in falling order."""
    rows: int
    """Of the input."""
    partitions: int = 1
    samplers: int = 1
    """The processes that share the partitions. If fewer come, each takes more."""
    threads: int = 1
    """Of each sampler."""

    def __post_init__(self) -> None:
        if self._demand.max() >= 2**31:
            raise InputError(
                f"one term occurs {self._demand.max():,} times, and a topic counts up to 2^31; "
                f"drop it with {named('stopWords')} or {named('dropTop')}"
            )
        if (last := self.settings.cutoff(self.settings.max_iter)) > self.counts[0]:
            raise InputError(
                f"no word reaches the last sweep's cutoff of {last:,}, as the top count is "
                f"{self.counts[0]:,}; lower {named('cutoffStart')}"
            )

    def placed_on(self, machines: int, cores: int, partitions: int | None) -> "TopicPlan":
        """Spreads the fit over some machines, in that many partitions or in what suits them."""
        useful = min(self.tokens // _FEWEST_TOKENS, math.isqrt(self.tokens // _TURN_TOKENS))
        automatic = max(min(machines * cores, useful), self.tokens // _USUAL_TOKENS + 1)
        chosen = partitions or automatic
        if self.tokens > chosen * _MOST_TOKENS:
            raise InputError(
                f"{self.tokens:,} tokens are too many for {chosen} partitions; raise "
                f"{named('numPartitions')} to {automatic} or leave it automatic"
            )
        if chosen > max(2 * useful, automatic, _FEW_PARTITIONS):
            warnings.warn(
                f"a sweep takes {chosen:,} turns on each of {chosen:,} partitions, which is slow "
                f"for {self.tokens:,} tokens; lower {named('numPartitions')} to {automatic}",
                stacklevel=2,
            )
        samplers = min(-(-chosen // cores), machines)
        return replace(self, partitions=chosen, samplers=samplers, threads=min(cores, chosen))

    @cached_property
    def tokens(self) -> int:
        return int(self.counts.sum())

    @property
    def partitioner(self) -> DocumentPartitioner:
        settings = self.settings
        held_out = min(settings.validation_fraction, _MOST_HELD_OUT_TOKENS / self.tokens)
        return DocumentPartitioner(
            self.partitions, settings.seed, len(self.counts), settings.max_doc_terms, held_out
        )

    def deal_blocks(self) -> list[BlockTerms]:
        """Makes a block of terms for each partition."""
        return deal_terms(self.terms, self._demand, self.settings.k, self.partitions)

    @property
    def first_priors(self) -> Priors:
        prior = Prior(self.settings.discount, self.settings.strength)
        shared = prior if self.settings.shared_topics else None
        return Priors(prior, shared, (prior,) * len(self.terms.levels))

    @cached_property
    def most_cells(self) -> int:
        return int(np.minimum(self._demand, self.settings.k).sum())

    @property
    def driver_bytes(self) -> int:
        """The most memory that putting the model together can take."""
        return _GATHERED_CELL_BYTES * self.most_cells

    @property
    def sampler_bytes(self) -> int:
        """The most memory that one sampler can take."""
        share = -(-self.partitions // self.samplers) / self.partitions
        records = self.rows * _DOCUMENT_BYTES + min(self.rows * self.settings.k, self.tokens) * 10
        own = _TOKEN_BYTES * self.tokens + records + _HELD_CELL_BYTES * self.most_cells
        loading = _LOADING_BYTES * self.tokens * self.threads / self.partitions
        scoring = self.driver_bytes if self.settings.validation_fraction else 0
        return int(share * own + loading + scoring + _ROW_BYTES * len(self.terms))

    def averaged_sweeps(self, last: int) -> range:
        """Returns the sweeps whose counts a fit of that many averages. They are no more than a cell
        can count."""
        quarter = max(last // 4, 1)
        samples = min(self.settings.samples, quarter, (2**31 - 1) // int(self._demand.max()))
        return range(last, 0, -(quarter // samples))[:samples]

    @property
    def score_every(self) -> int:
        """The tokens from one that adds to the log-likelihood to the next: a power of two."""
        return 1 << (self.tokens // _SCORED_TOKENS).bit_length()

    @property
    def abreast(self) -> int:
        """How many tokens a thread may draw at once."""
        return min(max(self.tokens // (self.settings.k * _TOPIC_TOKENS_ABREAST), 1), MOST_ABREAST)

    def active_words(self, sweep: int) -> int:
        """Returns how many of the most frequent words that sweep samples."""
        return int((self.counts >= self.settings.cutoff(sweep)).sum())

    @cached_property
    def _demand(self) -> NDArray[np.int64]:
        return self.terms.sum_by_term(self.counts)


class TopicBackend(Protocol):
    """The part of `backends.backend.Backend` that a fit of topics calls."""

    def for_topics(self, corpus: Any, plan: TopicPlan) -> "TopicBackend":
        """Returns itself, or for a brief fit a backend that starts sooner."""

    def topic_workers(self) -> tuple[int, int]:
        """Returns how many machines there are for samplers, and the cores of each."""

    def topic_memory(self, plan: TopicPlan) -> list[MemoryUse]:
        """Sets the plan's memory beside what the machines have."""

    def topic_folder(self, plan: TopicPlan) -> tuple[Folder | None, bool]:
        """Makes a folder that the driver and the samplers share, if they need one and can have it.
        It also says whether samplers may be lost, and so should keep snapshots there."""

    def for_tasks(self, folder: Folder) -> Folder:
        """Returns a folder in a form in which the samplers can write to it too."""

    def samplers(
        self, corpus: Any, vocabulary: Vocabulary, plan: TopicPlan
    ) -> AbstractContextManager[PeerRunner]:
        """Shuffles the documents to the samplers."""

    def map_chunks(
        self, corpus: Any, vocabulary: Vocabulary, function: Callable[[EncodedChunk], Value]
    ) -> Iterator[Value]:
        """Applies a function to each chunk of the corpus."""
