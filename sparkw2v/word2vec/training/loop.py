"""The one training loop, `train_rounds`, with its history and its progress.

It knows rounds, validation and stopping, and never sees a weight: a `WeightStore` holds those.
"""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NotRequired, TypedDict, cast

from tqdm import tqdm

from sparkw2v.base.progress import Progress
from sparkw2v.corpus.segments import Segment
from sparkw2v.errors import Sparkw2vError
from sparkw2v.native.training import TrainStats
from sparkw2v.storage.manifests import SavePolicy
from sparkw2v.word2vec.training.devices import StatsListener
from sparkw2v.word2vec.training.plan import Plan, Round

# Scoring a token costs about half as much as training one, so this keeps validation near 2%.
_TRAINED_PER_SCORED_TOKEN = 24

_MOST_UNSAVED_SHARE = 0.04

_BAR, _LINE = "{n_fmt}/{total_fmt} tokens{postfix}", "{percentage:3.0f}%  {done:,} tokens, "
_REMEMBERED_SHARE = 0.03


class RoundRecord(TypedDict):
    """What a model stores of one round. docs/formats.md explains each key."""

    round: int
    epoch: int
    tokens: int
    keptTokens: int
    examples: int
    loss: float
    validationLoss: float | None
    validationSeconds: float
    deltaBytes: int
    updateBytes: int
    refusedMerges: int
    """Always 0. Stored histories have the key, and the summary promises it."""
    kernelSeconds: float
    seconds: float
    driverSeconds: NotRequired[float]
    cardBytes: NotRequired[int]
    fetchedBytes: NotRequired[int]
    listCpuSeconds: NotRequired[float]
    sortCpuSeconds: NotRequired[float]
    fetchCpuSeconds: NotRequired[float]
    trainCpuSeconds: NotRequired[float]
    sendCpuSeconds: NotRequired[float]
    mergeCpuSeconds: NotRequired[float]
    agreeCpuSeconds: NotRequired[float]
    epochs: NotRequired[list[list[Any]]]
    """See `TrainStats.epochs`. `split_by_epoch` takes it out before a user sees the record."""


History = list[RoundRecord]


def record_round(round_: Round, stats: TrainStats, started: float) -> RoundRecord:
    """Records a round that began when `time.perf_counter` read `started`."""
    record = {
        "round": round_.number,
        "epoch": round_.epochs[-1],
        **_figures_of(stats),
        "validationLoss": None,
        "validationSeconds": 0.0,
        "deltaBytes": stats.sent_bytes,
        "updateBytes": 0,
        "refusedMerges": 0,
        "seconds": time.perf_counter() - started,
    }
    if stats.gpu_bytes:
        record["cardBytes"] = stats.gpu_bytes
    if stats.fetched_bytes:
        record["fetchedBytes"] = stats.fetched_bytes
    if len(round_.epochs) > 1 and stats.epochs:
        record["epochs"] = stats.epochs
    return cast(RoundRecord, record)


def split_by_epoch(history: History) -> History:
    """Returns the history as users see it, where each epoch of a longer round counts as a round.

    The round's seconds and bytes are shared evenly among its epochs.
    """
    records: list[dict[str, Any]] = []
    for record in history:
        whole: dict[str, Any] = dict(record)
        epochs = [TrainStats(*figures) for figures in whole.pop("epochs", [])]
        if not epochs:
            records.append(whole | {"round": len(records)})
            continue
        count = len(epochs)
        whole |= {name: whole[name] / count for name in whole if name.lower().endswith("seconds")}
        whole |= {name: whole[name] // count for name in whole if name.endswith("Bytes")}
        for epoch, stats in enumerate(epochs, record["epoch"] + 1 - count):
            records.append(whole | _figures_of(stats) | {"round": len(records), "epoch": epoch})
    return cast(History, records)


def _figures_of(stats: TrainStats) -> dict[str, Any]:
    return {
        "tokens": stats.tokens,
        "keptTokens": stats.kept_tokens,
        "examples": stats.examples,
        "loss": stats.loss / max(stats.examples, 1),
        "kernelSeconds": stats.kernel_seconds,
    }


def choose_validation_rounds(plan: Plan, held_out_tokens: int) -> set[int]:
    """Chooses the rounds to validate after: one in each interval, or else each epoch's last and
    as many more as come cheap. The fit's last is always one."""
    rounds, steps = plan.rounds(), plan.partitioner.steps
    chosen = {round_.number for round_ in rounds[-1:]}
    if interval := plan.settings.validation_interval:
        return chosen | set(range(interval - 1, len(rounds), interval))
    trained = 0.0
    for round_ in rounds:
        trained += plan.tokens * len(round_.steps) / steps
        if round_.steps.stop == steps or trained >= _TRAINED_PER_SCORED_TOKEN * held_out_tokens:
            chosen.add(round_.number)
            trained = 0.0
    return chosen


def best_round(history: History) -> int | None:
    """Returns the first round with the lowest validation loss."""
    losses = _validation_losses(history)
    return min(losses, key=losses.__getitem__, default=None)


def patience_ran_out(history: History, patience: int | None) -> bool:
    """Says whether that many validations have come since the best."""
    if not patience or (best := best_round(history)) is None:
        return False
    return sum(at > best for at in _validation_losses(history)) >= patience


def _validation_losses(history: History) -> dict[int, float]:
    losses = enumerate(record["validationLoss"] for record in history)
    return {at: loss for at, loss in losses if loss is not None}


class RoundListener:
    """Hears how the training goes. This one does nothing about it."""

    def advance(self, stats: TrainStats) -> None:
        """Hears of more training within the current round. Any thread may call it."""

    def finish_round(self, record: RoundRecord) -> None:
        """Hears of the end of a round."""


class RoundProgress(Progress, RoundListener):
    """The driver's `RoundListener`, which shows the progress and calls the user's callback."""

    def __init__(
        self,
        total: int,
        history: History,
        bar: bool,
        callback: Callable[[dict[str, Any]], object] | None,
    ) -> None:
        done = sum(record["tokens"] for record in history)
        super().__init__(total, done, bar, _BAR, _LINE)
        self._callback, self._validation = callback, ""
        self._first = self._in_finished_rounds = done
        self._records, self._in_round = len(split_by_epoch(history)), 0
        self._loss = self._examples = 0.0
        self._started, self._lock = time.monotonic(), threading.Lock()

    def advance(self, stats: TrainStats) -> None:
        with self._lock:
            self._in_round += stats.tokens
            self._remember(stats.loss, stats.examples, stats.tokens)
            if self.is_due():
                self._show(min(self._in_finished_rounds + self._in_round, self._total))

    def finish_round(self, record: RoundRecord) -> None:
        records = split_by_epoch([record])
        if not self._in_round:  # tasks that cannot be followed report only now
            for each in records:
                self._remember(each["loss"] * each["examples"], each["examples"], each["tokens"])
        self._in_finished_rounds += record["tokens"]
        self._in_round = 0
        if validated := record["validationLoss"] is not None:
            self._validation = f", validation {record['validationLoss']:.3f}"
        if validated or self.is_due(1) or self._in_finished_rounds == self._total:
            self._show(self._in_finished_rounds)
        for number, each in enumerate(records, self._records):
            if self._callback:
                self._callback({**each, "round": number})
        self._records += len(records)

    def _remember(self, loss: float, examples: int, tokens: int) -> None:
        """Adds to a moving mean of the loss, which follows the fit's latest tokens."""
        kept = math.exp(-tokens / max(_REMEMBERED_SHARE * self._total, 1))
        self._loss, self._examples = kept * self._loss + loss, kept * self._examples + examples

    def _show(self, done: int) -> None:
        speed = max(done - self._first, 1) / (time.monotonic() - self._started)
        loss = self._loss / (self._examples or 1)
        left = tqdm.format_interval((self._total - done) / speed)
        figures = f"{tqdm.format_sizeof(speed)} words/s, loss {loss:.3f}{self._validation}"
        self.show(done, f"{figures}, {left} left")


class WeightStore(ABC):
    """Holds a model's weights, wherever they live, and trains them a round at a time.

    A new store has restored itself from its checkpoint, if there is one.
    """

    history: History
    """The rounds that the weights have had. The loop appends to it."""

    @abstractmethod
    def train(self, round_: Round, listener: StatsListener, is_last: bool) -> RoundRecord:
        """Trains a round, and adds its changes to the weights."""

    @abstractmethod
    def score(self, held_out: Segment) -> float:
        """Returns the mean loss on some text, and changes nothing."""

    @abstractmethod
    def snapshot(self, is_best: bool, to_resume: bool) -> None:
        """Keeps the weights as the best so far, or to resume from, or both."""

    @abstractmethod
    def finish(self, is_best: bool) -> None:
        """Settles on the weights as they are if they are the best, or else on any best snapshot."""

    def agree(self, *choices: bool) -> list[bool]:
        """Returns the choices that hold, where several processes run the loop side by side."""
        return list(choices)


def train_rounds(
    plan: Plan,
    store: WeightStore,
    held_out: Segment | None,
    listener: RoundListener,
    expects_losses: bool = False,
) -> None:
    """Trains the rounds that the store has not had yet, or until early stopping ends the fit.

    A fit that `expects_losses` of its workers leaves little unsaved, whatever that costs.
    """
    rounds, history, patience = plan.rounds(), store.history, plan.settings.early_stopping_patience
    validated = choose_validation_rounds(plan, len(held_out.tokens)) if held_out else set()
    saves, is_best = SavePolicy(plan.settings.checkpoint_interval), False
    check_history(plan, held_out, history)
    unsaved, most_unsaved = 0, math.inf
    if expects_losses and not plan.settings.checkpoint_interval:
        most_unsaved = _MOST_UNSAVED_SHARE * plan.tokens * plan.settings.epochs
    for round_ in rounds[len(history) :]:
        record = store.train(round_, listener.advance, round_ is rounds[-1])
        if held_out and round_.number in validated:
            started = time.perf_counter()
            record["validationLoss"] = store.score(held_out)
            record["validationSeconds"] = time.perf_counter() - started
            record["seconds"] += record["validationSeconds"]
        history.append(record)
        unsaved += record["tokens"]
        _check_epoch(plan, held_out, history, round_)
        listener.finish_round(record)
        is_best, stop, save = store.agree(
            bool(patience) and best_round(history) == round_.number,
            round_ is rounds[-1] or patience_ran_out(history, patience),
            saves.is_due(len(history)) or unsaved >= most_unsaved,
        )
        if stop:
            break
        if save:
            with saves.saving():
                store.snapshot(is_best, to_resume=True)
            unsaved = 0
        elif is_best:
            store.snapshot(is_best, to_resume=False)
    store.finish(is_best)


def epoch_tokens(plan: Plan, held_out: Segment | None) -> int:
    """Returns how many tokens each epoch must train."""
    is_from_corpus = plan.settings.validation_fraction
    validated = len(held_out.tokens) if held_out and is_from_corpus else 0
    return plan.tokens - plan.held_tokens - validated


def check_history(plan: Plan, held_out: Segment | None, history: History) -> None:
    """Refuses stored rounds in which an epoch missed or repeated tokens."""
    for round_ in plan.rounds()[: len(history)]:
        _check_epoch(plan, held_out, history, round_)


def _check_epoch(plan: Plan, held_out: Segment | None, history: History, round_: Round) -> None:
    """Refuses a finished epoch whose tokens differ from the plan.

    A fit that could not see its corpus must never pass for trained.
    """
    if round_.steps.stop < plan.partitioner.steps:
        return
    backwards = (history[number] for number in range(round_.number, -1, -1))
    recent = takewhile(lambda record: record["epoch"] == round_.epochs[-1], backwards)
    trained = sum(record["tokens"] for record in recent)
    if trained != (planned := epoch_tokens(plan, held_out) * len(round_.epochs)):
        folder = plan.settings.checkpoint_dir or plan.settings.scratch_dir
        fix = f"; delete what the fit keeps in {folder}, and run it again" if folder else ""
        raise Sparkw2vError(
            f"epoch {round_.epochs[-1] + 1} trained {trained:,} tokens, and the plan has "
            f"{planned:,}: part of the encoded corpus is missing, changed or out of the tasks' "
            f"reach{fix}"
        )
