"""Writes vectors for other programs, a block at a time."""

import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from sparkw2v.errors import InputError
from sparkw2v.formats.exchange import mllib
from sparkw2v.formats.exchange.tokens import Spelling
from sparkw2v.formats.folder import Folder, Location, filesystem_of
from sparkw2v.formats.model_folder import check_destination
from sparkw2v.formats.parts import as_lists, as_parquet
from sparkw2v.native.matrices import Floats

FILE_FORMATS = ("word2vec-text", "word2vec-binary")
FOLDER_FORMATS = ("mllib", "parquet")
WRITE_FORMATS = (*FILE_FORMATS, *FOLDER_FORMATS)

_LINE_VALUES, _PART_VALUES = 1 << 18, 1 << 24
_PART_NAME = re.compile(r"\.?(part-\d+.*|_SUCCESS(\.crc)?)")
_HOW_TO_OVERWRITE = "pass overwrite=True"

MakePart = Callable[[pa.Array, Floats], pa.Table]


@dataclass(frozen=True)
class Rows:
    """Words and their vectors, which need not be in memory all at once."""

    words: int
    size: int
    blocks: Callable[[], Iterator[tuple[pa.Array, Floats]]]

    @classmethod
    def of(cls, words: pa.Array, matrix: Floats) -> "Rows":
        return cls(len(words), matrix.shape[1], lambda: iter([(words, matrix)]))

    def write_parts(self, folder: Folder, file_of: Callable[[int], str], part: MakePart) -> None:
        for number, block in enumerate(_slices(self, _PART_VALUES)):
            folder.write(file_of(number), as_parquet(part(*block)))


def check_file_destination(path: Location, overwrite: bool, how_to_overwrite: str) -> None:
    filesystem, name = filesystem_of(path)
    kind = filesystem.get_file_info(name).type
    if kind not in (fs.FileType.File, fs.FileType.NotFound) or os.fspath(path).endswith("/"):
        raise InputError(f"{os.fspath(path)} is not a plain file; name the file to write")
    if kind == fs.FileType.File and not overwrite:
        raise InputError(f"{os.fspath(path)} already exists; {how_to_overwrite} to replace it")


def write_vector_file(
    rows: Rows, path: Location, format: str, overwrite: bool, replace_spaces: str | None = None
) -> None:
    """A name that ends in .gz or .bz2 is compressed. A failure leaves the old file whole."""
    _check_format(format, FILE_FORMATS)
    spelling = Spelling(format, replace_spaces)
    check_file_destination(path, overwrite, _HOW_TO_OVERWRITE)
    filesystem, target = filesystem_of(path)
    parent, _, name = target.rpartition("/")
    draft = f"{parent}/.draft-{uuid.uuid4().hex[:12]}-{name}"  # its suffix picks the compression
    encode = _as_text if format == "word2vec-text" else _as_bytes
    try:
        filesystem.create_dir(parent or "/")
        with filesystem.open_output_stream(draft) as file:
            file.write(f"{rows.words} {rows.size}\n".encode())
            for tokens, vectors in _slices(rows, _LINE_VALUES):
                file.write(_records(spelling.words(tokens), encode(vectors)))
        spelling.check_distinct()
        filesystem.move(draft, target)
    except OSError as error:
        raise InputError(f"cannot write to {os.fspath(path)}: {error}") from None
    finally:
        with suppress(OSError):
            filesystem.delete_file(draft)


def write_vector_folder(
    rows: Rows,
    folder: Folder,
    format: str,
    overwrite: bool,
    estimator: dict[str, Any] | None = None,
) -> None:
    """New parts are written beside the old, which go only once all the new are there."""
    _check_format(format, FOLDER_FORMATS)
    metadata = mllib.metadata_line(rows.words, rows.size, estimator) if format == "mllib" else None
    check_destination(folder, overwrite, _HOW_TO_OVERWRITE)
    existed, old = folder.exists(), _old_parts(folder, format)
    tag, new = uuid.uuid4().hex[:12], []

    def new_file(number: int) -> str:
        new.append(f"{'data/' if metadata else ''}part-{number:05d}-{tag}.parquet")
        return new[-1]

    try:
        rows.write_parts(folder, new_file, partial(_part, words_as_text=bool(metadata)))
        if metadata:
            new.append(f"metadata/part-00000-{tag}.txt")
            folder.write(new[-1], metadata)
    except BaseException:
        for name in new if existed else [""]:
            with suppress(OSError):
                folder.remove(name)
        raise
    for name in old:
        folder.remove(name)


def _part(words: pa.Array, vectors: Floats, words_as_text: bool) -> pa.Table:
    if words_as_text or not pa.types.is_integer(words.type):
        words = pa.concat_arrays([words]).cast(pa.string())
    return pa.table({"word": words, "vector": as_lists(vectors)})


def _check_format(format: str, choices: tuple[str, ...]) -> None:
    if format not in choices:
        raise InputError(f"cannot write the format {format!r} here; choose {' or '.join(choices)}")


def _old_parts(folder: Folder, format: str) -> list[str]:
    """Anything else in the folder would be lost if it went, and be misread if it stayed."""
    names = []
    for child in folder.children():
        if format == "mllib" and child in ("data", "metadata"):
            names += [f"{child}/{name}" for name in folder.children(child)]
        else:
            names.append(child)
    parts = []
    for name in names:
        place, _, base = name.rpartition("/")
        fits = bool(place) if format == "mllib" else ".parquet" in base or "_SUCCESS" in base
        if fits and _PART_NAME.fullmatch(base):
            parts.append(name)
        elif base[0] not in "._":
            raise InputError(
                f"{folder.path} holds {name}, which is no part of a {format} export; delete it, "
                "or choose another folder"
            )
    return parts


def _slices(rows: Rows, values: int) -> Iterator[tuple[pa.Array, Floats]]:
    step = max(values // rows.size, 1)
    for words, vectors in rows.blocks():
        for start in range(0, len(words), step):
            at = slice(start, start + step)
            yield words[at], np.ascontiguousarray(vectors[at], "<f4")


def _as_text(vectors: Floats) -> pa.Array:
    """Arrow prints the fewest digits that give each float32 back."""
    return pc.binary_join(as_lists(vectors).cast(pa.list_(pa.string())), " ")


def _as_bytes(vectors: Floats) -> pa.Array:
    kind = pa.binary(4 * vectors.shape[1])
    return pa.Array.from_buffers(kind, len(vectors), [None, pa.py_buffer(vectors)])


def _records(words: pa.Array, vectors: pa.Array) -> pa.Buffer:
    words, vectors = words.cast(pa.binary()), vectors.cast(pa.binary())
    records = pc.binary_join_element_wise(words, b" ", vectors, b"\n", b"")
    return records.buffers()[2][: pc.sum(pc.binary_length(records)).as_py()]
