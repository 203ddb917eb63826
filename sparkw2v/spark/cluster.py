"""What the cluster offers a fit: task slots, result sizes and memory."""

import os
import re
import sys
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from sparkw2v.machine import PROCESS_BYTES, machine_bytes
from sparkw2v.spark.versions import is_connect
from sparkw2v.word2vec import memory
from sparkw2v.word2vec.plan import Plan

_LARGEST_RESULT = 128 << 20  # what a driver with Spark's default heap takes in its stride


def setting(spark: SparkSession, name: str, default: str) -> str:
    return spark.conf.get(f"spark.{name}", None) or default


def is_local(spark: SparkSession) -> bool:
    """Whether the tasks run on this machine, in the driver's JVM."""
    in_one_jvm = re.fullmatch(r"local(\[.*\])?", setting(spark, "master", ""))
    return in_one_jvm is not None and not is_connect(spark)


def _runs_on(spark: SparkSession, *managers: str) -> bool:
    return setting(spark, "master", "").startswith(managers)


def use_this_python_locally(spark: SparkSession) -> None:
    """Spark's default is the `python3` on the PATH, which may never have heard of us."""
    if not is_connect(spark) and _runs_on(spark, "local") and "PYSPARK_PYTHON" not in os.environ:
        spark.sparkContext.pythonExec = sys.executable


def task_cpus(spark: SparkSession) -> int:
    return max(int(float(setting(spark, "task.cpus", "1"))), 1)


def cards_per_task(spark: SparkSession) -> float:
    return float(setting(spark, "task.resource.gpu.amount", "0"))


def task_slots(spark: SparkSession) -> int:
    """Those that the job asked for, since executors may still be starting; or else those it has."""
    asked = 0 if _runs_on(spark, "local") else _requested_slots(spark)
    return max(asked or running_slots(spark), 1)


def running_slots(spark: SparkSession) -> int:
    if is_connect(spark):  # a range has a partition for each core
        last = spark.range(1_000_000).select(sql.spark_partition_id().alias("id")).groupBy().max()
        return int(last.collect()[0][0] + 1) // task_cpus(spark)
    context: Any = spark.sparkContext._jsc.sc()
    if is_local(spark):
        return int(context.schedulerBackend().totalCores()) // task_cpus(spark)
    profile = context.resourceProfileManager().defaultResourceProfile()
    return int(context.maxNumConcurrentTasks(profile))


def allocates_dynamically(spark: SparkSession) -> bool:
    return setting(spark, "dynamicAllocation.enabled", "false").lower() == "true"


def _requested_slots(spark: SparkSession) -> int:
    """0 if the job did not say."""
    cpus = task_cpus(spark)
    standalone = _runs_on(spark, "spark://")  # where an executor takes all cores by default
    cores = int(setting(spark, "executor.cores", "0" if standalone else "1"))
    each = cores // cpus
    if per_task := cards_per_task(spark):
        each = min(each, int(float(setting(spark, "executor.resource.gpu.amount", "0")) / per_task))
    if allocates_dynamically(spark):
        return each * int(setting(spark, "dynamicAllocation.maxExecutors", "0"))
    if standalone and per_task:
        return each and each * (int(setting(spark, "cores.max", "0")) // cores)
    if standalone:
        return int(setting(spark, "cores.max", "0")) // cpus
    return each * int(setting(spark, "executor.instances", "0"))


def result_budget(spark: SparkSession) -> int:
    """How many bytes one job may safely bring to the driver."""
    limit = _size(spark, "driver.maxResultSize", "1g", unit="b")
    return min(limit // 2 or _LARGEST_RESULT, _LARGEST_RESULT)


def check_memory(spark: SparkSession, plan: Plan) -> None:
    shared, task = memory.shared_bytes(plan), memory.task_bytes(plan)
    driver = memory.driver_bytes(plan)
    if is_local(spark):
        tasks = min(plan.partitions, task_slots(spark))
        needed = driver + tasks * task + (tasks + 1) * PROCESS_BYTES
        fix = "run fewer tasks at once with more numThreads, use a larger machine"
        memory.require(plan, needed, machine_bytes(), "on this machine", fix)
        return
    memory.require(plan, driver, machine_bytes(), "on the driver", "use a larger driver")

    cores = int(setting(spark, "executor.cores", "1"))
    # Spark caps each worker's address space at its core's share of this.
    if python := _size(spark, "executor.pyspark.memory", "0"):
        fix = "move spark.executor.pyspark.memory into spark.executor.memoryOverhead"
        needed = shared + memory.mapped_bytes(plan)
        memory.require(plan, needed, python // cores, "in a Python worker", fix)
    if _runs_on(spark, "yarn", "k8s"):  # these kill a container that outgrows its size
        tasks = min(max(cores // task_cpus(spark), 1), plan.partitions)
        _require_overhead(spark, plan, "executor", shared + tasks * task, python)
        if setting(spark, "submit.deployMode", "client") == "cluster" and not is_connect(spark):
            _require_overhead(spark, plan, "driver", driver, 0)


def _require_overhead(spark: SparkSession, plan: Plan, role: str, needed: int, extra: int) -> None:
    """Our memory is all outside the JVM's heap."""
    name = f"{role}.memoryOverhead"
    factor = float(setting(spark, f"{name}Factor", "0.4" if _runs_on(spark, "k8s") else "0.1"))
    implied = max(int(factor * _size(spark, f"{role}.memory", "1g")), 384 << 20)
    available = _size(spark, name, f"{implied}b") + extra
    fix = f"set spark.{name}={-(-needed // 2**30) + 1}g"
    memory.require(plan, needed, available, f"outside each {role}'s heap", fix)


def _size(spark: SparkSession, name: str, default: str, unit: str = "m") -> int:
    """`unit` is that of a bare number."""
    found = re.match(r"\s*(\d+)([bkmgtp]?)", setting(spark, name, default).lower())
    assert found  # Spark would not have started
    return int(found[1]) << 10 * "bkmgtp".index(found[2] or unit)
