"""How much a row counts: checks weights, and fades them with a session's age."""

import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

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

_DAY = 86_400 * 10**6
_STRAY_GAP, _STRAY_SHARE = 4, 0.001  # in half-lives or days, and of the events
_LIGHTEST = 1e-100  # a session of weight 0 would be dropped, and its items with it
_FEWEST_SECONDS = 1000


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


def warn_of_unused_weights() -> None:
    warnings.warn(f"{named('weightCol')} has no effect on an evaluation", stacklevel=1)


class LogTimes(NamedTuple):
    """When a log's events were: the last moment of each day that has any, and their number."""

    lasts: NDArray[np.int64]
    events: NDArray[np.int64]

    @classmethod
    def of(cls, microseconds: pa.Array | pa.ChunkedArray) -> "LogTimes":
        moments = np.asarray(microseconds)
        return cls.joined([cls(moments, np.ones(len(moments), np.int64))])

    @classmethod
    def joined(cls, parts: Iterable["LogTimes"]) -> "LogTimes":
        none = np.empty(0, np.int64)
        moments, events = map(np.concatenate, zip((none, none), *parts, strict=True))
        order = np.argsort(moments)
        ends = np.flatnonzero(np.diff(moments[order] // _DAY, append=2**62))
        return cls(moments[order[ends]], np.diff(np.cumsum(events[order])[ends], prepend=0))

    def newest(self, half_life: float = 0) -> int:
        """Returns the log's last moment. One wrong clock would make all the other events old, so it
        passes over the future, and over a few events that come long after the rest."""
        is_past = self.lasts <= time.time() * 1e6 + 2 * _DAY
        lasts, events = (each[is_past] for each in self) if is_past.any() else self
        is_gap = np.diff(lasts) > _STRAY_GAP * max(1e6 * half_life, _DAY)
        are_few = events.sum() - np.cumsum(events)[:-1] < _STRAY_SHARE * events.sum()
        return int([*lasts[:-1][is_gap & are_few], *lasts[-1:], 0][0])


@dataclass(frozen=True)
class Fading:
    """Halves a session's weight for each `half_life` of seconds that it ended before `newest`."""

    half_life: float
    newest: int

    @classmethod
    def of(cls, half_life: float, times: LogTimes) -> "Fading":
        """Refuses a half-life that must have been meant in days."""
        fading = cls(half_life, times.newest(half_life))
        forgotten = times.events[fading.weights(times.lasts) <= _LIGHTEST].sum()
        if half_life < _FEWEST_SECONDS and 2 * forgotten > times.events.sum():
            raise InputError(
                f"{named('halfLife')} is in seconds, and {half_life:g} would leave most of the log "
                f"with no weight; for {half_life:g} days, give {86_400 * half_life:.0f}"
            )
        return fading

    def weights(self, ends: NDArray[np.int64]) -> NDArray[np.float64]:
        halvings = np.maximum(self.newest - ends, 0) / (1e6 * self.half_life)
        return np.maximum(np.exp2(-halvings), _LIGHTEST)
