"""Reads the input files without Spark.

It avoids Arrow's datasets, whose scanner waits for ever if there is no memory for a thread.
"""

import glob
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import fs, json, parquet

from sparkw2v.corpus.chunks import tokens_of
from sparkw2v.corpus.readers.batches import WantedColumns, token_splits
from sparkw2v.corpus.readers.delimited.columns import first_top, table_of
from sparkw2v.corpus.readers.delimited.layout import LineError
from sparkw2v.corpus.readers.delimited.reader import Reader, blocks_of
from sparkw2v.corpus.readers.inputs import HADOOP_SUFFIXES, Inputs
from sparkw2v.corpus.readers.lines import not_utf8
from sparkw2v.corpus.readers.mistakes import (
    FIRST_BYTES,
    Skipped,
    refuse_printed_lists,
    starts_of,
    type_of_text,
    wrong_type,
)
from sparkw2v.corpus.readers.shapes import detect_table_layout, detect_text_layout
from sparkw2v.corpus.readers.text_files import first_bad_line, first_lines, open_share, read_lines
from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.native.threads import raise_if_stopped
from sparkw2v.storage.file_types import is_compressed, open_decompressed, type_of_file
from sparkw2v.storage.location import filesystem_of, local_path

_TABLE_BLOCK = 16 << 20
_BATCH_ROWS = 10_000

_BATCH_BYTES = 256 << 10
"""Smaller batches are joined, since converting one row costs nearly as much."""

_HIDDEN = re.compile("/[._]")
"""Below a folder, such names are skipped, as Spark skips them."""
_SPLIT_BYTES = 16 << 20
_OPENING_BYTES = 16 << 10
"""Opening a file counts as reading this much, so that threads share many tiny ones."""
_PACKING = 4
"""A compressed file counts as this many times its size."""


def columns_of(filesystem: fs.FileSystem, name: str, kind: str) -> list[str]:
    """Returns the names of the columns of a Parquet or JSON Lines file."""
    if kind == "parquet":
        with filesystem.open_input_file(name) as file:
            return list(parquet.read_schema(file).names)
    with open_decompressed(filesystem, name) as stream:
        return list(_parse_json(next(_blocks(stream), b"{}"), None).schema.names)


def read_table(filesystem: fs.FileSystem, name: str, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """Yields batches of `inputs.columns`, in that order."""
    if inputs.kind == "parquet":
        with filesystem.open_input_file(name) as file:
            yield from _read_parquet(file, inputs)
        return
    with open_decompressed(filesystem, name) as stream:
        if inputs.kind == "json":
            yield from _read_json(stream, inputs)
        else:
            yield from Reader(table_of(inputs)).batches(blocks_of(stream))


def _read_parquet(file: pa.NativeFile, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    table = parquet.ParquetFile(file, pre_buffer=False)
    wanted = WantedColumns(table.schema_arrow, "parquet", inputs)
    batches = table.iter_batches(_BATCH_ROWS, columns=wanted.schema.names, use_threads=False)
    return map(wanted.of, batches)


def _read_json(stream: pa.NativeFile, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """Reads JSON Lines in blocks. The first block of lines decides the columns' types."""
    wanted = None
    for block in _blocks(stream):
        wanted = wanted or WantedColumns(_parse_json(block, None).schema, "json", inputs)
        options = json.ParseOptions(wanted.schema, unexpected_field_behavior="ignore")
        yield from map(wanted.of, _parse_json(block, options).to_batches(_BATCH_ROWS))


def _blocks(stream: pa.NativeFile) -> Iterator[bytes]:
    lines = io.BufferedReader(stream)
    while block := lines.read(_TABLE_BLOCK) + lines.readline():
        yield block


def _parse_json(block: bytes, options: json.ParseOptions | None) -> pa.Table:
    whole = json.ReadOptions(use_threads=False, block_size=len(block))
    return json.read_json(pa.BufferReader(block), whole, options)


@dataclass(frozen=True)
class Share:
    """A whole file, or with `start`, the lines that begin in `size` bytes of a plain text file."""

    filesystem: fs.FileSystem
    name: str
    size: int
    start: int | None = None


@dataclass(frozen=True)
class SplitReader:
    """Reads files of one format. `first` is the share that starts the whole input."""

    inputs: Inputs
    first: Share | None
    skipped: Skipped

    @property
    def kind(self) -> str:
        return self.inputs.kind

    def convert(self, split: Sequence[Share]) -> Iterator[pa.RecordBatch]:
        """Yields what `Inputs.convert` makes of the rows of some shares."""
        waiting: list[tuple[Share, pa.RecordBatch]] = []
        held = 0
        for share in split:
            raise_if_stopped()
            for batch in self._read(share):
                if waiting and batch.schema != waiting[0][1].schema:
                    yield self._joined(waiting)
                    waiting, held = [], 0
                waiting.append((share, batch))
                if (held := held + batch.get_total_buffer_size()) >= _BATCH_BYTES:
                    yield self._joined(waiting)
                    waiting, held = [], 0
        if waiting:
            yield self._joined(waiting)

    def _read(self, share: Share) -> Iterator[pa.RecordBatch]:
        file = share.filesystem, share.name
        if self.kind != "text":
            batches = read_table(*file, self.inputs)
        elif share.start is None:
            batches = read_lines(partial(open_decompressed, *file))
        else:
            batches = read_lines(partial(open_share, *file, share.start, share.size))
        with errors_naming_file(share, self.kind):
            for number, batch in enumerate(batches):
                if number == 0 and not share.start:
                    self._check_start(share, batch.column(0))
                yield batch

    def _check_start(self, share: Share, rows: pa.Array) -> None:
        # An archive of text may well be valid UTF-8.
        if self.kind == "text" and (found := type_of_text(_first_bytes(rows))):
            raise InputError(found)
        if share is self.first and not (self.inputs.roles or self.inputs.strip_punctuation):
            refuse_printed_lists(starts_of(rows))

    def _joined(self, parts: Sequence[tuple[Share, pa.RecordBatch]]) -> pa.RecordBatch:
        batches = [batch for _, batch in parts]
        whole = batches[0] if len(batches) == 1 else _concat_batches(batches)
        if not self.skipped.rows:
            self.inputs.check_first(whole)
        try:
            converted = self.inputs.convert(whole, self.kind)
        except (InputError, pa.ArrowException):
            for share, batch in parts:
                with errors_naming_file(share, self.kind):
                    self.inputs.convert(batch, self.kind)
            raise
        if self.inputs.roles:  # then one thread reads every split
            self.skipped.add(whole, self.kind)
        return converted


@contextmanager
def errors_naming_file(share: Share, kind: str) -> Iterator[None]:
    """Meanwhile, makes any failure an error that names the file, and its type or line if it can."""
    name, file = share.name, (share.filesystem, share.name)
    try:
        yield
    except MemoryError:  # Arrow's own is an ArrowException too, but no fault of the file
        raise
    except (InputError, UnicodeError, OSError, pa.ArrowException) as error:
        if "Failed to launch worker thread" in str(error):
            raise Sparkw2vError(
                f"no thread could start to read {name}; raise the limit on memory or on processes"
            ) from None
        if known := wrong_type(name, kind, type_of_file(*file)):
            raise known from None
        cause = str(not_utf8() if isinstance(error, UnicodeError) else error)
        if "UTF-8" in cause and kind != "parquet" and (line := first_bad_line(*file)):
            raise line from None
        if isinstance(error, LineError):
            raise InputError(f"{name}, {cause}") from None
        if isinstance(error, InputError | UnicodeError):
            raise InputError(f"{name}: {cause}") from None
        cause = cause.rpartition(f"{name}': ")[2]  # Arrow names the file several times
        hint = " (it needs one object a line)" * (kind == "json" and not isinstance(error, OSError))
        raise InputError(f"cannot read {name} as {kind}: {cause}{hint}") from None


def _first_bytes(lines: pa.Array) -> bytes:
    """Returns how lines of text start, which lie end to end in their buffer."""
    return bytes(memoryview(lines.buffers()[2])[:FIRST_BYTES])


def _concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = zip(*(batch.columns for batch in batches), strict=True)
    return pa.record_batch(list(map(pa.concat_arrays, columns)), schema=batches[0].schema)


def read_locally(inputs: Inputs) -> Iterator[pa.Array]:
    """Yields batches of token lists: the files' rows in the order of their names, or sessions, or
    walks."""
    for split in local_splits(inputs):
        yield from map(tokens_of, split)


def local_splits(inputs: Inputs) -> list[Iterator[pa.Array]]:
    """Returns what `read_locally` gives, but `annotated`, in parts that threads can read."""
    files = sorted(
        (f for path in inputs.paths for f in listed_files(path)), key=lambda f: f[1].path
    )
    inputs = inputs.for_files([file.path for _, file in files])
    shares = [share for file in files for share in _shares_of(*file, inputs.kind)]
    if first := next(iter(shares), None):
        with errors_naming_file(first, inputs.kind):
            inputs = _detect_layout(inputs, first)
    reader = SplitReader(inputs, first, Skipped(inputs.roles))
    return token_splits(inputs, map(reader.convert, _splits(shares)), reader.skipped)


def describe_files(paths: Sequence[str]) -> dict[str, Any]:
    """Returns the paths in full, and the size and time of each file that can be seen from here."""
    inputs = [path if ":/" in path else str(local_path(path).absolute()) for path in paths]
    files: dict[str, list[int]] = {}
    for path in inputs:
        with suppress(InputError, OSError):
            files |= {file.path: [file.size, file.mtime_ns] for _, file in listed_files(path)}
    return {"inputs": inputs, "files": files}


def _detect_layout(inputs: Inputs, first: Share) -> Inputs:
    """Fills in what the options leave to the start of the first file."""
    file = first.filesystem, first.name
    if inputs.kind in ("json", "parquet"):
        present = [] if inputs.columns else columns_of(*file, inputs.kind)
        return inputs.for_table(present, inputs.kind)
    # What is read of a pipe is lost.
    if inputs.format is None and first.filesystem.get_file_info(first.name).is_file:
        with open_decompressed(*file) as stream:
            inputs = detect_text_layout(inputs, first_lines(stream))
    if inputs.kind == "text":
        return inputs
    with open_decompressed(*file) as stream:
        return detect_table_layout(inputs, first_top(blocks_of(stream), inputs))


def _shares_of(filesystem: fs.FileSystem, file: fs.FileInfo, kind: str) -> list[Share]:
    name, size = file.path, file.size or 0
    if name.lower().endswith(HADOOP_SUFFIXES) and kind != "parquet":
        raise InputError(
            f"{name} is compressed as only Hadoop does; decompress it, or read it with Spark"
        )
    if file.size == 0:  # Spark leaves these for empty partitions
        return []
    if is_compressed(name):
        return [Share(filesystem, name, size * _PACKING)]
    if kind != "text" or size <= _SPLIT_BYTES:
        return [Share(filesystem, name, size)]
    return [Share(filesystem, name, _SPLIT_BYTES, at) for at in range(0, size, _SPLIT_BYTES)]


def _splits(shares: Iterable[Share]) -> Iterator[list[Share]]:
    """Groups consecutive shares, since each split costs a dictionary of its own."""
    split: list[Share] = []
    held = 0
    for share in shares:
        size = max(share.size, _OPENING_BYTES)
        if split and held + size > _SPLIT_BYTES:
            yield split
            split, held = [], 0
        split.append(share)
        held += size
    if split:
        yield split


def listed_files(path: str) -> Iterator[tuple[fs.FileSystem, fs.FileInfo]]:
    """Yields the files that a path, a folder or a glob names."""
    filesystem, pattern = filesystem_of(path)
    matches = glob.glob(pattern) if filesystem.type_name == "local" else []  # noqa: PTH207
    for entry in filesystem.get_file_info(matches or [pattern]):
        if entry.type == fs.FileType.NotFound:
            raise InputError(f"no such input: {path}")
        if entry.type != fs.FileType.Directory:
            yield filesystem, entry
            continue
        for inner in filesystem.get_file_info(fs.FileSelector(entry.path, recursive=True)):
            if inner.is_file and not _HIDDEN.search(inner.path, len(entry.path.rstrip("/"))):
                yield filesystem, inner
