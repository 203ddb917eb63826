"""What a fit makes of cluster managers that the tests cannot start, from their settings."""

from types import SimpleNamespace

import pytest

from sparkw2v.errors import InputError
from sparkw2v.spark import cluster
from sparkw2v.word2vec.plan import Plan
from sparkw2v.word2vec.settings import Settings
from tests.helpers import ROOT

DYNAMIC = {"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "50"}


@pytest.fixture
def context(monkeypatch):
    monkeypatch.setattr("sparkw2v.spark.cluster.machine_bytes", lambda: 2**40)

    def build(master, settings):
        conf = {f"spark.{name}": value for name, value in {**settings, "master": master}.items()}
        return SimpleNamespace(conf=conf, _jsparkSession=None)

    return build


def plan_for(words):
    return Plan.resolve(Settings(negative=5, num_partitions=16), words, 10**10, 10**10, 1, 8)


@pytest.mark.parametrize(
    ("master", "settings", "slots"),
    [
        ("yarn", {"executor.instances": "10", "executor.cores": "8", "task.cpus": "4"}, 20),
        ("k8s://host", {"executor.instances": "3"}, 3),
        ("yarn", {**DYNAMIC, "executor.instances": "2", "executor.cores": "2"}, 100),
        ("spark://host", {"cores.max": "64", "task.cpus": "8"}, 8),
    ],
)
def test_task_slots(context, master, settings, slots):
    assert cluster.task_slots(context(master, settings)) == slots


def test_task_slots_of_a_running_session(spark):
    assert cluster.task_slots(spark) == 2


@pytest.mark.parametrize(
    ("master", "settings", "complaint"),
    [
        ("yarn", {}, r"0\.38 GiB; set spark\.executor\.memoryOverhead=\d+g"),
        ("k8s://host", {"executor.memory": "10g"}, r"4\.00 GiB; set spark\.executor\.memoryOver"),
        (
            "yarn",
            {"executor.memoryOverhead": "20480", "submit.deployMode": "cluster"},
            r"set spark\.driver\.memoryOverhead",
        ),
        ("spark://host", {"executor.pyspark.memory": "4g"}, r"spark\.executor\.pyspark\.memory"),
    ],
)
def test_a_model_that_cannot_fit_is_refused_by_the_setting(context, master, settings, complaint):
    cluster.check_memory(context(master, settings), plan_for(20_000))
    with pytest.raises(InputError, match=complaint):
        cluster.check_memory(context(master, settings), plan_for(5_000_000))


@pytest.mark.parametrize(("name", "master"), [("yarn", "yarn"), ("kubernetes", "k8s://host")])
def test_the_example_properties_hold_the_model_that_they_say(context, name, master):
    lines = (ROOT / "conf" / f"{name}.properties").read_text().splitlines()
    settings = dict(line.removeprefix("spark.").split() for line in lines if line.startswith("s"))
    running = context(master, {**settings, "submit.deployMode": "cluster"})
    assert cluster.task_slots(running) == 16
    cluster.check_memory(running, plan_for(5_000_000))
