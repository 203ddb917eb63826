"""Finds out whether a Spark session can keep a model on its executors."""

import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from sparkw2v.errors import InputError
from sparkw2v.spark.platform import cluster
from sparkw2v.spark.platform.cancellation import was_cancelled
from sparkw2v.spark.platform.failures import raised_by_worker
from sparkw2v.spark.platform.folders.opening import open_folder
from sparkw2v.spark.platform.folders.probes import folder_for_all
from sparkw2v.spark.platform.same_code import on_same_code
from sparkw2v.spark.training.peers.jobs import TaggedJobs
from sparkw2v.spark.training.peers.tasks import Batches, all_gather, meeting
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.location import Location, resolve
from sparkw2v.storage.scratch import new_folder_in
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.devices import DEVICES
from sparkw2v.word2vec.training.owners.service import OwnerService, Verb
from sparkw2v.word2vec.training.peers.calls import PeerError, Secret

# Every task connects to every other at once, so on a busy host the answers of many come late.
_ROUTE_SECONDS_A_TASK, _LEAST_ROUTE_SECONDS, _MOST_ROUTE_SECONDS = 0.5, 4.0, 20.0
_START_SECONDS = 60.0  # an automatic placement does not queue for a cluster that stays busy
_CALLS_AT_ONCE = 64
_ENCRYPTION = ("network.crypto.enabled", "ssl.rpc.enabled", "authenticate.enableSaslEncryption")


class SparkOwnerHost:
    """The `OwnerHost` of a Spark session."""

    def __init__(self, spark: SparkSession, settings: Settings) -> None:
        self._spark, self._settings = spark, settings
        self.is_cluster = cluster.setting(spark, "master", "").partition("[")[0] != "local"
        self._paths = [path for path in (settings.scratch_dir, settings.checkpoint_dir) if path]
        self.has_folder = bool(self._paths) or cluster.is_local(spark)

    def check(self) -> None:
        if cluster.allocates_dynamically(self._spark):
            raise InputError(
                "the tasks that own the model all run at once, so set "
                "spark.dynamicAllocation.enabled=false"
            )
        self._shared  # noqa: B018

    def check_routes(self, owners: int) -> None:
        """Has a short barrier stage make every call that the owners would."""
        if owners == 1 or not self.is_cluster:
            return
        jobs = TaggedJobs(self._spark)
        # Nobody who encrypts Spark's traffic expects a default to send the model in the clear.
        needs_tls = not self._settings.model_placement and any(
            cluster.is_on(self._spark, name) for name in _ENCRYPTION
        )
        task = on_same_code(partial(_call_the_others, self._settings, Secret(), needs_tls))
        tasks = self._spark.range(0, owners, 1, owners).mapInArrow(task, "failure string", True)
        patience = None if self._settings.model_placement else _START_SECONDS
        with ThreadPoolExecutor(1, initializer=jobs.adopt_this_thread) as pool:
            running = pool.submit(tasks.collect)
            try:
                failures = [failure for (failure,) in running.result(patience)]
            except TimeoutError:
                failures = [f"{owners} tasks did not start together within {patience:g} s"]
            except Exception as error:
                if was_cancelled(error):
                    raise
                failures = [str(raised_by_worker(str(error)) or error).strip().splitlines()[0]]
            finally:
                while not wait([running], 0.1).done:
                    jobs.cancel()
        if failures:
            raise InputError(f"{failures[0]}; see 'Ports and TLS' in docs/cluster.md")

    def slots(self) -> int:
        if DEVICES[self._settings.device].counts_as and not cluster.gpus_per_task(self._spark):
            return 1
        wanted = min(cluster.task_slots(self._spark), self._settings.num_partitions or 10**9)
        if self._settings.model_placement:
            return max(TaggedJobs(self._spark).wait_for_slots(wanted), 1)
        return max(cluster.running_slots(self._spark), 1)

    def folder(self) -> Folder | None:
        if self._shared:
            return new_folder_in(self._shared[0])
        return new_folder_in(resolve(cluster.local_folder())) if self.has_folder else None

    @cached_property
    def _shared(self) -> list[Location]:
        """The user's folders, once the tasks are known to reach them."""
        opened = (open_folder(self._spark, path) for path in self._paths)
        return [folder_for_all(self._spark, folder).location for folder in opened]


def _call_the_others(
    settings: Settings, secret: Secret, needs_tls: bool, batches: Batches
) -> Batches:
    from sparkw2v.word2vec.training.peers.flight import Peer  # only peers load gRPC

    def failure_of(address: str) -> str:
        if needs_tls and not address.startswith("grpc+tls"):
            return "Spark encrypts its traffic, and the executors have no SPARKW2V_TLS_CERT"
        call = Peer(address, secret, seconds)
        pulse = np.array([Verb.PULSE, 0, 0, 0], np.int64)
        try:
            while call([pulse]) is None:
                if time.monotonic() > deadline:
                    return f"a task on {socket.gethostname()} has no answer from {address}"
        except PeerError as error:
            return str(error)
        return ""

    deque(batches, maxlen=0)
    with meeting(settings, OwnerService(0, 1), secret) as addresses:
        seconds = max(len(addresses) * _ROUTE_SECONDS_A_TASK, _LEAST_ROUTE_SECONDS)
        seconds = min(seconds, _MOST_ROUTE_SECONDS)
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
            failure = next(filter(None, pool.map(failure_of, addresses)), "")
            pool.shutdown(cancel_futures=True)
        all_gather("", settings.shard_timeout)  # the others may still be calling
    if failure:
        yield pa.record_batch({"failure": [failure]})
