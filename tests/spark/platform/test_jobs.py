"""Every way to cancel stops every engine, and leaves the caller's thread as it was."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from unittest.mock import patch

import psutil
import pytest
from py4j.protocol import Py4JError

from sparkw2v import PitmanYorTopics, Word2Vec
from sparkw2v.errors import InputError
from sparkw2v.spark.platform.compat import is_connect
from sparkw2v.spark.training import replicas
from tests.cluster.faults import around_gang_tasks
from tests.helpers import SMALL_ROWS, eventually, token_table

pytestmark = pytest.mark.any_spark

TWO = {"inputCol": "tokens", "numPartitions": 2, "minCount": 1}
ENGINES = {
    "replicated": (Word2Vec(vectorSize=8, **TWO), replicas, "_train_task"),
    "sharded": (Word2Vec(vectorSize=8, execution="sharded", **TWO), None, None),
    "owners": (Word2Vec(vectorSize=8, modelPlacement="executors", **TWO), None, None),
    "topics": (PitmanYorTopics(k=2, **TWO), None, None),
}


def press_ctrl_c(_):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


CANCELS = {
    "group": lambda context: context.cancelJobGroup("mine"),
    "tag": lambda context: context.cancelJobsWithTag(tag="my-tag"),
    "all": lambda context: context.cancelAllJobs(),
    "from the JVM": lambda context: context._jsc.sc().cancelJobGroup("mine"),
    "ctrl-c": press_ctrl_c,
    "ctrl-c in a notebook": press_ctrl_c,
}
QUICK = {("sharded", "from the JVM"), ("replicated", "ctrl-c in a notebook")}


@pytest.fixture
def context(spark):
    if is_connect(spark):
        pytest.skip("Spark Connect has no job groups")
    context = spark.sparkContext
    context.setJobGroup("mine", "my fit")
    context.addJobTag("my-tag")
    yield context
    left = context.getLocalProperty("spark.jobGroup.id"), set(context.getJobTags())
    context._jsc.clearJobGroup()
    context.clearJobTags()
    assert left == ("mine", {"my-tag"})
    assert not [name for name in vars(context) if name.startswith("cancel")]


@pytest.fixture
def table(spark):
    return token_table(spark, SMALL_ROWS[:100])


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        case if case in QUICK else pytest.param(*case, marks=pytest.mark.full)
        for case in product(ENGINES, CANCELS)
    ],
)
def test_a_cancel_stops_the_running_tasks(context, table, tmp_path, kind, how, request):
    estimator, module, task = ENGINES[kind]

    def long_task(*_):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(130)
        raise InputError("the task was left running")

    def workers():
        return [int(path.name) for path in tmp_path.iterdir()]

    def cancel():
        eventually(lambda: len(workers()) == 2)
        CANCELS[how](context)

    if how == "ctrl-c in a notebook":  # which replaces PySpark's handler
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    expected = KeyboardInterrupt if "ctrl-c" in how else Exception
    if how == "ctrl-c" and context.version.startswith("3."):
        expected = KeyboardInterrupt, Py4JError  # its handler fails inside any call to the JVM
    stalled = patch.object(module, task, long_task) if module else around_gang_tasks(long_task)
    with stalled, ThreadPoolExecutor(1) as pool:
        cancelling = pool.submit(cancel)
        with pytest.raises(expected) as stop:
            estimator.fit(table)
        cancelling.result()
    assert "ctrl-c" in how or stop.match(r"Job \d+ cancelled")
    assert len(workers()) == 2, "it started again"
    eventually(lambda: all(map(has_ended, workers())))
    eventually(lambda: not context.statusTracker().getActiveJobsIds())


def test_a_cancel_of_future_jobs_stops_a_fit_between_two_rounds(context, table):
    if context.version.startswith("3."):
        pytest.skip("it is new in Spark 4")

    def cancel(record):
        rounds.append(record)
        context._jsc.sc().cancelJobGroupAndFutureJobs("doomed")

    rounds = []
    estimator = Word2Vec(vectorSize=8, maxIter=100, roundsPerEpoch=1, **TWO)
    context.setJobGroup("doomed", "my fit")
    with pytest.raises(Exception, match=r"Job \d+ cancelled"):
        estimator.setCallback(cancel).fit(table)
    context.setJobGroup("mine", "my fit")
    assert len(rounds) == 1


@pytest.mark.full
def test_cancelling_other_work_leaves_the_fit_alone(context, table):
    def cancel_others(_):
        context.cancelJobGroup("theirs")
        context.cancelJobsWithTag("their-tag")

    estimator = Word2Vec(vectorSize=8, maxIter=3, roundsPerEpoch=1, **TWO)
    assert len(estimator.setCallback(cancel_others).fit(table).summary.history) == 3


@pytest.mark.full
def test_a_callback_that_raises_stops_the_shards(context, table):
    estimator = Word2Vec(execution="sharded", maxIter=100_000, roundsPerEpoch=1, **TWO)
    with pytest.raises(ZeroDivisionError):
        estimator.setCallback(lambda _: 1 / 0).fit(table)
    eventually(lambda: not context.statusTracker().getActiveJobsIds())


@pytest.mark.full
def test_a_wait_for_executors_can_be_interrupted(context, table):
    def third_never_comes(door):
        if door.meeting.count() == 2 and not pressed:
            press_ctrl_c(pressed.append(True))

    pressed = []
    with (
        patch("sparkw2v.spark.platform.cluster.executor_slots", return_value=3),
        patch("sparkw2v.network.meeting.Door.tend", third_never_comes),
        pytest.raises(KeyboardInterrupt),
    ):
        ENGINES["sharded"][0].copy().setNumPartitions(3).fit(table)
    eventually(lambda: not context.statusTracker().getActiveJobsIds())
