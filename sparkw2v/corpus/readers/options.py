"""Declares and checks the options that say how input is read, for commands and Python alike."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparkw2v.base.naming import named
from sparkw2v.base.settings_schema import check_values, declarations, same_setting, setting
from sparkw2v.corpus.readers.delimited.layout import Layout
from sparkw2v.corpus.readers.inputs import (
    FORMATS,
    GRAPH_FORMATS,
    USUAL_EVENTS,
    Inputs,
    format_by_name,
)
from sparkw2v.corpus.readers.sessions import DEFAULT_GAP, TIME_UNITS, Events
from sparkw2v.corpus.readers.walks import WALK_DECLARED, Edges, WalkSettings
from sparkw2v.errors import InputError

FROM_CONFIG = "fromConfig"
"""Among the options, this key lists the names that a config file set. One file may serve both edges
and ready-made walks, so its settings of walks draw no warning."""


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """How a table is written. Tables of features and labels follow these too."""

    delimiter: str | None = setting(
        None,
        str,
        "what separates fields, such as ';', '::' or whitespace (default: by the file's name)",
    )
    quote: str | None = setting(
        None, str, 'what encloses a field that holds the delimiter, or none (default: ")'
    )
    comment: str | None = setting(
        None, str, "what starts a line that is skipped, such as '#', or none"
    )
    skip_rows: int | None = setting(
        None, int, "lines above a table, such as its title", least=0, most=1_000_000
    )


def _column(help: str) -> Any:
    return setting(None, str, help)


@dataclass(frozen=True, kw_only=True)
class InputOptions(LayoutOptions):
    """How input is read. This only declares the options; `inputs_of` puts them together."""

    format: str | None = setting(
        None, str, "how to read the input (default: by the files' names)", choices=FORMATS
    )
    input_col: str | None = _column(
        "column of text or of token lists, in a table; a.b is a nested field"
    )
    header: bool | None = setting(
        None, bool, "CSV starts with the columns' names (default); if not, they are 1, 2, 3"
    )
    missing: str | None = setting(
        None,
        str,
        "in CSV of events or edges: words for no value, with commas (default: NA, NULL, ...)",
    )
    lowercase: bool | None = setting(None, bool, "lower-case the text")
    strip_punctuation: bool | None = setting(
        None, bool, "split the text at all but letters and digits"
    )
    integers: bool | None = setting(None, bool, "tokens are 64-bit integers, and keep their values")
    user_col: str | None = _column("in a table of events: the column of users")
    item_col: str | None = _column("in a table of events: the column of items")
    time_col: str | None = _column(
        "in a table of events: the column of timestamps, ISO 8601 or numbers"
    )
    time_unit: str | None = setting(
        None, str, "what a time that is a number counts (default: s)", choices=tuple(TIME_UNITS)
    )
    order_col: str | None = _column(
        "in a table of events: the column of numbers that break ties in time"
    )
    session_col: str | None = _column(
        "in a table of events: the column of session ids, in place of a gap"
    )
    session_gap: float = setting(
        DEFAULT_GAP, float, "a longer pause, in seconds, ends a session", least=0
    )
    half_life: float | None = setting(
        None, float, "in a table of events: seconds in which a session's weight halves", above=0
    )
    src_col: str | None = _column(
        "in a table of edges: the column of sources; the graph is then walked"
    )
    dst_col: str | None = _column("in a table of edges: the column of destinations")
    weight_col: str | None = _column(
        "column of how much a row or an edge counts; a session gets the mean of its events' weights"
    )
    num_walks: int = same_setting(WalkSettings, "num_walks")
    walk_length: int = same_setting(WalkSettings, "walk_length")
    p: float = same_setting(WalkSettings, "p")
    q: float = same_setting(WalkSettings, "q")
    directed: bool = same_setting(WalkSettings, "directed")


@dataclass(frozen=True, kw_only=True)
class TagOptions:
    """What the input of documents has besides."""

    tag_col: str | None = _column(
        "column of tags, whose rows share one vector (default: a vector for each row)"
    )


LAYOUT_OPTIONS, INPUT_OPTIONS, TAG_OPTIONS = map(
    declarations, (LayoutOptions, InputOptions, TagOptions)
)
"""By Param name."""


def inputs_of(paths: Sequence[str], given: Mapping[str, Any]) -> Inputs:
    """Checks the input options, and returns them together with the paths.

    `given` holds values by Param name. A None counts as not given, and of the keys that are not
    input options only `seed`, `preset` and `FROM_CONFIG` are read.
    """
    check_values(given, INPUT_OPTIONS | TAG_OPTIONS)
    walking = {name: given[name] for name in WALK_DECLARED if given.get(name) is not None}
    walks = WalkSettings.from_params(walking)
    inputs = Inputs(
        tuple(paths),
        given.get("format"),
        given.get("inputCol"),
        layout_of(given),
        bool(given.get("lowercase")),
        bool(given.get("integers")),
        _events_of(given),
        bool(given.get("stripPunctuation")),
        _edges_of(given, walks),
        given.get("tagCol"),
        given.get("preset"),
        walks,
        given.get("weightCol") if given.get("inputCol") else None,
    )
    _check_weights(inputs, given)
    is_named_a_graph = any(format_by_name(path) in GRAPH_FORMATS for path in paths)
    if not (inputs.edges or inputs.wants_graph or is_named_a_graph):
        for name in walking.keys() - {"seed", *given.get(FROM_CONFIG, ())}:
            warnings.warn(f"{named(name)} has no effect without {named('srcCol')}", stacklevel=1)
    if inputs.tag and (not inputs.column or inputs.tag == inputs.column):
        raise InputError(
            f"{named('tagCol')} needs a table, and {named('inputCol')} for another column of it; "
            "for events, give the user and the item as those two"
        )
    if inputs.events and inputs.edges:
        raise InputError(
            f"{named('itemCol')} is for events, and {named('srcCol')} for edges; drop one"
        )
    table = f"{named('itemCol')} for events" if inputs.events else f"{named('srcCol')} for edges"
    if inputs.roles and inputs.column is not None:
        raise InputError(f"{named('inputCol')} is for rows of tokens, and {table}; drop one")
    if inputs.roles and inputs.strip_punctuation:
        raise InputError(
            f"{named('stripPunctuation')} is for text, and items are never split; drop it"
        )
    return inputs


def _check_weights(inputs: Inputs, given: Mapping[str, Any]) -> None:
    weight = given.get("weightCol")
    if weight and weight == inputs.column:
        raise InputError(f"the column {weight!r} is named for two roles")
    if inputs.tag and weight:
        raise InputError(f"documents take no weights; drop {named('weightCol')}")


def layout_of(given: Mapping[str, Any]) -> Layout:
    """Checks the options that say how a table is written, which `given` holds by Param name."""
    check_values(given, INPUT_OPTIONS)
    names = "delimiter", "header", "quote", "comment", "skipRows", "missing"
    delimiter, *others = (given.get(name) for name in names)
    return Layout("\t" if delimiter == r"\t" else delimiter, *others)  # a tab is hard to type


def _events_of(given: Mapping[str, Any]) -> Events | None:
    names = ("userCol", "itemCol", "timeCol", "orderCol", "sessionCol", "sessionGap")
    user, item, time, order, session, gap = (given.get(name) for name in names)
    unit, weight, half_life = map(given.get, ("timeUnit", "weightCol", "halfLife"))
    weighs_events = weight and not any(map(given.get, ("inputCol", "srcCol", "dstCol")))
    if weighs_events and given.get("preset") == "graphs":
        raise InputError(f"edges need both {named('srcCol')} and {named('dstCol')}")
    if session is None and any((user, item, time, order, unit, half_life, weighs_events)):
        usual = USUAL_EVENTS
        user, item, time = user or usual.user, item or usual.item, time or usual.time
    if user is item is time is order is session is None:
        if gap is not None:
            warnings.warn(
                f"{named('sessionGap')} has no effect without {named('timeCol')}", stacklevel=1
            )
        return None
    if item is None or time is order is None:
        raise InputError(
            f"{named('sessionCol')} needs {named('itemCol')}, and {named('timeCol')} or "
            f"{named('orderCol')}"
        )
    if session is not None and gap is not None:
        warnings.warn(
            f"{named('sessionGap')} has no effect with {named('sessionCol')}", stacklevel=1
        )
    if unit and time is None:
        warnings.warn(f"{named('timeUnit')} has no effect without {named('timeCol')}", stacklevel=1)
    if half_life and time is None:
        raise InputError(f"{named('halfLife')} needs {named('timeCol')}")
    gap = DEFAULT_GAP if gap is None else float(gap)
    return Events(user, item, time, gap, order, session, unit, weight, half_life)


def _edges_of(given: Mapping[str, Any], walks: WalkSettings) -> Edges | None:
    src, dst, weight = (given.get(name) for name in ("srcCol", "dstCol", "weightCol"))
    if src is dst is None:
        return None
    if src is None or dst is None:
        raise InputError(f"edges need both {named('srcCol')} and {named('dstCol')}")
    return Edges(src, dst, weight, walks)
