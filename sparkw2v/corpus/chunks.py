"""Reads the input into chunks of tokens, and encodes them once the vocabulary is known.

Counting reads only the chunks' dictionaries, and encoding only renumbers, so the input is read once
and need not be repeatable.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.hashing import mix_bits
from sparkw2v.base.naming import named
from sparkw2v.corpus.readers.lines import check_utf8
from sparkw2v.corpus.row_weights import checked_weights
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.tables import hashes
from sparkw2v.native.text import Dictionary
from sparkw2v.storage.checks import as_numpy

CHUNK_TOKENS = 2_000_000
_TELLING_TOKENS = 4

TAG, WEIGHT, USER = "tag", "weight", "user"
"""The names of what a row may have beside its tokens, once it has been read."""
ROW_FIELDS = {TAG: "tags", WEIGHT: "weights", USER: "users"}
"""The fields of a `Chunk` that hold those."""
USER_BUCKETS = 1 << 14
"""Users are hashed into so many. That shows who has too large a share, in little memory."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the input, with each token stored as an index into a dictionary."""

    words: pa.Array
    """Distinct tokens, in no useful order."""
    ids: NDArray[np.int32]
    """Every token, as a position in `words`."""
    lengths: NDArray[np.int64]
    """Tokens in each row. A null row has none."""
    tags: pa.Array | None = None
    """Each row's tag, if they have tags."""
    weights: pa.Array | None = None
    users: pa.Array | None = None
    """The bucket of each row's user."""

    @property
    def row_fields(self) -> dict[str, pa.Array]:
        """Those of the last three that it has, by name."""
        names = ROW_FIELDS.values()
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def counts(self) -> NDArray[np.int64]:
        """Returns how often each of `words` occurs in the chunk."""
        return np.bincount(self.ids, minlength=len(self.words))


def annotated(rows: pa.Array, fields: Mapping[str, pa.Array]) -> pa.Array:
    """Joins token lists and any of their `ROW_FIELDS` into one batch that `make_chunks` takes."""
    fields = dict(fields)
    if TAG in fields:
        if fields[TAG].null_count:
            raise InputError(
                f"a row has no tag, as its {named('tagCol')} is blank or null; fill it, or leave "
                "the row out"
            )
        check_utf8(fields[TAG])
    if WEIGHT in fields:
        fields[WEIGHT] = checked_weights(fields[WEIGHT])
    names = ["tokens", *fields]
    return pa.StructArray.from_arrays([rows, *fields.values()], names) if fields else rows


def tokens_of(rows: pa.Array) -> pa.Array:
    """Returns the token lists of a batch that may be `annotated`."""
    return rows.field("tokens") if pa.types.is_struct(rows.type) else rows


def fields_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Returns the `ROW_FIELDS` among a batch's columns."""
    return {name: batch[name] for name in ROW_FIELDS if name in batch.schema.names}


def make_chunks(batches: Iterable[pa.Array]) -> Iterator[Chunk]:
    """Gathers lists of strings or integers, perhaps `annotated`, into chunks. Null tokens are
    dropped, and so are those of rows that weigh nothing."""
    builder, kind = _ChunkBuilder(), None
    for rows in filter(len, batches):
        if builder.size and rows.type != kind:  # files of one split may differ
            yield builder.chunk()
            builder = _ChunkBuilder()
        kind = rows.type
        builder.add(rows)
        if builder.size >= CHUNK_TOKENS:
            yield builder.chunk()
            builder = _ChunkBuilder()
    if builder.size:
        yield builder.chunk()


class _ChunkBuilder:
    """Numbers each batch's tokens as it comes, and keeps only the numbers."""

    def __init__(self) -> None:
        self.size, self._dictionary = 0, Dictionary()
        self._ids: list[NDArray[np.int32]] = []
        self._lengths: list[NDArray[np.int64]] = []
        self._fields: dict[str, list[pa.Array]] = {}

    def add(self, rows: pa.Array) -> None:
        if pa.types.is_struct(rows.type):
            rows = self._add_fields(rows)
        tokens, lengths = rows.flatten(), pc.list_value_length(rows)
        sizes = as_numpy(lengths.fill_null(0) if lengths.null_count else lengths).astype(np.int64)
        self.size += len(tokens) + len(sizes)
        if tokens.null_count:
            missing = np.flatnonzero(tokens.is_null().to_numpy(zero_copy_only=False))
            owners = np.searchsorted(np.cumsum(sizes), missing, side="right")
            sizes -= np.bincount(owners, minlength=len(sizes))
            tokens = tokens.drop_null()
        self._ids.append(self._dictionary.number(tokens))
        self._lengths.append(sizes)

    def chunk(self) -> Chunk:
        check_utf8(words := self._dictionary.words())
        fields = {ROW_FIELDS[name]: pa.concat_arrays(each) for name, each in self._fields.items()}
        return Chunk(words, np.concatenate(self._ids), np.concatenate(self._lengths), **fields)

    def _add_fields(self, rows: pa.Array) -> pa.Array:
        """Keeps what annotated rows have beside their tokens, and returns the tokens."""
        names = [field.name for field in rows.type if field.name in ROW_FIELDS]
        for name in names:
            values = _buckets_of(rows) if name == USER else rows.field(name)
            self._fields.setdefault(name, []).append(values)
        if WEIGHT not in names or not (is_void := np.asarray(rows.field(WEIGHT)) == 0).any():
            return tokens_of(rows)
        return tokens_of(rows).take(pa.array(np.arange(len(rows)), mask=is_void))


def _buckets_of(rows: pa.Array) -> pa.Array:
    """Rows with no user are told apart by their first tokens."""
    users, tokens = rows.field(USER).cast(pa.large_string()), tokens_of(rows)
    if users.null_count:
        start = pc.list_slice(tokens, 0, _TELLING_TOKENS).cast(pa.large_list(pa.large_string()))
        users = pc.coalesce(users, pc.binary_join(start, pa.scalar(" ", users.type))).fill_null("")
    return pa.array(user_buckets(hashes(users)))


def user_buckets(users: NDArray[np.uint64]) -> NDArray[np.int16]:
    return (mix_bits(users) % np.uint64(USER_BUCKETS)).astype(np.int16)


@dataclass(frozen=True)
class EncodedChunk:
    """A chunk whose tokens are rows of the vocabulary, with the unknown ones left out."""

    first_row: int
    first_token: int
    """Where the chunk starts in the whole input, unknown tokens included."""
    tokens: NDArray[np.int32]
    known: NDArray[np.int64]
    """How many of `tokens` each row has."""
    read: NDArray[np.int64]
    """How many it had in the input."""
    gaps: NDArray[np.int64] | None = None
    """For each unknown token, how many of `tokens` come before it. A stored chunk has none."""
    tag_numbers: NDArray[np.int64] | None = None
    """Of each row, if they have tags."""
    weights: NDArray[np.float64] | None = None
    users: NDArray[np.int16] | None = None

    @classmethod
    def of(
        cls, chunk: Chunk, vocabulary: Vocabulary, first_row: int, first_token: int
    ) -> "EncodedChunk":
        """Encodes a chunk that starts at that row and token of the input."""
        ids = vocabulary.ids(chunk.words).take(chunk.ids)
        encoded = cls.of_ids(ids, chunk.lengths, first_row, first_token)
        for name in chunk.row_fields.keys() - {"tags"}:
            encoded = replace(encoded, **{name: chunk.row_fields[name].to_numpy()})
        if chunk.tags is None or vocabulary.tags is None:
            return encoded
        return replace(encoded, tag_numbers=vocabulary.tags.ids(chunk.tags).astype(np.int64))

    @classmethod
    def of_ids(
        cls, ids: NDArray[np.int32], lengths: NDArray[np.int64], first_row: int, first_token: int
    ) -> "EncodedChunk":
        """Builds a chunk from rows of the vocabulary. An id below 0 is an unknown token."""
        unknown = ids < 0
        places = np.flatnonzero(unknown)
        owners = np.searchsorted(np.cumsum(lengths), places, side="right")
        known = lengths - np.bincount(owners, minlength=len(lengths))
        return cls(
            first_row, first_token, ids[~unknown], known, lengths, places - np.arange(len(places))
        )

    def documents_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the numbers of some rows' tags, or else their places in the whole input."""
        return rows + self.first_row if self.tag_numbers is None else self.tag_numbers[rows]

    def digest(self) -> int:
        """Hashes the text.

        Summed over chunks modulo 2^64, this tells corpora apart whatever their rows' order.
        """
        current = self.tokens.astype(np.uint64)
        previous = np.roll(current, 1) + np.uint64(1)
        previous[(np.cumsum(self.known) - self.known)[self.known > 0]] = 0
        if self.tag_numbers is not None:
            previous += mix_bits(np.repeat(self.tag_numbers, self.known).astype(np.uint64))
        return int(mix_bits(previous << np.uint64(32) | current).sum())
