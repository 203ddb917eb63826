"""The backend that trains on Spark, for the commands and the Estimators alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkw2v.backends.backend import Backend
from sparkw2v.backends.local import LocalBackend
from sparkw2v.base.machine import MemoryUse
from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.encoded_folder import EncodedCorpus
from sparkw2v.corpus.phrases import learning
from sparkw2v.corpus.phrases.learning import PhraseCorpus, encoded_has_no_phrases
from sparkw2v.corpus.phrases.phrasing import PhrasePass
from sparkw2v.corpus.phrases.settings import PhraseSettings
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.tallies import Entries, Tally, TallyJob
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError, PlacementError
from sparkw2v.network.peers import PeerRunner, Value
from sparkw2v.spark.corpus.bad_files import find_undecodable
from sparkw2v.spark.corpus.phrases import find_phrases
from sparkw2v.spark.corpus.readers import lines_of, read_with_spark
from sparkw2v.spark.corpus.rows import RowsCorpus, SparkCorpus, validation_batches
from sparkw2v.spark.corpus.shuffle import EncodedOnSpark, write_chunks
from sparkw2v.spark.corpus.tallies import run_tallies
from sparkw2v.spark.platform import cluster, containers, sharing
from sparkw2v.spark.platform.allocation import grow
from sparkw2v.spark.platform.cluster import require_cache
from sparkw2v.spark.platform.compat import is_connect
from sparkw2v.spark.platform.failures import clean_up, plain_errors
from sparkw2v.spark.platform.folders import check_spark_writes, folder_for_writers, open_folder
from sparkw2v.spark.platform.jobs import ClassicJobs
from sparkw2v.spark.platform.tasks import Batches
from sparkw2v.spark.serving.stored import writer_in_tasks
from sparkw2v.spark.training.memory import Memory
from sparkw2v.spark.training.peers import spark_peers
from sparkw2v.spark.training.replicas import spark_replicas
from sparkw2v.spark.training.topics import chunk_results, spark_samplers
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.location import Location
from sparkw2v.storage.parts import PartWriter
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.backend import Executors, Replicas
from sparkw2v.word2vec.training.devices import DEVICES
from sparkw2v.word2vec.training.memory import fits
from sparkw2v.word2vec.training.peers import Peers
from sparkw2v.word2vec.training.plan import Plan
from sparkw2v.word2vec.training.preparation import Fit
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan

if TYPE_CHECKING:
    from sparkw2v.topics.plan import TopicBackend, TopicPlan


_BRIEF_WORK = 8e10  # two million tokens at the default params, and about two seconds of one core
_BRIEF_MODEL_BYTES = 32 << 20
_BRIEF_DRAWS = 50_000_000  # of tokens' topics, which take about as long

# A fit asks for more executors if each core has about a minute's work. It waits an eighth of that.
_TOKENS_TO_GROW, _PATIENCE, _MOST_PATIENCE = 100_000_000, 8.0, 30.0
_TOKENS_A_NEW_CORE, _MOST_SLOTS = 25_000_000, 2048


class SparkBackend(Backend[SparkCorpus]):
    """Trains in a session's tasks. Their failures come out as they were raised."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._inputs: list[Inputs] = []
        self._executors: dict[str, Executors] = {}

    def open_folder(self, path: str | Location) -> Folder:
        return open_folder(self._spark, path)

    def open_corpus(self, source: Inputs | EncodedCorpus) -> SparkCorpus:
        if isinstance(source, Inputs):
            return RowsCorpus(self._read(source), source.lowercase)
        return EncodedOnSpark(self._spark, source)

    def validation_batches(self, inputs: Inputs) -> Iterator[pa.Array]:
        return validation_batches(self._read(inputs), inputs.lowercase)

    def encode(self, settings: Settings, inputs: Inputs, output: Folder, overwrite: bool) -> None:
        check_spark_writes(self._spark, output)
        super().encode(settings, inputs, output, overwrite)

    def driver_room(self) -> int | None:
        return containers.driver_room(self._spark)

    def part_writer(self, output: Folder) -> PartWriter:
        output.check_writable()
        if is_connect(self._spark):  # whose tasks have no other way to it
            folder_for_writers(self._spark, output)
        return writer_in_tasks(self._spark)

    def undecodable_input(self) -> InputError | None:
        """Reads the input files again, and returns the error for the first that is not UTF-8."""
        for inputs in self._inputs:
            lines = lines_of(self._spark, inputs.paths)
            kind = inputs.for_files(lines.inputFiles()).kind
            if kind != "parquet" and (error := find_undecodable(lines, kind)):
                return error
        return None

    def checkpoint_folder(self, path: str) -> Folder:
        check_spark_writes(self._spark, folder := open_folder(self._spark, path))
        return folder

    def shard_folder(self, settings: Settings) -> Folder:
        self._check_shards(settings, settings.num_partitions or 1)
        if settings.checkpoint_dir:
            return self.for_tasks(self.checkpoint_folder(settings.checkpoint_dir))
        folder = self.scratch_folder(settings)
        assert folder
        return folder

    def scratch_folder(self, settings: Settings) -> Folder | None:
        try:
            return sharing.scratch_folder(
                self._spark, settings.scratch_dir or settings.checkpoint_dir
            )
        except InputError as error:
            raise PlacementError(str(error)) from None

    def for_tasks(self, folder: Folder) -> Folder:
        return sharing.for_writers(self._spark, folder)

    def executors(self, settings: Settings) -> Executors:
        """Answers as it did for `capacity`, so that one plan rests on one view of the cluster."""
        return self._executors.get(settings.device) or self._find_executors(settings)

    def _find_executors(self, settings: Settings) -> Executors:
        spark, is_gpu = self._spark, DEVICES[settings.device].is_gpu
        has_folder = bool(settings.scratch_dir or settings.checkpoint_dir or not is_connect(spark))
        if is_gpu and not cluster.gpus_per_task(spark):  # every task would take the first GPU
            return Executors(1, 1, has_folder=has_folder)
        slots, cpus = cluster.executor_slots(spark), cluster.task_cpus(spark)
        if not cluster.has_executors(spark):
            return Executors(1, slots, cpus, has_folder=has_folder)
        total, most = cluster.task_slots(spark), 0
        if cluster.allocates_dynamically(spark):
            most = int(cluster.setting(spark, "dynamicAllocation.maxExecutors", str(2**31)))
        return Executors(
            *(max(total // slots, 1), slots, cpus, True, has_folder),
            pools=not is_gpu,
            most=most,
            can_resize=containers.can_resize(spark),
        )

    def capacity(self, settings: Settings, work: int) -> tuple[int, int]:
        found = self._find_executors(settings)
        slots, each = found.count * found.slots, work // found.task_cpus
        if (
            found.most
            and found.pools
            and each // slots >= _TOKENS_TO_GROW
            and not is_connect(self._spark)
        ):
            wanted = min(each // _TOKENS_A_NEW_CORE, found.most * found.slots, _MOST_SLOTS)
            grow(
                self._spark,
                wanted,
                min(_PATIENCE * (each / slots / _TOKENS_TO_GROW), _MOST_PATIENCE),
            )
            found = self._find_executors(settings)
        self._executors[settings.device] = found
        return found.capacity(settings, work)

    def concurrent_tasks(self, plan: Plan) -> int:
        return plan.tasks_at_once(cluster.task_slots(self._spark))

    def memory_of(self, plan: Plan) -> list[MemoryUse]:
        return self._memory.of(plan)

    def check_plan(self, plan: Plan) -> None:
        if plan.settings.sharded:
            self._check_shards(plan.settings, plan.partitions)

    def _check_shards(self, settings: Settings, shards: int) -> None:
        executors = self.executors(settings)
        if shards > (slots := max(executors.count, executors.most) * executors.slots):
            raise InputError(
                f"{shards} shards must run at once, but Spark has {slots} task slot(s); add "
                f"executors, or lower {named('numPartitions')} or spark.task.cpus"
            )
        if not executors.has_folder:
            raise InputError(
                f"sharded execution keeps the model in storage; set {named('scratchDir')} or "
                f"{named('checkpointDir')} to a folder that all executors reach"
            )

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self._spark)

    def tally(
        self, corpus: SparkCorpus, vocabulary: Vocabulary, tallies: Sequence[Tally]
    ) -> list[Entries]:
        if isinstance(corpus, RowsCorpus) and self._is_held_here(corpus):
            return LocalBackend(1).tally(corpus, vocabulary, tallies)
        return run_tallies(corpus, vocabulary, TallyJob(tallies))

    def digest(self, corpus: SparkCorpus, vocabulary: Vocabulary) -> int:
        parts = corpus.map_encoded(vocabulary, _digest_task, "digest bigint").collect()
        return int(sum(part.digest for part in parts)) % 2**64

    def replicas(self, fit: Fit[ReplicatedPlan]) -> AbstractContextManager[Replicas]:
        if self._is_held_here(fit.corpus) and _is_brief(fit.plan):
            return LocalBackend(fit.plan.threads).replicas(fit)
        return spark_replicas(fit)

    def owners(self, fit: Fit[ReplicatedPlan]) -> AbstractContextManager[Peers]:
        counts = range(1, fit.plan.owners + 1)
        least = next(count for count in counts if fits(self, replace(fit.plan, owners=count)))
        return spark_peers(fit, "owner", range(least, counts.stop))

    def shards(self, fit: Fit[ShardedPlan]) -> AbstractContextManager[Peers]:
        shards = fit.plan.partitions
        return spark_peers(fit, "shard", range(shards, shards + 1))

    def topic_workers(self) -> tuple[int, int]:
        slots = cluster.executor_slots(self._spark)
        return max(cluster.task_slots(self._spark) // slots, 1), slots

    def topic_memory(self, plan: "TopicPlan") -> list[MemoryUse]:
        return self._memory.of_samplers(plan.driver_bytes, plan.samplers, plan.sampler_bytes)

    def topic_folder(self, plan: "TopicPlan") -> tuple[Folder | None, bool]:
        folder = sharing.scratch_folder(self._spark, None)
        return folder, cluster.has_executors(self._spark)

    def samplers(
        self, corpus: SparkCorpus, vocabulary: Vocabulary, plan: "TopicPlan"
    ) -> AbstractContextManager[PeerRunner]:
        return spark_samplers(corpus, vocabulary, plan)

    def for_topics(self, corpus: SparkCorpus, plan: "TopicPlan") -> "TopicBackend":
        settings = plan.settings
        is_brief = plan.tokens * settings.max_iter <= _BRIEF_DRAWS and self._is_held_here(corpus)
        if is_brief and not (settings.num_partitions or settings.checkpoint_dir):
            return LocalBackend(1)
        return self

    def map_chunks(
        self, corpus: SparkCorpus, vocabulary: Vocabulary, function: Callable[[EncodedChunk], Value]
    ) -> Iterator[Value]:
        if self._is_held_here(corpus):
            return LocalBackend(1).map_chunks(cast(RowsCorpus, corpus), vocabulary, function)
        return chunk_results(corpus, vocabulary, function)

    def _read(self, inputs: Inputs) -> DataFrame:
        self._inputs.append(inputs)
        return read_with_spark(self._spark, inputs)

    @contextmanager
    def _working_on(self, corpus: SparkCorpus) -> Iterator[None]:
        try:
            with plain_errors(), self._stopping_on_error():
                yield
        finally:
            clean_up(corpus.close)

    def _temporary_path(self) -> str | None:
        return f"file://{cluster.local_folder()}" if cluster.shares_disk(self._spark) else None

    def _phrase_corpus(self, corpus: SparkCorpus) -> PhraseCorpus:
        if not isinstance(corpus, RowsCorpus):
            raise encoded_has_no_phrases()

        def find(settings: PhraseSettings) -> PhrasePass:
            if self._is_held_here(corpus):
                return learning.find_phrases(corpus, 1, settings)
            return find_phrases(corpus, settings)

        return PhraseCorpus(find, corpus.rewrite)

    def _is_held_here(self, corpus: SparkCorpus) -> bool:
        """Says whether the driver may work on a corpus alone, through plain temporary files."""
        is_small = isinstance(corpus, RowsCorpus) and corpus.is_small
        return is_small and not cluster.encrypts_disks(self._spark)

    def _prepare_for(self, settings: Settings) -> AbstractContextManager[object]:
        if DEVICES[settings.device].is_gpu:
            cluster.check_gpus(self._spark)
        return nullcontext()

    def _stopping_on_error(self) -> AbstractContextManager[None]:
        return ClassicJobs(self._spark).stopping_on_error()

    def _write_chunks(
        self, corpus: SparkCorpus, vocabulary: Vocabulary, output: Folder, name: str
    ) -> None:
        write_chunks(corpus, vocabulary, (output.location / name).to_write)


class ConnectBackend(SparkBackend):
    """Trains through a Spark Connect server, which has no RDDs and may refuse to cache."""

    def _stopping_on_error(self) -> AbstractContextManager[None]:
        return nullcontext()  # the client itself interrupts the running operation

    def _phrase_corpus(self, corpus: SparkCorpus) -> PhraseCorpus:
        require_cache(self._spark)
        return super()._phrase_corpus(corpus)

    def _prepare_for(self, settings: Settings) -> AbstractContextManager[object]:
        require_cache(self._spark)
        if settings.scratch_dir:  # the weights will travel through it
            folder_for_writers(self._spark, self.open_folder(settings.scratch_dir))
        return super()._prepare_for(settings)

    def _check_takes_topics(self) -> None:
        require_cache(self._spark)


def backend_of(spark: SparkSession) -> SparkBackend:
    return ConnectBackend(spark) if is_connect(spark) else SparkBackend(spark)


def _is_brief(plan: ReplicatedPlan) -> bool:
    """Says whether the driver would finish a fit in about the time that Spark takes to start it.

    A user who has said how or where to train gets tasks all the same.
    """
    settings = plan.settings
    chosen = settings.num_partitions, settings.num_threads, settings.model_placement
    if any(chosen) or settings.checkpoint_dir or plan.device.is_gpu or plan.partitions > 1:
        return False
    outputs = settings.negative + 1 + settings.uses_tree * plan.words.bit_length()
    pairs = plan.tokens * settings.epochs * settings.window * outputs
    return pairs * plan.row_bytes <= _BRIEF_WORK and plan.model_bytes <= _BRIEF_MODEL_BYTES


def _digest_task(chunks: Iterator[EncodedChunk]) -> Batches:
    total = sum(chunk.digest() for chunk in chunks)
    yield pa.record_batch({"digest": np.array([total % 2**64], np.uint64).view(np.int64)})
