"""Checks the manifest of a word2vec model's folder, and reads its tables one by one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NotRequired, TypedDict, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.phrases.phrasing import VERSIONS_WITH_PHRASES, Phrasing, read_phrases
from sparkw2v.corpus.vocabulary import RowNumbers, Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import DOCUMENTS, FEATURES, INPUTS, NEGATIVES, SUBWORDS, TREE, Floats
from sparkw2v.native.tables import MAX_WORDS, NO_PARENT, is_tree
from sparkw2v.redaction import params_without_secrets
from sparkw2v.storage.checks import (
    as_numpy,
    integer_column,
    require_distinct,
    require_positive,
    short_repr,
    vector_column,
    word_column,
)
from sparkw2v.storage.file_types import why_absent
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import MODEL_MANIFEST, read_manifest, read_one_generation
from sparkw2v.storage.parts import Parts, PartsMatrix, check_parts, read_parts, reading
from sparkw2v.storage.schemas import Json, parse, parse_params
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.recommending.score import SMOOTHED, Blend
from sparkw2v.word2vec.recommending.transitions import TRANSITIONS, Transitions
from sparkw2v.word2vec.settings import DOCUMENT_DECLARED as DECLARED
from sparkw2v.word2vec.settings import MAX_VECTOR_SIZE
from sparkw2v.word2vec.subwords import Ngrams

MANIFEST = MODEL_MANIFEST
FORMAT = "sparkw2v word2vec model"
VERSION = VERSIONS_WITH_PHRASES[FORMAT]

_FURTHER_TABLES = {
    "usedBuckets": ("buckets", SUBWORDS),
    "features": ("features", FEATURES),
    "documents": ("tags", DOCUMENTS),
}
_Content = TypeVar("_Content")
_Figures = dict[str, float | None]


class _Estimator(TypedDict):
    uid: str
    paramMap: Json


class _Round(TypedDict):
    tokens: float
    seconds: float
    loss: float


class _Training(TypedDict):
    resolved: Json
    tokens: float
    seconds: float
    rounds: list[_Round]
    bestRound: NotRequired[int | None]


class _Manifest(TypedDict):
    """What docs/formats.md lists, apart from the entries that have a `parse_` function."""

    words: int
    vectorSize: int
    usedBuckets: NotRequired[int]
    features: NotRequired[int]
    documents: NotRequired[int]
    tables: Json
    facts: NotRequired[dict[str, int]]
    curve: NotRequired[list[tuple[float, float, float]]]
    weightsId: NotRequired[str]


def parse_ngrams(ngrams: Any) -> Ngrams:
    """Checks how a model's words were cut into n-grams, and those hashed."""
    known = parse_params(ngrams, DECLARED, "ngrams")
    return Ngrams(known["minN"], known["maxN"], known["buckets"])


def parse_estimator(estimator: Any) -> Json | None:
    """Checks the `uid` and `paramMap` that were saved with a model, if any were."""
    if estimator is None:
        return None
    params = parse(estimator, _Estimator, "estimator")["paramMap"]
    given = {name: value for name, value in params.items() if value is not None}
    parse_params(given, DECLARED, "paramMap")
    for name in given.keys() & {"inputCol", "outputCol"}:
        parse(given[name], str, name)
    return {"uid": estimator["uid"], "paramMap": params_without_secrets(params)}


def parse_training(training: Any) -> Json:
    """Checks the record of a fit, which is empty for vectors that were trained elsewhere."""
    if record := parse(training, Json, "training"):
        rounds, best = parse(record, _Training, "training")["rounds"], record.get("bestRound")
        parse_params(record["resolved"], DECLARED, "resolved")
        # Whatever else a release records is a figure.
        parse(record | {"resolved": 0, "rounds": 0}, _Figures, "training")
        parse(rounds, list[_Figures], "training.rounds")
        if best is not None and best not in range(len(rounds)):
            raise ValueError(f"bestRound is {short_repr(best)}, but there are {len(rounds)} rounds")
    return record


def read_stored(folder: Folder, read: Callable[["StoredModel"], _Content]) -> _Content:
    """Calls `read` on one whole model, though another process may be saving over it."""
    return read_one_generation(folder, MANIFEST, lambda: read(StoredModel(folder)))


class StoredMatrix(PartsMatrix):
    """A matrix that stays in a model folder, from which any process reads its blocks.

    Saving the model over its own folder moves the parts, but keeps their `weights_id`. So the
    matrix follows them, and never mixes in the rows of another model."""

    def __init__(self, stored: "StoredModel", name: str, folder: Folder) -> None:
        super().__init__(folder, stored.tables[name], stored.rows[name], stored.size)
        self._name, self.weights_id = name, stored.weights_id

    def fetch(self, start: int, stop: int) -> Floats:
        try:
            return super().fetch(start, stop)
        except InputError:
            return read_stored(self.folder, partial(self._follow, start, stop))

    def _follow(self, start: int, stop: int, stored: "StoredModel") -> Floats:
        if stored.weights_id != self.weights_id or self._name not in stored.tables:
            raise InputError(
                f"another model has replaced the one that was loaded from {self.folder.path}, "
                "whose vectors stayed there; load it again"
            )
        self._parts = stored.tables[self._name]
        return super().fetch(start, stop)


class StoredModel:
    """A model folder whose manifest has been checked. Tables are read when they are asked for."""

    def __init__(self, folder: Folder) -> None:
        if not folder.exists(MANIFEST):
            cause = why_absent(folder, MANIFEST)
            if folder.exists("stages"):
                cause = "it is a Pipeline, whose stages each have a folder in its stages/"
            raise InputError(f"{folder.path} is not a sparkw2v model: {cause}")
        self.folder = folder
        manifest = read_manifest(folder, MANIFEST, FORMAT, VERSION)
        with reading(folder, MANIFEST):
            parse(manifest, _Manifest, "manifest")
            self.words = require_positive(manifest["words"], MAX_WORDS, "words")
            self.size = require_positive(manifest["vectorSize"], MAX_VECTOR_SIZE, "vectorSize")
            self.rows = _table_rows(manifest, self.words)
            self.tables = _checked_tables(manifest["tables"], self.rows)
            self.ngrams = parse_ngrams(manifest["ngrams"]) if SUBWORDS in self.rows else None
            self._least_count = int(manifest["version"] == 1)
            self.params = parse_params(manifest["params"], DECLARED)
            self.training = parse_training(manifest["training"])
            self.facts, self.curve = manifest.get("facts", {}), manifest.get("curve", [])
            self.estimator = parse_estimator(manifest["estimator"])
            self.blend = Blend.from_json(manifest["score"]) if "score" in manifest else None
            self._phrases = manifest.get("phrases")
            first_generation = self.tables["vectors"][0]["file"].partition("/")[0]
            self.weights_id = manifest.get("weightsId", first_generation)

    def vocabulary(self, name: str = "words") -> Vocabulary:
        """Reads the words, or else the table of the `buckets`, `features` or `tags`."""
        if name == "tags" and name not in self.tables:
            return RowNumbers(self.rows[DOCUMENTS])
        with self._joined(name, partial(_word_columns, least_count=self._least_count)) as table:
            counts = (
                as_numpy(table["count"].combine_chunks()) if "count" in table.column_names else None
            )
            found = Vocabulary(require_distinct(table["word"].combine_chunks()), counts)
            if found.is_text != {"buckets": False, "features": True}.get(name, found.is_text):
                raise ValueError(f"its {name} are of type {found.word_type}")
            return found

    def phrases(self) -> Phrasing | None:
        """Reads the phrases that were joined in the model's text, if any were."""
        return read_phrases(self.folder, self._phrases)

    def transitions(self) -> Transitions:
        """Reads and checks the counts that `recommend` goes by."""
        with self._joined(TRANSITIONS, lambda table: table) as table:
            (found := Transitions.from_columns(table)).check()
            return found

    def word_features(self) -> Bags:
        """Reads the numbers of each word's features."""
        convert = partial(_feature_lists, features=self.rows[FEATURES])
        with self._joined("word_features", convert) as table:
            lists = table["features"]
            return Bags.of(
                pc.list_flatten(lists).to_numpy(), pc.list_value_length(lists).to_numpy()
            )

    def blocks(self, name: str) -> Iterator[Floats]:
        """Reads a matrix, part by part."""
        return read_parts(self.folder, self.tables[name], partial(vector_column, size=self.size))

    def tree(self) -> NDArray[np.uint32]:
        """Reads and checks the tree's parent links."""
        with self._joined("tree", partial(_link_column, words=self.words)) as table:
            links: NDArray[np.uint32] = table["link"].to_numpy()
            if not is_tree(links) or (np.bincount(links[:-1]) > 1).any():
                raise ValueError("its links do not form a tree")
        return links

    def tree_labels(self) -> NDArray[np.int64]:
        """Reads the number that a custom tree's files gave each inner node."""
        if self.words == 1:
            return np.empty(0, np.int64)
        with self._joined("tree_labels", _label_column) as table:
            return np.asarray(require_distinct(table["label"].combine_chunks(), "label"))

    @contextmanager
    def _joined(self, name: str, convert: Callable[[pa.Table], pa.Table]) -> Iterator[pa.Table]:
        """Yields a whole table.

        What is found wrong with it is blamed on the folder of its parts.
        """
        parts = self.tables[name]
        with reading(self.folder, parts[0]["file"].rpartition("/")[0]):
            yield pa.concat_tables(list(read_parts(self.folder, parts, convert)))


def _table_rows(manifest: dict[str, Any], words: int) -> dict[str, int]:
    """Returns the length of each table that the folder may have."""
    rows = dict.fromkeys(("words", INPUTS, TREE, NEGATIVES), words)
    rows |= {"tree": 2 * words - 1, "tree_labels": words - 1}
    if "score" in manifest:
        rows |= dict.fromkeys((TRANSITIONS, SMOOTHED), words)
    for key, tables in _FURTHER_TABLES.items():
        if key in manifest:
            rows |= dict.fromkeys(tables, require_positive(manifest[key], 2**31 - 1, key))
    return rows | ({"word_features": words} if FEATURES in rows else {})


def _checked_tables(tables: Any, rows: dict[str, int]) -> dict[str, Parts]:
    optional = {TREE, NEGATIVES, SMOOTHED, "tree", "tree_labels", "word_features", "tags"}
    required = rows.keys() - optional
    names = required | (tables.keys() & rows.keys())
    if names & {"tree_weights", "tree_labels"}:
        names.add("tree")
    for name in sorted(names):
        check_parts(tables[name], rows[name])
    return {name: tables[name] for name in names}


def _word_columns(table: pa.Table, least_count: int) -> pa.Table:
    columns = {"word": word_column(table)}
    if "count" in table.column_names:
        columns["count"] = integer_column(table, "count")
        if (least := as_numpy(columns["count"]).min()) < least_count:
            raise ValueError(f"its counts must be at least {least_count}, and one is {least}")
    return pa.table(columns)


def _label_column(table: pa.Table) -> pa.Table:
    return pa.table({"label": integer_column(table, "label")})


def _link_column(table: pa.Table, words: int) -> pa.Table:
    parent, turn = (
        integer_column(table, name, nullable=True).fill_null(-1).to_numpy()
        for name in ("parent", "turn")
    )
    if ((parent >= 0) & ((parent >= words - 1) | (turn < 0) | (turn > 1))).any():
        raise ValueError("its links do not form a tree")
    return pa.table({"link": np.where(parent < 0, NO_PARENT, parent << 1 | turn).astype(np.uint32)})


def _feature_lists(table: pa.Table, features: int) -> pa.Table:
    lists = table["features"].combine_chunks()
    if not isinstance(lists, pa.ListArray) or lists.type.value_type != pa.int32():
        raise ValueError(f"its features are of type {lists.type}, not lists of int32")
    numbers = lists.flatten().fill_null(-1).to_numpy()
    if lists.null_count or numbers.view(np.uint32).max(initial=0) >= features:
        raise ValueError("it names a feature that the model lacks")
    return table.select(["features"])
