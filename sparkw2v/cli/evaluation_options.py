"""Declares the flags that name evaluation sets, and scores a model on those sets."""

import argparse
import logging
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.cli.options import Result
from sparkw2v.errors import InputError
from sparkw2v.redaction import without_secrets
from sparkw2v.storage.parts import Matrix
from sparkw2v.word2vec.evaluation.words import (
    ANALOGY_WORDS,
    Score,
    analogy_accuracy,
    lower_words,
    read_analogies,
    read_pairs,
    similarity_correlation,
)
from sparkw2v.word2vec.model import Embedding

log = logging.getLogger(__name__)


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    for flag, layout in (("--analogies", "four words"), ("--similarity", "two words and a rating")):
        meaning = f"{layout} a line; may be repeated"
        parser.add_argument(flag, action="append", default=[], metavar="FILE", help=meaning)
    parser.add_argument(
        "--rating-col",
        action="append",
        default=[],
        metavar="NAME",
        help="the rating's name or number in a --similarity table of more than three columns; may "
        "be repeated",
    )


class EvaluationSets:
    """The analogies and rated word pairs that the flags name.

    They are read at once, so that a bad file is refused before any long work.
    """

    def __init__(self, arguments: argparse.Namespace) -> None:
        if (columns := arguments.rating_col) and not arguments.similarity:
            raise InputError("--rating-col names a column of --similarity; give that too")
        self._analogies = [(path, read_analogies(path)) for path in arguments.analogies]
        self._ratings = [(path, read_pairs(path, columns)) for path in arguments.similarity]

    def scores(self, model: Embedding, from_file: bool = False) -> list[tuple[str, str, Score]]:
        """Scores the model, and returns each set's file, measure and score.

        Counts rank the words, or else the order of the file that the model is from. The rows of a
        folder without counts, such as MLlib's, mean nothing.
        """
        if not self._analogies and not self._ratings:
            return []
        words, matrix, cap = model.vocabulary.words, model.vectors, None
        if ranked := from_file or model.vocabulary.has_frequencies:
            cap = ANALOGY_WORDS if len(words) > ANALOGY_WORDS else None
            words, matrix = self._ranked(model)
        elif self._analogies and len(words) > ANALOGY_WORDS:
            log.info(
                f"the model has no counts, so analogies are answered among all {len(words):,} "
                f"words, which is harder than among the {ANALOGY_WORDS:,} most frequent"
            )
        return [
            *(
                (path, "accuracy", replace(analogy_accuracy(words, matrix, asked, ranked), cap=cap))
                for path, asked in self._analogies
            ),
            *(
                (path, "spearman", similarity_correlation(words, matrix, pairs, ranked))
                for path, pairs in self._ratings
            ),
        ]

    def _ranked(self, model: Embedding) -> tuple[pa.Array, Matrix]:
        """Returns the first words by rank and those of rated pairs, with their vectors.

        Only the rows that a score needs are read, as a sharded model may fit no machine.
        """
        words, counts = model.vocabulary.words, model.vocabulary.counts
        order = np.arange(len(words)) if counts is None else np.argsort(-counts, kind="stable")
        rated = [word for _, pairs in self._ratings for pair in pairs for word in pair[:2]]
        is_rated = np.asarray(pc.is_in(lower_words(words), lower_words(rated)))
        order = order[(np.arange(len(order)) < ANALOGY_WORDS) | is_rated[order]]
        return words.take(order), model.vectors[order]


def score_result(file: str, measure: str, score: Score, shown: str, capped: str = "") -> Result:
    """Returns the record and the line for a file's score, which is `shown` so."""
    where = f"among {capped.format(score.cap)}" if score.cap else "in the vocabulary"
    file = without_secrets(file)
    line = f"{file}: {measure} {shown} ({score.covered:,} of {score.total:,} {where})"
    record = {"file": file, "measure": measure, **asdict(score)}
    return {key: value for key, value in record.items() if key != "cap" or value}, line
