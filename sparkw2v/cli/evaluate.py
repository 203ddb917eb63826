"""Score a model on analogies and on word pairs rated for similarity."""

import argparse
import json
from pathlib import Path

import numpy as np

from sparkw2v.errors import InputError
from sparkw2v.formats import model_folder
from sparkw2v.formats.evaluation_sets import read_analogies, read_pairs
from sparkw2v.formats.folder import ArrowFolder
from sparkw2v.word2vec.evaluation import analogy_accuracy, similarity_correlation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="model folder")
    for flag, layout in (("--analogies", "four words"), ("--similarity", "two words and a rating")):
        parser.add_argument(
            flag,
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help=f"{layout} a line; may be repeated",
        )


def run(arguments: argparse.Namespace) -> None:
    if not arguments.analogies and not arguments.similarity:
        raise InputError("nothing to score; give --analogies or --similarity")
    analogies = [(path, read_analogies(path)) for path in arguments.analogies]
    ratings = [(path, read_pairs(path)) for path in arguments.similarity]
    model, _ = model_folder.load(ArrowFolder(arguments.model), vectors_only=True)
    counts = model.vocabulary.counts
    order = np.arange(len(model.vectors)) if counts is None else np.argsort(-counts, kind="stable")
    ranked = model.vocabulary.words.take(order).to_pylist(), model.vectors[order]

    scores = [(path, "accuracy", analogy_accuracy(*ranked, asked)) for path, asked in analogies]
    scores += [
        (path, "spearman", similarity_correlation(*ranked, rated)) for path, rated in ratings
    ]
    if arguments.json:
        listed = [{"file": str(path), "measure": name, **vars(s)} for path, name, s in scores]
        print(json.dumps(listed))
        return
    for path, measure, score in scores:
        style = ".1%" if measure == "accuracy" else ".3f"
        value = "undefined" if score.value is None else format(score.value, style)
        print(f"{path}: {measure} {value} ({score.covered:,} of {score.total:,} in the vocabulary)")
