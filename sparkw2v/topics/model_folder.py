"""Saves and loads a topic model's folder. docs/formats.md describes it."""

import json
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.corpus.phrases.phrasing import VERSIONS_WITH_PHRASES, read_phrases, write_phrases
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.topics import MAX_LEVELS, Counts, Prior, Priors, Terms
from sparkw2v.storage.checks import (
    integer_column,
    require_distinct,
    require_positive,
    short_repr,
    word_column,
)
from sparkw2v.storage.file_types import why_absent
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import MODEL_MANIFEST as MANIFEST
from sparkw2v.storage.manifests import new_generation, read_manifest, read_one_generation
from sparkw2v.storage.parts import Generation, Parts, check_parts, read_parts, reading
from sparkw2v.storage.schemas import parse, parse_settings
from sparkw2v.topics.model import Topics, is_legal, list_cells, with_totals
from sparkw2v.topics.settings import DECLARED, TopicSettings
from sparkw2v.topics.words import link_terms

_FORMAT = "sparkw2v topic model"
_VERSION = VERSIONS_WITH_PHRASES[_FORMAT]


class _Sweep(TypedDict):
    sweep: float
    seconds: float
    smallestTopic: float
    largestTopic: float
    logLikelihood: float | None
    validationPerplexity: NotRequired[float]


class _Resolved(TypedDict):
    numPartitions: int


class _Training(TypedDict):
    documents: int
    tokens: int
    resolved: _Resolved
    sweeps: list[_Sweep]


class _Example(TypedDict):
    row: int
    text: str
    share: float


class _Finished(TypedDict):
    """What a model's record has, and a checkpoint's lacks."""

    seconds: float
    examples: list[list[_Example]]
    coherence: NotRequired[list[float] | None]


def holds_topics(folder: Folder) -> bool:
    """Says whether the folder's manifest is that of a topic model."""
    with reading(folder, MANIFEST):
        return folder.exists(MANIFEST) and json.loads(folder.read(MANIFEST))["format"] == _FORMAT


def save(
    model: Topics, folder: Folder, estimator: dict[str, Any] | None = None, overwrite: bool = True
) -> None:
    """Saves a topic model. `estimator` is kept for `PitmanYorTopicsModel.load`."""
    manifest = {"format": _FORMAT, "version": 1, "estimator": estimator}
    with (
        folder.unmade_on_failure(),
        new_generation(folder, "parts", MANIFEST, manifest, overwrite) as parts,
    ):
        manifest |= write_model(model, parts)
        if model.phrases:
            manifest |= {"version": _VERSION, "phrases": write_phrases(model.phrases, parts)}


def load(folder: Folder) -> tuple[Topics, dict[str, Any] | None]:
    """Returns the model, and the `estimator` that was saved with it."""
    return read_one_generation(folder, MANIFEST, lambda: _load(folder))


def _load(folder: Folder) -> tuple[Topics, dict[str, Any] | None]:
    if not folder.exists(MANIFEST):
        cause = why_absent(folder, MANIFEST)
        raise InputError(f"{folder.path} is not a sparkw2v topic model: {cause}")
    manifest = read_manifest(folder, MANIFEST, _FORMAT, _VERSION)
    with reading(folder, MANIFEST):
        model = read_model(folder, manifest)
        finished: dict[str, Any] = dict(parse(model.training, _Finished, "training"))
        for name in ("examples", "coherence"):
            if (each := finished.get(name)) is not None and len(each) != model.k:
                raise ValueError(f"it needs {name} for each of its {model.k} topics")
        phrases = read_phrases(folder, manifest.get("phrases"))
        return replace(model, phrases=phrases), manifest["estimator"]


def write_model(model: Topics, parts: Generation) -> dict[str, Any]:
    """Writes the tables, and returns the model's share of a manifest."""
    vocabulary = model.vocabulary
    return {
        "levels": np.diff(model.terms.starts).tolist(),
        "params": model.params,
        "priors": model.priors._asdict(),
        "words": parts.write_table("words", word=vocabulary.words, count=vocabulary.counts),
        "terms": parts.write_table("terms", parent=model.terms.parents),
        "counts": write_counts(model.counts, parts),
        "training": model.training,
    }


def write_counts(counts: Counts, parts: Generation, prefix: str = "") -> dict[str, Any]:
    """Writes the counts as tables, and returns their entry in a manifest."""
    (rows, topics, values), shared = list_cells(counts.cells), counts.totals[-1]
    cells = {"customers": (values >> 32).astype(np.int32), "tables": values.astype(np.int32)}
    return {
        "samples": counts.samples,
        "cells": parts.write_table(
            f"{prefix}cells", term=rows, topic=topics.view(np.int16), **cells
        ),
        "shared": parts.write_table(f"{prefix}shared", customers=shared[:, 0], tables=shared[:, 1]),
    }


def read_model(folder: Folder, manifest: dict[str, Any]) -> Topics:
    """Reads the model that a manifest describes, and checks all of it, as the kernel trusts it."""
    settings = parse_settings(manifest["params"], TopicSettings)
    levels = parse(manifest["levels"], list[int], "levels")
    check_parts(manifest["words"], levels[0])
    words = pa.concat_tables(list(read_parts(folder, manifest["words"], _word_columns)))
    (parents,) = _integers(folder, manifest["terms"], sum(levels), "parent")
    terms = _terms(levels, parents, settings.shared_words)
    return Topics(
        Vocabulary(require_distinct(words["word"].combine_chunks()), words["count"].to_numpy()),
        terms,
        read_counts(folder, manifest["counts"], terms, settings.k),
        read_priors(manifest["priors"], len(levels)),
        settings.to_params(),
        read_training(manifest),
    )


def read_training(manifest: dict[str, Any]) -> dict[str, Any]:
    """Reads and checks the record of a fit."""
    return dict(parse(manifest["training"], _Training, "training"))


def read_counts(folder: Folder, stored: dict[str, Any], terms: Terms, topics: int) -> Counts:
    """Reads what `write_counts` wrote, and refuses counts that no seating could give."""
    size = stored["cells"][-1]["stop"] if stored["cells"] else 0
    names = "term", "topic", "customers", "tables"
    term, topic, customers, tables = _integers(folder, stored["cells"], size, *names)
    cells = csr_array((customers << 32 | tables, (term, topic)), (len(terms), topics))
    shared = _integers(folder, stored["shared"], topics, *names[2:]).T
    counts = with_totals(terms, cells, shared)
    if not is_legal(terms, counts):
        raise ValueError("its counts of customers and tables do not fit together")
    return replace(
        counts, samples=require_positive(parse(stored["samples"], int, "samples"), 2**31, "samples")
    )


def _word_columns(table: pa.Table) -> pa.Table:
    return pa.table({"word": word_column(table), "count": integer_column(table, "count")})


def _integers(folder: Folder, parts: Parts, rows: int, *names: str) -> NDArray[np.int64]:
    """Reads the named integer columns of a table, as a matrix with a row for each column."""
    check_parts(parts, rows)
    found = read_parts(folder, parts, lambda t: [integer_column(t, n).to_numpy() for n in names])
    return np.hstack([np.empty((len(names), 0), np.int64), *found])


def _terms(levels: list[int], parents: Any, shared: bool) -> Terms:
    stops = np.cumsum(levels)
    if not (len(levels) <= MAX_LEVELS and min(levels) > 0 and parents.max() == stops[-1]):
        raise ValueError("its levels of terms do not fit together")
    links = [link - stop for link, stop in zip(np.split(parents, stops), stops[:-1], strict=False)]
    if any(
        link.min() < 0 or link.max() != n - 1 for link, n in zip(links, levels[1:], strict=True)
    ):
        raise ValueError("a term's parent is not in the next level")
    return link_terms(levels[0], links, shared)


def read_priors(stored: Any, levels: int) -> Priors:
    """Reads and checks the priors of a manifest."""

    def prior(pair: Any) -> Prior:
        discount, strength = parse(pair, list[float], "a prior")
        if not (
            DECLARED["discount"].rule.accepts(discount)
            and DECLARED["strength"].rule.accepts(strength)
        ):
            raise ValueError(f"{short_repr(pair)} is not a discount and a strength")
        return Prior(discount, strength)

    if len(stored["words"]) != levels:
        raise ValueError(f"it needs a prior for each of its {levels} levels")
    shared = None if stored["shared"] is None else prior(stored["shared"])
    return Priors(prior(stored["documents"]), shared, tuple(map(prior, stored["words"])))
