"""Writes the report on a model to a file, for the commands and for Python."""

from collections.abc import Iterable, Mapping, Sequence
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkw2v.corpus.readers.delimited.layout import USUAL_LAYOUT, Layout
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.redaction import without_secrets
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.destinations import OutputFile
from sparkw2v.storage.location import PathLike
from sparkw2v.word2vec.features import LabelTable
from sparkw2v.word2vec.model import Embedding

if TYPE_CHECKING:
    from sparkw2v.topics.model import Topics
    from sparkw2v.word2vec.evaluation.words import Score


class ReportFile:
    """The file that an HTML report goes to.

    Making one refuses at once what `write` would refuse after the work.
    """

    def __init__(
        self,
        path: PathLike,
        overwrite: bool,
        labels: PathLike | None = None,
        layout: Layout = USUAL_LAYOUT,
    ) -> None:
        self._file = OutputFile(path, overwrite)
        self._labels = LabelTable(fspath(labels), layout) if labels else None

    def write(
        self, model: Embedding, model_path: str, scores: Sequence[tuple[str, str, "Score"]] = ()
    ) -> None:
        """Renders and writes the report on a word2vec model."""
        from sparkw2v.reports.page import render  # other commands start without plotly

        named = [(_name_of(file), measure, score) for file, measure, score in scores]
        labels = self._labels.pairs(model.vocabulary) if self._labels else []
        page = render(model, _name_of(model_path), named, labels)
        self._file.write(page.encode(errors="replace"))

    def write_topics(
        self, model: "Topics", model_path: str, titles: Iterable[Any] | None = None
    ) -> None:
        """Renders and writes the report on a topic model. `titles` are those of all its rows."""
        from sparkw2v.reports.topics import render_topics

        rows = sorted({each["row"] for topic in model.training["examples"] for each in topic})
        named = self._labels_of(rows) if titles is None else _pick(titles, rows, model)
        page = render_topics(model, _name_of(model_path), named)
        self._file.write(page.encode(errors="replace"))

    def _labels_of(self, rows: list[int]) -> dict[int, str]:
        if not self._labels:
            return {}
        try:
            labels = dict(self._labels.pairs(Vocabulary(pa.array(rows, pa.int64())))[::-1])
        except InputError:
            raise InputError(
                f"the first column of {self._labels.path} must number the documents from 0, but "
                f"has none of those that the report shows, such as {rows[-1]}"
            ) from None
        return {row: labels[str(row)] for row in rows if str(row) in labels}


def _pick(titles: Iterable[Any], rows: list[int], model: "Topics") -> dict[int, str]:
    """Returns the titles of some rows, but for those that are missing."""
    import pandas as pd

    if not isinstance(titles, Iterable) or isinstance(titles, str | bytes | Mapping):
        raise InputError(f"titles must be a list or a column, not {short_repr(titles)}")
    listed = titles.to_pylist() if hasattr(titles, "to_pylist") else list(titles)
    if len(listed) != model.training["rows"]:
        raise InputError(
            f"there are {len(listed):,} titles, and the fit read {model.training['rows']:,} rows; "
            "give one for each, in their order"
        )
    return {row: str(listed[row]) for row in rows if pd.isna(listed[row]) is not True}


def _name_of(path: str) -> str:
    """A report is passed on, and its reader has no use for the writer's folders."""
    return Path(without_secrets(path)).absolute().name
