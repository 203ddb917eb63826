"""Logs a model to MLflow, as a pyfunc that serves with no JVM and no PySpark. It needs MLflow 3."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array, Object, Property

from sparkw2v.corpus.readers.columns import as_arrow, as_ids, is_null, row_batches
from sparkw2v.corpus.readers.lines import as_id
from sparkw2v.errors import InputError, UnknownWordError
from sparkw2v.native.library import LIBRARY_NAME, library
from sparkw2v.vectors import Vectors
from sparkw2v.word2vec.means import Averager, preset_weighting
from sparkw2v.word2vec.search.queries import Neighbours

if TYPE_CHECKING:
    from mlflow.models.model import ModelInfo

# Installing sparkw2v would bring PySpark, so the model carries the package, and asks for these.
_REQUIREMENTS = "cattrs", "numpy", "pandas", "pyarrow", "threadpoolctl", "tqdm"


def log_model(model: Any, name: str = "model", **options: Any) -> ModelInfo:
    """Logs a model that answers with vectors, neighbours and recommendations.

    Its `predict` takes a table, and gives a row for each row:

    - A column `word` gives `vector` and `neighbours`. An unknown word gets None and no neighbours.
    - A column `tokens` gives those two for the mean of each list, or for the document that a
      Doc2Vec model infers. A Spark Model averages as its `transform` does. `Vectors` average the
      known tokens, weighted as their preset says.
    - A column `history` gives `recommendations`, with any columns `exclude` and `boost`.
    - A column `among` lists the only words that a row may get.

    Its params are `count`, which is 10, and 0 for vectors alone; `score`, as in `most_similar`;
    and `repeats` and `decay`, as in `recommend`.

    Nothing is pickled. The model holds a copy of this package, whose kernel is compiled for this
    kind of machine. To serve on another, give `code_paths=None`, and `pip_requirements` that
    install sparkw2v. A process that has already imported sparkw2v keeps to its own.

    Parameters
    ----------
    model : Word2VecModel, Doc2VecModel, Vectors or DocumentVectors
        It must fit this machine's memory.
    name : str
        The model's name in MLflow.
    **options
        Go to `mlflow.pyfunc.log_model`, as `registered_model_name` does.

    Returns
    -------
    mlflow.models.model.ModelInfo

    Examples
    --------
    >>> info = sparkw2v.mlflow.log_model(model, "products")
    >>> served = mlflow.pyfunc.load_model(info.model_uri)
    >>> served.predict({"history": ["kettle", "teapot"]}, params={"count": 2})
    """
    vectors, known_only, by_idf = _vectors_and_averaging(model)
    first_word = vectors._queries.words_at(np.zeros(1, np.int32))
    pinned = [f"{package}=={metadata.version(package)}" for package in _REQUIREMENTS]
    with tempfile.TemporaryDirectory() as staging:
        # Processes share a mapped file, but it lacks the words from which Doc2Vec infers.
        format = "sparkw2v" if vectors._embedding.is_doc2vec else "mapped"
        vectors.export(data := Path(staging, format), format)
        _copy_package(code := Path(staging, "code", "sparkw2v"))
        ours = {
            "loader_module": __name__,
            "data_path": str(data),
            "code_paths": [str(code)],
            "model_config": {"known_only": known_only, "by_idf": by_idf},
            "signature": _signature(vectors),
            "input_example": pd.DataFrame({"word": first_word}),
            "pip_requirements": [f"mlflow-skinny=={mlflow.__version__}", *pinned],
        }
        return mlflow.pyfunc.log_model(name=name, **ours | options)


def _vectors_and_averaging(model: Any) -> tuple[Vectors, bool, bool]:
    if isinstance(model, Vectors):
        return model, True, preset_weighting(model._embedding) == "idf"
    if not hasattr(model, "_averaging") or not hasattr(model, "_embedding"):
        raise InputError(
            f"log_model takes a Word2VecModel, a Doc2VecModel or Vectors of sparkw2v, not a "
            f"{type(model).__name__}; of a pipeline, give that stage, and of a path, Vectors.load"
        )
    known_only, by_idf = model._averaging()
    return Vectors(model._embedding), known_only, by_idf


def _copy_package(target: Path) -> None:
    # In an editable install, `resources` would mix in the folder that has only the kernel.
    home = Path(__file__).parent
    _copy_tree(home if home.is_dir() else resources.files("sparkw2v"), target)
    if not (kernel := target / "native" / LIBRARY_NAME).exists():  # as in a clone
        shutil.copyfile(library()._name, kernel)


def _copy_tree(source: Traversable, target: Path) -> None:
    """Copies a folder that may lie in the zip of spark-submit's --py-files."""
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_file():
            (target / entry.name).write_bytes(entry.read_bytes())
        elif entry.name != "__pycache__":
            _copy_tree(entry, target / entry.name)


def _signature(vectors: Vectors) -> ModelSignature:
    model = vectors._embedding
    key, token = (
        DataType.string if part.vocabulary.is_text else DataType.long
        for part in (model, model.word_part)
    )
    matches = Array(Object([Property("word", key), Property("similarity", DataType.double)]))
    inputs = {"word": key, "tokens": Array(token), "among": Array(key)}
    outputs = {"vector": Array(DataType.double), "neighbours": matches}
    params = [ParamSpec("count", "long", 10), ParamSpec("score", "string", "cosine")]
    if not model.is_doc2vec:
        # MLflow's type for a map would refuse integers as keys, and 2 in place of 2.0.
        inputs |= {"history": Array(key), "exclude": Array(key), "boost": AnyType()}
        outputs |= {"recommendations": matches}
        params += [ParamSpec("repeats", "boolean", None), ParamSpec("decay", "double", None)]
    return ModelSignature(_optional(inputs), _optional(outputs), ParamSchema(params))


def _optional(columns: dict[str, Any]) -> Schema:
    return Schema([ColSpec(kind, name, required=False) for name, kind in columns.items()])


def _load_pyfunc(path: str, config: dict[str, bool]) -> _Predictor:
    """MLflow calls this by its name."""
    return _Predictor(Vectors.load(path, None if Path(path).is_dir() else "mapped"), config)


class _Predictor:
    """Answers the requests that `log_model` describes."""

    def __init__(self, vectors: Vectors, averaging: dict[str, bool]) -> None:
        self._vectors, self._averager = vectors, Averager(vectors._embedding, **averaging)

    def predict(self, table: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return pd.DataFrame(self._answer(table, params or {}), table.index)
        except (InputError, UnknownWordError) as error:  # so that a server answers with status 400
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def get_raw_model(self) -> Vectors:
        return self._vectors

    def _answer(self, table: pd.DataFrame, params: dict[str, Any]) -> dict[str, list[Any]]:
        asked = [name for name in ("word", "tokens", "history") if name in table]
        if len(asked) != 1:
            raise InputError(
                f"give one of the columns word, tokens and history; this has {asked or 'none'}"
            )
        count = params.get("count", 10)
        if "history" in table:
            given = {name: params.get(name) for name in ("repeats", "decay")}
            rows = table.to_dict("records")
            return {"recommendations": [self._recommend(count, **row, **given) for row in rows]}
        if "exclude" in table or "boost" in table:
            raise InputError("the columns exclude and boost go with history; drop them")
        queries, vectors = self._look_up(table)
        answers = {"vector": [None if each is None else each.tolist() for each in vectors]}
        if count != 0:
            score = params.get("score", "cosine")
            answers["neighbours"] = [*self._search(queries, table.get("among"), count, score)]
        return answers

    def _look_up(self, table: pd.DataFrame) -> tuple[list[Any], list[Any]]:
        """Returns each row's query, and its vector or None."""
        if "word" in table:
            column = as_ids(as_arrow(table["word"]))
            if pa.types.is_nested(column.type):
                raise InputError(
                    "a row has one word; for many, give a DataFrame or a list of dicts"
                )
            self._vectors._embedding.vocabulary.check_kind(column.drop_null(), "the column word")
            words = column.to_pylist()
            found, _, missing = self._vectors._queries.look_up(words, ignore_missing=True)
            unknown = set(missing)
            return words, [None if at in unknown else each for at, each in enumerate(found)]
        is_doc2vec = self._vectors._embedding.is_doc2vec
        embed = self._vectors.infer_each if is_doc2vec else self._averager.average
        means = [mean for batch in row_batches(table["tokens"]) for mean in embed(batch)]
        return means, means

    def _search(
        self, queries: list[Any], among: pd.Series | None, count: int, score: str
    ) -> Iterator[list[dict[str, Any]]]:
        """Yields each row's neighbours. Rows with the same candidates are searched together."""
        lists = [None] * len(queries) if among is None else map(_as_list, among)
        for candidates, pairs in groupby(zip(queries, lists, strict=True), lambda pair: pair[1]):
            some = [query for query, _ in pairs]
            found = self._vectors.most_similar_to_each(
                some, count, candidates, score, ignore_missing=True
            )
            yield from map(_as_records, found)

    def _recommend(self, count: int, history: Any, **options: Any) -> list[dict[str, Any]]:
        given = {name: value for name, value in options.items() if not is_null(value)}
        boost = given.get("boost")
        if isinstance(boost, dict) and not self._vectors._embedding.vocabulary.is_text:
            given["boost"] = {as_id(str(item)): boost[item] for item in boost}  # JSON's are text
        return _as_records(self._vectors.recommend(_as_list(history) or [], count, **given))


def _as_list(cell: Any) -> list[Any] | None:
    return None if is_null(cell) else np.asarray(cell, object).tolist()


def _as_records(found: Neighbours) -> list[dict[str, Any]]:
    return [{"word": word, "similarity": score} for word, score in found]
