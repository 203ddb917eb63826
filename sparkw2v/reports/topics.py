"""Renders the report on a topic model."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from sparkw2v.reports.charts import Chart, subsample
from sparkw2v.reports.frame import cut, render_page
from sparkw2v.reports.summary import duration, format_count
from sparkw2v.topics.model import Topics, customers_of

_MOST_TOPICS, _WORDS = 1000, 12
_SEARCH_WORDS, _HOMES = 50_000, 3
_MARKER = {"marker": {"color": "#2f62c9"}}


def render_topics(model: Topics, title: str, titles: Mapping[int, str] | None = None) -> str:
    """Renders the report. `titles` are shown for the numbers of the rows that it quotes."""
    largest = np.argsort(-model.sizes, kind="stable")[:_MOST_TOPICS].tolist()
    return render_page(
        "topics",
        ["topics.js"],
        _charts(model, largest),
        model.params,
        model.training,
        title=title,
        method=_method(model),
        facts=_facts(model),
        topics=_topics(model, largest),
        titles={row: cut(text) for row, text in (titles or {}).items()},
        words=_homes(model),
        left_out=model.k - len(largest),
    )


def _topics(model: Topics, numbers: list[int]) -> list[dict[str, Any]]:
    (words, chances), sizes = model.describe(_WORDS), model.sizes
    coherence = model.training.get("coherence")
    return [
        {
            "number": number,
            "size": int(sizes[number]),
            "share": sizes[number] / max(sizes.sum(), 1),
            "coherence": coherence[number] if coherence else None,
            "words": [
                (cut(str(word)), chance)
                for word, chance in zip(words[number], chances[number], strict=True)
            ],
            "examples": model.training["examples"][number],
        }
        for number in numbers
    ]


def _homes(model: Topics) -> dict[str, Any]:
    """Lists the most frequent words, each with its main topics and their shares of its tokens."""
    words = model.vocabulary.words[:_SEARCH_WORDS]
    cells = customers_of(model.counts.cells[: len(words)]).tocoo()
    shares = np.round(100 * cells.data / np.bincount(cells.row, cells.data)[cells.row].clip(1))
    order = np.lexsort((cells.col, -cells.data, cells.row))
    ranks = np.arange(len(order)) - np.searchsorted(cells.row[order], cells.row[order])
    homes: list[list[tuple[int, int]]] = [[] for _ in range(len(words))]
    for at in order[(ranks < _HOMES) & ((shares[order] >= 5) | (ranks == 0))].tolist():
        homes[cells.row[at]].append((int(cells.col[at]), int(shares[at])))
    names = [cut(word) for word in words.cast(pa.large_string()).to_pylist()]
    return {"names": names, "homes": homes, "isWhole": len(words) == len(model.vocabulary)}


def _method(model: Topics) -> str:
    named = [("documents", model.priors.documents), ("their base", model.priors.shared)]
    named += [(f"level {n}" if n else "topics", p) for n, p in enumerate(model.priors.words)]
    pairs = [f"{name} {p.discount:.2f} and {p.strength:,.2f}" for name, p in named if p]
    return f"Pitman-Yor topics. Discount and strength: {'; '.join(pairs)}."


def _facts(model: Topics) -> dict[str, str]:
    training, coherence = model.training, model.training.get("coherence")
    return {
        "Topics": f"{model.k:,}",
        **({"Mean coherence": f"{fmean(coherence):.3f}"} if coherence else {}),
        "Words": f"{len(model.vocabulary):,}",
        "Documents": format_count(training["documents"]),
        "Tokens": format_count(training["tokens"]),
        "Sweeps": f"{len(training['sweeps']):,}",
        "Time": duration(training["seconds"]),
    }


def _charts(model: Topics, largest: list[int]) -> list[Chart]:
    training = model.training

    def by_sweep(name: str, title: str, note: str, y_axis: dict[str, str]) -> list[Chart]:
        sweeps = subsample([sweep for sweep in training["sweeps"] if sweep.get(name) is not None])
        trace = {"name": title, "x": [s["sweep"] for s in sweeps], "y": [s[name] for s in sweeps]}
        whole_numbers = {"dtick": 1} if len(training["sweeps"]) <= 10 else {}
        layout = {"xaxis": {"title": {"text": "Sweep"}, **whole_numbers}, "yaxis": y_axis}
        return [Chart(name, title, note, [trace | _MARKER], layout)] if sweeps else []

    def by_topic(name: str, title: str, note: str, values: Any, form: str) -> list[Chart]:
        if values is None:
            return []
        names, heights = [f"Topic {n}" for n in largest], np.take(values, largest).tolist()
        # The numbers are in no order, and too many for ticks. A bar's tooltip has its own.
        x_axis = {"title": {"text": "Topics, largest first"}, "showticklabels": False}
        bars = {"type": "bar", "name": title, "x": names, "y": heights} | _MARKER
        return [Chart(name, title, note, [bars], {"xaxis": x_axis, "yaxis": {"hoverformat": form}})]

    stopped = " The fit stopped early." * bool(training.get("stoppedEarly"))
    return [
        *by_sweep(
            "logLikelihood",
            "Log-likelihood",
            "Of a token given all the others, in nats; higher is better.",
            {"hoverformat": ".3f"},
        ),
        *by_sweep(
            "validationPerplexity",
            "Validation perplexity",
            f"Of the held-out documents; lower is better.{stopped}",
            {"hoverformat": ",.1f"},
        ),
        *by_sweep(
            "seconds",
            "Seconds a sweep",
            "Sampling, merging and drawing the priors.",
            {"rangemode": "tozero", "hoverformat": ".3f"},
        ),
        *by_topic("sizes", "Topic sizes", "Tokens in each topic.", model.sizes, ",d"),
        *by_topic(
            "coherence",
            "Coherence",
            "How often each topic's best words occur together; higher is better.",
            training.get("coherence"),
            ".3f",
        ),
    ]
