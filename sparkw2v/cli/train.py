"""Train word vectors and save them as a model folder."""

import argparse
import json
from contextlib import closing

from sparkw2v.cli.options import add_options, resolve_options
from sparkw2v.errors import Sparkw2vError
from sparkw2v.formats import model_folder
from sparkw2v.formats.checkpoint import CheckpointFolder
from sparkw2v.formats.corpus_files import Inputs, read_locally
from sparkw2v.formats.folder import ArrowFolder
from sparkw2v.word2vec.fit import fit
from sparkw2v.word2vec.local import LocalEngine
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders, globs or URIs")
    parser.add_argument("--output", required=True, metavar="DIR", help="folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there")
    parser.add_argument("--verbose", action="store_true", help="show Spark's own log")
    add_options(parser)


def run(arguments: argparse.Namespace) -> None:
    settings, options = resolve_options(arguments)
    inputs = Inputs(
        arguments.inputs,
        options["format"],
        options["inputCol"],
        options["delimiter"],
        bool(options["lowercase"]),
    )
    if options["master"] == "none":
        model = _train_here(arguments, settings, inputs)
    else:
        model = _train_on_spark(arguments, settings, inputs, options["master"])

    (words, size), training = model.vectors.shape, model.training
    if arguments.json:
        summary = {name: training[name] for name in ("rows", "tokens", "seconds", "resolved")}
        loss = training["rounds"][-1]["loss"] if training["rounds"] else None
        shape = {"output": arguments.output, "words": words, "vectorSize": size}
        print(json.dumps({**shape, **summary, "loss": loss}))
    else:
        seconds = training["seconds"]
        print(f"{arguments.output}: {words:,} words, {size} dimensions, trained in {seconds:.1f} s")


def _train_here(arguments: argparse.Namespace, settings: Settings, inputs: Inputs) -> Embedding:
    output = ArrowFolder(arguments.output)
    model_folder.check_destination(output, arguments.overwrite, "add --overwrite")
    checkpoint = None
    if settings.checkpoint_dir:
        checkpoint = CheckpointFolder(ArrowFolder(settings.checkpoint_dir), settings)
    with closing(LocalEngine(read_locally(inputs))) as engine:
        model = fit(settings, engine, checkpoint, bar=True)
    model_folder.save(model, output)
    return model


def _train_on_spark(
    arguments: argparse.Namespace, settings: Settings, inputs: Inputs, master: str | None
) -> Embedding:
    # Imported here, so that the other commands start without PySpark.
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    from sparkw2v.cli.session import spark_session
    from sparkw2v.spark.fit import fit_on_spark
    from sparkw2v.spark.folder import open_folder
    from sparkw2v.spark.inputs import read_with_spark, unreadable_input

    with spark_session(master, arguments.verbose) as spark:
        try:
            output = open_folder(spark.sparkContext, arguments.output)
            model_folder.check_destination(output, arguments.overwrite, "add --overwrite")
            model = fit_on_spark(settings, read_with_spark(spark, inputs), inputs.lowercase, True)
            model_folder.save(model, output)
        except (Py4JError, PySparkException) as error:
            if arguments.verbose:
                raise
            cause = " ".join(line.strip(": ") for line in str(error).strip().splitlines()[:2])
            failure = Sparkw2vError(f"Spark failed: {cause[:600]}; --verbose shows its log")
            raise unreadable_input(error) or failure from None
    return model
