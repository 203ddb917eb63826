"""Groups events into sessions.

A table of events has its columns named by their roles: `item`, and some of `user`, `session`,
`time`, `order` and `weight`. Both backends bring each owner's events together, and `arrange` does
the rest.

Without Spark, a long log goes to a temporary file in runs, each sorted by its first owner and cut
into blocks. Then one range of owners at a time is read back from the blocks that overlap it.
"""

import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.hashing import mix_bits
from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import USER, WEIGHT, annotated
from sparkw2v.corpus.readers.lines import (
    as_integers,
    as_tokens,
    ids,
    is_number,
    is_text,
    numbers,
    trim_strings,
)
from sparkw2v.corpus.row_weights import Fading, LogTimes, checked_weights
from sparkw2v.corpus.segments import Extent, Spool
from sparkw2v.errors import InputError
from sparkw2v.native.tables import hashes
from sparkw2v.native.threads import raise_if_stopped
from sparkw2v.storage.checks import first_refused, null_where, short_repr

TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "days": 864e8, "yyyymmdd": 864e8}
"""The microseconds in each unit that a number may count. The last spells a date."""

_MOST_SECONDS = 1e11  # the year 5138; as milliseconds it would be 1973
_DAY_NUMBERS = {
    "yyyymmdd": ("dates", r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0+)?$"),
    "days": ("a spreadsheet's dates", r"^(3[6-9]|4\d)\d{3}(\.\d+)?$"),  # from 1998 to 2036
}
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)$"
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_PLAIN_TIMES = {None: f"^{_DAY}({_CLOCK})?$", "UTC": rf"^{_DAY}{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)$"}
"""What Arrow parses as it stands, by the zone that it must be given."""
_ISO_8601 = (
    r"^(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<minute>\d\d:\d\d)"
    r"(?:(?P<second>:\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    r" ?(?:Z|UTC|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?$"
)
_OMITTED = {"minute": "00:00", "second": ":00", "fraction": "0", "offset": "Z"}

DEFAULT_GAP = 1800.0
TIE_SAMPLE = 20_000
"""This many of the first events tell whether ties are common."""
OWNERS = ("user", "session")
"""Events of one session agree in those of these that they have."""
END = "end"
"""The field of an annotated session that has its last moment, in microseconds."""

_SORT_KEYS = ("microseconds", "rank", "exactRank")
_BATCH_SESSIONS = 10_000
_MANY_TIES = 0.2

_RUN_EVENTS = 1 << 21
_BLOCK_EVENTS = 1 << 12


def microseconds(times: pa.Array, unit: str = "s") -> pa.Array:
    """Converts times to microseconds since 1970. A number counts `unit`s.

    A time with no zone is taken as UTC, and blank text as missing.
    """
    kind = times.type
    if is_text(kind):
        return _parsed(trim_strings(times).cast(pa.string()), unit)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return times.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    if is_number(kind):
        return _from_numbers(times, unit)
    raise InputError(
        f"the time column holds {kind}; it must hold timestamps, dates, numbers or ISO 8601 text"
    )


def _gap_microseconds(seconds: float) -> int:
    """Converts a session gap to microseconds, capped so that it fits 64 bits."""
    return round(min(seconds, 10 * _MOST_SECONDS) * 1e6)


def refuse_day_numbers(times: pa.Array) -> None:
    """Refuses times that would be read as seconds, if all look like dates."""
    if not (is_text(times.type) or is_number(times.type)):
        return
    spelled = trim_strings(times.cast(pa.string())).drop_null()
    for unit, (dates, pattern) in _DAY_NUMBERS.items():
        if pc.all(pc.match_substring_regex(spelled, pattern)).as_py():
            raise InputError(
                f"the times look like {dates}, such as {spelled[0]}, and not like seconds; set "
                f"{named('timeUnit')} to {unit} if they are, or to s"
            )


def _days_of(dates: pa.Array) -> pa.Array:
    """Converts numbers such as 20240531 to days since 1970."""
    spelled = dates.cast(pa.float64(), safe=False).cast(pa.string())
    written = pc.replace_substring_regex(spelled, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    try:
        return written.cast(pa.date32()).cast(pa.int32())
    except pa.ArrowInvalid:
        odd = dates[first_refused(written, lambda some: some.cast(pa.date32()))]
        raise InputError(f"the time {odd} is not a date such as 20240531") from None


def _from_numbers(times: pa.Array, unit: str) -> pa.Array:
    times = _days_of(times) if unit == "yyyymmdd" else times
    moments = pc.multiply(times.cast(pa.float64(), safe=False), TIME_UNITS[unit])
    if len(odd := times.filter(pc.invert(pc.less(pc.abs(moments), _MOST_SECONDS * 1e6)))):
        raise InputError(
            f"the time {odd[0]} is not a plausible number of {'seconds' if unit == 's' else unit}; "
            f"for milliseconds or finer units, set {named('timeUnit')} to ms, us or ns"
        )
    return pc.round(moments).cast(pa.int64())


def _parsed(texts: pa.Array, unit: str) -> pa.Array:
    """Parses text that holds ISO 8601 times or numbers, into microseconds."""
    for zone, pattern in _PLAIN_TIMES.items():
        if not pc.match_substring_regex(texts, pattern).false_count:
            with suppress(pa.ArrowInvalid):  # the longer way names the time
                return texts.cast(pa.timestamp("us", zone)).cast(pa.int64())
    spells_number = pc.match_substring_regex(texts, _NUMBER)
    written = null_where(spells_number, texts)
    try:
        moments = _from_iso(written)
    except pa.ArrowInvalid:
        unreadable = written[first_refused(written, _from_iso)].as_py()
        raise InputError(
            f"cannot read the time {short_repr(unreadable)}; write it as ISO 8601, such as "
            "2024-05-31T14:30:00Z, or as a number of seconds"
        ) from None
    return pc.coalesce(moments, _from_numbers(null_where(pc.invert(spells_number), texts), unit))


def _from_iso(texts: pa.Array) -> pa.Array:
    """Parses ISO 8601 text into microseconds.

    Arrow's parser wants a zone on every value or on none, so each is spelled out in full.
    """
    day, *rest = pc.extract_regex(texts, _ISO_8601).flatten()
    if day.null_count > texts.null_count:
        raise pa.ArrowInvalid("not ISO 8601")
    minute, second, fraction, offset = (
        pc.if_else(pc.equal(part, ""), default, part)
        for part, default in zip(rest, _OMITTED.values(), strict=True)
    )
    full = pc.binary_join_element_wise(day, "T", minute, second, ".", fraction, offset, "")
    return full.cast(pa.timestamp("us", "UTC")).cast(pa.int64())


@dataclass(frozen=True)
class Events:
    """The columns of a table of events, and the seconds of silence that end a session."""

    user: str | None
    item: str
    time: str | None
    gap: float = DEFAULT_GAP
    order: str | None = None
    session: str | None = None
    time_unit: str | None = None
    """None is seconds, unless the times look like dates."""
    weight: str | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        names = list(self.columns.values())
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"the column {name!r} is named for two roles")

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns, by their roles."""
        named = {role: getattr(self, role) for role in (*OWNERS, "item", "time", "order", WEIGHT)}
        return {role: name for role, name in named.items() if name is not None}

    def check_times(self, first: pa.Table) -> None:
        """Refuses the first events, as read, if a gap would cut them by the wrong unit."""
        if not (self.time_unit or self.session):
            refuse_day_numbers(first["time"][:TIE_SAMPLE].combine_chunks())


def among(roles: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Lists the roles that a table has."""
    return [role for role in roles if role in columns]


def tidy_events(
    events: pa.RecordBatch, padded: bool, lowercase: bool, integers: bool, unit: str = "s"
) -> pa.RecordBatch:
    """Returns a file's whole events, with their sort keys in place of `time` and `order`. Fields
    that may be `padded` are trimmed, and missing if blank."""
    roles = events.schema.names
    columns = {role: events[role] for role in roles}
    columns |= {role: ids(events[role], role, padded) for role in among((*OWNERS, "item"), roles)}
    whole = _with_all(pa.record_batch(columns), (*OWNERS, "item", "time"))
    items = as_tokens(whole["item"], lowercase, integers)
    keyed = with_sort_keys(whole.set_column(roles.index("item"), "item", items), unit)
    return keyed.select(among((*OWNERS, *_SORT_KEYS, "item", WEIGHT), keyed.schema.names))


def with_sort_keys(events: pa.RecordBatch, unit: str = "s") -> pa.RecordBatch:
    """Adds the sort keys that apply, drops the events whose time is blank, and checks weights."""
    roles = events.schema.names
    if "time" in roles:
        events = events.append_column("microseconds", microseconds(events["time"], unit))
        events = _with_all(events, ["microseconds"])
    if "order" in roles:
        for name, key in zip(("rank", "exactRank"), _ranks(events["order"]), strict=True):
            events = events.append_column(name, key)
    if WEIGHT in roles:
        events = events.set_column(roles.index(WEIGHT), WEIGHT, checked_weights(events[WEIGHT]))
    return events


def warn_of_ties(sample: pa.Table) -> None:
    """Warns if many of these events, which have no `order`, share a moment with another item."""
    keys = among((*OWNERS, "time", "microseconds"), sample.column_names)
    # With threads, Arrow waits for ever if memory is too short to start one.
    moments = sample.drop_null().group_by(keys, use_threads=False)
    items = moments.aggregate([("item", "count_distinct")])["item_count_distinct"].to_numpy()
    if (share := items[items > 1].sum() / max(items.sum(), 1)) > _MANY_TIES:
        warnings.warn(
            f"{share:.0%} of the first events share their time with another of the same session, "
            "so they are put in a random order; if a column has their true order, name it in "
            f"{named('orderCol')}",
            stacklevel=2,
        )


def arrange(
    events: pa.RecordBatch, owners: Sequence[str], gap: float
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Returns the order of some events that have their sort keys, and the bounds of their sessions
    in that order. `owners` are the columns that tell whose they are."""
    roles = events.schema.names
    keys = {name: as_sortable(events[name]) for name in owners}
    keys |= {name: events[name].to_numpy() for name in among(_SORT_KEYS, roles)}
    # NumPy sorts one key far sooner than Arrow, which is then left with short runs.
    order = np.argsort(keys[owners[0]])
    order = order[_order_of({name: key[order] for name, key in keys.items()})]
    keys = {name: key[order] for name, key in keys.items()}
    differs = {name: key[1:] != key[:-1] for name, key in keys.items()}
    _break_ties(events, order, reduce(or_, differs.values()))
    ends = reduce(or_, (differs[name] for name in owners))
    if "session" not in roles:
        ends |= np.diff(keys["microseconds"]) > _gap_microseconds(gap)
    return order, np.concatenate([[0], np.flatnonzero(ends) + 1, [len(order)]])


def as_sortable(ids: pa.Array) -> NDArray[np.integer]:
    """Returns integers that are in the order of some ids. Only the distinct ids are sorted."""
    if pa.types.is_integer(ids.type):
        return np.asarray(ids)
    coded = ids.dictionary_encode()
    return np.asarray(pc.rank(coded.dictionary).take(coded.indices))


def _order_of(keys: dict[str, Any]) -> NDArray[np.uint64]:
    return np.asarray(
        pc.sort_indices(pa.record_batch(keys), [(name, "ascending") for name in keys])
    )


def _break_ties(
    events: pa.RecordBatch, order: NDArray[np.intp], differs: NDArray[np.bool_]
) -> None:
    """Orders by lot, in place, the neighbours between which nothing `differs`. In the order of the
    items, which sorting would give and some logs have, a fit would learn the catalogue."""
    if differs.all():
        return
    is_first = np.append(True, differs)
    places = np.flatnonzero(~(is_first & np.append(differs, True)))
    tied, roles = events.take(order[places]), events.schema.names
    lots = hashes(tied["item"])
    for column in (tied[role] for role in among((*OWNERS, "microseconds"), roles)):
        if is_text(column.type) or pa.types.is_integer(column.type):
            lots = mix_bits(lots) ^ hashes(column)
    keys = {"tie": np.cumsum(is_first[places]), "lot": mix_bits(lots).view(np.int64)}
    keys |= {role: tied[role] for role in among(("item", "time"), roles)}
    order[places] = order[places][_order_of(keys)]


def session_weights(
    events: pa.RecordBatch,
    order: NDArray[np.intp],
    bounds: NDArray[np.int64],
    fading: Fading | None,
) -> dict[str, pa.Array]:
    """Returns any column `WEIGHT` of sessions: the mean of their events' weights, faded by age."""
    weights: Any = 1.0
    if is_weighted := WEIGHT in events.schema.names:
        weights = np.add.reduceat(events[WEIGHT].to_numpy()[order], bounds[:-1]) / np.diff(bounds)
    if fading:
        weights = weights * fading.weights(events["microseconds"].to_numpy()[order[bounds[1:] - 1]])
    return {WEIGHT: pa.array(weights)} if is_weighted or fading else {}


def sessions_of(events: pa.Table, gap: float, fading: Fading | None = None) -> Iterator[pa.Array]:
    """Yields batches of sessions, by owner and then by time, from the result of `tidy_events`.
    They are `annotated` with any users, weights and ends."""
    if not len(events):
        return
    whole = pa.record_batch(list(map(_joined, events.columns)), events.column_names)
    order, bounds = arrange(whole, among(OWNERS, events.column_names), gap)
    fields = session_weights(whole, order, bounds, fading)
    fields |= {
        role: whole[role].take(order[bounds[:-1]]) for role in among([USER], events.column_names)
    }
    if "microseconds" in events.column_names:
        fields[END] = whole["microseconds"].take(order[bounds[1:] - 1])
    sessions = annotated(pa.LargeListArray.from_arrays(bounds, whole["item"].take(order)), fields)
    for start in range(0, len(sessions), _BATCH_SESSIONS):
        yield sessions[start : start + _BATCH_SESSIONS]


def _with_all(events: pa.RecordBatch, roles: Sequence[str]) -> pa.RecordBatch:
    for role in among(roles, events.schema.names):
        if events[role].null_count:
            events = events.filter(events[role].is_valid())
    return events


def _ranks(orders: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Returns the orders as floats, with a missing one last, and as the integers that tell apart
    what floats cannot."""
    kind = orders.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        orders, kind = microseconds(orders), pa.int64()
    rough = numbers(orders, "order").to_numpy(zero_copy_only=False)
    spelled = trim_strings(orders) if is_text(kind) else orders.cast(pa.string())
    exact = pc.if_else(np.abs(rough) >= 2**53, as_integers(spelled), 0).fill_null(0)
    return pa.array(np.where(np.isnan(rough), np.inf, rough + 0.0)), exact


def _joined(column: pa.ChunkedArray) -> pa.Array:
    wide = column.cast(pa.large_string()) if is_text(column.type) else column
    return wide.combine_chunks()


class _Block(NamedTuple):
    """Some events of a run: their first and last owner, and where they lie."""

    first: str | int
    last: str | int
    extent: Extent


def sessions_of_batches(
    batches: Iterable[pa.RecordBatch], gap: float, half_life: float | None = None
) -> Iterator[pa.Array]:
    """Yields what `sessions_of` would for all of these results of `tidy_events` together."""
    runs, times = in_runs(batches, _RUN_EVENTS), list[LogTimes]()

    def note_times(run: pa.Table) -> None:
        times.extend([LogTimes.of(run["microseconds"])] if half_life else ())

    def fading() -> Fading | None:
        return Fading.of(half_life, LogTimes.joined(times)) if half_life else None

    if (run := next(runs, None)) is None:
        return
    if "rank" not in run.column_names:
        warn_of_ties(run[:TIE_SAMPLE])
    if len(run) < _RUN_EVENTS:  # so it is the only one
        note_times(run)
        yield from sessions_of(run, gap, fading())
        return
    schema, owner = run.schema, among(OWNERS, run.column_names)[0]
    with closing(Spool()) as spool:
        blocks: list[_Block] = []
        while run is not None:
            blocks += _spooled(run, owner, spool)
            note_times(run)
            del run  # before the next is read
            run = next(runs, None)
        for events in _ranges(blocks, schema, owner, spool):
            yield from sessions_of(events, gap, fading())


def in_runs(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Gathers batches into tables, of which all but the last have at least `size` events."""
    run: list[pa.RecordBatch] = []
    held = 0
    for batch in batches:
        raise_if_stopped()
        run.append(batch)
        if (held := held + len(batch)) >= size:
            yield pa.Table.from_batches(run)
            run, held = [], 0
    if held:
        yield pa.Table.from_batches(run)


def _spooled(run: pa.Table, owner: str, spool: Spool) -> Iterator[_Block]:
    run = run.combine_chunks()
    for block in run.take(np.argsort(as_sortable(_joined(run[owner])))).to_batches(_BLOCK_EVENTS):
        owners = block[owner]
        yield _Block(owners[0].as_py(), owners[-1].as_py(), spool.append(block.serialize()))


def _ranges(
    blocks: list[_Block], schema: pa.Schema, owner: str, spool: Spool
) -> Iterator[pa.Table]:
    """Yields the events of consecutive ranges of owners, about a run's worth in each."""
    # Python orders text by code point, which is the order of Arrow's UTF-8 bytes.
    firsts = sorted(block.first for block in blocks)
    starts = sorted(set(firsts[:: _RUN_EVENTS // _BLOCK_EVENTS]))
    overlapping: list[list[Extent]] = [[] for _ in starts]
    for first, last, extent in blocks:
        for number in range(bisect_right(starts, first) - 1, bisect_right(starts, last)):
            overlapping[number].append(extent)
    for start, stop, extents in zip(starts, [*starts[1:], None], overlapping, strict=True):
        parts = []
        for extent in extents:
            raise_if_stopped()
            block = pa.ipc.read_record_batch(pa.py_buffer(spool.read(*extent)), schema)
            within = pc.greater_equal(block[owner], start)
            if stop is not None:
                within = pc.and_(within, pc.less(block[owner], stop))
            parts.append(block.filter(within))
        yield pa.Table.from_batches(parts)
