"""Reads vectors from text: a word and its numbers on each line, under a header or not.

Text is UTF-8. A byte-order mark, CRLF, tabs, blank lines and trailing blanks make no difference.
A line's last fields are the vector and the rest is the word, so a word may hold spaces. Only a
header tells `Gate 12` from a further dimension: GloVe text with such a word is refused, unless
every word ends in a number, which nothing can show. A blank before or after a word is part of it,
with a warning, unless the first 100 lines show it to be padding. An empty word is refused, as is a
line break within one, and a line of over 4 Mi characters.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.storage.checks import first_refused, null_where, short_repr
from sparkw2v.word2vec.exchange import vector_files
from sparkw2v.word2vec.exchange.vector_files import (
    NUMBER,
    WHITE_SPACE,
    FileFormatError,
    Skipping,
    VectorBlock,
    how_to_skip,
    pluralise,
)
from sparkw2v.word2vec.settings import MAX_VECTOR_SIZE

_FIELD = re.compile(r"\S+", re.ASCII)  # a no-break space belongs to its word
_WIDE_GAP = re.compile(r"\s\s", re.ASCII)

_MAX_LINE = 4 << 20  # room for the most dimensions, at 60 characters each
_SAMPLE_LINES = 100
_UNDECODED = re.compile("[\udc80-\udcff]")
_ONE_SEPARATOR = f"^[^{WHITE_SPACE}]+[{WHITE_SPACE}][^{WHITE_SPACE}]"
_DOUBTS = {
    "a blank at the start or end": f"^[{WHITE_SPACE}]|[{WHITE_SPACE}]$",
    "a fraction at the end that may be a stray value": rf"[{WHITE_SPACE}][-+]?\d*\.\d[-+\deE]*$",
}
"""Words that the layout allows, but that a slip would give too."""
_IF_BINARY = "if the file is binary, its format is word2vec-binary"

_Line = tuple[int, str]


@dataclass(frozen=True)
class LineLayout:
    """How one file sets out its lines. The last `size` fields of each are the vector."""

    size: int
    has_header: bool
    is_aligned: bool = False
    """Whether blanks pad the numbers, so that those around a word are padding too."""
    indent: str = ""
    gap: str = ""
    """The blanks that every word has before and after it, apart from one separator."""

    @classmethod
    def of(cls, sample: Sequence[str], size: int, header: str | None) -> "LineLayout":
        """Works the layout out from a file's first lines, and refuses a header that they belie."""
        parts = [found for line in sample if (found := _cut(line, size))]
        if header and parts and _have_more_numbers(parts):
            raise ValueError(
                f"its header says {size:,} dimensions, but its first lines all end in more "
                f"numbers than that, starting with {short_repr(sample[0])}; correct the header"
            )
        lines, words = [*sample, *filter(None, [header])], [word for word, _ in parts]
        return cls(
            size,
            header is not None,
            any(_WIDE_GAP.search(values) for _, values in parts),
            _common([line.removesuffix(line.lstrip(WHITE_SPACE)) for line in lines]),
            _common([word.removeprefix(word.rstrip(WHITE_SPACE)) for word in words]),
        )

    def word(self, line: str) -> str:
        """Returns a line's word, or raises a ValueError if it has too few or too many numbers."""
        word = (_cut(line, self.size) or [""])[0]
        word = word.removeprefix(self.indent).removesuffix(self.gap)
        word = word.strip(WHITE_SPACE) if self.is_aligned else word
        extra_rows = _FIELD.findall(word)[1:]
        # Two fractions are the remains of a longer vector, or of a line that lost its end.
        fits = word and sum(map(_is_fraction, extra_rows)) < 2
        if fits and (self.has_header or not (extra_rows and NUMBER.fullmatch(extra_rows[-1]))):
            return word
        word, numbers = split_at_first_number(line)
        otherwise = (
            "has a wrong header"
            if self.has_header
            else "has a word that ends in a number, and so needs the header of word2vec-text"
        )
        raise ValueError(
            f"{short_repr(word)} has {len(numbers):,} numbers, not {self.size:,}; the file is cut "
            f"short, mixes dimensions or {otherwise}"
        )


def split_at_first_number(line: str) -> tuple[str, list[str]]:
    """Returns a word that may hold spaces, and the other fields."""
    fields = list(_FIELD.finditer(line))
    start = next((i for i, f in enumerate(fields) if i and NUMBER.fullmatch(f[0])), len(fields))
    return line[: fields[start - 1].end()], [field[0] for field in fields[start:]]


def _cut(line: str, size: int) -> tuple[str, str] | None:
    """Cuts a line at the one blank before its last `size` fields."""
    data = line.encode(errors="surrogateescape").rstrip()  # bytes know only ASCII's blanks
    fields = data.rsplit(None, size)
    if len(fields) < size:
        return None
    values = data[len(fields[0]) if len(fields) > size else 0 :].lstrip()
    word = data[: -len(values)][:-1]
    return word.decode(errors="surrogateescape"), values.decode(errors="surrogateescape")


def _have_more_numbers(parts: Sequence[tuple[str, str]]) -> bool:
    """Says whether every word ends in a number that could as well be one of its values."""
    ends = [_FIELD.findall(word)[1:][-1:] for word, _ in parts]
    if not all(end and NUMBER.fullmatch(end[0]) for end in ends):
        return False
    values = (value for _, values in parts for value in values.split())
    return any(_is_fraction(end[0]) for end in ends) or not any(map(_is_fraction, values))


def _is_fraction(field: str) -> bool:
    return bool(NUMBER.fullmatch(field)) and not field.lstrip("+-").isdigit()


def _common(blanks: list[str]) -> str:
    return commonprefix(blanks) if len(blanks) > 1 else ""  # noqa: RUF071


def read_word2vec(
    stream: pa.NativeFile, limit: int | None, skipping: Skipping
) -> Iterator[VectorBlock]:
    """Yields the first `limit` lines under a word2vec header, or all, in blocks."""
    lines = _lines(stream)
    place, header = _first(lines)
    words, size = vector_files.parse_header(header)
    line_layout, lines = _laid_out(lines, size, header)
    wanted, found = min(words, limit or words), 0
    for block in _blocks(islice(lines, wanted), line_layout, skipping):
        place, found = block.places[-1], found + len(block.places)
        yield block
    if found < wanted:
        raise vector_files.too_few(place, found, words)
    if wanted != limit and (surplus := next(lines, None)):
        raise vector_files.too_many(surplus[0], words)


def read_glove(
    stream: pa.NativeFile, limit: int | None, skipping: Skipping
) -> Iterator[VectorBlock]:
    """Yields the first `limit` lines of a file with no header, or all, in blocks."""
    lines = _lines(stream)
    place, line = first = _first(lines)
    if vector_files.HEADER.fullmatch(line):
        raise FileFormatError(
            place, f"{short_repr(line)} is a header; use word2vec-text or word2vec-binary"
        )
    size = len(split_at_first_number(line)[1])
    if not 1 <= size <= MAX_VECTOR_SIZE:
        raise _flaw(
            first, f"expected a word and 1 to {MAX_VECTOR_SIZE:,} numbers, not {short_repr(line)}"
        )
    line_layout, lines = _laid_out(chain([first], lines), size, None)
    yield from _blocks(islice(lines, limit), line_layout, skipping)


def _lines(stream: pa.NativeFile) -> Iterator[_Line]:
    """Yields the lines that are not blank, with their numbers and no trailing blanks."""
    file = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
    for place, line in enumerate(iter(partial(file.readline, _MAX_LINE), ""), 1):
        if len(line) == _MAX_LINE:
            raise _flaw((place, line), f"it has no end within {_MAX_LINE:,} characters")
        if line := line.rstrip(WHITE_SPACE):
            yield place, line


def _first(lines: Iterator[_Line]) -> _Line:
    for line in lines:
        return line
    raise ValueError("it is empty")


def _laid_out(
    lines: Iterator[_Line], size: int, header: str | None
) -> tuple[LineLayout, Iterator[_Line]]:
    """Returns the layout of the first lines, which no limit changes, and all the lines again."""
    sample = _batch(islice(lines, _SAMPLE_LINES))
    return LineLayout.of([text for _, text in sample], size, header), chain(sample, lines)


def _batch(lines: Iterator[_Line]) -> list[_Line]:
    batch, characters = [], 0
    for line in lines:
        batch.append(line)
        if (characters := characters + len(line[1])) >= vector_files.BLOCK_BYTES:
            break
    return batch


def _blocks(
    lines: Iterator[_Line], line_layout: LineLayout, skipping: Skipping
) -> Iterator[VectorBlock]:
    counts, firsts = Counter[str](), dict[str, str]()
    while batch := _batch(lines):
        block = _parse(batch, line_layout, skipping.skip_undecodable)
        for doubt, pattern in _DOUBTS.items():
            rows = np.flatnonzero(pc.match_substring_regex(block.words, pattern).fill_null(False))
            counts[doubt] += len(rows)
            if len(rows) and doubt not in firsts:
                word, place = block.words[rows[0]].as_py(), block.places[rows[0]]
                firsts[doubt] = f"{short_repr(word)} {skipping.at(place)}"
        yield block
    for doubt, first in firsts.items():
        skipping.notes.append(
            f"read {pluralise(counts[doubt], 'word')} with {doubt}, starting with {first}"
        )


def _parse(batch: list[_Line], line_layout: LineLayout, skip_undecodable: bool) -> VectorBlock:
    size, (places, lines) = line_layout.size, zip(*batch, strict=True)
    undecodable = [not line.isascii() and bool(_UNDECODED.search(line)) for line in lines]
    if any(undecodable):
        if not skip_undecodable:
            cause = f"it is not UTF-8; {_IF_BINARY}; if not, convert it, or {how_to_skip()}"
            raise FileFormatError(places[undecodable.index(True)], cause)
        lines = tuple(_UNDECODED.sub("\ufffd", line) for line in lines)
    texts = pa.array(lines, pa.large_string())
    fields = pc.ascii_split_whitespace(pc.ascii_ltrim_whitespace(texts))
    offsets = fields.offsets.to_numpy()
    words = fields.values.take(offsets[:-1])
    is_plain = np.diff(offsets) == size + 1
    if not line_layout.is_aligned:
        is_plain &= np.asarray(pc.match_substring_regex(texts, _ONE_SEPARATOR))
    if not is_plain.all():
        listed = words.to_pylist()
        for row in np.flatnonzero(~is_plain):
            try:
                listed[row] = line_layout.word(lines[row])
            except ValueError as error:
                raise _flaw(batch[row], str(error)) from None
        words = pa.array(listed, pa.large_string())
    numbers = fields.values.take((offsets[1:, None] + np.arange(-size, 0)).ravel())
    try:
        vectors = numbers.cast(pa.float32()).to_numpy().reshape(-1, size)
    except pa.ArrowInvalid:
        at = first_refused(numbers, lambda some: some.cast(pa.float32()))
        cause = f"{short_repr(numbers[at].as_py())} is not a number"
        raise _flaw(batch[at // size], cause) from None
    return VectorBlock(np.array(places), null_where(undecodable, words), vectors)


def _flaw(line: _Line, cause: str) -> FileFormatError:
    place, text = line
    return FileFormatError(
        place, f"it is not text; {_IF_BINARY}" if vector_files.CONTROL.search(text) else cause
    )
