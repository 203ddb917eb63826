"""Compares a model's recommendations with the baselines', on data that this process reads."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.backends.local import LocalBackend
from sparkw2v.corpus.chunks import USER, tokens_of
from sparkw2v.corpus.local import SpooledCorpus
from sparkw2v.corpus.readers.sessions import END
from sparkw2v.corpus.row_weights import LogTimes
from sparkw2v.word2vec.evaluation import ranking
from sparkw2v.word2vec.evaluation.cases import Cases
from sparkw2v.word2vec.evaluation.comparison import Protocol, baselines
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import Overrides

Batches = Iterable[pa.Array]
"""Sessions, as `Inputs.for_baselines` has them read."""


def baselines_of(sessions: Batches, fades: bool = False) -> dict[str, Embedding]:
    backend = LocalBackend()
    with closing(SpooledCorpus([sessions], backend.cores)) as corpus:
        return baselines(backend, corpus, fades)


def compare(
    model: Embedding, earlier: Batches, later: Batches, top: int, name: str | None, given: Overrides
) -> dict[str, ranking.Ranking]:
    """Scores the model and the baselines under the protocol of that name. A split by date holds all
    the events in memory."""
    earlier, later = iter(earlier), iter(later)
    firsts = [list(islice(batches, 1)) for batches in (earlier, later)]
    protocol = Protocol.of(name, all(first and _are_events(*first) for first in firsts), given)
    rankers = {"model": ranking.by_model(model, protocol.overrides)}
    earlier, later = chain(firsts[0], earlier), chain(firsts[1], later)
    cases: Iterable[Cases] = map(protocol.cases, map(tokens_of, later))
    if protocol.is_by_date:
        cases = [customer_cases(earlier := list(earlier), later, protocol)]
    for baseline, counted in baselines_of(earlier, protocol.is_by_date).items():
        rankers[baseline] = ranking.by_model(counted, protocol.overrides)
    return ranking.rankings(rankers, cases, top, protocol.if_empty)


def customer_cases(earlier: Batches, later: Batches, protocol: Protocol) -> Cases:
    """Returns the cases of the users that both have."""
    both = [pa.concat_arrays(list(batches)) for batches in (earlier, later)]
    protocol.check_order(*(LogTimes.of(sessions.field(END)) for sessions in both))
    (users, old), (returning, new) = map(_by_user, both)
    places = pc.index_in(returning, users)
    return protocol.cases(old.take(places.drop_null()), new.filter(places.is_valid()))


def _are_events(sessions: pa.Array) -> bool:
    return isinstance(sessions, pa.StructArray) and {USER, END} <= {f.name for f in sessions.type}


def _by_user(sessions: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Joins each user's sessions, which come one after another. Returns the users and the items."""
    users, lists = sessions.field(USER).cast(pa.large_string()), tokens_of(sessions)
    runs = pc.run_end_encode(users)
    bounds = np.asarray(lists.offsets)[np.append(0, runs.run_ends)]
    return runs.values, pa.LargeListArray.from_arrays(bounds, lists.values)
