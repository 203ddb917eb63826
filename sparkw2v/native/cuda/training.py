"""Trains a replica on a GPU: the model goes up, text streams past, and changed rows come back.

A task holds its CUDA context only while it trains, so an idle worker keeps nothing on the GPU, and
each round pays for a new context. The constants were chosen on the simulated GPU of the tests,
which shows neither speed nor how a real GPU orders its warps.
"""

import ctypes as c
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.machine import require_memory
from sparkw2v.base.naming import named
from sparkw2v.errors import DeviceError
from sparkw2v.native import library as abi
from sparkw2v.native.cuda.gpu import (
    LANES,
    WINDOW_BYTES,
    DeviceResources,
    Gpu,
    KernelArgs,
    KernelTotals,
    columns_of,
    seconds_between,
)
from sparkw2v.native.matrices import NEGATIVES, Floats, RowLayout, stride_of
from sparkw2v.native.training import Objective, Replica, Text, TrainStats

BATCH_TOKENS = 1 << 21

# The most that the rates of the steps under way on one row may add up to. On text, quality
# starts to fall at about four times these.
_SKIPGRAM_INPUT_BOUND, _CBOW_INPUT_BOUND, _OUTPUT_BOUND = 0.7, 4.0, 1.0
_MOST_WRITERS = 64  # of one output row at a time

# Crowded rows learn by how far a warp goes, not by how many go. So less text gets fewer warps.
_LEAST_FIT_TOKENS, _LEAST_BATCH_TOKENS = 8192, 512  # for each warp

_SHARED_BYTES = 48 << 10  # what every GPU gives a block unasked
_READ_BACK_BYTES = 8 << 20


@dataclass(frozen=True)
class TextBatch:
    """Texts that train as one: with the stream of the first, and one straight line of rates."""

    texts: list[Text]

    def write(
        self, tokens: NDArray[np.int32], starts: NDArray[np.int32], words: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Checks the tokens and the starts of sentences, and copies them into the two buffers.

        Returns the parts that it filled, which the kernels trust.
        """
        tokens = tokens[: sum(len(text.tokens) for text in self.texts)]
        np.concatenate([text.tokens for text in self.texts], out=tokens, casting="no")
        lengths = np.concatenate([text.lengths for text in self.texts])
        _check_lengths(lengths, len(tokens))
        if tokens.view(np.uint32).max() >= words:
            raise ValueError("a token id is outside the vocabulary")
        ends = np.cumsum(lengths[lengths > 0])
        starts[0], starts[1 : len(ends) + 1] = 0, ends
        return tokens, starts[: len(ends) + 1]


def blocks(texts: Iterable[Text]) -> Iterator[TextBatch]:
    """Gathers texts into batches of at most `BATCH_TOKENS` tokens."""
    gathered: list[Text] = []
    room = BATCH_TOKENS
    for text in texts:
        for part in _parts(text):
            if len(part.tokens) > room:
                yield TextBatch(gathered)
                gathered, room = [], BATCH_TOKENS
            gathered.append(part)
            room -= len(part.tokens)
    if room < BATCH_TOKENS:
        yield TextBatch(gathered)


def _parts(text: Text) -> Iterator[Text]:
    """Cuts a text that no batch could hold, in the middle of a sentence if need be."""
    count = len(text.tokens)
    if count <= BATCH_TOKENS:
        yield text
        return
    _check_lengths(text.lengths, count)
    ends, slope = np.cumsum(text.lengths), (text.last_rate - text.first_rate) / count
    for start in range(0, count, BATCH_TOKENS):
        stop = min(start + BATCH_TOKENS, count)
        lengths = np.diff(ends.clip(start, stop), prepend=start)
        rates = text.first_rate + slope * start, text.first_rate + slope * stop
        yield Text(text.tokens[start:stop], lengths, (text.stream + start) % 2**64, *rates)


def _check_lengths(lengths: NDArray[np.int64], tokens: int) -> None:
    if lengths.sum() != tokens or not 0 <= lengths.min() <= lengths.max() <= tokens:
        raise ValueError("the sentence lengths do not add up to the number of tokens")


class Crowding(NamedTuple):
    """Times a row's share of the windows, each of these is 1 where the row needs help."""

    inputs: float
    """Per unit of rate, as is the next."""
    outputs: float
    writers: float


def warps_for(objective: Objective, block_tokens: int, resident: int) -> int:
    enough = min(objective.fit_tokens // _LEAST_FIT_TOKENS, block_tokens // _LEAST_BATCH_TOKENS)
    return max(min(enough, resident), 1)


def crowding(objective: Objective, starts: NDArray[np.int32], warps: int, slots: int) -> Crowding:
    """Works out how to keep steady the rows that all the warps want.

    A warp does not see the steps that others have under way. If n are under way on one row, they
    all mend the same error, and the row swings ever wider once n times the rate passes a bound. So
    a row's rate is held under that bound over n. A crowded row still learns as much per token as
    the busiest row that is not slowed, and a row that few warps share is left alone.
    """
    others = warps - 1
    lengths = np.diff(starts).astype(np.float64)
    length = float(lengths @ lengths / starts[-1])  # of the sentence that the mean token is in
    reach = 2 * objective.window if objective.fixed_window else objective.window + 1
    width = min(reach, length - 1)
    # An input row takes a step for each window that it is in, and is held for several windows.
    held = min(width, slots) * min(length, slots)
    if objective.cbow:
        inputs, steps = held / _CBOW_INPUT_BOUND, 1.0
    else:  # each input of a tile steps its outputs
        inputs, steps = held / _SKIPGRAM_INPUT_BOUND, width
    return Crowding(others * inputs, others * steps / _OUTPUT_BOUND, others / _MOST_WRITERS)


def require_gpu_memory(gpu: Gpu, layout: RowLayout, size: int) -> None:
    """Refuses a model that does not fit the GPU's free memory, with its usage and its tables."""
    words = layout.input_rows
    needed = 4 * layout.rows * (stride_of(size) + 2) + 25 * words
    needed += BATCH_TOKENS * (16 + WINDOW_BYTES)
    require_memory(
        f"a model of {words:,} words and {size:,} dimensions",
        *(needed, gpu.free_bytes(), f"of device memory free on the {gpu.name}"),
        f"use a larger GPU, or shrink the model with {named('minCount')}, {named('maxVocabSize')} "
        f"or {named('vectorSize')}",
        DeviceError,
    )


class _Buffer:
    """The way in for every other block, and the way out for its totals."""

    def __init__(self, resources: DeviceResources) -> None:
        size = 4 * (BATCH_TOKENS + 1)
        self.tokens, self.starts = (
            resources.allocate_pinned(size).view(np.int32) for _ in range(2)
        )
        self.gpu_tokens, self.gpu_starts = resources.memory(size), resources.memory(size)
        self.totals = resources.allocate_pinned(c.sizeof(KernelTotals))
        self.arrived, self.started, self.done = (resources.event() for _ in range(3))


class GpuTrainer:
    """A context manager, for one thread. `replica` must be fresh, and `read_back` fills it."""

    def __init__(self, gpu: Gpu, replica: Replica) -> None:
        objective = replica.objective
        if objective.visits is None:
            raise ValueError("a GPU needs to know how often each row is visited")
        abi.address(objective.visits, np.float32, (objective.layout.rows,))
        self._gpu, self._replica = gpu, replica
        slot_bytes = 2 * 4 * LANES * columns_of(objective.size)
        self._slots = min(2 * objective.window + 1, LANES, _SHARED_BYTES // slot_bytes)
        self._shared_bytes = self._slots * slot_bytes

    def __enter__(self) -> Self:
        objective = self._replica.objective
        arrays = {"weights": self._replica.base, **objective.tables()}
        with DeviceResources() as resources:
            resources.enter_context(self._gpu)
            self._load_kernels()
            require_gpu_memory(self._gpu, objective.layout, objective.size)
            job = self._job = _job_of(objective, self._slots)
            for name, array in arrays.items():
                setattr(job, name, resources.memory(array.nbytes))
            job.usage = resources.memory(4 * objective.layout.rows)
            job.windows = resources.memory(WINDOW_BYTES * BATCH_TOKENS)
            job.totals = resources.memory(c.sizeof(KernelTotals))
            self._buffers = _Buffer(resources), _Buffer(resources)
            self._copying, self._working = resources.stream(), resources.stream()
            for name, array in arrays.items():
                self._working.upload(getattr(job, name), array)
            self._working.clear(job.usage, 4 * objective.layout.rows)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def train(self, texts: Iterable[Text]) -> Iterator[TrainStats]:
        """Trains the texts in batches. While one trains, the next is gathered and copied."""
        under_way: deque[tuple[_Buffer, int]] = deque()
        for block, buffer in zip(blocks(texts), cycle(self._buffers)):
            if len(under_way) == len(self._buffers):
                yield self._collect(*under_way.popleft())
            under_way.append((buffer, self._submit(block, buffer)))
        while under_way:
            yield self._collect(*under_way.popleft())

    def read_back(self) -> Floats:
        """Copies the rows that were used into the replica, and returns their usage by slot."""
        replica = self._replica
        usage = np.empty(replica.objective.layout.rows, np.float32)
        self._working.download(usage, self._job.usage)
        self._working.finish()
        replica.assign(rows := np.flatnonzero(usage).astype(np.uint32))
        row_bytes, done = replica.base[0].nbytes, 0
        strip = np.empty_like(replica.base[: max(_READ_BACK_BYTES // row_bytes, 1)])
        while done < len(rows):
            first = int(rows[done])
            stop = int(np.searchsorted(rows, first + len(strip)))
            wanted = rows[done:stop] - first
            self._working.download(strip[: wanted[-1] + 1], self._job.weights + first * row_bytes)
            self._working.finish()
            # With any other mode, NumPy would write through a buffer.
            np.take(strip, wanted, axis=0, out=replica.copies[done + 1 : stop + 1], mode="clip")
            done = stop
        return np.pad(usage[rows], (1, 0))

    def _load_kernels(self) -> None:
        gpu, objective = self._gpu, self._replica.objective
        columns = columns_of(objective.size)
        self._plan = gpu.kernel("plan_windows", columns)
        self._train = gpu.kernel("train_cbow" if objective.cbow else "train_skipgram", columns)
        self._planners = gpu.resident_warps(self._plan, 0)
        self._resident = gpu.resident_warps(self._train, self._shared_bytes)

    def _submit(self, block: TextBatch, buffer: _Buffer) -> int:
        objective, job = self._replica.objective, self._job
        tokens, starts = block.write(buffer.tokens, buffer.starts, objective.words)
        self._copying.upload(buffer.gpu_tokens, tokens)
        self._copying.upload(buffer.gpu_starts, starts)
        self._copying.record(buffer.arrived)

        warps = warps_for(objective, len(tokens), self._resident)
        job.tokens, job.starts = buffer.gpu_tokens, buffer.gpu_starts
        job.token_count, job.sentences = len(tokens), len(starts) - 1
        first, last = block.texts[0], block.texts[-1]
        job.stream, job.first_rate, job.last_rate = first.stream, first.first_rate, last.last_rate
        crowds = crowding(objective, starts, warps, self._slots)
        job.input_crowding, job.output_crowding, job.writers = crowds

        working = self._working
        working.follow(buffer.arrived)
        working.record(buffer.started)
        working.clear(job.totals, c.sizeof(KernelTotals))
        working.launch(self._plan, job, min(job.sentences, self._planners))
        working.launch(self._train, job, warps, self._shared_bytes)
        working.download(buffer.totals, job.totals)
        working.record(buffer.done)
        return len(tokens)

    def _collect(self, buffer: _Buffer, tokens: int) -> TrainStats:
        seconds = seconds_between(buffer.started, buffer.done)
        totals = KernelTotals.from_buffer_copy(buffer.totals.data)
        moved = 4 * self._job.stride * totals.rows_moved
        counts = totals.examples, totals.predictions, tokens, totals.kept
        return TrainStats(totals.loss, *counts, seconds, gpu_bytes=moved)


def _job_of(objective: Objective, slots: int) -> KernelArgs:
    return KernelArgs(
        words=objective.words,
        negative_offset=objective.layout[NEGATIVES].start,
        stride=stride_of(objective.size),
        negatives=max(objective.negatives, 0),
        window=objective.window,
        fixed_window=objective.fixed_window,
        forward_only=objective.forward_only,
        exact_cbow_gradient=objective.exact_cbow_gradient,
        slots=slots,
    )
