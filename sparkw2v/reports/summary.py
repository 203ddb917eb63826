"""Picks the few figures that describe a model.

Nothing here draws, so a notebook shows them at once.
"""

from html import escape
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sparkw2v.word2vec.model import Embedding

_FEWEST_STRETCHES = 10  # fewer are so short that they show only noise
_NOUNS = {"sessions": "item", "graphs": "node"}


def notebook_html(model: Embedding) -> str:
    """Renders a model's method and figures as a small HTML table."""
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th><td>{escape(value)}</td></tr>'
        for name, value in {"Model": method(model), **facts(model, name_tokens(model))}.items()
    )
    return f"<table><caption>sparkw2v</caption><tbody>{rows}</tbody></table>"


def method(model: Embedding) -> str:
    """Names the architecture and the objectives that a model was trained with."""
    params = model.params
    if not model.training:
        return "Word vectors with no record of training"
    objectives = []
    if model.training["resolved"]["hs"]:
        objectives.append("hierarchical softmax")
    if params.get("negative"):
        objectives.append(f"negative sampling ({params['negative']} a target)")
    architecture = "CBOW" if params.get("architecture") == "cbow" else "Skip-gram"
    return f"{architecture} with {' and '.join(objectives)}"


def name_tokens(model: Embedding, has_labels: bool = False) -> str:
    """Says what the model has a vector for: a word, an item, a node or a document."""
    if "trainWords" in model.params:  # a Doc2Vec model may be loaded without its words
        return "document"
    if noun := _NOUNS.get(model.params.get("preset") or ""):
        return noun
    if has_labels or not model.vocabulary.is_text:
        return "item"
    codes = pc.match_substring_regex(model.vocabulary.words[:100], r"\d{4}")
    return "item" if 2 * codes.true_count > len(codes) else "word"


def facts(model: Embedding, noun: str = "word") -> dict[str, str]:
    """Returns a model's main figures as text, by their captions."""
    words, size = model.vectors.shape
    found, training = {f"{noun.title()}s": f"{words:,}", "Dimensions": f"{size:,}"}, model.training
    if training:
        found["Tokens an epoch"] = format_count(training["tokens"])
        found["Time in all"] = duration(sum(time_split(training)))
    if not (rounds := training.get("rounds")):
        return found
    trained = sum(record["tokens"] for record in rounds)
    found["Tokens trained"] = format_count(trained)
    if seconds := sum(record["seconds"] for record in rounds):
        found[f"Time in {len(rounds):,} round{'s' * (len(rounds) > 1)}"] = duration(seconds)
        found["Tokens a second"] = format_count(trained / seconds)
    kept = len(rounds) if training.get("bestRound") is None else training["bestRound"] + 1
    point = min(loss_points(model), key=lambda point: abs(point["number"] - kept))
    for name, loss in (
        ("Training loss", point.get("loss")),
        ("Validation loss", rounds[kept - 1].get("validationLoss")),
    ):
        if loss is not None:
            found[name] = f"{loss:.3f}"
    return found


def loss_points(model: Embedding) -> list[dict[str, Any]]:
    """Returns the records that the loss is drawn from, each with the `number` of rounds done.

    They are stretches of rounds if the model has enough that cover the fit, and else the rounds.
    """
    rounds, curve = model.training["rounds"], model.curve
    edges = np.cumsum([0, *(record["tokens"] for record in rounds)])
    ends = np.cumsum([tokens for tokens, _, _ in curve])
    if len(curve) < max(len(rounds) + 1, _FEWEST_STRETCHES) or ends[-1] != edges[-1]:
        return [{**record, "number": number} for number, record in enumerate(rounds, 1)]
    numbers = np.interp(ends, edges, np.arange(len(edges))).round(3).tolist()
    keys = "number", "tokens", "seconds", "loss"
    return [
        dict(zip(keys, (n, *point), strict=True)) for n, point in zip(numbers, curve, strict=True)
    ]


def time_split(training: dict[str, Any]) -> tuple[float, float, float]:
    """Returns a fit's seconds before its rounds, in them, and between and after them. The rounds
    include any from before it was resumed."""
    before = training.get("preparationSeconds") or 0.0
    during = sum(record["seconds"] for record in training["rounds"])
    return before, during, max(training["seconds"] - before - during, 0.0)


def format_count(number: float) -> str:
    """Formats a count, in millions or billions if it is that large."""
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if number >= size:
            return f"{number / size:,.1f} {unit}"
    return f"{number:,.0f}"


def duration(seconds: float) -> str:
    """Formats a time in seconds, minutes or hours."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.{1 if seconds >= 1 else 2}f} s"
