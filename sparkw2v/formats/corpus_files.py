"""The input files of the command line, and how they are read without Spark."""

import glob
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, fs

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import filesystem_of
from sparkw2v.text.lines import not_utf8, token_lists

FORMATS = ("text", "parquet", "json", "csv")
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    ".parquet": "parquet",
}
_HINTS = {
    "csv": " (it needs one header row; see also --delimiter)",
    "json": " (it needs one object a line)",
}
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate")
_TEXT_BLOCK, _TABLE_BLOCK = 1 << 20, 16 << 20


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[str]
    format: str | None = None
    column: str | None = None
    delimiter: str | None = None
    lowercase: bool = False

    def format_of(self, files: Sequence[str]) -> str:
        """As given, or else by the files' names."""
        if not files:
            raise InputError(f"the corpus is empty: no files in {', '.join(self.paths)}")
        named = {_BY_SUFFIX.get(_suffix(file), "text") for file in files}
        if not self.format and len(named) > 1:
            raise InputError(f"the input mixes {' and '.join(sorted(named))} files; give one kind")
        found = self.format or named.pop()
        if found == "text" and self.column:
            raise InputError("plain text has no columns; drop --input-col, or set --format")
        if found != "text" and not self.column:
            raise InputError(f"{found} input needs --input-col; to read lines, set --format text")
        return found

    def delimiter_of(self, files: Sequence[str]) -> str:
        return self.delimiter or ("\t" if _suffix(files[0]) == ".tsv" else ",")

    def check_column(self, columns: Sequence[str]) -> None:
        if list(columns).count(self.column or "") != 1:
            raise InputError(
                f"the input has no single column {self.column!r}; its columns are {list(columns)}"
            )


def read_locally(inputs: Inputs) -> Iterator[pa.Array]:
    """Batches of token lists, from the files in the order of their names."""
    files = sorted((found for path in inputs.paths for found in _list(path)), key=lambda f: f[1])
    names = [name for _, name in files]
    kind = inputs.format_of(names)
    for filesystem, name in files:
        try:
            if kind == "text":
                batches = _read_lines(filesystem, name)
            else:
                batches = _read_column(filesystem, name, kind, inputs, inputs.delimiter_of(names))
            yield from (token_lists(batch, inputs.lowercase) for batch in batches)
        except UnicodeError:
            raise InputError(f"{name}: {not_utf8()}") from None
        except (OSError, pa.ArrowException) as error:
            cause = str(error).rpartition(f"{name}': ")[2]  # Arrow names the file several times
            raise InputError(
                f"cannot read {name} as {kind}: {cause}{_HINTS.get(kind, '')}"
            ) from None


def _list(path: str) -> Iterator[tuple[fs.FileSystem, str]]:
    filesystem, pattern = filesystem_of(path)
    matches = glob.glob(pattern) if filesystem.type_name == "local" else []  # noqa: PTH207
    for entry in filesystem.get_file_info(matches or [pattern]):
        if entry.type == fs.FileType.NotFound:
            raise InputError(f"no such input: {path}")
        if entry.type != fs.FileType.Directory:
            yield filesystem, entry.path
            continue
        for inner in filesystem.get_file_info(fs.FileSelector(entry.path, recursive=True)):
            steps = PurePosixPath(inner.path).relative_to(entry.path).parts
            if inner.is_file and not any(step[0] in "._" for step in steps):  # as Spark does
                yield filesystem, inner.path


def _read_lines(filesystem: fs.FileSystem, name: str) -> Iterator[pa.Array]:
    with io.TextIOWrapper(filesystem.open_input_stream(name), encoding="utf-8") as file:
        while lines := file.readlines(_TEXT_BLOCK):
            yield pa.array(lines, pa.large_string())


def _read_column(
    filesystem: fs.FileSystem, name: str, kind: str, inputs: Inputs, delimiter: str
) -> Iterator[pa.Array]:
    from pyarrow import dataset, json  # slow to import, and text does without

    layout = {
        "parquet": dataset.ParquetFileFormat(),
        "json": dataset.JsonFileFormat(read_options=json.ReadOptions(block_size=_TABLE_BLOCK)),
        "csv": dataset.CsvFileFormat(
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            convert_options=csv.ConvertOptions(column_types={inputs.column: pa.string()}),
            read_options=csv.ReadOptions(block_size=_TABLE_BLOCK),
        ),
    }[kind]
    if filesystem.get_file_info(name).size == 0:  # Spark leaves these for empty partitions
        return
    table = dataset.dataset(name, filesystem=filesystem, format=layout)
    inputs.check_column(table.schema.names)
    wanted = {"tokens": pc.field(inputs.column)}
    for batch in table.to_batches(columns=wanted, batch_size=10_000, batch_readahead=1):
        yield batch.column(0)


def _suffix(file: str) -> str:
    suffixes = [s for s in PurePosixPath(file.lower()).suffixes if s not in _COMPRESSED]
    return suffixes[-1] if suffixes else ""
