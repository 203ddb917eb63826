"""Counts transitions in the encoded corpus, and draws the sessions that the score is learnt on.

Every term of a sum is a multiple of `_GRAIN`. So the sums are exact, and do not depend on how the
corpus was split or on the backend.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.hashing import mix_bits, stream_seed
from sparkw2v.base.machine import machine_bytes
from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import USER_BUCKETS, EncodedChunk, user_buckets
from sparkw2v.corpus.row_weights import MOST_TIMES_TYPICAL
from sparkw2v.corpus.segments import LONGEST_SESSION, cut_into_sentences, ranks_within
from sparkw2v.corpus.tallies import Entries, RunTallies, Tally
from sparkw2v.native.queries import Ids
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.recommending.transitions import Transitions, pair_keys, prune_pairs

log = logging.getLogger(__name__)

REACH = 10
"""Items that are further apart make no pair."""
ENDS = 8
"""So many of a drawn session's last items are predicted."""
MOST_ENTRIES = 1 << 26
"""All the items together keep no more followers than this."""

_GRAIN = 2.0**-20
_NEARNESS = np.append(0, np.arange(1, REACH + 1) ** -0.5)
_CODE_BITS, _SLICE_TOKENS = 17, 1 << 16  # a slice's items and sessions are numbered in those bits
_CODE_MASK = (1 << _CODE_BITS) - 1

# One user counts for at most this share of the log, or for so many typical events if that is more.
_USER_SHARE, _USER_EVENTS = 1e-3, 300
# Of an item that came more often, about so many times are counted, and scaled up.
_COUNTED_USES = 20_000
_MOST_DRAWN_SHARE = 0.1
_CASES, _FEWEST_CASES, _MOST_SCORES = 6000, 1000, 2e9
_BYTES_TO_COUNT = 100  # on the driver, for each follower, until the score is learnt
_WEIGHT_PLACE = 1023  # of a drawn session's entries; the places before it hold its items


class Sessions(NamedTuple):
    """Rows of items, with their weights and their places in the whole input."""

    items: Bags
    weights: NDArray[np.float64]
    positions: NDArray[np.int64]

    def chosen(self, places: NDArray[np.intp]) -> "Sessions":
        return Sessions(self.items.chosen(places), self.weights[places], self.positions[places])

    def draws(self, seed: int) -> NDArray[np.uint64]:
        """Returns 64 random bits for each."""
        return mix_bits(self.positions.astype(np.uint64) + np.uint64(seed))


class Counts(NamedTuple):
    """All that learning a score needs of the corpus."""

    transitions: Transitions
    most: int
    """The followers that an item may keep."""
    drawn: Sessions
    """They were drawn by their weight, and the vectors must not train on them."""
    of_drawn: Transitions
    """Their part of the transitions."""
    repeated: float
    """The share of items that their session had had before."""
    repeated_at_once: float


@dataclass(frozen=True)
class _Counter:
    """Turns chunks into entries. Tasks carry it, so it holds nothing as long as the vocabulary."""

    seed: int
    uses_weights: bool
    user_scales: NDArray[np.float32] | None = None
    """What makes a row's weight typical at 1, and keeps its user within the cap."""
    busy_items: Ids | None = None
    busy_uses: NDArray[np.int64] | None = None
    drawn_share: float = 0.0

    def users(self, chunk: EncodedChunk) -> Iterator[Entries]:
        """Sums each bucket's weighted events, those weighted twice, the weighted items that there
        are to predict, and the most pairs that its rows can give."""
        weights, buckets, known = self._weights(chunk), self._buckets(chunk), chunk.known
        ends = (known - 1).clip(0, ENDS) * -(-known // LONGEST_SESSION)
        pairs = known * (known - 1).clip(0, 2 * REACH)
        for place, values in enumerate(
            (known * weights, known * weights**2, ends * weights, pairs)
        ):
            sums = np.bincount(buckets, values).astype(np.float64)
            yield Entries((used := np.flatnonzero(sums)) << 32 | place, sums[used])

    def pairs(self, chunk: EncodedChunk) -> Iterator[Entries]:
        return map(self.pairs_in, self._slices(chunk))

    def items(self, chunk: EncodedChunk) -> Iterator[Entries]:
        return map(_items_in, self._slices(chunk))

    def drawn(self, chunk: EncodedChunk) -> Iterator[Entries]:
        for sessions in self._slices(chunk):
            chances = np.minimum(self.drawn_share * sessions.weights, _MOST_DRAWN_SHARE)
            is_drawn = sessions.draws(stream_seed(self.seed, 1)) / 2.0**64 < chances
            is_drawn &= sessions.items.lengths > 1
            items, weights, positions = sessions.chosen(np.flatnonzero(is_drawn))
            keys = np.repeat(positions << 10, items.lengths) + ranks_within(items.lengths)
            keys = np.append(keys, positions << 10 | _WEIGHT_PLACE)
            yield Entries(keys, np.append(items.rows, weights))

    def pairs_in(self, sessions: Sessions) -> Entries:
        """Counts each pair once in a session, where its items came closest."""
        items, codes = np.unique(sessions.items.rows, return_inverse=True)
        owners, found = sessions.items.owners, []
        for apart in range(1, REACH + 1):
            at = np.flatnonzero(owners[apart:] == owners[:-apart])
            pairs = codes[at] << _CODE_BITS | codes[at + apart]
            found.append((pairs << _CODE_BITS | owners[at]) << 4 | apart)
        keys = np.sort(np.concatenate(found))
        keys = keys[np.diff(keys >> 4, prepend=-1) != 0]
        pairs, owners = keys >> 4 + _CODE_BITS, keys >> 4 & _CODE_MASK
        values = sessions.weights[owners] * _NEARNESS[keys & 15]
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        ends, counted = (pairs >> _CODE_BITS, pairs & _CODE_MASK), []
        for side, (own, other) in enumerate((ends, ends[::-1])):
            scaled = values * self._thinning(sessions, items, own, owners)
            sums = np.add.reduceat(_in_grains(scaled), firsts)
            entries = Entries(pair_keys(items[own[firsts]], items[other[firsts]]) + side, sums)
            counted.append(entries.take(sums > 0))
        return Entries.joined(counted)

    def _thinning(
        self, sessions: Sessions, items: Ids, codes: NDArray[np.int64], owners: NDArray[np.int64]
    ) -> NDArray[np.float64] | float:
        """Drops most sessions of a busy item, whose pairs would swamp its reducer. It keeps heavy
        sessions more often, and returns what each pair must be multiplied by."""
        if self.busy_items is None or self.busy_uses is None or not len(self.busy_items):
            return 1.0
        places = np.searchsorted(self.busy_items, items).clip(max=len(self.busy_items) - 1)
        shares = np.where(self.busy_items[places] == items, _COUNTED_USES, np.inf)
        chances = (shares / self.busy_uses[places])[codes] * sessions.weights[owners].clip(_GRAIN)
        draws = sessions.draws(stream_seed(self.seed, 2))[owners] + items[codes].astype(np.uint64)
        return np.asarray((mix_bits(draws) / 2.0**64 < chances) / chances.clip(max=1))

    def _slices(self, chunk: EncodedChunk) -> Iterator[Sessions]:
        assert self.user_scales is not None
        rows, lengths, positions = cut_into_sentences(chunk, LONGEST_SESSION)
        weights = (self._weights(chunk) * self.user_scales[self._buckets(chunk)])[rows]
        whole = Bags.of(chunk.tokens, lengths)
        return _in_slices(
            Sessions(whole, weights.clip(max=MOST_TIMES_TYPICAL), positions + chunk.first_token)
        )

    def _weights(self, chunk: EncodedChunk) -> NDArray[np.float64]:
        is_weighted = self.uses_weights and chunk.weights is not None
        return np.asarray(chunk.weights) if is_weighted else np.ones(len(chunk.known))

    def _buckets(self, chunk: EncodedChunk) -> NDArray[np.int16]:
        """Where the input has no users, each row is one."""
        if chunk.users is not None:
            return chunk.users
        return user_buckets(np.arange(len(chunk.known), dtype=np.uint64) + chunk.first_row)


def count_transitions(
    run: RunTallies,
    uses: NDArray[np.int64],
    followers: int,
    seed: int,
    room: int | None = None,
    uses_weights: bool = True,
    draws: bool = True,
) -> Counts:
    """Makes two passes over a corpus that has each item `uses` times. `room` is any limit on the
    bytes of this process. Unless it `draws` sessions, no score can be learnt."""
    items, tokens = len(uses), int(uses.sum())
    survey = Tally(_Counter(seed, uses_weights).users, tokens // 32, 4 * USER_BUCKETS)
    (sums,), by_user = run([survey]), np.zeros((4, USER_BUCKETS))
    by_user[sums.keys & 3, sums.keys >> 32] = sums.values
    scales, ends = _user_scales(*by_user[:3])
    cases = draws * min(max(_MOST_SCORES / items, _FEWEST_CASES), _CASES)
    busy = np.flatnonzero(uses > _COUNTED_USES).astype(np.int32)
    counter = _Counter(seed, uses_weights, scales, busy, uses[busy], cases / max(ends, 1))
    reachable = math.ceil(by_user[3].sum() / tokens) * np.minimum(uses, _COUNTED_USES)
    most = _followers_that_fit(np.minimum(reachable, items), followers, room)
    tallies = [Tally(counter.items, 2 * tokens, 4 * items), Tally(counter.drawn, 0, 0)]
    if most:
        kept = 2 * int(np.minimum(reachable, most).sum())
        tallies.append(Tally(counter.pairs, int(reachable.sum()), kept, partial(prune_pairs, most)))
    of_items, drawn, *pairs = run(tallies)
    popularity, sessions, later, at_once = totals = _item_totals(of_items, items)
    sample = _dispensable(_as_sessions(drawn), sessions)
    slices = list(_in_slices(sample))
    of_drawn = Transitions.of(
        Entries.joined(map(counter.pairs_in, slices)).summed(),
        *_item_totals(Entries.joined(map(_items_in, slices)).summed(), items)[:2],
    )
    transitions = Transitions.of(Entries.joined(pairs), popularity.copy(), sessions.copy())
    events = max(float(totals[[0, 2]].sum(dtype=np.float64)), _GRAIN)
    shares = (float(each.sum(dtype=np.float64)) / events for each in (later, at_once))
    return Counts(transitions, most, sample, of_drawn, *shares)


def _user_scales(
    events: NDArray[np.float64], squares: NDArray[np.float64], ends: NDArray[np.float64]
) -> tuple[NDArray[np.float32], float]:
    """Returns each bucket's scale, and the items that there are to predict, by their weight."""
    cap = max(_USER_SHARE * events.sum(), _USER_EVENTS * squares.sum() / events.sum())
    scales = cap / np.maximum(events, cap)
    # With a half-life most rows weigh little, so the typical weight is the mean by weight.
    scales *= (scales * events).sum() / (scales**2 * squares).sum()
    # These sums were not exact. Rounding hides the order in which they were taken.
    return scales.astype(np.float32), float(np.float32((scales * ends).sum()))


def _followers_that_fit(possible: NDArray[np.int64], wanted: int, room: int | None) -> int:
    limit, most = min(MOST_ENTRIES, (room or machine_bytes()) // 2 // _BYTES_TO_COUNT), wanted
    while most > 1 and np.minimum(possible, most).sum() > limit:
        most = most * 3 // 4
    if most < wanted:
        log.warning(
            f"keeping {most:,} {named('transitions')} for each item in place of {wanted:,}, as the "
            f"driver takes {limit:,} in all"
        )
    return most


def _in_slices(sessions: Sessions) -> Iterator[Sessions]:
    rows, bounds = sessions.items
    edges = np.flatnonzero(np.diff(bounds[:-1] // _SLICE_TOKENS, prepend=-1, append=-1))
    for start, stop in pairwise(edges.tolist()):
        items = Bags(rows[bounds[start] : bounds[stop]], bounds[start : stop + 1] - bounds[start])
        yield Sessions(items, sessions.weights[start:stop], sessions.positions[start:stop])


def _items_in(sessions: Sessions) -> Entries:
    """Sums four things by item: the weight of its sessions, their number, the weight of its further
    uses in them, and of those that came at once."""
    rows, owners = sessions.items.rows.astype(np.int64), sessions.items.owners
    weights = np.maximum(_in_grains(sessions.weights), _GRAIN)
    keys, times = np.unique(rows << 32 | owners, return_counts=True)
    items, own = keys >> 32 << 32, weights[keys & _CODE_MASK]
    at = np.flatnonzero((rows[1:] == rows[:-1]) & (owners[1:] == owners[:-1]))
    parts = [Entries(items, own), Entries(items + 1, np.ones(len(own)))]
    parts.append(Entries(items + 2, own * (times - 1)).take(times > 1))
    return Entries.joined([*parts, Entries(rows[at] << 32 | 3, weights[owners[at]])]).summed()


def _item_totals(sums: Entries, items: int) -> NDArray[np.float32]:
    totals = np.zeros((4, items), np.float32)
    totals[sums.keys & 3, sums.keys >> 32] = sums.values
    return totals


def _as_sessions(drawn: Entries) -> Sessions:
    is_weight = drawn.keys & _WEIGHT_PLACE == _WEIGHT_PLACE
    lengths = np.diff(np.flatnonzero(is_weight), prepend=-1) - 1
    items = Bags.of(drawn.values[~is_weight].astype(np.int32), lengths)
    return Sessions(items, drawn.values[is_weight], drawn.keys[is_weight] >> 10)


def _dispensable(drawn: Sessions, sessions: NDArray[np.float32]) -> Sessions:
    """Leaves out those with an item that no other session has, and that would get no vector."""
    rows, owners = drawn.items.rows, drawn.items.owners
    in_drawn = np.bincount(np.unique(owners << 32 | rows) & 0xFFFFFFFF, minlength=len(sessions))
    needed = np.bincount(owners, (in_drawn >= sessions)[rows], len(drawn.weights))
    return drawn.chosen(np.flatnonzero(needed == 0))


def _in_grains(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.rint(values / _GRAIN) * _GRAIN
