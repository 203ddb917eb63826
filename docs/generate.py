"""A Sphinx extension that writes the reference into docs/generated, from the code itself."""

import argparse
import inspect
import pkgutil
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pyspark.ml.param import Param

import sparkw2v
from sparkw2v.base.naming import flag_of, keyword_of
from sparkw2v.base.settings_schema import Declared
from sparkw2v.cli.main import build_parser
from sparkw2v.corpus.phrases.settings import PHRASE_OPTIONS
from sparkw2v.corpus.readers.options import INPUT_OPTIONS, TAG_OPTIONS
from sparkw2v.topics import settings as topics
from sparkw2v.word2vec.model import TrainingSummary
from sparkw2v.word2vec.settings import DECLARED, DOCUMENT_DECLARED, PRESETS

DOCS = Path(__file__).parent
_COPIES = {"CHANGELOG.md": "changelog.md", "benchmarks/results.md": "timings.md"}
_INTERNAL_MODULES = "__main__", "errors", "redaction"
_INHERITED = "fit", "transform", "evaluate"  # of PySpark's methods, those that a reader looks for


def list_commands() -> dict[str, argparse.ArgumentParser]:
    (found,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return found.choices


def list_public_names() -> dict[str, Any]:
    """Finds the names in `sparkw2v.__all__`, and those that its optional modules define."""
    found = {f"sparkw2v.{name}": getattr(sparkw2v, name) for name in sparkw2v.__all__}
    for each in pkgutil.iter_modules(sparkw2v.__path__):
        if not each.ispkg and each.name not in _INTERNAL_MODULES:
            module = import_module(path := f"sparkw2v.{each.name}")
            for name, value in vars(module).items():
                if name[0] != "_" and getattr(value, "__module__", None) == path:
                    found[f"{path}.{name}"] = value
    return found


def _format_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (names, ["---"] * len(names), *rows)
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |" for cells in lines
    )


def _format_settings(declared: Mapping[str, Declared], has_params: bool = True) -> str:
    entries = []
    for name, each in declared.items():
        spellings = dict.fromkeys([*[name] * has_params, keyword_of(name), flag_of(name)])
        rule = each.rule
        default = "" if each.default is None else f" Default: `{each.default}`."
        values = f" Values: {rule.expectation}." * (rule.kind is not str or bool(rule.choices))
        entries.append(f"{', '.join(f'`{s}`' for s in spellings)}\n: {rule.help}.{default}{values}")
    return "\n\n".join(entries)


def _format_presets() -> str:
    rows = []
    for name, preset in PRESETS.items():
        params = {**preset.params, "weighting": preset.weighting}.items()
        sets = ", ".join(f"`{k}={v}`" if v is not None else f"`{k}` by corpus" for k, v in params)
        epochs = f"{preset.fewest_epochs} to {preset.most_epochs}"
        rows.append((f"`{name}`", sets, f"{preset.uses_per_word:,}", epochs))
    return _format_table(("Preset", "Sets", "Updates of the average word", "Epochs"), rows)


def format_settings_page() -> str:
    of_documents = {n: d for n, d in DOCUMENT_DECLARED.items() if d != DECLARED.get(n)}
    return f"""# Settings

Each setting is shown as a Param, a keyword and a flag. A config file's keys are the flags without
their leading dashes. A setting with no default is automatic, or off. Each stage's own page lists
its other Params, such as its columns.

## Word vectors

{_format_settings(DECLARED)}

## Presets

A preset takes as many epochs as give the average word its updates. A very sparse corpus may get
more than the range.

{_format_presets()}

## Document vectors

These add to the settings of word vectors, or change their defaults.

{_format_settings(of_documents | TAG_OPTIONS)}

## Topics

{_format_settings(topics.DECLARED)}

## Input

{_format_settings(INPUT_OPTIONS, has_params=False)}

## Phrases

{_format_settings(PHRASE_OPTIONS, has_params=False)}
"""


def format_commands_page() -> str:
    parts = ["# Commands", "[](settings.md) has the ranges of the values."]
    for name, parser in list_commands().items():
        usage = [str(a.metavar or a.dest) for a in parser._actions if not a.option_strings]
        parts += f"## {name}", f"```text\nsparkw2v {' '.join([name, *usage])} [flags]\n```"
        parts.append(parser.description or "")
        formatter = argparse.HelpFormatter(name)
        for group in parser._action_groups:
            rows = [
                (f"`{formatter._format_action_invocation(action)}`", action.help or "")
                for action in group._group_actions
                if action.dest != "help"
            ]
            if rows:
                parts.append(_format_table((str(group.title).capitalize(), "Meaning"), rows))
    return "\n\n".join(parts) + "\n"


def _list_members(kind: type) -> Iterator[str]:
    """Leaves out Params with their getters and setters, which the class's docstring lists."""
    for name, member in inspect.getmembers(kind):
        param = getattr(kind, name[3:4].lower() + name[4:], None)
        is_accessor = name[:3] in ("get", "set") and isinstance(param, Param)
        owner = next((each for each in kind.__mro__ if name in vars(each)), object)
        is_wanted = owner.__module__.startswith("sparkw2v") or name in _INHERITED
        if name[0] != "_" and is_wanted and not (is_accessor or isinstance(member, Param)):
            yield name


def format_api_page(path: str, value: Any) -> str:
    title = path.removeprefix("sparkw2v.")
    if inspect.isclass(value):
        members = ", ".join(_list_members(value))
        body = f".. autoclass:: {path}\n" + f"   :members: {members}\n" * bool(members)
        if hasattr(value, "setParams"):
            body += "\n   Each Param has a getter and a setter, as in `pyspark.ml`.\n"
    elif callable(value):
        body = f".. autofunction:: {path}\n"
    else:
        shown = sorted(value) if isinstance(value, frozenset) else value
        body = f".. py:data:: {path}\n\n   ``{shown!r}``\n"
    return f"{title}\n{'=' * len(title)}\n\n{body}"


def format_pages() -> dict[str, str]:
    """Returns the text of each generated file, by its path under docs/generated."""
    pages = {"settings.md": format_settings_page(), "commands.md": format_commands_page()}
    for source, name in _COPIES.items():
        text = (DOCS.parent / source).read_text("utf-8")
        pages[name] = re.sub(r"\]\((\.\./)?docs/", "](../", text)
    for path, value in list_public_names().items():
        pages[f"api/{path}.rst"] = format_api_page(path, value)
    summary = f"{TrainingSummary.__module__}.TrainingSummary"
    pages["api/summary.rst"] = f"summary\n=======\n\n.. autoclass:: {summary}\n   :members:\n"
    return pages


def _write_pages(_: object) -> None:
    shutil.rmtree(folder := DOCS / "generated", ignore_errors=True)
    (folder / "api").mkdir(parents=True)
    for name, text in format_pages().items():
        (folder / name).write_text(text, "utf-8")


def _link_to_copies(_: object, page: str, text: list[str]) -> None:
    for source, name in _COPIES.items():
        text[0] = text[0].replace(f"](../{source}", f"](generated/{name}")


def _shorten_signature(*details: Any) -> tuple[str, None] | None:
    """Dozens of settings would fill a screen, and the docstring lists them just below."""
    _, what, _, value, _, signature, _ = details
    if what == "class" and "Parameters\n" not in (value.__doc__ or ""):
        return "", None  # only `fit`, `train` and `load` make these
    parameters = (signature or "").strip("()").split(", ")
    if len(parameters) <= 15:
        return None
    positional = parameters[: parameters.index("*")] if "*" in parameters else parameters[:1]
    return f"({', '.join([*positional, '**settings'])})", None


def setup(app: Any) -> None:
    app.connect("builder-inited", _write_pages)
    app.connect("source-read", _link_to_copies)
    app.connect("autodoc-process-signature", _shorten_signature)
