"""What a fit starts from: its words and its tree, and the weights of any earlier model."""

import hashlib
from dataclasses import dataclass, replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.hashing import stream_seed
from sparkw2v.corpus.vocabulary import Vocabulary, WordCounts
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import INPUTS, NEGATIVES, TREE, Floats, RowLayout
from sparkw2v.native.tables import huffman_parents
from sparkw2v.storage.parts import BlockMatrix, Matrix, blocks_of
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.composition import Composition
from sparkw2v.word2vec.training.plan import Plan
from sparkw2v.word2vec.trees import graft

_DRAWS_PER_BLOCK = 32


@dataclass(frozen=True)
class InitialState:
    """The words, the tree and any earlier weights that a fit starts from."""

    vocabulary: Vocabulary
    counts: NDArray[np.int64]
    """In this corpus alone, so 0 for an old word that it lacks."""
    corpus_vocabulary: Vocabulary
    """What the corpus is encoded by: all but the words that only the features have, which come
    last."""
    composition: Composition
    parents: NDArray[np.uint32] | None = None
    labels: NDArray[np.int64] | None = None
    frozen: NDArray[np.bool_] | None = None
    initial: Embedding | None = None
    """The words' part of any initial model."""
    node_rows: NDArray[np.int64] | None = None
    """Where each inner node of the initial model's tree now stands."""

    @classmethod
    def of(cls, settings: Settings, word_counts: WordCounts, inputs: FitInputs) -> "InitialState":
        read, counts = _count_words(settings, word_counts, initial := inputs.initial_words)
        composition, vocabulary = Composition.of(settings, inputs, word_counts, read, counts)
        if vocabulary is not read:
            counts = np.pad(counts, (0, len(vocabulary) - len(read)))
        if tags := composition.tags:
            read = Vocabulary(read.words, tags=tags)
        frozen = None
        if initial and (settings.freeze_initial or inputs.frozen_words):
            frozen = _frozen_words(settings, inputs, initial.vocabulary, len(vocabulary))
            composition = composition.without_bags_of(frozen)
            if settings.freeze_initial:
                frozen = _with_earlier_rows(frozen, composition)
        start = cls(vocabulary, counts, read, composition, frozen=frozen, initial=initial)
        return start._with_tree(inputs) if settings.uses_tree else start

    def with_weighted_counts(self, weighted: NDArray[np.float64]) -> "InitialState":
        """Has the counts go by the rows' weights. The model's are rounded up, and those of the
        corpus are scaled to its size, as the epochs are."""
        trained = np.rint(weighted * (self.counts.sum() / weighted.sum())).astype(np.int64)
        vocabulary = self.vocabulary
        if vocabulary.counts is not None:
            own = np.ceil(weighted.clip(max=2**53)).astype(np.int64)
            vocabulary = Vocabulary(vocabulary.words, vocabulary.counts - self.counts + own)
        return replace(self, vocabulary=vocabulary, counts=np.maximum(trained, self.counts > 0))

    @property
    def earlier_words(self) -> int:
        """How many of the words, from the first, are the initial model's."""
        return len(self.initial.vocabulary) if self.initial else 0

    def cold_words(self) -> NDArray[np.int64]:
        """Lists the words that no corpus has had, whose vectors come from their bags alone."""
        if (bags := self.composition.bags) is None:
            return np.empty(0, np.int64)
        if (counts := self.vocabulary.counts) is None:
            return np.arange(len(self.corpus_vocabulary), len(self.vocabulary))
        return np.flatnonzero((counts == 0) & (bags.lengths > 0))

    def warm_start(self, layout: RowLayout) -> list["WarmStartWeights"]:
        """Lists what any initial model learned, with the rows that it goes to."""
        if (initial := self.initial) is None:
            return []
        warm_start = [WarmStartWeights(initial.vectors, layout[INPUTS].start)]
        if self.node_rows is not None and initial.tree_weights is not None:
            warm_start.append(
                WarmStartWeights(initial.tree_weights, layout[TREE].start, self.node_rows)
            )
        if NEGATIVES in layout.ranges and initial.negative_weights is not None:
            warm_start.append(WarmStartWeights(initial.negative_weights, layout[NEGATIVES].start))
        earlier = self.composition.earlier.items()
        return warm_start + [
            WarmStartWeights(matrix, layout[name].start) for name, matrix in earlier
        ]

    def fingerprint(self, corpus_digest: int) -> str:
        """Tells this fit from one whose checkpoint it must not go on with."""
        hasher = hashlib.sha256(corpus_digest.to_bytes(8, "little"))
        for at in range(0, len(self.vocabulary), 100_000):
            rows = slice(at, at + 100_000)
            hasher.update(ascii(self.vocabulary.words[rows].to_pylist()).encode())
            if self.initial:
                hasher.update(self.initial.vectors[rows].tobytes())
        for table in (self.frozen, None if self.labels is None else self.parents):
            if table is not None:
                hasher.update(table.data)
        hasher.update(self.composition.digest())
        return hasher.hexdigest()

    def _with_tree(self, inputs: FitInputs) -> "InitialState":
        if inputs.tree is not None:
            parents, labels = inputs.tree.over(self.vocabulary)
            return replace(self, parents=parents, labels=labels)
        known = self.vocabulary.counts
        weights = self.counts + 1 if known is None else np.maximum(known, 1)
        if self.initial is None or self.initial.tree is None:
            return replace(self, parents=huffman_parents(weights))
        parents, node_rows = graft(self.initial.tree, weights)
        start = replace(self, parents=parents, node_rows=node_rows)
        if (old_labels := self.initial.tree_labels) is None:
            return start
        labels = np.arange(len(weights) - 1) + old_labels.max(initial=-1) + 1
        labels[node_rows] = old_labels
        return replace(start, labels=labels)


class WarmStartWeights(NamedTuple):
    """A matrix whose rows a fit starts with."""

    matrix: Matrix
    first_row: int
    places: NDArray[np.int64] | None = None
    """Where each row goes, counted from `first_row`, if not in order. Further rows are dropped."""

    def locate(self, start: int, block: Floats) -> tuple[NDArray[np.int64], Floats]:
        """Returns the model's rows for the block of `matrix` from `start`, and their values."""
        stop = start + len(block)
        places = np.arange(start, stop) if self.places is None else self.places[start:stop]
        return self.first_row + places, block[: len(places)]

    def copy_to(self, weights: Floats) -> None:
        """Copies all its rows into a whole model."""
        for rows, values in starmap(self.locate, blocks_of(self.matrix)):
            weights[rows, : values.shape[1]] = values


def _count_words(
    settings: Settings, word_counts: WordCounts, initial: Embedding | None
) -> tuple[Vocabulary, NDArray[np.int64]]:
    """Returns the words of the corpus and of any initial model, and their counts in the corpus."""
    limits = settings.min_count, settings.max_vocab_size
    if initial is None:
        vocabulary = Vocabulary.select(word_counts, *limits)
        assert vocabulary.counts is not None
        return vocabulary, vocabulary.counts
    vocabulary, counts = initial.vocabulary.extend(word_counts, *limits)
    if settings.recount:  # 0 is only for a word that no corpus has had
        ever_seen = 1 if vocabulary.counts is None else vocabulary.counts > 0
        vocabulary = Vocabulary(vocabulary.words, np.maximum(counts, ever_seen))
    return vocabulary, counts


def _with_earlier_rows(frozen: NDArray[np.bool_], composition: Composition) -> NDArray[np.bool_]:
    """Freezes the initial model's subwords, features and documents too."""
    layout = RowLayout(len(frozen), False, False, composition.extra_rows)
    ends = {name: layout[name].start + len(rows) for name, rows in composition.earlier.items()}
    frozen = np.pad(frozen, (0, max([len(frozen), *ends.values()]) - len(frozen)))
    for name, end in ends.items():
        frozen[layout[name].start : end] = True
    return frozen


def _frozen_words(
    settings: Settings, inputs: FitInputs, old: Vocabulary, words: int
) -> NDArray[np.bool_]:
    frozen = np.zeros(words, np.bool_)
    frozen[: len(old)] = settings.freeze_initial
    rows = old.rows_of(inputs.frozen_words)
    if (rows < 0).any():
        word = inputs.frozen_words[int(rows.argmin())]
        raise InputError(f"the frozen word {word!r} is not in the initial model")
    frozen[rows] = True
    return frozen


def start_range(counts: NDArray[np.int64]) -> float:
    """Returns the range of new input vectors, either side of zero, times their size.

    From a small start, broad structure grows before detail does, which is what finds a graph's
    communities. But where a few tokens dominate, as in text, the others then take too long to leave
    the saddle at zero. So the range grows from word2vec.c's 0.5 with the skew of the counts.
    """
    skew = len(counts) * float(np.square(counts / counts.sum()).sum())  # 1 if they are all equal
    return round(min(max(skew**0.5 / 4, 0.5), 4.0), 2)


def initialise(weights: Floats, plan: Plan, columns: range | None = None, first: int = 0) -> None:
    """Fills the input rows of zeroed weights. These may hold only some `columns` of the model, or
    its rows from the `first` of some draw on. Every host does so itself, with the same bits."""
    words, size = plan.layout.input_rows - first, plan.settings.vector_size
    columns = columns or range(size)
    scale = np.float32(plan.start_range / size / 2**15)
    generator, step = np.random.PCG64(stream_seed(plan.settings.seed, 1)), _rows_per_draw(size)
    generator.advance(first // step * -(-step * size // 4))
    for start in range(0, min(words, len(weights)), step):
        block = weights[start : min(start + step, words), : len(columns)]
        count = len(block) * size
        draws = generator.random_raw(-(-count // 4)).view(np.int16)[:count].reshape(-1, size)
        np.multiply(draws[:, columns.start : columns.stop], scale, out=block)


def _rows_per_draw(size: int) -> int:
    return max(2**18 // size, 1)


class RandomVectors(BlockMatrix):
    """The input rows that `initialise` fills, in blocks that any process can make by itself."""

    def __init__(self, plan: Plan) -> None:
        self._plan, words, size = plan, plan.layout.input_rows, plan.settings.vector_size
        super().__init__(range(0, words, _DRAWS_PER_BLOCK * _rows_per_draw(size)), words, size)

    def block(self, number: int) -> Floats:
        start, stop = self.edges[number : number + 2]
        block = np.empty((stop - start, self.shape[1]), np.float32)
        initialise(block, self._plan, first=start)
        return block
