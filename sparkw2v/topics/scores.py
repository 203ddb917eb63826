"""Judges a topic model on documents, wherever they are: coherence, perplexity and pyLDAvis.

Each score follows from sums over the documents. The caller supplies what adds them up, in threads
or in Spark's tasks.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.settings_schema import Rule
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.topics.coherence import WordPairs
from sparkw2v.topics.model import Topics

Ids = NDArray[np.int32]
Lengths = NDArray[np.int64]
Tally = Callable[[Topics, Ids, Lengths], NDArray[Any]]
"""Gives the sums of some documents, from their ids, with -1 for unknown tokens, and lengths."""
AddUp = Callable[[Tally], NDArray[Any] | int]
"""Adds up a tally over all the documents. With none, it gives 0."""
MapChunks = Callable[[Callable[[EncodedChunk], Any]], Iterable[Any]]

WORDS, WINDOW = 10, 10
_WORDS_RULE = Rule(int, "best words of a topic", least=2, most=100)
_WINDOW_RULE = Rule(int, "tokens in a window", least=2, most=2**31 - 1)
_TOKENS_A_TOPIC, _STRETCHES = 100_000, 64


def score_coherence(
    model: Topics, add_up: AddUp, count: int = WORDS, window: int | None = WINDOW
) -> NDArray[np.float64]:
    """Returns each topic's NPMI. With no `window`, whole documents are the windows."""
    _WORDS_RULE.check("count", count)
    if window is not None:
        _WINDOW_RULE.check("window", window)
    if len(model.vocabulary) < 2:
        raise InputError("coherence is of pairs of words, and this model has only one word")
    pairs = WordPairs.of(model.best_words(count)[0])
    counts = np.atleast_1d(add_up(partial(_tally_windows, pairs, window)))
    if not counts[1:].any():
        raise InputError("the documents have none of the topics' best words")
    return pairs.score(counts)


def score_corpus_coherence(model: Topics, map_chunks: MapChunks) -> list[float] | None:
    """Returns the coherence that a fit stores, or None where it has no value.

    `map_chunks` applies a function to the corpus, encoded by a vocabulary that starts with the
    model's. Of a large corpus, only evenly spaced stretches of rows are scored.
    """
    if len(model.vocabulary) < 2:
        return None
    pairs, rows = WordPairs.of(model.best_words(WORDS)[0]), model.training["rows"]
    wanted = math.ceil(rows * _TOKENS_A_TOPIC * model.k / model.training["tokens"])
    counts = np.atleast_1d(sum(map_chunks(partial(_tally_chunk, pairs, rows, wanted))))
    return pairs.score(counts).tolist() if counts[1:].any() else None


def score_likelihood(add_up: AddUp, sweeps: int, seed: int) -> tuple[float, int]:
    """Returns the log-likelihood of the known tokens by document completion, and their number."""
    likelihood, tokens = np.zeros(2) + add_up(partial(_tally_likelihood, sweeps, seed))
    return float(likelihood), int(tokens)


def score_log_perplexity(add_up: AddUp, sweeps: int, seed: int) -> float:
    """Returns the negative log-likelihood of a known token."""
    likelihood, tokens = score_likelihood(add_up, sweeps, seed)
    _require_tokens(tokens)
    return -likelihood / tokens


def prepare_pyldavis(
    model: Topics, add_up: AddUp, sweeps: int, seed: int, options: dict[str, Any]
) -> Any:
    """Returns what `pyLDAvis.prepare` makes of the model, with the topics in their own order."""
    try:
        import pyLDAvis
    except ImportError as error:
        raise Sparkw2vError(f"this needs pyLDAvis: pip install pyldavis ({error})") from None
    sizes = np.asarray(add_up(partial(_tally_sizes, sweeps, seed)))
    _require_tokens(tokens := sizes.sum())
    # pyLDAvis only adds the documents up, so it gets them as one. Its scaling can leave imaginary
    # parts of zero, which its JSON refuses.
    defaults = {"sort_topics": False, "mds": lambda topics: pyLDAvis.js_PCoA(topics).real}
    return pyLDAvis.prepare(
        topic_term_dists=model.chances(np.arange(len(model.vocabulary))).T,
        doc_topic_dists=[sizes / tokens],
        doc_lengths=[tokens],
        vocab=list(map(str, model.vocabulary.words.to_pylist())),
        term_frequency=model.vocabulary.counts,
        **defaults | options,
    )


def _require_tokens(tokens: float) -> None:
    if not tokens:
        raise InputError("the documents have no word of the model's vocabulary")


def _tally_windows(
    pairs: WordPairs, window: int | None, _: Topics, ids: Ids, lengths: Lengths
) -> NDArray[Any]:
    return pairs.count(ids, lengths, window)


def _tally_chunk(pairs: WordPairs, rows: int, wanted: int, chunk: EncodedChunk) -> Any:
    """Counts the windows of those of the `wanted` rows that are here."""
    chosen = (chunk.first_row + np.arange(len(chunk.known))) * _STRETCHES % rows < wanted
    if not chosen.any():
        return 0
    ids, lengths = chunk.tokens, chunk.known
    if chunk.gaps is not None:
        ids, lengths = np.insert(ids, chunk.gaps, -1), chunk.read
    return pairs.count(ids[np.repeat(chosen, lengths)], lengths[chosen], WINDOW)


def _tally_likelihood(
    sweeps: int, seed: int, model: Topics, ids: Ids, lengths: Lengths
) -> NDArray[Any]:
    return np.array(model.completion(ids, lengths, sweeps, seed))


def _tally_sizes(sweeps: int, seed: int, model: Topics, ids: Ids, lengths: Lengths) -> NDArray[Any]:
    known = np.diff(np.append(0, np.cumsum(ids >= 0))[np.append(0, np.cumsum(lengths))])
    return np.asarray(known @ model.mixtures(ids, lengths, sweeps, seed))
