"""Renders the report on word vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.reports import summary
from sparkw2v.reports.charts import charts
from sparkw2v.reports.frame import NAME_CHARACTERS, cut, encode_base64, render_page
from sparkw2v.reports.word_map import groups, positions
from sparkw2v.word2vec.evaluation.words import Score
from sparkw2v.word2vec.features import rows_of_ids
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.search.neighbours import unit_rows

# These hold the file to a few megabytes, whatever the model.
_SEARCH_WORDS, _SEARCH_VALUES = 10_000, 1_500_000
_MAP_WORDS, _MAP_COLOURS = 1000, 10


def render(
    model: Embedding,
    title: str,
    scores: Sequence[tuple[str, str, Score]] = (),
    labels: Sequence[tuple[str, str]] = (),
) -> str:
    """Renders the report on a word2vec model.

    Each score comes after the name of its set and its measure, "accuracy" or "spearman".
    `labels` are tokens with the names to show for them.
    """
    noun = summary.name_tokens(model, bool(labels))
    return render_page(
        "page",
        ["map.js", "page.js"],
        charts(model, "word" if noun == "document" else noun),
        model.params,
        model.training,
        title=title,
        method=summary.method(model),
        facts=summary.facts(model, noun),
        scores=scores,
        words=_frequent_words(model, labels) | {"noun": noun},
        noun=noun,
        has_counts=model.vocabulary.has_frequencies,
    )


def _frequent_words(model: Embedding, labels: Sequence[tuple[str, str]]) -> dict[str, Any]:
    (words, size), counts = model.vectors.shape, model.vocabulary.counts
    taken = min(words, _SEARCH_WORDS, _SEARCH_VALUES // size)
    rows = np.arange(taken) if counts is None else np.argsort(-counts, kind="stable")[:taken]
    unit = unit_rows(np.nan_to_num(model.vectors[rows]))
    # As text, since JavaScript would round an id above 2^53.
    names = model.vocabulary.words.take(rows).cast(pa.large_string())
    tokens = [
        cut(head) for head in pc.utf8_slice_codeunits(names, 0, NAME_CHARACTERS + 1).to_pylist()
    ]
    named_rows = rows_of_ids(model.vocabulary, [token for token, _ in labels]).tolist()
    named = dict(
        zip(named_rows[::-1], (name for _, name in labels[::-1]), strict=True)
    )  # the first wins
    x, y = positions(unit[:_MAP_WORDS]).astype(np.float64).round(4).T.tolist()
    is_ranked = model.vocabulary.has_frequencies
    return {
        "names": [
            cut(named.get(row, token)) for row, token in zip(rows.tolist(), tokens, strict=True)
        ],
        "ids": tokens if labels else None,
        "counts": counts[rows].tolist() if counts is not None and is_ranked else None,
        "size": size,
        "vectors": encode_base64((unit * 32767).round().astype("<i2").tobytes()),
        "x": x,
        "y": y,
        "groups": groups(unit[:_MAP_WORDS], _MAP_COLOURS).tolist(),
    }
