"""Score a model on analogies, rated word pairs, held-out sessions or the labels of nodes."""

import argparse
from collections.abc import Iterator

from sparkw2v.cli.evaluation_options import EvaluationSets, add_evaluation_options, score_result
from sparkw2v.cli.model_argument import add_model_argument, open_model_argument
from sparkw2v.cli.options import Result, add_input_options, inputs_from, layout_from
from sparkw2v.cli.session_scores import add_recommending_options, score_sessions
from sparkw2v.errors import InputError
from sparkw2v.word2vec.evaluation.words import Score
from sparkw2v.word2vec.features import LabelTable
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.search.queries import SCORES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_evaluation_options(parser)
    parser.add_argument(
        "--sessions",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="predict each session's last item from those before; read as train reads",
    )
    parser.add_argument(
        "--training",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="what the model was trained on, to compare it with logs of counts and best-sellers",
    )
    parser.add_argument(
        "--labels", metavar="FILE", help="predict the labels in a table of nodes and their labels"
    )
    parser.add_argument(
        "--top", type=int, default=10, metavar="K", help="items offered (default: 10)"
    )
    parser.add_argument(
        "--score",
        choices=SCORES,
        default="cosine",
        help="rank the last item's neighbours by cosine (the default), or by input times output",
    )
    add_recommending_options(parser)
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    if not (arguments.analogies or arguments.similarity or arguments.sessions or arguments.labels):
        raise InputError(
            "nothing to score; give --analogies or --similarity, or --sessions or --labels"
        )
    if arguments.top < 1:
        raise InputError(f"--top must be at least 1, not {arguments.top}")
    if arguments.training and not arguments.sessions:
        raise InputError("--training is the baseline of --sessions; give those too")
    if arguments.protocol and not arguments.training:
        raise InputError(
            "--protocol compares the model with baselines; give --sessions and --training"
        )
    sets = EvaluationSets(arguments)
    sessions = inputs_from(arguments, arguments.sessions) if arguments.sessions else None
    labels = LabelTable(arguments.labels, layout_from(arguments)) if arguments.labels else None
    model = open_model_argument(arguments, vectors_only=not sessions)

    capped = (
        "the {:,} most frequent words"
        if model.vocabulary.has_frequencies
        else "the file's first {:,} words"
    )
    scores = sets.scores(model, from_file=arguments.model_format is not None)
    results = [_of_words(*scored, capped) for scored in scores]
    if labels:
        results += _of_labels(model, labels)
    if sessions:
        results += score_sessions(model, sessions, arguments)
    records, lines = zip(*results, strict=True)
    return records, "\n".join(lines)


def _of_words(path: str, measure: str, score: Score, capped: str) -> Result:
    style = ".1%" if measure == "accuracy" else ".3f"
    value = "undefined" if score.value is None else format(score.value, style)
    return score_result(path, measure, score, value, capped)


def _of_labels(model: Embedding, labels: LabelTable) -> Iterator[Result]:
    from sparkw2v.word2vec.evaluation.classification import f1_scores  # SciPy is slow to load

    micro, macro, *counts = f1_scores(model, labels.pairs(model.vocabulary))
    for measure, value in (("micro-f1", micro), ("macro-f1", macro)):
        yield score_result(labels.path, measure, Score(value, *counts), f"{value:.3f}")
