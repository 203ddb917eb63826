"""Runs one attempt of a gang as a Spark stage, keeps its door, and stops it if a task is lost."""

import json
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from sparkw2v.errors import PlacementError
from sparkw2v.network.meeting import Door, Meeting
from sparkw2v.network.peers import Receive, cancel_until_done
from sparkw2v.spark.platform import cluster, containers
from sparkw2v.spark.platform.allocation import GANG_TAG, placeholders, release_idle_executors
from sparkw2v.spark.platform.compat import as_bytes_rdd, collect_arrow, is_connect
from sparkw2v.spark.platform.jobs import tagged_jobs, was_cancelled
from sparkw2v.spark.platform.tasks import Batches, as_task, map_in_arrow
from sparkw2v.spark.training.gang_task import FAILURE, RECORD, TURNOUT, GangTask

_OUTPUTS = "number bigint, payload binary"
_WATCH_SECONDS = 0.5
_WORTH_A_RESTART = 0.25  # free slots, as a share of those that a short gang has
_PINNED_WAITS = 4  # of the usual patience, which lets Spark's own idle timeout pass first


class GangStage:
    """One attempt. It has succeeded unless `run` leaves one of these three set."""

    failures: list[str]
    turnout: tuple[int, int] | None = None
    """The tasks that came and the peers that they would make, if they were sent away."""
    more_tasks = 0
    """The further slots for whose sake it was stopped, just after a snapshot."""

    def __init__(
        self, parts: DataFrame, task: GangTask, receive: Receive, lacking: int, is_urgent: bool
    ) -> None:
        """`parts` are the corpus. A gang may be `lacking` some of the tasks that were wanted. One
        that `is_urgent` follows an attempt to which too few came."""
        self._is_urgent, self._has_evicted = is_urgent, False
        self._parts, self._task, self._receive = parts, task, receive
        self._spark, self._job, self.failures = parts.sparkSession, task.job, []
        self._jobs = tagged_jobs(self._spark)
        self._profile = containers.resized_profile(self._spark) if task.needs.resizes else None
        can_grow = cluster.has_executors(self._spark) and not is_connect(self._spark)
        self._lacking, self._saved_before_growth = lacking * can_grow, -1

    def run(self) -> None:
        """Returns when the stage has ended. It raises only if somebody else has cancelled that."""
        task, folder = self._task, self._job.folder
        meeting = Meeting(folder, task.name, task.rules.tasks) if folder else None
        with ThreadPoolExecutor(1, initializer=self._jobs.adopt_this_thread) as pool:
            running = pool.submit(self._collect)
            try:
                if meeting:
                    self._watch(Door(meeting, task.rules), running)
                else:  # a task keeps the door
                    wait([running])
            finally:
                cancel_until_done(running, self._jobs.cancel)
        if not (error := running.exception()):
            self.more_tasks = 0  # it ended before it could be stopped
        else:
            self._jobs.wait_for_tasks()  # before their folder is removed, or used again
        if error and not self._jobs.cancelled.is_set():
            if was_cancelled(error):
                raise error
            self.failures.append(str(error))
        if meeting:
            self.failures += [] if self.more_tasks else meeting.failures()
            with suppress(OSError):
                meeting.folder.remove(meeting.name)

    def _collect(self) -> None:
        spark, tasks = self._spark, self._task.rules.tasks
        parts = self._parts.where("turn >= 0")
        if self._profile:  # a shuffle would need the usual executors, which have made room
            blanks = spark.range(0, tasks, 1, tasks).selectExpr("id as position")
            shares = parts.unionByName(blanks, allowMissingColumns=True).coalesce(tasks)
        else:
            shares = parts.repartition(tasks, "position")
        records = shares.selectExpr(f"coalesce({RECORD}, x'') as record")
        if is_connect(spark):
            frame = map_in_arrow(records, partial(_on_batches, self._task), _OUTPUTS)
            _collect_in_waves(frame, self._task, self._take)
            return
        # An RDD feeds Python a record at a time, and takes a resource profile on Spark 3.5 too.
        spark.sparkContext.addJobTag(GANG_TAG)
        outputs = as_bytes_rdd(records).mapPartitionsWithIndex(as_task(self._task))
        if self._profile:
            outputs = outputs.withResources(self._profile)
        for output in outputs.collect():
            self._take(*output)

    def _take(self, number: int, payload: bytes) -> None:
        if number == FAILURE:
            self.failures.append(bytes(payload).decode())
        elif number == TURNOUT:
            self.turnout = max(tuple(json.loads(bytes(payload))), self.turnout or (0, 0))
        else:
            self._receive(number, payload)

    def _watch(self, door: Door, running: Future[None]) -> None:
        """Keeps the door, and returns when the stage has ended or must be stopped."""
        started = watched = time.monotonic()
        with ExitStack() as scouting:
            free_slots: Callable[[], int] | None = None
            while not (self.failures or self.more_tasks):
                if wait(
                    [running], _WATCH_SECONDS if door.is_shut else door.meeting.poll_seconds
                ).done:
                    break
                door.tend()
                if time.monotonic() - watched < _WATCH_SECONDS:
                    continue
                watched = time.monotonic()
                # Until one has come, the running stage is the shuffle, which Spark itself retries.
                lost = ["a task was lost"] if door.came and self._jobs.has_lost_tasks() else []
                self.failures += door.meeting.failures() or lost
                if not door.is_shut and self._profile:
                    self._make_room(door, watched - started)
                elif door.is_shut and self._lacking and not door.turnout:
                    scouts = partial(placeholders, self._spark, self._lacking, self._profile)
                    free_slots = free_slots or scouting.enter_context(scouts())
                    self._grow_at_a_snapshot(free_slots())
        self.turnout = door.turnout

    def _grow_at_a_snapshot(self, free_slots: int) -> None:
        if free_slots < _WORTH_A_RESTART * self._task.rules.tasks:
            return
        if self._saved_before_growth < 0:
            self._saved_before_growth = self._job.saved_rounds()
        if self._job.saved_rounds() > self._saved_before_growth:
            self.more_tasks = free_slots

    def _make_room(self, door: Door, seconds: float) -> None:
        """Frees the places of the usual executors for the resized ones. Cached data gives way only
        when they have not come otherwise. Behind other applications it waits as any job does."""
        assert self._profile
        spark, rules, evicting = self._spark, self._task.rules, 0
        is_overdue = self._is_urgent or (not door.came and seconds > rules.patience)
        # Only on YARN is our own corpus not among that data.
        if is_overdue and not self._has_evicted and cluster.runs_on(spark, "yarn"):
            needed = rules.tasks * rules.least_peers / rules.most_peers - door.came
            evicting, self._has_evicted = (
                max(math.ceil(needed / cluster.executor_slots(spark)), 0),
                True,
            )
        pinned = release_idle_executors(spark, self._profile.id, evicting)
        if pinned and not door.came and seconds > _PINNED_WAITS * rules.patience:
            raise PlacementError(
                f"no executor with more memory overhead came in {seconds:.0f} s, and {pinned} of "
                "the others cannot make room, as they hold cached data; unpersist that, or set "
                "spark.executor.memoryOverhead"
            )


def _on_batches(task: GangTask, batches: Batches) -> Batches:
    context = TaskContext.get()
    assert context
    records = (record.as_py() for batch in batches for record in batch["record"])
    for number, payload in task(context.partitionId(), records):
        yield pa.record_batch({"number": [number], "payload": [payload]})


def _collect_in_waves(outputs: DataFrame, task: GangTask, receive: Receive) -> None:
    """With no folder, the outputs are the model. If they are too many for one result, they
    wait on the executors."""
    budget, waves = cluster.result_budget(outputs.sparkSession), [outputs]
    rows, size = task.needs.outputs
    if not task.job.folder and size > budget:
        kept = outputs.localCheckpoint()
        wave = max(rows * (budget * 3 // 4) // size, 1)  # it may run on by one block
        firsts = range(TURNOUT, rows, wave)
        waves = [kept.where(sql.col("number").between(at, at + wave - 1)) for at in firsts]
    for table in map(collect_arrow, waves):
        for number, payload in zip(table["number"].to_pylist(), table["payload"], strict=True):
            receive(number, payload.as_buffer())
