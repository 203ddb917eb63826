"""Gets the driver's model to every host, sending only the rows that changed.

A task carries a base and the updates since, as broadcasts. Its host applies those it lacks, so
an executor that joins late catches up. The first base is made on the host, from the seed.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pyspark import Broadcast, SparkContext, SparkFiles

from sparkw2v.native.matrices import Floats, zeros
from sparkw2v.native.merging import add
from sparkw2v.native.training import Objective
from sparkw2v.spark import cluster, host, parcels
from sparkw2v.word2vec.messages import Change
from sparkw2v.word2vec.objective import initialise
from sparkw2v.word2vec.plan import Plan

Value = TypeVar("Value")

_PIECE_BYTES = 32 << 20  # the JVM holds a broadcast whole while it sends it

# Executors fetch all that a task carries, needed or not. A new base therefore costs everyone a
# model's worth of traffic; in return, the updates before it can go.
_UPDATE_BYTES_PER_BASE = 3


@dataclass(frozen=True)
class Supply:
    """What a task needs to find the model, or to bring its host's copy up to date."""

    fit_id: str
    plan: Plan
    outline: Objective
    """The objective without its tables."""
    shared_folder: Path | None = None
    """Set when the driver is on the same host, and keeps the copy up to date itself."""
    objective: Broadcast[Objective] | None = None
    base_version: int = 0
    base: tuple[Broadcast[tuple[int, Floats]], ...] = ()
    updates: tuple[tuple[Broadcast[list[Change]], ...], ...] = ()

    @property
    def version(self) -> int:
        return self.base_version + len(self.updates)

    def model(self) -> tuple[Objective, Floats]:
        copy = self.copy_in(self.shared_folder or host.executor_folder(self.fit_id))
        if not self.shared_folder:
            with copy.locked():
                self._catch_up(copy)
        return copy.with_tables(self.outline), copy.weights()

    def copy_in(self, folder: Path) -> host.HostCopy:
        return host.HostCopy(folder, self.plan.rows, self.outline.size)

    def _catch_up(self, copy: host.HostCopy) -> None:
        version, size = copy.version, self.outline.size
        if version is not None and version > self.version:
            raise RuntimeError("this attempt's round is over")
        if version is None or version < self.base_version:
            version = self.base_version
            assert self.objective
            with copy.becoming(version):
                weights = copy.create(_take(self.objective))
                for start, rows in map(_take, self.base):
                    weights[start : start + len(rows), :size] = rows
                if not self.base:
                    initialise(weights, self.plan)
        if version < self.version:
            with copy.becoming(self.version):
                weights = copy.weights(writable=True)
                for update in self.updates[version - self.base_version :]:
                    for change in (change for piece in update for change in _take(piece)):
                        add(weights, change.rows, change.packed)


class Relay:
    def __init__(
        self, context: SparkContext, fit_id: str, plan: Plan, objective: Objective
    ) -> None:
        self._context = context
        self._update_bytes = 0
        supply = Supply(fit_id, plan, host.without_tables(objective))
        if cluster.is_local(context):
            folder = Path(SparkFiles.getRootDirectory()) / f"sparkw2v-{fit_id}"
            self.supply = replace(supply, shared_folder=folder)
            copy = supply.copy_in(folder)
            with copy.locked():
                self.weights = copy.create(objective)
        else:
            self.supply = replace(supply, objective=context.broadcast(objective))
            self.weights = zeros(plan.rows, objective.size)

    def publish(self, changes: list[Change] | None) -> None:
        """`changes` have been added to `weights`; None says that any row may differ."""
        supply = self.supply
        if supply.shared_folder:
            parcels.discard(supply.shared_folder)
            return
        self._update_bytes += sum(change.nbytes for change in changes or ())
        if changes is None or self._update_bytes > _UPDATE_BYTES_PER_BASE * supply.plan.model_bytes:
            self._release_weights()
            self._update_bytes = 0
            base = tuple(map(self._context.broadcast, self._row_pieces()))
            self.supply = replace(supply, base_version=supply.version + 1, base=base, updates=())
        else:
            update = tuple(map(self._context.broadcast, _grouped(changes)))
            self.supply = replace(supply, updates=(*supply.updates, update))

    def close(self, sweep_hosts: bool) -> None:
        supply = self.supply
        if supply.shared_folder:
            host.remove(supply.shared_folder)
            return
        self._release_weights()
        assert supply.objective
        supply.objective.destroy()
        if sweep_hosts:
            slots = self._context.defaultParallelism
            self._context.parallelize([], slots).foreachPartition(partial(_sweep, supply.fit_id))

    def _row_pieces(self) -> Iterator[tuple[int, Floats]]:
        size = self.supply.outline.size
        step = max(_PIECE_BYTES // (4 * size), 1)
        for start in range(0, len(self.weights), step):
            yield start, self.weights[start : start + step, :size]

    def _release_weights(self) -> None:
        pieces: tuple[Broadcast[Any], ...] = sum(self.supply.updates, self.supply.base)
        self.supply = replace(self.supply, base=(), updates=())
        for piece in pieces:
            piece.destroy()


def _grouped(changes: Sequence[Change]) -> Iterator[list[Change]]:
    group: list[Change] = []
    size = 0
    for change in changes:
        group.append(change)
        size += change.nbytes
        if size >= _PIECE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _take(broadcast: Broadcast[Value]) -> Value:
    """Reads a broadcast without the worker keeping it."""
    value = broadcast.value
    if getattr(broadcast, "_path", None):  # or it could not be read again
        del broadcast._value
    return value


def _sweep(fit_id: str, _: object) -> None:
    host.remove(host.executor_folder(fit_id))
    time.sleep(0.2)  # holds the slot, so that the other tasks go to other hosts
