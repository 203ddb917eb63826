"""Saves and memory-maps a model as one Arrow file. docs/formats.md describes it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.corpus.phrases.phrasing import as_stored, from_stored
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.checks import as_numpy, integer_column, require_distinct, word_column
from sparkw2v.storage.destinations import OutputFile
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.storage.location import PathLike, resolve
from sparkw2v.storage.parts import reading
from sparkw2v.storage.schemas import parse_params
from sparkw2v.word2vec.features import Features
from sparkw2v.word2vec.model import FACTS, Embedding
from sparkw2v.word2vec.recommending.score import Blend, LearntScore
from sparkw2v.word2vec.recommending.transitions import Transitions
from sparkw2v.word2vec.search.neighbours import inverse_lengths
from sparkw2v.word2vec.settings import DOCUMENT_DECLARED
from sparkw2v.word2vec.stored_model import parse_ngrams
from sparkw2v.word2vec.subwords import Subwords

FORMAT = "mapped"
_KEY, _VERSION = b"sparkw2v.mapped.version", 2
_NGRAMS_KEY, _PHRASES_KEY = b"sparkw2v.ngrams", b"sparkw2v.phrases"
_PARAMS_KEY, _SCORE_KEY = b"sparkw2v.params", b"sparkw2v.score"
_FACT_KEYS = {name: f"sparkw2v.{name}".encode() for name in FACTS}


def save(model: Embedding, file: OutputFile) -> None:
    """Writes the file by a rename, so that a process that has the old one mapped keeps it."""
    vectors, vocabulary = model.vectors[:], model.vocabulary
    columns = {"word": vocabulary.words, "scale": inverse_lengths(vectors)}
    if vocabulary.counts is not None:
        columns["count"] = vocabulary.counts
    smoothed = model.score.smoothed_vectors if model.score else None
    matrices = {"vector": vectors, "output": model.negative_weights, "smoothed": smoothed}
    for name, matrix in matrices.items():
        if matrix is not None:
            columns[name] = pa.FixedSizeListArray.from_arrays(matrix[:].ravel(), matrix.shape[1])
    # The tags of documents were never folded, and come here without their words.
    facts = model.repeats if model.is_doc2vec else model.facts
    metadata = {_FACT_KEYS[name]: str(value) for name, value in facts.items()}
    metadata[_PARAMS_KEY] = json.dumps(model.params)
    if model.score:
        columns |= model.score.transitions.columns()
        metadata[_SCORE_KEY] = json.dumps(model.score.blend.to_json())
    if subwords := model.subwords:
        columns |= _shared_columns("buckets", subwords.buckets, subwords.vectors[:], len(vectors))
        metadata[_NGRAMS_KEY] = json.dumps(subwords.ngrams.to_params())
    if features := model.features:
        columns |= _shared_columns("features", features.names, features.vectors[:], len(vectors))
    if model.phrases:
        entry, phrases = as_stored(model.phrases)
        listed = pa.StructArray.from_arrays(
            [column.combine_chunks() for column in phrases.columns], phrases.column_names
        )
        columns["phrases"] = _in_first_row(listed, len(vectors))
        metadata[_PHRASES_KEY] = json.dumps(entry)
    version = _VERSION if model.phrases else 1  # an earlier reader would not join them
    batch = pa.record_batch(columns, metadata={_KEY: str(version), **metadata})
    options = pa.ipc.IpcWriteOptions(allow_64bit=True)  # or a column holds under 2^31 values
    with (
        file.drafting() as draft,
        pa.OSFile(str(draft), "wb") as sink,  # a writer that has failed does not close its file
        pa.ipc.new_file(sink, batch.schema, options=options) as writer,
    ):
        writer.write_batch(batch)


def load(path: PathLike) -> tuple[Embedding, Floats]:
    """Maps the file, and returns the model and its `inverse_lengths`.

    Only the words are read now.
    """
    file = _local(path)
    with reading(ArrowFolder(file.parent), file.name):
        reader = pa.ipc.open_file(pa.memory_map(str(file)))
        metadata = reader.schema.metadata or {}
        version = metadata.get(_KEY)
        if version is None or reader.num_record_batches != 1:
            raise ValueError(f"it was not exported in the format {FORMAT!r}")
        if int(version) > _VERSION:
            raise ValueError(f"it has format version {int(version)}; upgrade sparkw2v")
        table = pa.Table.from_batches([reader.get_batch(0)])
        table.validate(full=True)
        words, names = require_distinct(word_column(table)), table.column_names
        counts = as_numpy(integer_column(table, "count")) if "count" in names else None
        vectors = _matrix(table["vector"].chunk(0))
        outputs, smoothed = (
            _matrix(table[name].chunk(0)) if name in names else None
            for name in ("output", "smoothed")
        )
        scales = as_numpy(table["scale"].chunk(0))
        shapes = {each.shape for each in (vectors, outputs, smoothed) if each is not None}
        if scales.dtype != np.float32 or len(shapes) > 1:
            raise ValueError("its columns do not belong together")
        facts = {name: int(metadata.get(key, 0)) for name, key in _FACT_KEYS.items()}
        params = parse_params(json.loads(metadata.get(_PARAMS_KEY, "{}")), DOCUMENT_DECLARED)
        vocabulary, size = Vocabulary(words, counts), vectors.shape[1]
        model = Embedding(
            vocabulary, vectors, negative_weights=outputs, params=params, bare_facts=facts
        )
        if _SCORE_KEY in metadata:
            blend = Blend.from_json(json.loads(metadata[_SCORE_KEY]))
            score = LearntScore(blend, Transitions.from_columns(table), smoothed)
            model = replace(model, score=score)
        if "buckets" in names:
            ngrams = parse_ngrams(json.loads(metadata[_NGRAMS_KEY]))
            model = replace(model, subwords=Subwords(ngrams, *_shared_rows(table, "buckets", size)))
        if "features" in names:
            model = replace(model, features=Features(*_shared_rows(table, "features", size)))
        if "phrases" in names:
            phrases = pa.Table.from_struct_array(pc.list_flatten(table["phrases"].chunk(0)))
            model = replace(model, phrases=from_stored(json.loads(metadata[_PHRASES_KEY]), phrases))
    return model, scales


def _shared_columns(name: str, keys: Vocabulary, matrix: Floats, words: int) -> dict[str, pa.Array]:
    return {
        name: _in_first_row(keys.words, words),
        f"{name}_vectors": _in_first_row(matrix.ravel(), words),
    }


def _in_first_row(values: pa.Array | Floats, words: int) -> pa.Array:
    """Packs values of any number into a column of lists, of which only the first is filled."""
    return pa.LargeListArray.from_arrays(np.append(0, np.full(words, len(values))), values)


def _shared_rows(table: pa.Table, name: str, size: int) -> tuple[Vocabulary, Floats]:
    listed, values = (pc.list_flatten(table[n].chunk(0)) for n in (name, f"{name}_vectors"))
    keys = Vocabulary(word_column(pa.table({"word": listed})))
    if values.type != pa.float32() or not len(keys) or keys.is_text != (name == "features"):
        raise ValueError(f"its {name} are missing, or of the wrong type")
    return keys, as_numpy(values).reshape(len(keys), size)


def _matrix(column: pa.Array) -> Floats:
    if not pa.types.is_fixed_size_list(column.type) or column.type.value_type != pa.float32():
        raise ValueError(f"its vectors are of type {column.type}")
    matrix: Floats = as_numpy(column.flatten()).reshape(len(column), column.type.list_size)
    return matrix


def _local(path: PathLike) -> Path:
    if not (location := resolve(path)).is_local:
        raise InputError(f"only a local file can be mapped, not {location.text}; download it")
    return Path(location.arrow_uri)
