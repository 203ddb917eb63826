"""One process's share of a sweep.

There are as many blocks of terms as partitions of documents. In turn t of a sweep, partition p
samples its tokens of block p + t, so no two ever hold the same term, and its counts are always
whole and up to date. A sampler has neighbouring partitions. Its threads hand blocks on without a
copy, and one block a turn goes to the sampler before it. What a partition sees does not depend on
how many samplers or threads there are.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparkw2v.base.hashing import stream_seed
from sparkw2v.native.sweep_topics import Block, Partition, Turn
from sparkw2v.native.topics import Counts, Priors, Totals, count_fresh
from sparkw2v.network.calls import Arrays, as_array, from_array
from sparkw2v.network.group import PeerGroup
from sparkw2v.network.mailbox import Verb
from sparkw2v.topics.blocks import BlockTerms, join_cells, pack_cells, unpack_cells
from sparkw2v.topics.model_folder import read_priors
from sparkw2v.topics.plan import TopicPlan
from sparkw2v.topics.priors import Seating, resample_priors

_DOCUMENTS, _CELLS, _PRIORS = -1, -2, -3  # name random streams, where a turn's number would be


def partitions_of(sampler: int, samplers: int, partitions: int) -> range:
    """Returns a sampler's partitions. Between sweeps it holds the blocks of the same numbers."""
    return range(-(-sampler * partitions // samplers), -(-(sampler + 1) * partitions // samplers))


class _Travelling(NamedTuple):
    """A block on its way round the partitions."""

    block: Block
    change: Totals
    """What it has added to each level's totals in this sweep."""


@dataclass
class _View:
    """What one partition knows during a sweep, and has found."""

    totals: Totals
    likelihood: float = 0.0
    scored: int = 0


class Sampler:
    """Some partitions and blocks, and the totals and priors that all samplers agree on."""

    def __init__(
        self,
        plan: TopicPlan,
        group: PeerGroup,
        layout: Sequence[BlockTerms],
        partitions: dict[int, Partition],
        blocks: Sequence[Block],
        totals: Totals,
        priors: Priors,
    ) -> None:
        self.partitions, self.blocks, self.totals, self.priors = partitions, blocks, totals, priors
        self._plan, self._group, self._layout = plan, group, layout

    def sweep(self, sweep: int) -> dict[str, Any]:
        """Samples every token once, with the other samplers, and returns the sweep's figures."""
        plan, active = self._plan, self._plan.active_words(sweep)
        words = [
            range(each.first_word, each.first_word + int(each.words.searchsorted(active)))
            for each in self._layout
        ]
        views = {number: _View(self.totals.copy()) for number in self.partitions}
        ring = deque(_Travelling(block, np.zeros_like(self.totals[:-1])) for block in self.blocks)
        self.blocks, how = (), Turn(0, range(0), plan.score_every, sweep == 1, plan.abreast)

        def take_turn(turn: int, held: tuple[int, _Travelling]) -> None:
            number, (block, change) = held
            view, stream = views[number], stream_seed(plan.settings.seed, sweep, number, turn)
            if not turn:  # or a resumed fit would not give the same bits
                self.partitions[number].sort_dishes()
            view.totals[:-1] += change  # so that the totals agree with this block's cells
            before = view.totals[:-1].copy()
            own = how._replace(stream=stream, words=words[(number + turn) % plan.partitions])
            likelihood, scored = self.partitions[number].sample(
                block, view.totals, self.priors, own
            )
            change += view.totals[:-1] - before
            view.likelihood, view.scored = view.likelihood + likelihood, view.scored + scored
            self._group.mailbox.heartbeat += 1

        for turn in range(plan.partitions):
            self._group.each(partial(take_turn, turn), zip(views, ring, strict=True))
            ring.append(self._pass_on(ring.popleft(), (max(views) + turn + 1) % plan.partitions))
        self.blocks = [each.block for each in ring]
        change = np.empty_like(self.totals)
        change[:-1] = sum(each.change for each in ring)
        change[-1] = sum(view.totals[-1] - self.totals[-1] for view in views.values())
        return self._agree(sweep, change, list(views.values()))

    def gather_counts(self) -> Counts | None:
        """Brings all the counts to the first sampler, and returns them there."""
        group, step = self._group, self._group.new_step()
        for number, block in zip(self.partitions, self.blocks, strict=True):
            group.send(step, 0, Verb.MESSAGE, (group.number, number), pack_cells(block.cells()))
        found = sorted(group.receive_all(step).items())
        cells = [unpack_cells(arrays, self._plan.settings.k) for _, arrays in found]
        return Counts(join_cells(self._layout, cells), self.totals.copy()) if cells else None

    def _pass_on(self, leaving: _Travelling, coming: int) -> _Travelling:
        """Sends a block to the sampler before this one, and takes one from the sampler after."""
        if (group := self._group).size == 1:
            return leaving
        step, arrays = group.new_step(), [leaving.change, *pack_cells(leaving.block.cells())]
        group.send(step, (group.number - 1) % group.size, Verb.MESSAGE, (group.number, 0), arrays)
        ((change, *cells),) = group.receive_from(step, {(group.number + 1) % group.size}).values()
        _, terms, room, _ = self._layout[coming]
        block = Block(terms, room, unpack_cells(cells, self._plan.settings.k))
        return _Travelling(block, change.copy())

    def _agree(self, sweep: int, change: Totals, views: list[_View]) -> dict[str, Any]:
        """Adds up all samplers' changes and figures, and draws the priors if it is time to."""
        report: dict[str, Any] = {
            "likelihoods": [view.likelihood for view in views],
            "scored": sum(view.scored for view in views),
            "cells": sum(int(block.sizes.sum()) for block in self.blocks),
        }
        if self._plan.settings.resamples_after(sweep):
            own = zip(self.partitions, self.blocks, strict=True)
            report["seatings"] = self._group.each(lambda pair: self._seating(sweep, *pair), own)
        totals, agreed = self._group.all_reduce(
            [change, as_array(report)], partial(self._merge, sweep)
        )
        figures = from_array(agreed)
        self.totals = totals.copy()
        self.priors = read_priors(figures.pop("priors"), len(self.priors.words))
        return dict(figures)

    def _seating(self, sweep: int, number: int, block: Block) -> list[Any]:
        """Returns the seating of a partition's documents, and `count_fresh` of a block's levels."""
        stream = partial(stream_seed, self._plan.settings.seed, sweep, number)
        documents = self.partitions[number].tally(self.priors.documents, stream(_DOCUMENTS))
        cells, levels = block.cells(), zip(self.priors.words, block.terms.levels, strict=True)
        fresh = [
            count_fresh(prior.discount, _dishes(cells, rows), stream(_CELLS, rows.start))
            for prior, rows in levels
        ]
        return [Seating.of(*documents).to_plain(), fresh]

    def _merge(self, sweep: int, sent: list[Arrays]) -> Arrays:
        totals, priors = self.totals + sum(change for change, _ in sent), self.priors
        # Two partitions may each take a customer of the shared process, and both leave its table.
        totals[-1, :, 1] = np.minimum(np.maximum(totals[-1, :, 1], 1), totals[-1, :, 0])
        reports = [from_array(report) for _, report in sent]
        if seatings := [each for report in reports for each in report.get("seatings", ())]:
            documents = sum((Seating.from_plain(plain) for plain, _ in seatings), Seating())
            fresh = np.sum([of_levels for _, of_levels in seatings], axis=0).tolist()
            stream = stream_seed(self._plan.settings.seed, sweep, _PRIORS)
            priors = resample_priors(priors, totals, fresh, documents, stream)
        likelihood = math.fsum(each for report in reports for each in report["likelihoods"])
        scored, sizes = sum(report["scored"] for report in reports), totals[0, :, 0]
        figures = {
            "logLikelihood": likelihood / scored if scored else None,
            "tokens": int(sizes.sum()),
            "smallestTopic": int(sizes.min()),
            "largestTopic": int(sizes.max()),
            "cells": sum(report["cells"] for report in reports),
            "priors": priors._asdict(),
        }
        return [totals, as_array(figures)]


def _dishes(cells: csr_array, rows: slice) -> NDArray[np.int64]:
    values = cells.data[cells.indptr[rows.start] : cells.indptr[rows.stop]]
    return np.stack([values >> 32, values & 0xFFFFFFFF], 1)
