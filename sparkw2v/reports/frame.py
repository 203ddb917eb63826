"""Renders a report as one HTML file that holds its own scripts and data, and fetches nothing."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sparkw2v.reports.charts import Chart, Json

NAME_CHARACTERS = 200
"""This many of a word, a name or a title are kept, so that the file stays small."""


def render_page(
    name: str,
    own_scripts: list[str],
    drawn: list[Chart],
    params: Json,
    training: Json,
    **content: Any,
) -> str:
    """Renders the template of that name and its scripts, inside what all reports share."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    scripts = [get_plotlyjs(), *map(_resource, ["charts.js", *own_scripts])]
    return environment.get_template(f"{name}.html").render(
        charts=drawn,
        figures={
            chart.name: {"data": chart.data, "layout": chart.layout}
            for chart in drawn
            if not chart.figure
        },
        settings=_settings(params, training),
        style=_resource("page.css"),
        scripts=scripts,
        hashes=[encode_base64(hashlib.sha256(script.encode()).digest()) for script in scripts],
        **content,
    )


def cut(text: str) -> str:
    """Shortens a name that is longer than any that a reader would want."""
    return f"{text[:NAME_CHARACTERS]}…" if len(text) > NAME_CHARACTERS else text


def _settings(params: Json, training: Json) -> dict[str, str]:
    resolved = training.get("resolved", {})
    shown = {name: _format_value(value) for name, value in params.items() if value is not None}
    for name, value in resolved.items():
        if name not in shown and value is not None:
            shown[name] = f"{_format_value(value)} (automatic)"
    return shown


def _format_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _resource(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def encode_base64(data: bytes) -> str:
    """Spells bytes as text that a page can hold."""
    return base64.b64encode(data).decode()
