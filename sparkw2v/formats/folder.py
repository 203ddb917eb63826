"""A folder of whole files, on a local disk or in an object store."""

import os
from pathlib import Path
from typing import Protocol

import pyarrow as pa
from pyarrow import fs

from sparkw2v.errors import InputError

Location = str | os.PathLike[str]


class Folder(Protocol):
    """Names are relative, with forward slashes. Failures are raised as OSError."""

    path: str

    def exists(self, name: str = "") -> bool: ...

    def children(self, name: str = "") -> list[str]:
        """Nothing for a folder that is not there. A file raises NotADirectoryError."""

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        """Readers see the old file or the new one, never a part."""

    def remove(self, name: str = "") -> None:
        """A file, or a folder with all that it holds."""


def filesystem_of(path: Location) -> tuple[fs.FileSystem, str]:
    text = os.fspath(path)
    if "://" not in text and not text.startswith("file:"):
        return fs.LocalFileSystem(), str(Path(text).absolute())
    try:
        filesystem, root = fs.FileSystem.from_uri(text)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot open {text} without Spark: {error}") from None
    return filesystem, root


class ArrowFolder:
    def __init__(self, path: Location) -> None:
        self.path = os.fspath(path)
        self._files, self._root = filesystem_of(path)

    def exists(self, name: str = "") -> bool:
        return bool(self._kind(name) != fs.FileType.NotFound)

    def children(self, name: str = "") -> list[str]:
        if self._kind(name) == fs.FileType.File:
            raise NotADirectoryError("it is a file, not a folder")
        listing = self._files.get_file_info(fs.FileSelector(self._at(name), allow_not_found=True))
        return [entry.base_name for entry in listing]

    def read(self, name: str) -> bytes:
        with self._files.open_input_file(self._at(name)) as file:
            data: bytes = file.read()
        return data

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        target = self._at(name)
        self._files.create_dir(target.rpartition("/")[0])
        # An object appears whole when it is closed; a file needs a rename for that.
        is_object = self._files.type_name not in ("local", "hdfs")
        draft = target if is_object else f"{target}.draft"
        with self._files.open_output_stream(draft, compression=None) as file:
            file.write(data)
        if not is_object:
            self._files.move(draft, target)

    def remove(self, name: str = "") -> None:
        kind = self._kind(name)
        if kind == fs.FileType.Directory:
            self._files.delete_dir(self._at(name))
        elif kind == fs.FileType.File:
            self._files.delete_file(self._at(name))

    def _kind(self, name: str) -> fs.FileType:
        return self._files.get_file_info(self._at(name)).type

    def _at(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}" if name else self._root
