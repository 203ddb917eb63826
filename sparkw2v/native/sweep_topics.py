"""Binds the Gibbs sampler that fits topics. src/topics/sweep.c has the method."""

import ctypes as c
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.native.library import address, check, constant, function, structs
from sparkw2v.native.matrices import zeros
from sparkw2v.native.threads import stop_address
from sparkw2v.native.topics import (
    UNSEATED,
    Prior,
    Priors,
    Terms,
    Totals,
    arrays_struct,
    cells_struct,
    model_struct,
    prior_struct,
)

_UNIT, _GROUP_BYTES = constant("W2V_RECORD_UNIT"), constant("W2V_GROUP_BYTES")
_GROUP_DISHES, _LINE = constant("W2V_GROUP_DISHES"), 64
_TOKENS_AHEAD = constant("W2V_TOKENS_AHEAD")

MOST_ABREAST = constant("W2V_MOST_ABREAST")

MOST_DENSE_TOPICS = 254
_MOST_DENSE_LENGTH = 2**15 - 1  # a dense dish counts in 16 bits, with a sign
_MOST_DENSE_BYTES = 32  # for each token, or short documents would take too much memory

Labels = NDArray[np.uint16]
"""Every token's topic, in the order of the documents, as docs/formats.md describes it."""


class Block:
    """The cells of some terms, which sampling changes in place."""

    def __init__(self, terms: Terms, room: NDArray[np.int64], cells: csr_array) -> None:
        """`room` has the most cells that each term can come to have."""
        self.terms, self._topics = terms, cells.shape[1]
        self.sizes = np.diff(cells.indptr).astype(np.int32)
        if self.sizes.shape != room.shape or (self.sizes > room).any():
            raise ValueError("a term is in more topics than it has tokens")
        starts = np.append(0, np.cumsum(room))
        arrays = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64)
        self.struct = arrays_struct(starts, *arrays)
        self._copy(cells_struct(cells), self.struct)

    def cells(self) -> csr_array:
        """Returns a copy of the cells, by term and topic."""
        starts = np.append(0, np.cumsum(self.sizes, dtype=np.int64))
        topics, counts = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64)
        self._copy(self.struct, arrays_struct(starts, topics, counts))
        return csr_array((counts, topics, starts), (len(self.sizes), self._topics))

    def _copy(self, source: c.Structure, target: c.Structure) -> None:
        function("w2v_copy_cells")(source, target, self.sizes.ctypes.data, len(self.sizes))


class Turn(NamedTuple):
    """How a partition samples its tokens of one block's words."""

    stream: int
    words: range
    """The partition's numbers for the block's first words. Any later ones are left out."""
    score_every: int = 1
    """A power of two."""
    scatter: bool = False
    """Give unseated tokens a topic at random."""
    abreast: int = 1
    """The most tokens to draw at once, up to `MOST_ABREAST`. More are quicker, and one is exact."""


class Partition:
    """Some documents' tokens, sorted by word, with their topics and the documents' counts."""

    def __init__(
        self,
        tokens: NDArray[np.int32],
        lengths: NDArray[np.int64],
        terms: Terms,
        topics: int,
        labels: Labels | None = None,
    ) -> None:
        """Without `labels`, no token has a topic yet."""
        words, self._topics = terms.starts[1], topics
        bounds, numbers = np.append(0, np.cumsum(lengths)), np.arange(len(tokens), dtype=np.int32)
        by_document = csr_array((numbers, tokens, bounds), (len(lengths), words))
        by_document.check_format()
        by_word = by_document.tocsc()
        self._order, self._starts = by_word.data, by_word.indptr.astype(np.int64)
        self._dense_bytes, sizes = _record_bytes(lengths, topics, len(terms.levels))
        self._firsts = ((np.cumsum(sizes) - sizes) // _UNIT).astype(np.uint32)
        self._places = np.pad(self._firsts[by_word.indices], (0, _TOKENS_AHEAD))
        self._records = zeros(int(sizes.sum()) // _LINE + 1, _LINE // 4)
        self._labels = (
            np.full(len(tokens), UNSEATED, np.uint16) if labels is None else labels[self._order]
        )
        self._struct = self._struct_with(self._records, self._labels)
        function("w2v_seat_documents")(self._struct)

    def sort_dishes(self) -> None:
        """Makes the draws that follow depend on the labels and the counts alone."""
        check(function("w2v_sort_dishes")(self._struct))

    def sample(self, block: Block, totals: Totals, priors: Priors, how: Turn) -> tuple[float, int]:
        """Samples the tokens of a block's words, whose counts must include what the labels say.

        It updates the block and the `totals`, and returns the log-likelihood of the scored tokens
        and their number.
        """
        starts = self._starts[how.words.start : how.words.stop + 1]
        turn = structs.w2v_turn(
            *(how.stream, len(how.words), address(starts, np.int64, (len(how.words) + 1,))),
            *(block.sizes.ctypes.data, how.score_every - 1, how.scatter, how.abreast),
            stop_address(),
        )
        model = model_struct(block.terms, block.struct, totals, priors)
        check(function("w2v_sample_block")(model, self._struct, turn))
        return turn.likelihood, turn.scored

    def labels(self) -> Labels:
        """Returns the labels from which an equal partition can be made."""
        records, marked = self._records.copy(), self._labels.copy()
        function("w2v_mark_openers")(self._struct_with(records, marked))
        labels = np.empty_like(marked)
        labels[self._order] = marked
        return labels

    def tally(self, prior: Prior, stream: int) -> tuple[Totals, int]:
        """Returns each document's totals, and `count_fresh` of all their dishes."""
        totals = np.empty((len(self._firsts), 2), np.int64)
        tally = function("w2v_tally_documents")
        return totals, int(tally(self._struct, prior_struct(prior), stream, totals.ctypes.data))

    def _struct_with(self, records: NDArray[Any], labels: Labels) -> Any:
        return structs.w2v_partition(
            *(len(self._firsts), len(labels), self._topics, self._dense_bytes),
            *(array.ctypes.data for array in (records, self._firsts, self._places, labels)),
        )


def _record_bytes(
    lengths: NDArray[np.int64], topics: int, levels: int
) -> tuple[int, NDArray[np.int64]]:
    """Returns the size of a dense record, or 0 if they are to be sparse, and each one's size."""
    dense = -(-(4 * topics + 8) // _LINE) * _LINE
    sparse = _UNIT + -(-np.minimum(lengths, topics) // _GROUP_DISHES) * _GROUP_BYTES
    is_dense = (
        levels == 1
        and topics <= MOST_DENSE_TOPICS
        and lengths.max(initial=0) <= _MOST_DENSE_LENGTH
        and dense * len(lengths) <= max(_MOST_DENSE_BYTES * lengths.sum(), 2 * sparse.sum())
    )
    return (dense, np.full(len(lengths), dense)) if is_dense else (0, sparse)
