"""The settings as flags and as keys of a config file."""

import argparse
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from sparkw2v.errors import InputError
from sparkw2v.formats.corpus_files import FORMATS
from sparkw2v.word2vec.settings import DECLARED, Rule, Settings, camel_case

_RUN_OPTIONS = {
    "master": Rule(
        str,
        "Spark master URL, or none to train in this process (default: local[*], or spark-submit's)",
    ),
    "format": Rule(str, "how to read the input (default: by the files' names)", choices=FORMATS),
    "inputCol": Rule(str, "column of text or of token lists, in Parquet, JSON Lines or CSV"),
    "delimiter": Rule(str, "what separates CSV fields (default: a comma, or a tab in .tsv)"),
    "lowercase": Rule(bool, "lower-case the text"),
}


def flag_of(name: str) -> str:
    return "--" + re.sub("([A-Z])", r"-\1", name).lower()


def add_options(parser: argparse.ArgumentParser) -> None:
    # argparse would take the value in `--negative-exponent -5e-1` for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("--config", type=Path, metavar="FILE", help="TOML file; flags beat it")
    for name, rule in _RUN_OPTIONS.items():
        _add(parser, name, rule, None)
    group = parser.add_argument_group("training")
    for name, declared in DECLARED.items():
        _add(group, name, declared.rule, declared.default)


def resolve_options(arguments: argparse.Namespace) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the other options by name. A flag beats the config file."""
    values = _read_config(arguments.config) if arguments.config else {}
    for name in (*_RUN_OPTIONS, *DECLARED):
        if (given := getattr(arguments, name)) is not None:
            values[name] = given
    others = {name: values.pop(name, None) for name in _RUN_OPTIONS}
    for name, value in others.items():
        if value is not None and not _RUN_OPTIONS[name].accepts(value):
            raise InputError(f"{name} must be {_RUN_OPTIONS[name].expectation}, not {value!r}")
    if others["delimiter"] is not None and len(others["delimiter"]) != 1:
        raise InputError(f"delimiter must be one character, not {others['delimiter']!r}")
    return Settings.from_params(values), others


def _add(parser: argparse._ActionsContainer, name: str, rule: Rule, default: Any) -> None:
    how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    if rule.kind is not bool:
        placeholder = {int: "N", float: "X"}.get(rule.kind, flag_of(name).split("-")[-1].upper())
        how = {"type": rule.kind, "metavar": "|".join(rule.choices) or placeholder}
    help_text = rule.help if default is None else f"{rule.help} (default: {default})"
    parser.add_argument(flag_of(name), dest=name, help=help_text, **how)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the config file {path}: {error}") from None
    values = {camel_case(key): value for key, value in keys.items()}
    if len(values) < len(keys):
        raise InputError(f"{path} sets one key twice, in two spellings")
    for key in keys:
        if camel_case(key) not in DECLARED.keys() | _RUN_OPTIONS.keys():
            known = [flag_of(name)[2:] for name in (*DECLARED, *_RUN_OPTIONS)]
            guess = "".join(f"; did you mean {m!r}?" for m in get_close_matches(key, known, 1))
            raise InputError(f"{path} has the unknown key {key!r}{guess}")
    return values
