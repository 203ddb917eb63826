"""The score of `recommend`: the weights of its parts, and what a fit stores for it."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from sparkw2v.storage.parts import Matrix
from sparkw2v.storage.schemas import Json, parse
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.recommending.transitions import Transitions

SMOOTHED = "smoothed_vectors"
"""The name under which they are stored."""

_REPEAT_LAGS = range(2, 6)
# Of pairs a few places apart. Between the first two rates, having seen an item says nothing either
# way, since users may come back to it later. At the third, neither does having seen it last.
_RARE_RATE, _PLAIN_RATE, _PLAIN_RATE_OF_LAST = 0.001, 0.01, 0.04
_PENALTY_SLOPE = 4  # it must outweigh that an item's vector is always near its own


@dataclass(frozen=True)
class Blend:
    """What each part of the score is multiplied by."""

    vectors: float
    after: float = 1.2
    """Of the log of how often the item came after one of the history."""
    before: float = 0.6
    popularity: float = 0.2
    """Of the log of the weight of the item's sessions."""
    freshness: float = 0.5
    """Of the log of their mean weight, which is low for an item that has stopped selling."""
    seen: float = 1.0
    """For an item that the history has."""
    again: float = 0.0
    """Of the log of how often it has it."""
    last: float = 0.0
    """For its last item, besides."""
    decay: float = 0.5
    """Each older item's weight against the next."""
    offers_seen: bool = True
    offers_last: bool = True

    @classmethod
    def from_json(cls, stored: Any) -> "Blend":
        """Checks what `to_json` gave."""
        given = parse(stored, Json, "score")
        values = {f.name: parse(given[f.name], f.type, f.name) for f in fields(cls)}  # type: ignore[arg-type]
        blend = cls(**values)
        if not (all(map(math.isfinite, values.values())) and blend.vectors > 0 <= blend.decay <= 1):
            raise ValueError("the weights of its score are out of range")
        return blend

    def to_json(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class LearntScore:
    """What a fit on sessions keeps for `recommend`, beside its vectors."""

    blend: Blend
    transitions: Transitions
    smoothed_vectors: Matrix | None = None
    """Each item's direction, as its strongest neighbours have it."""


def count_repeats(sessions: Bags) -> tuple[int, int]:
    """Counts the pairs a few places apart that are the same item twice, and all such pairs."""
    histories, repeats, pairs = sessions.as_histories(), 0, 0
    rows, ages = histories.rows, histories.ages
    for lag in _REPEAT_LAGS:
        firsts = np.flatnonzero(ages >= lag)
        repeats += int((rows[firsts] == rows[firsts + lag]).sum())
        pairs += len(firsts)
    return repeats, pairs


def plain_blend(has_outputs: bool, repeats: int, pairs: int) -> Blend:
    """Returns the weights for a model that learnt none, from the result of `count_repeats`. The
    constants were chosen on the validation splits of `benchmarks.sequences.sessions`."""
    rate = (repeats + 0.1) / (pairs + 0.1 / _PLAIN_RATE)

    def bonus(low: float, high: float) -> float:
        return _PENALTY_SLOPE * min(math.log(rate / low), 0) + max(math.log(rate / high), 0)

    return Blend(
        vectors=0.8 if has_outputs else 10.0,
        popularity=0.45,
        seen=bonus(_RARE_RATE, _PLAIN_RATE),
        last=bonus(_PLAIN_RATE_OF_LAST, _PLAIN_RATE_OF_LAST),
        offers_last=rate > _PLAIN_RATE_OF_LAST / 2,
    )
