"""Rounds on Spark: broadcast, mapPartitions, reduceByKey, and a bounded collect."""

import operator
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyspark import RDD
from pyspark.sql import DataFrame

from sparkw2v.native.matrices import Floats
from sparkw2v.native.training import Objective
from sparkw2v.spark import cluster
from sparkw2v.spark.corpus import SparkCorpus
from sparkw2v.spark.live import Reporter, following
from sparkw2v.spark.parcels import by_reference
from sparkw2v.spark.relay import Relay, Supply
from sparkw2v.spark.worker import settle_in
from sparkw2v.text.runs import Run, joined
from sparkw2v.text.vocabulary import Census, Vocabulary
from sparkw2v.word2vec.merge import merge_messages
from sparkw2v.word2vec.messages import Change, Merged, Message, Tally
from sparkw2v.word2vec.plan import Plan
from sparkw2v.word2vec.replica import Watcher, train_partition
from sparkw2v.word2vec.schedule import Round
from sparkw2v.word2vec.settings import Settings


class SparkEngine:
    """See `sparkw2v.word2vec.engine.Engine`."""

    def __init__(self, rows: DataFrame, lowercase: bool = False) -> None:
        self._context = rows.sparkSession.sparkContext
        cluster.use_this_python_locally(self._context)
        self._fit_id = uuid.uuid4().hex
        self._corpus = SparkCorpus(rows, self._fit_id, lowercase)
        self._budget = cluster.result_budget(self._context)
        self._relay: Relay | None = None
        self._shuffled: RDD[Message] | None = None

    def count(self, min_count: int) -> Census:
        return self._corpus.count(min_count)

    def concurrent_tasks(self, plan: Plan) -> int:
        return 1

    def capacity(self, settings: Settings) -> tuple[int, int]:
        return cluster.task_slots(self._context), cluster.task_cpus(self._context)

    def digest(self, vocabulary: Vocabulary) -> int:
        return self._corpus.digest(vocabulary)

    def check_memory(self, plan: Plan) -> None:
        cluster.check_memory(self._context, plan)

    def deal(self, plan: Plan, vocabulary: Vocabulary, resuming: bool) -> Run | None:
        pieces = self._corpus.encoded(vocabulary, plan.deal)
        if checkpoint_dir := plan.settings.checkpoint_dir:
            # Read back from there, so that a lost executor's share never needs the input again.
            path = f"{checkpoint_dir.rstrip('/')}/sparkw2v-corpus"
            if not resuming:
                pieces.write.mode("overwrite").option("parquet.block.size", 16 << 20).parquet(path)
            pieces = self._corpus.stored(path)
        return self._corpus.place(pieces, plan.partitions)

    def allocate(self, plan: Plan, objective: Objective) -> Floats:
        plan = replace(plan, result_bytes=min(plan.result_bytes, self._budget // 2))
        self._relay = Relay(self._context, self._fit_id, plan, objective)
        return self._relay.weights

    def publish(self, changes: list[Change] | None) -> None:
        assert self._relay
        self._release_shuffle()
        self._relay.publish(changes)

    def train(self, round_: Round, watcher: Watcher) -> Callable[[float], Merged]:
        assert self._relay
        supply, plan = self._relay.supply, self._relay.supply.plan
        pieces = self._corpus.slice(round_.turns)
        messages = pieces.mapPartitionsWithIndex(partial(_train_task, supply, round_))
        # The lists are joined here and summed in `merge_messages`, in a fixed order.
        shuffled = self._shuffled = messages.reduceByKey(operator.add, plan.reducers, int)
        most_each = plan.rows * plan.change_bytes // plan.reducers + plan.result_bytes // 8
        wave = max(self._budget // most_each, 1)

        def merge(caution: float) -> Merged:
            task = partial(_merge_task, plan, caution, supply.shared_folder)
            merged = Merged([], Tally())
            with following(supply.shared_folder, watcher):
                for first in range(0, plan.reducers, wave):  # later jobs reuse the first's shuffle
                    reducers = list(range(plan.reducers)[first : first + wave])
                    merged = sum(self._context.runJob(shuffled, task, reducers), merged)
            return merged

        return merge

    def close(self, interrupted: bool = False) -> None:
        self._release_shuffle()
        self._corpus.close()
        if self._relay:
            self._relay.close(sweep_hosts=not interrupted)

    def _release_shuffle(self) -> None:
        if self._shuffled is not None:
            self._shuffled.cleanShuffleDependencies()
            self._shuffled = None


def _train_task(
    supply: Supply, round_: Round, partition: int, pieces: Iterable[bytes]
) -> Iterator[Message]:
    settle_in()
    folder, runs = supply.shared_folder, joined(pieces)
    watcher = Reporter(folder) if folder else None
    messages = train_partition(supply.plan, *supply.model(), round_, partition, runs, watcher)
    return ((key, by_reference(values, folder)) for key, values in messages)


def _merge_task(
    plan: Plan, caution: float, shared_folder: Path | None, messages: Iterable[Message]
) -> list[Merged]:
    settle_in()
    return [by_reference(merge_messages(plan, caution, messages), shared_folder)]
