"""Sets a fit's memory beside the limits that the cluster manager will hold it to."""

import math

from pyspark.sql import SparkSession

from sparkw2v.base.machine import PROCESS_BYTES, MemoryUse, machine_bytes
from sparkw2v.base.naming import named
from sparkw2v.spark.platform import cluster, containers
from sparkw2v.word2vec.training.plan import Plan
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan

_IN_TRANSIT = 96 << 20  # a peer's calls, and the part of a snapshot that it is writing


class Memory:
    """The limits of a session, which are read once, as a fit may try many plans."""

    def __init__(self, spark: SparkSession) -> None:
        self._is_local, self._machine = cluster.is_local(spark), machine_bytes()
        self._slots, self._decrypts = (
            cluster.executor_slots(spark),
            cluster.decrypts_broadcasts(spark),
        )
        cores = int(cluster.setting(spark, "executor.cores", "1"))
        self._worker = cluster.size_setting(spark, "executor.pyspark.memory", "0") // cores
        self._workers = containers.workers_bytes(spark)
        self._executor: dict[bool, float] = {False: math.inf}
        if containers.has_containers(spark):
            overhead = containers.overhead_bytes(spark, "executor")
            self._executor = {False: overhead, True: containers.resized_room(spark)}
        self._driver = None
        if containers.driver_is_contained(spark):
            self._driver = (
                containers.overhead_bytes(spark, "driver"),
                containers.heap_bytes(spark, "driver"),
            )

    def of(self, plan: Plan) -> list[MemoryUse]:
        """Estimates the memory of the driver, of an executor, and of a worker if it is capped."""
        needs = plan.memory()
        on_driver = isinstance(plan, ReplicatedPlan) and not plan.owners
        tasks = min(plan.tasks_at_once(self._slots), self._slots)
        at_once = min(plan.per_executor or tasks, tasks)
        # Spark decrypts a base and its updates into each worker, and the model is made from those.
        decrypted = 2 * plan.model_bytes if on_driver and self._decrypts else 0
        if self._is_local:
            needed = needs.driver + tasks * (needs.task + 3 * decrypted // 2 + PROCESS_BYTES)
            fix = f"run fewer tasks at once with more {named('numThreads')}, use a larger machine"
            return [MemoryUse("on this machine", needed + PROCESS_BYTES, self._machine, fix)]

        # YARN adds up the processes' resident sizes, so a mapped model counts in each.
        working = at_once * (needs.host + needs.task + (0 if on_driver else _IN_TRANSIT))
        merging = min(self._slots, needs.reducers) * needs.task // 2
        needed = self._workers + tasks * decrypted + max(working, merging)
        room, fix = self._executor[plan.resizes], _more_overhead("executor", needed)
        uses = [
            self._of_driver(needs.driver + PROCESS_BYTES, on_driver),
            MemoryUse(
                "outside each executor's heap",
                needed,
                room,
                fix,
                spare=0 if plan.resizes else self._workers,
            ),
        ]
        if self._worker:  # Spark caps each worker's address space at its core's share
            fix = "move spark.executor.pyspark.memory into spark.executor.memoryOverhead"
            reserved = needs.host + needs.address_space
            uses.append(MemoryUse("in a Python worker", reserved, self._worker, fix))
        return uses

    def of_samplers(self, driver: int, samplers: int, each: int) -> list[MemoryUse]:
        """Does the same for topics, given the bytes of the driver and of each sampler."""
        if self._is_local:
            needed = driver + samplers * each + (1 + self._slots) * PROCESS_BYTES
            return [MemoryUse("on this machine", needed, self._machine, "use a larger machine")]
        needed = self._workers + each
        fix = f"add executors, {_more_overhead('executor', needed)}"
        room = self._executor[False]
        return [
            self._of_driver(driver + PROCESS_BYTES, False),
            MemoryUse("outside each executor's heap", needed, room, fix, spare=self._workers),
        ]

    def _of_driver(self, needed: int, broadcasts_weights: bool) -> MemoryUse:
        if not self._driver:
            return MemoryUse("on the driver", needed, self._machine, "use a larger driver")
        overhead, heap = self._driver
        room = overhead + (0 if broadcasts_weights else containers.idle_heap(heap))
        return MemoryUse(
            "outside the driver's heap", needed, room, _more_overhead("driver", needed)
        )


def _more_overhead(role: str, needed: int) -> str:
    return f"set spark.{role}.memoryOverhead={-(-needed // 2**30) + 1}g"
