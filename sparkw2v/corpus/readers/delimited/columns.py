"""Finds the wanted columns at the top of a table, and reads a small table whole."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyarrow import fs

from sparkw2v.base.naming import named
from sparkw2v.corpus.readers.delimited.layout import (
    NONE,
    USUAL_DELIMITERS,
    USUAL_MISSING,
    WHITESPACE,
    Column,
    Layout,
    LineError,
    are_whole_numbers,
)
from sparkw2v.corpus.readers.delimited.reader import (
    Head,
    Reader,
    Table,
    Top,
    blocks_of,
    read_top,
    without_attributes,
)
from sparkw2v.corpus.readers.delimited.records import split_line
from sparkw2v.corpus.readers.inputs import DELIMITERS, Inputs, plain_names, suffix_of
from sparkw2v.corpus.readers.lines import not_utf8
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.file_types import open_decompressed, type_of

_TOKEN_ROLES, _OWNER_ROLES = ("item", "src", "dst"), ("user", "session")


def table_of(inputs: Inputs) -> Table:
    """Returns what the inputs want of their files."""
    # With no header above it, a document may well start as a comment does.
    skips_comments = inputs.layout.header is not False or not inputs.column
    return Table(inputs.layout, skips_comments, partial(_head_of, inputs))


def top_of(lines: bytes, inputs: Inputs, is_last: bool) -> Top:
    """Reads the start of a file as the inputs' reader will."""
    table = table_of(inputs)
    return _plain_top(read_top(lines, table.layout, table.skips_comments, is_last), inputs)


def first_top(blocks: Iterable[bytes], inputs: Inputs) -> Top:
    """Reads blocks of a file's lines until they hold its first rows."""
    lines = b""
    for block in blocks:
        if (top := top_of(lines := lines + block, inputs, is_last=False)).rows:
            return top
    return top_of(lines, inputs, is_last=True)


def _plain_top(top: Top, inputs: Inputs) -> Top:
    """Gives the rows of an edge list their weights, in place of their attributes."""
    if not _may_have_attributes(inputs) or (lines := without_attributes(top.lines)) is top.lines:
        return top
    return read_top(lines, inputs.layout, skips_comments=True, is_last=False)


def numbered_columns(count: int) -> list[str]:
    """Returns the names of the columns of a table that has no header."""
    return [str(number + 1) for number in range(count)]


def header_text(top: Top) -> bytes | None:
    """Returns the first row as it is written, unless a row of data could well be the same."""
    if len(top.rows[0]) < 2 or any(name.isdecimal() for name in top.rows[0]):
        return None
    return top.layout.mark_fields(top.below(top.lines_above[0]).partition(b"\n")[0] + b"\n")[:-1]


def columns_error(error: InputError, top: Top, wanted: Sequence[str], last: str = "") -> InputError:
    """Adds to an error which options would find the wanted columns. `last` is the last resort."""
    own, names = top.layout.delimiter, plain_names(wanted)
    if top.layout.header is False:
        advice = f"if a title is above the table, add {named('skipRows')}"
    else:
        advice = f"if it has no header, add {named('header', False)} and number its columns from 1"
    splitting = []
    for delimiter in dict.fromkeys([own or ",", *USUAL_DELIMITERS]):
        try:
            other = read_top(top.lines, replace(top.layout, delimiter=delimiter), True, False)
        except LineError:
            continue
        flags = [named("delimiter", delimiter)] * (delimiter != own)
        found = next((at for at, row in enumerate(other.rows) if names <= plain_names(row)), None)
        if found:
            return title_error(other, found, flags)
        if flags and found == 0:
            return InputError(f"{error}; add {flags[0]}")
        if flags and other.rows and len(other.rows[0]) > len(top.rows[0]) == 1:
            splitting.append(f"is {flags[0]} right?")
    return InputError(f"{error}; {[*splitting, advice + last][0]}")


def title_error(top: Top, header: int, flags: Sequence[str] = ()) -> InputError:
    """Returns the error for a table whose header is not its first row."""
    title, above = " ".join(filter(None, top.rows[0])), top.lines_above[header]
    return InputError(
        f"the first row, {short_repr(title)}, is a title and the header is on line {above + 1}; "
        "add " + " ".join([*flags, named("skipRows", above)])
    )


def warn_if_header_may_be_a_row(top: Top, inputs: Inputs) -> None:
    """Warns of a first row that is both pandas' usual header and the usual first edge."""
    first = top.rows[0]
    if inputs.roles and inputs.layout.header is None and first == list(map(str, range(len(first)))):
        warnings.warn(
            f"the first row, {first}, is taken for the header; if it is data, add "
            f"{named('header', False)} and number the columns from 1, and if not, add "
            f"{named('header', True)}",
            stacklevel=1,
        )


def _head_of(inputs: Inputs, top: Top) -> Head:
    top, layout = _plain_top(top, inputs), top.layout
    comment = layout.comment or ("# " if inputs.edges else NONE)
    head = Head(layout, None, (), comment=None if comment == NONE else comment)
    if inputs.format == "adjlist":
        columns = tuple(Column(name, 0) for name in inputs.columns)
        return replace(head, columns=columns, lines_above=top.lines_above[0])
    names, has_header = _names(top, inputs)
    try:
        places = [names.index(name) for name in inputs.check_columns(names)]
    except InputError as error:
        if "\ufffd" in "".join(names):
            raise not_utf8() from None
        raise columns_error(error, top, inputs.columns) from None
    rows = [row for row in top.rows[has_header:] if len(row) == len(names)]
    roles = list(inputs.roles) or [""] * len(places)
    columns = tuple(
        _column(Column(name, place), role, [row[place] for row in rows], layout.missing)
        for name, place, role in zip(inputs.columns, places, roles, strict=True)
    )
    return replace(
        head,
        width=len(names),
        columns=columns,
        header=header_text(top) if has_header else None,
        keeps_blank_rows=not (inputs.roles or inputs.tag or inputs.weight),
        has_attributes=_may_have_attributes(inputs),
        lines_above=top.header_lines if has_header else top.lines_above[0],
    )


def _may_have_attributes(inputs: Inputs) -> bool:
    return inputs.format == "edgelist" and inputs.layout.delimiter == WHITESPACE


def _names(top: Top, inputs: Inputs) -> tuple[list[str], bool]:
    """Returns the names of the columns, and whether they are the first row."""
    first, wanted = top.rows[0], plain_names(inputs.columns)
    header, numbers = top.layout.header, numbered_columns(len(first))
    if header is False:
        return numbers, False
    if not wanted <= plain_names(first):
        for comment in (top.comment, top.comment.lstrip("#% ")):
            if wanted <= plain_names(names := split_line(comment, top.layout)) and len(
                names
            ) == len(first):
                return names, False
        if header is None and inputs.format == "edgelist":
            return numbers, False
    elif header is None and wanted <= set(numbers) and not _is_numbered_from_zero(first):
        if inputs.format == "edgelist":
            return numbers, False
        raise InputError(
            f"the first row, {first}, looks like data; add {named('header', False)} if it is, or "
            f"{named('header', True)} if it names the columns"
        )
    return first, True


def _is_numbered_from_zero(names: Sequence[str]) -> bool:
    """Says whether these are pandas' names for columns that have none, after any index."""
    numbers = [name for name in names if name]
    return numbers == list(map(str, range(len(numbers))))


def _column(column: Column, role: str, first: Sequence[str], missing: str | None) -> Column:
    if not role:
        return column
    is_numbered = role in (*_TOKEN_ROLES, *_OWNER_ROLES) and are_whole_numbers(first)
    # Among items or nodes that have names, `NA` may be Namibia and `null` a word.
    words: tuple[str, ...] = () if role in _TOKEN_ROLES and not is_numbered else USUAL_MISSING
    if missing is not None:
        words = tuple(filter(None, re.split(r"\s*,\s*", missing.strip())))
    return replace(column, missing=words, holds_numbered_ids=is_numbered)


def is_delimited(name: str, options: Layout) -> bool:
    """Says whether `read_whole` knows a file's delimiter."""
    return suffix_of(name) in DELIMITERS or bool(options.delimiter)


def read_whole(filesystem: fs.FileSystem, name: str, options: Layout, has_header: bool) -> pa.Table:
    """Reads a table whose first column holds tokens. Without `has_header`, any header is a row, and
    rows may differ in width.

    The options are also those of the input, which may be written otherwise. So the delimiter and
    the rows to skip apply only if the table needs them.
    """
    with open_decompressed(filesystem, name) as stream:
        blocks = list(filter(None, blocks_of(stream)))
    if not any(map(bytes.strip, blocks)):
        raise InputError("it is empty")
    _check_text(blocks)
    own = DELIMITERS.get(suffix_of(name))
    layouts = [
        Layout(delimiter, None, options.quote, options.comment, skip_rows)
        for skip_rows in (None, options.skip_rows)
        for delimiter in filter(None, (own, options.delimiter))
    ]
    fitting = (layout for layout in layouts if _starts_a_table(blocks[0], layout, has_header))
    table = Table(next(fitting, layouts[-1]), True, partial(_head_of_all_columns, has_header))
    batches = list((reader := Reader(table)).batches(blocks))
    if reader.head is None:
        raise InputError("it is empty")
    names = [column.name for column in reader.head.columns]
    return pa.Table.from_batches(batches, pa.schema([(name, pa.large_string()) for name in names]))


def _check_text(blocks: list[bytes]) -> None:
    if found := type_of(blocks[0]):
        raise InputError(f"it is not UTF-8 text: {found}")
    for number, block in enumerate(blocks):
        try:
            block.decode()
        except UnicodeDecodeError as error:
            line = b"".join([*blocks[:number], block[: error.start]]).count(b"\n") + 1
            raise InputError(f"it is not UTF-8 text, at line {line:,}; save it as UTF-8") from None


def _starts_a_table(lines: bytes, layout: Layout, has_header: bool) -> bool:
    try:
        top = read_top(lines, layout, skips_comments=True, is_last=False)
    except InputError:
        return False
    first = _first_of_table(top)
    return first is not None and (first == 0 or not has_header)


def _first_of_table(top: Top) -> int | None:
    """Returns the first row that is no title, or None if the rows are not split into fields."""
    first = next((at for at, row in enumerate(top.rows) if sum(map(bool, row)) > 1), None)
    # A stray comma in a field does not make a table of them.
    rows = top.rows[first:]
    return first if sum(len(row) > 1 for row in rows) * 2 > len(rows) else None


def _head_of_all_columns(has_header: bool, top: Top) -> Head:
    first = _first_of_table(top)
    if first is None or (first and has_header and _other_delimiter(top)):
        flag = _other_delimiter(top)
        raise InputError(
            "it needs two columns or more, and the token in the first; "
            + (f"add {flag}" if flag else "a .csv has commas, and a .tsv tabs")
        )
    if first and has_header:
        raise title_error(top, first)
    names, rows, above = top.rows[first], top.rows[first + 1 :], top.lines_above[first]
    header = None
    if not has_header:
        names = numbered_columns(len(names))
    elif (
        len(commented := split_line(top.comment, top.layout)) == len(names)
        and not top.layout.comment
    ):
        names = commented  # as NumPy writes a header
    else:
        above, header = top.header_lines, header_text(top)
    columns = [Column(name, place) for place, name in enumerate(names)]
    for place in range(1 if top.rows[first][0] else 2):  # the tokens, after any index
        if are_whole_numbers([row[place] for row in rows if len(row) > place]):
            columns[place] = Column(names[place], place, USUAL_MISSING, holds_numbered_ids=True)
    comment = None if top.layout.comment == NONE else top.layout.comment
    head = Head(top.layout, len(names), tuple(columns), header, comment, lines_above=above)
    return replace(head, is_ragged=not has_header)


def _other_delimiter(top: Top) -> str | None:
    """Returns the flag for a delimiter that splits the rows where the given one does not."""
    for delimiter in (each for each in USUAL_DELIMITERS if each != top.layout.delimiter):
        layout = replace(top.layout, delimiter=delimiter)
        # Any title has spaces.
        is_usable = delimiter != WHITESPACE or _first_of_table(top) is None
        if is_usable and _starts_a_table(top.lines, layout, has_header=False):
            return named("delimiter", delimiter)
    return None
