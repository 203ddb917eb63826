"""The kinds of processor that a replica trains on: the CPU's threads, or a GPU."""

import operator
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple
from itertools import groupby
from typing import Any

from sparkw2v.base.naming import named
from sparkw2v.native.cuda.gpu import open_gpu
from sparkw2v.native.cuda.training import GpuTrainer, require_gpu_memory
from sparkw2v.native.matrices import Floats, RowLayout
from sparkw2v.native.row_copies import open_trainers
from sparkw2v.native.threads import in_threads, raise_if_stopped
from sparkw2v.native.training import Replica, Text, Trainer, TrainStats

StatsListener = Callable[[TrainStats], object]
"""Hears of the training as it goes on. What it raises stops it."""

# Among many replicas a segment is so short that `TrainStats` for each would slow the kernel.
_NO_FIGURES: tuple[Any, ...] = 0.0, 0, 0, 0, 0, 0.0
_LISTENING_SECONDS, _LISTENING_TOKENS = 0.002, 5000


def ignore(_: TrainStats) -> None:
    """Listens to work that nobody watches, and does nothing."""


class Device:
    """The CPU, whose threads share one replica without locks. `CudaDevice` overrides its calls."""

    is_gpu = False
    """A GPU trains one replica at a time, and must be given every row."""
    planned_threads: int | None = None
    """The threads that it stands for when rounds are planned, in place of `numThreads`."""

    def describe(self, threads: int) -> str:
        return f"{named('numThreads')} = {threads}"

    def keep_open(self, gpu: int) -> AbstractContextManager[object]:
        """Keeps any GPU of that number ready meanwhile, or says what is missing."""
        return nullcontext()

    def check_memory(self, layout: RowLayout, size: int) -> None:
        """Refuses a model that the first device's own memory cannot hold."""

    def train(
        self,
        replica: Replica,
        texts: Iterator[Text],
        threads: int,
        listener: StatsListener,
        gpu: int = 0,
    ) -> tuple[Floats, TrainStats]:
        """Trains a replica on the texts. Returns the usage of each of its slots, and the totals."""
        lock = threading.Lock()

        def take() -> Text | None:
            with lock:
                return next(texts, None)

        def train_some(trainer: Trainer) -> tuple[Floats, dict[int, TrainStats]]:
            by_epoch: dict[int, TrainStats] = {}
            for epoch, own in groupby(iter(take, None), operator.attrgetter("epoch")):
                by_epoch[epoch] = _train_texts(trainer, own, threads, listener)
            trainer.finish()
            return trainer.usage, by_epoch

        if threads == 1:
            results = [train_some(Trainer(replica))]
        else:
            with open_trainers(replica, threads) as trainers:
                results = in_threads(train_some, trainers, threads)
        (usage, by_epoch), *others = results
        for more_usage, more in others:
            usage[: replica.used + 1] += more_usage[: replica.used + 1]
            by_epoch |= {at: by_epoch.get(at, TrainStats()) + each for at, each in more.items()}
        epochs = [by_epoch[at] for at in sorted(by_epoch)]
        figures = [list(astuple(each)[: len(_NO_FIGURES)]) for each in epochs if len(epochs) > 1]
        return usage, sum(epochs, TrainStats(epochs=figures))


def _train_texts(
    trainer: Trainer, texts: Iterator[Text], threads: int, listener: StatsListener
) -> TrainStats:
    """Trains texts on one of `threads` threads."""
    total = heard = _NO_FIGURES
    for text in texts:
        start = time.perf_counter()
        loss, examples, predictions, kept = trainer.train(text)
        seconds = (time.perf_counter() - start) / threads
        figures = loss, examples, predictions, len(text.tokens) - text.surplus, kept, seconds
        total = tuple(map(operator.add, total, figures))
        if total[-1] - heard[-1] > _LISTENING_SECONDS or total[3] - heard[3] > _LISTENING_TOKENS:
            listener(TrainStats(*map(operator.sub, total, heard)))
            heard = total
    if total is not heard:
        listener(TrainStats(*map(operator.sub, total, heard)))
    return TrainStats(*total)


class CudaDevice(Device):
    """One of NVIDIA's GPUs."""

    is_gpu, planned_threads = True, 16

    def describe(self, threads: int) -> str:
        return "device = cuda"

    def keep_open(self, gpu: int) -> AbstractContextManager[object]:
        return open_gpu(gpu)

    def check_memory(self, layout: RowLayout, size: int) -> None:
        require_gpu_memory(open_gpu(0), layout, size)

    def train(
        self,
        replica: Replica,
        texts: Iterator[Text],
        threads: int,
        listener: StatsListener,
        gpu: int = 0,
    ) -> tuple[Floats, TrainStats]:
        total = TrainStats()

        def counted() -> Iterator[Text]:
            nonlocal total
            for text in texts:
                total += TrainStats(tokens=-text.surplus)
                if len(text.tokens):
                    yield text

        with GpuTrainer(open_gpu(gpu), replica) as trainer:
            for stats in trainer.train(counted()):
                raise_if_stopped()
                listener(stats)
                total += stats
            return trainer.read_back(), total


DEVICES = {"cpu": Device(), "cuda": CudaDevice()}
"""By the value of the setting `device`."""
