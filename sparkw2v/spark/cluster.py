"""What the cluster offers a fit: task slots, result sizes and memory."""

import os
import re
import sys
from typing import Any

from pyspark import SparkContext

from sparkw2v.word2vec import memory
from sparkw2v.word2vec.plan import Plan

_LARGEST_RESULT = 128 << 20  # what a driver with Spark's default heap takes in its stride


def is_local(context: SparkContext) -> bool:
    """Whether the tasks run on the driver's machine, in its JVM."""
    return re.fullmatch(r"local(\[.*\])?", context.master) is not None


def use_this_python_locally(context: SparkContext) -> None:
    """Spark's default is the `python3` on the PATH, which may never have heard of us."""
    if context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable


def task_cpus(context: SparkContext) -> int:
    return max(int(float(context.getConf().get("spark.task.cpus", "1"))), 1)


def task_slots(context: SparkContext) -> int:
    """What the job asked for, where it says: executors may still be starting."""
    conf, cpus = context.getConf(), task_cpus(context)
    dynamic = conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true"
    executors = conf.get(
        "spark.dynamicAllocation.maxExecutors" if dynamic else "spark.executor.instances", None
    )
    cores = conf.get("spark.executor.cores", None)
    standalone = context.master.startswith("spark://")
    if not is_local(context):
        if executors and (cores or not standalone) and (dynamic or not standalone):
            return max(int(executors) * (int(cores or 1) // cpus), 1)
        if standalone and (most := conf.get("spark.cores.max", None)):
            return max(int(most) // cpus, 1)
    scheduler: Any = context._jsc.sc().schedulerBackend()
    if is_local(context):
        return max(int(scheduler.totalCores()) // cpus, 1)
    profile = context._jsc.sc().resourceProfileManager().defaultResourceProfile()
    return max(int(scheduler.maxNumConcurrentTasks(profile)), 1)


def result_budget(context: SparkContext) -> int:
    """How many bytes one job may safely bring to the driver."""
    limit = _size(context, "spark.driver.maxResultSize", "1g", unit="b")
    return min(limit // 2 or _LARGEST_RESULT, _LARGEST_RESULT)


def check_memory(context: SparkContext, plan: Plan) -> None:
    shared, task = memory.shared_bytes(plan), memory.task_bytes(plan) + memory.PROCESS_BYTES
    driver = shared + memory.update_bytes(plan) + memory.PROCESS_BYTES
    conf = context.getConf()
    if is_local(context):
        needed = driver + min(plan.partitions, task_slots(context)) * task
        fix = "run fewer tasks at once with more numThreads, use a larger machine"
        memory.require(plan, needed, memory.machine_bytes(), "on this machine", fix)
        return
    memory.require(plan, driver, memory.machine_bytes(), "on the driver", "use a larger driver")

    tasks = max(int(conf.get("spark.executor.cores", "1")) // task_cpus(context), 1)
    executor = shared + min(tasks, plan.partitions) * task
    if context.master.startswith(("yarn", "k8s")):  # these kill a container that outgrows its size
        python = _size(context, "spark.executor.pyspark.memory", "0")
        _require_overhead(context, plan, "executor", executor, python)
        if conf.get("spark.submit.deployMode", "client") == "cluster":
            _require_overhead(context, plan, "driver", driver, 0)


def _require_overhead(
    context: SparkContext, plan: Plan, role: str, needed: int, extra: int
) -> None:
    """Our memory is all outside the JVM's heap."""
    setting = f"spark.{role}.memoryOverhead"
    usual = "0.4" if context.master.startswith("k8s") else "0.1"
    factor = float(context.getConf().get(f"{setting}Factor", usual))
    implied = max(int(factor * _size(context, f"spark.{role}.memory", "1g")), 384 << 20)
    available = _size(context, setting, f"{implied}b") + extra
    fix = f"set {setting}={-(-needed // 2**30) + 1}g"
    memory.require(plan, needed, available, f"outside each {role}'s heap", fix)


def _size(context: SparkContext, setting: str, default: str, unit: str = "m") -> int:
    """`unit` is that of a bare number."""
    text = context.getConf().get(setting, default).strip()
    jvm: Any = context._jvm
    parser = getattr(jvm, "org.apache.spark.network.util.JavaUtils")
    return int(parser.byteStringAsBytes(text + unit if text.isdigit() else text))
