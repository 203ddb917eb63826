"""Sets a model beside the baselines that it has to beat: logs of counts, and best-sellers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.row_weights import LogTimes
from sparkw2v.corpus.tallies import Entries, Tally
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import short_repr
from sparkw2v.word2vec.evaluation import cases
from sparkw2v.word2vec.evaluation.ranking import NO_SESSIONS
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.counting import count_transitions
from sparkw2v.word2vec.recommending.learning import learn_score
from sparkw2v.word2vec.recommending.recommender import Overrides
from sparkw2v.word2vec.recommending.score import Blend, LearntScore
from sparkw2v.word2vec.recommending.transitions import Transitions
from sparkw2v.word2vec.training.backend import Word2VecBackend

PROTOCOLS = "date", "prefixes", "last"
RECENT = 14 * 86_400.0
"""Seconds. Unless a half-life is given, best-sellers are those of this long, and counts halve."""

_FOLLOWERS, _NO_DIMENSIONS = 1000, 4


@dataclass(frozen=True)
class Protocol:
    """How later data becomes cases, and how offers are made for them."""

    name: str
    overrides: Overrides

    @classmethod
    def of(cls, name: str | None, has_events: bool, given: Overrides) -> "Protocol":
        """By default, events are split by date, and sessions are scored at every prefix."""
        if name not in (*PROTOCOLS, None):
            raise InputError(f"protocol must be one of {PROTOCOLS}, not {short_repr(name)}")
        if name == "date" and not has_events:
            raise InputError(
                f"the protocol 'date' takes two tables of events; name their {named('userCol')}, "
                f"{named('itemCol')} and {named('timeCol')}"
            )
        if (name := name or ("date" if has_events else "prefixes")) == "date":
            given = Overrides(bool(given.repeats), 1.0 if given.decay is None else given.decay)
        return cls(name, given)

    @property
    def is_by_date(self) -> bool:
        return self.name == "date"

    @property
    def if_empty(self) -> str:
        return {
            "date": "no user of the earlier events has a new item among the later ones; do they "
            "have the same ids?",
            "prefixes": "no later session has two items, so there is nothing to predict",
        }.get(self.name, NO_SESSIONS)

    def check_order(self, earlier: LogTimes, later: LogTimes) -> None:
        """Refuses tables that were swapped, whose scores would flatter the model."""
        if self.is_by_date and later.newest() <= earlier.newest():
            raise InputError(
                "the later events do not end after the earlier ones; give first those that the "
                "model was trained on"
            )

    def cases(self, *lists: pa.Array) -> cases.Cases:
        """Takes sessions, or by date each customer's earlier items and their later ones."""
        if self.is_by_date:
            return cases.customers(lists[0], lists[1], bool(self.overrides.repeats))
        return (cases.prefixes if self.name == "prefixes" else cases.last_items)(*lists)


def baselines(backend: Word2VecBackend, corpus: Corpus, fades: bool) -> dict[str, Embedding]:
    """Returns both as models with no vectors. The corpus's weights are those of a half-life, which
    the counts go by if they `fade`. Their weights are learnt, as the model's are."""
    vocabulary = Vocabulary.select(corpus.count(1), 1, None)
    uses = vocabulary.counts
    assert uses is not None
    run, room = partial(backend.tally, corpus, vocabulary), backend.driver_room()
    blank = _without_vectors(vocabulary)
    score = learn_score(blank, count_transitions(run, uses, _FOLLOWERS, 1, room, fades))
    score = replace(score, blend=replace(score.blend, freshness=0.0))  # the papers have none
    (sums,) = run([Tally(_recent_sales, int(uses.sum()), len(uses))])
    sales = np.zeros(len(uses))
    sales[sums.keys >> 32] = sums.values
    return {
        "counts": replace(blank, score=score),
        "best_sellers": best_sellers(vocabulary, sales, score.blend.offers_seen),
    }


def best_sellers(vocabulary: Vocabulary, sales: NDArray[Any], repeats: bool = True) -> Embedding:
    """Returns a model that offers everyone the items with the most `sales`."""
    blend = Blend(1.0, popularity=1.0, freshness=0.0, seen=0.0, offers_seen=repeats)
    totals = sales.astype(np.float32)
    score = LearntScore(blend, Transitions.of(Entries.joined([]), totals, totals))
    return replace(_without_vectors(vocabulary), score=score)


def _without_vectors(vocabulary: Vocabulary) -> Embedding:
    return Embedding(vocabulary, np.zeros((len(vocabulary), _NO_DIMENSIONS), np.float32))


def _recent_sales(chunk: EncodedChunk) -> Iterator[Entries]:
    """A session of the last half-life weighs a half or more. With no times, all are recent."""
    is_recent = (
        slice(None) if chunk.weights is None else np.repeat(chunk.weights >= 0.5, chunk.known)
    )
    items, sales = np.unique(chunk.tokens[is_recent], return_counts=True)
    yield Entries(items.astype(np.int64) << 32, sales.astype(np.float64))
