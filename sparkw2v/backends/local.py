"""The backend of `--master none` and `train`, whose workers are this process's threads."""

import operator
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import cached_property, partial
from queue import SimpleQueue
from tempfile import gettempdir, mkdtemp
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkw2v.backends.backend import Backend
from sparkw2v.base.machine import PROCESS_BYTES, MemoryUse, machine_bytes, usable_cores
from sparkw2v.base.naming import in_callers_style
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.encoded_folder import EncodedCorpus, as_record
from sparkw2v.corpus.local import LocalCorpus, SpooledCorpus, run_tallies
from sparkw2v.corpus.phrases.learning import PhraseCorpus, encoded_has_no_phrases, find_phrases
from sparkw2v.corpus.readers.files import local_splits, read_locally
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.segments import SAMPLES, SegmentPart, SegmentSpool
from sparkw2v.corpus.tallies import Entries, Tally, TallyJob
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.matrices import zeros
from sparkw2v.native.threads import StopFlag, in_threads, map_in_threads, results_of, stoppable_pool
from sparkw2v.native.training import ModelInPlace, Replica
from sparkw2v.network.mailbox import Mailbox
from sparkw2v.network.peers import PeerJob, PeerRunner, Receive, Value, WorkerContext
from sparkw2v.storage.folder import ArrowFolder, Folder, new_folder_in
from sparkw2v.storage.location import Location, resolve
from sparkw2v.storage.parts import PART_BYTES, ArrayBlocks, BlockMatrix, Matrix, as_parquet
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.backend import Executors, Replicas
from sparkw2v.word2vec.training.devices import DEVICES, StatsListener
from sparkw2v.word2vec.training.peers import Peers
from sparkw2v.word2vec.training.plan import Plan, Round
from sparkw2v.word2vec.training.preparation import Fit
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.replicated.round import (
    MergeResult,
    ReplicaDelta,
    ReplicaReport,
    RowChanges,
    merge_deltas,
    summarise,
    train_in_place,
    train_partition,
)
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan

if TYPE_CHECKING:
    from sparkw2v.topics.plan import TopicBackend, TopicPlan


class LocalBackend(Backend[LocalCorpus]):
    """Trains with no JVM, and gives the bits that Spark gives."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or usable_cores()

    def open_folder(self, path: str | Location) -> Folder:
        return ArrowFolder(path)

    def open_corpus(self, source: Inputs | EncodedCorpus) -> LocalCorpus:
        if isinstance(source, EncodedCorpus):
            return source
        return SpooledCorpus(local_splits(source), self.cores)

    def validation_batches(self, inputs: Inputs) -> Iterator[pa.Array]:
        return read_locally(inputs)

    def checkpoint_folder(self, path: str) -> Folder:
        return ArrowFolder(path)

    def shard_folder(self, settings: Settings) -> Folder:
        if settings.checkpoint_dir:
            return ArrowFolder(settings.checkpoint_dir)
        return self.scratch_folder(settings) or ArrowFolder(mkdtemp())

    def scratch_folder(self, settings: Settings) -> Folder | None:
        return new_folder_in(resolve(settings.scratch_dir)) if settings.scratch_dir else None

    def for_tasks(self, folder: Folder) -> Folder:
        return folder

    def executors(self, settings: Settings) -> Executors:
        threads = min(settings.num_threads or 1, self.cores)
        slots = 1 if DEVICES[settings.device].is_gpu else self.cores // threads
        return Executors(1, slots, threads, has_folder=bool(settings.scratch_dir))

    def capacity(self, settings: Settings, work: int) -> tuple[int, int]:
        """Gives all the cores to one partition, unless more are asked for.

        Threads need no merge, so they come before replicas.
        """
        return 1, max(self.cores // (settings.num_partitions or 1), 1)

    def concurrent_tasks(self, plan: Plan) -> int:
        return plan.tasks_at_once(1 if plan.device.is_gpu else max(self.cores // plan.threads, 1))

    def memory_of(self, plan: Plan) -> list[MemoryUse]:
        needs, tasks = plan.memory(), self.concurrent_tasks(plan)
        if isinstance(plan, ReplicatedPlan) and plan.is_single_threaded and not plan.owners:
            needs = plan.memory_in_place()
        needed = needs.driver + PROCESS_BYTES + tasks * needs.task
        needed += max(min(self.cores, needs.reducers) - tasks, 0) * needs.reducer
        return [MemoryUse("on this machine", needed, machine_bytes(), "use a larger machine")]

    def check_plan(self, plan: Plan) -> None:
        plan.device.check_memory(plan.layout, plan.settings.vector_size)

    def tally(
        self, corpus: LocalCorpus, vocabulary: Vocabulary, tallies: Sequence[Tally]
    ) -> list[Entries]:
        return run_tallies(corpus, vocabulary, TallyJob(tallies), self.cores)

    def digest(self, corpus: LocalCorpus, vocabulary: Vocabulary) -> int:
        """Returns checksums of the tokens and of the rows' lengths.

        Order counts here: a resumed fit shuffles again, and must get the same segments.
        """
        of_tokens = of_lengths = 0
        for chunk in map_in_threads(operator.call, corpus.encoders(vocabulary), self.cores):
            of_tokens = zlib.crc32(chunk.tokens.data, of_tokens)
            of_lengths = zlib.crc32(chunk.read[chunk.read > 0].data, of_lengths)
            if chunk.tag_numbers is not None:
                of_lengths = zlib.crc32(chunk.tag_numbers.data, of_lengths)
        return of_tokens << 32 | of_lengths

    def replicas(self, fit: Fit[ReplicatedPlan]) -> AbstractContextManager[Replicas]:
        return closing((LoneReplica if fit.plan.is_single_threaded else LocalReplicas)(self, fit))

    def owners(self, fit: Fit[ReplicatedPlan]) -> AbstractContextManager[Peers]:
        return closing(LocalPeers(self, fit))

    def shards(self, fit: Fit[ShardedPlan]) -> AbstractContextManager[Peers]:
        return closing(LocalPeers(self, fit))

    def topic_workers(self) -> tuple[int, int]:
        return 1, self.cores

    def for_topics(self, corpus: LocalCorpus, plan: "TopicPlan") -> "TopicBackend":
        return self

    def topic_memory(self, plan: "TopicPlan") -> list[MemoryUse]:
        needed = plan.driver_bytes + plan.samplers * plan.sampler_bytes
        return [MemoryUse("on this machine", needed, machine_bytes(), "use a larger machine")]

    def topic_folder(self, plan: "TopicPlan") -> tuple[Folder | None, bool]:
        return None, False

    def samplers(
        self, corpus: LocalCorpus, vocabulary: Vocabulary, plan: "TopicPlan"
    ) -> AbstractContextManager[PeerRunner]:
        shuffled = _spooled(self, corpus, vocabulary, plan.partitioner.parts)
        return closing(ThreadPeers(shuffled, plan.samplers))

    def map_chunks(
        self, corpus: LocalCorpus, vocabulary: Vocabulary, function: Callable[[EncodedChunk], Value]
    ) -> Iterator[Value]:
        return map_in_threads(
            lambda encode: function(encode()), corpus.encoders(vocabulary), self.cores
        )

    def _temporary_path(self) -> str:
        return gettempdir()

    def _phrase_corpus(self, corpus: LocalCorpus) -> PhraseCorpus:
        if not isinstance(corpus, SpooledCorpus):
            raise encoded_has_no_phrases()
        return PhraseCorpus(partial(find_phrases, corpus, self.cores), corpus.rewrite)

    def _prepare_for(self, settings: Settings) -> AbstractContextManager[object]:
        return DEVICES[settings.device].keep_open(0)

    def _write_chunks(
        self, corpus: LocalCorpus, vocabulary: Vocabulary, output: Folder, name: str
    ) -> None:
        def stored(chunk: EncodedChunk) -> pa.Buffer:
            return as_parquet(pa.table(as_record(chunk)))

        for number, file in enumerate(self.map_chunks(corpus, vocabulary, stored)):
            output.write(f"{name}/{number:09d}.parquet", file)


def _spooled(
    backend: LocalBackend,
    corpus: LocalCorpus,
    vocabulary: Vocabulary,
    cut: Callable[[EncodedChunk], Iterator[SegmentPart]],
) -> SegmentSpool:
    """Shuffles a corpus into a temporary file."""
    spool = SegmentSpool()
    in_threads(lambda encode: spool.add(cut(encode())), corpus.encoders(vocabulary), backend.cores)
    return spool


class LocalWorkers:
    """Threads that read the shuffled corpus from a temporary file."""

    def __init__(self, backend: LocalBackend, fit: Fit[Any]) -> None:
        self.shuffled = _spooled(backend, fit.corpus, fit.vocabulary, fit.plan.partitioner.parts)
        fit.corpus.close()
        self.samples = {segment.step: segment for segment in self.shuffled.segments(0, SAMPLES)}

    def close(self) -> None:
        self.shuffled.close()


class OnDriversWeights(LocalWorkers):
    """Workers that read the driver's own weights, and so need nothing published."""

    def __init__(self, backend: LocalBackend, fit: Fit[ReplicatedPlan]) -> None:
        super().__init__(backend, fit)
        self._backend, self._plan, self._objective = backend, fit.plan, fit.objective
        self.weights = zeros(fit.plan.layout.rows, fit.objective.size)

    def publish_changes(self, changes: list[RowChanges]) -> None: ...

    def publish_weights(self) -> None: ...


class LoneReplica(OnDriversWeights):
    """`Replicas` of one thread, which trains the weights themselves and leaves nothing to merge."""

    @cached_property
    def _model(self) -> ModelInPlace:
        """It is made at the first round, when any frozen rows have their values."""
        return ModelInPlace(self._objective, self.weights)

    def train(self, round_: Round, listener: StatsListener) -> MergeResult:
        train = partial(train_in_place, self._plan, self._model, round_, listener=listener)
        [stats] = in_threads(train, [self.shuffled.segments(0, round_.steps)], 1)
        return MergeResult([], stats)


class LocalReplicas(OnDriversWeights):
    """`Replicas` that are threads, each with copies of the rows that it trains."""

    def __init__(self, backend: LocalBackend, fit: Fit[ReplicatedPlan]) -> None:
        super().__init__(backend, fit)
        self._idle: SimpleQueue[Replica] = SimpleQueue()
        for _ in range(backend.concurrent_tasks(fit.plan)):
            self._idle.put(Replica(fit.objective, self.weights, fit.plan.use_bfloat16))

    def train(self, round_: Round, listener: StatsListener) -> MergeResult:
        plan, backend = self._plan, self._backend

        def train(partition: int) -> tuple[ReplicaDelta, ReplicaReport]:
            segments, replica = self.shuffled.segments(partition, round_.steps), self._idle.get()
            try:
                return train_partition(plan, replica, round_, partition, segments, listener)
            finally:
                self._idle.put(replica)

        sent = in_threads(train, range(plan.partitions), backend.concurrent_tasks(plan))
        deltas, reports = zip(*sent, strict=True)
        summary = summarise(plan, reports)
        changes = merge_deltas(plan, summary, deltas, plan.layout.input_rows, backend.cores)
        return MergeResult(changes, summary.stats)


class ThreadPeers:
    """A `PeerRunner` whose peers are threads, and call each other in memory."""

    def __init__(self, shuffled: SegmentSpool, count: int) -> None:
        self.shuffled, self.count, self._cancelled = shuffled, count, StopFlag()
        self._mailboxes: list[Mailbox] = []

    def run(self, job: PeerJob, receive: Receive) -> None:
        mailboxes = self._mailboxes = [Mailbox() for _ in range(self.count)]
        attempt = uuid.uuid4().hex[:12]

        @in_callers_style
        def run(number: int) -> None:
            calls = [mailbox.answer for mailbox in mailboxes]
            place = number, calls, mailboxes[number], attempt
            for output in job.run(WorkerContext(*place, self.shuffled.segments)):
                receive(*output)

        with stoppable_pool(self.count, self._cancelled) as pool:
            try:
                results_of([pool.submit(run, number) for number in range(self.count)])
            finally:
                self.cancel()  # or the others would wait for a peer that has failed
                self._mailboxes = []

    def cancel(self) -> None:
        self._cancelled.set()
        for mailbox in self._mailboxes:
            mailbox.close()

    def share(self, value: Value) -> Callable[[], Value]:
        return lambda: value

    def close(self) -> None:
        self.shuffled.close()


class LocalPeers(LocalWorkers, ThreadPeers):
    """The `Peers` of word2vec in this process."""

    def __init__(self, backend: LocalBackend, fit: Fit[Any]) -> None:
        LocalWorkers.__init__(self, backend, fit)
        ThreadPeers.__init__(self, self.shuffled, backend.concurrent_tasks(fit.plan))

    def share_matrix(self, matrix: Matrix) -> BlockMatrix:
        if isinstance(matrix, BlockMatrix):
            return matrix
        return ArrayBlocks(matrix, max(PART_BYTES // matrix[0].nbytes, 1))
