"""The model folder. docs/formats.md describes it."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.errors import InputError
from sparkw2v.formats.folder import Folder
from sparkw2v.formats.parts import new_generation, read_manifest, read_matrix, read_tables, reading
from sparkw2v.native.matrices import Floats
from sparkw2v.native.tables import NO_PARENT, is_tree
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.word2vec.model import Embedding

MANIFEST = "manifest.json"
_FORMAT, _VERSION = "sparkw2v word2vec model", 1


def check_destination(folder: Folder, overwrite: bool, how_to_overwrite: str) -> None:
    """Refuses now what a save would refuse after hours of training."""
    try:
        existed = folder.exists()
        if folder.children() and not overwrite:
            raise InputError(f"{folder.path} already exists; {how_to_overwrite} to replace it")
        folder.write(".writable", b"")
        folder.remove(".writable" if existed else "")
    except OSError as error:
        raise InputError(f"cannot write to {folder.path}: {error}") from None


def save(model: Embedding, folder: Folder, estimator: dict[str, Any] | None = None) -> None:
    """Replaces any model in the folder. `estimator` is kept for `Word2VecModel.load`."""
    vocabulary, (words, size) = model.vocabulary, model.vectors.shape
    tables: dict[str, Any] = {}
    manifest = {
        "format": _FORMAT,
        "version": _VERSION,
        "words": words,
        "vectorSize": size,
        "params": model.params,
        "estimator": estimator,
        "tables": tables,
        "training": model.training,
    }

    def word_columns(rows: slice) -> dict[str, Any]:
        counts = {} if vocabulary.counts is None else {"count": vocabulary.counts[rows]}
        return {"word": vocabulary.words[rows], **counts}

    with new_generation(folder, "parts", MANIFEST, manifest) as parts:
        word_bytes = 16 + vocabulary.words.nbytes // words
        tables["words"] = parts.write_table("words", words, word_bytes, word_columns)
        for name in ("vectors", "tree_weights", "negative_weights"):
            if (matrix := getattr(model, name)) is not None:
                tables[name] = parts.write_matrix(name, matrix)
        if (tree := model.tree) is not None:
            tables["tree"] = parts.write_table(
                "tree", len(tree), 16, lambda rows: _tree_columns(tree[rows])
            )


def load(folder: Folder, vectors_only: bool = False) -> tuple[Embedding, dict[str, Any] | None]:
    """The model, and the `estimator` that was saved with it."""
    if not folder.exists(MANIFEST):
        cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder.path} is not a sparkw2v model: {cause}")
    manifest = read_manifest(folder, MANIFEST, _FORMAT, _VERSION)
    with reading(folder, MANIFEST):
        tables, words = manifest["tables"], manifest["words"]
        wanted = set() if vectors_only else tables.keys()

        def whole(name: str, rows: int) -> pa.Table:
            return pa.concat_tables([t for *_, t in read_tables(folder, tables[name], rows)])

        def matrix(name: str) -> Floats:
            empty = np.empty((words, manifest["vectorSize"]), np.float32)
            return read_matrix(folder, tables[name], empty)

        listed = whole("words", words)
        counts = listed["count"].to_numpy() if "count" in listed.column_names else None
        model = Embedding(
            Vocabulary(listed["word"].combine_chunks(), counts),
            matrix("vectors"),
            _tree_links(whole("tree", 2 * words - 1)) if "tree" in wanted else None,
            matrix("tree_weights") if "tree_weights" in wanted else None,
            matrix("negative_weights") if "negative_weights" in wanted else None,
            manifest["params"],
            manifest["training"],
        )
        return model, manifest["estimator"]


def _tree_columns(links: NDArray[np.uint32]) -> dict[str, Any]:
    root = links == NO_PARENT
    return {
        "parent": pa.array((links >> 1).astype(np.int64), mask=root),
        "turn": pa.array((links & 1).astype(np.int8), mask=root),
    }


def _tree_links(table: pa.Table) -> NDArray[np.uint32]:
    parent, turn = (table[name].fill_null(-1).to_numpy() for name in ("parent", "turn"))
    links: NDArray[np.uint32] = np.where(parent < 0, NO_PARENT, parent << 1 | turn).astype(
        np.uint32
    )
    if not is_tree(links):
        raise ValueError("its tree's links do not form a tree")
    return links
