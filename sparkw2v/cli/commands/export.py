"""Write a model's vectors for another program, or import another program's."""

import argparse
from functools import partial
from typing import Any

from sparkw2v.cli.model_argument import add_model_argument, open_model_argument
from sparkw2v.cli.options import Result
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import DOCUMENTS
from sparkw2v.redaction import without_secrets
from sparkw2v.storage.destinations import OutputFile, check_destination
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange import fasttext, mllib, projector
from sparkw2v.word2vec.exchange.writing import (
    EXPORT_FORMATS,
    FILE_FORMATS,
    FOLDER_FORMATS,
    OUR_FORMAT,
    WRITE_FORMATS,
    PartsExport,
    export,
    open_table,
)
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.stored_model import StoredModel, read_stored

_TABLES = {"input": "vectors", "output": "negative_weights", "tree": "tree_weights"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "output", metavar="OUTPUT", help="a file for word2vec-*, fasttext and mapped, else a folder"
    )
    parser.add_argument("--format", required=True, choices=EXPORT_FORMATS)
    parser.add_argument(
        "--vectors",
        choices=_TABLES,
        default="input",
        help="the words' vectors (default), negative sampling's output vectors, or those of the "
        "tree's inner nodes, each named by its number in a custom tree, or else by its row; the "
        "last two need a sparkw2v folder as MODEL, no --limit, and one of the formats "
        + ", ".join(WRITE_FORMATS),
    )
    parser.add_argument(
        "--replace-spaces", metavar="S", help="write S for each white-space character in a word"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an output that is there")


def run(arguments: argparse.Namespace) -> Result:
    _check(arguments)
    if (
        arguments.format in WRITE_FORMATS
        and _is_our_folder(arguments)
        and not arguments.word_vectors
    ):
        model = read_stored(ArrowFolder(arguments.model), partial(_export_table, arguments))
    else:
        model = _export(arguments, *_whole_model(arguments))
    output, format = without_secrets(arguments.output), arguments.format
    words, size = len(model.vocabulary), model.vectors.shape[1]
    record = {"output": output, "format": format, "words": words, "vectorSize": size}
    return record, f"{output}: {words:,} vectors of {size:,} dimensions, as {format}"


def _check(arguments: argparse.Namespace) -> None:
    """Refuses what it can before any vectors are read."""
    output, format, overwrite = arguments.output, arguments.format, arguments.overwrite
    if arguments.vectors != "input" and not (format in WRITE_FORMATS and _is_our_folder(arguments)):
        raise InputError(
            f"--vectors {arguments.vectors} needs a sparkw2v model folder as MODEL, no --limit, "
            f"and one of the formats {', '.join(WRITE_FORMATS)}"
        )
    if arguments.replace_spaces is not None and format not in (*FILE_FORMATS, fasttext.FORMAT):
        raise InputError(f"{format} holds any token; drop --replace-spaces")
    if format in (OUR_FORMAT, projector.FORMAT):
        check_destination(ArrowFolder(output), overwrite)
    elif format in FOLDER_FORMATS:
        PartsExport(ArrowFolder(output), format, overwrite)
    else:
        OutputFile(output, overwrite)


def _is_whole_folder(arguments: argparse.Namespace) -> bool:
    return arguments.model_format is None and arguments.limit is None


def _is_our_folder(arguments: argparse.Namespace) -> bool:
    folder = ArrowFolder(arguments.model)
    return _is_whole_folder(arguments) and folder.exists(model_folder.MANIFEST)


def _whole_model(arguments: argparse.Namespace) -> tuple[Embedding, dict[str, Any] | None]:
    folder = ArrowFolder(arguments.model)
    if _is_whole_folder(arguments) and mllib.holds_mllib_model(folder):
        return mllib.load(folder)
    if arguments.format == OUR_FORMAT and _is_our_folder(arguments) and not arguments.word_vectors:
        return model_folder.load(folder)
    # The other formats have room for the output vectors.
    vectors_only = arguments.format in (*WRITE_FORMATS, projector.FORMAT)
    return open_model_argument(arguments, vectors_only), None


def _export_table(arguments: argparse.Namespace, stored: StoredModel) -> Embedding:
    of_documents = DOCUMENTS in stored.tables and arguments.vectors == "input"
    table = open_table(stored, DOCUMENTS if of_documents else _TABLES[arguments.vectors])
    return _export(arguments, table, stored.estimator or {"paramMap": stored.params})


def _export(
    arguments: argparse.Namespace, model: Embedding, estimator: dict[str, Any] | None
) -> Embedding:
    how = arguments.format, arguments.overwrite, arguments.replace_spaces
    export(model, arguments.output, *how, ArrowFolder, estimator)
    return model
