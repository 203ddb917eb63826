"""Runs a job of tallies on Spark: tasks map chunks, one shuffle groups them, and tasks reduce."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import groupby, islice
from operator import itemgetter

import pyarrow as pa

from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.tallies import Entries, TallyJob
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.spark.corpus.rows import SparkCorpus
from sparkw2v.spark.platform.cluster import cached_if_allowed, collect_by_key, result_budget
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow, repartition_by_index

_SCHEMA = "part int, payload binary"
_TASK_GROUPS = 4  # Spark 3.5 may hand a task all of its payloads in one batch
_BATCHES_A_PASS = 16


def run_tallies(corpus: SparkCorpus, vocabulary: Vocabulary, job: TallyJob) -> list[Entries]:
    """Returns the sums of each of the job's tallies."""
    tasks, budget = -(-job.groups // _TASK_GROUPS), result_budget(corpus.spark)
    mapped = corpus.map_encoded(vocabulary, partial(_map_task, job), _SCHEMA)
    grouped = repartition_by_index(mapped, f"part % {tasks}", tasks).sortWithinPartitions("part")
    reduced = map_in_arrow(grouped, partial(_reduce_task, job), _SCHEMA)
    with cached_if_allowed(reduced) if job.result_bytes >= budget else nullcontext():
        collected = collect_by_key(reduced, "part", job.result_bytes, budget)
    return job.results(_records(iter(collected.to_batches())))


def _map_task(job: TallyJob, chunks: Iterator[EncodedChunk]) -> Batches:
    records = (record for chunk in chunks for record in job.map(chunk))
    while some := list(islice(records, job.groups // _BATCHES_A_PASS + 1)):
        yield _as_batch(some)


def _reduce_task(job: TallyJob, batches: Batches) -> Batches:
    for group, records in groupby(_records(batches), itemgetter(0)):
        yield _as_batch([(group, job.reduce(group, map(itemgetter(1), records)))])


def _as_batch(records: list[tuple[int, bytes]]) -> pa.RecordBatch:
    columns = map(pa.array, zip(*records, strict=True), (pa.int32(), pa.binary()))
    return pa.record_batch(list(columns), names=["part", "payload"])


def _records(batches: Batches) -> Iterator[tuple[int, bytes]]:
    for batch in batches:
        yield from zip(batch["part"].to_pylist(), batch["payload"].to_pylist(), strict=True)
