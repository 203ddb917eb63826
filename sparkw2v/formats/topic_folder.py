"""A topic model in a folder. docs/formats.md describes it."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sparkw2v.errors import InputError
from sparkw2v.formats.checks import distinct, integer_column, shown, typed, word_column
from sparkw2v.formats.folder import Folder
from sparkw2v.formats.model_folder import MANIFEST
from sparkw2v.formats.parts import (
    Generation,
    check_parts,
    new_generation,
    read_manifest,
    read_parts,
    reading,
)
from sparkw2v.native.topics import MAX_LEVELS, Counts, Prior, Priors, Terms
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.topics.counts import Delta, is_legal, with_totals
from sparkw2v.topics.model import Topics
from sparkw2v.topics.settings import DECLARED, TopicSettings
from sparkw2v.topics.terms import linked_terms

_FORMAT, _VERSION = "sparkw2v topic model", 1
_SWEEP_FIGURES = ("sweep", "seconds", "smallestTopic", "largestTopic")


def holds_topics(folder: Folder) -> bool:
    with reading(folder, MANIFEST):
        return folder.exists(MANIFEST) and json.loads(folder.read(MANIFEST))["format"] == _FORMAT


def save(model: Topics, folder: Folder, estimator: dict[str, Any] | None = None) -> None:
    """Replaces any model in the folder. `estimator` is kept for `PitmanYorTopicsModel.load`."""
    manifest = {"format": _FORMAT, "version": _VERSION, "estimator": estimator}
    with new_generation(folder, "parts", MANIFEST, manifest) as parts:
        manifest |= write_model(model, parts)


def load(folder: Folder) -> tuple[Topics, dict[str, Any] | None]:
    """The model, and the `estimator` that was saved with it."""
    if not folder.exists(MANIFEST):
        cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder.path} is not a sparkw2v topic model: {cause}")
    manifest = read_manifest(folder, MANIFEST, _FORMAT, _VERSION)
    with reading(folder, MANIFEST):
        model = read_model(folder, manifest)
        _check_examples(model.training["examples"], model.k)
        _number(model.training["seconds"], "seconds")
        return model, manifest["estimator"]


def write_model(model: Topics, parts: Generation) -> dict[str, Any]:
    """Writes the tables, and returns the model's share of a manifest."""
    vocabulary, terms, cells = model.vocabulary, model.terms, Delta.of(model.counts.cells)
    columns: dict[str, dict[str, Any]] = {
        "words": {"word": vocabulary.words, "count": vocabulary.counts},
        "terms": {"parent": terms.parents},
        "topics": dict(zip(("customers", "tables"), model.counts.totals[-1].T, strict=True)),
        "cells": {
            "term": cells.rows,
            "topic": cells.topics.astype(np.int16),
            "customers": (cells.values >> 32).astype(np.int32),
            "tables": cells.values.astype(np.int32),
        },
    }

    def write(name: str, table: pa.Table) -> Any:
        row_bytes = 8 + table.nbytes // max(len(table), 1)
        return parts.write_table(
            name, len(table), row_bytes, lambda at: {c: table[c][at] for c in table.column_names}
        )

    return {
        "levels": np.diff(terms.starts).tolist(),
        "cells": len(cells.rows),
        "params": model.params,
        "priors": model.priors._asdict(),
        "tables": {name: write(name, pa.table(table)) for name, table in columns.items()},
        "training": model.training,
    }


def read_model(folder: Folder, manifest: dict[str, Any]) -> Topics:
    """The kernel trusts a model, so everything in it is checked here."""

    def table(name: str, rows: int, convert: Callable[[pa.Table], pa.Table]) -> pa.Table:
        check_parts(parts := manifest["tables"][name], rows)
        return pa.concat_tables(list(read_parts(folder, parts, convert)))

    def integers(name: str, rows: int, *columns: str) -> list[Any]:
        if not rows:
            return [np.empty(0, np.int64) for _ in columns]
        found = table(name, rows, lambda t: pa.table({c: integer_column(t, c) for c in columns}))
        return [found[column].to_numpy() for column in columns]

    settings = stored_settings(manifest["params"])
    levels = [typed(size, int, "a level") for size in typed(manifest["levels"], list, "levels")]
    words = table(
        "words",
        levels[0],
        lambda t: pa.table({"word": word_column(t), "count": integer_column(t, "count")}),
    )
    vocabulary = Vocabulary(distinct(words["word"].combine_chunks()), words["count"].to_numpy())
    terms = _terms(levels, *integers("terms", sum(levels), "parent"), settings.shared_words)
    shared = np.stack(integers("topics", settings.k, "customers", "tables"), 1)
    cells = integers("cells", manifest["cells"], "term", "topic", "customers", "tables")
    priors = _priors(manifest["priors"], len(levels))
    training = _checked_training(manifest["training"])
    counts = _counts(terms, shared, *cells)
    return Topics(vocabulary, terms, counts, priors, settings.to_params(), training)


def stored_settings(params: Any) -> TopicSettings:
    """Leaves out the settings of a later release, which do not change what is stored."""
    known = {name: v for name, v in typed(params, dict, "params").items() if name in DECLARED}
    try:
        return TopicSettings.from_params(known)
    except InputError as error:
        raise ValueError(str(error)) from None  # so that the file gets the blame


def _terms(levels: list[int], parents: Any, shared: bool) -> Terms:
    stops = np.cumsum(levels)
    if not (len(levels) <= MAX_LEVELS and min(levels) > 0 and parents.max() == stops[-1]):
        raise ValueError("its levels of terms do not fit together")
    links = [link - stop for link, stop in zip(np.split(parents, stops), stops[:-1], strict=False)]
    if any(link.min() < 0 or link.max() != n - 1 for link, n in zip(links, levels[1:], strict=True)):
        raise ValueError("a term's parent is not in the next level")
    return linked_terms(levels[0], links, shared)


def _counts(terms: Terms, shared: Any, term: Any, topic: Any, customers: Any, tables: Any) -> Counts:
    cells = csr_array((customers << 32 | tables, (term, topic)), (len(terms), len(shared)))
    counts = with_totals(terms, cells, shared)
    if not is_legal(terms, counts):
        raise ValueError("its counts of customers and tables do not fit together")
    return counts


def _priors(stored: Any, levels: int) -> Priors:
    def prior(pair: Any) -> Prior:
        discount, strength = typed(pair, list, "a prior")
        if not (
            DECLARED["discount"].rule.accepts(discount) and DECLARED["strength"].rule.accepts(strength)
        ):
            raise ValueError(f"{shown(pair)} is not a discount and a strength")
        return Prior(discount, strength)

    if len(stored["words"]) != levels:
        raise ValueError(f"it needs a prior for each of its {levels} levels")
    shared = None if stored["shared"] is None else prior(stored["shared"])
    return Priors(prior(stored["documents"]), shared, tuple(map(prior, stored["words"])))


def _checked_training(training: Any) -> dict[str, Any]:
    record: dict[str, Any] = typed(training, dict, "training")
    for name in ("documents", "tokens"):
        typed(record[name], int, name)
    typed(record["resolved"]["numPartitions"], int, "numPartitions")
    for sweep in typed(record["sweeps"], list, "sweeps"):
        _number(sweep["logLikelihood"] or 0, "logLikelihood")
        for name in _SWEEP_FIGURES:
            _number(sweep[name], name)
    return record


def _check_examples(examples: Any, topics: int) -> None:
    if len(typed(examples, list, "examples")) != topics:
        raise ValueError(f"it needs examples for each of its {topics} topics")
    for example in (example for listed in examples for example in listed):
        typed(example["row"], int, "an example's row")
        typed(example["text"], str, "an example's text")
        _number(example["share"], "an example's share")


def _number(value: Any, name: str) -> None:
    if not isinstance(value, int | float):
        raise ValueError(f"{name} must be a number, not {shown(value)}")
