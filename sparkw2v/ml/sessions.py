"""The Transformer that turns events into sessions."""

import math
import warnings

from pyspark.ml import Transformer
from pyspark.ml.param.shared import HasOutputCol
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType

from sparkw2v.base.settings_schema import check_values
from sparkw2v.corpus.chunks import WEIGHT
from sparkw2v.corpus.readers.options import INPUT_OPTIONS
from sparkw2v.corpus.readers.sessions import (
    DEFAULT_GAP,
    OWNERS,
    among,
    refuse_day_numbers,
    warn_of_ties,
    with_sort_keys,
)
from sparkw2v.errors import InputError
from sparkw2v.ml.columns import USERS_NOTE, WEIGHTS_NOTE, check_spark_frame, find_column
from sparkw2v.ml.params import (
    Plain,
    as_mllib_raises,
    column_param,
    getter,
    keyword_constructor,
    plain_param,
    setter,
)
from sparkw2v.ml.persistence import ParamsOnlyStage
from sparkw2v.spark.corpus.converting import first_events, schema_after, sessions_of, skipped_of
from sparkw2v.spark.corpus.readers import holds_tokens


@keyword_constructor()
class Sessionizer(ParamsOnlyStage, Transformer, HasOutputCol):
    """Turns (user, item, time) events into a row for each session: the user, `start`, `end`, and
    the items in order of time. Events that lack one of the three are skipped, with a warning.

    With a `sessionCol`, the user is optional, and so is the time if there is an `orderCol`. With
    `halfLife` or `weightCol`, a column `weight` follows, for `Word2Vec`'s `weightCol`.

    Examples
    --------
    >>> sessions = Sessionizer(userCol="visitor", itemCol="sku", timeCol="at").transform(clicks)
    >>> model = Word2Vec(inputCol="items").fit(sessions)
    """

    userCol: Plain[str | None] = column_param("userCol", "user", "users")
    itemCol: Plain[str] = column_param("itemCol", "item", "items: string, int or bigint")
    timeCol: Plain[str | None] = column_param(
        "timeCol", "time", "times: timestamps, dates, numbers or ISO 8601 text"
    )
    outputCol: Plain[str] = column_param("outputCol", "items", "results: each session's items")
    gap: Plain[float | None] = plain_param(
        "gap", DEFAULT_GAP, float, "a longer pause, in seconds, ends a session"
    )
    orderCol: Plain[str | None] = column_param(
        "orderCol", None, "numbers that order the events of one moment"
    )
    sessionCol: Plain[str | None] = column_param(
        "sessionCol", None, "session ids, which take the place of the gap"
    )
    timeUnit: Plain[str] = plain_param(
        "timeUnit", "s", str, INPUT_OPTIONS["timeUnit"].rule.description
    )
    halfLife: Plain[float | None] = plain_param(
        "halfLife",
        None,
        float,
        "seconds in which a session's weight halves; adds the column weight",
    )
    weightCol: Plain[str | None] = column_param(
        "weightCol", None, "events' weights, whose mean for a session is added as the column weight"
    )

    getUserCol = getter(userCol)
    getItemCol = getter(itemCol)
    getTimeCol = getter(timeCol)
    getTimeUnit = getter(timeUnit)
    getOrderCol = getter(orderCol)
    getSessionCol = getter(sessionCol)
    getGap = getter(gap)
    getHalfLife = getter(halfLife)
    getWeightCol = getter(weightCol)

    setUserCol = setter(userCol)
    setItemCol = setter(itemCol)
    setTimeCol = setter(timeCol)
    setTimeUnit = setter(timeUnit)
    setOrderCol = setter(orderCol)
    setSessionCol = setter(sessionCol)
    setGap = setter(gap)
    setHalfLife = setter(halfLife)
    setWeightCol = setter(weightCol)
    setOutputCol = setter(outputCol)

    @as_mllib_raises()
    def _transform(self, dataset: DataFrame) -> DataFrame:
        check_spark_frame(dataset)
        if dataset.isStreaming:
            raise InputError("sessions need all of a user's events, and so take no stream")
        self._refuse_none("itemCol", "outputCol", "timeUnit")
        gap = math.inf if self.getSessionCol() and self.getGap() is None else self.getGap()
        if gap is None or not gap >= 0:
            raise InputError(
                f"gap must be a number of seconds, at least 0, not {gap}; with float('inf'), each "
                "user has one session"
            )
        half_life = self.getHalfLife()
        check_values({"timeUnit": self.getTimeUnit(), "halfLife": half_life}, INPUT_OPTIONS)
        columns = self._columns(dataset)
        if half_life and "time" not in columns:
            raise InputError("halfLife needs timeCol")
        names = [columns[role] for role in among(OWNERS, list(columns))]
        names += [*(("start", "end") if "time" in columns else ()), self.getOutputCol()]
        names += [WEIGHT] * bool(half_life or WEIGHT in columns)
        if len({name.lower() for name in names}) < len(names):
            raise InputError(f"the result would have the columns {names}; rename one")
        found = (find_column(dataset, name)[0] for name in columns.values())
        events = dataset.select(*found).toDF(*columns)
        if not holds_tokens(ArrayType(kind := events.schema["item"].dataType)):
            raise InputError(
                f"column {self.getItemCol()!r} is {kind.simpleString()}, but must be string, int "
                "or bigint; cast it"
            )
        schema_after(events.drop(*OWNERS), with_sort_keys)  # a wrong type is refused before any job
        skipped_of(events, columns, "memory").report()
        first = first_events(events)
        if "session" not in columns and not self.isSet("timeUnit"):
            refuse_day_numbers(first["time"].combine_chunks())
        if "order" not in columns:
            warn_of_ties(first)
        sessions = sessions_of(events, gap, self.getTimeUnit(), half_life)
        noted = {USERS_NOTE: columns["user"]} if "user" in columns else {}
        noted |= {WEIGHTS_NOTE: WEIGHT} if WEIGHT in sessions.columns else {}
        return sessions.withMetadata("items", noted).toDF(*names)

    def _columns(self, dataset: DataFrame) -> dict[str, str]:
        """Returns the columns by their roles. One that is optional counts if it is set or there."""
        order, session = self.getOrderCol(), self.getSessionCol()
        if session and self.isSet("gap") and self.getGap() is not None:
            warnings.warn("gap has no effect when sessionCol is set", stacklevel=2)

        def find_name(param: str, is_optional: bool) -> str | None:
            name: str | None = self.getOrDefault(param)
            is_there = name in dataset.columns and name not in (order, session)
            return name if not is_optional or self.isSet(param) or is_there else None

        columns = {"user": find_name("userCol", bool(session)), "session": session}
        columns |= {"item": self.getItemCol(), "order": order, WEIGHT: self.getWeightCol()}
        columns["time"] = find_name("timeCol", bool(session and order))
        if not (session or (columns["user"] and columns["time"])) or not (order or columns["time"]):
            raise InputError(
                "events need userCol and timeCol, or sessionCol and a time or an order"
            )
        return {role: name for role, name in columns.items() if name}
