"""Runs the one reader of delimited tables in Spark's tasks, on the lines that Spark gives them.

Spark cuts a large file into pieces at any line, even inside a quoted field. So a survey reads each
piece from a guess of what the piece before leaves it. It is repeated until every guess was right,
which takes one pass if no field crosses a cut, and seldom more than two otherwise.
"""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from sparkw2v.corpus.readers.delimited.columns import table_of, top_of
from sparkw2v.corpus.readers.delimited.layout import LineError
from sparkw2v.corpus.readers.delimited.reader import Head, Reader, Top
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.readers.lines import not_utf8
from sparkw2v.corpus.readers.mistakes import FIRST_BYTES, FIRST_ROWS, Skipped, starts_of
from sparkw2v.corpus.readers.sessions import TIE_SAMPLE
from sparkw2v.corpus.readers.shapes import detect_table_layout
from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.spark.corpus.bad_files import FILE, OFFSET, refuse_other_types
from sparkw2v.spark.corpus.converting import Conversion
from sparkw2v.spark.platform.compat import from_arrow_schema
from sparkw2v.spark.platform.tasks import Batches, map_in_arrow

Piece = tuple[str | int, int]
"""A file's name or its hash, and the offset at which the piece starts."""


class _Start(NamedTuple):
    """What a piece is read from."""

    head: Head | None = None
    rest: bytes = b""
    is_last: bool = False
    """Set only where a piece ends in an open quote that no later one can close."""


@dataclass
class _Survey:
    """What reading a piece found."""

    skipped: Skipped
    head: Head | None = None
    rest: bytes = b""
    lines: int = 0
    has_quotes: bool = False
    fault: InputError | None = None
    first: list[pa.RecordBatch] = field(default_factory=list)


@dataclass(frozen=True)
class _Plan:
    """What the tasks know of the files."""

    inputs: Inputs
    head: Head | None
    """That of the file that the driver looked at, and the guess for the others."""
    first_file: str | int
    starts: dict[Piece, _Start] = field(default_factory=dict)
    rests: dict[Piece, bytes] = field(default_factory=dict)

    def start_of(self, piece: Piece) -> _Start:
        return self.starts.get(piece, _Start(self.head if piece[1] else None))


class DelimitedFiles:
    """Delimited files that are known to be sound. Making one reads them, and names any fault."""

    def __init__(self, lines: DataFrame, inputs: Inputs, files: int) -> None:
        self._lines, self._has_origin = lines, files > 1 and inputs.column is not None
        # A name on each line would outweigh a short row, and only rows of tokens need their order.
        self._file = sql.col(FILE) if self._has_origin else sql.xxhash64(FILE)
        name, file, top = self._first_top(inputs)
        try:
            self.inputs = inputs = detect_table_layout(inputs, top)
            top = top_of(top.lines, inputs, is_last=False)
            self._plan = _Plan(inputs, table_of(inputs).head_of(top) if top.rows else None, file)
        except InputError as error:
            raise _named(name, error) from None
        while not self._agree(surveys := self._surveys()):
            pass
        self._plan.rests.update({piece: each.rest for piece, each in surveys if each.rest})
        self.skipped = Skipped(inputs.roles)
        for _, survey in surveys:
            self.skipped.merge(survey.skipped)
        first = [batch for _, survey in surveys for batch in survey.first]
        self.first = pa.Table.from_batches(first, _schema(inputs))
        """The first events, or the starts of the first rows."""

    def rows(self, convert: Conversion | None = None) -> DataFrame:
        """Returns events or edges by their roles, or `tokens` with any `origin`, tag or weight."""
        none = pa.RecordBatch.from_pylist([], _schema(self.inputs))
        origin = "" if self._has_origin else None
        schema = from_arrow_schema(_finished(none, origin, convert).schema)
        task = partial(_read_task, self._plan, self._has_origin, convert)
        return map_in_arrow(self._pieces(), task, schema)

    def _pieces(self) -> DataFrame:
        line = sql.col("value").cast("binary")
        return self._lines.select(line.alias("line"), self._file.alias("file"), OFFSET)

    def _first_top(self, inputs: Inputs) -> tuple[str, str | int, Top]:
        """Returns the name, the key and the top of the file that Spark reads first."""
        wanted = self._lines.select(sql.col("value").cast("binary"), FILE, self._file)
        count = 2 * FIRST_ROWS
        while rows := wanted.limit(count).collect():
            _, name, file = rows[0]
            own = [bytes(row[0]) + b"\n" for row in rows if row[1] == name]
            refuse_other_types(name, "csv", b"".join(own[:FIRST_BYTES]))
            try:
                top = top_of(b"".join(own), inputs, is_last=len(own) < count)
            except InputError as error:
                raise _named(name, error) from None
            if top.rows or len(own) < count:
                return name, file, top
            count *= 16
        raise InputError("the corpus is empty: the table has no rows")

    def _surveys(self) -> list[tuple[Piece, _Survey]]:
        task = partial(_survey_task, self._plan)
        found = map_in_arrow(self._pieces(), task, "survey binary").collect()
        return sorted((pickle.loads(row[0]) for row in found), key=itemgetter(0))

    def _agree(self, surveys: list[tuple[Piece, _Survey]]) -> bool:
        """Says whether each piece started as the one before it ended, and corrects the guesses.
        Raises the first fault that no wrong guess can have caused."""
        plan, all_agree = self._plan, True
        for file, group in groupby(surveys, lambda each: each[0][0]):
            pieces, start, lines, agrees = list(group), _Start(), 0, True
            last_quoted = max((piece for piece, each in pieces if each.has_quotes), default=None)
            for piece, survey in pieces:
                guess = plan.start_of(piece)
                if piece == pieces[-1][0] or (piece == last_quoted and survey.head):
                    start = start._replace(is_last=guess.is_last or bool(survey.rest))
                if start != guess:
                    plan.starts[piece], agrees, all_agree = start, False, False
                if survey.fault and agrees:
                    raise _named(self._name_of(file), survey.fault, lines)
                start, lines = _Start(start.head or survey.head, survey.rest), lines + survey.lines
        return all_agree

    def _name_of(self, file: str | int) -> str:
        names = self._lines.select(FILE, self._file).distinct().collect()
        return str(next(name for name, key in names if key == file))


def _named(name: str, error: InputError, lines_above: int = 0) -> InputError:
    if isinstance(error, LineError):
        return InputError(f"{name}, {LineError(error.line + lines_above, error.fault)}")
    # The command finds the line of a bad byte.
    return error if str(error) == str(not_utf8()) else InputError(f"{name}: {error}")


def _schema(inputs: Inputs) -> pa.Schema:
    return pa.schema([(role, pa.string()) for role in inputs.column_roles])


def _as_spark_holds(batch: pa.RecordBatch, inputs: Inputs) -> pa.RecordBatch:
    return pa.record_batch(
        [each.cast(pa.string()) for each in batch.columns], schema=_schema(inputs)
    )


def _finished(
    batch: pa.RecordBatch, origin: str | None, convert: Conversion | None
) -> pa.RecordBatch:
    if origin is not None:
        batch = batch.add_column(1, "origin", pa.repeat(origin, len(batch)))
    return convert(batch) if convert else batch


def _survey_task(plan: _Plan, batches: Batches) -> Batches:
    inputs = plan.inputs
    for piece, blocks in _pieces(batches):
        head, rest, is_last = plan.start_of(piece)
        reader, survey = Reader(table_of(inputs), head, rest), _Survey(Skipped(inputs.roles))
        for block, ends_file in reader.coalesce(blocks, is_last):
            survey.has_quotes |= inputs.layout.quote_mark in block
            try:
                batch = reader.read(block, ends_file) if reader.head or not survey.fault else None
            except InputError as error:  # it may come of a wrong guess, so the rest still counts
                survey.fault, batch = survey.fault or error, None
            if batch is not None:
                if inputs.roles:
                    survey.skipped.add(batch, "csv")
                if piece == (plan.first_file, 0) and not survey.first:
                    survey.first = [_first_rows(_as_spark_holds(batch, inputs), inputs)]
        survey = replace(survey, head=reader.head, rest=reader.rest, lines=reader.lines)
        yield pa.record_batch({"survey": [pickle.dumps((piece, survey))]})


def _first_rows(batch: pa.RecordBatch, inputs: Inputs) -> pa.RecordBatch:
    """Returns a copy of the first events, or of the starts of the first rows."""
    if inputs.roles:
        return batch.take(pa.array(range(min(len(batch), TIE_SAMPLE)), pa.int32()))
    columns = (pa.array(starts_of(each), pa.binary()).view(pa.string()) for each in batch.columns)
    return pa.record_batch(list(columns), schema=batch.schema)


def _read_task(
    plan: _Plan, has_origin: bool, convert: Conversion | None, batches: Batches
) -> Batches:
    for piece, blocks in _pieces(batches):
        head, rest, is_last = plan.start_of(piece)
        reader = Reader(table_of(plan.inputs), head, rest)
        origin = f"{piece[0]} {piece[1]:019}" if has_origin else None
        for batch in reader.batches(blocks, is_last):
            yield _finished(_as_spark_holds(batch, plan.inputs), origin, convert)
        if reader.rest != plan.rests.get(piece, b""):
            raise Sparkw2vError("the input changed while it was read; run the command again")


def _pieces(batches: Batches) -> Iterator[tuple[Piece, Iterator[bytes]]]:
    """Yields each piece of a task's lines, as blocks of text."""
    blocks = (block for batch in batches for block in _blocks(batch))
    for piece, group in groupby(blocks, itemgetter(0)):
        yield piece, map(itemgetter(1), group)


def _blocks(batch: pa.RecordBatch) -> Iterator[tuple[Piece, bytes]]:
    lines, files, offsets = batch.columns
    ends = {
        end for each in (files, offsets) for end in pc.run_end_encode(each).run_ends.to_pylist()
    }
    start = 0
    for end in sorted(ends):
        whole = pa.ListArray.from_arrays([start, end], lines)
        text = pc.binary_join(whole, pa.scalar(b"\n", lines.type))[0].as_py()
        yield (files[start].as_py(), offsets[start].as_py()), text + b"\n"
        start = end
