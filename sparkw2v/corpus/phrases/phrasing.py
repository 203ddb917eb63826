"""The phrases that were found: joins them in text, and stores them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.chunks import Chunk, make_chunks
from sparkw2v.corpus.phrases.pairs import (
    TEXT,
    Candidates,
    Ids,
    candidates_in,
    check_text,
    concat_strings,
    number_strings,
)
from sparkw2v.corpus.phrases.settings import MOST_PASSES, PhraseSettings
from sparkw2v.corpus.readers.lines import token_lists, without_punctuation
from sparkw2v.errors import InputError
from sparkw2v.native.tables import WordIndex
from sparkw2v.storage.checks import integer_column, word_column
from sparkw2v.storage.file_types import why_absent
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import MODEL_MANIFEST as MANIFEST
from sparkw2v.storage.manifests import new_generation, read_manifest, read_one_generation
from sparkw2v.storage.parts import Generation, check_parts, read_parts, reading
from sparkw2v.storage.schemas import parse, parse_settings

PARTS = ("first", "link", "last")
SCHEMA = pa.schema({**dict.fromkeys(PARTS, TEXT), "count": pa.int64(), "score": pa.float64()})

_FORMAT, _VERSION = "sparkw2v phrases", 1
_STORED_SCHEMA = SCHEMA.append(pa.field("pass", pa.int64()))

VERSIONS_WITH_PHRASES = {_FORMAT: _VERSION, "sparkw2v word2vec model": 3, "sparkw2v topic model": 2}
"""The version of each format whose manifest has `phrases`. An earlier reader would serve such a
model without joining them."""


class PhrasePass:
    """The phrases of one pass, best first. Where two overlap in a text, the earlier is joined."""

    def __init__(self, table: pa.Table, settings: PhraseSettings, entries: int) -> None:
        """`table` has the columns of `SCHEMA`, with its rows in any order. `entries` is how many
        distinct words and pairs were counted."""
        order = [("score", "descending"), *((name, "ascending") for name in PARTS)]
        self.table: pa.Table = table.select(SCHEMA.names).cast(SCHEMA).sort_by(order)
        self.settings, self.entries = settings, entries

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # The indexes are quicker built anew.
        return PhrasePass, (self.table, self.settings, self.entries)

    @cached_property
    def phrases(self) -> pa.Array:
        """Each phrase as it is spelt."""
        return concat_strings(*(self.table[name].combine_chunks() for name in PARTS))

    def listed(self) -> pa.Table:
        """Returns each `phrase` with its `score` and `count`."""
        return self.table.select(["score", "count"]).add_column(0, "phrase", self.phrases)

    def joined(self, chunk: Chunk) -> Chunk:
        """Returns the chunk with one token for each phrase."""
        return self.match(chunk)[0]

    def match(self, chunk: Chunk) -> tuple[Chunk, NDArray[np.int64]]:
        """Returns the joined chunk, and the rows in `table` of the phrases that it has."""
        starts, ends, rows = self._matches(chunk)
        used = np.flatnonzero(np.bincount(rows))
        # The text may already have a token that is spelt like a phrase.
        words, (of_words, of_used) = number_strings(
            [chunk.words.cast(TEXT), self.phrases.take(used)]
        )
        ids = of_words.take(chunk.ids)
        ids[starts] = of_used[np.searchsorted(used, rows)]
        swallowed = np.zeros(len(ids) + 1, np.int8)
        swallowed[starts + 1], swallowed[ends + 1] = 1, -1
        ids = ids[np.cumsum(swallowed[:-1], dtype=np.int8) == 0]
        owners = np.searchsorted(np.cumsum(chunk.lengths), starts, side="right")
        lost = np.bincount(owners, ends - starts, len(chunk.lengths)).astype(np.int64)
        remains = np.zeros(len(words), np.bool_)
        remains[ids] = True
        ids = (np.cumsum(remains, dtype=np.int32) - 1).take(ids)
        words = words.filter(remains).cast(chunk.words.type)
        return Chunk(words, ids, chunk.lengths - lost, **chunk.row_fields), used

    def joined_sentence(self, tokens: Iterable[str]) -> list[str]:
        """Joins one sentence as `joined` would, but without the fixed cost of arrays."""
        known, connectors, delimiter = self._as_set, self._connectors, self.settings.delimiter
        result: list[str] = []
        start, link = -1, delimiter
        for token in tokens:
            if token in connectors:
                link += token + delimiter
            elif start >= 0 and (result[start], link, token) in known:
                token = result[start] + link + token
                del result[start:]
                start = -1
            else:
                start, link = len(result), delimiter
            result.append(token)
        return result

    def _matches(self, chunk: Chunk) -> tuple[NDArray[np.int64], NDArray[np.int64], Ids]:
        """Returns where the phrases to join start and end, and their rows in `table`."""
        candidates = candidates_in(chunk, self.settings)
        rows = self._index.rows_of(chunk, candidates)
        found = np.flatnonzero(rows >= 0)
        starts, ends, rows = candidates.starts[found], candidates.ends[found], rows[found]
        # In a run of matches that each share a word with the next, every other one is joined.
        places, overlaps = np.arange(len(found)), np.zeros(len(found), np.bool_)
        overlaps[1:] = starts[1:] == ends[:-1]
        taken = (places - np.maximum.accumulate(np.where(overlaps, 0, places))) % 2 == 0
        return starts[taken], ends[taken], rows[taken]

    @cached_property
    def _index(self) -> "_PairIndex":
        return _PairIndex(*(self.table[name].combine_chunks() for name in PARTS))

    @cached_property
    def _as_set(self) -> set[tuple[str, ...]]:
        return set(zip(*(self.table[name].to_pylist() for name in PARTS), strict=True))

    @cached_property
    def _connectors(self) -> frozenset[str]:
        return frozenset(self.settings.connector_words)


class _PairIndex:
    """Finds phrases by a number that is made of the numbers of their three parts."""

    def __init__(self, *parts: pa.Array) -> None:
        encoded = [part.dictionary_encode() for part in parts]
        self._shape = [len(part.dictionary) for part in encoded]
        if np.prod(self._shape, dtype=object) >= 2**63:
            raise InputError(f"{len(parts[0]):,} phrases are too many; raise their threshold")
        self._parts = [WordIndex(part.dictionary) for part in encoded]
        self._keys = WordIndex(self._key(*(part.indices.to_numpy() for part in encoded)))

    def rows_of(self, chunk: Chunk, candidates: Candidates) -> Ids:
        """Returns the row of each candidate's phrase, or -1."""
        starts, ends, link_ids, links = candidates
        first = self._parts[0].find(chunk.words).take(chunk.ids.take(starts))
        link = self._parts[1].find(links).take(link_ids)
        last = self._parts[2].find(chunk.words).take(chunk.ids.take(ends))
        possible = np.flatnonzero((first | link | last) >= 0)
        rows = np.full(len(first), -1, np.int32)
        rows[possible] = self._keys.find(self._key(first[possible], link[possible], last[possible]))
        return rows

    def _key(self, first: Ids, link: Ids, last: Ids) -> pa.Array:
        return pa.array((first.astype(np.int64) * self._shape[1] + link) * self._shape[2] + last)


@dataclass(frozen=True)
class Phrasing:
    """The phrases of each pass, and the folding that the text had before they were found."""

    settings: PhraseSettings
    passes: tuple[PhrasePass, ...]
    lowercase: bool = False
    strip_punctuation: bool = False

    @classmethod
    def of_folding(cls, training: Mapping[str, Any]) -> "Phrasing | None":
        """Returns one with no phrases, for the folding that a record of training has, if any."""
        plain = cls(PhraseSettings(), ())
        folding = {name: bool(training.get(name)) for name in plain.folding}
        return plain.read_with(folding) if any(folding.values()) else None

    @property
    def folding(self) -> dict[str, bool]:
        """The options that changed how words are spelt, by their names as settings."""
        return {"lowercase": self.lowercase, "stripPunctuation": self.strip_punctuation}

    @property
    def count(self) -> int:
        """The number of phrases."""
        return sum(len(found.table) for found in self.passes)

    def read_with(self, folding: Mapping[str, bool]) -> "Phrasing":
        """Returns the same phrases, for text that has that `folding`."""
        lowercase, strip = (folding.get(name, False) for name in self.folding)
        return replace(self, lowercase=lowercase, strip_punctuation=strip)

    def followed_by(self, later: "Phrasing") -> "Phrasing | None":
        """Returns the passes of both as one, unless they differ in how they read the text."""
        passes, ours, theirs = self.passes + later.passes, self.settings, later.settings
        alike = (ours.delimiter, ours.connector_words) == (theirs.delimiter, theirs.connector_words)
        if not alike or any(later.folding.values()) or len(passes) > MOST_PASSES:
            return None
        return replace(self, settings=replace(ours, passes=len(passes)), passes=passes)

    def listed(self) -> pa.Table:
        """Returns each `phrase` with its `score`, `count` and `pass`, by pass and best first."""
        return pa.concat_tables(
            found.listed().append_column("pass", [np.full(len(found.table), number, np.int32)])
            for number, found in enumerate(self.passes, 1)
        )

    def spelt(self, text: str) -> list[str]:
        """Turns typed text into the model's tokens, such as "New York" into ["new_york"]."""
        line = pa.array([text.encode(errors="replace").decode()], TEXT)
        return self.joined_sentence(self._tokens_of(line).flatten().to_pylist())

    def joined(self, rows: pa.Array) -> pa.Array:
        """Folds lists of strings and joins their phrases. Null rows stay, and null tokens go."""
        return self._joined_like(rows, self.folded(rows))

    def folded(self, rows: pa.Array) -> pa.Array:
        """Spells lists of strings as the model's text was spelt before its phrases were joined."""
        check_text(rows.values)
        return self._tokens_of(rows)

    def joined_rows(self, rows: pa.Array) -> pa.Array:
        """Joins the phrases of lists of strings that need no folding."""
        return self._joined_like(rows, rows)

    def joined_chunk(self, chunk: Chunk) -> Chunk:
        """Joins the phrases of a chunk that needs no folding."""
        for found in self.passes:
            chunk = found.joined(chunk)
        return chunk

    def joined_sentence(self, tokens: Iterable[str]) -> list[str]:
        """Joins the phrases of one sentence that needs no folding."""
        for found in self.passes:
            tokens = found.joined_sentence(tokens)
        return list(tokens)

    def _joined_like(self, given: pa.Array, rows: pa.Array) -> pa.Array:
        """Joins the rows, and gives them the type and the nulls of those that were `given`."""
        if not len(rows):
            return given
        chunk = self.joined_chunk(next(make_chunks([rows])))
        offsets = pa.array(np.concatenate([[0], np.cumsum(chunk.lengths)]), given.offsets.type)
        tokens = chunk.words.cast(given.type.value_type).take(chunk.ids)
        return type(given).from_arrays(offsets, tokens, mask=given.is_null())

    def _tokens_of(self, lines: pa.Array) -> pa.Array:
        stripped = without_punctuation(lines) if self.strip_punctuation else lines
        return token_lists(stripped, self.lowercase)


class _Entry(TypedDict):
    lowercase: bool
    stripPunctuation: bool
    counted: list[int]


def as_stored(phrasing: Phrasing) -> tuple[dict[str, Any], pa.Table]:
    """Returns how the phrases were found, as JSON values, and the table of them."""
    table = pa.concat_tables(
        found.table.append_column("pass", [np.full(len(found.table), number)])
        for number, found in enumerate(phrasing.passes, 1)
    )
    counted = [found.entries for found in phrasing.passes]
    return {"params": phrasing.settings.to_params(), **phrasing.folding, "counted": counted}, table


def from_stored(entry: Any, table: pa.Table) -> Phrasing:
    """Checks what `as_stored` gave, and builds the phrases again."""
    parse(entry, _Entry, "phrases")
    settings = parse_settings(entry["params"], PhraseSettings)
    folding, counted = (entry["lowercase"], entry["stripPunctuation"]), entry["counted"]
    if len(counted) != settings.passes:
        raise ValueError(f"it needs a count for each of its {settings.passes} passes")
    table = _checked_columns(table) if len(table) else _STORED_SCHEMA.empty_table()
    if not np.isin(table["pass"], range(1, settings.passes + 1)).all():
        raise ValueError(f"each phrase's pass must be from 1 to {settings.passes}")
    passes = (
        PhrasePass(table.filter(pc.equal(table["pass"], number)), settings, entries)
        for number, entries in enumerate(counted, 1)
    )
    return Phrasing(settings, tuple(passes), *folding)


def write_phrases(phrasing: Phrasing, parts: Generation) -> dict[str, Any]:
    """Writes the table, and returns the manifest's entry `phrases`."""
    entry, table = as_stored(phrasing)
    written = parts.write_table("phrases", **{name: table[name] for name in table.column_names})
    return entry | {"rows": len(table), "parts": written}


def read_phrases(folder: Folder, entry: Any) -> Phrasing | None:
    """Reads and checks the phrases of a manifest's entry, if it has one."""
    if entry is None:
        return None
    with reading(folder, MANIFEST):
        check_parts(entry["parts"], parse(entry["rows"], int, "the phrases' rows"))
    tables = list(read_parts(folder, entry["parts"], _checked_columns))
    with reading(folder, MANIFEST):
        return from_stored(entry, pa.concat_tables([_STORED_SCHEMA.empty_table(), *tables]))


def save(
    phrasing: Phrasing,
    folder: Folder,
    estimator: dict[str, Any] | None = None,
    overwrite: bool = True,
) -> None:
    """Saves phrases by themselves. `estimator` is kept for `PhrasesModel.load`."""
    manifest = {"format": _FORMAT, "version": _VERSION, "estimator": estimator}
    with new_generation(folder, "parts", MANIFEST, manifest, overwrite) as parts:
        manifest["phrases"] = write_phrases(phrasing, parts)


def load(folder: Folder) -> tuple[Phrasing, Any]:
    """Returns saved phrases, or those of a model, and the `estimator` of the former."""
    return read_one_generation(folder, MANIFEST, lambda: _load(folder))


def _load(folder: Folder) -> tuple[Phrasing, Any]:
    if not folder.exists(MANIFEST):
        cause = why_absent(folder, MANIFEST)
        raise InputError(f"{folder.path} holds no sparkw2v phrases: {cause}")
    with reading(folder, MANIFEST):
        kind = json.loads(folder.read(MANIFEST))["format"]
        kind = kind if kind in VERSIONS_WITH_PHRASES else _FORMAT
    manifest = read_manifest(folder, MANIFEST, kind, VERSIONS_WITH_PHRASES[kind])
    if (phrasing := read_phrases(folder, manifest.get("phrases"))) is None:
        raise InputError(f"the model in {folder.path} was trained without phrases")
    return phrasing, manifest.get("estimator") if kind == _FORMAT else None


def _checked_columns(table: pa.Table) -> pa.Table:
    columns = {name: word_column(pa.table({"word": table[name]})) for name in PARTS}
    columns |= {name: integer_column(table, name) for name in ("count", "pass")}
    columns["score"] = table["score"]
    checked = pa.table(columns).select(_STORED_SCHEMA.names)
    if checked.schema != _STORED_SCHEMA or not np.isfinite(checked["score"]).all():
        raise ValueError("its phrases must be of strings, and their scores finite doubles")
    return checked
