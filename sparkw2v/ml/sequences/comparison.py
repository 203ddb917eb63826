"""Compares a model's recommendations with the baselines', on DataFrames of events or sessions."""

import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import USER, WEIGHT
from sparkw2v.corpus.row_weights import warn_of_unused_weights
from sparkw2v.errors import InputError
from sparkw2v.ml.columns import check_batch, find_column, word_lists
from sparkw2v.ml.sessions import Sessionizer
from sparkw2v.spark.backend import backend_of
from sparkw2v.spark.corpus.converting import times_of
from sparkw2v.spark.corpus.readers import holds_tokens
from sparkw2v.spark.corpus.rows import RowsCorpus
from sparkw2v.spark.platform.failures import plain_errors
from sparkw2v.spark.serving.ranking import rankings_on_spark
from sparkw2v.spark.serving.served import ServedModel
from sparkw2v.word2vec.evaluation.comparison import RECENT, Protocol, baselines
from sparkw2v.word2vec.evaluation.ranking import Ranking
from sparkw2v.word2vec.recommending.recommender import Overrides, check_has_items

_OF_EVENTS = {
    **{name: name for name in ("userCol", "itemCol", "timeCol", "orderCol", "sessionCol")},
    **{"timeUnit": "timeUnit", "halfLife": "halfLife", "sessionGap": "gap"},
}
"""The Param of `Sessionizer` for each input option."""
_ITEMS = "_sparkw2v_items"


def compare(
    model: ServedModel,
    earlier: DataFrame,
    later: DataFrame,
    top: int,
    name: str | None,
    given: Overrides,
    options: Mapping[str, Any],
) -> dict[str, Ranking]:
    """Scores the model and the baselines under the protocol of that name."""
    check_has_items(model.model)
    for table in (earlier, later):
        check_batch(table)
    for unknown in sorted(options.keys() - {"inputCol", "weightCol", *_OF_EVENTS}):
        raise InputError(f"{named(unknown)} is for files, and not for a Spark DataFrame")
    if "weightCol" in options:
        warn_of_unused_weights()
    params = {param: options[option] for option, param in _OF_EVENTS.items() if option in options}
    column = options.get("inputCol") or (None if params else _column_of_lists(earlier))

    def sessions(table: DataFrame, **changes: Any) -> DataFrame:
        if column:
            return _named_rows(model, table, column, {})
        sessionizer = Sessionizer(outputCol=_ITEMS, **params).setParams(**changes)
        columns = sessionizer._columns(table)
        further = {USER: columns["user"]} if "user" in columns else {}
        further |= {WEIGHT: WEIGHT} if sessionizer.getHalfLife() else {}
        return _named_rows(model, sessionizer.transform(table), _ITEMS, further)

    is_timed = not column and "time" in Sessionizer(**params)._columns(earlier)
    training = sessions(earlier, halfLife=params.get("halfLife", RECENT) if is_timed else None)
    protocol = Protocol.of(name, is_timed and USER in training.columns, given)
    if protocol.is_by_date:
        name, unit = params.get("timeCol", "time"), params.get("timeUnit", "s")
        times = (each.select(find_column(each, name)[0].alias("time")) for each in (earlier, later))
        protocol.check_order(*(times_of(each, unit) for each in times))
    with plain_errors(), closing(RowsCorpus(training)) as corpus:
        counted = baselines(backend_of(earlier.sparkSession), corpus, protocol.is_by_date)
    models = {"model": model} | {name: ServedModel(each) for name, each in counted.items()}
    if not protocol.is_by_date:
        return rankings_on_spark(
            sessions(later, halfLife=None).select("tokens"), models, top, protocol
        )
    old, new = (
        sessions(table, gap=math.inf, sessionCol=None, halfLife=None).select(
            sql.col(USER).cast("string"), sql.col("tokens").alias(name)
        )
        for table, name in ((earlier, "old"), (later, "new"))
    )
    return rankings_on_spark(old.join(new, USER).drop(USER), models, top, protocol)


def _column_of_lists(table: DataFrame) -> str | None:
    """Names a table's sessions, if just one column could hold them."""
    names = [field.name for field in table.schema if holds_tokens(field.dataType)]
    return names[0] if len(names) == 1 and "item" not in table.columns else None


def _named_rows(
    model: ServedModel, table: DataFrame, items: str, further: Mapping[str, str]
) -> DataFrame:
    """Selects `tokens`, spelt as the model spells them, and some columns by their roles."""
    tokens = model.normalise(table.sparkSession, word_lists(table, items, model.model.vocabulary))
    columns = (find_column(table, name)[0].alias(role) for role, name in further.items())
    return table.select(tokens.alias("tokens"), *columns)
