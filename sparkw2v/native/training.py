"""The training kernel: an objective, a replica to train, and a trainer for each thread."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.native import library as abi
from sparkw2v.native.matrices import (
    NEGATIVES,
    NO_EXTRA_ROWS,
    TREE,
    ExtraRowCounts,
    Floats,
    RowIds,
    RowLayout,
    stride_of,
    zeros,
)
from sparkw2v.native.tables import MAX_WORDS, is_tree
from sparkw2v.native.threads import stop_address

GPU_TABLES = ("keep", "parents", "rate_scales", "noise", "frozen", "visits")
TABLES = (*GPU_TABLES, "bag_bounds", "bag_rows", "bag_scales", "noise_weights")
"""The fields of an `Objective` that grow with the vocabulary."""


class Noise(NamedTuple):
    """Words that negatives are drawn from evenly, but for those at the `skipped` places."""

    words: RowIds
    skipped: range

    def struct(self) -> Any:
        words, first, skipped = self.words, self.skipped.start, len(self.skipped)
        if not 0 <= first <= words.size - skipped:
            raise ValueError("the skipped places are not among the noise words")
        start = abi.address(words, np.uint32, (words.size,))
        return abi.structs.w2v_noise(start, words.size - skipped, first, skipped)


class CommonNoise(NamedTuple):
    """The few words that are negatives on every replica, whether or not its text has them."""

    words: RowIds
    bounds: NDArray[np.float64]
    """The running sum of their noise from 0, where that of all the other words is 1."""

    def beside(self, others: float) -> RowIds:
        """Repeats each word as often as it belongs among that many draws of other words."""
        places = (self.bounds * others + 0.5).astype(np.intp)
        return np.repeat(self.words, places[1:] - places[:-1])


class Text(NamedTuple):
    """Sentences to train on, with the name of their random numbers and their learning rates."""

    tokens: NDArray[np.int32]
    lengths: NDArray[np.int64]
    stream: int
    first_rate: float = 0.0
    last_rate: float = 0.0
    """With both rates 0, the text is scored and nothing changes."""
    documents: NDArray[np.int64] | None = None
    """That of each sentence, if the objective has documents."""
    inferred: Floats | None = None
    """Padded rows that stand for the documents' own. Nothing but these then learns."""
    epoch: int = 0
    """The epoch under which its figures are recorded."""
    noise: Noise | None = None
    """What its negatives are drawn from, if not the objective's noise."""
    surplus: int = 0
    """How many more tokens it has than the corpus has there, as weights repeat and drop rows."""

    def struct(self) -> Any:
        """Returns the text as C takes it, valid only while the arrays and this thread live. C
        checks the ids and the lengths."""
        struct = abi.structs.w2v_text(
            abi.address(self.tokens, np.int32, (self.tokens.size,)),
            abi.address(self.lengths, np.int64, (self.lengths.size,)),
            self.tokens.size,
            self.lengths.size,
            self.stream,
            self.first_rate,
            self.last_rate,
            stop_address(),
        )
        if self.documents is not None:
            struct.documents = abi.address(self.documents, np.int64, self.lengths.shape)
        if (inferred := self.inferred) is not None:
            struct.inferred = abi.address(inferred, np.float32, inferred.shape, written=True)
            struct.inferred_count = len(inferred)
        if self.noise is not None:
            struct.noise = self.noise.struct()
        return struct


class BusyRows(NamedTuple):
    """The rows of which each thread keeps a copy of its own, from the busiest down."""

    rows: RowIds
    folds: Floats
    """For each, how often a thread folds its copy in, for each of its predictions."""
    threads: int

    @property
    def spare_rows(self) -> int:
        """The room that a replica needs for the copies."""
        return self.threads * len(self.rows)


@dataclass(frozen=True)
class Objective:
    """What the kernel learns, and the tables that it samples from and walks."""

    words: int
    size: int
    window: int
    fixed_window: bool = False
    cbow: bool = False
    exact_cbow_gradient: bool = False
    forward_only: bool = False
    """Whether a word is predicted only from those before it."""
    negatives: int = 0
    keep: NDArray[np.uint32] | None = None
    parents: NDArray[np.uint32] | None = None
    rate_scales: Floats | None = None
    """For each inner node of the tree, the share of its step that it takes in skip-gram."""
    noise: NDArray[np.uint32] | None = None
    noise_weights: Floats | None = None
    """Each rare word's share of the noise over its share of the text, if replicas may draw such
    negatives from their own tokens. It is 0 for the words of `common_noise`."""
    common_noise: CommonNoise | None = None
    frozen: NDArray[np.bool_] | None = None
    """Which of the first input rows must not move."""
    visits: Floats | None = None
    """For each row, the share of the windows that use it. Only a GPU needs these."""
    fit_tokens: int = 0
    """How many a replica reads in the whole fit. A GPU takes fewer warps for a short one."""
    extra_rows: ExtraRowCounts = NO_EXTRA_ROWS
    bag_bounds: NDArray[np.int64] | None = None
    bag_rows: NDArray[np.int32] | None = None
    """A word's input is the mean of its own row and of those between its two `bag_bounds`."""
    bag_scales: Floats | None = None
    """For each row that a bag can have, its weight when the bag shares out a step."""
    documents_only: bool = False
    """Whether a word is predicted from its document alone, and not from its neighbours too."""
    busy_rows: BusyRows | None = None
    detached: tuple[str, ...] = ()
    """The tables that were taken out, so that they can travel by themselves."""

    @property
    def layout(self) -> RowLayout:
        return RowLayout(self.words, self.parents is not None, self.negatives > 0, self.extra_rows)

    @property
    def spare_rows(self) -> int:
        """The rows that a replica has beyond the model's, for its threads' own copies."""
        return 0 if self.busy_rows is None else self.busy_rows.spare_rows

    def tables(self) -> dict[str, NDArray[Any]]:
        """Returns the tables that this objective has, by name."""
        return {name: table for name in TABLES if (table := getattr(self, name)) is not None}

    def without_tables(self) -> "Objective":
        """Returns an outline that is small enough for every task to carry."""
        blank: dict[str, Any] = dict.fromkeys(TABLES)
        return replace(self, **blank, detached=tuple(self.tables()))

    def with_tables(self, read: Callable[[str], NDArray[Any]]) -> "Objective":
        """Makes an outline whole again, with the tables that `read` gives by name."""
        tables: dict[str, Any] = {name: read(name) for name in self.detached}
        return replace(self, **tables, detached=())

    def struct(self) -> Any:
        """Checks the tables, and returns the objective as C takes it."""

        def table(array: NDArray[Any] | None, *shape: int, kind: type = np.uint32) -> int | None:
            return None if array is None else abi.address(array, kind, shape)

        words, layout = self.words, self.layout
        frozen_rows = 0 if self.frozen is None else max(len(self.frozen), words)
        if not (0 < words <= MAX_WORDS and self.size > 0 and 0 < self.window < 2**31):
            raise ValueError("the vocabulary, the vectors or the window has an impossible size")
        struct = abi.structs.w2v_objective(
            keep=table(self.keep, words),
            parents=table(self.parents, 2 * words - 1),
            rate_scales=table(self.rate_scales, words - 1, kind=np.float32),
            noise=table(self.noise, words, 2),
            words=words,
            size=self.size,
            tree_offset=layout[TREE].start,
            negative_offset=layout[NEGATIVES].start,
            negatives=max(self.negatives, 0),
            window=self.window,
            fixed_window=self.fixed_window,
            cbow=self.cbow,
            exact_cbow_gradient=self.exact_cbow_gradient,
            forward_only=self.forward_only,
            frozen=table(self.frozen, frozen_rows, kind=np.bool_),
            frozen_rows=frozen_rows,
            bag_bounds=table(self.bag_bounds, words + 1, kind=np.int64),
            bag_scales=table(self.bag_scales, layout.shared.stop, kind=np.float32),
            document_offset=layout.shared.stop,
            documents=self.extra_rows.documents,
            documents_only=self.documents_only,
            has_subwords=self.extra_rows.subwords > 0,
        )
        if (bounds := self.bag_bounds) is not None:
            rows = np.empty(0, np.int32) if self.bag_rows is None else self.bag_rows
            struct.bag_rows = table(rows, bounds[-1], kind=np.int32)
            outside = rows.view(np.uint32).max(initial=0) >= layout.shared.stop
            if outside or (np.diff(bounds, prepend=0) < 0).any():
                raise ValueError(
                    "the bags' bounds do not rise, or they name a row that is no input"
                )
        if self.parents is not None and (self.rate_scales is None or not is_tree(self.parents)):
            raise ValueError("the parent links do not form a tree, or have no paces")
        if self.negatives > 0 and (self.noise is None or self.noise[:, 1].max() >= words):
            raise ValueError("the noise table is missing or names a word outside the vocabulary")
        return struct


class Replica:
    """A private view of `base`. It copies a row on first use, and never writes to `base`."""

    counts_usage = True

    def __init__(self, objective: Objective, base: Floats, rounded: bool = False) -> None:
        """A `rounded` replica starts each row as if it had come over the network in 16 bits."""
        self._start(objective)
        rows = objective.layout.rows
        self.base, self.copies = base, zeros(rows + 1 + objective.spare_rows, objective.size)
        self._struct.base = abi.address(base, np.float32, (rows, stride_of(objective.size)))
        self._struct.copies, self._struct.rounded = self.copies.ctypes.data, rounded

    @property
    def used(self) -> int:
        """How many rows have a slot."""
        return int(self._struct.used)

    @property
    def rows(self) -> RowIds:
        """The model's rows that have a slot. Row `rows[i]` belongs in `copies[i + 1]`."""
        return self.origins[1 : self.used + 1]

    def assign(self, rows: RowIds) -> None:
        """Gives the first slots of an unused replica to these rows, and copies nothing."""
        self._struct.used = len(rows)
        self.rows[:], self.slots[rows] = rows, np.arange(1, len(rows) + 1)

    def copy(self, rows: RowIds) -> None:
        """Copies some rows of the model now, and not on their first use."""
        if rows.max(initial=0) >= len(self.slots):
            raise ValueError("a row is outside the model")
        abi.function("w2v_copy_rows")(
            self._struct, abi.address(rows, np.uint32, (rows.size,)), rows.size
        )

    def clear(self) -> None:
        """Forgets the copies, and keeps their memory for the next use."""
        self.slots[self.rows] = 0
        self._struct.used = 0

    def _start(self, objective: Objective) -> None:
        self.objective, self._objective = objective, objective.struct()
        self.slots: RowIds = np.zeros(objective.layout.rows, np.uint32)
        """The row of `copies` that holds each row of the model, or 0."""
        self.origins = np.zeros(objective.layout.rows + 1 + objective.spare_rows, np.uint32)
        """The row of the model that each row of `copies` holds."""
        self._struct = abi.structs.w2v_replica(
            slots=self.slots.ctypes.data,
            stride=stride_of(objective.size),
            origins=self.origins.ctypes.data,
        )


class FixedModel(Replica):
    """Weights that are read where they lie, for texts in which only `inferred` rows learn."""

    def __init__(self, objective: Objective, weights: Floats) -> None:
        self.objective, self._objective, self.copies = objective, objective.struct(), weights
        shape = objective.layout.rows, stride_of(objective.size)
        start = abi.address(weights, np.float32, shape)
        self._struct = abi.structs.w2v_replica(copies=start, stride=shape[1])


class ModelInPlace(FixedModel):
    """Weights that one thread trains where they lie, to the bits that a `Replica`'s copies get."""

    def __init__(self, objective: Objective, weights: Floats) -> None:
        super().__init__(objective, weights)
        abi.address(weights, np.float32, weights.shape, written=True)
        # With no changes to merge, only bags need it: to tell which inputs have moved.
        self.counts_usage = objective.bag_bounds is not None or objective.extra_rows.documents > 0
        if objective.frozen is not None:  # those rows are put back after each step
            self.base = weights[: len(objective.frozen)].copy()
            self._struct.base = self.base.ctypes.data
        if objective.frozen is not None or objective.extra_rows.documents:
            self.origins = np.arange(objective.layout.input_rows, dtype=np.uint32)
            self._struct.origins = self.origins.ctypes.data


class Trainer:
    """One thread's hold on a replica. Several may train it at once, without locks."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._train = abi.function("w2v_train")
        self.usage: Floats = np.zeros(len(replica.copies) * replica.counts_usage, np.float32)
        """By slot, the sum of rate * |label - p| / 2. It is positive for every modified row."""
        self._usage_address = self.usage.ctypes.data if replica.counts_usage else None
        self._busy_address: int | None = None

    def train(self, text: Text) -> tuple[float, int, int, int]:
        """Returns the loss, and the numbers of examples, predictions and kept tokens."""
        replica = self._replica
        stats = abi.structs.w2v_train_stats(self._usage_address, self._busy_address)
        if text.inferred is not None and text.inferred.shape[1:] != replica.copies.shape[1:]:
            raise ValueError("the inferred rows are not padded as the model's are")
        abi.check(self._train(replica._objective, text.struct(), replica._struct, stats))
        return stats.loss, stats.examples, stats.predictions, stats.kept

    def finish(self) -> None:
        """Passes on to the replica whatever this thread still keeps to itself."""


@dataclass(frozen=True)
class TrainStats:
    """The loss, the counts and the costs of some training. They add up across replicas."""

    loss: float = 0.0
    examples: int = 0
    predictions: int = 0
    tokens: int = 0
    kept_tokens: int = 0
    kernel_seconds: float = 0.0
    """Summed over replicas, not over a replica's threads."""
    sent_bytes: int = 0
    gpu_bytes: int = 0
    """The bytes of rows that the kernels of a GPU read and wrote."""
    fetched_bytes: int = 0
    """The bytes of rows that replicas got from their owners."""
    curve: list[list[float]] = field(default_factory=list)
    """Of a lone replica: the tokens, kernel seconds and mean loss of consecutive stretches."""
    epochs: list[list[Any]] = field(default_factory=list)
    """Of a round that spans epochs: the first six figures above, for each epoch."""

    def __add__(self, other: "TrainStats") -> "TrainStats":
        return TrainStats(*map(operator.add, vars(self).values(), vars(other).values()))
