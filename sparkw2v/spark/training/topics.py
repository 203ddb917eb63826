"""Fits topics on Spark: the samplers are a gang, which makes all the sweeps in one stage."""

import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import PlacementError
from sparkw2v.network.peers import PeerJob, Receive, Value
from sparkw2v.spark.corpus.rows import SparkCorpus
from sparkw2v.spark.corpus.shuffle import segment_parts
from sparkw2v.spark.platform.compat import collect_arrow
from sparkw2v.spark.platform.tasks import Batches
from sparkw2v.spark.training.gang import Gang
from sparkw2v.spark.training.gang_task import GangNeeds
from sparkw2v.spark.training.peers import GangPeers

if TYPE_CHECKING:  # only topics load SciPy
    from sparkw2v.topics.plan import TopicPlan

log = logging.getLogger(__name__)

_OUTPUT_CELL_BYTES = 10


@contextmanager
def spark_samplers(
    corpus: SparkCorpus, vocabulary: Vocabulary, plan: "TopicPlan"
) -> Iterator[GangPeers]:
    """Provides the samplers. Each attempt of theirs takes its documents from the corpus anew."""
    needs = GangNeeds(
        role="sampler",
        peers=range(1, plan.samplers + 1),
        tasks=plan.samplers * plan.threads,
        per_executor=1 if plan.threads > 1 else 0,
        first_port=plan.settings.shard_port,
        timeout=plan.settings.shard_timeout,
        outputs=(plan.partitions, _OUTPUT_CELL_BYTES * plan.most_cells),
    )
    with ExitStack() as cleanup:
        parts = segment_parts(corpus, vocabulary, plan.partitioner)
        yield _Samplers(parts, needs, cleanup)


class _Samplers(GangPeers):
    """A gang that goes on in one task if its tasks cannot reach each other."""

    def __init__(self, parts: DataFrame, needs: GangNeeds, cleanup: ExitStack) -> None:
        super().__init__(parts.sparkSession, None, cleanup)
        self._parts, self._needs = parts, needs
        self._gang = Gang(parts, needs, self._cipher, is_encrypted=False)

    def run(self, job: PeerJob, receive: Receive) -> None:
        try:
            super().run(job, receive)
        except PlacementError as obstacle:
            if self._needs.tasks == 1:
                raise
            log.warning("going on with one sampler: %s", obstacle)
            alone = replace(self._needs, peers=range(1, 2), tasks=1)
            self._gang = Gang(self._parts, alone, self._cipher, is_encrypted=False)
            super().run(job, receive)


def chunk_results(
    corpus: SparkCorpus, vocabulary: Vocabulary, function: Callable[[EncodedChunk], Value]
) -> Iterator[Value]:
    """Brings to the driver what a function makes of each of the corpus's chunks."""
    results = corpus.map_encoded(vocabulary, partial(_chunk_task, function), "value binary")
    return map(pickle.loads, collect_arrow(results)["value"].to_pylist())


def _chunk_task(
    function: Callable[[EncodedChunk], object], chunks: Iterator[EncodedChunk]
) -> Batches:
    for chunk in chunks:
        yield pa.record_batch({"value": pa.array([pickle.dumps(function(chunk))], pa.binary())})
