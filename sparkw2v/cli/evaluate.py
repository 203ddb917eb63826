"""Score a model on analogies, on word pairs rated for similarity, and on held-out sessions."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sparkw2v.cli.options import add_input_options, inputs_from
from sparkw2v.cli.sources import add_model_argument, open_model_argument
from sparkw2v.errors import InputError
from sparkw2v.formats.corpus_files import Inputs, read_locally
from sparkw2v.formats.evaluation_sets import read_analogies, read_pairs
from sparkw2v.word2vec.evaluation import Score, analogy_accuracy, similarity_correlation
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.queries import SCORES
from sparkw2v.word2vec.ranking import next_item_scores

Result = tuple[dict[str, Any], str]
"""For scripts, and for people."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    for flag, layout in (("--analogies", "four words"), ("--similarity", "two words and a rating")):
        parser.add_argument(
            flag,
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help=f"{layout} a line; may be repeated",
        )
    parser.add_argument(
        "--sessions",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="predict each session's last item from the one before; read as train reads",
    )
    parser.add_argument(
        "--top", type=int, default=10, metavar="K", help="items offered (default: 10)"
    )
    parser.add_argument(
        "--score",
        choices=SCORES,
        default="cosine",
        help="rank items by cosine (the default), or by input times output vector",
    )
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.analogies or arguments.similarity or arguments.sessions):
        raise InputError("nothing to score; give --analogies or --similarity, or --sessions")
    if arguments.top < 1:
        raise InputError(f"--top must be at least 1, not {arguments.top}")
    analogies = [(path, read_analogies(path)) for path in arguments.analogies]
    ratings = [(path, read_pairs(path)) for path in arguments.similarity]
    sessions = inputs_from(arguments, arguments.sessions) if arguments.sessions else None
    model = open_model_argument(arguments, vectors_only=arguments.score == "cosine")

    results: list[Result] = []
    if analogies or ratings:
        ranked = _by_falling_count(model)
        for path, asked in analogies:
            results.append(_of_words(path, "accuracy", analogy_accuracy(*ranked, asked)))
        for path, rated in ratings:
            results.append(_of_words(path, "spearman", similarity_correlation(*ranked, rated)))
    if sessions:
        results += _of_sessions(model, sessions, arguments.top, arguments.score)
    records, lines = zip(*results, strict=True)
    print(json.dumps(records) if arguments.json else "\n".join(lines))


def _by_falling_count(model: Embedding) -> tuple[list[Any], Any]:
    counts = model.vocabulary.counts
    order = np.arange(len(model.vectors)) if counts is None else np.argsort(-counts, kind="stable")
    return model.vocabulary.words.take(order).to_pylist(), model.vectors[order]


def _of_words(path: Path, measure: str, score: Score) -> Result:
    style = ".1%" if measure == "accuracy" else ".3f"
    value = "undefined" if score.value is None else format(score.value, style)
    return _result(str(path), measure, score, value)


def _of_sessions(model: Embedding, sessions: Inputs, top: int, score: str) -> Iterator[Result]:
    found = next_item_scores(model, read_locally(sessions), top, score)
    for measure, value in asdict(found.model).items():
        style = ".1%" if measure == "hit_rate" else ".3f"
        baseline = getattr(found.popularity, measure, None)
        shown = f"at {top} {value:{style}}"
        if baseline is not None:
            shown += f", by popularity {baseline:{style}}"
        scored = Score(value, found.covered, found.total)
        record, line = _result(" ".join(sessions.paths), measure.replace("_", " "), scored, shown)
        yield {**record, "top": top, "popularity": baseline}, line


def _result(file: str, measure: str, score: Score, shown: str) -> Result:
    line = f"{file}: {measure} {shown} ({score.covered:,} of {score.total:,} in the vocabulary)"
    return {"file": file, "measure": measure, **asdict(score)}, line
