"""The plan of a replicated fit: how its changes travel, and the memory that it needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkw2v.word2vec.objective import BUSY_BYTES, keep_chances, noise_shares, split_noise
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training import plan
from sparkw2v.word2vec.training.plan import MemoryNeeds, Plan
from sparkw2v.word2vec.training.replicated import curvature

_NEGATIVE_REUSE = 4  # POOL_PASSES in plan.c
_GROUPS_PER_DOUBLING = 4
_TREE_LEVELS = 32


@dataclass(frozen=True)
class ReplicatedPlan(Plan):
    """A fit in which each partition trains a copy of the model."""

    result_bytes: int = 32 << 20
    """Roughly the most that one reducer returns. It has no bearing on the weights."""
    use_bfloat16: bool = False
    """Whether replicas start from rows rounded to bfloat16, wherever the model is placed."""
    owners: int = 0
    """The tasks that hold the model. With none, the driver does."""
    stays_in_storage: bool = False
    """Whether owners leave the trained model in a folder, and the driver never holds it."""
    most_touched_rows: int | None = None
    """What a replica is expected to touch in the longest round, where the counts are known."""

    STORED = Plan.STORED | {"roundsRows": "use_bfloat16"}
    _automatic_partitions = staticmethod(plan.choose_partitions)

    @property
    def replicas(self) -> int:
        return self.partitions

    def tasks_at_once(self, slots: int) -> int:
        return self.owners or min(slots, self.partitions)

    def resolved(self) -> dict[str, Any]:
        placement = {"modelPlacement": "executors" if self.owners else "driver"}
        in_storage = {"inStorage": True} if self.stays_in_storage else {}
        return super().resolved() | placement | in_storage

    @property
    def damps_merges(self) -> bool:
        return self.settings.merge == "damped" and self.partitions > 1

    @property
    def is_single_threaded(self) -> bool:
        """Whether a replica sends its rows as they are, and not their changes in 8 bits.

        One thread may train the model itself where nothing is retried. Its bits are then those of
        a task that trains a copy.
        """
        return self.partitions == self.threads == 1 and not self.device.is_gpu

    @property
    def change_bytes(self) -> int:
        """One row's change in transit: its number and usage, and its values or levels and scale."""
        size = self.settings.vector_size
        return 8 + (4 * size if self.is_single_threaded else size + 4)

    @property
    def fetch_bytes(self) -> int:
        """One row on its way from its owner to a replica, with the number that asked for it."""
        return self.settings.vector_size * (2 if self.use_bfloat16 else 4) + 4

    @property
    def reducers(self) -> int:
        """Enough to use the cluster, and to keep each one's result small."""
        return max(
            min(self.partitions, -(-self.layout.rows // self.block_rows)),
            -(-self.layout.rows * self.change_bytes // self.result_bytes),
        )

    @property
    def reducers_summarise(self) -> bool:
        """Whether each reducer gets all the replicas' reports. While they are small, that is
        quicker than a job that sums them once."""
        each = curvature.report_bytes(self.settings.vector_size, self.partitions)
        return self.reducers == 1 or self.reducers * each <= self.result_bytes // 4

    @property
    def block_rows(self) -> int:
        """Rows that travel together. A few blocks a reducer even out its share of hot rows."""
        balanced = max(self.layout.rows // (4 * self.partitions), 16_384)
        return max(min(balanced, self.result_bytes // 8 // self.change_bytes), 1)

    def memory(self) -> MemoryNeeds:
        merge = self.damps_merges * curvature.working_bytes(
            self.settings.vector_size, self.partitions
        )
        return self._on_owners(merge) if self.owners else self._on_driver(merge)

    def memory_in_place(self) -> MemoryNeeds:
        """With no replica and no update, a task has at most the frozen rows and a few lists."""
        needs, rows = self.memory(), self.layout.rows
        task = min(needs.task, self.layout.input_rows * self.row_bytes + 8 * rows)
        return needs._replace(driver=needs.driver - rows * self.change_bytes, task=task)

    def _on_driver(self, merge: int) -> MemoryNeeds:
        """The driver has room for an update of every row, and for the best round's weights."""
        settings, rows = self.settings, self.layout.rows
        host = self.model_bytes + self.table_bytes
        best_round = self.model_bytes if settings.early_stopping_patience else 0
        task = self._touched_rows * (self.row_bytes + self.change_bytes)
        task += 4 * rows * (1 + self.threads) + self._busy_bytes
        driver = host + rows * self.change_bytes + best_round + self._score_bytes
        return MemoryNeeds(driver, host, task + merge, self.model_bytes, merge, self.reducers)

    def _on_owners(self, merge: int) -> MemoryNeeds:
        """An owner has its rows, one replica, and as many deltas as its replicas send out."""
        tables, touched = self.table_bytes, self._touched_rows
        copies = 2 if self.settings.early_stopping_patience else 1
        task = self.layout.rows * (copies * self.row_bytes + self.change_bytes) // self.owners
        task += touched * self.change_bytes * -(-self.partitions // self.owners)
        task += touched * (self.row_bytes + self.fetch_bytes) + tables + merge + self._busy_bytes
        if self.device.is_gpu:  # which must be given every row
            task += self.model_bytes
        driver = tables + (0 if self.stays_in_storage else self.stored_bytes + self._score_bytes)
        return MemoryNeeds(driver, 0, task, task + touched * self.row_bytes)

    @property
    def _score_bytes(self) -> int:
        """Smoothing takes a copy of the vectors, and gives another. Transitions fit themselves."""
        smooths = self.settings.learns_score and self.settings.transitions
        return 2 * self.words * self.row_bytes if smooths else 0

    @property
    def _busy_bytes(self) -> int:
        """The threads' own copies of the busiest rows."""
        return 2 * min(BUSY_BYTES, self.model_bytes) * self.threads if self.threads > 1 else 0

    @property
    def _touched_rows(self) -> int:
        if self.most_touched_rows is not None:
            return self.most_touched_rows
        settings = self.settings
        longest = max((len(r.steps) * len(r.epochs) for r in self.rounds()), default=0)
        tokens = self.tokens * longest // (self.partitioner.steps * self.partitions)
        # A path's nodes are mostly shared with other words: in all, a few are new per token.
        rows_per_token = (1, 4 * settings.uses_tree, settings.negative and settings.negative + 1)
        of_words = sum(min(self.words, tokens * share) for share in rows_per_token)
        shared = self.extra_rows.subwords + self.extra_rows.features
        of_bags = min(shared, tokens * self.bag_entries // self.words)
        return of_words + of_bags + min(self.extra_rows.documents, tokens)


class RowUse:
    """Groups of rows that are used about equally often. Tokens are taken to be independent, so
    text that repeats its own words touches fewer rows than this says."""

    def __init__(
        self, settings: Settings, counts: NDArray[np.int64], own_noise: bool = True
    ) -> None:
        """With `own_noise`, replicas draw rare negatives from their own tokens where they can."""
        counts = counts[counts > 0]
        groups = (np.log2(counts) * _GROUPS_PER_DOUBLING).astype(np.intp)
        sizes = np.bincount(groups)
        present = sizes > 0

        def means(per_word: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.asarray(np.bincount(groups, per_word)[present] / sizes[present])

        rates = means(keep_chances(counts, settings.sample_threshold) * counts / counts.sum())
        words = sizes[present].astype(np.float64)
        self.kept_share = float(words @ rates)
        """Of the tokens, after subsampling."""
        self.outputs = 0.0
        """The output rows that one prediction uses."""
        kinds = [(words, rates)]
        if settings.uses_tree:  # each level has half the nodes of the one below, twice as busy
            kinds += [(words / 2**level, rates * 2**level) for level in range(1, _TREE_LEVELS)]
            self.outputs -= (
                float(words * rates @ np.log2(rates / self.kept_share)) / self.kept_share
            )
        if settings.negative:
            noise = means(noise_shares(settings, counts))
            draws = self.kept_share * settings.negative / _NEGATIVE_REUSE
            uses = rates + draws * noise / (words @ noise)
            if own_noise and split_noise(settings, counts):
                uses = np.minimum(uses, means(counts / counts.sum()))  # only its tokens are noise
            kinds.append((words, uses))
            self.outputs += settings.negative + 1
        self._rows, self._rates = (np.concatenate(column) for column in zip(*kinds, strict=True))

    def add_inputs(self, rows: int, uses_per_token: float) -> None:
        """Counts further rows too, which are taken to be equally busy. That errs on the high
        side."""
        if rows:
            self._rows = np.append(self._rows, rows)
            self._rates = np.append(self._rates, uses_per_token / rows)

    def expected_rows(self, tokens: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns the expected rows for each of some numbers of tokens."""
        return np.asarray(-np.expm1(-np.outer(tokens, self._rates)) @ self._rows)
