"""The weight store of `modelPlacement="executors"`. Every owner runs the loop on its own.

In a round, each replica lists its rows, fetches and trains them, and sends the deltas to their
owners. Owner 0 sums the second moments, and every owner then damps and applies its own rows' sums.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from sparkw2v.corpus.segments import Segment
from sparkw2v.native.matrices import Floats, RowIds, zeros
from sparkw2v.native.merging import Packed, Rows, scatter
from sparkw2v.native.row_copies import CompactReplica
from sparkw2v.native.threads import in_threads, results_of
from sparkw2v.native.training import Objective, Replica, Text, Trainer, TrainStats
from sparkw2v.network.calls import Arrays, as_array, from_array
from sparkw2v.network.mailbox import Messages, Verb
from sparkw2v.storage.manifests import Checkpoint
from sparkw2v.storage.parts import PART_BYTES, PartsMatrix
from sparkw2v.word2vec.training.composition import HeldRows, add_subword_rows, subtract_subword_rows
from sparkw2v.word2vec.training.devices import StatsListener
from sparkw2v.word2vec.training.initial_state import RandomVectors, WarmStartWeights
from sparkw2v.word2vec.training.loop import RoundRecord, WeightStore, record_round
from sparkw2v.word2vec.training.owners.group import (
    Group,
    OwnedMatrix,
    Piece,
    piece_rows,
    scatter_matrix,
    write_table,
)
from sparkw2v.word2vec.training.peers import WorkerContext
from sparkw2v.word2vec.training.plan import Round
from sparkw2v.word2vec.training.replicated.curvature import Directions
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.replicated.round import (
    MergeResult,
    ReplicaDelta,
    ReplicaReport,
    RoundSummary,
    RowChanges,
    check_merge,
    has_moved,
    make_report,
    make_texts,
    merge_deltas,
    pack_changes,
    summarise,
    train_partition,
)
from sparkw2v.word2vec.training.validation import (
    mean_loss,
    score_steps,
    slice_held_out,
    steps_to_score,
)

_STAGE_FILL = 0.9  # of a piece for each owner, so that one with more than its share needs no second
_STAGE_GROWTH = 1 / 8  # of the rows so far


def stage_rows(plan: ReplicatedPlan, owners: int, asked: float) -> float:
    """Returns how many new rows make a stage, for a replica that has `asked` for some already.

    Stages add hardly any calls. Later ones grow, as threads wait for each other between two.
    """
    return max(_STAGE_FILL * owners * piece_rows(plan), _STAGE_GROWTH * asked)


class Phases:
    """Shares out this process's processor time, of which gRPC's threads take some unseen."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._thread, self._lock, self._open = threading.local(), threading.Lock(), ""

    @contextmanager
    def time_phase(self, phase: str) -> Iterator[None]:
        """Gives a phase the time of all threads, but for what they `claim` meanwhile."""
        started, self._thread.claimed, self._open = time.process_time(), time.thread_time(), phase
        yield
        with self._lock:
            self._seconds[phase] += time.process_time() - started

    def claim(self, phase: str) -> None:
        """Gives a phase this thread's time since its last claim, or since the open phase or the
        thread itself began. Its clock is a system call that holds the GIL, so claim seldom."""
        before, self._thread.claimed = getattr(self._thread, "claimed", 0.0), time.thread_time()
        with self._lock:
            self._seconds[phase] += self._thread.claimed - before
            self._seconds[self._open] -= self._thread.claimed - before

    def take(self) -> dict[str, float]:
        """Returns the seconds since the last call, by the keys of a round's record."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        return {f"{phase}CpuSeconds": spent for phase, spent in seconds.items()}


class _TimedTexts(Iterator[Text]):
    """Has each thread that finds no more texts claim its time as training."""

    def __init__(self, texts: Iterator[Text], phases: Phases) -> None:
        self._texts, self._phases = texts, phases

    def __next__(self) -> Text:
        try:
            return next(self._texts)
        except StopIteration:
            self._phases.claim("train")
            raise


def summarise_together(
    plan: ReplicatedPlan, group: Group, reports: list[ReplicaReport]
) -> RoundSummary:
    """Brings every owner's reports to the root, and its summary to all."""
    heads = [(r.partition, astuple(r.stats), r.usage, r.moments is not None) for r in reports]
    moments = np.array([r.moments for r in reports if r.moments is not None], np.float32)

    def rule(everyones: list[Arrays]) -> Arrays:
        summary = summarise(plan, (r for sent in everyones for r in _reports(sent)))
        sides = summary.directions or ()
        head = astuple(summary.stats), [along.rest for along in sides]
        return [as_array(head), *(a for s in sides for a in (s.basis, s.inverse, s.curvatures))]

    head, *axes = group.all_reduce([as_array(heads), moments], rule)
    stats, rests = from_array(head)
    if not axes:
        return RoundSummary(TrainStats(*stats), None)
    inputs = Directions(axes[0], axes[1], axes[2], rests[0])
    return RoundSummary(
        TrainStats(*stats), (inputs, Directions(axes[3], axes[4], axes[5], rests[1]))
    )


def _reports(sent: Arrays) -> Iterator[ReplicaReport]:
    moments = iter(sent[1])
    for partition, stats, usage, measured in from_array(sent[0]):
        yield ReplicaReport(
            partition, TrainStats(*stats), next(moments) if measured else None, usage
        )


class _Stage(NamedTuple):
    """Consecutive texts, and the rows that no earlier text uses, which are on their way."""

    texts: list[Text]
    arrivals: list[tuple[Piece, Future[Rows]]]


class _Fetched(NamedTuple):
    """A piece's rows as they came, which its changes are measured from."""

    piece: Piece
    values: Rows


class FetchingReplica:
    """The one replica of an owner, on which it trains its partitions in turn.

    Windows and negatives come from seeds and not from weights, so the rows that some text will use
    are listed first. Only those are fetched, and no step takes time in proportion to the
    vocabulary. They are asked for in stages, so most come while it lists and trains.
    """

    def __init__(
        self,
        plan: ReplicatedPlan,
        objective: Objective,
        context: WorkerContext,
        group: Group,
        phases: Phases,
    ) -> None:
        self._plan, self._context, self._group, self._phases = plan, context, group, phases
        self._replica = CompactReplica(objective)

    def train(
        self, round_: Round, partition: int, step: int, listener: StatsListener
    ) -> ReplicaReport:
        """Trains a partition's share of a round, and sends the deltas to their owners in `step`."""
        plan, replica, phases = self._plan, self._replica, self._phases
        fetched: dict[int, _Fetched] = {}  # each is freed once its changes are sent

        def as_rows_arrive(stages: deque[_Stage]) -> Iterator[Text]:
            while stages:
                fetched.update(enumerate(self._fill(stages[0]), len(fetched)))
                yield from stages.popleft().texts

        with phases.time_phase("fetch"):
            segments = self._context.segments(partition, round_.steps)
            texts = make_texts(plan, replica.objective, round_, partition, segments)
            texts = as_rows_arrive(self._ask_for(texts, plan.use_bfloat16))
            first = list(islice(texts, 1))  # frozen and busy rows are copied before any training
            replica.hold_frozen_rows()
            phases.claim("fetch")
            texts = _TimedTexts(chain(first, texts), phases)
            usage, stats = plan.device.train(replica, texts, plan.threads, listener)
        with phases.time_phase("send"):
            send = partial(self._send_changes, step, partition, usage, fetched)
            sending = [self._group.start(send, number) for number in range(len(fetched))]
            phases.claim("send")
            report = make_report(plan, replica, partition, stats, usage)
            phases.claim("agree")
            stats = replace(stats, sent_bytes=sum(results_of(sending)) * plan.change_bytes)
            stats = replace(stats, fetched_bytes=replica.used * plan.fetch_bytes)
            replica.clear()
        return replace(report, stats=stats)

    def score(self, slices: Sequence[list[Text]]) -> list[tuple[float, int]]:
        """Returns the loss and the number of examples of each slice's steps, by the exact rows."""
        with self._phases.time_phase("fetch"):
            for stage in self._ask_for((text for steps in slices for text in steps), rounded=False):
                self._fill(stage)
        self._phases.take()  # it is no part of a round
        scores = in_threads(
            partial(score_steps, Trainer(self._replica)), slices, self._plan.threads
        )
        self._replica.clear()
        return scores

    def _ask_for(self, texts: Iterator[Text], rounded: bool) -> deque[_Stage]:
        """Lists the texts' rows and makes room for them. Each stage's calls start at once."""
        replica, group, objective = self._replica, self._group, self._replica.objective
        fetch, stages, asked = partial(group.fetch, rounded=rounded), deque[_Stage](), 0

        def enough() -> float:
            if objective.frozen is not None:  # `hold_frozen_rows` needs them all
                return math.inf
            return asked + stage_rows(self._plan, group.size, asked)

        while listed := self._list(texts, enough()):
            if objective.busy_rows is not None and not stages and replica.used >= enough():
                self._add_rows(objective.busy_rows.rows)  # a later stage would be too late
            pieces, asked = group.pieces(replica.rows[asked:]), replica.used
            self._phases.claim("sort")
            stages.append(_Stage(listed, [(piece, group.start(fetch, piece)) for piece in pieces]))
            self._phases.claim("fetch")
        replica.allocate()
        return stages

    def _list(self, texts: Iterator[Text], enough: float) -> list[Text]:
        """Takes texts and lists their rows, until the replica has `enough`."""
        replica, listed, lock = self._replica, list[Text](), threading.Lock()

        def take() -> Text | None:
            with lock:
                if text := next(texts, None):
                    listed.append(text)
                return text

        def list_some(_: int) -> None:
            while replica.used < enough and (text := take()):
                replica.list_rows(text)
                self._group.mailbox.heartbeat += 1
            self._phases.claim("list")

        in_threads(list_some, range(self._plan.threads), self._plan.threads)
        return listed

    def _add_rows(self, rows: RowIds) -> None:
        """Gives a slot to those of some rows that have none."""
        replica = self._replica
        replica.assign(np.concatenate([replica.rows, rows[replica.slots[rows] == 0]]))

    def _fill(self, stage: _Stage) -> list[_Fetched]:
        """Waits for a stage's rows, and copies them into the replica."""
        replica = self._replica

        def copy_in(arrival: tuple[Piece, Future[Rows]]) -> _Fetched:
            piece, values = arrival[0], arrival[1].result()
            slots = replica.slots.take(self._group.ownership.rows_of(piece))
            scatter(replica.copies, slots, values)
            return _Fetched(piece, values)

        return in_threads(copy_in, stage.arrivals, self._plan.threads)

    def _send_changes(
        self, step: int, partition: int, usage: Floats, fetched: dict[int, _Fetched], number: int
    ) -> int:
        """Sends the changes of a piece's rows, and returns how many had any."""
        (piece, before), replica = fetched.pop(number), self._replica
        rows = self._group.ownership.rows_of(piece)
        moved = np.flatnonzero(has_moved(replica, rows, usage))
        slots = replica.slots.take(rows.take(moved))  # quicker than indexing
        packed = pack_changes(self._plan, replica, slots, before, moved.astype(np.uint32))
        change = RowChanges(piece.places.take(moved), packed)
        delta = ReplicaDelta(partition, change, usage.take(slots))
        self._send_delta(step, piece.owner, number, delta)
        return len(moved)

    def _send_delta(self, step: int, owner: int, number: int, delta: ReplicaDelta) -> None:
        arrays = delta.change.rows, delta.usage, *delta.change.arrays
        self._group.send(step, owner, Verb.DELTA, (delta.partition, number), arrays)


class WholeReplica(FetchingReplica):
    """The replica of a GPU, which draws its own negatives as it goes, and so needs every row."""

    def train(
        self, round_: Round, partition: int, step: int, listener: StatsListener
    ) -> ReplicaReport:
        plan, group, rows = self._plan, self._group, self._plan.layout.rows
        with self._phases.time_phase("fetch"):
            model = group.fetch_range(range(rows), zeros(rows, plan.settings.vector_size))
        with self._phases.time_phase("train"):
            replica = Replica(self._replica.objective, model)
            work = round_, partition, self._context.segments(partition, round_.steps)
            delta, report = train_partition(plan, replica, *work, listener, self._context.gpu)

        def send(numbered: tuple[int, Piece]) -> None:
            number, piece = numbered
            part = delta[np.searchsorted(delta.change.rows, group.ownership.rows_of(piece))]
            change = RowChanges(piece.places, part.change.packed)
            self._send_delta(step, piece.owner, number, replace(part, change=change))

        with self._phases.time_phase("send"):
            group.each(send, enumerate(group.pieces(delta.change.rows)))
        return replace(report, stats=replace(report.stats, fetched_bytes=rows * plan.fetch_bytes))


def read_deltas(messages: Messages) -> list[ReplicaDelta]:
    """Reads the deltas that replicas sent. Their rows are places with this owner."""
    return [
        ReplicaDelta(
            partition, RowChanges(places, Packed(values, *scales) if scales else values), usage
        )
        for (partition, _), (places, usage, values, *scales) in messages.items()
    ]


class Start(NamedTuple):
    """What owners start from, unless they find a checkpoint."""

    objective: Objective
    earlier_words: int
    cold_words: NDArray[np.int64]
    warm_start: list[WarmStartWeights]


class OwnerStore(WeightStore):
    """Keeps one owner's rows. Between the store's calls, no owner reads another's."""

    def __init__(
        self,
        plan: ReplicatedPlan,
        start: Start,
        checkpoint: Checkpoint | None,
        context: WorkerContext,
        group: Group,
    ) -> None:
        self._plan, self._checkpoint, self._group = plan, checkpoint, group
        self._size, self._own, self._phases = plan.settings.vector_size, group.own, Phases()
        self.partitions = range(group.number, plan.partitions, group.size)
        kind = WholeReplica if plan.device.is_gpu else FetchingReplica
        self._replica = kind(plan, start.objective, context, group, self._phases)
        self._objective, self._cold_words = start.objective, start.cold_words
        found = group.broadcast_from_root(
            checkpoint.read() if checkpoint and not group.number else {}
        )
        self.history = found.get("rounds", [])
        if checkpoint and self.history:
            self._restore(checkpoint, found)
        else:
            for warm_start in (WarmStartWeights(RandomVectors(plan), 0), *start.warm_start):
                scatter_matrix(group, warm_start, self._own.weights)
            group.wait_for_all()
            subtract_subword_rows(start.objective, self._held_rows(), start.earlier_words)
        group.wait_for_all()

    def train(self, round_: Round, listener: StatsListener, is_last: bool) -> RoundRecord:
        plan, group, started = self._plan, self._group, time.perf_counter()

        def hear(stats: TrainStats) -> None:
            group.mailbox.heartbeat += 1
            listener(stats)

        step = group.new_step()
        reports = [self._replica.train(round_, each, step, hear) for each in self.partitions]
        with self._phases.time_phase("send"):  # the slower owners' deltas are still coming in
            summary = summarise_together(plan, group, reports)
            self._phases.claim("agree")
        # An owner reports only once its deltas have arrived, so all are here.
        deltas = read_deltas(group.mailbox.take(step))
        inputs = group.ownership.places_below(plan.layout.input_rows, group.number)
        with self._phases.time_phase("merge"):
            changes = merge_deltas(plan, summary, deltas, inputs, plan.threads)
            check_merge(plan, merged := MergeResult(changes, summary.stats))
            group.each(lambda change: change.apply_to(self._own.weights), merged.changes)
        figures = self._phases.take() | {"updateBytes": sum(c.nbytes for c in merged.changes)}
        # This also holds every owner back until all have applied their changes.
        totals = group.all_reduce_json(figures, _totals)
        record = record_round(round_, merged.stats, started)
        return cast(RoundRecord, record | totals)

    def score(self, held_out: Segment) -> float:
        group = self._group
        numbered = list(enumerate(slice_held_out(held_out)))[group.number :: group.size]
        scores = self._replica.score([steps_to_score(self._plan.settings, t) for _, t in numbered])

        def in_order(everyones: list[Any]) -> float:
            return mean_loss(
                score for _, score in sorted(each for own in everyones for each in own)
            )

        own = [(number, score) for (number, _), score in zip(numbered, scores, strict=True)]
        return float(group.all_reduce_json(own, in_order))

    def agree(self, *choices: bool) -> list[bool]:
        return list(self._group.broadcast_from_root(choices))

    def snapshot(self, is_best: bool, to_resume: bool) -> None:
        """Writes the checkpoint that the driver's store would, so either placement resumes it."""
        if is_best:
            self._own.best = None  # freed first: there may be no room for two
            self._own.best = self._own.weights.copy()
        if not (to_resume and (checkpoint := self._checkpoint)):
            return
        group, rows = self._group, slice(0, self._plan.layout.rows)
        manifest = {} if group.number else checkpoint.read() | {"rounds": self.history}
        with nullcontext() if group.number else checkpoint.writing("round", manifest) as parts:
            write = partial(write_table, group, checkpoint.folder, parts)
            matrix = partial(OwnedMatrix, group, rows, self._size, PART_BYTES)
            manifest["weights"] = write("weights", matrix())
            if self._own.best is not None:
                manifest["bestWeights"] = write("best_weights", matrix(best=True))

    def finish(self, is_best: bool) -> None:
        if self._own.best is not None and not is_best:
            self._own.weights = self._own.best
        self._own.best = None
        self._group.wait_for_all()
        add_subword_rows(self._objective, self._held_rows(), self._cold_words)

    def _held_rows(self) -> HeldRows:
        group = self._group
        return HeldRows(
            self._own.weights, group.number, group.size, group.fetch_rows, group.wait_for_all
        )

    def _restore(self, checkpoint: Checkpoint, found: dict[str, Any]) -> None:
        shape, own = (self._plan.layout.rows, self._size), self._own
        if found.get("bestWeights"):
            own.best = np.zeros_like(own.weights)
        for name, target in (("weights", own.weights), ("bestWeights", own.best)):
            if target is not None:
                with checkpoint.reading():
                    stored = PartsMatrix(checkpoint.folder, found[name], *shape)
                scatter_matrix(self._group, WarmStartWeights(stored, 0), target)


def _totals(everyones: list[dict[str, float]]) -> dict[str, float]:
    return {name: sum(figures.get(name, 0) for figures in everyones) for name in everyones[0]}
