"""Reads the folder that MLlib's Word2VecModel saves, and builds the metadata for writing one.

It reads the folders of `pyspark.ml`, from before Spark 2.2 too, those of `pyspark.mllib`, and
metadata that Hadoop compressed. `pyspark.ml` stores no count of words, so a lost part goes unseen.
"""

import json
import struct
import sys
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from sparkw2v.base.settings_schema import Rule
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.checks import (
    require_distinct,
    require_positive,
    short_repr,
    vector_column,
    word_column,
)
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.parts import open_parquet, reading, stack_blocks
from sparkw2v.storage.schemas import Json, parse
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.model_folder import MANIFEST
from sparkw2v.word2vec.settings import MAX_VECTOR_SIZE

_STREAM_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BLOCK_CODECS = {".snappy": "snappy", ".lz4": "lz4_raw"}
_BLOCK_START = struct.Struct(">II")
_MAX_BYTES = 1 << 24

_CLASS = "org.apache.spark.ml.feature.Word2VecModel"
_ESTIMATOR_CLASS = "org.apache.spark.ml.feature.Word2Vec"
_RDD_CLASS = "org.apache.spark.mllib.feature.Word2VecModel"
_INT32 = 2**31 - 1
_BATCH_VALUES = 1 << 20
_PARAMS = {
    **dict.fromkeys(
        ("vectorSize", "numPartitions", "windowSize", "maxSentenceLength"),
        Rule(int, "", least=1, most=_INT32),
    ),
    **dict.fromkeys(("minCount", "maxIter"), Rule(int, "", least=0, most=_INT32)),
    **dict.fromkeys(("inputCol", "outputCol"), Rule(str, "")),
    "stepSize": Rule(float, "", above=0, most=sys.float_info.max),
    "seed": Rule(int, "", least=-(2**63), most=2**63 - 1),
}
"""What MLlib accepts, which is not quite what we do."""


def decompress(name: str, data: bytes) -> bytes:
    """Returns the start of a file's text: at least its first line, if that is under 200 KB."""
    suffix = PurePosixPath(name).suffix
    if not data:
        return data
    if suffix in _STREAM_CODECS:
        with pa.input_stream(pa.py_buffer(data), _STREAM_CODECS[suffix]) as stream:
            return bytes(stream.read(_MAX_BYTES))
    try:
        if suffix == ".deflate":
            return zlib.decompressobj().decompress(data, _MAX_BYTES)
        if suffix in _BLOCK_CODECS:
            if not any(data):  # an empty partition
                return b""
            # Hadoop's own framing: the block's length before and after it was compressed.
            length, packed = _BLOCK_START.unpack_from(data)
            block = data[_BLOCK_START.size :][:packed]
            codec = _BLOCK_CODECS[suffix]
            return bytes(pa.decompress(block, min(length, _MAX_BYTES), codec, asbytes=True))
    except (zlib.error, struct.error) as error:
        raise ValueError(f"it is damaged: {error}") from None
    return data


def holds_mllib_model(folder: Folder) -> bool:
    """Says whether one of Spark's own classes saved the folder.

    `load` refuses all but Word2VecModel.
    """
    return not folder.exists(MANIFEST) and (saved_class(folder) or "").startswith(
        "org.apache.spark."
    )


def saved_class(folder: Folder) -> str | None:
    """Returns the full name of the class whose stage a folder holds, if it holds one."""
    return _read_metadata(folder)[1]["class"] if folder.exists("metadata") else None


def load(folder: Folder) -> tuple[Embedding, dict[str, Any]]:
    """Returns the vectors, and the `uid` and `paramMap` of the model."""
    file, metadata = _read_metadata(folder)
    if metadata["class"] == _ESTIMATOR_CLASS:
        raise InputError(f"{folder.path} holds an estimator and no vectors; use Word2Vec.load")
    if metadata["class"] not in (_CLASS, _RDD_CLASS):
        raise InputError(
            f"{folder.path} holds a {short_repr(metadata['class'])}, not a Word2VecModel; of a "
            "pipeline, open the model's own folder under stages/"
        )
    with reading(folder, file):
        size, estimator = _parse_metadata(metadata)
    listed = []

    def vectors() -> Iterator[Floats]:
        for part in _parts(folder, "data"):
            with reading(folder, part):
                source = open_parquet(folder, part)
                tables: Iterable[pa.Table]
                if "wordIndex" in source.schema_arrow.names:
                    tables = _by_word(source.read(use_threads=False), size)
                else:
                    batches = source.iter_batches(_BATCH_VALUES // size, use_threads=False)
                    tables = map(pa.table, batches)
                for table in tables:
                    listed.append(word_column(table))
                    yield vector_column(table, size)

    with reading(folder, "data"):
        matrix = stack_blocks(vectors())
        if not len(matrix):
            raise ValueError("it holds no words")
        if (promised := metadata.get("numWords", len(matrix))) != len(matrix):
            raise ValueError(
                f"it holds {len(matrix)} words, but {file} says {short_repr(promised)}"
            )
        return Embedding(Vocabulary(require_distinct(pa.concat_arrays(listed))), matrix), estimator


def load_estimator(folder: Folder) -> dict[str, Any]:
    """Returns the `uid` and `paramMap` of MLlib's saved Word2Vec."""
    file, metadata = _read_metadata(folder)
    if metadata["class"] in (_CLASS, _RDD_CLASS):
        raise InputError(f"{folder.path} holds a trained model; use Word2VecModel.load")
    if metadata["class"] != _ESTIMATOR_CLASS:
        raise InputError(
            f"{folder.path} holds a {short_repr(metadata['class'])}, not a Word2Vec; of a "
            "pipeline, open the stage's own folder under stages/"
        )
    with reading(folder, file):
        return _parse_metadata(metadata)[1]


def metadata_line(words: int, size: int, estimator: dict[str, Any] | None) -> bytes:
    """Returns MLlib's metadata for a model, with only the params that stock Spark accepts.

    It refuses one that it does not know, or a value outside its range.
    """
    if words * size >= _INT32:
        raise InputError(
            f"MLlib cannot load {words:,} words of {size:,} dimensions, as it holds fewer than "
            "2^31 values; export as parquet"
        )
    estimator = estimator or {}
    params = {
        name: _PARAMS[name].kind(value)
        for name, value in estimator.get("paramMap", {}).items()
        if name in _PARAMS and _PARAMS[name].accepts(value)
    }
    metadata = {
        "class": _CLASS,
        "timestamp": round(time.time() * 1000),
        "sparkVersion": "3.5.0",  # Spark picks the layout by it
        "uid": estimator.get("uid") or _new_uid(),
        "paramMap": {**params, "vectorSize": size},
        "defaultParamMap": {},
        "numWords": words,  # Spark ignores it, and `load` notices a lost part by it
    }
    return json.dumps(metadata).encode() + b"\n"


def _read_metadata(folder: Folder) -> tuple[str, dict[str, Any]]:
    with reading(folder, "metadata"):
        for file in _parts(folder, "metadata"):
            with reading(folder, file):
                if text := decompress(file, folder.read(file)).strip():
                    metadata = parse(json.loads(text.splitlines()[0]), Json, "its content")
                    parse(metadata["class"], str, "class")
                    return file, metadata
        raise ValueError("it is missing or empty")


def _parse_metadata(metadata: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """Returns the vectors' size, and the estimator's `uid` and `paramMap`."""
    if metadata["class"] == _RDD_CLASS:
        if metadata["version"] != "1.0":
            raise ValueError(
                f"its version is {short_repr(metadata['version'])}, and only 1.0 is known"
            )
        uid, given, defaults = _new_uid(), {"vectorSize": metadata["vectorSize"]}, {}
    else:
        uid = parse(metadata["uid"], str, "uid")
        given = parse(metadata["paramMap"], Json, "paramMap")
        defaults = parse(metadata.get("defaultParamMap", {}), Json, "defaultParamMap")
    params = {name: value for name, value in given.items() if name in _PARAMS}
    for name, value in params.items():
        if not _PARAMS[name].accepts(value):
            raise ValueError(f"{name} must be {_PARAMS[name].expectation}, not {short_repr(value)}")
    size = parse({"vectorSize": 100, **defaults, **params}["vectorSize"], int, "vectorSize")
    require_positive(size, MAX_VECTOR_SIZE, "vectorSize")
    return size, {"uid": uid, "paramMap": params}


def _by_word(table: pa.Table, size: int) -> Iterator[pa.Table]:
    """Unfolds the layout before Spark 2.2: one row, with a map of words and all their values."""
    if not pa.types.is_map(table["wordIndex"].type) or len(table) > 1:
        raise ValueError("it has a wordIndex, but not as Spark before 2.2 wrote one")
    if len(table):
        index, values = (table[name][0].values for name in ("wordIndex", "wordVectors"))
        words, rows = index.flatten()
        if not np.array_equal(np.sort(rows), np.arange(len(values) / size)):
            raise ValueError(f"its wordIndex does not number its vectors of {size} dimensions")
        vectors = pa.ListArray.from_arrays(np.arange(len(words) + 1) * size, values)
        yield pa.table({"word": words, "vector": vectors.take(rows)})


def _parts(folder: Folder, name: str) -> list[str]:
    """Lists the files that Spark would read."""
    return [f"{name}/{child}" for child in sorted(folder.children(name)) if child[0] not in "._"]


def _new_uid() -> str:
    return f"Word2Vec_{uuid.uuid4().hex[:12]}"
