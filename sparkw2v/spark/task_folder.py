"""A folder on the server's side of Spark Connect.

Spark has no call that writes a file under a given name, so each operation is a small task that
reaches the folder with pyarrow.
"""

import json
import re
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import ArrowFolder
from sparkw2v.spark.versions import collect_arrow


def qualified_by_server(spark: SparkSession, path: str) -> str:
    """With the server's working directory and default file system. Its complaint about a missing
    file is the one place where it tells them."""
    missing = uuid.uuid4().hex
    try:
        spark.read.text(f"{path}/{missing}").inputFiles()
    except AnalysisException as error:
        if found := re.search(f"does not exist: (.*)/{missing}", str(error)):
            return found[1]
    raise InputError(f"the Spark Connect server cannot open {path}")


def for_pyarrow(uri: str) -> str:
    """Hadoop's way of writing a path, as pyarrow wants it."""
    if uri.startswith("file:"):
        return "/" + uri.removeprefix("file:").lstrip("/")
    return quote(re.sub("^s3[an]:", "s3:", uri), safe=":/@")


class TaskFolder:
    """See `Folder`."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self.path, self._spark = path, spark
        self._root = for_pyarrow(qualified_by_server(spark, path))

    def exists(self, name: str = "") -> bool:
        return bool(json.loads(self._run("exists", name)))

    def children(self, name: str = "") -> list[str]:
        return list(json.loads(self._run("children", name)))

    def read(self, name: str) -> bytes:
        return self._run("read", name)

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        self._run("write", name, bytes(data))

    def remove(self, name: str = "") -> None:
        self._run("remove", name)

    def _run(self, *call: Any) -> bytes:
        task = partial(_operate, self._root, call)
        replies = self._spark.range(0, 1, 1, 1).mapInArrow(task, "result binary, failure string")
        (reply,) = collect_arrow(replies).to_pylist()
        if reply["failure"]:
            raise OSError(reply["failure"])
        return bytes(reply["result"])


def _operate(
    root: str, call: tuple[Any, ...], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for _ in batches:
        result, failure = b"", ""
        try:
            answer = getattr(ArrowFolder(root), call[0])(*call[1:])
            result = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        except (OSError, InputError) as error:
            failure = str(error)
        yield pa.record_batch({"result": [result], "failure": [failure]})
