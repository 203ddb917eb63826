"""A sharded fit. The shards run the loop, and the weights never come to the driver."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.segments import Segment
from sparkw2v.errors import Sparkw2vError
from sparkw2v.native.matrices import Floats, zeros
from sparkw2v.native.sharding import ColumnShard
from sparkw2v.native.training import Objective
from sparkw2v.storage.folder import Folder, Scratch
from sparkw2v.storage.manifests import Checkpoint
from sparkw2v.storage.parts import FetchedMatrix, as_parquet, open_parquet, reading
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training import peers
from sparkw2v.word2vec.training.backend import Word2VecBackend
from sparkw2v.word2vec.training.devices import StatsListener, ignore
from sparkw2v.word2vec.training.initial_state import initialise
from sparkw2v.word2vec.training.loop import (
    History,
    RoundListener,
    RoundRecord,
    WeightStore,
    check_history,
    record_round,
    train_rounds,
)
from sparkw2v.word2vec.training.peers import (
    FileChannel,
    Output,
    StatusWriter,
    WorkerContext,
    run_and_follow,
)
from sparkw2v.word2vec.training.placement import place_shards
from sparkw2v.word2vec.training.plan import Round
from sparkw2v.word2vec.training.preparation import (
    Word2VecCheckpoint,
    count_sessions,
    plan_fit,
    start_workers,
)
from sparkw2v.word2vec.training.replicated.round import check_loss
from sparkw2v.word2vec.training.sharded.pipeline import (
    DEPTH,
    TOLERANCE,
    FrameAdder,
    FrameSums,
    run_frames,
    sender,
)
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan, training_texts
from sparkw2v.word2vec.training.validation import slice_held_out

PART_BYTES = 64 << 20
"""Of whole rows, whose columns are one file of each shard. A checkpoint's file names go by it."""

StepSource = Callable[[range], Iterable[Segment]]
"""Gives the whole corpus's segments of some steps, in order."""


def shard_checkpoint(files: Folder) -> Checkpoint:
    """Returns the manifest that says which columns are current, beside the fit's own."""
    return Checkpoint(files, "sparkw2v sharded checkpoint", "shards.json")


@dataclass(frozen=True)
class ShardState:
    """How far the shards have come, and where their columns are."""

    history: History = field(default_factory=list)
    weights: str | None = None
    """The folder of the columns after the last round of `history`."""
    best: str | None = None
    """That of the columns to keep."""
    finished: bool = False

    @property
    def needed_columns(self) -> set[str]:
        return {name for name in (self.best, None if self.finished else self.weights) if name}


class ShardFolder:
    """The files that the driver and the shards of one fit share.

    They are its tables and each shard's columns; docs/formats.md describes them.
    """

    def __init__(self, files: Folder, plan: ShardedPlan) -> None:
        self.files, self._plan, self._checkpoint = files, plan, shard_checkpoint(files)
        self._step = max(PART_BYTES // (4 * plan.settings.vector_size), 1)

    def state(self) -> ShardState:
        """Reads how far the shards have come."""
        with self._checkpoint.reading():
            return ShardState(**self._checkpoint.read().get("state", {}))

    def read_complete_state(self) -> ShardState:
        """Reads the state, and refuses it if the columns that it names cannot be seen from here."""
        state, shards = self.state(), range(self._plan.partitions)
        for name in state.needed_columns:
            sizes = self.files.sizes(name)
            for file in (_file(name, at, rows.start) for at in shards for rows in self._blocks()):
                if not sizes.get(file):
                    raise self._checkpoint.damage_error(f"lacks {file}")
        return state

    def commit(self, state: ShardState) -> None:
        """Stores a state whose columns every shard has written, and removes all other columns."""
        with self._checkpoint.writing("columns", {"state": asdict(state)}):
            pass
        for name in set(self.files.children()) - state.needed_columns:
            if name.startswith("columns-"):
                self.files.remove(name)

    def write_tables(self, objective: Objective) -> None:
        for name, table in objective.tables().items():
            self._write(_table_file(name), table)

    def with_tables(self, outline: Objective) -> Objective:
        return outline.with_tables(
            lambda name: self._read(_table_file(name), (-1, 2) if name == "noise" else (-1,))
        )

    def write_columns(self, name: str, shard: int, weights: Floats) -> None:
        width = len(self._plan.columns(shard))
        for rows in self._blocks():
            self._write(_file(name, shard, rows.start), weights[rows, :width])

    def read_columns(self, name: str, shard: int, weights: Floats) -> None:
        for rows in self._blocks():
            block = self.columns(name, shard, rows)
            weights[rows, : block.shape[1]] = block

    def columns(self, name: str, shard: int, rows: slice) -> Floats:
        shape = rows.stop - rows.start, len(self._plan.columns(shard))
        return self._read(_file(name, shard, rows.start), shape)

    def matrix(self, name: str, rows: slice) -> FetchedMatrix:
        """Returns a range of the model's rows, joined from the shards' files a block at a time."""
        return _JoinedColumns(self, self._plan, name, rows, self._step)

    def _blocks(self) -> list[slice]:
        """Cuts the rows into blocks, of which none spans two matrices."""
        return [
            slice(at, min(at + self._step, rows.stop))
            for rows, _ in self._plan.layout.ranges.values()
            for at in range(rows.start, rows.stop, self._step)
        ]

    def _write(self, file: str, values: NDArray[Any]) -> None:
        self.files.write(file, as_parquet(pa.table({"value": values.ravel()})))

    def _read(self, file: str, shape: tuple[int, ...]) -> NDArray[Any]:
        with reading(self.files, file):
            table = open_parquet(self.files, file).read(use_threads=False)
            return np.asarray(table["value"]).reshape(shape)


class _JoinedColumns(FetchedMatrix):
    """A matrix whose blocks are put together from every shard's columns."""

    def __init__(
        self, folder: ShardFolder, plan: ShardedPlan, name: str, rows: slice, step: int
    ) -> None:
        length = rows.stop - rows.start
        super().__init__(range(0, length, step), length, plan.settings.vector_size)
        self.folder, self._files, self._name = folder.files, folder, name
        self._first_row, self._shards = rows.start, range(plan.partitions)

    def fetch(self, start: int, stop: int) -> Floats:
        rows = slice(self._first_row + start, self._first_row + stop)
        return np.hstack([self._files.columns(self._name, at, rows) for at in self._shards])


def _table_file(name: str) -> str:
    return f"tables/{'paces' if name == 'rate_scales' else name}.parquet"  # as version 1 spells it


def _file(name: str, shard: int, start: int) -> str:
    return f"{name}/{shard}/{start:010d}.parquet"


@dataclass(frozen=True)
class ShardJob:
    """The `PeerJob` of shards, which leave their result in their folder."""

    plan: ShardedPlan
    outline: Objective
    """The objective without its tables, which are in the folder."""
    files: ShardFolder
    held_out: Segment | None

    @property
    def folder(self) -> Folder:
        return self.files.files

    def peers_of(self, partition: int, peers: int) -> range:
        return range(peers)

    def run(self, context: WorkerContext) -> Iterator[Output]:
        """Trains one shard from the last whole checkpoint."""
        plan, number = self.plan, context.number
        if self.files.state().finished:  # the last attempt failed only as it was ending
            return iter(())
        FrameAdder(context.mailbox, len(context.calls))
        adders = [sender(call) for call in context.calls]
        sums = FrameSums(number, adders, DEPTH * plan.threads, plan.settings.shard_timeout)
        with closing(sums):
            store = ColumnStore(self, context.attempt, partial(context.segments, 0), sums)
            status = StatusWriter(FileChannel(self.folder), 0, store.history)
            listener = RoundListener() if number else status
            train_rounds(plan, store, self.held_out, listener, context.follows_a_loss)
        return iter(())

    def saved_rounds(self) -> int:
        return len(self.files.state().history)


class ColumnStore(WeightStore):
    """Keeps one shard's columns of every row, and trains them in step with the other shards."""

    def __init__(self, job: ShardJob, attempt: str, segments: StepSource, sums: FrameSums) -> None:
        self._plan, self._folder = plan, folder = job.plan, job.files
        self._attempt, self._segments, self._sums = attempt, segments, sums
        self._state, columns = folder.state(), plan.columns(sums.shard)
        self.history = self._state.history
        weights = zeros(plan.layout.rows, len(columns))
        if self._state.weights:
            folder.read_columns(self._state.weights, sums.shard, weights)
        else:
            initialise(weights, plan, columns)
        objective = folder.with_tables(job.outline)
        self._shard = ColumnShard(objective, weights, len(columns), TOLERANCE, plan.threads)

    def train(self, round_: Round, listener: StatsListener, is_last: bool) -> RoundRecord:
        plan, started = self._plan, time.perf_counter()
        texts = (
            text
            for epoch in round_.epochs
            for text in training_texts(plan, epoch, self._segments(round_.steps))
        )
        stats = run_frames(plan, self._shard, self._sums, texts, listener)
        check_loss(plan, stats)
        return record_round(round_, stats, started)

    def score(self, held_out: Segment) -> float:
        stats = run_frames(self._plan, self._shard, self._sums, slice_held_out(held_out), ignore)
        return stats.loss / max(stats.examples, 1)

    def snapshot(self, is_best: bool, to_resume: bool) -> None:
        """Every snapshot goes to the folder, and counts once all the shards have written it."""
        name = f"columns-{self._attempt}-{len(self.history)}"
        self._folder.write_columns(name, self._sums.shard, self._shard.weights)
        self.agree()
        self._commit(replace(self._state, weights=name, best=name if is_best else self._state.best))

    def finish(self, is_best: bool) -> None:
        if is_best or not self._state.best:
            self.snapshot(is_best=True, to_resume=True)
        self._commit(replace(self._state, finished=True))

    def agree(self, *choices: bool) -> list[bool]:
        """Waits for all the shards, and returns the first one's choices. Their clocks differ, and
        on different CPUs so may the last bits of their losses."""
        votes = np.array([*choices, True], np.float32) * (self._sums.shard == 0)
        agreed = self._sums.of(self._sums.next_frame(), votes.astype(np.float32)).result()
        return [bool(choice) for choice in agreed[:-1]]

    def _commit(self, state: ShardState) -> None:
        self._state = state
        if self._sums.shard == 0:
            self._folder.commit(state)


def fit_sharded(
    backend: Word2VecBackend, corpus: Corpus, settings: Settings, inputs: FitInputs
) -> Embedding:
    """Trains on shards. The model reads its matrices from their folder, which goes when the model
    does, unless it is the checkpoint. The backend copies the model out of that."""
    files = backend.shard_folder(settings)
    if settings.checkpoint_dir:
        return _fit(backend, corpus, settings, inputs, files, Word2VecCheckpoint(files, settings))
    scratch = Scratch(files.remove)
    try:
        model = _fit(backend, corpus, settings, inputs, files, None)
        with suppress(OSError):  # they go with the rest, then
            files.remove("tables")
        return replace(model, scratch=scratch)
    except BaseException:
        scratch.release()
        raise


def _fit(
    backend: Word2VecBackend,
    corpus: Corpus,
    settings: Settings,
    inputs: FitInputs,
    files: Folder,
    checkpoint: Word2VecCheckpoint | None,
) -> Embedding:
    if checkpoint and not checkpoint.found:
        shard_checkpoint(files).forget()
    stored_in = files if checkpoint else None
    fit = plan_fit(backend, corpus, settings, inputs, ShardedPlan, stored_in, checkpoint)
    count_sessions(fit, backend)
    fit.plan, fit.placement = place_shards(fit, backend, backend.executors(settings))
    plan, channel = fit.plan, peers.FileChannel(files)
    files.check_room(plan.stored_bytes, "the model")
    with start_workers(fit, backend, backend.shards) as shards:
        folder = ShardFolder(files, plan)
        folder.write_tables(fit.objective)
        state = folder.read_complete_state()
        with fit.progress(state.history) as progress:
            reader = peers.StatusReader(
                channel, progress.advance, progress.finish_round, len(state.history)
            )
            if not state.finished:
                outline = fit.objective.without_tables()
                job = ShardJob(plan, outline, folder, fit.held_out)
                run_and_follow(shards, job, reader, lambda *_: None)
                state = folder.read_complete_state()
            reader.catch_up(state.history)
    if not (state.finished and state.best):
        raise Sparkw2vError(f"the shards ended, but {files.path} does not hold their result")
    check_history(plan, fit.held_out, state.history)
    matrices = {name: folder.matrix(state.best, plan.layout[name]) for name in plan.layout.ranges}
    return fit.embedding(matrices, state.history)
