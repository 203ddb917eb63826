"""What the layouts of vector files share, and word2vec's binary layout.

That has a line `WORDS DIMENSIONS`, and then each word, a space and its little-endian float32s. A
record is read with or without a newline after it, and written with one. A word that holds a space
is refused for the values that it garbles, which with very few dimensions may go unnoticed.

In every layout, memory follows what has been read, and never what a header claims.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.native.tables import MAX_WORDS
from sparkw2v.storage.checks import first_repeat, require_positive, short_repr
from sparkw2v.storage.parts import as_lists
from sparkw2v.word2vec.settings import MAX_VECTOR_SIZE

WHITE_SPACE = " \t\n\r\v\f"
MAX_WORD_BYTES = 1 << 16
BLOCK_BYTES = 1 << 20
HEADER = re.compile(r"\s*(\d{1,99})\s+(\d{1,99})\s*", re.ASCII)
NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.ASCII | re.IGNORECASE)
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
"""Binary floats are full of these, and text has none."""

_OUT_OF_STEP = "the header's number of dimensions is wrong, or the file is damaged"
_SAVE_AS_TEXT = "save the vectors as text, or with the white space replaced"
_LOOKAHEAD = 256
_TEXT_TO_A_SPACE = re.compile(rb"[^\0-\x1f]{0,%d} " % (_LOOKAHEAD - 1))
_USUAL_SIZES = 1e-9, 1e5


class VectorBlock(NamedTuple):
    """Some consecutive words of a vector file, and their vectors."""

    places: NDArray[np.int64]
    """Each row's line or record number."""
    words: pa.Array
    """A word that is to be skipped is null."""
    vectors: Floats


class FileFormatError(ValueError):
    """A vector file is malformed at the line or record numbered `place`."""

    def __init__(self, place: int, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def parse_header(line: str) -> tuple[int, int]:
    """Returns the number of words, and of dimensions, that a header states."""
    if not (match := HEADER.fullmatch(line)):
        raise ValueError(
            f"it must start with the numbers of words and dimensions, not {short_repr(line)}; text "
            "without that header is the format glove"
        )
    return (
        require_positive(int(match[1]), MAX_WORDS, "the header's number of words"),
        require_positive(int(match[2]), MAX_VECTOR_SIZE, "the header's number of dimensions"),
    )


def check_finite(block: VectorBlock) -> None:
    """Refuses a NaN or an infinity, and names the word that has it."""
    for row in np.flatnonzero(~np.isfinite(block.vectors).all(axis=1)):
        word = short_repr(block.words[row].as_py())
        raise FileFormatError(block.places[row], f"{word} has a value that is not a finite float32")


def too_few(place: int, found: int, promised: int) -> FileFormatError:
    """Returns the error for a file with fewer words than its header promises."""
    return FileFormatError(
        place,
        f"the file ends after {found:,} of the {promised:,} words that its header promises; it is "
        "cut short, or the header is wrong",
    )


def too_many(place: int, promised: int) -> FileFormatError:
    """Returns the error for a file with more words than its header promises."""
    return FileFormatError(
        place, f"the file goes on after the {promised:,} words that its header promises; correct it"
    )


def how_to_skip() -> str:
    """Returns the advice for a word that is not UTF-8."""
    return f"{named('skipUndecodable', True)} leaves such words out"


@dataclass
class Skipping:
    """Chooses the words to keep of one file, whose places are counted in `unit`."""

    unit: str
    skip_undecodable: bool
    notes: list[str] = field(default_factory=list)
    """What to warn of, once the whole file has been read."""

    def decode(self, raw: bytes, place: int, other_cause: str = "") -> str | None:
        """Returns the word, or None for one that is not UTF-8 and is to be skipped."""
        try:
            return raw.decode()
        except UnicodeError:
            if self.skip_undecodable:
                return None
            cause = f"the word {short_repr(raw)} is not UTF-8; {other_cause}{how_to_skip()}"
            raise FileFormatError(place, cause) from None

    def kept_rows(self, words: pa.Array, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the row where each word first comes. An undecodable word is a null."""
        known = np.flatnonzero(words.is_valid())
        if not len(known):
            raise ValueError("none of its words is UTF-8; convert it, for example with iconv")
        numbers = pc.dictionary_encode(words).indices.drop_null().to_numpy()
        is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
        if len(repeats := known[~is_first]):
            self.notes.append(
                "kept the first vector of each word and skipped "
                f"{pluralise(len(repeats), 'repeat')}, starting with "
                f"{short_repr(words[repeats[0]].as_py())} {self.at(places[repeats[0]])}"
            )
        if words.null_count:
            first = places[np.argmax(words.is_null())]
            skipped = pluralise(words.null_count, "undecodable word")
            self.notes.append(f"skipped {skipped}, starting {self.at(first)}")
        return known[is_first]

    def at(self, place: int) -> str:
        return f"at {self.unit} {place:,}"


def pluralise(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def compact_rows(matrix: Floats, rows: NDArray[np.int64]) -> Floats:
    """Moves these ascending rows to the top, in place: a copy would double the memory."""
    if len(rows) < len(matrix):
        step = max(BLOCK_BYTES // matrix[0].nbytes, 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            matrix[start : start + len(some)] = matrix[some]
    return matrix[: len(rows)]


def format_vectors(vectors: Floats, separator: str = " ") -> pa.Array:
    """Formats each vector, in the fewest digits that give each float32 back."""
    return pc.binary_join(as_lists(vectors).cast(pa.list_(pa.string())), separator)


class Spelling:
    """Turns tokens into the words of one file, block by block."""

    def __init__(self, format: str, replace_spaces: str | None) -> None:
        if replace_spaces and re.search(f"[{WHITE_SPACE}\0\ud800-\udfff]", replace_spaces):
            raise InputError(f"{replace_spaces!r} cannot replace white space; choose one like '_'")
        self._format, self._replacement = format, replace_spaces
        self._tokens: list[pa.Array] = []

    def words(self, tokens: pa.Array) -> pa.Array:
        """Returns the tokens as the file spells them, and refuses one that it cannot hold."""
        tokens = tokens.cast(pa.large_string())
        words = self._replaced(tokens)
        causes = {
            f"[{WHITE_SPACE}]": f"it has white space; set {named('replaceSpaces')}, or",
            "^$": "it is empty;",
            r"\x00": "it has a NUL, where C programs end it;",
        }
        flaws = {cause: pc.match_substring_regex(words, flaw) for flaw, cause in causes.items()}
        too_long = pc.greater(pc.binary_length(words), MAX_WORD_BYTES)
        flaws[f"it is longer than {MAX_WORD_BYTES:,} bytes;"] = too_long
        for cause, flawed in flaws.items():
            if (row := pc.index(flawed, True).as_py()) >= 0:
                raise InputError(
                    f"{self._format} cannot hold the token {short_repr(tokens[row].as_py())}: "
                    f"{cause} export as parquet, which holds any token"
                )
        if self._replacement is not None:
            self._tokens.append(tokens)
        return words

    def check_distinct(self) -> None:
        """Refuses a replacement that made one word of two. Call it after the last block."""
        if not self._tokens:
            return
        tokens = pa.concat_arrays(self._tokens)
        if repeat := first_repeat(self._replaced(tokens)):
            first, second = (short_repr(tokens[row].as_py()) for row in repeat)
            raise InputError(
                f"replacing white space with {self._replacement!r} makes one word of {first} and "
                f"{second}; choose another replacement, or export as parquet"
            )

    def _replaced(self, tokens: pa.Array) -> pa.Array:
        if self._replacement is not None:
            for space in WHITE_SPACE:
                tokens = pc.replace_substring(tokens, space, self._replacement)
        return tokens


def read_word2vec(
    stream: pa.NativeFile, limit: int | None, skipping: Skipping
) -> Iterator[VectorBlock]:
    """Yields the first `limit` records of a binary word2vec file, or all, in blocks."""
    header, _, data = stream.read(BLOCK_BYTES).partition(b"\n")
    words, size = parse_header(header.decode("utf-8-sig", "replace"))
    if _is_text(data):
        raise ValueError("it is text; its format is word2vec-text")
    wanted, found, records = min(words, limit or words), 0, _Records(words, size, skipping)
    while found < wanted:
        more = stream.read(BLOCK_BYTES)
        block, data = records.split(data + more, range(found + 1, wanted + 1), not more)
        found += len(block.places)
        yield block
        if found < wanted and not more:
            raise too_few(found + 1, found, words)
    if wanted != limit and (data + stream.read(BLOCK_BYTES)).strip():
        raise too_many(found + 1, words)


def _is_text(data: bytes) -> bool:
    """Says whether the data is text, which can have just the length of binary records and would
    pass for tiny floats."""
    fields = data.lstrip().partition(b"\n")[0].split()
    return bool(
        len(fields) > 1
        and NUMBER.fullmatch(fields[-1].decode("latin-1"))
        and not CONTROL.search(data[:4096].decode("latin-1"))
    )


class _Records:
    """Splits one file's records. The C tool ends each with a newline, and gensim ends none so."""

    def __init__(self, count: int, size: int, skipping: Skipping) -> None:
        self._count, self._size, self._skipping = count, size, skipping
        self._have_newlines: bool | None = None

    def split(self, data: bytes, places: range, is_last: bool) -> tuple[VectorBlock, bytes]:
        """Returns the whole records that `data` starts with, and what is left of it."""
        words, vectors, start = [], [], 0
        end = len(data) if is_last else len(data) - _LOOKAHEAD
        for place in places:
            space = data.find(b" ", start)
            if (len(data) if space < 0 else space) - start > MAX_WORD_BYTES:
                raise FileFormatError(
                    place, f"its word has no end in {MAX_WORD_BYTES:,} bytes; {_OUT_OF_STEP}"
                )
            stop = space + 1 + 4 * self._size
            if space < 0 or stop > end:
                break
            words.append(self._word(data[start:space], place))
            vectors.append(data[space + 1 : stop])
            has_newline = data.startswith(b"\n", stop)
            if text := _TEXT_TO_A_SPACE.match(data, space + 1):
                self._check_unspaced(data, start, text, place)
            if has_newline != self._have_newlines and place < self._count and stop < len(data):
                self._set_ending(has_newline, place)
            start = stop + has_newline
        matrix = np.frombuffer(b"".join(vectors), "<f4").reshape(-1, self._size)
        numbers = places.start + np.arange(len(words))
        return VectorBlock(numbers, pa.array(words, pa.large_string()), matrix), data[start:]

    def _word(self, raw: bytes, place: int) -> str | None:
        if b"\n" in raw or b"\0" in raw:
            cause = f"{short_repr(raw)} is not a word; a word holds white space, {_OUT_OF_STEP}"
            raise FileFormatError(place, cause)
        return self._skipping.decode(raw, place, f"unless {_OUT_OF_STEP}, ")

    def _set_ending(self, has_newline: bool, place: int) -> None:
        if self._have_newlines is not None:
            raise FileFormatError(
                place,
                "only some records end in a newline, so the file is damaged or a word near here "
                f"holds white space; {_SAVE_AS_TEXT}",
            )
        self._have_newlines = has_newline

    def _check_unspaced(self, data: bytes, start: int, text: re.Match[bytes], place: int) -> None:
        """Refuses a word that goes on after its first space, as gensim writes `new york`.

        Nothing marks one, and the records fall back into step after it. But its values are absurd
        as they stand, and usual if they start after a later space.
        """
        if self._are_usual(data, text.start()):
            return
        ending = b"\n" if data.startswith(b"\n", text.start() + 4 * self._size) else b""
        for at in range(text.start(), text.end()):
            fits = data.startswith(b" ", at) and data.startswith(ending, at + 1 + 4 * self._size)
            if fits and self._are_usual(data, at + 1):
                word = short_repr(data[start:at].decode(errors="replace"))
                cause = f"the word {word} holds a space, which ends a word here; {_SAVE_AS_TEXT}"
                raise FileFormatError(place, cause)

    def _are_usual(self, data: bytes, start: int) -> bool:
        if start + 4 * self._size > len(data):
            return False
        sizes, (least, most) = np.abs(np.frombuffer(data, "<f4", self._size, start)), _USUAL_SIZES
        return bool(((sizes == 0) | ((sizes > least) & (sizes < most))).all())
