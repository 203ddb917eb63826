"""The checkpoint of a fit of topics, of which each sampler writes and reads its own share.

docs/formats.md describes it.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkw2v.base.naming import named
from sparkw2v.native.sweep_topics import Labels
from sparkw2v.native.topics import OPENER, UNSEATED, Counts, Terms
from sparkw2v.network.group import PeerGroup
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.manifests import Checkpoint
from sparkw2v.storage.parts import Generation, Parts, read_parts
from sparkw2v.storage.schemas import parse_settings
from sparkw2v.topics.blocks import BlockTerms, place_cells
from sparkw2v.topics.model import with_totals
from sparkw2v.topics.model_folder import read_counts, read_training, write_counts
from sparkw2v.topics.settings import TopicSettings

# What the two files hold is in the fingerprint.
_FREE_PARAMS = (
    *("checkpointDir", "checkpointInterval", "maxIter", "inferenceIter"),
    *("stopWords", "backoffFile", "shardPort", "shardTimeout"),
)
_LABELS_A_ROW = 1 << 16  # a row for each token would be mostly row numbers


class Share(NamedTuple):
    """What a checkpoint has of one partition, and of the block of the same number."""

    labels: Labels
    counts: Counts
    """Of the block alone, but with all of the shared process."""
    summed: Counts | None
    """Likewise, of the sweeps that have been averaged so far."""


class TopicCheckpoint(Checkpoint):
    """Holds the state of a fit after some sweep."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder, "sparkw2v topics checkpoint", version=2)

    def check_settings(self, settings: TopicSettings) -> int | None:
        """Refuses to go on from another fit. Returns the partitions of any that has saved here."""
        if not (manifest := self.read()):
            return None
        with self.reading():
            stored = parse_settings(manifest["params"], TopicSettings).to_params()
            self.check_params(stored, settings.to_params(), _FREE_PARAMS)
            if (done := len(read_training(manifest)["sweeps"])) > settings.max_iter:
                raise self.mismatch_error(f"after sweep {done}, which is past {named('maxIter')}")
            return len(manifest["labels"])

    def check_documents(self, manifest: dict[str, Any], fingerprint: str) -> None:
        """Refuses to go on from other documents."""
        with self.reading():
            if manifest["fingerprint"] != fingerprint:
                raise self.mismatch_error("from other documents, stop words or back-off")

    def write_shares(
        self,
        group: PeerGroup,
        manifest: dict[str, Any],
        shares: Iterable[tuple[int, BlockTerms, Share]],
        terms: Terms,
    ) -> None:
        """Has every sampler write its shares, by their numbers, and then the first the manifest."""
        with ExitStack() as stack:
            parts = Generation(self.folder, "sweep")
            if not group.number:
                parts = stack.enter_context(self.writing("sweep", manifest))
            parts.name = group.broadcast_from_root(parts.name)
            entries = [_write_share(parts, *each, len(terms)) for each in shares]
            parts.check_arrived()

            def list_entries(lists: list[list[Any]]) -> None:
                every = sorted((each for own in lists for each in own), key=lambda each: each[0])
                _, labels, counts, summed = zip(*every, strict=True)
                manifest.update(labels=labels, counts=counts, summed=summed if summed[0] else None)

            group.all_reduce_json(entries, list_entries)

    def read_shares(
        self, manifest: dict[str, Any], blocks: dict[int, BlockTerms], terms: Terms, topics: int
    ) -> list[Share]:
        """Reads the shares of these numbers."""
        with self.reading():
            labels = [self._read_labels(manifest["labels"][number], topics) for number in blocks]
            counts = self._read_blocks(manifest["counts"], blocks, terms, topics)
            summed: Sequence[Counts | None] = [None] * len(blocks)
            if manifest["summed"]:
                summed = self._read_blocks(manifest["summed"], blocks, terms, topics)
            return list(map(Share, labels, counts, summed))

    def _read_blocks(
        self, stored: Any, blocks: dict[int, BlockTerms], terms: Terms, topics: int
    ) -> list[Counts]:
        found, is_whole = [], isinstance(stored, dict)  # as version 1 has the counts
        whole = read_counts(self.folder, stored, terms, topics) if is_whole else None
        for number, block in blocks.items():
            counts = whole or read_counts(self.folder, stored[number], terms, topics)
            own = with_totals(block.terms, counts.cells[block.rows], counts.totals[-1])
            found.append(Counts(own.cells, own.totals, counts.samples))
        return found

    def _read_labels(self, parts: Parts, topics: int) -> Labels:
        def convert(table: pa.Table) -> Labels:
            labels = np.frombuffer(b"".join(table["labels"].to_pylist()), "<u2")
            if (labels[labels != UNSEATED] % OPENER >= topics).any():
                raise ValueError("one of its labels is not a topic")
            return labels

        return np.concatenate([np.empty(0, np.uint16), *read_parts(self.folder, parts, convert)])


def _write_share(
    parts: Generation, number: int, block: BlockTerms, share: Share, rows: int
) -> list[Any]:
    def write(counts: Counts, prefix: str) -> dict[str, Any]:
        placed = Counts(place_cells(block, counts.cells, rows), counts.totals, counts.samples)
        return write_counts(placed, parts, prefix)

    labels, step = share.labels.astype("<u2"), _LABELS_A_ROW
    runs = [labels[at : at + step].tobytes() for at in range(0, len(labels), step)]
    return [
        number,
        parts.write_rows(f"labels_{number}", len(runs), 2 * step, lambda at: {"labels": runs[at]}),
        write(share.counts, f"block_{number}_"),
        share.summed and write(share.summed, f"summed_{number}_"),
    ]
