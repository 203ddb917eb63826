"""Predicts the time of a replicated fit from its plan.

The costs are what `benchmarks.rounds` measured on one virtual machine, with one thread a task, and
they repeat only roughly. Those of reading predate the packed ids, and so err on the high side.
Only the projection uses them, and no fit does.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkw2v.network.group import FAN_OUT
from sparkw2v.word2vec.training.owners.group import piece_rows
from sparkw2v.word2vec.training.owners.store import stage_rows
from sparkw2v.word2vec.training.placement import Column, Workload
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan, RowUse

# By `perf record`, about this share of a call is spent in Python, where threads take turns. The
# rest is in gRPC and the operating system.
_PYTHONS_SHARE = 0.37
_ALL_REDUCES = 3  # in a round: its summary, its figures, and what to do next
_TRAINED_PER_SNAPSHOT = 9  # seconds for each, since snapshots take a tenth of the time


@dataclass(frozen=True)
class Costs:
    """Seconds for each unit of work. The defaults are what `python -m benchmarks.rounds` fitted.

    Those of tokens and rows are for skip-gram with 5 negatives and 100 dimensions, and are scaled
    for other settings.
    """

    token: float = 0.24e-6
    listed_token: float = 0.073e-6
    dealt_row: float = 0.010e-6
    """Sorting a listed row to its owner, which a task's threads do not share."""
    moved_row: float = 0.22e-6
    """Fetching a row and sending its delta, at both ends."""
    carried_row: float = 0.50e-6
    """What that costs more if another owner has the row."""
    summed_row: float = 0.21e-6
    """Adding a delta to its row's sum."""
    merged_row: float = 0.069e-6
    call: float = 1.8e-3
    """The part that does not depend on its size, at both ends."""
    owners_round: float = 0.061
    """Making the replicas' reports and summing them up, without the calls that carry them."""
    overlap: float = 0.50
    """Not seconds: of the links' time and the work that can go on meanwhile, the share of the
    shorter that passes during the longer."""
    owners_stage: float = 0.79
    """Starting and ending the gang."""
    stored_byte: float = 9.6e-9
    """Making a byte of an owner's first rows, and writing one of its last to storage."""
    collected_byte: float = 4.3e-9
    """Bringing a byte of the trained model to the driver."""
    driver_byte: float = 80e-9
    """A byte of the update, from the replicas through the driver and back to a host."""
    read_start: float = 4.3
    """What reading takes, however small the corpus."""
    read_token: float = 0.25e-6
    """Reading, counting and encoding a token of text, and bringing it to its owner."""
    read_token_bytes: float = 17.0
    """Not seconds: what crosses the links for that."""
    read_word: float = 7.8e-6
    """Building a word into the vocabulary and the tables. More executors do not shorten it."""
    link_byte: float = 8 / 10e9
    serial_share: float = 0.105
    """Not seconds: the share of threaded work in which threads wait for each other, as in Amdahl's
    law. `python -m benchmarks.threads` measured it on two threads; for more it is extrapolated."""

    def speed_up(self, threads: int) -> float:
        """Returns how many times as fast as one thread that many are."""
        return threads / (1 + self.serial_share * (threads - 1))


def serial_share(efficiency: float, threads: int) -> float:
    """Returns the share at which two or more threads have that part of a perfect speed-up."""
    return max(1 / efficiency - 1, 0) / (threads - 1)


class Seconds(NamedTuple):
    """Where a fit's time goes, after its corpus has been read and shuffled."""

    training: float
    links: float
    """Waiting for them, and not working meanwhile."""
    overhead: float


class Traffic(NamedTuple):
    """How a replica moves its rows. Each array has an entry for each round."""

    calls: Column
    """That fetch rows or send deltas."""
    staged: Column
    """The share of its listing and training during which rows are on their way."""

    @classmethod
    def of(cls, plan: ReplicatedPlan, rows: Column) -> "Traffic":
        pieces, stages = np.zeros((2, len(rows)))
        for at, total in enumerate(rows):
            asked = 0.0
            while asked < total:
                size = stage_rows(plan, plan.owners, asked)
                pieces[at] += math.ceil(min(size, total - asked) / plan.owners / piece_rows(plan))
                stages[at], asked = stages[at] + 1, asked + size
        return cls(2 * (plan.owners - 1) * pieces, 1 - 1 / np.maximum(stages, 1))


def agreeing_calls(owners: int) -> int:
    """Counts the calls that a round's all-reduces wait for: at each level, a parent's children."""
    calls, level = 0, 1
    while owners > 1:
        calls += min(owners - 1, FAN_OUT)
        level *= FAN_OUT
        owners -= level
    return 2 * _ALL_REDUCES * calls


def overlappable(plan: ReplicatedPlan, links: Column, moving: Column, staged: Column) -> Column:
    """Returns the seconds of the links that work could hide. Handling calls goes on in both
    directions, and the `staged` seconds only while rows are fetched."""
    fetch = plan.fetch_bytes / (plan.fetch_bytes + plan.change_bytes)
    fetching = np.minimum(fetch * links, fetch * moving + staged)
    return np.asarray(fetching + (1 - fetch) * np.minimum(links, moving))


def predict_seconds(plan: ReplicatedPlan, use: RowUse, slots: int, costs: Costs) -> Seconds:
    """Predicts a fit's time on that many task slots, each with a link of its own."""
    settings, work, speed_up = plan.settings, Workload.of(plan, use), costs.speed_up(plan.threads)
    turns, width = -(-plan.partitions // plan.tasks_at_once(slots)), settings.vector_size / 100

    def total(each_round: Column) -> float:
        return float(work.repeats @ each_round)

    kept, rows = turns * work.tokens * use.kept_share, turns * work.replica_rows
    inputs = 0.5 if settings.cbow else (min(settings.window, 50) + 1) / 6
    inputs /= 2 if settings.window_side == "after" and not settings.cbow else 1
    training = kept * costs.token * width * inputs * use.outputs / 6 / speed_up
    if not plan.owners:  # the update goes to the driver, and is taken to cross two links from it
        update = total(work.merged_rows) * plan.change_bytes
        sent = total(rows) * plan.change_bytes * (1 - 1 / plan.partitions) + 3 * update
        return Seconds(total(training), sent * costs.link_byte, update * costs.driver_byte)
    traffic, carried = Traffic.of(plan, work.replica_rows), rows * (1 - 1 / plan.owners)
    call = costs.call * (_PYTHONS_SHARE + (1 - _PYTHONS_SHARE) / speed_up)
    listing = kept * costs.listed_token / speed_up + rows * costs.dealt_row
    moving = (rows * costs.moved_row + carried * costs.carried_row) * width / speed_up
    moving += turns * traffic.calls * call
    links = carried * (plan.fetch_bytes + plan.change_bytes) * costs.link_byte
    staged = traffic.staged * (listing + training)
    waiting = links - costs.overlap * overlappable(plan, links, moving, staged)
    merging = rows * costs.summed_row + work.merged_rows / plan.owners * costs.merged_row * width
    merging = merging * width / speed_up + costs.owners_round + agreeing_calls(plan.owners) * call
    around = costs.owners_stage + _storing_seconds(plan, costs)
    around += 0 if plan.stays_in_storage else plan.stored_bytes * costs.collected_byte
    return Seconds(total(training), total(waiting), total(listing + moving + merging) + around)


def predict_snapshots(plan: ReplicatedPlan, seconds: float, costs: Costs) -> float:
    """Predicts the most that snapshots add to so long a fit on owners. The first follows the first
    round, and none follows the last."""
    each = _storing_seconds(plan, costs)
    return min(each + seconds / _TRAINED_PER_SNAPSHOT, each * (len(plan.rounds()) - 1))


def predict_reading(plan: ReplicatedPlan, costs: Costs) -> float:
    """Predicts the time until owners have their corpus. An executor's tasks are taken to gain from
    its cores no more than threads do."""
    token = costs.read_token / costs.speed_up(plan.threads)
    token += costs.read_token_bytes * costs.link_byte
    return costs.read_start + plan.input_tokens / plan.owners * token + plan.words * costs.read_word


def _storing_seconds(plan: ReplicatedPlan, costs: Costs) -> float:
    return plan.stored_bytes / plan.owners * costs.stored_byte
