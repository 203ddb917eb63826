"""Opens what `train` is given as a corpus: paths, an iterable of rows, a column or a table."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from sparkw2v.backends.backend import Source
from sparkw2v.backends.local import LocalBackend
from sparkw2v.base.machine import usable_cores
from sparkw2v.corpus.chunks import Chunk, make_chunks, tokens_of
from sparkw2v.corpus.local import InputSplit, SpooledCorpus
from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.phrases.settings import phrases_of
from sparkw2v.corpus.readers.batches import splits_of_batches
from sparkw2v.corpus.readers.columns import as_arrow, as_ids, is_column, row_batches
from sparkw2v.corpus.readers.files import local_splits
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.readers.mistakes import refuse_printed_lists, starts_of
from sparkw2v.corpus.readers.options import inputs_of
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import short_repr
from sparkw2v.word2vec.evaluation.comparison import RECENT

_KINDS = "paths, an iterable of token lists, or a column or table of pandas, polars or Arrow"
_ID_ROLES = "user", "item", "session", "src", "dst"


class JoinedRows:
    """Token lists that are joined as they are read. They can be read as often as their data can."""

    def __init__(
        self,
        read: Callable[[], Iterator[pa.Array]],
        phrasing: Phrasing,
        count: Callable[[], int | None],
    ) -> None:
        """`read` gives batches of token lists whose phrases are not joined yet, and `count` their
        number if it is known."""
        self._read, self.phrasing, self._count = read, phrasing, count

    def unjoined_batches(self) -> Iterator[pa.Array]:
        """Reads the rows, folded but not joined."""
        return map(self.phrasing.folded, self._read())

    def batches(self) -> Iterator[pa.Array]:
        """Reads the rows without making a Python object of any token."""
        return map(self.phrasing.joined, self._read())

    def followed_by(self, phrasing: Phrasing) -> "JoinedRows":
        """Returns these rows with further phrases joined."""
        both = self.phrasing.followed_by(phrasing)
        return JoinedRows(self._read if both else self.batches, both or phrasing, self._count)

    def __len__(self) -> int:
        if (count := self._count()) is None:
            raise TypeError("these rows have no len(), as their data has none; make a list of them")
        return count

    def __bool__(self) -> bool:
        return self._count() != 0

    def __iter__(self) -> Iterator[list[str]]:
        for rows in self.unjoined_batches():
            for chunk in make_chunks([rows]):
                yield from _as_lists(self.phrasing.joined_chunk(chunk))


def _as_lists(chunk: Chunk) -> Iterator[list[str]]:
    """Makes one string for each distinct word, which all its tokens share."""
    tokens = chunk.words.to_numpy(zero_copy_only=False).take(chunk.ids)
    bounds = [0, *np.cumsum(chunk.lengths).tolist()]
    return (tokens[start:stop].tolist() for start, stop in pairwise(bounds))


def source_of(data: Any, options: Mapping[str, Any]) -> Source:
    """Checks the data and the options for reading it. Nothing is read yet."""
    inputs, phrases = _inputs(data, options), phrases_of(options)
    if inputs.paths:
        return Source.of_files(LocalBackend(), inputs, phrases)
    if isinstance(data, JoinedRows) and not inputs.recorded and "phrases" not in options:
        # The fit does the joining, and so the model remembers the phrases.
        splits = ([batch] for batch in data.unjoined_batches())
        return Source(partial(_spool, splits), data.phrasing.folding, phrases=data.phrasing)
    return Source(
        lambda: _spool(_splits(data, inputs)),
        inputs.folding,
        phrases=phrases,
        is_weighted=inputs.is_weighted,
    )


def token_batches(data: Any, options: Mapping[str, Any]) -> Iterator[pa.Array]:
    """Reads data of any kind as batches of token lists, in its own order."""
    return map(tokens_of, _annotated(data, replace(_inputs(data, options), tag=None, weight=None)))


def baseline_batches(data: Any, options: Mapping[str, Any]) -> Iterator[pa.Array]:
    """Reads data of any kind as `comparison` takes it."""
    return _annotated(data, _inputs(data, options).for_baselines(RECENT))


def is_spark_frame(data: Any) -> bool:
    return hasattr(data, "sparkSession") and not hasattr(data, "iloc")


def _annotated(data: Any, inputs: Inputs) -> Iterator[pa.Array]:
    return chain.from_iterable(local_splits(inputs) if inputs.paths else _splits(data, inputs))


def row_count(data: Any) -> int | None:
    """Returns how many rows `token_batches` gives with no options, if that is known unread."""
    is_events = _is_table(data) and len(_column_names(data)) > 1
    return len(data) if isinstance(data, Sized) and not (is_events or _paths(data)) else None


def _spool(splits: Iterable[InputSplit]) -> SpooledCorpus:
    return SpooledCorpus(splits, usable_cores())


def _inputs(data: Any, options: Mapping[str, Any]) -> Inputs:
    if is_spark_frame(data):
        raise InputError(
            "this is a Spark DataFrame, and this call starts no Spark; give it to the fit of an "
            "Estimator, such as sparkw2v.Word2Vec"
        )
    inputs = inputs_of(_paths(data), options)
    if inputs.paths:
        return inputs
    if _is_table(data):
        names = _column_names(data)
        if len(names) > 1:
            inputs = inputs.for_table(list(map(str, names)), None)
        inputs.check_columns(names)
    elif not isinstance(data, Iterable) or isinstance(data, bytes | Mapping):
        raise InputError(f"the data is of type {type(data).__name__}; give {_KINDS}")
    elif inputs.columns:
        raise InputError(f"only a table has a column {inputs.columns[0]!r}, and this data is rows")
    return inputs


def _paths(data: Any) -> list[str]:
    """Returns the paths that the data is, or none if it is rows."""
    listed = data if isinstance(data, list | tuple) else [data]
    if not listed or not all(isinstance(each, str | os.PathLike) for each in listed):
        return []
    paths = [os.fspath(each) for each in listed]
    is_bare_name = listed is data and not re.search(r"[/*?[]", paths[0])
    if is_bare_name and not os.access(paths[0], os.F_OK):
        raise InputError(
            f"a list of strings is taken for paths, and there is no file {short_repr(paths[0])}; "
            "for text, give lists of tokens, as in [line.split() for line in lines]"
        )
    return paths


def _is_table(data: Any) -> bool:
    return not is_column(data) and hasattr(data, "columns") and hasattr(data, "__len__")


def _column_names(table: Any) -> list[Any]:
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def _column(table: Any, name: Any) -> Any:
    """Returns a column, whose name may have kept the spaces of a CSV header."""
    names = _column_names(table)
    return table[name if name in names else Inputs((), column=name).check_columns(names)[0]]


def _splits(data: Any, inputs: Inputs) -> Iterable[InputSplit]:
    """Returns parts that threads can read. Rows are drawn only as the parts are."""
    if inputs.roles:
        columns = {name: as_arrow(_column(data, name)) for name in inputs.columns}
        columns |= {n: as_ids(columns[n]) for role, n in inputs.roles.items() if role in _ID_ROLES}
        return splits_of_batches(inputs, pa.table(columns).to_batches())
    return chain.from_iterable(splits_of_batches(inputs, [each]) for each in _batches(data, inputs))


def _batches(data: Any, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    rows = _column(data, inputs.column or _column_names(data)[0]) if _is_table(data) else data
    further, done = {name: as_arrow(_column(data, name)) for name in inputs.columns[1:]}, 0
    for batch in rows.batches() if isinstance(rows, JoinedRows) else row_batches(rows):
        if not (done or inputs.strip_punctuation):
            refuse_printed_lists(starts_of(batch))
        columns = {inputs.column or "tokens": batch}
        for name, values in further.items():
            columns[name] = pa.concat_arrays(values[done : done + len(batch)].chunks)
        done += len(batch)
        yield pa.record_batch(columns)
