"""Describes the input files, and how their rows become tokens on any backend."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import TAG, WEIGHT
from sparkw2v.corpus.readers.delimited.layout import USUAL_LAYOUT, WHITESPACE, Layout
from sparkw2v.corpus.readers.lines import ids, integer_lists, token_lists, without_punctuation
from sparkw2v.corpus.readers.sessions import Events, tidy_events
from sparkw2v.corpus.readers.walks import Edges, WalkSettings, tidy_edges
from sparkw2v.corpus.row_weights import checked_weights, warn_of_unused_weights
from sparkw2v.errors import InputError
from sparkw2v.storage.file_types import DECOMPRESSED_SUFFIXES

log = logging.getLogger(__name__)

GRAPH_FORMATS = ("edgelist", "adjlist")
FORMATS = ("text", "parquet", "json", "csv", *GRAPH_FORMATS)
DELIMITERS = {".csv": ",", ".tsv": "\t"}
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys(DELIMITERS, "csv"),
    **{f".{name}": name for name in GRAPH_FORMATS},
    ".parquet": "parquet",
}
HADOOP_SUFFIXES = (".snappy", ".deflate")
"""Only Spark decompresses these."""
_COMPRESSED = (*DECOMPRESSED_SUFFIXES, *HADOOP_SUFFIXES)

USUAL_EVENTS = Events("user", "item", "time")
"""A table with these columns needs no option to name them."""


@dataclass(frozen=True)
class Inputs:
    """The input paths, and every option that decides which rows of tokens they give."""

    paths: Sequence[str]
    format: str | None = None
    column: str | None = None
    layout: Layout = USUAL_LAYOUT
    lowercase: bool = False
    integers: bool = False
    events: Events | None = None
    strip_punctuation: bool = False
    edges: Edges | None = None
    tag: str | None = None
    preset: str | None = None
    walking: WalkSettings = field(default_factory=WalkSettings)
    """For a graph whose columns no option names."""
    weight: str | None = None
    """The column of weights beside `column`. Events and edges name their own."""
    default_half_life: float | None = None
    """For events that have times, and no half-life of their own."""

    def for_baselines(self, half_life: float) -> "Inputs":
        """Has sessions weighed by their age alone, which tells the recent ones."""
        if self.weight or (self.events and self.events.weight):
            warn_of_unused_weights()
        events = self.events and replace(self.events, weight=None)
        return replace(self, tag=None, weight=None, events=events, default_half_life=half_life)

    @property
    def is_weighted(self) -> bool:
        """Whether the rows of tokens have weights."""
        return bool(self.weight or (self.events and (self.events.weight or self.events.half_life)))

    @property
    def kind(self) -> str:
        """The reader that the result of `for_files` needs: text, csv, json or parquet."""
        return "csv" if self.format in GRAPH_FORMATS else self.format or "text"

    @property
    def wants_graph(self) -> bool:
        """Whether a table is a graph's edges, even if no option names its columns."""
        return self.preset == "graphs" or self.format in GRAPH_FORMATS

    @property
    def recorded(self) -> dict[str, Any]:
        """The options that were given, as an encoded corpus records them."""
        options = asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})
        options |= options.pop("layout")
        options["no_header"] = options.pop("header", None) is False
        if options.get("events", {}).get("time_unit") == "s":
            del options["events"]["time_unit"]
        unread = "paths", "preset", "walking"
        return {name: value for name, value in options.items() if value and name not in unread}

    @property
    def roles(self) -> dict[str, str]:
        """The columns of events or of edges, by their roles."""
        return table.columns if (table := self.events or self.edges) else {}

    @property
    def column_roles(self) -> dict[str, str]:
        """The columns to read, by their roles, whatever the table holds."""
        of_rows = {"tokens": self.column, TAG: self.tag, WEIGHT: self.weight}
        return {role: name for role, name in of_rows.items() if name} or self.roles

    @property
    def columns(self) -> list[str]:
        """The columns to read; none for plain text."""
        return list(self.column_roles.values())

    @property
    def folding(self) -> dict[str, bool]:
        """The options that change how words are spelt."""
        return {"lowercase": self.lowercase, "stripPunctuation": self.strip_punctuation}

    def for_files(self, files: Sequence[str]) -> "Inputs":
        """Fills in the format and the delimiter that the files' names imply. Text that no option
        calls text keeps no format, since it may yet turn out to be a table."""
        if not files:
            raise InputError(f"the corpus is empty: no files in {', '.join(self.paths)}")
        implied = {format_by_name(file) for file in files}
        if not self.format and len(implied) > 1:
            raise InputError(
                f"the input mixes {' and '.join(sorted(implied))} files; give one kind"
            )
        found, delimiter = self.format or implied.pop(), self.layout.delimiter
        if found == "text" and not self.format and self.columns and (delimiter or self.edges):
            found = "csv" if delimiter else "edgelist"
        self._check_format(found)
        if found in ("csv", *GRAPH_FORMATS) and not delimiter:
            delimiter = DELIMITERS.get(suffix_of(files[0]), ",") if found == "csv" else WHITESPACE
        layout = replace(self.layout, delimiter=delimiter)
        return replace(self, format=self.format if found == "text" else found, layout=layout)

    def _check_format(self, found: str) -> None:
        if found in ("text", "adjlist") and self.columns:
            *others, last = (named(f"{role}Col") for role in self.roles or ["input"])
            options = " and ".join(filter(None, [", ".join(others), last]))
            what = "plain text" if found == "text" else "an adjacency list"
            fix = (
                f"set {named('format')}"
                if self.format or found != "text"
                else f"give a table's {named('delimiter')}"
            )
            raise InputError(f"{what} has no columns; drop {options}, or {fix}")
        has_no_header = found in ("json", "parquet") or (found == "text" and not self.wants_graph)
        if self.layout.header is False and has_no_header:
            warnings.warn(
                f"{named('header', False)} is for CSV, and has no effect on {found}", stacklevel=1
            )

    def for_table(self, present: Sequence[str], kind: str | None) -> "Inputs":
        """Returns the inputs for a table with these columns. If no option names a column, it must
        hold `USUAL_EVENTS`, or else the edges of a graph that is wanted."""
        if self.columns:
            return self
        if not self.strip_punctuation:
            if set(USUAL_EVENTS.columns) <= plain_names(present):
                return replace(self, events=USUAL_EVENTS)
            # pandas' index has no name in CSV, and such a name in Parquet.
            headed = [name for name in present if name and not name.startswith("__index_level_")]
            if self.wants_graph and (edges := Edges.among(headed, self.walking)):
                weights = f"weighted by {edges.weight!r}" if edges.weight else "with no weights"
                log.info(
                    "walking the edges from column %r to %r, %s", edges.src, edges.dst, weights
                )
                return replace(self, edges=edges)
        what = f"{kind} input" if kind else "a table"
        raise InputError(f"{what} needs {column_options()}; its columns are {_listed(present)}")

    def check_columns(self, present: Sequence[str]) -> list[str]:
        """Returns `columns` as a table spells them, which may be with spaces around or in
        another case. Refuses a table that lacks one, or has it twice."""
        spellings = []
        for column in self.columns:
            found = [name for name in present if name == column] or [
                name for name in present if plain_names([name]) == plain_names([column])
            ]
            if len(found) != 1:
                raise InputError(
                    f"the input has no single column {column!r}; its columns are {_listed(present)}"
                )
            spellings += found
        return spellings

    def check_first(self, batch: pa.RecordBatch) -> None:
        """Refuses what only the first rows of `columns` together show to be a mistake."""
        if self.events:
            self.events.check_times(pa.table(batch.columns, list(self.roles)))

    def convert(self, batch: pa.RecordBatch, kind: str) -> pa.RecordBatch:
        """Converts a batch of `columns` to tidy events or edges, or to token lists in its first
        column."""
        if self.roles:
            by_role = pa.record_batch(batch.columns, list(self.roles))
            how = kind == "csv", self.lowercase, self.integers
            if self.events:
                return tidy_events(by_role, *how, self.events.time_unit or "s")
            return tidy_edges(by_role, *how)
        rows = without_punctuation(batch.column(0)) if self.strip_punctuation else batch.column(0)
        rows = token_lists(rows, self.lowercase)
        last = batch.num_columns - 1
        if self.weight:
            batch = batch.set_column(last, WEIGHT, checked_weights(batch.column(last)))
        if self.tag:
            batch = batch.set_column(last, TAG, ids(batch.column(last), "tag", kind == "csv"))
        return batch.set_column(0, "tokens", integer_lists(rows) if self.integers else rows)


def plain_names(columns: Iterable[object]) -> set[str]:
    """Returns names as they are compared where none is spelt exactly as asked."""
    return {str(name).strip().lower() for name in columns}


def suffix_of(file: str) -> str:
    """Returns the suffix that names a file's format, under any that names a compression."""
    suffixes = [s for s in PurePosixPath(file.lower()).suffixes if s not in _COMPRESSED]
    return suffixes[-1] if suffixes else ""


def format_by_name(file: str) -> str:
    """Returns the format that a file's name implies."""
    return _BY_SUFFIX.get(suffix_of(file), "text")


def _listed(columns: Sequence[str]) -> str:
    return str(list(columns))[:500]


def column_options(preset: str | None = None) -> str:
    """Names the options that pick a table's columns, for a message."""
    events, edges = (
        f"{named('userCol')}, {named('itemCol')} and {named('timeCol')}",
        f"{named('srcCol')} and {named('dstCol')}",
    )
    either = f"{named('inputCol')}, or {events}, or {edges}"
    return {"sessions": events, "graphs": edges}.get(preset or "", either)
