"""Builds the charts of a model, as traces and layouts for plotly.js."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sparkw2v.reports.summary import format_count, loss_points, time_split
from sparkw2v.word2vec.model import Embedding

Json = dict[str, Any]
Item = TypeVar("Item")

_FEWEST_POINTS, _MOST_POINTS = 3, 400
_BLUE, _ORANGE, _GREEN, _GREY = "#2f62c9", "#e07b28", "#1f9a7a", "#b4bccb"
_PURPLE = "#8a5cc7"


@dataclass(frozen=True)
class Chart:
    """One chart of a report: its id, its captions, and its traces and layout."""

    name: str
    title: str
    note: str
    data: list[Json]
    layout: Json
    figure: str = ""
    """What is shown in place of a curve that would have too few points."""


def charts(model: Embedding, noun: str = "word") -> list[Chart]:
    """Returns every chart that the model has the figures for. `noun` is what a token is called."""
    found, training = [], model.training
    if rounds := [{**r, "number": n} for n, r in enumerate(training.get("rounds", []), 1)]:
        points, shown = loss_points(model), subsample(rounds)
        found = [_loss(model, rounds, points, noun), _speed(rounds, points)]
        found += [_time(training, shown), _bytes(shown)]
    if model.vocabulary.has_frequencies:
        found.append(_coverage(model.vocabulary.counts, training.get("inputTokens"), noun))
    return found


def _loss(model: Embedding, rounds: list[Json], points: list[Json], noun: str) -> Chart:
    note, traces, training = f"Nats for each predicted {noun}; lower is better.", [], model.training
    losses = [point["loss"] for point in points if point.get("loss") is not None]
    held_out = training.get("validationTokens")
    if losses and len(points) < _FEWEST_POINTS and not held_out:
        note += f" This is the mean in the last round. {_why_no_curve(rounds)}"
        return Chart("loss", "Loss", note, [], {}, f"{losses[-1]:.3f}")
    for name, key, colour, records in (
        ("Training", "loss", _BLUE, points),
        ("Validation", "validationLoss", _ORANGE, rounds),
    ):
        if measured := subsample([r for r in records if r.get(key) is not None]):
            traces.append(_line(name, colour, measured, [r[key] for r in measured]))
    if (best := training.get("bestRound")) is not None:
        kept = rounds[best]
        ring = {"symbol": "circle-open", "size": 15, "color": _GREEN, "line": {"width": 2}}
        point = _line("Best round", _GREEN, [kept], [kept.get("validationLoss")])
        traces.append(point | {"mode": "markers", "marker": ring})
        note += f" The model and the losses above are those of round {best + 1}."
    else:
        note += " The training loss above is the last point."
    if training.get("stoppedEarly"):
        note += " Training stopped early."
    if losses and losses[-1] > min(losses):
        note += " The training loss can rise, since each point is measured on other rows"
        is_falling = model.params.get("stepSchedule") != "constant"
        note += ", and a falling rate adapts less to those at hand." if is_falling else "."
    if held_out:
        note += f" Validation is on {held_out:,} held-out tokens, at the end of a round."
    else:
        note += " For a loss on held-out rows, set validationFraction."
    layout = _by_round(rounds, {"hoverformat": ".3f"}, points)
    return Chart("loss", "Loss", note, traces, layout)


def _speed(rounds: list[Json], points: list[Json]) -> Chart:
    if len(points) < _FEWEST_POINTS:
        tokens, seconds = (sum(r[key] for r in rounds) for key in ("tokens", "seconds"))
        note = f"Tokens a second, counted before subsampling. {_why_no_curve(rounds)}"
        figure = format_count(tokens / seconds) if seconds else "unknown"
        return Chart("speed", "Speed", note, [], {}, figure)
    where = "in the kernel" if len(points) > len(rounds) else "over each whole round"
    shown = subsample(points)
    speeds = [r["tokens"] / r["seconds"] if r["seconds"] else None for r in shown]
    axis = {"rangemode": "tozero", "tickformat": "~s", "hoverformat": ",.0f"}
    note = f"Tokens a second {where}, counted before subsampling."
    trace = _line("Tokens a second", _BLUE, shown, speeds)
    return Chart("speed", "Speed", note, [trace], _by_round(rounds, axis, points))


def _why_no_curve(rounds: list[Json]) -> str:
    tokens, count = format_count(sum(record["tokens"] for record in rounds)), len(rounds)
    length = f"{tokens} tokens in {count} round{'s' * (count > 1)}"
    return f"A fit of {length} has too few points for a curve."


def _time(training: Json, rounds: list[Json]) -> Chart:
    def seconds(key: str) -> Any:
        return np.array([r.get(key) or 0.0 for r in rounds])

    resolved = training["resolved"]
    at_once = min(resolved.get("concurrentTasks") or math.inf, resolved["numPartitions"])
    driver, validation = seconds("driverSeconds"), seconds("validationSeconds")
    rest = np.maximum(seconds("seconds") - driver - validation, 0)
    kernel = np.minimum(seconds("kernelSeconds") / at_once, rest)
    parts = (
        ("Kernel", _BLUE, kernel),
        ("Merge and waiting", _GREY, rest - kernel),
        ("Driver", _GREEN, driver),
        ("Validation", _ORANGE, validation),
    )
    traces = [_bars(name, hue, rounds, part.tolist()) for name, hue, part in parts if part.any()]
    before, _, besides = time_split(training)
    ends = [{"number": 0}, {"number": rounds[-1]["number"] + 1}]
    traces.append(_bars("Outside the rounds", _PURPLE, ends, [before, besides]))
    layout = _by_round(rounds, {"ticksuffix": " s", "hoverformat": ".3f"})
    layout["barmode"] = "stack"
    inner = rounds if len(rounds) < 4 else [rounds[len(rounds) // 4], rounds[-1 - len(rounds) // 4]]
    numbers = [record["number"] for record in (*ends, *inner)]
    layout["xaxis"] |= {
        "tickmode": "array",
        "tickvals": numbers,
        "ticktext": ["before", "rest", *numbers[2:]],
    }
    note = f"Kernel time is the replicas' total, divided by the {at_once:,} that ran at once."
    note = note if at_once > 1 else "Kernel time is the arithmetic of training."
    note += " The first bar is reading and counting; the last is checkpoints and finishing."
    return Chart("time", "Where the time went", note, traces, layout)


def _bytes(rounds: list[Json]) -> Chart:
    traces = [
        _bars(name, colour, rounds, [r[key] for r in rounds])
        for name, key, colour in (
            ("Deltas from replicas", "deltaBytes", _BLUE),
            ("Merged update", "updateBytes", _GREEN),
        )
    ]
    axis = {"tickformat": "~s", "hoverformat": ".3s", "ticksuffix": "B", "rangemode": "tozero"}
    note = "What all replicas sent to the merge, and the update that came out of it."
    return Chart("bytes", "Where the bytes went", note, traces, _by_round(rounds, axis))


def _coverage(counts: Any, input_tokens: int | None, noun: str) -> Chart:
    covered = np.cumsum(np.sort(counts)[::-1])
    total = max(input_tokens or 0, int(covered[-1]), 1)
    ranks = np.unique(np.geomspace(1, len(counts), _MOST_POINTS).round().astype(np.int64))
    trace = {
        "x": ranks.tolist(),
        "y": (covered[ranks - 1] / total).tolist(),
        "name": "Tokens covered",
        "fill": "tozeroy",
        "fillcolor": f"{_BLUE}1f",
        "line": {"color": _BLUE},
    }
    layout = {
        "xaxis": {"type": "log", "dtick": 1, "title": {"text": f"Most frequent {noun}s"}},
        "yaxis": {"range": [0, 1.02], "tickformat": ".0%", "hoverformat": ".1%"},
    }
    note = f"The share of the counted tokens that the most frequent {noun}s cover."
    if input_tokens:
        note = f"The vocabulary covers {covered[-1] / total:.1%} of the {total:,} tokens read."
    return Chart("coverage", "Vocabulary coverage", note, [trace], layout)


def _line(name: str, colour: str, rounds: list[Json], values: list[float | None]) -> Json:
    mode = "lines+markers" if len(rounds) <= 60 else "lines"
    return _trace(name, colour, rounds, values) | {"mode": mode, "line": {"color": colour}}


def _bars(name: str, colour: str, rounds: list[Json], values: list[float | None]) -> Json:
    return _trace(name, colour, rounds, values) | {"type": "bar"}


def _trace(name: str, colour: str, rounds: list[Json], values: list[float | None]) -> Json:
    finite = [value if value is not None and math.isfinite(value) else None for value in values]
    numbers = [record["number"] for record in rounds]
    return {"name": name, "x": numbers, "y": finite, "marker": {"color": colour}}


def _by_round(rounds: list[Json], y_axis: Json, points: Sequence[Json] = ()) -> Json:
    """Lays out a chart of rounds, or of `points` that may lie within them."""
    if len(points) > len(rounds):
        return {"xaxis": {"title": {"text": "Rounds done"}, "rangemode": "tozero"}, "yaxis": y_axis}
    whole_numbers = {"dtick": 1} if len(rounds) <= 10 else {}
    return {"xaxis": {"title": {"text": "Round"}, **whole_numbers}, "yaxis": y_axis}


def subsample(items: list[Item]) -> list[Item]:
    """Keeps a few hundred evenly spaced items at most, and always the last."""
    return items[:: -max(math.ceil(len(items) / _MOST_POINTS), 1)][::-1]
