"""What each task of a gang does: it meets the others, hands its share of the corpus to the peers,
and then either works as a peer or holds its slot for one."""

import json
import math
import socket
import struct
import tempfile
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import count, pairwise
from typing import TYPE_CHECKING

import numpy as np

from sparkw2v.base.encryption import Cipher
from sparkw2v.base.naming import named
from sparkw2v.corpus.segments import SegmentPart, SegmentSpool, step_of
from sparkw2v.errors import InputError, PeerError, PlacementError
from sparkw2v.network.calls import Arrays, Call, Secret, reply_within, require_flight
from sparkw2v.network.mailbox import Mailbox, Verb, request_of
from sparkw2v.network.meeting import Arrival, Door, DoorRules, Meeting
from sparkw2v.network.peers import Output, PeerJob, WorkerContext
from sparkw2v.network.relay import RelayedFolder, RelayingFolder
from sparkw2v.spark.platform import cluster
from sparkw2v.spark.platform.host_files import own_folder
from sparkw2v.storage.folder import ArrowFolder, Folder
from sparkw2v.storage.location import Location

if TYPE_CHECKING:
    from sparkw2v.network.flight import Listener

FAILURE, TURNOUT = -2, -3
"""These number a task's traceback, and the `Door.turnout` of a task that kept the door."""

RECORD = (
    "concat(unhex(lpad(hex(`partition`), 8, '0')), unhex(lpad(hex(`position`), 16, '0')), payload)"
)
"""SQL for a part of a segment, as a task is fed it. An empty record only pads the input."""
_RECORD_HEAD = struct.Struct(">iq")

_DELIVERED, _NEVER = -1, -2  # steps in the mailbox, below those of any job
_BUFFERED_BYTES = 8 << 20
# Every task connects to every peer at once, so on a busy host the answers of many come late.
_ROUTE_SECONDS_A_TASK, _LEAST_ROUTE_SECONDS, _MOST_ROUTE_SECONDS = 0.5, 8.0, 20.0
_CALLS_AT_ONCE = 16
_LINGER_SECONDS = 3.0


@dataclass(frozen=True)
class Venue:
    """A port that the first task to take it serves a folder on, for a fit that has no other."""

    host: str
    port: int


@dataclass(frozen=True)
class GangNeeds:
    """What a job asks of its gang."""

    role: str
    """What the log calls a peer."""
    peers: range
    """Any of these numbers of them can do the job."""
    tasks: int
    """One for every slot whose core a peer is to use."""
    per_executor: int
    """The most peers on one executor, or 0 for any number."""
    first_port: int | None
    timeout: float
    resizes: bool = False
    uses_gpu: bool = False
    outputs: tuple[int, int] = (0, 0)
    """For a job with no folder: what its outputs' numbers stay below, and their bytes."""


@dataclass(frozen=True)
class GangTask:
    """One attempt at a job."""

    job: PeerJob
    needs: GangNeeds
    name: str
    rules: DoorRules
    place: Folder | Venue
    secret: Secret
    driver_host: str
    cipher: Cipher | None
    """For the corpus on this task's disk."""
    is_encrypted: bool
    """Whether the records come encrypted with it too."""
    follows_a_loss: bool

    def __call__(self, number: int, records: Iterable[bytes]) -> Iterator[Output]:
        """A failure is an output, since Spark would answer an exception with a useless retry."""
        records, meeting = iter(records), None
        with ExitStack() as cleanup:
            try:
                require_flight()
                mailbox, host = Mailbox(), own_address(self.driver_host)
                listener = cleanup.enter_context(closing(self._listen(mailbox, host)))
                meeting, door = self._open_meeting(host, cleanup)
                executor = f"{socket.gethostname()}:{own_folder()}"
                if peers := self._join(meeting, Arrival(number, executor, listener.address)):
                    yield from self._work(number, peers, mailbox, records)
                elif door:
                    yield TURNOUT, json.dumps(door.turnout).encode()
                    time.sleep(_LINGER_SECONDS)  # the others have yet to read the roster
            except Exception:
                trace = traceback.format_exc()
                if meeting:  # before the peers miss this one, and blame the network
                    with suppress(OSError):
                        meeting.report_failure(number, trace)
                yield FAILURE, trace.encode()
        deque(records, maxlen=0)  # Spark reuses only a worker that has read all its input

    def _listen(self, mailbox: Mailbox, host: str) -> "Listener":
        """Takes any port, or the first from `shardPort` that this machine's other tasks leave."""
        from sparkw2v.network.flight import Listener  # only peers load gRPC

        first = self.needs.first_port or 0
        *earlier, last = range(first, first + (self.rules.tasks if first else 1))
        for port in earlier:
            with suppress(InputError):
                return Listener(mailbox, self.secret, host, port)
        return Listener(mailbox, self.secret, host, last)

    def _open_meeting(self, host: str, cleanup: ExitStack) -> tuple[Meeting, Door | None]:
        """Returns the meeting, and its door if this task is to keep that."""
        from sparkw2v.network.flight import address_of, advertised

        if not isinstance(venue := self.place, Venue):
            return Meeting(venue, self.name, self.rules.tasks), None
        if advertised(host) == venue.host:
            own = ArrowFolder(
                cleanup.enter_context(tempfile.TemporaryDirectory(dir=own_folder())), False
            )
            with suppress(InputError):  # another task has the port
                # The relay serves only while something refers to it.
                cleanup.enter_context(
                    closing(RelayingFolder(own, self.secret, host, port=venue.port))
                )
                door = Door(meeting := Meeting(own, self.name, self.rules.tasks), self.rules)
                threading.Thread(target=door.keep, daemon=True).start()
                return meeting, door
        address = address_of(venue.host, venue.port, self.secret)
        folder = RelayedFolder(Location(address, address), address, self.secret)
        return Meeting(folder, self.name, self.rules.tasks), None

    def _join(self, meeting: Meeting, arrival: Arrival) -> list[Arrival]:
        try:
            return meeting.join(arrival)
        except ConnectionError as error:
            raise PlacementError(f"a task on {socket.gethostname()} {error}") from None

    def _work(
        self, task: int, peers: list[Arrival], mailbox: Mailbox, records: Iterator[bytes]
    ) -> Iterator[Output]:
        from sparkw2v.network.flight import Peer

        number = next((at for at, peer in enumerate(peers) if peer.task == task), None)
        calls: list[Call] = [
            mailbox.answer if peer.task == task else Peer(peer.address, self.secret)
            for peer in peers
        ]
        self._check_routes(peers)
        if number is None:
            self._deliver(task, records, calls)
            lender = Peer(peers[task % len(peers)].address, self.secret, patience=0)
            with suppress(PeerError):  # which is how the wait ends
                self._ask(lender, request_of(Verb.AWAIT, _NEVER, 1), math.inf)
            return
        with closing(SegmentSpool(str(own_folder()), self.cipher)) as spool:
            mailbox.serve(Verb.CORPUS, _CorpusReceiver(spool, mailbox))
            self._deliver(task, records, calls)
            self._wait_for_corpus(calls[0], mailbox)
            gpu = cluster.gpu_of_this_task() if self.needs.uses_gpu else 0
            place = number, calls, mailbox, self.name
            yield from self.job.run(WorkerContext(*place, spool.segments, gpu, self.follows_a_loss))

    def _check_routes(self, peers: list[Arrival]) -> None:
        """Calls every peer once, so that a firewall is found within seconds."""
        from sparkw2v.network.flight import Peer

        seconds = max(self.rules.tasks * _ROUTE_SECONDS_A_TASK, _LEAST_ROUTE_SECONDS)
        seconds = min(seconds, _MOST_ROUTE_SECONDS)

        def check(peer: Arrival) -> None:
            call = Peer(peer.address, self.secret, seconds, patience=math.inf)
            if reply_within(seconds, call, request_of(Verb.HEARTBEAT)) is None:
                raise PlacementError(
                    f"a task on {socket.gethostname()} has no answer from {peer.address}; "
                    "see 'Ports and TLS' in docs/cluster.md"
                )

        with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
            deque(pool.map(check, peers), maxlen=0)

    def _deliver(self, task: int, records: Iterator[bytes], calls: list[Call]) -> None:
        """Sends each record to the peers that train it, and then tells the first peer."""
        buffers: dict[int, list[bytes]] = defaultdict(list)
        numbers, size = count(), 0

        def flush() -> None:
            while buffers:
                peer, batch = buffers.popitem()
                arrays = np.cumsum([0, *map(len, batch)]), np.frombuffer(b"".join(batch), np.uint8)
                self._ask(calls[peer], request_of(Verb.CORPUS, task, next(numbers), arrays=arrays))

        for record in filter(None, records):
            if self.cipher and self.is_encrypted:
                head = _RECORD_HEAD.size
                record = record[:head] + self.cipher.decrypt(record[head:])
            for peer in self.job.peers_of(_RECORD_HEAD.unpack_from(record)[0], len(calls)):
                buffers[peer].append(record)
            if (size := size + len(record)) > _BUFFERED_BYTES:
                flush()
                size = 0
        flush()
        self._ask(calls[0], request_of(Verb.MESSAGE, _DELIVERED, task))

    def _wait_for_corpus(self, first_peer: Call, mailbox: Mailbox) -> None:
        """Waits until every task has delivered, for as long as parts keep coming."""
        while True:
            heard = mailbox.heartbeat
            try:
                return self._ask(first_peer, request_of(Verb.AWAIT, _DELIVERED, self.rules.tasks))
            except PeerError:
                if mailbox.heartbeat == heard:
                    raise

    def _ask(self, call: Call, request: Arrays, seconds: float | None = None) -> None:
        seconds = seconds or self.needs.timeout
        if reply_within(seconds, call, request) is None:
            raise PeerError(
                f"a task waited {seconds:g} s for the corpus to reach the peers; see the "
                f"executors' logs, or raise {named('shardTimeout')}"
            )


class _CorpusReceiver:
    """Adds each batch of records to a spool, once."""

    def __init__(self, spool: SegmentSpool, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._spool, self._seen, self._lock = spool, set[tuple[int, int]](), threading.Lock()

    def __call__(self, sender: int, number: int, _: int, arrays: Arrays) -> Arrays:
        edges, data = arrays
        with self._lock:
            if (sender, number) not in self._seen:
                self._spool.add(
                    _part(data[start:stop].tobytes()) for start, stop in pairwise(edges)
                )
                self._seen.add((sender, number))
                self._mailbox.heartbeat += 1
        return []


def _part(record: bytes) -> SegmentPart:
    (partition, position), payload = _RECORD_HEAD.unpack_from(record), record[_RECORD_HEAD.size :]
    return SegmentPart(partition, step_of(payload), position, payload)


def own_address(driver_host: str) -> str:
    """Returns the address from which this machine reaches the driver, or else that of its own name.
    Nothing is sent."""
    family, kind, _, _, target = socket.getaddrinfo(
        driver_host or socket.gethostname(), 9, type=socket.SOCK_DGRAM
    )[0]
    with socket.socket(family, kind) as route:
        route.connect(target)
        return str(route.getsockname()[0])


def offer_venue(driver_host: str) -> Venue:
    """Finds a port on this machine that is free now."""
    from sparkw2v.network.flight import advertised

    host = own_address(driver_host)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as free:
        return Venue(advertised(host), free.getsockname()[1])
