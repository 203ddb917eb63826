"""The settings with every automatic value worked out: all that a task needs but the data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from sparkw2v.base.naming import camel_case
from sparkw2v.corpus.segments import CorpusPartitioner
from sparkw2v.native.matrices import NO_EXTRA_ROWS, ExtraRowCounts, RowLayout, stride_of
from sparkw2v.word2vec.objective import MANY_WORDS, OPTIMISER, Optimiser
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.devices import DEVICES, Device

# A partition must have this much to train, in all and per word of the model, to pay for its
# share of the rounds.
_PARTITION_TOKENS = 4_000_000
_PARTITION_TOKENS_PER_WORD = 20
_MOST_PAYING_EPOCHS = 4  # every epoch brings its own rounds, so more of them do not help

# Progress and checkpoints come between rounds, so a thread trains at most this much in one.
_LONGEST_ROUND_TOKENS = 50_000_000
_ENOUGH_FIRST_ROUNDS, _ENOUGH_LATER_ROUNDS = 16, 3  # with negatives alone; a tree gains from more
_LEAST_VALIDATED_ROUNDS = 3  # in a fit: fewer make no curve
MOST_RECORDED_EPOCHS = 1000
"""Up to here, the history has a record of each epoch."""

TABLE_BYTES_PER_WORD = 64
"""What the vocabulary and the objective's tables take on the driver and on each host."""

_LIGHTLY_DAMPED_THREADS = 4


@dataclass(frozen=True)
class Round:
    """The work between two merges: each partition's segments of `steps`, in each of `epochs`."""

    number: int
    epochs: range
    steps: range


def choose_partitions(settings: Settings, slots: int, threads: int, words: int, tokens: int) -> int:
    """Returns as many replicas as the corpus makes worthwhile, and the slots have room for."""
    worthwhile = threads * max(_PARTITION_TOKENS, _PARTITION_TOKENS_PER_WORD * words)
    work = tokens * min(settings.epochs, _MOST_PAYING_EPOCHS)
    return max(min(slots, work // worthwhile), 1)


def most_useful_shards(settings: Settings) -> int:
    """Returns the cache lines in a vector.

    A shard's rows are padded to one, so narrower shards save neither time nor memory.
    """
    return stride_of(settings.vector_size) // stride_of(1)


def choose_rounds(
    settings: Settings, partitions: int, words: int, thread_tokens: int, validating: bool
) -> tuple[int, int]:
    """Returns the rounds in the first epoch, and in each later one. 0 lets a round span several
    epochs."""
    if settings.rounds_per_epoch:
        return settings.rounds_per_epoch, settings.rounds_per_epoch
    least = -(-thread_tokens // _LONGEST_ROUND_TOKENS)
    if partitions == 1 and validating:
        least = max(least, -(-_LEAST_VALIDATED_ROUNDS // max(settings.epochs, 1)))
        return least, least
    if partitions == 1:
        # A short epoch does not repay a Spark job of its own, but shards start none.
        has_jobs = not settings.sharded or settings.epochs > MOST_RECORDED_EPOCHS
        spans = has_jobs and thread_tokens < _LONGEST_ROUND_TOKENS // 10
        return (0, 0) if spans else (least, least)
    doublings = math.log2(partitions)
    if settings.cbow and settings.uses_tree:  # with fewer rounds, it falls behind one partition
        doublings = max(doublings, 3)
    first, later = round(4 * doublings), round(doublings)
    if words >= MANY_WORDS and not (settings.uses_tree or DEVICES[settings.device].is_gpu):
        first, later = min(first, _ENOUGH_FIRST_ROUNDS), min(later, _ENOUGH_LATER_ROUNDS)
    return max(first, least), max(later, least)


def lay_out_rounds(
    epochs: int, steps: int, first: int, later: int, thread_tokens: int, lone: bool
) -> list[Round]:
    """Lists a fit's rounds: `first` in the first epoch and `later` in each of the others."""
    spans: list[tuple[range, range]] = []
    if not first:
        span = max(_LONGEST_ROUND_TOKENS // 5 // max(thread_tokens, 1), 1)
        spans = [(range(epochs)[at : at + span], range(steps)) for at in range(0, epochs, span)]
    for epoch in range(epochs if first else 0):
        # Vectors grow out of a saddle at the start, and among replicas that growth compounds
        # only across merges. So the first rounds are the shortest.
        count, power = (later, 1) if epoch else (first, 1 if lone else 2)
        edges = sorted({math.ceil(steps * (i / count) ** power) for i in range(count + 1)})
        spans += [(range(epoch, epoch + 1), range(*pair)) for pair in pairwise(edges)]
    return [Round(number, *span) for number, span in enumerate(spans)]


class MemoryNeeds(NamedTuple):
    """The bytes that a fit needs in each kind of process."""

    driver: int
    host: int
    """Shared by all the tasks on one machine."""
    task: int
    address_space: int
    """What a task reserves for its own rows, though it may never fill it."""
    reducer: int = 0
    """What a reducer needs beside the changes that it merges."""
    reducers: int = 0


@dataclass(frozen=True)
class Plan(ABC):
    """The shape of one fit. Each kind of execution is a subclass."""

    settings: Settings
    words: int
    tokens: int
    """Tokens of the vocabulary in one epoch."""
    input_tokens: int
    partitions: int
    threads: int
    first_epoch_rounds: int
    later_epoch_rounds: int
    start_range: float = 0.5
    """See `initial_state.start_range`."""
    median_count: float = 0
    """Of the words that the corpus has."""
    held_tokens: int = 0
    """Of the sessions that are kept for learning `recommend`'s score, and that no epoch trains."""
    held_sessions: bytes = b""
    """As `CorpusPartitioner` takes them."""
    mean_weight: float = 1.0
    """Of the tokens, if the rows have weights."""
    extra_rows: ExtraRowCounts = NO_EXTRA_ROWS
    bag_entries: int = 0
    """The shared rows in all the words' bags together."""
    tags: int = 0
    optimiser: Optimiser = OPTIMISER
    per_executor: int = 0
    """The most replicas or peers that train at once on an executor, or 0 for one in each slot."""
    resizes: bool = False
    """Whether peers run on executors of their own, with most of the heap turned into overhead."""

    STORED: ClassVar[dict[str, str]] = {
        camel_case(name): name
        for name in (
            *("words", "tokens", "input_tokens", "partitions", "threads"),
            *("first_epoch_rounds", "later_epoch_rounds", "held_tokens"),
        )
    }
    """The fields that a checkpoint keeps, by their key there, so that a fit goes on as it began."""

    @classmethod
    def resolve(
        cls,
        settings: Settings,
        words: int,
        tokens: int,
        input_tokens: int,
        slots: int,
        threads: int,
        validating: bool = False,
    ) -> Self:
        """Works out the automatic settings, for `slots` tasks that each have `threads` cores."""
        threads = DEVICES[settings.device].planned_threads or settings.num_threads or threads
        partitions = settings.num_partitions or cls._automatic_partitions(
            settings, slots, threads, words, tokens
        )
        plan = cls(settings, words, tokens, input_tokens, partitions, threads, 1, 1)
        return plan.with_partitions(partitions, validating)

    def with_partitions(self, partitions: int, validating: bool) -> Self:
        """Returns the plan for that many partitions, with the rounds that they need."""
        plan = replace(self, partitions=partitions)
        sizes = plan.replicas, plan.words, plan.thread_tokens
        first, later = choose_rounds(self.settings, *sizes, validating)
        return replace(plan, first_epoch_rounds=first, later_epoch_rounds=later)

    @staticmethod
    @abstractmethod
    def _automatic_partitions(
        settings: Settings, slots: int, threads: int, words: int, tokens: int
    ) -> int: ...

    @abstractmethod
    def memory(self) -> MemoryNeeds:
        """Estimates the most memory that the fit can need."""

    @abstractmethod
    def tasks_at_once(self, slots: int) -> int:
        """Returns how many partitions train together where `slots` tasks have room."""

    @property
    @abstractmethod
    def replicas(self) -> int:
        """How many copies of the model train side by side, each on its share of the corpus."""

    @property
    def thread_tokens(self) -> int:
        """The tokens that one thread trains in an epoch."""
        return self.tokens // (self.replicas * self.threads)

    @property
    def device(self) -> Device:
        return DEVICES[self.settings.device]

    @cached_property
    def layout(self) -> RowLayout:
        outputs = self.settings.uses_tree, self.settings.negative > 0
        return RowLayout(self.words, *outputs, self.extra_rows)

    @property
    def partitioner(self) -> CorpusPartitioner:
        settings = self.settings
        limits = (
            settings.max_sentence_length,
            settings.validation_fraction,
            settings.trains_documents,
            self.held_sessions,
        )
        return CorpusPartitioner(settings.seed, self.replicas, self.input_tokens, *limits)

    def rounds(self) -> list[Round]:
        """Lists every round of the fit."""
        shape = self.partitioner.steps, self.first_epoch_rounds, self.later_epoch_rounds
        epochs, lone = self.settings.epochs, self.replicas == 1
        return lay_out_rounds(epochs, *shape, self.thread_tokens, lone=lone)

    def learning_rate(self, progress: float) -> float:
        """Returns the rate when that share of the fit is done."""
        # The damping of many threads' busy rows uses up the updates that a fit has to spare.
        median_count = self.median_count / max(self.threads / _LIGHTLY_DAMPED_THREADS, 1)
        return self.optimiser.learning_rate(self.settings, self.replicas, progress, median_count)

    def resolved(self) -> dict[str, Any]:
        """Returns what the automatic params came to, which is stored beside them."""
        return {
            **self.settings.chosen,
            "numPartitions": self.partitions,
            "numThreads": 1 if self.device.is_gpu else self.threads,
            "hs": self.settings.uses_tree,
            "firstEpochRounds": self.first_epoch_rounds,
            "laterEpochRounds": self.later_epoch_rounds,
        }

    @property
    def inputs_in_words(self) -> str:
        """How many input rows of each kind there are, for a message."""
        counts = {"words": self.words, **self.extra_rows._asdict()}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)

    @property
    def row_bytes(self) -> int:
        """One whole row in memory, with its padding."""
        return 4 * stride_of(self.settings.vector_size)

    @property
    def table_bytes(self) -> int:
        """The vocabulary, any tags and the objective's tables."""
        named = self.words + self.tags + self.extra_rows.subwords + self.extra_rows.features
        return TABLE_BYTES_PER_WORD * named + 4 * self.bag_entries

    @property
    def model_bytes(self) -> int:
        return self.layout.rows * self.row_bytes

    @property
    def stored_bytes(self) -> int:
        return 4 * self.layout.rows * self.settings.vector_size


AnyPlan = TypeVar("AnyPlan", bound=Plan)
