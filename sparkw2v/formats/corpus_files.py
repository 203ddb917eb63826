"""Reads the input files without Spark."""

import glob
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import csv, fs

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import filesystem_of
from sparkw2v.formats.inputs import COMPRESSED, Inputs
from sparkw2v.text.lines import not_utf8
from sparkw2v.text.sessions import split_at_gaps

_HINTS = {
    "csv": " (it needs one header row; see also --delimiter)",
    "json": " (it needs one object a line)",
}
_TEXT_BLOCK, _TABLE_BLOCK = 1 << 20, 16 << 20
_SHARE_BYTES = 16 << 20


def read_locally(inputs: Inputs) -> Iterator[pa.Array]:
    """Batches of token lists, from the files in the order of their names, or of sessions."""
    if not inputs.events:
        yield from (batch.column(0) for batch in _read_files(inputs))
    elif batches := [batch for batch in _read_files(inputs) if len(batch)]:
        if any(batch.schema != batches[0].schema for batch in batches):
            raise InputError("users or items are text in some files and integers in others")
        yield from split_at_gaps(pa.Table.from_batches(batches), inputs.events.gap)


def local_shares(inputs: Inputs) -> list[Iterator[pa.Array]]:
    """What `read_locally` gives, in parts that can be read at the same time."""
    if inputs.events:  # they must all be sorted together
        return [read_locally(inputs)]
    return [(batch.column(0) for batch in share) for share in _shares(inputs)]


def describe_files(paths: Sequence[str]) -> dict[str, Any]:
    """The paths in full, and the size and time of each file that can be seen from here."""
    inputs = [path if ":/" in path else str(Path(path).absolute()) for path in paths]
    files: dict[str, list[int]] = {}
    for path in inputs:
        with suppress(InputError, OSError):
            files |= {file.path: [file.size, file.mtime_ns] for _, file in _list(path)}
    return {"inputs": inputs, "files": files}


def _read_files(inputs: Inputs) -> Iterator[pa.RecordBatch]:
    return chain.from_iterable(_shares(inputs))


def _shares(inputs: Inputs) -> Iterator[Iterator[pa.RecordBatch]]:
    files = sorted((f for path in inputs.paths for f in _list(path)), key=lambda f: f[1].path)
    names = [file.path for _, file in files]
    kind = inputs.format_of(names)
    for filesystem, file in files:
        name = file.path
        if kind != "text":
            readers = [_read_table(filesystem, name, kind, inputs, inputs.delimiter_of(names))]
        elif name.lower().endswith(COMPRESSED) or (file.size or 0) <= _SHARE_BYTES:
            readers = [_read_lines(partial(filesystem.open_input_stream, name))]
        else:
            starts = range(0, file.size, _SHARE_BYTES)
            readers = [_read_lines(partial(_lines_from, filesystem, name, at)) for at in starts]
        yield from (_converted(batches, name, kind, inputs) for batches in readers)


def _converted(
    batches: Iterator[pa.RecordBatch], name: str, kind: str, inputs: Inputs
) -> Iterator[pa.RecordBatch]:
    try:
        yield from (inputs.converted(batch, kind) for batch in batches)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except UnicodeError:
        raise InputError(f"{name}: {not_utf8()}") from None
    except (OSError, pa.ArrowException) as error:
        cause = str(error).rpartition(f"{name}': ")[2]  # Arrow names the file several times
        raise InputError(f"cannot read {name} as {kind}: {cause}{_HINTS.get(kind, '')}") from None


def _lines_from(filesystem: fs.FileSystem, name: str, start: int) -> pa.NativeFile:
    """The lines that begin in one share of a file."""
    file = filesystem.open_input_file(name)

    def next_line(at: int, limit: int) -> int:
        for block in range(at - 1, limit, _TEXT_BLOCK):
            if (found := file.read_at(_TEXT_BLOCK, block).find(b"\n")) >= 0:
                return min(block + found + 1, limit)
        return limit

    stop = min(start + _SHARE_BYTES, file.size())
    first = next_line(start, stop) if start else 0
    return file.get_stream(first, next_line(stop, file.size()) - first if first < stop else 0)


def _list(path: str) -> Iterator[tuple[fs.FileSystem, fs.FileInfo]]:
    filesystem, pattern = filesystem_of(path)
    matches = glob.glob(pattern) if filesystem.type_name == "local" else []  # noqa: PTH207
    for entry in filesystem.get_file_info(matches or [pattern]):
        if entry.type == fs.FileType.NotFound:
            raise InputError(f"no such input: {path}")
        if entry.type != fs.FileType.Directory:
            yield filesystem, entry
            continue
        for inner in filesystem.get_file_info(fs.FileSelector(entry.path, recursive=True)):
            steps = PurePosixPath(inner.path).relative_to(entry.path).parts
            if inner.is_file and not any(step[0] in "._" for step in steps):  # as Spark does
                yield filesystem, inner


def _read_lines(open_stream: Callable[[], pa.NativeFile]) -> Iterator[pa.RecordBatch]:
    with io.TextIOWrapper(open_stream(), encoding="utf-8") as file:
        while lines := file.readlines(_TEXT_BLOCK):
            yield pa.record_batch({"line": pa.array(lines, pa.large_string())})


def _read_table(
    filesystem: fs.FileSystem, name: str, kind: str, inputs: Inputs, delimiter: str
) -> Iterator[pa.RecordBatch]:
    if filesystem.get_file_info(name).size == 0:  # Spark leaves these for empty partitions
        return
    if kind == "csv":
        yield from _read_csv(partial(filesystem.open_input_stream, name), inputs, delimiter)
        return

    from pyarrow import dataset, json  # slow to import, and text does without

    layout = {
        "parquet": dataset.ParquetFileFormat(),
        "json": dataset.JsonFileFormat(read_options=json.ReadOptions(block_size=_TABLE_BLOCK)),
    }[kind]
    table = dataset.dataset(name, filesystem=filesystem, format=layout)
    inputs.check_columns(table.schema.names)
    kinds = {c: _as_spark_reads(table.schema.field(c).type, kind) for c in inputs.columns}
    if kind == "json" and inputs.events and pa.types.is_integer(kinds[inputs.events.time]):
        kinds[inputs.events.time] = pa.float64()  # later blocks may hold fractions
    table = dataset.dataset(name, pa.schema(kinds), layout, filesystem)
    yield from table.to_batches(batch_size=10_000, batch_readahead=1)


def _read_csv(
    open_stream: Callable[[], pa.NativeFile], inputs: Inputs, delimiter: str
) -> Iterator[pa.RecordBatch]:
    """Not as a dataset, which refuses the several unnamed columns that spreadsheets leave."""
    layout = (
        csv.ReadOptions(block_size=_TABLE_BLOCK),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
    )
    with csv.open_csv(open_stream(), *layout) as head:
        inputs.check_columns(head.schema.names)
    as_text = dict.fromkeys(inputs.columns, pa.string())
    wanted = csv.ConvertOptions(
        column_types=as_text, include_columns=inputs.columns, check_utf8=False
    )
    with csv.open_csv(open_stream(), *layout, wanted) as batches:
        yield from batches


def _as_spark_reads(held: pa.DataType, kind: str) -> pa.DataType:
    """Arrow takes JSON text that looks like a date for one, and keeps pandas' categories."""
    if pa.types.is_list(held):
        return pa.list_(_as_spark_reads(held.value_type, kind))
    if pa.types.is_null(held) or (kind == "json" and pa.types.is_timestamp(held)):
        return pa.string()
    return held.value_type if pa.types.is_dictionary(held) else held
