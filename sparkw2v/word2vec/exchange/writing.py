"""Writes vectors for other programs, a block at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import DOCUMENTS, Floats
from sparkw2v.storage.destinations import (
    OutputFile,
    already_exists,
    check_destination,
    content_of,
    replacing,
)
from sparkw2v.storage.file_types import writing_compressed
from sparkw2v.storage.folder import TEMPORARY, ArrowFolder, Folder, temporary_name
from sparkw2v.storage.location import PathLike
from sparkw2v.storage.parts import (
    ArrayBlocks,
    BlockMatrix,
    Matrix,
    PartWriter,
    as_lists,
    blocks_of,
    check_arrived,
    write_here,
)
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange import fasttext, mapped, mllib, projector
from sparkw2v.word2vec.exchange.vector_files import Spelling, format_vectors
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.stored_model import StoredMatrix, StoredModel

_PART_NAME = re.compile(r"\.?(part-\d+.*|_SUCCESS(\.crc)?)")
_ROLE = "export"

FILE_FORMATS = ("word2vec-text", "word2vec-binary")
FOLDER_FORMATS = ("mllib", "parquet")
WRITE_FORMATS = (*FILE_FORMATS, *FOLDER_FORMATS)

_LINE_VALUES, _PART_VALUES = 1 << 18, 1 << 24

_LACKS = {
    "negative_weights": "output vectors; only training with negative above 0 makes them",
    "tree_weights": "tree vectors; only hierarchical softmax over two words or more makes them",
}

OUR_FORMAT = "sparkw2v"
EXPORT_FORMATS = (*WRITE_FORMATS, fasttext.FORMAT, mapped.FORMAT, projector.FORMAT, OUR_FORMAT)


class PartsExport:
    """One export as `mllib` or `parquet`, whose folder other programs read and so has no manifest.

    Its parts are written beside the old ones, under a tag of their own, and a marker with that tag
    says for so long that they are unfinished.
    """

    def __init__(self, folder: Folder, format: str, overwrite: bool) -> None:
        """Refuses a folder that the export could not go to."""
        self._folder, self._format, self._overwrite = folder, format, overwrite
        self._marker = temporary_name(_ROLE)
        self._files: list[str] = []
        folder.check_writable()
        if not overwrite and self._finished(self._listing()):
            raise already_exists(folder.path)
        self._parts()

    def new_file(self, place: str, suffix: str, number: int) -> str:
        """Names a part that is about to be written."""
        self._files.append(f"{place}part-{number:05d}-{_tag_of(self._marker)}{suffix}")
        return self._files[-1]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """On leaving, the parts that were named meanwhile are the folder's only ones."""
        folder, whole = self._folder, False
        try:
            folder.write(self._marker, b"")
            yield
            with replacing(folder, self._overwrite, lambda: self._finished(self._parts())):
                check_arrived(folder, "", self._files)  # an export that finished took them away
                others, whole = set(self._parts()) - set(self._files), True
                for name in (self._marker, *sorted(others), *self._markers()):
                    folder.remove(name)
        except BaseException:
            for name in () if whole else (*self._files, self._marker):
                with suppress(OSError):
                    folder.remove(name)
            raise

    def _markers(self) -> list[str]:
        return [name for name in self._folder.children() if name.startswith(TEMPORARY + _ROLE)]

    def _finished(self, names: list[str]) -> list[str]:
        unfinished = [*map(_tag_of, self._markers()), TEMPORARY]
        return [name for name in names if not any(tag in name for tag in unfinished)]

    def _listing(self) -> list[str]:
        names = []
        for child in content_of(self._folder):
            if self._format == "mllib" and child in ("data", "metadata"):
                names += [f"{child}/{name}" for name in self._folder.children(child)]
            else:
                names.append(child)
        return names

    def _parts(self) -> list[str]:
        """Lists the folder's parts.

        Any other file is refused, as it would be lost if it went and be misread if it stayed.
        """
        parts = []
        for name in self._listing():
            place, _, base = name.rpartition("/")
            is_parquet = ".parquet" in base or "_SUCCESS" in base
            if _PART_NAME.fullmatch(base) and (place if self._format == "mllib" else is_parquet):
                parts.append(name)
            elif base[0] not in "._":
                raise InputError(
                    f"{self._folder.path} holds {name}, which is no part of a {self._format} "
                    "export; delete it, or choose another folder"
                )
        return parts


def _tag_of(marker: str) -> str:
    return marker.rpartition("-")[2]


class VectorRows(NamedTuple):
    """Words and their vectors, which need not be in memory all at once. The matrix of a tree has a
    last row that no word goes with."""

    words: pa.Array
    matrix: Matrix

    def pair(self, start: int, block: Floats) -> tuple[pa.Array, Floats]:
        """Returns the words of a block that starts at some row, and their vectors."""
        words = self.words[start : start + len(block)]
        return words, np.ascontiguousarray(block[: len(words)], "<f4")


def write_vector_file(
    rows: VectorRows, file: OutputFile, format: str, replace_spaces: str | None = None
) -> None:
    """Writes a word2vec file, as text or binary.

    A name that ends in .gz, .zip or the like is compressed. A failure leaves the old file whole.
    """
    spelling, size = Spelling(format, replace_spaces), rows.matrix.shape[1]
    encode = format_vectors if format == "word2vec-text" else _as_bytes
    with writing_compressed(file) as stream:
        stream.write(f"{len(rows.words)} {size}\n".encode())
        for start, block in blocks_of(rows.matrix):
            for at, lines in blocks_of(
                ArrayBlocks(block[: len(rows.words) - start], max(_LINE_VALUES // size, 1))
            ):
                tokens, vectors = rows.pair(start + at, lines)
                stream.write(_records(spelling.words(tokens), encode(vectors)))
        spelling.check_distinct()


def write_vector_folder(
    rows: VectorRows,
    folder: Folder,
    format: str,
    overwrite: bool,
    estimator: dict[str, Any] | None = None,
    write_parts: PartWriter = write_here,
) -> None:
    """Writes the vectors as Parquet parts, which for MLlib come with its line of metadata.

    `write_parts` is for a matrix in blocks, each of which becomes a part.
    """
    blocks, size = rows.matrix, rows.matrix.shape[1]
    metadata = mllib.metadata_line(len(rows.words), size, estimator) if format == "mllib" else None
    if not isinstance(blocks, BlockMatrix):
        blocks, write_parts = ArrayBlocks(blocks, max(_PART_VALUES // size, 1)), write_here
    export, place = PartsExport(folder, format, overwrite), "data/" if metadata else ""
    files = [export.new_file(place, ".parquet", at) for at in range(len(blocks.edges) - 1)]
    with folder.unmade_on_failure(), export.writing():
        write_parts(folder, files, partial(_part, rows, blocks, bool(metadata)))
        if metadata:
            folder.write(export.new_file("metadata/", ".txt", 0), metadata)


def _part(rows: VectorRows, blocks: BlockMatrix, words_as_text: bool, number: int) -> pa.Table:
    words, vectors = rows.pair(blocks.edges[number], blocks.block(number))
    if words_as_text or not pa.types.is_integer(words.type):
        words = pa.concat_arrays([words]).cast(pa.string())
    return pa.table({"word": words, "vector": as_lists(vectors)})


def _as_bytes(vectors: Floats) -> pa.Array:
    kind = pa.binary(4 * vectors.shape[1])
    return pa.Array.from_buffers(kind, len(vectors), [None, pa.py_buffer(vectors)])


def _records(words: pa.Array, vectors: pa.Array) -> pa.Buffer:
    words, vectors = words.cast(pa.binary()), vectors.cast(pa.binary())
    records = pc.binary_join_element_wise(words, b" ", vectors, b"\n", b"")
    return records.buffers()[2][: pc.sum(pc.binary_length(records)).as_py()]


def open_table(stored: StoredModel, table: str) -> Embedding:
    """Opens one matrix of a stored model with its words, to export it a part at a time.

    The words of `tree_weights` are the inner nodes' labels, or else their numbers.
    """
    if table not in stored.tables or (table == "tree_weights" and stored.words == 1):
        raise InputError(f"{stored.folder.path} has no {_LACKS[table]}")
    if table == DOCUMENTS:
        words = stored.vocabulary("tags").words
    elif table != "tree_weights":
        words = stored.vocabulary().words
    elif "tree_labels" in stored.tables:
        words = pa.array(stored.tree_labels())
    else:
        # The manifest's number of words is trusted only once the words bear it out.
        words = pa.array(np.arange(len(stored.vocabulary()) - 1))
    return Embedding(Vocabulary(words), StoredMatrix(stored, table, stored.folder))


def export(
    model: Embedding,
    path: PathLike,
    format: str,
    overwrite: bool,
    replace_spaces: str | None,
    open_folder: Callable[[PathLike], Folder],
    estimator: dict[str, Any] | None = None,
    write_parts: PartWriter = write_here,
    open_parent: Callable[[str], Folder] = ArrowFolder,
) -> None:
    """Writes a model. `open_folder` opens a folder's path, and `open_parent` a file's folder."""
    if format != OUR_FORMAT:  # whose save does this
        model_folder.check_loadable(model)
    file = partial(OutputFile, path, overwrite, open_parent)
    rows = VectorRows(model.vocabulary.words, model.vectors)
    if format in FILE_FORMATS:
        write_vector_file(rows, file(), format, replace_spaces)
    elif format in FOLDER_FORMATS:
        write_vector_folder(rows, open_folder(path), format, overwrite, estimator, write_parts)
    elif format == fasttext.FORMAT:
        fasttext.write(model, file(), replace_spaces)
    elif format == mapped.FORMAT:
        mapped.save(model, file())
    elif format == projector.FORMAT:
        projector.write(model, open_folder(path), overwrite)
    elif format == OUR_FORMAT:
        folder = open_folder(path)
        check_destination(folder, overwrite)
        model_folder.save(model, folder, estimator, write_parts, overwrite)
    else:
        raise InputError(f"cannot write the format {format!r}; choose {', '.join(EXPORT_FORMATS)}")
