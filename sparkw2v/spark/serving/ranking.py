"""Scores models' recommendations on a table of held-out sessions or customers, in Spark's tasks."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.spark.platform.broadcast import BroadcastHandle
from sparkw2v.spark.platform.failures import plain_errors
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow
from sparkw2v.spark.serving.neighbours import check_table_count
from sparkw2v.spark.serving.served import ServedModel
from sparkw2v.word2vec.evaluation import ranking
from sparkw2v.word2vec.evaluation.comparison import Protocol
from sparkw2v.word2vec.recommending.recommender import Recommender

_Carried = Mapping[str, tuple[Recommender, BroadcastHandle[Vocabulary]]]


def rankings_on_spark(
    table: DataFrame,
    models: Mapping[str, ServedModel],
    top: int,
    protocol: Protocol,
    from_last: bool = False,
) -> dict[str, ranking.Ranking]:
    """The table's columns are the lists that the protocol makes its cases of."""
    check_table_count(top)
    spark = table.sparkSession
    carried = {name: (each.recommender(spark), each.words(spark)) for name, each in models.items()}
    task: Callable[[Batches], Batches] = partial(_totals_task, carried, top, protocol, from_last)
    with plain_errors():
        rows = map_in_arrow(
            table, task, "name string, sums array<double>, offered binary"
        ).collect()

    def totals_of(name: str) -> ranking.Totals:
        items = len(models[name].model.vocabulary)
        found = (
            ranking.Totals(
                np.array(sums), np.unpackbits(np.frombuffer(bits, "u1"), count=items) > 0
            )
            for own, sums, bits in rows
            if own == name
        )
        return reduce(add, found, ranking.Totals.of_nothing(items))

    return {name: totals_of(name).ranking(protocol.if_empty) for name in models}


def _totals_task(
    carried: _Carried, top: int, protocol: Protocol, from_last: bool, batches: Batches
) -> Batches:
    rankers = {
        name: ranking.by_recommending(recommender, words.value(), protocol.overrides)
        for name, (recommender, words) in carried.items()
    }
    cases = (protocol.cases(*batch.columns) for batch in batches)
    found = ranking.totals_of(
        rankers, (each.from_last() if from_last else each for each in cases), top
    )
    for name, totals in found.items():
        bits = np.packbits(totals.is_offered).tobytes()
        yield pa.record_batch({"name": [name], "sums": [totals.sums.tolist()], "offered": [bits]})
