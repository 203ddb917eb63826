"""The calls that all the peers of a job make together."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from sparkw2v.base.naming import named
from sparkw2v.errors import PeerError
from sparkw2v.native.threads import raise_if_stopped, results_of
from sparkw2v.network.calls import Arrays, as_array, from_array, reply_within
from sparkw2v.network.mailbox import Messages, Verb, request_of
from sparkw2v.network.peers import WorkerContext

Item = TypeVar("Item")
Result = TypeVar("Result")

FAN_OUT = 16
"""Decisions go up and down a tree this wide, so that no peer is called by hundreds."""
_WAKE_SECONDS, _ASK_SECONDS = 0.2, 5.0


class PeerGroup:
    """One peer's view of them all, with their collective calls. Peer 0 is the root.

    Every peer makes the same collective calls in the same order, and that order numbers the steps.
    """

    def __init__(self, context: WorkerContext, pool: Executor, role: str, timeout: float) -> None:
        """Errors call a peer by its `role`. One that is silent for `timeout` seconds is lost."""
        self.number, self.size, self.mailbox = context.number, len(context.calls), context.mailbox
        self._calls, self._pool, self._role, self._timeout = context.calls, pool, role, timeout
        self._children = range(self.size)[1 + FAN_OUT * self.number :][:FAN_OUT]
        self._parent, self._step = (self.number - 1) // FAN_OUT, 0

    def start(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        """Hands an item to the threads that make calls. They take items in the order given."""
        return self._pool.submit(function, item)

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Maps the items in the threads that make calls."""
        return results_of([self.start(function, item) for item in items])

    def new_step(self) -> int:
        """Numbers a step, in which any peer may `send` any other some messages."""
        self._step += 1
        return self._step

    def send(self, step: int, to: int, verb: Verb, name: tuple[int, int], arrays: Arrays) -> None:
        """Leaves a message in a peer's mailbox."""
        self._call(to, (verb, step, *name), arrays)

    def receive_all(self, step: int) -> Messages:
        """Waits until all the peers have sent a step's messages, and returns this one's."""
        self.wait_for_all()
        return self.mailbox.take(step)

    def all_reduce(self, arrays: Arrays, rule: Callable[[list[Arrays]], Arrays]) -> Arrays:
        """Waits for every peer's arrays, of which each gives as many. The root applies the
        rule to them, in no set order, and all get its result."""
        up, down = self.new_step(), self.new_step()
        below = self.receive_from(up, set(self._children)).values()
        gathered = [*arrays, *(array for message in below for array in message)]
        if self.number:
            self.send(up, self._parent, Verb.MESSAGE, (self.number, 0), gathered)
            (result,) = self.receive_from(down, {self._parent}).values()
        else:
            width = len(arrays)
            result = rule([gathered[at * width :][:width] for at in range(self.size)])
        self.each(
            lambda to: self.send(down, to, Verb.MESSAGE, (self.number, 0), result), self._children
        )
        return result

    def all_reduce_json(self, value: Any, rule: Callable[[list[Any]], Any]) -> Any:
        """Does `all_reduce` for plain data."""

        def apply_rule(values: list[Arrays]) -> Arrays:
            return [as_array(rule([from_array(array) for (array,) in values]))]

        return from_array(self.all_reduce([as_array(value)], apply_rule)[0])

    def broadcast_from_root(self, value: Any) -> Any:
        """Waits for every peer, and returns the plain data that the root gave."""
        return self.all_reduce_json(None, lambda _: value)

    def wait_for_all(self) -> None:
        self.broadcast_from_root(None)

    def _call(
        self, peer: int, header: tuple[Verb, int, int, int], arrays: Arrays, reply_bytes: int = 0
    ) -> Arrays:
        request, seconds = request_of(*header, arrays=arrays), self._timeout
        if (reply := reply_within(seconds, self._calls[peer], request, reply_bytes)) is None:
            raise self._timeout_error(peer)
        if header[0] != Verb.HEARTBEAT:
            self.mailbox.heartbeat += 1
        return reply

    def receive_from(self, step: int, senders: set[int]) -> Messages:
        """Waits for as long as the senders, or those that they wait for, show signs of work."""
        heartbeats: dict[int, int] = {}
        deadline, asked = self._deadline(), time.monotonic()
        while missing := self.mailbox.wait_for_senders(step, senders, _WAKE_SECONDS):
            raise_if_stopped()
            if time.monotonic() - asked > min(self._timeout / 8, _ASK_SECONDS):
                now = {peer: self._heartbeat_of(peer) for peer in missing}
                if any(
                    heartbeats.get(peer, heartbeat) != heartbeat for peer, heartbeat in now.items()
                ):
                    deadline = self._deadline()
                    self.mailbox.heartbeat += 1
                heartbeats, asked = now, time.monotonic()
            if time.monotonic() > deadline:
                raise self._timeout_error(min(missing))
        return self.mailbox.take(step)

    def _heartbeat_of(self, peer: int) -> int:
        return int(self._call(peer, (Verb.HEARTBEAT, 0, 0, 0), [])[0][0])

    def _deadline(self) -> float:
        return time.monotonic() + self._timeout

    def _timeout_error(self, peer: int) -> PeerError:
        return PeerError(
            f"{self._role} {self.number} waited {self._timeout:g} s for {self._role} "
            f"{peer}; check that the executors reach each other, or raise {named('shardTimeout')}"
        )
