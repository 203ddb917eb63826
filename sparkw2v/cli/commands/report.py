"""Write one HTML file that shows how a model trained and what it learnt."""

import argparse

from sparkw2v.cli.evaluation_options import EvaluationSets, add_evaluation_options
from sparkw2v.cli.options import Result, add_flags, layout_from
from sparkw2v.corpus.readers.options import LAYOUT_OPTIONS
from sparkw2v.errors import InputError
from sparkw2v.redaction import without_secrets
from sparkw2v.reports.file import ReportFile
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="model folder")
    parser.add_argument("--output", required=True, metavar="FILE", help="the HTML file")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that is there")
    add_report_options(parser)
    add_flags(parser, LAYOUT_OPTIONS)


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        metavar="FILE",
        help="a table of tokens, or for topics of row numbers, and the names that the report shows",
    )
    add_evaluation_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    from sparkw2v.topics import model_folder as topic_folder  # other commands start without SciPy

    layout = layout_from(arguments)
    output = ReportFile(arguments.output, arguments.overwrite, arguments.labels, layout=layout)
    sets = EvaluationSets(arguments)
    if topic_folder.holds_topics(folder := ArrowFolder(arguments.model)):
        if arguments.analogies or arguments.similarity:
            raise InputError("--analogies and --similarity score word vectors, not topics")
        output.write_topics(topic_folder.load(folder)[0], arguments.model)
    else:
        model, _ = model_folder.load(folder, vectors_only=True)
        output.write(model, arguments.model, sets.scores(model))
    written = without_secrets(arguments.output)
    return {"output": written}, written
