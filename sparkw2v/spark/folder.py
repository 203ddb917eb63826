"""Folders at any path that Spark can reach, with Spark's own credentials."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import ArrowFolder, Folder, Location
from sparkw2v.spark.task_folder import TaskFolder, for_pyarrow, qualified_by_server
from sparkw2v.spark.versions import is_connect

_RENAMING_SCHEMES = ("file", "hdfs", "viewfs", "webhdfs")


def open_folder(spark: SparkSession, path: Location) -> Folder:
    if is_connect(spark):
        return TaskFolder(spark, os.fspath(path))
    folder = HadoopFolder(spark, os.fspath(path))
    return ArrowFolder(folder.local_path) if folder.local_path else folder


def qualified(spark: SparkSession, path: Location) -> str:
    """What a path of Spark's is to pyarrow in a task."""
    text = os.fspath(path)
    if is_connect(spark):
        return for_pyarrow(qualified_by_server(spark, text))
    return for_pyarrow(HadoopFolder(spark, text).uri)


class HadoopFolder:
    """See `Folder`. Bytes pass through a local file, as Py4J would send them as base64."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self.path, context = path, spark.sparkContext
        jvm: Any = context._jvm
        self._gateway: Any = context._gateway
        self._hadoop = jvm.org.apache.hadoop.fs
        self._conf = context._jsc.hadoopConfiguration()
        try:
            with _as_os_errors():
                root = self._hadoop.Path(path)
                self._files = root.getFileSystem(self._conf)
                self._root = self._files.makeQualified(root)
        except OSError as error:
            raise InputError(f"cannot open {path}: {error}") from None
        self.uri: str = self._root.toString()
        uri = self._root.toUri()
        self._scheme = uri.getScheme()
        self.local_path: str | None = uri.getPath() if self._scheme == "file" else None

    def exists(self, name: str = "") -> bool:
        with _as_os_errors():
            return bool(self._files.exists(self._at(name)))

    def children(self, name: str = "") -> list[str]:
        if not self.exists(name):
            return []
        with _as_os_errors():
            if self._files.getFileStatus(self._at(name)).isFile():
                raise NotADirectoryError("it is a file, not a folder")
            return [entry.getPath().getName() for entry in self._files.listStatus(self._at(name))]

    def read(self, name: str) -> bytes:
        with self._staging() as (staged, staged_path), _as_os_errors():
            self._files.copyToLocalFile(False, self._at(name), staged_path, True)
            return staged.read_bytes()

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        target = self._at(name)
        draft = self._at(f"{name}.draft") if self._scheme in _RENAMING_SCHEMES else target
        with self._staging() as (staged, staged_path), _as_os_errors():
            staged.write_bytes(data)
            self._files.copyFromLocalFile(False, True, staged_path, draft)
            if draft is not target:  # only FileContext renames onto an existing file
                rename = self._hadoop.Options.Rename
                options = self._gateway.new_array(rename, 1)
                options[0] = rename.OVERWRITE
                files = self._hadoop.FileContext.getFileContext(self._root.toUri(), self._conf)
                files.rename(draft, target, options)

    def remove(self, name: str = "") -> None:
        with _as_os_errors():
            self._files.delete(self._at(name), True)

    def _at(self, name: str) -> Any:
        return self._hadoop.Path(self._root, name) if name else self._root

    @contextmanager
    def _staging(self) -> Iterator[tuple[Path, Any]]:
        with tempfile.TemporaryDirectory() as scratch:
            staged = Path(scratch, "staged")
            yield staged, self._hadoop.Path(f"file://{staged}")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from py4j.protocol import Py4JJavaError  # a Connect client may lack it

    try:
        yield
    except Py4JJavaError as error:
        raise OSError(error.java_exception.toString()) from None
