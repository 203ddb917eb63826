"""What word2vec's peers have beyond any others, and how tasks tell the driver of their rounds."""

import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from sparkw2v.corpus.segments import Segment
from sparkw2v.native.training import TrainStats
from sparkw2v.network.peers import (
    Channel,
    FileChannel,
    Output,
    PeerJob,
    PeerRunner,
    Receive,
    WorkerContext,
    follow_job,
)
from sparkw2v.storage.parts import BlockMatrix, Matrix
from sparkw2v.word2vec.training.devices import StatsListener
from sparkw2v.word2vec.training.loop import History, RoundListener, RoundRecord

__all__ = ["Channel", "FileChannel", "Output", "WorkerContext"]

SECONDS = 0.5
_HISTORY = -1  # stands for a task's number: the rounds are written apart, and only when they grow


class BackgroundChannel(FileChannel):
    """Writes without waiting, for tasks that must train even if they cannot reach the folder."""

    _writer: threading.Thread | None = None

    def write(self, task: int, status: bytes) -> None:
        def write() -> None:
            with suppress(OSError):
                FileChannel.write(self, task, status)

        if not (self._writer and self._writer.is_alive()):
            self._writer = threading.Thread(target=write, daemon=True)
            self._writer.start()


class StatusWriter(RoundListener):
    """A task's `RoundListener`. `history` is the task's own list, and grows."""

    def __init__(self, channel: Channel, task: int, history: History, share: float = 1) -> None:
        """A task that trains a `share` of each round may speak for all the others."""
        self._channel, self._task, self._history, self._share = channel, task, history, share
        self._lock, self._in_round, self._written = threading.Lock(), TrainStats(), -math.inf
        self._rounds_written = 0

    def advance(self, stats: TrainStats) -> None:
        with self._lock:
            now = self._in_round = self._in_round + stats
            if time.monotonic() - self._written >= SECONDS:
                figures = now.loss, now.examples, round(now.tokens / self._share)
                with suppress(OSError):
                    if (done := len(self._history)) > self._rounds_written:
                        self._write(_HISTORY, rounds=self._history)
                        self._rounds_written = done
                    self._write(self._task, done=done, now=figures)
                self._written = time.monotonic()

    def finish_round(self, record: RoundRecord) -> None:
        self._in_round = TrainStats()
        self.advance(TrainStats())

    def _write(self, task: int, **status: object) -> None:
        self._channel.write(task, json.dumps(status).encode())


class StatusReader:
    """Passes on what the tasks write, and each round only once, though it may be trained again."""

    def __init__(
        self,
        channel: Channel,
        advance: StatsListener,
        finish_round: Callable[[RoundRecord], object] = lambda record: None,
        rounds_done: int = 0,
    ) -> None:
        self._channel, self._advance, self._finish = channel, advance, finish_round
        self._rounds_done, self._seen = rounds_done, TrainStats()
        with suppress(OSError):
            channel.clear()

    def poll(self) -> None:
        """Reads every task's status once."""
        statuses, now = [], TrainStats()
        with suppress(OSError, ValueError):  # a file is just being replaced
            statuses = [json.loads(status) for status in self._channel.read()]
        for status in statuses:
            self.catch_up(status.get("rounds", []))
        for status in statuses:
            if status.get("done") == self._rounds_done:
                loss, examples, tokens = status["now"]
                now += TrainStats(loss, examples, tokens=tokens)
        if now.tokens > (seen := self._seen).tokens:
            new = now.loss - seen.loss, now.examples - seen.examples
            self._advance(TrainStats(*new, tokens=now.tokens - seen.tokens))
            self._seen = now

    def catch_up(self, history: History) -> None:
        """Passes on the rounds that have not been heard of yet."""
        for record in history[self._rounds_done :]:
            self._rounds_done, self._seen = self._rounds_done + 1, TrainStats()
            self._finish(record)


class Peers(PeerRunner, Protocol):
    """The owners or shards of a fit."""

    samples: dict[int, Segment]

    def share_matrix(self, matrix: Matrix) -> BlockMatrix:
        """Returns a matrix in a form that can go in a job."""


def run_and_follow(peers: Peers, job: PeerJob, reader: StatusReader, receive: Receive) -> None:
    """Runs a job and passes on its progress. An interrupt, or a failing callback, cancels it."""
    follow_job(peers, job, receive, reader.poll, SECONDS)
