"""The arithmetic of one round, on any backend.

`train_partition` trains a replica, and returns its deltas and a report. `summarise` adds up the
reports, `merge_deltas` sums the deltas and damps the sums, and `check_merge` stops a fit that has
run away. Everything is added in the order of partitions, whatever order it arrived in.
docs/internals.md derives the rule.
"""

import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.hashing import stream_seed
from sparkw2v.base.naming import named
from sparkw2v.corpus.segments import Segment, join_segments
from sparkw2v.errors import DivergedError
from sparkw2v.native.matrices import Floats, RowIds
from sparkw2v.native.merging import DeltaTable, Packed, Rows, add, damp, gather, pack, scatter
from sparkw2v.native.tables import resample
from sparkw2v.native.threads import in_threads, raise_if_stopped
from sparkw2v.native.training import ModelInPlace, Noise, Objective, Replica, Text, TrainStats
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.objective import MANY_WORDS
from sparkw2v.word2vec.training.composition import bags_of
from sparkw2v.word2vec.training.devices import StatsListener, ignore
from sparkw2v.word2vec.training.plan import MOST_RECORDED_EPOCHS, Plan, Round
from sparkw2v.word2vec.training.replicated import curvature
from sparkw2v.word2vec.training.replicated.curvature import (
    MOMENT_REPORTERS,
    Directions,
    second_moments,
)
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.row_weights import resample_rows

_POINTS, _MOST_ROUNDS = 40, 10

_RUNAWAY_LOSS = 2 * math.log(2)  # per prediction: twice that of an untrained model
_RUNAWAY_STEP = 1e3  # in a packed row's scale; healthy ones are below 0.1
_RUNAWAY_VALUE = 127 * _RUNAWAY_STEP  # what such a row's top level stands for
_CHECKED_VALUES = 1 << 16  # at a time, which stay in the cache

_FEWEST_JOINED_TEXTS = 8  # for each thread in a round, so that the threads end together
_BATCH_STEPS = 128  # whose texts give each other their noise, and so are in memory together
_FEWEST_NOISE_TEXTS, _FEWEST_NOISE_TOKENS = 4, 1024  # fewer are no fair sample of the corpus

_SPAN_BYTES = 4 << 20  # of sums, which then stay in the cache while they are damped and packed


@dataclass(frozen=True)
class RowChanges:
    """What is to become of some rows of the model."""

    rows: RowIds
    packed: Packed | Floats
    """Changes to add to them; or their new values, where the plan `is_single_threaded`."""

    @property
    def arrays(self) -> list[NDArray[Any]]:
        packed = self.packed
        return [packed.levels, packed.scales] if isinstance(packed, Packed) else [packed]

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + sum(array.nbytes for array in self.arrays)

    def apply_to(self, matrix: Floats) -> None:
        if isinstance(self.packed, Packed):
            add(matrix, self.rows, self.packed)
        else:
            scatter(matrix, self.rows, self.packed)


@dataclass(frozen=True)
class ReplicaDelta:
    """One replica's changes to the rows that it touched, and their usage."""

    partition: int
    change: RowChanges
    usage: Floats

    def __getitem__(self, chosen: slice | NDArray[np.intp]) -> "ReplicaDelta":
        change = RowChanges(self.change.rows[chosen], self.change.packed[chosen])
        return ReplicaDelta(self.partition, change, self.usage[chosen])


@dataclass(frozen=True)
class ReplicaReport:
    """One replica's stats for a round, and what it measured of the curvature."""

    partition: int
    stats: TrainStats
    moments: NDArray[np.float32] | None
    """The second moments of its input rows and of its output rows; see `second_moments`."""
    usage: float
    """How much those moments count."""


@dataclass(frozen=True)
class RoundSummary:
    """What all the replicas' reports come to. It is worked out once, for every reducer or owner."""

    stats: TrainStats
    directions: tuple[Directions, Directions] | None
    """Those to damp input rows and output rows along, or None for a plain sum or average."""


@dataclass(frozen=True)
class MergeResult:
    """A round's merged changes, and the replicas' summed stats."""

    changes: list[RowChanges]
    stats: TrainStats


class LossCurve:
    """Listens to a round and cuts it into stretches, unless the rounds alone make a curve."""

    def __init__(self, plan: Plan, round_: Round, listener: StatsListener) -> None:
        self._listener, self._lock = listener, threading.Lock()
        self._stretch_tokens = plan.tokens * plan.settings.epochs / _POINTS
        is_wanted = plan.partitions == 1 and round_.number < _MOST_ROUNDS
        self._stretches = [TrainStats()] if is_wanted and len(plan.rounds()) <= _MOST_ROUNDS else []

    def advance(self, stats: TrainStats) -> None:
        if self._stretches:
            with self._lock:
                self._stretches[-1] += stats
                if self._stretches[-1].tokens >= self._stretch_tokens:
                    self._stretches.append(TrainStats())
        self._listener(stats)

    def points(self) -> list[list[float]]:
        """Returns the tokens, kernel seconds and mean loss of each stretch."""
        return [
            [each.tokens, each.kernel_seconds, each.loss / max(each.examples, 1)]
            for each in self._stretches
            if each.tokens
        ]


def check_merge(plan: Plan, merged: MergeResult) -> None:
    """Stops a fit whose round had a runaway loss, or whose changes are huge.

    A merge that only raises the loss stands. A bot's rows or a restarted rate do that to a sound
    round, and refusing such rounds costs far more than any bad merge that it would catch.
    """
    check_loss(plan, merged.stats)
    for change in merged.changes:
        if not isinstance(change.packed, Packed):
            check_values(plan, change.packed)
        elif not (change.packed.scales < _RUNAWAY_STEP).all():
            raise _diverged_error(plan)


def check_loss(plan: Plan, stats: TrainStats) -> None:
    """Stops a fit whose loss is twice that of an untrained model."""
    if not stats.loss <= _RUNAWAY_LOSS * stats.predictions:
        raise _diverged_error(plan)


def check_values(plan: Plan, rows: Floats) -> None:
    """Stops a fit whose trained rows are huge, or not numbers."""
    values = rows.reshape(-1)
    for start in range(0, len(values), _CHECKED_VALUES):
        some = values[start : start + _CHECKED_VALUES]
        if not (some.min() > -_RUNAWAY_VALUE and some.max() < _RUNAWAY_VALUE):
            raise _diverged_error(plan)


def _diverged_error(plan: Plan) -> DivergedError:
    fix = f"lower {named('stepSize')} from {plan.settings.step_size:g}"
    if plan.settings.merge == "sum" and plan.replicas > 1:
        fix = f"set {named('merge')} to 'damped', or {fix}"
    return DivergedError(f"training diverged; {fix}")


def train_partition(
    plan: ReplicatedPlan,
    replica: Replica,
    round_: Round,
    partition: int,
    segments: Iterable[Segment],
    listener: StatsListener = ignore,
    gpu: int = 0,
) -> tuple[ReplicaDelta, ReplicaReport]:
    """Trains a replica of a whole model on a partition's segments of one round, and clears it."""
    texts = make_texts(plan, replica.objective, round_, partition, segments)
    curve = LossCurve(plan, round_, listener)
    usage, stats = plan.device.train(replica, texts, plan.threads, curve.advance, gpu)
    rows = np.sort(replica.rows)
    rows = rows[has_moved(replica, rows, usage)]
    slots = replica.slots[rows]
    packed = pack_changes(plan, replica, slots, replica.base, rows)
    stats = replace(stats, sent_bytes=len(rows) * plan.change_bytes, curve=curve.points())
    report = make_report(plan, replica, partition, stats, usage)
    replica.clear()
    return ReplicaDelta(partition, RowChanges(rows, packed), usage[slots]), report


def train_in_place(
    plan: ReplicatedPlan,
    model: ModelInPlace,
    round_: Round,
    segments: Iterable[Segment],
    listener: StatsListener,
) -> TrainStats:
    """Trains the model itself on the only partition's segments of one round."""
    curve = LossCurve(plan, round_, listener)
    texts = make_texts(plan, model.objective, round_, 0, segments)
    _, stats = plan.device.train(model, texts, 1, curve.advance)
    if round_.steps.stop == plan.partitioner.steps:  # a short round would not repay reading it all
        check_values(plan, model.copies)
    return replace(stats, curve=curve.points())


def pack_changes(
    plan: ReplicatedPlan, replica: Replica, slots: RowIds, before: Rows, before_rows: RowIds
) -> Packed | Floats:
    """Returns the values in some slots, or how they differ from `before[before_rows]`."""
    size = plan.settings.vector_size
    if plan.is_single_threaded:
        return cast(Floats, gather(replica.copies, slots, size))
    return pack(size, replica.copies, slots, before, before_rows, plan.use_bfloat16)


def make_texts(
    plan: ReplicatedPlan,
    objective: Objective,
    round_: Round,
    partition: int,
    segments: Iterable[Segment],
) -> Iterator[Text]:
    """Turns a round's segments into texts, with random streams, learning rates and noise."""
    settings, steps, own = plan.settings, plan.partitioner.steps, round_.steps
    is_split = settings.epochs <= MOST_RECORDED_EPOCHS
    joined = _joined_steps(plan, round_)
    median_uses = plan.median_count * len(own) / (steps * plan.replicas)
    are_words_scarce = median_uses < plan.optimiser.scarce_uses
    batches = max(len(own) // _BATCH_STEPS, 1)

    def texts_of(batch: Iterable[Segment], epoch: int) -> Iterator[Text]:
        for _, run in groupby(batch, lambda segment: (segment.step - own.start) // joined):
            parts = list(run)
            read, before, total = join_segments(parts), epoch * steps, settings.epochs * steps
            whole = read
            if read.weights is not None:
                whole = resample_rows(read, plan.mean_weight, settings.seed, epoch)
            yield Text(
                whole.tokens,
                whole.lengths,
                stream_seed(settings.seed, epoch, whole.step, partition),
                plan.learning_rate((before + whole.step) / total),
                plan.learning_rate((before + parts[-1].step + 1) / total),
                whole.documents if settings.trains_documents else None,
                epoch=epoch if is_split else 0,
                surplus=len(whole.tokens) - len(read.tokens),
            )

    if len(round_.epochs) > 1:
        segments = list(segments)  # only a small corpus has such rounds
    for epoch in round_.epochs:
        for _, batch in groupby(segments, lambda s: (s.step - own.start) * batches // len(own)):
            texts = texts_of(batch, epoch)
            yield from _with_own_noise(objective, list(texts)) if are_words_scarce else texts


def _joined_steps(plan: ReplicatedPlan, round_: Round) -> int:
    """Returns how many steps make one text. Among many replicas a segment is so short that a call
    for each costs as much as training it."""
    if plan.replicas == 1 or plan.words < MANY_WORDS or not plan.settings.negative:
        return 1
    most = plan.optimiser.joined_tokens // plan.partitioner.segment_tokens
    return max(min(most, len(round_.steps) // (_FEWEST_JOINED_TEXTS * plan.threads)), 1)


def _with_own_noise(objective: Objective, texts: list[Text]) -> list[Text]:
    """Has each text draw its rare negatives from the others' tokens, whose rows the replica holds
    anyway. Its own tokens share its subject, and would push apart the words that belong together.
    """
    weights, common = objective.noise_weights, objective.common_noise
    if weights is None or common is None or len(texts) < _FEWEST_NOISE_TEXTS:
        return texts
    rare, places, tokens = resample([text.tokens for text in texts], weights)
    if tokens < _FEWEST_NOISE_TOKENS:  # by weight, so that common words count for nothing
        return texts
    words = np.concatenate([rare, common.beside(len(rare) * (1 - 1 / len(texts)))])
    return [text._replace(noise=Noise(words, own)) for text, own in zip(texts, places, strict=True)]


def has_moved(replica: Replica, rows: RowIds, usage: Floats) -> NDArray[np.bool_]:
    """Says which of a trained replica's rows have changes to send."""
    moved: NDArray[np.bool_] = usage[replica.slots[rows]] != 0
    if (frozen := replica.objective.frozen) is not None:  # racing threads may have moved one
        inputs = rows < len(frozen)
        moved[inputs] &= ~frozen[rows[inputs]]
    return moved


def make_report(
    plan: ReplicatedPlan, replica: Replica, partition: int, stats: TrainStats, usage: Floats
) -> ReplicaReport:
    """Returns a trained replica's report, with second moments if it is one that measures them."""
    if not plan.damps_merges or partition >= MOMENT_REPORTERS:
        return ReplicaReport(partition, stats, None, 0.0)
    rows = np.sort(replica.rows[usage[1 : replica.used + 1] != 0])
    rows = np.delete(
        rows, slice(*np.searchsorted(rows, [plan.layout.shared.start, plan.layout.shared.stop]))
    )
    used, inputs = usage[replica.slots[rows]], int(np.searchsorted(rows, plan.layout.input_rows))
    measured = partial(_effective_rows, replica), rows, used, inputs
    moments = second_moments(plan.settings, *measured, partition, plan.partitions)
    return ReplicaReport(partition, stats, moments, float(used[:inputs].sum(dtype=np.float64)))


def _effective_rows(replica: Replica, rows: RowIds) -> Floats:
    """Returns rows as they meet those opposite: a word's as the mean of its bag."""
    values, objective = replica.copies[replica.slots[rows]], replica.objective
    if bags := bags_of(objective):
        shared = bags.chosen(rows[is_word := rows < objective.words].astype(np.int64))
        sums = Bags(replica.slots[shared.rows].view(np.int32), shared.bounds).sums(replica.copies)
        values[is_word] = (values[is_word] + sums) / (shared.lengths[:, None] + 1)
    return values[:, : objective.size]


def summarise(plan: ReplicatedPlan, reports: Iterable[ReplicaReport]) -> RoundSummary:
    """Adds up the replicas' stats and second moments."""
    reports = sorted(reports, key=attrgetter("partition"))
    stats = sum((report.stats for report in reports), TrainStats())
    total = sum(report.usage for report in reports)
    if not 0 < total < np.inf:
        return RoundSummary(stats, None)
    moments = [report.moments for report in reports if report.moments is not None]
    shares = [report.usage / total for report in reports if report.moments is not None]
    return RoundSummary(stats, curvature.directions(plan.settings, moments, shares))


def merge_deltas(
    plan: ReplicatedPlan,
    summary: RoundSummary,
    deltas: Iterable[ReplicaDelta],
    input_rows: int,
    threads: int = 1,
) -> list[RowChanges]:
    """Merges the deltas of any set of rows, of which those numbered below `input_rows` are inputs.

    A row's result does not depend on which other rows are merged with it.
    """
    deltas = sorted((d for d in deltas if len(d.usage)), key=attrgetter("partition"))
    if plan.partitions == 1 or not deltas:
        return [delta.change for delta in deltas]
    size = plan.settings.vector_size
    table = DeltaTable(
        size, [(d.change.rows, d.usage, cast(Packed, d.change.packed)) for d in deltas]
    )

    def merge(span: range) -> RowChanges:
        raise_if_stopped()
        rows, sums, usage, replicas, touches = table.sums(span)
        if summary.directions:
            inputs = int(np.searchsorted(rows, input_rows))
            sides = slice(inputs), slice(inputs, None)
            for side, along in zip(sides, summary.directions, strict=True):
                axes = along.basis, along.inverse, along.curvatures, along.rest
                damp(sums[side], usage[side], replicas[side], *axes)
        elif plan.settings.merge != "sum":
            with np.errstate(all="ignore"):  # `check_merge` reports divergence
                sums /= touches[:, None]
        return RowChanges(rows.copy(), pack(size, sums, np.arange(len(rows), dtype=np.uint32)))

    first = min(int(delta.change.rows[0]) for delta in deltas)
    rows = range(first, max(int(delta.change.rows[-1]) for delta in deltas) + 1)
    step = max(min(_SPAN_BYTES // plan.row_bytes, plan.block_rows), 1)
    spans = [rows[at : at + step] for at in range(0, len(rows), step)]
    return [change for change in in_threads(merge, spans, threads) if len(change.rows)]
