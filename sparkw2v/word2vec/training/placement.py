"""Chooses where a model lives, and adapts the plan to the memory that the executors have.

The rule is a list of plans in order of preference, of which the first that fits is taken.
docs/large.md outlines it. Only the last resorts, shorter rounds and more partitions, bear on the
weights.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.machine import format_bytes
from sparkw2v.base.naming import named
from sparkw2v.word2vec.training.backend import Executors, Word2VecBackend
from sparkw2v.word2vec.training.memory import fits, tightest
from sparkw2v.word2vec.training.plan import AnyPlan, Plan
from sparkw2v.word2vec.training.preparation import Fit
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan, RowUse
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan

Column = NDArray[np.float64]

MODEST_BYTES = 256 << 20
"""Up to here a model's rows are never rounded, and the driver is quick enough to hold it."""
LARGE_BYTES = 1 << 30
"""Above this, owners that were asked for leave a model in the user's folder."""

_SMALL_REPLICA = 0.1  # of the model's rows
_CHEAP_HALVING = 1.1  # the most that halving the rounds' length may add to the rows that move
_MOST_HALVINGS, _MOST_HALVINGS_TO_FIT = 4, 8
# About ten seconds of a thread, and enough to repay moving the model.
_LONE_ROUND_TOKENS, _LONE_ROUND_TOKENS_PER_WORD = 10_000_000, 40
# Times the executors that are there, which a fit may ask for to get memory.
_GROWTH_STEP, _MOST_GROWTH = 1.25, 8


class Workload(NamedTuple):
    """A fit's rounds. Each array has an entry for each different length of round."""

    repeats: Column
    tokens: Column
    """That one replica trains."""
    replica_rows: Column
    merged_rows: Column

    @classmethod
    def of(cls, plan: ReplicatedPlan, use: RowUse) -> "Workload":
        lengths = Counter(len(round_.steps) * len(round_.epochs) for round_ in plan.rounds())
        tokens = np.array(list(lengths)) * (plan.tokens / plan.partitioner.steps)
        each, repeats = tokens / plan.partitions, np.array(list(lengths.values()), np.float64)
        return cls(repeats, each, use.expected_rows(each), use.expected_rows(tokens))


def place_replicas(
    fit: Fit[ReplicatedPlan], backend: Word2VecBackend, executors: Executors
) -> tuple[ReplicatedPlan, str]:
    """Returns the first plan that fits and the reason for it, or else the nearest miss."""
    plans = _Plans(fit, backend, executors)
    on_driver, why = _prefers_driver(fit.plan, executors)
    if fit.plan.settings.model_placement or not (executors.is_cluster and executors.can_meet):
        tried = plans.on_driver() if on_driver else plans.on_owners()
    elif on_driver:  # where replicas take turns, cores lie idle, so owners come before that
        tried = chain([next(plans.on_driver())], plans.on_owners(), plans.on_driver())
    else:
        tried = chain(plans.on_owners(), plans.on_driver())
    plan = _first_that_fits(tried, backend)
    if on_driver == bool(plan.owners):
        other = tightest(backend, next(plans.on_driver() if on_driver else plans.on_owners()))
        why = f"{'the driver' if on_driver else 'owners'} holding it would need {other}"
    where = f"goes to {plan.owners} owner(s)" if plan.owners else "stays on the driver"
    after = "; it will stay in storage when it is trained" * plan.stays_in_storage
    return plan, f"the model {where}, as {why}{_adaptations(plans.first, plan)}{after}"


def place_shards(
    fit: Fit[ShardedPlan], backend: Word2VecBackend, executors: Executors
) -> tuple[ShardedPlan, str]:
    """Does `place_replicas` for shards, whose number is fixed."""
    first = fit.plan
    needed = -(-first.partitions // executors.count)
    counts = {max(executors.pools_for(first.threads), needed), needed}
    if first.partitions <= executors.most:
        counts.add(1)
    shapes = [executors.spread(first, count) for count in sorted(counts, reverse=True)]
    tried = (replace(plan, resizes=size) for size, plan in product(executors.sizes, shapes))
    plan = _first_that_fits(tried, backend)
    why = f"{named('execution')} asks for them"
    return (
        plan,
        f"the model goes to {plan.partitions} shard(s), as {why}{_adaptations(first, plan)}",
    )


def _prefers_driver(plan: ReplicatedPlan, executors: Executors) -> tuple[bool, str]:
    if asked := plan.settings.model_placement:
        return asked == "driver", f"{named('modelPlacement')} says so"
    if not executors.is_cluster:
        return True, "all of the fit runs on one machine"
    if not executors.can_meet:
        return True, "owners cannot run here"
    if plan.partitions == 1:
        return True, "one partition has nothing to merge"
    if not executors.has_folder:
        return True, f"owners would have no {named('scratchDir')} for their snapshots"
    if plan.model_bytes > MODEST_BYTES:
        return False, f"it takes over {format_bytes(MODEST_BYTES)}"
    if executors.pools and plan.threads > executors.task_cpus:
        return False, "they pool the cores of each executor's tasks"
    return True, f"{format_bytes(plan.model_bytes)} is modest"


def _first_that_fits(plans: Iterator[AnyPlan], backend: Word2VecBackend) -> AnyPlan:
    tried = []
    for plan in plans:
        if tightest(backend, plan).load <= 1:
            return plan
        tried.append(plan)
    nearest = min(tried, key=lambda plan: tightest(backend, plan).load)
    return next((plan for plan in tried if fits(backend, plan)), nearest)


def _adaptations(first: Plan, plan: Plan) -> str:
    """Says what was done to make a plan fit."""
    changes = {
        "more partitions": plan.partitions > first.partitions,
        "shorter rounds": plan.first_epoch_rounds > first.first_epoch_rounds,
        "executors with most of their heap turned into overhead": plan.resizes,
    }
    made = [name for name, is_made in changes.items() if is_made]
    return f"; to fit in memory, it takes {', and '.join(made)}" if made else ""


class _Plans:
    """Lists the plans that a replicated fit could have, from the quickest to the most frugal."""

    def __init__(
        self, fit: Fit[ReplicatedPlan], backend: Word2VecBackend, executors: Executors
    ) -> None:
        plan, self._fit, self._backend, self._executors = fit.plan, fit, backend, executors
        own_noise = plan.partitions > 1 and bool(plan.optimiser.scarce_uses)
        self._use = RowUse(plan.settings, fit.state.counts, own_noise)
        shared = plan.extra_rows.subwords + plan.extra_rows.features
        self._use.add_inputs(shared, self._use.kept_share * plan.bag_entries / plan.words)
        self._use.add_inputs(plan.extra_rows.documents, fit.rows / plan.tokens)
        self.first = plan if fit.resuming else self._for_its_size(plan)

    def on_driver(self) -> Iterator[ReplicatedPlan]:
        executors = self._executors
        most = executors.pools_for(self.first.threads)
        for count in range(most, 0, -1) if executors.is_cluster else [most]:
            for plan in self._ever_shorter(self.first):
                yield executors.spread(plan, count)

    def on_owners(self) -> Iterator[ReplicatedPlan]:
        first, executors = self.first, self._executors
        each = executors.pools_for(first.threads)
        room = max(executors.count, min(executors.most, first.partitions // each)) * each
        shapes = [(min(first.partitions, room), each)]
        if executors.is_cluster:
            shapes += [(executors.count, 1)]
        for plan, resizes, shape in product(self._ever_shorter(first), executors.sizes, shapes):
            yield self._with_owners(plan, *shape, resizes)
        most = max(min(_MOST_GROWTH * executors.count, executors.most), executors.count)
        counts = [executors.count] if executors.is_cluster else []
        while counts and counts[-1] < most:
            counts.append(min(math.ceil(_GROWTH_STEP * counts[-1]), most))
        for halvings, count in product((_MOST_HALVINGS, _MOST_HALVINGS_TO_FIT), counts):
            for plan in self._ever_shorter(self._with_partitions(count), halvings):
                yield self._with_owners(plan, count, 1, executors.can_resize)

    def _for_its_size(self, plan: ReplicatedPlan) -> ReplicatedPlan:
        """Lets replicas of a larger model start from 16-bit rows. Where words are so many that
        shorter rounds move hardly more rows, it takes those, since they keep a replica small."""
        if plan.partitions == 1:
            return _in_short_rounds(plan) if self._executors.is_cluster else plan
        if plan.model_bytes <= MODEST_BYTES or plan.device.is_gpu:
            return plan
        plan = replace(plan, use_bfloat16=True)
        if plan.settings.rounds_per_epoch or plan.model_bytes <= LARGE_BYTES:
            return plan
        for _ in range(_MOST_HALVINGS):
            now, then = (Workload.of(each, self._use) for each in (plan, _halved(plan)))
            is_small = now.replica_rows.max(initial=0) <= _SMALL_REPLICA * plan.layout.rows
            moved, more = (work.repeats @ work.replica_rows for work in (now, then))
            if is_small or more > _CHEAP_HALVING * moved:
                break
            plan = _halved(plan)
        return plan

    def _ever_shorter(
        self, plan: ReplicatedPlan, halvings: int = _MOST_HALVINGS
    ) -> Iterator[ReplicatedPlan]:
        """Halves the rounds' length again and again, as a replica then touches fewer rows."""
        is_fixed = self._fit.resuming or plan.settings.rounds_per_epoch
        for _ in range(1 if is_fixed or not self._executors.is_cluster else 1 + halvings):
            touched = Workload.of(plan, self._use).replica_rows.max(initial=0)
            yield replace(plan, most_touched_rows=int(touched))
            plan = _halved(plan)

    def _with_partitions(self, count: int) -> ReplicatedPlan:
        fit, first = self._fit, self.first
        if fit.resuming or first.settings.num_partitions or count <= first.partitions:
            return first
        return self._for_its_size(first.with_partitions(count, fit.inputs.validates(fit.settings)))

    def _with_owners(
        self, plan: ReplicatedPlan, owners: int, per_executor: int, resizes: bool
    ) -> ReplicatedPlan:
        executors, settings = self._executors, plan.settings
        plan = executors.spread(replace(plan, owners=owners, resizes=resizes), per_executor)
        is_named = settings.scratch_dir or settings.checkpoint_dir or not executors.is_cluster
        is_asked = settings.model_placement and is_named and plan.stored_bytes > LARGE_BYTES
        crowds_driver = self._backend.memory_of(plan)[0].load > 1
        return replace(
            plan, stays_in_storage=executors.has_folder and bool(is_asked or crowds_driver)
        )


def _in_short_rounds(plan: ReplicatedPlan) -> ReplicatedPlan:
    """Cuts a lone partition's epochs, since a lost executor costs the round that it was in."""
    longest = max(_LONE_ROUND_TOKENS, _LONE_ROUND_TOKENS_PER_WORD * plan.words)
    rounds = -(-plan.thread_tokens // longest)
    if plan.settings.rounds_per_epoch or rounds <= max(plan.first_epoch_rounds, 1):
        return plan
    return replace(plan, first_epoch_rounds=rounds, later_epoch_rounds=rounds)


def _halved(plan: ReplicatedPlan) -> ReplicatedPlan:
    first, later = (
        2 * max(count, 1) for count in (plan.first_epoch_rounds, plan.later_epoch_rounds)
    )
    return replace(plan, first_epoch_rounds=first, later_epoch_rounds=later)
