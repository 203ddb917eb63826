"""The work that a backend runs on all its peers at once, and how the driver follows it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol, TypeVar

from sparkw2v.base.naming import in_callers_style
from sparkw2v.network.calls import Call
from sparkw2v.network.mailbox import Mailbox
from sparkw2v.storage.folder import Folder

Value = TypeVar("Value")

SegmentSource = Callable[[int, range], Iterable[Any]]
"""Gives a partition's segments of some steps, in order."""

Output = tuple[int, bytes]
"""A numbered piece of a job's result."""
Receive = Callable[[int, bytes], object]
"""Takes an `Output` on the driver, in any thread. It may be given the same one twice."""


class Channel:
    """Holds each task's latest status. This one serves tasks that are threads of the driver.

    Spark tells nothing of a task until it ends. If the channel fails, only the progress is lost.
    """

    def __init__(self) -> None:
        self._latest: dict[int, bytes] = {}

    def write(self, task: int, status: bytes) -> None:
        self._latest[task] = status

    def read(self) -> list[bytes]:
        return list(self._latest.values())

    def clear(self) -> None:
        self._latest.clear()


class FileChannel(Channel):
    """A channel of small files, in a folder that the tasks and the driver share."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def write(self, task: int, status: bytes) -> None:
        self._folder.write(f"status/{task}.json", status)

    def read(self) -> list[bytes]:
        names = self._folder.children("status")
        return [self._folder.read(f"status/{name}") for name in names if name[0] != "."]

    def clear(self) -> None:
        self._folder.remove("status")


class WorkerContext(NamedTuple):
    """One peer's place in one attempt at a job."""

    number: int
    calls: Sequence[Call]
    """To every peer, this one included."""
    mailbox: Mailbox
    attempt: str
    """A new name that all the peers share."""
    segments: SegmentSource
    gpu: int = 0
    follows_a_loss: bool = False
    """Whether an earlier attempt failed, which makes another failure likely."""


class PeerJob(Protocol):
    """What every peer is told. After a failure it is run again, from what it has saved."""

    @property
    def folder(self) -> Folder | None:
        """One that the driver and all the peers reach, if there is any."""

    def peers_of(self, partition: int, peers: int) -> range:
        """Returns the peers that need a partition of the corpus."""

    def run(self, context: WorkerContext) -> Iterator[Output]:
        """Does one peer's work."""

    def saved_rounds(self) -> int:
        """Tells the driver how many rounds or sweeps a new attempt would not train again."""


class PeerRunner(Protocol):
    """Workers that hold the shuffled corpus, and all run at once."""

    def run(self, job: PeerJob, receive: Receive) -> None:
        """Runs the job on every peer, and again if they fail."""

    def cancel(self) -> None:
        """Makes `run` return. It is called from another thread."""

    def share(self, value: Value) -> Callable[[], Value]:
        """Returns a call that is small enough to go in a job, and gives the peers the value."""


def follow_job(
    peers: PeerRunner, job: PeerJob, receive: Receive, poll: Callable[[], object], seconds: float
) -> None:
    """Runs a job, and polls meanwhile. An interrupt, or a failing poll, cancels it."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(in_callers_style(peers.run), job, receive)
        try:
            while not wait([running], seconds).done:
                poll()
        except BaseException:
            cancel_until_done(running, peers.cancel)
            raise
        running.result()


def cancel_until_done(running: Future[Any], cancel: Callable[[], object]) -> None:
    """Cancels some work again and again, since it may start only after the first time."""
    while not running.done():
        cancel()
        wait([running], 0.1)
