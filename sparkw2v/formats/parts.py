"""Tables stored as Parquet parts, and the manifest that makes a set of parts current.

A save writes a new generation of parts beside the old, switches the manifest, and only then
removes the old. So a save that fails leaves what was there whole.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import Folder
from sparkw2v.native.matrices import Floats

_PART_BYTES = 64 << 20
_GENERATION = r"-[0-9a-f]{12}"

Parts = list[dict[str, Any]]
"""For each part, its `file` and the `start` and `stop` of its rows."""


class Generation:
    def __init__(self, folder: Folder, prefix: str) -> None:
        self._folder = folder
        self.name = f"{prefix}-{uuid.uuid4().hex[:12]}"

    def write_table(
        self, name: str, rows: int, row_bytes: int, columns: Callable[[slice], dict[str, Any]]
    ) -> Parts:
        parts: Parts = []
        step = max(_PART_BYTES // row_bytes, 1)
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            table = pa.table({"row": np.arange(start, stop), **columns(slice(start, stop))})
            sink = pa.BufferOutputStream()
            pq.write_table(
                table, sink, compression="none", use_dictionary=False, write_page_checksum=True
            )
            file = f"{self.name}/{name}/{len(parts):05d}.parquet"
            self._folder.write(file, sink.getvalue())
            parts.append({"file": file, "start": start, "stop": stop})
        return parts

    def write_matrix(self, name: str, matrix: Floats) -> Parts:
        rows, size = matrix.shape
        return self.write_table(name, rows, 4 * size, lambda at: {"vector": as_lists(matrix[at])})


def as_lists(matrix: Floats) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(matrix.shape[1])
    return pa.ListArray.from_arrays(offsets, matrix.ravel())


@contextmanager
def new_generation(
    folder: Folder, prefix: str, name: str, manifest: dict[str, Any]
) -> Iterator[Generation]:
    """On leaving, `manifest` is written as `name`, with what was added to it meanwhile."""
    generation = Generation(folder, prefix)
    try:
        yield generation
        text = json.dumps(manifest, indent=1).encode()
    except BaseException:
        with suppress(OSError):
            folder.remove(generation.name)
        raise
    folder.write(name, text)
    for child in folder.children():
        if child != generation.name and re.fullmatch(prefix + _GENERATION, child):
            folder.remove(child)


def read_manifest(folder: Folder, name: str, kind: str, version: int) -> dict[str, Any]:
    with reading(folder, name):
        manifest: dict[str, Any] = json.loads(folder.read(name))
        found, newer = manifest["format"], manifest["version"] > version
    if found != kind:
        raise InputError(f"{folder.path} holds a {found!r}, not a {kind}")
    if newer:
        raise InputError(
            f"{folder.path} has format version {manifest['version']}, and this sparkw2v reads up "
            f"to {version}; upgrade sparkw2v"
        )
    return manifest


def read_tables(folder: Folder, parts: Parts, rows: int) -> Iterator[tuple[str, slice, pa.Table]]:
    """Each part's file, rows and content, once it is known to hold what the manifest says."""
    if [0] + [part["stop"] for part in parts] != [part["start"] for part in parts] + [rows]:
        raise ValueError(f"its parts do not cover {rows} rows")
    for part in parts:
        file, start, stop = part["file"], part["start"], part["stop"]
        if not re.fullmatch(rf"\w+{_GENERATION}/\w+/[\w-]+\.parquet", file):
            raise ValueError(f"{file!r} is not the name of a part")
        with reading(folder, file):
            source = pa.BufferReader(folder.read(file))
            table = pq.ParquetFile(source, page_checksum_verification=True).read()
            if (
                len(table) != stop - start
                or (table["row"].to_numpy() != np.arange(start, stop)).any()
            ):
                raise ValueError(f"it does not hold rows {start} to {stop}")
        yield file, slice(start, stop), table


def read_matrix(folder: Folder, parts: Parts, matrix: Floats) -> Floats:
    size = matrix.shape[1]
    for file, rows, table in read_tables(folder, parts, len(matrix)):
        with reading(folder, file):
            vectors = table["vector"].combine_chunks()
            if (np.diff(vectors.offsets) != size).any():
                raise ValueError(f"its vectors do not all have {size} dimensions")
            matrix[rows] = vectors.flatten().to_numpy().reshape(-1, size)
    return matrix


@contextmanager
def reading(folder: Folder, name: str) -> Iterator[None]:
    """Blames whatever goes wrong on the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, MemoryError, pa.ArrowException) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"cannot read {folder.path}/{name}: {cause}") from None
