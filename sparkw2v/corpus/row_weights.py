"""How much a row counts: checks weights, and fades them with a session's age."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.corpus.readers.lines import numbers
from sparkw2v.errors import InputError

HEAVIEST = 1e12
MOST_TIMES_TYPICAL = 100
"""No row counts for more than so many typical ones, so that an outlier cannot fill an epoch."""

_CLOCK_SLACK = 86_400  # a time with no zone is read as UTC, and so may be ahead of the clock


def checked_weights(values: pa.Array) -> pa.Array:
    """Converts weights to floats, and refuses any that is missing or out of range."""
    weights = numbers(values, "weight")
    usable = pc.and_(pc.greater_equal(weights, 0), pc.less_equal(weights, HEAVIEST))
    if (at := pc.index(usable.fill_null(False), False).as_py()) >= 0:
        has = f"the weight {weights[at].as_py():g}" if weights[at].is_valid else "no weight"
        raise InputError(
            f"a row has {has}; {named('weightCol')} must hold numbers from 0 to {HEAVIEST:g}"
        )
    return weights


def takes_no_weights(what: str) -> InputError:
    return InputError(f"{what} takes no weights; drop {named('weightCol')} and {named('halfLife')}")


def time_bounds(microseconds: pa.Array | pa.ChunkedArray) -> list[int]:
    """Lists the few times that can decide `Fading.newest`: the last, and the last in the past."""
    past = microseconds.filter(pc.less_equal(microseconds, _now()))
    return [last for times in (microseconds, past) if (last := pc.max(times).as_py()) is not None]


@dataclass(frozen=True)
class Fading:
    """Halves a session's weight for each `half_life` of seconds that it ended before `newest`."""

    half_life: float
    newest: int

    @classmethod
    def of(cls, half_life: float, microseconds: list[int]) -> "Fading":
        """Counts back from the log's last event. One with a wrong clock, which lies in the future,
        would make all the others old."""
        past = [moment for moment in microseconds if moment <= _now()]
        return cls(half_life, max(past or microseconds, default=0))

    def weights(self, ends: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.exp2(np.minimum(ends - self.newest, 0) / (1e6 * self.half_life))


def _now() -> int:
    return int((time.time() + _CLOCK_SLACK) * 1e6)
