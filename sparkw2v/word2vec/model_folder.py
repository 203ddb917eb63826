"""Saves and loads a word2vec model's folder. docs/formats.md describes it."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.base.machine import machine_bytes, usable_cores
from sparkw2v.corpus.phrases.phrasing import write_phrases
from sparkw2v.corpus.vocabulary import RowNumbers, Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import DOCUMENTS, FEATURES, INPUTS, NEGATIVES, SUBWORDS, TREE, Floats
from sparkw2v.native.tables import NO_PARENT
from sparkw2v.storage.checks import require_positive, short_repr
from sparkw2v.storage.folder import Folder, Scratch
from sparkw2v.storage.manifests import new_generation
from sparkw2v.storage.parts import Generation, Matrix, Parts, PartWriter, stack_blocks, write_here
from sparkw2v.storage.schemas import parse_params
from sparkw2v.word2vec import stored_model
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.features import Features
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.score import SMOOTHED, LearntScore
from sparkw2v.word2vec.recommending.transitions import FOLLOWER_BYTES, TRANSITIONS, Transitions
from sparkw2v.word2vec.settings import DOCUMENT_DECLARED, MAX_VECTOR_SIZE
from sparkw2v.word2vec.stored_model import (
    FORMAT,
    VERSION,
    StoredMatrix,
    StoredModel,
    parse_estimator,
    parse_training,
    read_stored,
)
from sparkw2v.word2vec.subwords import Subwords

MANIFEST = stored_model.MANIFEST

_OUTPUTS = TREE, NEGATIVES, SMOOTHED
_MATRICES = INPUTS, *_OUTPUTS, SUBWORDS, FEATURES, DOCUMENTS


def save(
    model: Embedding,
    folder: Folder,
    estimator: dict[str, Any] | None = None,
    write_parts: PartWriter = write_here,
    overwrite: bool = True,
) -> None:
    """Saves a model. `estimator` is kept for `Word2VecModel.load`."""
    check_loadable(model, estimator)
    words = model.word_part
    entries, counts = _further_entries(model), words.vocabulary.counts
    tables: dict[str, Parts] = {}
    manifest = {
        "format": FORMAT,
        # Earlier releases go on reading any model that has nothing new.
        "version": 2 if entries or (counts is not None and not counts.all()) else 1,
        "words": len(words.vocabulary),
        "vectorSize": model.vectors.shape[1],
        **entries,
        "params": model.params,
        "estimator": estimator,
        "tables": tables,
        "training": model.training,
        "curve": model.curve,
        **({"facts": model.bare_facts} if model.bare_facts else {}),
    }
    with (
        folder.unmade_on_failure(),
        new_generation(folder, "parts", MANIFEST, manifest, overwrite) as parts,
    ):
        kept = (m.weights_id for m in _matrices(model).values() if isinstance(m, StoredMatrix))
        manifest["weightsId"] = next(kept, parts.name)
        for name, vocabulary in _vocabularies(model).items():
            counted = {} if vocabulary.counts is None else {"count": vocabulary.counts}
            tables[name] = parts.write_table(name, word=vocabulary.words, **counted)
        for name, matrix in _matrices(model).items():
            tables[name] = parts.write_matrix(name, matrix, write_parts)
        if (tree := words.tree) is not None:
            tables["tree"] = parts.write_rows(
                "tree", len(tree), 16, lambda rows: _tree_columns(tree[rows])
            )
        if (labels := words.tree_labels) is not None:
            tables["tree_labels"] = parts.write_table("tree_labels", label=labels)
        if words.features and words.features.of_words:
            tables["word_features"] = _write_word_features(parts, words.features.of_words)
        if model.score:
            manifest["score"] = model.score.blend.to_json()
            tables[TRANSITIONS] = _write_transitions(parts, model.score.transitions)
        if model.phrases:
            manifest |= {"version": VERSION, "phrases": write_phrases(model.phrases, parts)}


def check_loadable(model: Embedding, estimator: dict[str, Any] | None = None) -> None:
    """Refuses to store what could not be loaded again, since it may replace a model that could.

    A matrix that stays in storage cannot have been changed.
    """
    names, words = _vocabularies(model), model.word_part.vocabulary
    for table, matrix in _matrices(model).items():
        if isinstance(matrix, np.ndarray) and not np.isfinite([matrix.min(), matrix.max()]).all():
            rows = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
            keys = {INPUTS: words, NEGATIVES: words, DOCUMENTS: model.vocabulary}.get(table)
            first = short_repr(keys.words_at(rows[:1])[0].as_py()) if keys else f"row {rows[0]:,}"
            raise InputError(
                f"nothing was written, as {len(rows):,} of the {table.replace('_', ' ')} hold a "
                f"NaN or an infinity, first that of {first}; dividing zeros by their length does "
                "that, and numpy.nan_to_num mends it"
            )
    try:
        require_positive(model.vectors.shape[1], MAX_VECTOR_SIZE, "vectorSize")
        parse_params(model.params, DOCUMENT_DECLARED)
        parse_training(model.training)
        parse_estimator(estimator)
        if any(each.counts is not None and each.counts.min() < 0 for each in names.values()):
            raise ValueError("a count is below 0")
    except ValueError as error:
        raise InputError(f"nothing was written, as it could not be loaded again: {error}") from None


def load(
    folder: Folder,
    vectors_only: bool = False,
    for_tasks: Callable[[], Folder] | None = None,
    outputs: bool | None = True,
    room: int | None = None,
) -> tuple[Embedding, dict[str, Any] | None]:
    """Returns the model, and the `estimator` that was saved with it.

    A model that its fit left in storage stays there again if `for_tasks` can give the folder as
    tasks open it, or if it would crowd this machine's memory. Without `outputs`, the output weights
    of any model stay there; with None, only if they would crowd it. So does any model that would
    take over half of `room`, which is the bytes that this process has.
    """
    return read_stored(folder, partial(_load, vectors_only, for_tasks, outputs, room=room))


def load_first(folder: Folder, limit: int, vectors_only: bool = False) -> Embedding:
    """Loads only the first words, or documents. A tree is of all the words, and is left out."""
    return read_stored(folder, partial(_load_first, limit, vectors_only))


def _further_entries(model: Embedding) -> dict[str, Any]:
    words, entries = model.word_part, dict[str, Any]()
    if subwords := words.subwords:
        entries |= {"ngrams": subwords.ngrams.to_params(), "usedBuckets": len(subwords.buckets)}
    if words.features:
        entries["features"] = len(words.features.names)
    return entries | ({"documents": len(model.vocabulary)} if model.is_doc2vec else {})


def _vocabularies(model: Embedding) -> dict[str, Vocabulary]:
    words = model.word_part
    found = {"words": words.vocabulary}
    found |= {"buckets": words.subwords.buckets} if words.subwords else {}
    found |= {"features": words.features.names} if words.features else {}
    has_tags = model.word_model and not isinstance(model.vocabulary, RowNumbers)
    return found | ({"tags": model.vocabulary} if has_tags else {})


def _matrices(model: Embedding) -> dict[str, Matrix]:
    words = model.word_part
    found = {name: getattr(words, name) for name in (INPUTS, TREE, NEGATIVES)}
    found[SUBWORDS] = words.subwords and words.subwords.vectors
    found[FEATURES] = words.features and words.features.vectors
    found[SMOOTHED] = model.score and model.score.smoothed_vectors
    found[DOCUMENTS] = model.word_model and model.vectors
    return {name: matrix for name, matrix in found.items() if matrix is not None}


def _write_word_features(parts: Generation, bags: Bags) -> Parts:
    lists = pa.LargeListArray.from_arrays(bags.bounds, bags.rows)

    def columns(rows: slice) -> dict[str, Any]:
        return {"features": pa.concat_arrays([lists[rows]]).cast(pa.list_(pa.int32()))}

    return parts.write_rows("word_features", len(lists), lists.nbytes // len(lists), columns)


def _write_transitions(parts: Generation, transitions: Transitions) -> Parts:
    row_bytes = FOLLOWER_BYTES * (int(np.diff(transitions.bounds).max()) + 4)
    return parts.write_rows(TRANSITIONS, len(transitions.sessions), row_bytes, transitions.columns)


def _tree_columns(links: NDArray[np.uint32]) -> dict[str, Any]:
    root = links == NO_PARENT
    return {
        "parent": pa.array((links >> 1).astype(np.int64), mask=root),
        "turn": pa.array((links & 1).astype(np.int8), mask=root),
    }


def _load(
    vectors_only: bool,
    for_tasks: Callable[[], Folder] | None,
    outputs: bool | None,
    stored: StoredModel,
    room: int | None = None,
) -> tuple[Embedding, dict[str, Any] | None]:
    longest = max(stored.rows.get(name, 0) for name in (INPUTS, SUBWORDS, DOCUMENTS))
    crowds = 4 * longest * stored.size > machine_bytes() // 4
    by_owners = stored.training.get("resolved", {}).get("inStorage")
    stays = (by_owners or stored.params.get("execution") == "sharded") and (for_tasks or crowds)
    size = 4 * stored.size * sum(stored.rows[name] for name in stored.tables.keys() & _MATRICES)
    stays = stays or (room is not None and size > room // 2)
    source = for_tasks() if stays and for_tasks else stored.folder
    has_documents = DOCUMENTS in stored.tables  # inferring them takes the output rows
    if not (outputs or vectors_only or has_documents) and (lacking := _lacking_part(stored)):
        warnings.warn(f"only the input vectors are loaded, as {lacking} is gone", stacklevel=2)
        vectors_only = True
    wanted = set() if vectors_only and not has_documents else stored.tables.keys()
    if outputs is None:
        outputs = size <= machine_bytes() // 2

    def read(name: str) -> Matrix:
        if stays or (name in _OUTPUTS and not (outputs or has_documents)):
            return StoredMatrix(stored, name, source)
        return stack_blocks(stored.blocks(name))

    # Arrow decodes without the GIL, so further matrices add little to the wait.
    names = [n for n in _MATRICES if n in (wanted if n in _OUTPUTS else stored.tables)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        reading = pool.map(read, names)
        vocabulary, tree = stored.vocabulary(), stored.tree() if "tree" in wanted else None
        matrices = dict(zip(names, reading, strict=True))
    model = Embedding(
        vocabulary,
        matrices[INPUTS],
        tree,
        matrices.get(TREE),
        matrices.get(NEGATIVES),
        stored.params,
        stored.training,
        stored.tree_labels() if "tree_labels" in wanted else None,
        curve=stored.curve,
        bare_facts=stored.facts,
        phrases=stored.phrases(),
        # A lazy DataFrame may need the way to the folder for longer than the model lives.
        scratch=Scratch(lambda: source) if source is not stored.folder else None,
    )
    model = _with_shared_rows(model, stored, matrices.__getitem__)
    if stored.blend and TRANSITIONS in wanted:
        score = LearntScore(stored.blend, stored.transitions(), matrices.get(SMOOTHED))
        model = replace(model, score=score)
    if has_documents:
        # A fitted model's Param may have been changed before it was saved.
        changed = stored.estimator["paramMap"] if stored.estimator else {}
        if "inferenceIter" in changed:
            model = replace(
                model, params=model.params | {"inferenceIter": changed["inferenceIter"]}
            )
        model = model.with_documents(stored.vocabulary("tags"), matrices[DOCUMENTS])
    return model, stored.estimator


def _lacking_part(stored: StoredModel) -> str | None:
    """Names a missing part of what serving can do without, as in a copy that was made for it."""
    files = (
        stored.tables[name][0]["file"]
        for name in (*_OUTPUTS, "tree", TRANSITIONS)
        if name in stored.tables
    )
    return next((f"{stored.folder.path}/{f}" for f in files if not stored.folder.exists(f)), None)


def _load_first(limit: int, vectors_only: bool, stored: StoredModel) -> Embedding:
    def first_rows(table: str) -> Iterator[Floats]:
        wanted = limit
        for block in stored.blocks(table):
            yield block[:wanted]
            if (wanted := wanted - len(block)) <= 0:
                break

    names, table = ("tags", DOCUMENTS) if DOCUMENTS in stored.tables else ("words", INPUTS)
    if limit >= stored.rows[table]:
        return _load(vectors_only, None, None, stored)[0]
    whole, vectors = stored.vocabulary(names), stack_blocks(first_rows(table))
    counts = None if whole.counts is None else whole.counts[:limit]
    vocabulary = Vocabulary(whole.words_at(np.arange(len(vectors))), counts)
    model = Embedding(vocabulary, vectors, params=stored.params, phrases=stored.phrases())
    if table == DOCUMENTS:
        return model
    model = replace(model, training=stored.training, bare_facts=stored.facts)
    if NEGATIVES in stored.tables and not vectors_only:
        model = replace(model, negative_weights=stack_blocks(first_rows(NEGATIVES)))
    if stored.blend and not vectors_only:
        smoothed = stack_blocks(first_rows(SMOOTHED)) if SMOOTHED in stored.tables else None
        transitions = stored.transitions().of_first(limit)
        model = replace(model, score=LearntScore(stored.blend, transitions, smoothed))
    return _with_shared_rows(model, stored, lambda name: stack_blocks(stored.blocks(name)))


def _with_shared_rows(
    model: Embedding, stored: StoredModel, matrix: Callable[[str], Matrix]
) -> Embedding:
    if stored.ngrams:
        subwords = Subwords(stored.ngrams, stored.vocabulary("buckets"), matrix(SUBWORDS))
        model = replace(model, subwords=subwords)
    if FEATURES in stored.tables:
        of_words = None
        if "word_features" in stored.tables:
            of_words = stored.word_features().chosen(np.arange(len(model.vocabulary)))
        features = Features(stored.vocabulary("features"), matrix(FEATURES), of_words)
        model = replace(model, features=features)
    return model
