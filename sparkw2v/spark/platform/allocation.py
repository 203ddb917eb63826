"""Has dynamic allocation bring executors, and lets idle ones go sooner than it would."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from sparkw2v.network.peers import cancel_until_done
from sparkw2v.spark.platform import cluster, compat
from sparkw2v.spark.platform.jobs import ClassicJobs, was_cancelled

log = logging.getLogger(__name__)


GANG_TAG = "sparkw2v-gang"
_YEAR_MILLISECONDS = 365 * 24 * 3600 * 1000


@contextmanager
def placeholders(
    spark: SparkSession, count: int, profile: Any = None
) -> Iterator[Callable[[], int]]:
    """Meanwhile, has that many tasks wait for a slot and sleep in it. Yields a call that counts
    those that have one. Spark grows only for pending tasks, and only they tell which slots are
    free."""
    jobs = ClassicJobs(spark)

    def sleep() -> None:
        jobs.adopt_this_thread()
        spark.sparkContext.addJobTag(GANG_TAG)
        spark.sparkContext.setInterruptOnCancel(True)
        sleeping = f"reflect('java.lang.Thread', 'sleep', id + {_YEAR_MILLISECONDS})"
        tasks = spark.range(0, count, 1, count).selectExpr(sleeping).rdd
        (tasks.withResources(profile) if profile else tasks).collect()

    def running() -> int:
        if job.done() and (error := job.exception()) and was_cancelled(error):
            raise error
        return jobs.running_tasks()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(sleep)
        try:
            yield running
        finally:
            cancel_until_done(job, jobs.cancel)


def grow(spark: SparkSession, slots: int, patience: float) -> None:
    """Asks for that many task slots, and waits until none has come for `patience` seconds."""
    if (have := cluster.running_slots(spark)) >= slots:
        return
    log.info("the corpus is worth %d task slots, and Spark has %d; asking for more", slots, have)
    with placeholders(spark, slots) as running:
        since = time.monotonic()
        while have < slots and time.monotonic() - since < patience:
            time.sleep(0.2)
            if (now := running()) > have:
                have, since = now, time.monotonic()


def release_idle_executors(spark: SparkSession, wanted_profile: int, evicting: int = 0) -> int:
    """Lets go of the executors of other resource profiles, and returns how many stay for the
    cached data that they hold. Up to `evicting` of those go too, if Spark can compute it again.

    It does nothing while any job but a gang runs, as that may need their shuffle files.
    """
    active = set(spark.sparkContext.statusTracker().getActiveJobsIds())
    if not active <= set(compat.jobs_with_tag(spark, GANG_TAG)):
        return 0
    others = [each for each in compat.executors_of(spark) if each.profile != wanted_profile]
    others.sort(key=lambda each: each.cached_blocks)
    going = sum(not each.cached_blocks for each in others)
    if evicting and going < len(others) and not compat.has_local_checkpoints(spark):
        log.warning("letting go of executors that hold cached data, to make room for the fit's")
        going += evicting
    compat.release_executors(spark, [each.name for each in others[:going]])
    return len(others[going:])
