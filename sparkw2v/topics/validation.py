"""Scores the held-out documents during a fit, and decides when that has gone on long enough."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkw2v.corpus.segments import Segment
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.native.topics import Counts, Priors
from sparkw2v.network.group import PeerGroup
from sparkw2v.topics.model import Topics
from sparkw2v.topics.plan import TopicPlan
from sparkw2v.topics.settings import TopicSettings

_PIECES = 8  # for threads to share. Their number is fixed, so that the sum has the same bits


def score_held_out(
    plan: TopicPlan, group: PeerGroup, counts: Counts, priors: Priors, text: Segment
) -> float:
    """Returns the perplexity of some documents under one state, as a model's `perplexity` would."""
    model = Topics(Vocabulary(pa.array(np.arange(len(plan.counts)))), plan.terms, counts, priors)
    lengths = np.array_split(text.lengths, _PIECES)
    tokens = np.split(text.tokens, np.cumsum([each.sum() for each in lengths[:-1]]))
    how = plan.settings.inference_iter, plan.settings.seed
    pieces = zip(tokens, lengths, strict=True)
    scores = group.each(lambda piece: model.completion(*piece, *how)[0], pieces)
    return math.exp(-math.fsum(scores) / len(text.tokens))


def choose_last_sweep(settings: TopicSettings, history: Sequence[dict[str, Any]]) -> int:
    """Returns the sweep that a fit ends with, as far as its history shows.

    A mean of several states is better than the best of them. So when patience runs out, the sweeps
    so far become the first three quarters of the fit, and the last quarter is averaged as usual.
    """
    best, waited, last_cutoff = math.inf, 0, settings.cutoff(settings.max_iter)
    for sweep, record in enumerate(history, 1):
        if "validationPerplexity" not in record or settings.cutoff(sweep) > last_cutoff:
            continue
        waited = 0 if record["validationPerplexity"] < best else waited + 1
        best = min(best, record["validationPerplexity"])
        if waited == settings.early_stopping_patience:
            return min(sweep + math.ceil(sweep / 3), settings.max_iter)
    return settings.max_iter
