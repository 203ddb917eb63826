"""Works through frames, scoring the next ones while earlier ones are being summed.

From a frame's seed, all shards derive the same windows and negatives. Each computes its part of
every dot product, one shard sums the parts, and each then updates its own columns. So a shard sends
at most two floats for a prediction, however many shards there are.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import cast

import numpy as np

from sparkw2v.base.naming import named
from sparkw2v.errors import PeerError
from sparkw2v.native.matrices import Floats
from sparkw2v.native.row_copies import CompactReplica
from sparkw2v.native.sharding import TRAILER, ColumnShard, Frame
from sparkw2v.native.threads import results_of, stoppable_pool
from sparkw2v.native.training import Text, TrainStats
from sparkw2v.network.calls import Arrays, Call
from sparkw2v.network.mailbox import WAIT_SECONDS, Mailbox, Messages, Verb, request_of
from sparkw2v.word2vec.training.devices import StatsListener
from sparkw2v.word2vec.training.sharded.plan import (
    GATHERED_BATCH_BYTES,
    GATHERED_PART_BYTES,
    RepetitiveText,
    ShardedPlan,
)

_PARTS_IN_FLIGHT = 3
# Threads race, so the shards' results drift apart until the next batch brings them together.
_BATCH_TOKENS_PER_THREAD = 16_384
_RUNAWAY_WEIGHT = 1e5

DEPTH = 3
"""Frames that a thread has scored and not yet applied. It is fixed, so that timing has no
bearing on the weights."""

TOLERANCE = 0.5
"""See `ColumnShard`. Steps that are `DEPTH` frames stale oscillate from about 0.6."""


@dataclass(frozen=True)
class FramePart:
    """One shard's share of a frame's dot products."""

    frame: int
    shard: int
    oldest_awaited: int
    """The sender has the sums of all frames before this one."""
    values: Floats


Send = Callable[[FramePart], Floats | None]
"""Sends a part to an adder. None says that there is no sum yet, or that the reply was lost."""


def sender(call: Call) -> Send:
    """Returns the way to send parts to the `FrameAdder` that answers a call."""

    def send(part: FramePart) -> Floats | None:
        numbers = part.frame, part.shard, part.oldest_awaited
        reply = call(request_of(Verb.SUM, *numbers, arrays=[part.values]))
        return None if reply is None else reply[0]

    return send


class FrameAdder:
    """Sums the parts that come to a shard's mailbox, of the frames that it is responsible for.

    A part may come any number of times. The first counts, and all get the same sum.
    """

    def __init__(self, mailbox: Mailbox, shards: int) -> None:
        self._mailbox, self._shards, self._lock = mailbox, range(shards), threading.Lock()
        self._sums: dict[int, Floats] = {}
        self._oldest_awaited = [0] * shards
        mailbox.serve(Verb.SUM, self._add)

    def _add(self, frame: int, shard: int, oldest_awaited: int, arrays: Arrays) -> Arrays | None:
        """Takes a part, and returns its frame's sum, or None if that is not ready in time."""
        kinds: list[tuple[object, int]] = [(array.dtype, array.ndim) for array in arrays]
        if shard not in self._shards or kinds != [(np.float32, 1)]:
            raise PeerError("a call does not hold a shard's part of a frame")
        with self._lock:
            oldest = self._oldest_awaited
            oldest[shard] = max(oldest[shard], oldest_awaited)
            for done in [each for each in self._sums if each < min(oldest)]:
                del self._sums[done]
                self._mailbox.discard(done)
            if frame < oldest[shard]:  # a late copy, which nobody waits for
                return None
            self._mailbox.put(frame, shard, 0, arrays)
        if self._mailbox.wait_for_senders(frame, self._shards, WAIT_SECONDS):
            return None
        with self._lock:
            if frame not in self._sums and (parts := self._mailbox.peek(frame)):
                self._sums[frame] = _sum_of(parts)
            return [self._sums[frame]] if frame in self._sums else None


def _sum_of(parts: Messages) -> Floats:
    first, *others = (values for _, (values,) in sorted(parts.items()))  # in the shards' order
    if any(len(values) != len(first) for values in others):
        raise PeerError("the shards disagree on a frame; do all have the same sparkw2v?")
    with np.errstate(all="ignore"):  # the shards report divergence
        return cast(Floats, sum(others, first))


class FrameSums:
    """Gets one shard the sums of its frames.

    All shards must take the same frames in the same order.

    Of S shards, number n mod S adds up frame n.
    """

    def __init__(self, shard: int, adders: Sequence[Send], in_flight: int, timeout: float) -> None:
        self.shard, self._adders, self._timeout = shard, adders, timeout
        self._pool = ThreadPoolExecutor(in_flight)
        self._lock = threading.Lock()
        self._next, self._awaited = 0, set[int]()
        self._closed = False

    def next_frame(self) -> int:
        """Numbers a new frame, and notes that its sum is awaited."""
        with self._lock:
            self._awaited.add(frame := self._next)
            self._next += 1
        return frame

    def of(self, frame: int, values: Floats) -> Future[Floats]:
        """Sends this shard's part of a frame in the background, and returns the future sum."""
        return self._pool.submit(self._sum, frame, values)

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False)

    def _sum(self, frame: int, values: Floats) -> Floats:
        owner, deadline = frame % len(self._adders), time.monotonic() + self._timeout
        with self._lock:
            part = FramePart(frame, self.shard, min(self._awaited), values)
        while (total := self._adders[owner](part)) is None:
            if self._closed or time.monotonic() > deadline:
                raise PeerError(
                    f"shard {self.shard} waited {self._timeout:g} s for shard {owner} to sum a "
                    "frame; check that the executors reach each other, or raise "
                    f"{named('shardTimeout')}"
                )
        with self._lock:
            self._awaited.remove(frame)
        return total


def run_gathered(
    plan: ShardedPlan,
    shard: ColumnShard,
    sums: FrameSums,
    texts: Iterator[Text],
    listener: StatsListener,
) -> TrainStats:
    """Trains or scores the texts on whole rows, which the shards put together for each batch.

    Summed dot products are stale for a whole frame, so their steps must be damped. With few words
    or many negatives that stalls every row. Here each shard runs the replicas' kernel on the same
    rows, with no damping, and keeps its own columns of the result. If the weights have diverged,
    the loss is not finite.
    """
    replica, total = CompactReplica(shard.objective), TrainStats()
    columns = plan.columns(sums.shard)
    own = slice(columns.start, columns.stop)
    while batch := _list_batch(plan, replica, texts):
        replica.allocate()
        _gather(replica, shard, own, sums)
        _, stats = plan.device.train(replica, iter(batch), plan.threads, listener)
        shard.weights[replica.rows, : shard.columns] = replica.copies[1:, own]
        sound = -_RUNAWAY_WEIGHT < replica.copies.min() <= replica.copies.max() < _RUNAWAY_WEIGHT
        total += replace(
            stats,
            loss=stats.loss if sound else math.inf,
            kernel_seconds=stats.kernel_seconds * plan.partitions,
            sent_bytes=2 * (plan.partitions - 1) * 4 * replica.used * shard.objective.size,
        )
        replica.clear()
    return total


def _list_batch(plan: ShardedPlan, replica: CompactReplica, texts: Iterator[Text]) -> list[Text]:
    """Takes texts until they have enough tokens or rows. Every shard cuts at the same place."""
    batch, tokens = [], 0
    for text in texts:
        replica.list_rows(text)
        batch.append(text)
        tokens += len(text.tokens)
        full = replica.used * plan.row_bytes >= GATHERED_BATCH_BYTES
        if full or tokens >= _BATCH_TOKENS_PER_THREAD * plan.threads:
            break
    return batch


def _gather(replica: CompactReplica, shard: ColumnShard, own: slice, sums: FrameSums) -> None:
    """Fetches whole rows.

    Each shard sends zeros in the others' columns, so the sum of their parts is whole rows.
    """
    size, rows = shard.objective.size, replica.rows
    step = max(GATHERED_PART_BYTES // (4 * size), 1)
    pending: deque[tuple[Floats, Future[Floats]]] = deque()

    def receive() -> None:
        target, summed = pending.popleft()
        target[:] = summed.result().reshape(-1, size)

    for start in range(0, len(rows), step):
        chosen = rows[start : start + step]
        part = np.zeros((len(chosen), size), np.float32)
        part[:, own] = shard.weights[chosen, : shard.columns]
        target = replica.copies[start + 1 : start + 1 + step, :size]
        pending.append((target, sums.of(sums.next_frame(), part.ravel())))
        if len(pending) == _PARTS_IN_FLIGHT:
            receive()
    while pending:
        receive()


def run_frames(
    plan: ShardedPlan,
    shard: ColumnShard,
    sums: FrameSums,
    texts: Iterator[Text],
    listener: StatsListener,
) -> TrainStats:
    """Trains frames in step with the other shards.

    A shard that has diverged returns a loss that is not finite. So do all the others.
    """
    total = TrainStats()
    for kind, alike in groupby(texts, type):
        run = run_gathered if plan.gathers_rows or kind is RepetitiveText else _run_summed
        total += run(plan, shard, sums, alike, listener)
    return total


def _run_summed(
    plan: ShardedPlan,
    shard: ColumnShard,
    sums: FrameSums,
    texts: Iterator[Text],
    listener: StatsListener,
) -> TrainStats:
    lock = threading.Lock()

    def take() -> tuple[int, Text] | None:
        with lock:
            text = next(texts, None)
            return None if text is None else (sums.next_frame(), text)

    def work() -> TrainStats:
        spare, total = [Frame(shard) for _ in range(DEPTH)], TrainStats()
        scored: deque[tuple[Frame, Future[Floats], int, float]] = deque()
        while True:
            if taken := take():
                (number, text), frame, start = taken, spare.pop(), time.perf_counter()
                summed = sums.of(number, frame.score(text))
                scored.append((frame, summed, len(text.tokens), time.perf_counter() - start))
            if taken and spare:
                continue
            if not scored:
                return total
            spare.append(scored[0][0])
            stats = _apply(plan, *scored.popleft())
            total += stats
            listener(stats)

    with stoppable_pool(plan.threads) as pool:
        try:
            threads = [pool.submit(work) for _ in range(plan.threads)]
            return sum(results_of(threads), TrainStats())
        except BaseException:
            sums.close()  # or leaving the pool would wait for sums that never come
            raise


def _apply(
    plan: ShardedPlan, frame: Frame, summed: Future[Floats], tokens: int, seconds: float
) -> TrainStats:
    dots, start = summed.result(), time.perf_counter()
    loss, examples, predictions, kept = frame.apply(dots)
    if not np.isfinite(dots[-TRAILER:]).all():
        loss = math.inf
    seconds = (seconds + time.perf_counter() - start) * plan.partitions / plan.threads
    sent_bytes = 2 * (plan.partitions - 1) * dots.nbytes
    return TrainStats(loss, examples, predictions, tokens, kept, seconds, sent_bytes)
