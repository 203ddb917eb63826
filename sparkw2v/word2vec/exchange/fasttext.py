"""Reads and writes fastText's .bin.

The file has a header, an entry for each word and then each label, the input matrix and the output
matrix. The input matrix has each word's own row, and then a row for each bucket of n-grams. A
word's vector is the mean of its own row and those of its n-grams. Vectors are the same here, in
fastText and in gensim to within float32 rounding, except that gensim gives n-grams to `</s>`.

Reading takes versions 11 and 12. It keeps the counts, every bucket that is not zeros (even under a
limit), the output matrix of negative sampling unless that is all zeros, and the settings that are
within our ranges. With `maxn` or `bucket` at 0 there are no subwords. Of a supervised model it
keeps only the words and their n-grams.

Writing gives every bucket a row. Unused ones are zeros, which are never held in memory and compress
away. A word's features go into its own row, missing output vectors are zeros, a missing count or
one of 0 is 1, and a model with no subwords has `maxn` and `bucket` at 0.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.native.matrices import Floats
from sparkw2v.native.tables import MAX_WORDS
from sparkw2v.storage.checks import require_positive, short_repr
from sparkw2v.storage.destinations import OutputFile
from sparkw2v.storage.file_types import writing_compressed
from sparkw2v.storage.parts import BlockMatrix, Matrix, stack_blocks
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.exchange import vector_files
from sparkw2v.word2vec.exchange.vector_files import (
    BLOCK_BYTES,
    MAX_WORD_BYTES,
    FileFormatError,
    Skipping,
    Spelling,
    compact_rows,
)
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import DECLARED, MAX_VECTOR_SIZE
from sparkw2v.word2vec.stored_model import parse_ngrams
from sparkw2v.word2vec.subwords import Ngrams, Subwords

FORMAT = "fasttext"
MAGIC = struct.pack("<i", 793712314)
HEADER = struct.Struct("<13id3i2q")
"""The fields of `Header`, which follow `MAGIC`."""
ENTRY_END = struct.Struct("<xqB")
"""What follows an entry's word: a NUL, its count, and 1 for a label or else 0."""
MATRIX_START = struct.Struct("<?2q")
"""Whether the matrix is quantised, and its numbers of rows and columns."""
QUANTISED = "it is quantised, as an .ftz is; give the .bin that it was made from"

_INT32 = 2**31 - 1
_CBOW, _SKIPGRAM, _SUPERVISED = 1, 2, 3
_TREE_LOSS, _NEGATIVE_LOSS = 1, 2

_CUT_SHORT = "it is cut short, or its header is wrong"
_OUT_OF_STEP = "the header's number of words is wrong, or the file is damaged"
_ENTRIES_PER_BLOCK, _SUM_VALUES = 1 << 14, 1 << 18

_BLOCK_VALUES, _PASS_VALUES = 1 << 18, 1 << 24


class Header(NamedTuple):
    """The settings of the fit, and the sizes of what follows."""

    version: int
    size: int
    window: int
    epochs: int
    min_count: int
    negative: int
    word_ngrams: int
    loss: int
    architecture: int
    buckets: int
    shortest: int
    longest: int
    step_update_rate: int
    sample: float
    entries: int
    words: int
    labels: int
    tokens: int
    pruned_buckets: int
    """How many buckets quantising kept, or -1 if it pruned none."""

    @classmethod
    def of(cls, model: Embedding, tokens: int) -> "Header":
        """Describes a model. A setting that it does not record gets our default."""

        def setting(name: str) -> Any:
            given = model.trained_params.get(name)
            return DECLARED[name].default if given is None else given

        words, size = model.vectors.shape
        ngrams = model.subwords.ngrams if model.subwords else Ngrams(0, 0, 0)
        if words + ngrams.buckets > _INT32:
            raise InputError(
                f"fastText cannot number {words:,} words and {ngrams.buckets:,} buckets, as it "
                "holds fewer than 2^31 rows; train with fewer buckets"
            )
        # A mapped file may have output vectors, but no record of the settings.
        negative = setting("negative") or (0 if model.negative_weights is None else 5)
        return cls(
            version=12,
            size=size,
            window=setting("windowSize"),
            epochs=setting("maxIter"),
            min_count=min(setting("minCount"), _INT32),
            negative=negative,
            word_ngrams=1,
            loss=_NEGATIVE_LOSS if negative else _TREE_LOSS,
            architecture=_CBOW if setting("architecture") == "cbow" else _SKIPGRAM,
            **ngrams._asdict(),
            step_update_rate=100,
            sample=setting("sample"),
            entries=words,
            words=words,
            labels=0,
            tokens=tokens,
            pruned_buckets=-1,
        )

    def check(self) -> None:
        """Raises a ValueError for a header that we cannot go by."""
        if self.version not in (11, 12):
            raise ValueError(f"its version is {self.version}, and only 11 and 12 are known")
        require_positive(self.size, MAX_VECTOR_SIZE, "the header's number of dimensions")
        require_positive(self.words, MAX_WORDS, "the header's number of words")
        if (
            min(self.labels, self.buckets, self.shortest, self.longest) < 0
            or self.entries != self.words + self.labels
            or self.architecture not in (_CBOW, _SKIPGRAM, _SUPERVISED)
        ):
            raise ValueError("its header is damaged")
        if self.pruned_buckets >= 0:
            raise ValueError(QUANTISED)
        if ngrams := self.ngrams:
            parse_ngrams(ngrams.to_params())

    @property
    def ngrams(self) -> Ngrams | None:
        """The n-grams that are part of a word's vector, if any are."""
        shortest = max(self.shortest, 1)
        # Supervised models of version 11 state lengths, but were trained without n-grams.
        ignored = self.version == 11 and self.architecture == _SUPERVISED
        if ignored or not self.buckets or self.longest < shortest:
            return None
        return Ngrams(shortest, self.longest, self.buckets)

    @property
    def output_rows(self) -> int:
        return self.labels if self.architecture == _SUPERVISED else self.words

    @property
    def has_negative_weights(self) -> bool:
        """Whether the output matrix has the words' output vectors of negative sampling."""
        return self.loss == _NEGATIVE_LOSS and self.architecture != _SUPERVISED

    def params(self) -> dict[str, Any]:
        """Returns, by Param name, the settings that mean the same to us and that we accept."""
        found: dict[str, Any] = {"vectorSize": self.size, "minCount": self.min_count}
        found |= self.ngrams.to_params() if self.ngrams else {}
        if self.architecture != _SUPERVISED:
            found |= {"windowSize": self.window, "maxIter": self.epochs, "sample": self.sample}
            found["architecture"] = "cbow" if self.architecture == _CBOW else "skipgram"
            if self.loss in (_TREE_LOSS, _NEGATIVE_LOSS):
                found["negative"] = self.negative if self.loss == _NEGATIVE_LOSS else 0
        return {name: value for name, value in found.items() if DECLARED[name].rule.accepts(value)}


def ngram_sums(
    subwords: Subwords, words: pa.Array, block_values: int
) -> Iterator[tuple[slice, NDArray[np.int64], NDArray[np.float64]]]:
    """Yields runs of the words, with a column of their numbers of n-grams, and the sums of those.

    A run has about `block_values` n-grams and values in all, however long its words are.
    """
    ngrams, size = subwords.ngrams, subwords.vectors.shape[1]
    most = (pc.binary_length(words).to_numpy() + 2) * (ngrams.longest - ngrams.shortest + 1)
    starts = np.flatnonzero(np.diff(np.cumsum(most + size) // block_values, prepend=-1))
    for start, stop in pairwise([*starts.tolist(), len(words)]):
        hashed = ngrams.buckets_of(words[start:stop])
        kept = Bags(subwords.buckets.ids(pa.array(hashed.rows)), hashed.bounds)
        yield slice(start, stop), hashed.lengths[:, None], kept.sums(subwords.vectors)


class _Source:
    """Hands out a stream's bytes in pieces, none of which is much longer than a block."""

    def __init__(self, stream: pa.NativeFile, length: int | None) -> None:
        self._stream, self._unread = stream, length
        self._data, self._at = b"", 0

    def peek(self, count: int) -> bytes:
        """Returns the next bytes, or as many as are left, and stays before them."""
        while len(self._data) - self._at < count and self._read_more():
            pass
        return self._data[self._at : self._at + count]

    def take(self, count: int, part: str) -> bytes:
        if len(data := self.peek(count)) < count:
            raise ValueError(f"it ends inside its {part}; {_CUT_SHORT}")
        self._at += count
        return data

    def take_word(self, place: int) -> bytes:
        """Returns the bytes before the next NUL."""
        while (end := self._data.find(0, self._at, self._at + MAX_WORD_BYTES + 1)) < 0:
            if len(self._data) - self._at > MAX_WORD_BYTES:
                raise FileFormatError(place, f"its word has no end in {MAX_WORD_BYTES:,} bytes")
            if not self._read_more():
                raise ValueError(f"it ends inside its words; {_CUT_SHORT}")
        word, self._at = self._data[self._at : end], end
        return word

    def check_holds(self, count: int) -> None:
        """Refuses a file of known length that is too short, before gigabytes of it are read."""
        if self._unread is not None and (left := self._unread + len(self._data) - self._at) < count:
            raise ValueError(f"its matrices lack {count - left:,} of {count:,} bytes; {_CUT_SHORT}")

    def _read_more(self) -> bool:
        more = self._stream.read(BLOCK_BYTES)
        self._data, self._at = self._data[self._at :] + more, 0
        if self._unread is not None:
            self._unread -= len(more)
        return bool(more)


class _Entries(NamedTuple):
    """The first words of a file, and the rows of those that are kept."""

    words: pa.Array
    counts: NDArray[np.int64]
    kept: NDArray[np.int64]


def read(
    stream: pa.NativeFile,
    length: int | None,
    limit: int | None,
    vectors_only: bool,
    skipping: Skipping,
) -> Embedding:
    """Reads a model from a stream, whose `length` in bytes may be known.

    With a `limit`, it keeps the first words and all the buckets, and stops when it has those.
    """
    source = _Source(stream, length)
    header = _header(source)
    entries = _entries(source, header, min(header.words, limit or header.words), skipping)
    heights = [header.words + header.buckets, *([] if limit else [header.output_rows])]
    _start_matrix(source, heights[0], header.size, "input")
    source.check_holds(4 * header.size * sum(heights) + (0 if limit else MATRIX_START.size))
    model = _inputs(source, header, entries)
    keeps_outputs = header.has_negative_weights and not vectors_only
    if limit and not keeps_outputs:
        return model
    _start_matrix(source, header.output_rows, header.size, "output")
    if keeps_outputs:
        outputs = _word_rows(source, entries, header.size, "output")
        # Zeros only stand in for output vectors, and would rank every word alike.
        model = replace(model, negative_weights=outputs if outputs.any() else None)
    else:
        _skip(source, header.output_rows, header.size, "output")
    if not limit and source.peek(1):
        raise ValueError("it goes on after its output matrix; it is damaged")
    return model


def _header(source: _Source) -> Header:
    start = source.peek(200)
    if vector_files.HEADER.fullmatch(start.partition(b"\n")[0].decode("utf-8-sig", "replace")):
        raise ValueError(
            "it has word2vec's header; its format is word2vec-binary, or word2vec-text for a .vec"
        )
    if source.take(len(MAGIC), "header") != MAGIC:
        raise ValueError(f"it starts with {short_repr(start[:12])}, not with fastText's signature")
    header = Header(*HEADER.unpack(source.take(HEADER.size, "header")))
    header.check()
    return header


def _entries(source: _Source, header: Header, wanted: int, skipping: Skipping) -> _Entries:
    """Reads every entry, and returns the first `wanted`."""
    listed, counts = [], []
    for first in range(1, header.entries + 1, _ENTRIES_PER_BLOCK):
        words, their_counts = [], []
        for place in range(first, min(first + _ENTRIES_PER_BLOCK, header.entries + 1)):
            raw = source.take_word(place)
            count, is_label = ENTRY_END.unpack(source.take(ENTRY_END.size, "words"))
            if count < 0 or is_label != (place > header.words):
                raise FileFormatError(
                    place, f"{short_repr(raw)} has an impossible count or kind; {_OUT_OF_STEP}"
                )
            if place <= wanted:
                words.append(skipping.decode(raw, place))
                their_counts.append(count)
        listed.append(pa.array(words, pa.large_string()))
        counts.append(np.array(their_counts, np.int64))
    joined = pa.concat_arrays(listed)
    kept = skipping.kept_rows(joined, np.arange(1, wanted + 1))
    return _Entries(joined, np.concatenate(counts), kept)


def _start_matrix(source: _Source, rows: int, size: int, name: str) -> None:
    quantised, *shape = MATRIX_START.unpack(source.take(MATRIX_START.size, f"{name} matrix"))
    # fastText sets the output's flag for -qout, and heeds it only in a quantised model.
    if quantised and name == "input":
        raise ValueError(QUANTISED)
    if shape != [rows, size]:
        raise ValueError(
            f"its {name} matrix is {shape[0]:,} by {shape[1]:,}, but its header says {rows:,} by "
            f"{size:,}; it is damaged"
        )


def _inputs(source: _Source, header: Header, entries: _Entries) -> Embedding:
    """Reads the input matrix, and turns the words' own rows into their vectors in place."""
    vectors = _word_rows(source, entries, header.size, "input")
    _skip(source, header.words - len(entries.words), header.size, "input")
    vocabulary = Vocabulary(entries.words.take(entries.kept), entries.counts[entries.kept])
    model = Embedding(vocabulary, vectors, params=header.params())
    if (ngrams := header.ngrams) is None:
        _skip(source, header.buckets, header.size, "input")
        return model
    subwords = _subwords(source, ngrams, header.size)
    for rows, lengths, sums in ngram_sums(subwords, vocabulary.words, _SUM_VALUES):
        vectors[rows] = (vectors[rows] + sums) / (lengths + 1)
    return replace(model, subwords=subwords)


def _word_rows(source: _Source, entries: _Entries, size: int, name: str) -> Floats:
    def checked() -> Iterator[Floats]:
        for start, block in _blocks(source, len(entries.words), size, name):
            places = np.arange(start, start + len(block)) + 1
            vector_files.check_finite(
                vector_files.VectorBlock(places, entries.words[start:], block)
            )
            yield block

    return compact_rows(stack_blocks(checked()), entries.kept)


def _subwords(source: _Source, ngrams: Ngrams, size: int) -> Subwords:
    """Reads the buckets, and keeps those that are not all zeros."""
    numbers = []

    def kept() -> Iterator[Floats]:
        for start, block in _blocks(source, ngrams.buckets, size, "input"):
            if not (finite := np.isfinite(block)).all():
                bucket = start + int(finite.argmin()) // size
                raise ValueError(f"its bucket {bucket:,} has a value that is not a finite float32")
            numbers.append(start + (rows := np.flatnonzero(block.any(axis=1))))
            yield block[rows]

    matrix = stack_blocks(kept())
    if not len(matrix):  # a model folder needs at least one bucket
        matrix, numbers = np.zeros((1, size), np.float32), [np.zeros(1, np.int64)]
    return Subwords(ngrams, Vocabulary(pa.array(np.concatenate(numbers))), matrix)


def _blocks(source: _Source, rows: int, size: int, name: str) -> Iterator[tuple[int, Floats]]:
    """Yields the next rows of a matrix in blocks, each with the number of rows before it."""
    step = max(BLOCK_BYTES // (4 * size), 1)
    for start in range(0, rows, step):
        data = source.take(4 * size * min(step, rows - start), f"{name} matrix")
        yield start, np.frombuffer(data, "<f4").reshape(-1, size)


def _skip(source: _Source, rows: int, size: int, name: str) -> None:
    for _ in _blocks(source, rows, size, name):
        pass


def write(model: Embedding, file: OutputFile, replace_spaces: str | None = None) -> None:
    """Writes a file from which fastText gives the model's vectors, for unknown words too.

    A name that ends in .gz, .zip or the like is compressed. A failure leaves the old file whole.
    """
    spelling = Spelling(FORMAT, replace_spaces)
    words = spelling.words(model.vocabulary.words)
    spelling.check_distinct()
    known, subwords = model.vocabulary.counts, model.subwords
    # gensim drops a word whose count is 0, and then fails.
    counts = np.ones(len(words), np.int64) if known is None else np.maximum(known, 1)
    header = Header.of(model, int(counts.sum()))
    inputs: Iterable[Floats] = _slices(model.vectors)
    if subwords:
        inputs = chain(_own_rows(model.vectors, words, subwords), _bucket_rows(subwords))
    outputs = model.negative_weights
    if outputs is None:
        outputs = np.broadcast_to(np.float32(0), model.vectors.shape)
    with writing_compressed(file) as stream:
        stream.write(MAGIC + HEADER.pack(*header))
        for start in range(0, len(words), _ENTRIES_PER_BLOCK):
            at = slice(start, start + _ENTRIES_PER_BLOCK)
            entries = zip(words[at].to_pylist(), counts[at].tolist(), strict=True)
            stream.write(b"".join(word.encode() + ENTRY_END.pack(n, 0) for word, n in entries))
        for rows, blocks in ((len(words) + header.buckets, inputs), (len(words), _slices(outputs))):
            stream.write(MATRIX_START.pack(False, rows, header.size))
            for block in blocks:
                stream.write(np.ascontiguousarray(block, "<f4").data)


def _slices(matrix: Matrix) -> Iterator[Floats]:
    step = max(_BLOCK_VALUES // matrix.shape[1], 1)
    return (matrix[start : start + step] for start in range(0, len(matrix), step))


def _values_per_pass(subwords: Subwords) -> int:
    """Says how much to gather from the buckets at once. In storage, each time reads them all."""
    return _PASS_VALUES if isinstance(subwords.vectors, BlockMatrix) else _BLOCK_VALUES


def _own_rows(vectors: Matrix, words: pa.Array, subwords: Subwords) -> Iterator[Floats]:
    """Yields the rows whose means with the n-grams of the words, as spelled, are their vectors."""
    for rows, lengths, sums in ngram_sums(subwords, words, _values_per_pass(subwords)):
        own = vectors[rows] * (lengths + 1) - sums
        if np.abs(own).max() > np.finfo(np.float32).max:
            raise InputError(
                "the vectors are too large for fastText's float32 sums; export as word2vec-binary"
            )
        yield own.astype(np.float32)


def _bucket_rows(subwords: Subwords) -> Iterator[Floats]:
    """Yields the row of every bucket in order, with zeros for those that the model lacks."""
    numbers, size = subwords.buckets.words.to_numpy(), subwords.vectors.shape[1]
    order = np.argsort(numbers)
    order = order[(numbers[order] >= 0) & (numbers[order] < subwords.ngrams.buckets)]
    step, per_pass = max(_BLOCK_VALUES // size, 1), max(_values_per_pass(subwords) // size, 1)
    done = 0
    for first in range(0, max(len(order), 1), per_pass):
        chosen = order[first : first + per_pass]
        held, rows = numbers[chosen], subwords.vectors[chosen]
        end = subwords.ngrams.buckets if first + per_pass >= len(order) else int(held[-1]) + 1
        for start in range(done, end, step):
            block = np.zeros((min(step, end - start), size), np.float32)
            inside = slice(*np.searchsorted(held, [start, start + len(block)]))
            block[held[inside] - start] = rows[inside]
            yield block
        done = end
