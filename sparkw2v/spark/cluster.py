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
    return re.fullmatch(r"local(\[.*\])?", str(context.master)) is not None


def _runs_on(context: SparkContext, *managers: str) -> bool:
    return str(context.master).startswith(managers)


def use_this_python_locally(context: SparkContext) -> None:
    """Spark's default is the `python3` on the PATH, which may never have heard of us."""
    if _runs_on(context, "local") and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable


def task_cpus(context: SparkContext) -> int:
    return max(int(float(context.getConf().get("spark.task.cpus", "1"))), 1)


def task_slots(context: SparkContext) -> int:
    if is_local(context):
        slots = context._jsc.sc().schedulerBackend().totalCores() // task_cpus(context)
    elif not (slots := _requested_slots(context)):
        running: Any = context._jsc.sc()
        slots = running.maxNumConcurrentTasks(
            running.resourceProfileManager().defaultResourceProfile()
        )
    return max(int(slots), 1)


def _requested_slots(context: SparkContext) -> int:
    """What the job asked for, or 0 if it did not say. Executors may still be starting."""
    conf, cpus = context.getConf(), task_cpus(context)
    standalone = _runs_on(context, "spark://")  # where an executor takes all cores by default
    each = int(conf.get("spark.executor.cores", "0" if standalone else "1")) // cpus
    if conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        return each * int(conf.get("spark.dynamicAllocation.maxExecutors", "0"))
    if standalone:
        return int(conf.get("spark.cores.max", "0")) // cpus
    return each * int(conf.get("spark.executor.instances", "0"))


def result_budget(context: SparkContext) -> int:
    """How many bytes one job may safely bring to the driver."""
    limit = _size(context, "spark.driver.maxResultSize", "1g", unit="b")
    return min(limit // 2 or _LARGEST_RESULT, _LARGEST_RESULT)


def check_memory(context: SparkContext, plan: Plan) -> None:
    shared, task = memory.shared_bytes(plan), memory.task_bytes(plan)
    driver = shared + memory.update_bytes(plan)
    if is_local(context):
        tasks = min(plan.partitions, task_slots(context))
        needed = driver + tasks * task + (tasks + 1) * memory.PROCESS_BYTES
        fix = "run fewer tasks at once with more numThreads, use a larger machine"
        memory.require(plan, needed, memory.machine_bytes(), "on this machine", fix)
        return
    memory.require(plan, driver, memory.machine_bytes(), "on the driver", "use a larger driver")

    conf = context.getConf()
    cores = int(conf.get("spark.executor.cores", "1"))
    # Spark caps each worker's address space at its core's share of this.
    if python := _size(context, "spark.executor.pyspark.memory", "0"):
        fix = "move spark.executor.pyspark.memory into spark.executor.memoryOverhead"
        memory.require(plan, shared + plan.model_bytes, python // cores, "in a Python worker", fix)
    if _runs_on(context, "yarn", "k8s"):  # these kill a container that outgrows its size
        tasks = min(max(cores // task_cpus(context), 1), plan.partitions)
        _require_overhead(context, plan, "executor", shared + tasks * task, python)
        if conf.get("spark.submit.deployMode", "client") == "cluster":
            _require_overhead(context, plan, "driver", driver, 0)


def _require_overhead(
    context: SparkContext, plan: Plan, role: str, needed: int, extra: int
) -> None:
    """Our memory is all outside the JVM's heap."""
    setting = f"spark.{role}.memoryOverhead"
    usual = "0.4" if _runs_on(context, "k8s") else "0.1"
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
