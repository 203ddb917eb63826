"""Turns a column of lines, or of token lists, into token lists."""

import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.errors import InputError


def token_lists(rows: pa.Array, lowercase: bool = False) -> pa.Array:
    if _is_text(rows.type):
        return _split(_lowered(rows) if lowercase else rows)
    if pa.types.is_list(rows.type) or pa.types.is_large_list(rows.type):
        kind = rows.type.value_type
        if _is_text(kind) and lowercase:
            return type(rows).from_arrays(rows.offsets, _lowered(rows.values))
        if _is_text(kind) or kind in (pa.int32(), pa.int64()):
            return rows
    raise InputError(
        f"the input column holds {rows.type}; it must hold text, or lists of strings or integers"
    )


def not_utf8() -> InputError:
    return InputError("the input is not UTF-8 text; convert it first, for example with iconv")


def check_utf8(strings: pa.Array) -> None:
    """Spark passes on whatever bytes a file held."""
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        raise not_utf8() from None


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _lowered(strings: pa.Array) -> pa.Array:
    check_utf8(strings)
    return pc.utf8_lower(strings)


def _split(lines: pa.Array) -> pa.Array:
    check_utf8(lines)
    # The mark starts a file, and so a line of files that were joined.
    lines = pc.utf8_trim_whitespace(pc.utf8_ltrim(lines, "\ufeff"))
    # Arrow splits an empty line into one empty token, and a null into none.
    blank = pc.equal(pc.binary_length(lines), 0)
    if blank.true_count:
        lines = pc.if_else(blank, None, lines)
    return pc.utf8_split_whitespace(lines)
