"""Owners and shards on Spark: where their corpus waits, and how values reach them."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from sparkw2v.base.encryption import Cipher
from sparkw2v.network.peers import PeerJob, Receive, Value
from sparkw2v.spark.corpus import shuffle
from sparkw2v.spark.platform import cluster
from sparkw2v.spark.platform.broadcast import BroadcastMatrix, broadcaster_for
from sparkw2v.spark.platform.failures import clean_up
from sparkw2v.spark.platform.folders import open_folder
from sparkw2v.spark.platform.sharing import for_readers, relayed_matrix
from sparkw2v.spark.training.gang import Gang
from sparkw2v.spark.training.gang_task import GangNeeds
from sparkw2v.storage.folder import Folder, new_name
from sparkw2v.storage.parts import BlockMatrix, Matrix
from sparkw2v.word2vec.stored_model import MANIFEST, StoredMatrix
from sparkw2v.word2vec.training.owners.fit import OwnerJob
from sparkw2v.word2vec.training.preparation import Fit


@contextmanager
def spark_peers(fit: Fit[Any], role: str, peers: range) -> Iterator["SparkPeers"]:
    """Keeps the corpus ready for a gang of some number of `peers`, meanwhile."""
    with ExitStack() as cleanup:
        yield SparkPeers(fit, role, peers, cleanup)


class GangPeers:
    """A `PeerRunner` whose peers are tasks of one stage, and reach each other over Arrow Flight."""

    _gang: Gang

    def __init__(self, spark: SparkSession, scratch_dir: str | None, cleanup: ExitStack) -> None:
        self._spark, self._cleanup = spark, cleanup
        self._broadcaster = broadcaster_for(spark, scratch_dir)
        cleanup.callback(clean_up, self._broadcaster.close)
        self._cipher = Cipher() if cluster.encrypts_disks(spark) else None

    def run(self, job: PeerJob, receive: Receive) -> None:
        self._gang.run(job, receive)

    def cancel(self) -> None:
        self._gang.cancel()

    def share(self, value: Value) -> Callable[[], Value]:
        handle = self._broadcaster.broadcast(value)
        self._release_later(handle)
        return partial(handle.value, keep=False)

    def _release_later(self, handle: Any) -> None:
        self._cleanup.callback(clean_up, partial(self._broadcaster.release, handle))


class SparkPeers(GangPeers):
    """The `Peers` of word2vec on Spark."""

    def __init__(self, fit: Fit[Any], role: str, peers: range, cleanup: ExitStack) -> None:
        corpus, plan, spark = fit.corpus, fit.plan, fit.corpus.spark
        super().__init__(spark, plan.settings.scratch_dir, cleanup)
        # Cached data would pin the executors whose places the resized ones need.
        staging = _staging_folder(spark) if plan.resizes and not fit.folder else None
        staged_with = self._cipher if staging else None
        parts = shuffle.segment_parts(corpus, fit.vocabulary, plan.partitioner, staged_with)
        if staging:
            cleanup.callback(clean_up, staging.remove)
        if folder := fit.folder or staging:
            parts = shuffle.store_parts(parts, folder.location, fit.resuming)
        else:
            cleanup.callback(clean_up, parts.persist(cluster.lasting_level(spark)).unpersist)
        self.samples = shuffle.samples_of(parts, staged_with)
        corpus.uncache()
        each = plan.per_executor
        tasks = -(-peers[-1] * cluster.executor_slots(spark) // each) if each else peers[-1]
        needs = GangNeeds(
            *(role, peers, tasks, each, plan.settings.shard_port, plan.settings.shard_timeout),
            *(plan.resizes, plan.device.is_gpu, (plan.layout.rows, plan.stored_bytes)),
        )
        self._gang = Gang(parts, needs, self._cipher, is_encrypted=bool(staged_with))

    def run(self, job: PeerJob, receive: Receive) -> None:
        if isinstance(job, OwnerJob):  # whose outputs may be the model
            most = min(job.plan.result_bytes, cluster.result_budget(self._spark) // 2)
            job = replace(job, plan=replace(job.plan, result_bytes=most))
        super().run(job, receive)

    def share_matrix(self, matrix: Matrix) -> BlockMatrix:
        if isinstance(matrix, StoredMatrix):  # whose folder may be one that only the driver opens
            matrix = copy.copy(matrix)
            matrix.folder = for_readers(self._spark, matrix.folder, MANIFEST)
        if isinstance(matrix, BlockMatrix):
            return matrix
        if cluster.decrypts_broadcasts(self._spark):  # every task would hold all of it
            stored = relayed_matrix(self._spark, matrix)
            self._cleanup.callback(clean_up, stored.folder.remove)
            return stored
        shared = BroadcastMatrix(self._broadcaster, matrix, keep=False)
        for piece in shared.pieces:
            self._release_later(piece)
        return shared


def _staging_folder(spark: SparkSession) -> Folder | None:
    """Names a folder in the one that YARN gives the application, and removes when that ends."""
    if not cluster.runs_on(spark, "yarn"):
        return None
    context, base = spark.sparkContext, cluster.setting(spark, "yarn.stagingDir", "")
    home = f"{base}/{context.sparkUser()}/" if base else ""
    return open_folder(spark, f"{home}.sparkStaging/{context.applicationId}/{new_name()}")
