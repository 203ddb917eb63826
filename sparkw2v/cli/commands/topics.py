"""Fit a Pitman-Yor topic model, save it as a model folder and print its topics."""

import argparse
from statistics import fmean
from typing import TYPE_CHECKING

from sparkw2v.backends.backend import Source, train_topic_model
from sparkw2v.cli.options import (
    Result,
    add_job_options,
    add_phrase_options,
    add_settings,
    backend_of,
    inputs_from,
    open_output,
    params_from,
    phrases_from,
)
from sparkw2v.errors import InputError
from sparkw2v.redaction import without_secrets
from sparkw2v.reports.file import ReportFile
from sparkw2v.topics.settings import DECLARED, TopicSettings

if TYPE_CHECKING:
    from sparkw2v.topics.model import Topics

_WORDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_options(parser, "as for train; each line or row is a document", "model")
    parser.add_argument("--report", metavar="FILE", help="also write the HTML report")
    parser.add_argument(
        "--labels", metavar="FILE", help="a table of row numbers, from 0, and the report's titles"
    )
    add_phrase_options(parser)
    add_settings(parser, declared=DECLARED)


def run(arguments: argparse.Namespace) -> Result:
    from sparkw2v.topics import model_folder as topic_folder  # other commands start without SciPy
    from sparkw2v.topics.words import read_word_lists

    params, inputs = params_from(arguments), inputs_from(arguments, arguments.inputs)
    lists = read_word_lists(TopicSettings.from_params(params))  # before Spark starts
    phrases = phrases_from(arguments)
    if arguments.labels and not arguments.report:
        raise InputError("--labels is for the report; add --report FILE")
    report = arguments.report and ReportFile(
        arguments.report, arguments.overwrite, arguments.labels, inputs.layout
    )
    with backend_of(arguments) as backend:
        output = open_output(arguments, backend)
        source = Source.of_files(backend, inputs, phrases)
        model = train_topic_model(backend, source, params, lists, bar=True)
        topic_folder.save(model, output, overwrite=arguments.overwrite)
    if report:
        report.write_topics(model, arguments.output)
    return _result(arguments, model)


def _result(arguments: argparse.Namespace, model: "Topics") -> Result:
    words, weights = model.describe(_WORDS)
    sizes, training = model.sizes.tolist(), model.training
    order = sorted(range(model.k), key=lambda topic: -sizes[topic])
    output = without_secrets(arguments.output)
    record = {"output": output, "k": model.k, "words": len(model.vocabulary)}
    record |= {name: training[name] for name in ("documents", "tokens", "seconds", "resolved")}
    record["logLikelihood"] = training["sweeps"][-1]["logLikelihood"]
    coherence = training.get("coherence")
    record["coherence"] = coherence and fmean(coherence)
    record["topics"] = [
        {"topic": n, "size": sizes[n], "terms": words[n], "termWeights": weights[n]}
        | {"coherence": coherence and coherence[n]}
        for n in order
    ]
    lines = []
    for topic in order:
        shown = " ".join(w if w.isprintable() else repr(w) for w in map(str, words[topic]))
        lines.append(f"{topic:5d} {sizes[topic] / max(sum(sizes), 1):6.1%}  {shown}")
    lines.append(
        f"{output}: {model.k:,} topics over {len(model.vocabulary):,} words, "
        f"trained in {training['seconds']:.1f} s"
        + (f"; mean coherence {record['coherence']:.3f}" if coherence else "")
    )
    return record, "\n".join(lines)
