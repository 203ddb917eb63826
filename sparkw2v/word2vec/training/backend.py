"""What a fit asks of the machines that it runs on. `backends` and `spark` provide it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from sparkw2v.base.machine import MemoryUse
from sparkw2v.corpus.segments import Segment
from sparkw2v.corpus.tallies import Entries, Tally
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.matrices import Floats
from sparkw2v.storage.folder import Folder
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.devices import StatsListener
from sparkw2v.word2vec.training.peers import Peers
from sparkw2v.word2vec.training.plan import AnyPlan, Plan, Round
from sparkw2v.word2vec.training.replicated.plan import ReplicatedPlan
from sparkw2v.word2vec.training.replicated.round import MergeResult, RowChanges
from sparkw2v.word2vec.training.sharded.plan import ShardedPlan

if TYPE_CHECKING:
    from sparkw2v.word2vec.training.preparation import Fit

_MOST_POOLED_THREADS = 16  # on one replica; more get in each other's way
_THREAD_TOKENS = 2_000_000  # a smaller fit ends within seconds on one thread, and is repeatable


class Workers(Protocol):
    """Partitions that hold the shuffled corpus, and are ready to train on it."""

    samples: dict[int, Segment]
    """The segments that are scored and never trained, by their step."""


class Replicas(Workers, Protocol):
    """Workers that each train a copy of the model. They leave all arithmetic to `train_partition`
    and `merge_deltas`."""

    weights: Floats
    """The model, zeroed at first. The store writes to it between rounds. Within one, only a lone
    thread in the driver's process does, and its merge then has no changes."""

    def train(self, round_: Round, listener: StatsListener) -> MergeResult:
        """Trains every replica for a round, and merges their changes."""

    def publish_changes(self, changes: list[RowChanges]) -> None:
        """Tells the replicas of changes that have been added to `weights`."""

    def publish_weights(self) -> None:
        """Tells the replicas that any row of `weights` may have changed."""


@dataclass(frozen=True)
class Executors:
    """What a backend has for tasks to run on. One machine counts as one executor."""

    count: int
    slots: int
    """The tasks that each runs at once."""
    task_cpus: int = 1
    is_cluster: bool = False
    """Whether they have memory and links of their own, so that owners can gain anything."""
    has_folder: bool = False
    """Whether tasks share a folder with the driver, for snapshots and for the trained model."""
    pools: bool = False
    """Whether an executor's tasks may lend their cores to one of them."""
    most: int = 0
    """How many there may be, if they come on demand."""
    can_resize: bool = False
    """Whether executors with less heap and more overhead can be asked for."""
    can_meet: bool = True
    """False once peers have failed to reach each other."""

    @property
    def sizes(self) -> list[bool]:
        """The values that `Plan.resizes` may have."""
        return [False, True] if self.can_resize else [False]

    def pools_for(self, threads: int) -> int:
        """Returns how many replicas or peers of that many threads an executor has cores for."""
        return max(self.slots // -(-threads // self.task_cpus), 1) if self.pools else self.slots

    def spread(self, plan: AnyPlan, per_executor: int) -> AnyPlan:
        return replace(plan, per_executor=per_executor if per_executor < self.slots else 0)

    def capacity(self, settings: Settings, work: int) -> tuple[int, int]:
        """Returns how many partitions can train at once, and the threads that each gets.

        Threads need no merge, so an executor's cores go to one partition, unless the `work`, in
        tokens, is too little for them, or the settings ask for more partitions.
        """
        slots = 1
        if self.pools and (settings.model_placement != "driver" or settings.num_partitions == 1):
            sharing = -(-(settings.num_partitions or 1) // self.count)
            sharing = max(sharing, -(-self.slots * self.task_cpus // _MOST_POOLED_THREADS))
            busy = work // (_THREAD_TOKENS * self.task_cpus * (settings.num_partitions or 1))
            slots = max(min(self.slots // sharing, busy), 1)
        threads = settings.num_threads or slots * self.task_cpus
        return self.count * self.pools_for(threads), threads


class Word2VecBackend(Protocol):
    """The part of `backends.backend.Backend` that a fit of word2vec calls."""

    def checkpoint_folder(self, path: str) -> Folder:
        """Opens the folder in which replicas' shuffled corpus and weights are saved."""

    def shard_folder(self, settings: Settings) -> Folder:
        """Opens the folder that shards work in, or refuses shards that could not run."""

    def scratch_folder(self, settings: Settings) -> Folder | None:
        """Opens a new folder that the owners and the driver all reach, if there can be one."""

    def for_tasks(self, folder: Folder) -> Folder:
        """Returns a folder in a form that tasks can be sent, and can use."""

    def executors(self, settings: Settings) -> Executors:
        """Describes what the tasks would run on now."""

    def capacity(self, settings: Settings, work: int) -> tuple[int, int]:
        """Returns how many partitions can train at once, and the threads that each gets, for a fit
        of that many tokens in all its epochs."""

    def concurrent_tasks(self, plan: Plan) -> int:
        """Returns how many of the plan's partitions will train at once."""

    def memory_of(self, plan: Plan) -> list[MemoryUse]:
        """Estimates the memory of each kind of process, the driver first."""

    def check_plan(self, plan: Plan) -> None:
        """Refuses a plan that lacks something other than main memory, such as task slots."""

    def driver_room(self) -> int | None:
        """Returns any limit on the bytes of this process that is below the machine's."""

    def tally(self, corpus: Any, vocabulary: Vocabulary, tallies: Sequence[Tally]) -> list[Entries]:
        """Makes one pass over the corpus, and returns the sums of each tally."""

    def digest(self, corpus: Any, vocabulary: Vocabulary) -> int:
        """Returns 64 bits that tell a corpus from one that a checkpoint must not resume on."""

    def replicas(self, fit: "Fit[ReplicatedPlan]") -> AbstractContextManager[Replicas]:
        """Shuffles the corpus to replicas, and frees what they hold on leaving."""

    def owners(self, fit: "Fit[ReplicatedPlan]") -> AbstractContextManager[Peers]:
        """Shuffles the corpus to owners, and frees what they hold on leaving."""

    def shards(self, fit: "Fit[ShardedPlan]") -> AbstractContextManager[Peers]:
        """Shuffles the corpus for shards, and frees what they hold on leaving."""
