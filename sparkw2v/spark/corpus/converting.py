"""Applies the readers' Arrow functions to a DataFrame, so that both backends read alike."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter, or_
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DataType,
    DecimalType,
    DoubleType,
    IntegralType,
    MapType,
    StringType,
    StructField,
    StructType,
    TimestampType,
)

from sparkw2v.corpus.chunks import WEIGHT
from sparkw2v.corpus.readers import sessions
from sparkw2v.corpus.readers.mistakes import NEEDED_ROLES, Skipped, may_be_blank
from sparkw2v.corpus.readers.sessions import OWNERS, TIE_SAMPLE, among
from sparkw2v.corpus.row_weights import Fading, LogTimes
from sparkw2v.errors import InputError
from sparkw2v.spark.platform.cluster import (
    cached_if_allowed,
    collect_by_key,
    result_budget,
    task_slots,
)
from sparkw2v.spark.platform.compat import collect_arrow, from_arrow_schema, to_arrow_type
from sparkw2v.spark.platform.failures import plain_errors
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow, repartition_by_index
from sparkw2v.storage.parts import as_stream
from sparkw2v.word2vec.features import FeatureTable

Conversion = Callable[[pa.RecordBatch], pa.RecordBatch]

_BLANK = r"^[\s\p{Z}\x1c-\x1f\x85]*$"  # what Arrow trims
_SAMPLED_EVERY, _RANGE_EVENTS, _TASK_RANGES = 1 << 13, 1 << 19, 8
_MOST_RANGES = 1 << 14  # with more, a task would pack too few events for each


def convert_batches(
    rows: DataFrame, convert: Conversion, schema: StructType | None = None
) -> DataFrame:
    """Applies an Arrow function to every batch."""
    return map_in_arrow(rows, partial(map, convert), schema or schema_after(rows, convert))


def schema_after(rows: DataFrame, convert: Conversion) -> StructType:
    """Tries the function on no rows, which also refuses a wrong type before any job starts."""
    empty = {field.name: pa.array([], _arrow_type(field.dataType)) for field in rows.schema}
    return from_arrow_schema(convert(pa.record_batch(empty)).schema)


def _arrow_type(kind: DataType) -> pa.DataType:
    """Converts a type.

    For a timestamp at any depth, `to_arrow_type` wants a zone, in some versions only.
    """
    if isinstance(kind, StructType | MapType):
        raise InputError(f"a column holds {kind.simpleString()}; select one of its fields first")
    if isinstance(kind, ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    return pa.timestamp("us", "UTC") if isinstance(kind, TimestampType) else to_arrow_type(kind)


def skipped_of(table: DataFrame, columns: dict[str, str], kind: str) -> Skipped:
    """Reads a table whose columns are named by their roles. `columns` has the user's names.

    The rows are counted only if some are skipped. Parquet and Spark's cache know which of their
    parts have no null, and so a table that lacks nothing is hardly read.
    """

    def lacks(role: str) -> Column:
        is_text, value = isinstance(table.schema[role].dataType, StringType), sql.col(role)
        is_padded = is_text and may_be_blank(role, kind)
        return value.isNull() | value.rlike(_BLANK) if is_padded else value.isNull()

    roles = among(NEEDED_ROLES, table.columns)
    tests = list(map(lacks, roles))
    counts = table.where(reduce(or_, tests)).agg(sql.count("*"), *map(sql.count_if, tests))
    skipped, *lacking = counts.collect()[0]
    rows = table.count() if skipped else 0
    return Skipped(columns, rows, skipped, dict(zip(roles, lacking, strict=True)))


def first_events(events: DataFrame) -> pa.Table:
    """Brings the first events to the driver, as text."""
    spelled = events.select(*(sql.col(role).cast("string") for role in events.columns))
    return collect_arrow(spelled.limit(TIE_SAMPLE))


def sessions_of(
    events: DataFrame, gap: float, unit: str = "s", half_life: float | None = None
) -> DataFrame:
    """Turns events, tidy or as they were given, into sessions: the owners, `start` and `end` if
    there is a `time`, `items`, and any `weight`. They are sorted, so that a fit sees the same order
    every time.

    A sample, which is taken at once, parts the owners into ranges. Tasks pack the events of each
    range for the shuffle, and arrange one range at a time. Spark would take longer to sort them.
    """
    owners = keys = among(OWNERS, events.columns)
    kinds = {field.name: field.dataType for field in events.schema}
    ends = dict.fromkeys(("start", "end"), kinds["time"]) if "time" in kinds else {}
    fields = {role: kinds[role] for role in owners} | ends | {"items": ArrayType(kinds["item"])}
    for role in among(NEEDED_ROLES, events.columns):
        events = events.where(sql.col(role).isNotNull())
    fading = Fading.of(half_life, times_of(events, unit)) if half_life else None
    if fading or WEIGHT in kinds:
        fields[WEIGHT] = DoubleType()
    if not all(_sorts_plainly(kinds[role]) for role in owners):
        place = sql.row_number().over(Window.orderBy(*owners))
        places = events.select(*owners).distinct().withColumn("place", place)
        events, keys = events.join(places, owners), ["place"]
    slots = task_slots(events.sparkSession)
    starts = _range_starts(events.select(keys[0]), slots)
    ranges = len(starts) + 1
    tasks = min(ranges, max(slots, ranges // _TASK_RANGES))
    packed = map_in_arrow(
        events, partial(_pack_task, keys[0], starts), "part bigint, events binary"
    )
    dealt = repartition_by_index(packed, f"cast(part * {tasks} div {ranges} as int)", tasks)
    schema = StructType([StructField(name, kind) for name, kind in fields.items()])
    task = partial(_sessions_task, keys, gap, unit, fading)
    return map_in_arrow(dealt.sortWithinPartitions("part"), task, schema)


def times_of(events: DataFrame, unit: str) -> LogTimes:
    """Reads the column `time`, or the `microseconds` of tidy events."""
    times = events.select(*among(("time", "microseconds"), events.columns))
    with plain_errors():
        days = collect_arrow(map_in_arrow(times, partial(_times_task, unit), "last long, n long"))
    return LogTimes.joined([LogTimes(*map(np.asarray, days.columns))])


def _times_task(unit: str, batches: Batches) -> Batches:
    moments = (sessions.with_sort_keys(batch, unit)["microseconds"] for batch in batches)
    yield pa.record_batch(list(LogTimes.joined(map(LogTimes.of, moments))), names=["last", "n"])


def _sorts_plainly(kind: DataType) -> bool:
    """Says whether Arrow orders the values as Spark does, unlike NaNs or collated text."""
    return kind == StringType() or isinstance(kind, IntegralType | DecimalType | BinaryType)


def _range_starts(owners: DataFrame, slots: int) -> pa.Array:
    """Returns the first owner of each range but the first. Every slot gets as many ranges."""
    with plain_errors():
        drawn = collect_arrow(owners.sample(fraction=1 / _SAMPLED_EVERY, seed=0))
    sample = drawn[0].combine_chunks()
    ranges = min(len(sample) * _SAMPLED_EVERY // _RANGE_EVENTS + 1, _MOST_RANGES)
    ranges = min(-(-ranges // slots) * slots, len(sample))
    return sample.sort().take(np.arange(1, ranges) * len(sample) // max(ranges, 1)).unique()


def _pack_task(owner: str, starts: pa.Array, batches: Batches) -> Batches:
    for run in sessions.in_runs(batches, _RANGE_EVENTS):
        both = pa.concat_arrays([starts.cast(run[owner].type), *run[owner].chunks])
        first, own = np.split(sessions.as_sortable(both), [len(starts)])
        parts = np.searchsorted(first, own, "right")
        narrow = parts.astype(np.min_scalar_type(len(starts)))  # which NumPy sorts by counting
        run, sizes = run.take(np.argsort(narrow, kind="stable")), np.bincount(parts)
        filled, stops = np.flatnonzero(sizes), np.cumsum(sizes)
        packed = [bytes(as_stream(run[stops[at] - sizes[at] : stops[at]])) for at in filled]
        yield pa.record_batch({"part": filled, "events": pa.array(packed, pa.binary())})


def _sessions_task(
    keys: list[str], gap: float, unit: str, fading: Fading | None, batches: Batches
) -> Batches:
    rows = (row for batch in batches for row in zip(batch[0].to_pylist(), batch[1], strict=True))
    for _, group in groupby(rows, itemgetter(0)):
        table = pa.concat_tables(pa.ipc.open_stream(row[1].as_buffer()).read_all() for row in group)
        given = pa.record_batch([each.combine_chunks() for each in table], schema=table.schema)
        if not len(events := sessions.with_sort_keys(given, unit)):
            continue
        order, bounds = sessions.arrange(events, keys, gap)
        firsts, lasts, roles = order[bounds[:-1]], order[bounds[1:] - 1], events.schema.names
        columns = {role: events[role].take(firsts) for role in among(OWNERS, roles)}
        if "time" in roles:
            columns |= {"start": events["time"].take(firsts), "end": events["time"].take(lasts)}
        columns["items"] = pa.ListArray.from_arrays(bounds, events["item"].take(order))
        yield pa.record_batch(columns | sessions.session_weights(events, order, bounds, fading))


def feature_table(table: object) -> FeatureTable:
    """Reads a DataFrame of Spark, or a table that is on the driver already."""
    if not hasattr(table, "sparkSession"):  # before Spark 4, Connect's DataFrame is its own class
        return FeatureTable.of_frame(table)
    frame: Any = table
    if frame.isStreaming:
        raise InputError("the features must be a batch DataFrame, not a stream")
    plain = frame.toDF("word", *(f"c{number}" for number in range(1, len(frame.columns))))
    with cached_if_allowed(plain):
        (size,) = plain.agg(sql.sum(sql.octet_length(sql.to_json(sql.struct("*"))))).collect()[0]
        collected = collect_by_key(plain, "word", size or 0, result_budget(frame.sparkSession))
    return FeatureTable.of(collected.rename_columns(frame.columns))
