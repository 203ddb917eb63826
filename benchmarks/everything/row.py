"""A row of the table: two pieces of work that run in turn, and how long each takes."""

import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from benchmarks.everything.results import Result
from benchmarks.trained import Trained

PYTHON, SHELL, SPARK = "Python", "shell", "`local[2]`"
ITSELF = "itself without Spark"

Work = Callable[[], Any]

_PATIENCE, _MOST_TURNS = 1.0, 5  # turns go on until they have taken so many seconds


class Timed(NamedTuple):
    """What work returns if only a part of it counts. A `Trained` has its own time too."""

    seconds: float
    result: Any = None


@dataclass
class _Side:
    work: Work
    seconds: list[float] = field(default_factory=list)
    spent: float = 0.0
    result: Any = None

    def run(self) -> None:
        self.result = None  # freeing the last result is no part of this run
        start = time.perf_counter()
        result = self.work()
        taken = time.perf_counter() - start
        self.spent += taken
        self.seconds.append(result.seconds if isinstance(result, Timed | Trained) else taken)
        self.result = result.result if isinstance(result, Timed) else result

    def per_call(self, calls: int) -> list[float]:
        return [float(f"{seconds / calls:.5g}") for seconds in self.seconds]


@dataclass(frozen=True)
class Row:
    work: str
    interface: str
    input: str
    ours: Work
    peer: str
    theirs: Work
    _: KW_ONLY
    goal: float | None = None
    """The least speed that we aim for."""
    quality: Callable[[Any, Any], str] | None = None
    """Judges our last result and theirs."""
    calls: int = 1
    """How many calls a run makes. The time shown is that of one."""
    turns: int = 1
    """The fewest runs of the peer."""
    warms_up: bool = False
    """Whether each side first runs once untimed, as the JVM needs."""

    @property
    def label(self) -> tuple[str, str, str]:
        return self.work, self.interface, self.input

    def measure(self, with_peer: bool = True) -> Result:
        """Times both sides. We run before, between and after the peer's runs."""
        ours, theirs = _Side(self.ours), _Side(self.theirs if with_peer else _nothing)
        if self.warms_up:
            ours.work(), theirs.work()
        ours.run()
        for turn in range(1, _MOST_TURNS + 1):
            theirs.run()
            ours.run()
            if turn >= self.turns and ours.spent + theirs.spent > _PATIENCE:
                break
        if len(ours.seconds) == 2 and ours.spent < theirs.spent / 3:  # cheap, and a true median
            ours.run()
        runs = ours.per_call(self.calls), theirs.per_call(self.calls) if with_peer else []
        quality = self.quality(ours.result, theirs.result) if self.quality and with_peer else ""
        return Result(*self.label, self.peer, *runs, self.goal, quality)


def scored(name: str, score: Callable[[Any], str]) -> Callable[[Any, Any], str]:
    """Makes a row's `quality` of a score that either side can be given."""
    return lambda ours, theirs: f"{name} {score(ours)}; theirs {score(theirs)}"


def agreement(ours: list[Any], theirs: list[Any]) -> str:
    """Compares the answers to the first queries, each a list of words and their scores."""
    pairs = [
        [{word for word, _ in found} for found in both] for both in zip(ours, theirs, strict=False)
    ]
    return f"{sum(len(a & b) for a, b in pairs) / sum(len(b) for _, b in pairs):.1%} the same"


def _nothing() -> None:
    pass
