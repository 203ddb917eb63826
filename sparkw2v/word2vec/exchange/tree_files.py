"""Reads and writes a tree as text files with a line for each word. See docs/formats.md."""

import json
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.base.naming import named
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import first_repeat
from sparkw2v.storage.destinations import replacing
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.text import decode_text
from sparkw2v.word2vec.trees import Integers, Paths, Tree

_POINT, _CODE, _WORDS = _FILES = "tree_point", "tree_code", "tree_words"
_LONGEST_PATH = 10_000  # far beyond any useful tree; it bounds the time to refuse a stray file
_LARGEST = str(2**63 - 1)


def read_tree(folder: Folder) -> Tree:
    """Reads and checks a tree's files. A refusal names the file and the line."""
    for name in (_POINT, _CODE):
        if not folder.exists(name):
            cause = f"it has no {name}" if folder.exists() else "there is no such folder"
            raise InputError(f"{folder.path} is not a tree: {cause}")
    try:
        paths = _read_paths(folder)
        words = _read_words(folder, len(paths.lengths)) if folder.exists(_WORDS) else None
        return Tree.from_paths(paths, words)
    except InputError as error:  # each starts with the name of a file
        raise InputError(f"{folder.path.rstrip('/')}/{error}") from None


def check_destination(folder: Folder, overwrite: bool) -> None:
    """Refuses a folder that cannot be written, or holds a tree that may not be replaced."""
    folder.check_writable()
    if set(folder.children()) & set(_FILES) and not overwrite:
        raise InputError(
            f"{folder.path} already holds a tree; add {named('overwrite', True)} to replace it"
        )


def write_tree(tree: Tree, folder: Folder, overwrite: bool = False) -> None:
    """Writes a tree's files, and leaves other files in the folder alone."""
    check_destination(folder, overwrite)
    if len(tree) < 2:
        raise InputError("a tree of one word has no paths to write; it takes at least two words")
    paths = tree.paths()
    new = {_POINT: _text(paths.points, paths.lengths), _CODE: _text(paths.codes, paths.lengths)}
    if tree.words is not None:
        encode = json.JSONEncoder(ensure_ascii=False).encode
        new[_WORDS] = "".join(f"{encode(word)}\n" for word in tree.words.to_pylist()).encode()
    with replacing(folder, overwrite, lambda: set(folder.children()) & set(_FILES)):
        _replace_files(folder, new)


def _replace_files(folder: Folder, new: dict[str, bytes]) -> None:
    old = {name: folder.read(name) for name in _FILES if folder.exists(name)}
    replaced = []
    try:
        for name in _FILES:
            _put(folder, name, new.get(name))
            replaced.append(name)
    except BaseException:  # or new paths would be read with old words
        for name in replaced:
            _put(folder, name, old.get(name))
        raise


def _put(folder: Folder, name: str, content: bytes | None) -> None:
    if content is None:
        folder.remove(name)
    else:
        folder.write(name, content)


def _text(numbers: Integers, lengths: Integers) -> bytes:
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    rows = pa.LargeListArray.from_arrays(offsets, pa.array(numbers).cast(pa.large_string()))
    lines = pc.binary_join(rows, pa.scalar(" ", pa.large_string()))
    return "\n".join([*lines.to_pylist(), ""]).encode()


def _read_paths(folder: Folder) -> Paths:
    lengths, points = _read_numbers(folder, _POINT)
    turns, codes = _read_numbers(folder, _CODE)
    _check_line_count(_CODE, len(turns), len(lengths))
    for line in np.flatnonzero(lengths != turns)[:1]:
        cause = f"{turns[line]} turn(s) for the {lengths[line]} node(s) on that line of {_POINT}"
        _refuse(_CODE, line, f"{cause}; give one turn for each inner node, and leave out the leaf")
    return Paths(lengths, points, codes)


def _read_numbers(folder: Folder, name: str) -> tuple[Integers, Integers]:
    """Returns how many numbers each line of a file has, and all of the numbers."""
    rows = pc.ascii_split_whitespace(pa.array(_lines(folder, name), pa.large_string()))
    lengths, fields = pc.list_value_length(rows).to_numpy().astype(np.int64), rows.flatten()
    if name == _CODE:
        valid, wanted = pc.is_in(fields, pa.array(["0", "1"])), "turns of 0 or 1"
    else:
        digits = pc.binary_length(fields)
        spare = pc.if_else(pc.greater(fields, _LARGEST), len(_LARGEST) - 1, len(_LARGEST))
        valid = pc.and_(pc.ascii_is_decimal(fields), pc.less_equal(digits, spare))
        wanted = "node numbers from 0 to 2^63 - 1"
    if (odd := pc.index(valid, False).as_py()) >= 0:
        line = np.searchsorted(np.cumsum(lengths), odd, side="right")
        found = fields[odd].as_py()[:40]
        _refuse(name, line, f"expected {wanted}, separated by spaces, not {found!r}")
    for line in np.flatnonzero(lengths > _LONGEST_PATH)[:1]:
        _refuse(name, line, f"a path has at most {_LONGEST_PATH:,} steps; give each word a line")
    return lengths, fields.cast(pa.int64()).to_numpy()


def _read_words(folder: Folder, count: int) -> pa.Array:
    lines = _lines(folder, _WORDS)
    _check_line_count(_WORDS, len(lines), count)
    listed = [_word(text) for text in lines]
    for line, word in enumerate(listed):
        if word is None:
            wanted = 'a word in JSON\'s double quotes, as "paris", or a 64-bit integer'
            _refuse(_WORDS, line, f"expected {wanted}, not {lines[line][:40]!r}")
        if type(word) is not type(listed[0]):
            _refuse(_WORDS, line, "text and integers are mixed; quote every word, or none")
    words = pa.array(listed, pa.large_string() if isinstance(listed[0], str) else pa.int64())
    if repeat := first_repeat(words):
        first, second = repeat
        _refuse(_WORDS, second, f"{listed[first]!r} is also on line {first + 1}; list it once")
    return words


def _word(text: str) -> str | int | None:
    try:
        word = json.loads(text)
        if isinstance(word, str):
            word.encode()  # JSON can spell half a surrogate pair, which no token holds
            return word
    except (ValueError, RecursionError):
        return None
    return word if type(word) is int and -(2**63) <= word < 2**63 else None


def _lines(folder: Folder, name: str) -> list[str]:
    text = decode_text(folder.read(name), name)
    lines = [line.strip() for line in text.rstrip().split("\n")]
    if "" in lines:
        _refuse(name, lines.index(""), "it is blank, so a word is missing; give each word a line")
    return lines


def _check_line_count(name: str, lines: int, expected: int) -> None:
    if lines != expected:
        cause = f"it has {lines:,} line(s) and {_POINT} has {expected:,}"
        _refuse(name, min(lines, expected), f"{cause}; each needs one line for each word")


def _refuse(name: str, index: int | np.integer, cause: str) -> NoReturn:
    raise InputError(f"{name}, line {index + 1}: {cause}")
