"""Chooses a topic model's vocabulary, without its stop words, and the terms above it."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.corpus.readers.lines import lower_list
from sparkw2v.corpus.vocabulary import Vocabulary, WordCounts
from sparkw2v.errors import InputError
from sparkw2v.native.topics import MAX_LEVELS, Terms
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.text import numbered_lines
from sparkw2v.topics.settings import TopicSettings
from sparkw2v.topics.stop_words import ENGLISH_STOP_WORDS, read_stop_words

LEADING_WORDS = 10
"""This many of a topic's words are what a reader judges it by."""
_FEWEST_TO_JUDGE = 300  # topics over fewer words share some by chance


def check_backoff(coarser: Mapping[str, str]) -> None:
    """Refuses a back-off map with a cycle, or with too many levels.

    A term that maps to itself ends its chain.
    """
    for term in coarser:
        chain = [term]
        while (following := coarser.get(chain[-1], chain[-1])) != chain[-1]:
            cyclic = following in chain
            chain.append(following)
            if cyclic or len(chain) > MAX_LEVELS:
                fault = "a cycle" if cyclic else f"more than {MAX_LEVELS} levels"
                links = " -> ".join(repr(link[:40]) for link in chain)
                raise InputError(
                    f"the back-off map has {fault}: {links}; remove one of these links"
                )


def backoff_links(words: Sequence[str], coarser: Mapping[str, str]) -> list[NDArray[np.int32]]:
    """Returns, for each level but the last, its terms' positions in the next.

    A term that the map lacks stands for itself, so `run` is there to meet `running`.
    """
    links: list[NDArray[np.int32]] = []
    while (following := [coarser.get(word, word) for word in words]) != list(words):
        places = {term: place for place, term in enumerate(dict.fromkeys(following))}
        links.append(np.array([places[term] for term in following], np.int32))
        words = list(places)
    return links


def link_terms(words: int, links: Sequence[NDArray[np.int32]], shared: bool) -> Terms:
    """Builds `Terms` from the number of words and the result of `backoff_links`."""
    sizes = [words, *(int(link.max()) + 1 for link in links)]
    starts = (0, *np.cumsum(sizes).tolist())
    every = [*links, np.zeros(sizes[-1], np.int32)]
    parents = np.concatenate([link + start for link, start in zip(every, starts[1:], strict=True)])
    siblings = np.bincount(parents)[parents]
    return Terms(starts, parents.astype(np.int32), siblings.astype(np.int32), shared)


def narrow_terms(
    terms: Terms, tokens: NDArray[np.int32]
) -> tuple[NDArray[np.int64], Terms, NDArray[np.int32]]:
    """Keeps only the terms that the tokens need.

    Returns their rows, those terms renumbered in order, and the tokens renumbered to match.
    """
    needed = np.zeros(len(terms) + 1, bool)
    needed[tokens] = True
    for level in terms.levels:
        needed[terms.parents[level][needed[level]]] = True
    rows = np.flatnonzero(needed[:-1])
    numbers = (np.cumsum(needed) - needed).astype(np.int32)
    starts = tuple(numbers[list(terms.starts)].tolist())
    fewer = Terms(starts, numbers[terms.parents[rows]], terms.siblings[rows], terms.shared)
    return rows, fewer, numbers[tokens]


@dataclass(frozen=True)
class WordLists:
    """The stop words and the back-off map. Integer tokens are matched by their digits."""

    stop_words: Sequence[str] = ()
    backoff: Mapping[str, str] = field(default_factory=dict)

    def in_lower_case(self) -> "WordLists":
        """Spells the words as a corpus does that was read with `--lowercase`."""
        terms, coarser = (lower_list(list(w)) for w in (self.backoff, self.backoff.values()))
        backoff: dict[str, str] = {}
        for term, target in zip(terms, coarser, strict=True):
            if term != target and backoff.setdefault(term, target) != target:
                raise InputError(
                    f"in lower case, {named('backoffFile')} has {short_repr(term)} back off to "
                    f"both {short_repr(backoff[term])} and {short_repr(target)}; keep one of those "
                    "lines"
                )
        check_backoff(backoff)
        return WordLists(lower_list(self.stop_words), backoff)


def choose_words(
    word_counts: WordCounts, settings: TopicSettings, lists: WordLists
) -> tuple[Vocabulary, Vocabulary]:
    """Returns the model's words, by falling count, and a vocabulary for quoting documents.

    The second is the first with the dropped words after it.
    """
    frequent = Vocabulary.select(word_counts, settings.min_count, None)
    assert frequent.counts is not None
    listed = pa.array(lists.stop_words, pa.large_string())
    dropped = np.array(pc.is_in(frequent.words.cast(listed.type), listed))
    if len(listed) and not dropped.any():
        is_file = (settings.stop_words or "english").lower() != "english"
        hint = "; it needs one a line" * is_file
        warnings.warn(f"{named('stopWords')} has no word of the vocabulary{hint}", stacklevel=2)
    dropped[: settings.drop_top] = True
    kept = np.flatnonzero(~dropped)[: settings.max_vocab_size]
    if not len(kept):
        raise InputError(
            f"{named('stopWords')} and {named('dropTop')} leave none of the {len(frequent):,} "
            f"words that reach {named('minCount')} = {settings.min_count:,}; drop fewer, or give "
            "more text"
        )
    quotable = frequent.words.take(np.concatenate([kept, np.flatnonzero(dropped)]))
    return Vocabulary(frequent.words.take(kept), frequent.counts[kept]), Vocabulary(quotable)


def build_terms(vocabulary: Vocabulary, settings: TopicSettings, lists: WordLists) -> Terms:
    """Builds the levels of terms that the back-off map puts above the vocabulary."""
    links = []
    if lists.backoff:
        links = backoff_links(vocabulary.words.cast(pa.large_string()).to_pylist(), lists.backoff)
        if not links:
            warnings.warn(
                f"{named('backoffFile')} maps no word of the vocabulary to another", stacklevel=2
            )
    return link_terms(len(vocabulary), links, settings.shared_words)


def warn_of_shared_words(
    leading: Sequence[Sequence[Any]], sizes: Sequence[int], words: int
) -> None:
    """Warns if the same words lead most topics, as the stop words of any language do.

    `leading` has the best words of each topic, `sizes` its tokens, and `words` is the size of the
    vocabulary. A topic counts by its size, since the smallest are often clean.
    """
    led = defaultdict(list)
    for best, size in zip(leading, sizes, strict=True):
        for word in best:
            led[word].append(size)
    shared = [word for word, each in led.items() if len(each) > 1 and sum(each) > sum(sizes) / 2]
    if len(shared) < 3 or words < _FEWEST_TO_JUDGE:
        return
    is_english = len(set(shared) & ENGLISH_STOP_WORDS) > max(len(shared) / 2, 2)
    fix = named("stopWords", "english" if is_english else "FILE")
    warnings.warn(
        f"{', '.join(map(short_repr, shared[:5]))} are among the best words of many topics; drop "
        f"such words with {fix}, or with {named('dropTop', 100)}",
        stacklevel=2,
    )


def read_word_lists(settings: TopicSettings, listed: Sequence[str] = ()) -> WordLists:
    """Reads the files that `stopWords` and `backoffFile` name. `listed` are further stop words."""
    stop_words = [*read_stop_words(settings.stop_words), *listed]
    return WordLists(stop_words, _backoff(settings.backoff_file) if settings.backoff_file else {})


def _backoff(path: str) -> dict[str, str]:
    coarser: dict[str, str] = {}
    for number, line in numbered_lines(path):
        fields = [
            field.strip() for field in line.strip().split("\t" if "\t" in line.strip() else None)
        ]
        if len(fields) != 2:
            raise InputError(
                f"{path}, line {number}: expected a term, a tab and a coarser term, "
                f"not {short_repr(line)}"
            )
        is_quoted = all(len(field) > 2 and field[0] == field[-1] == '"' for field in fields)
        term, target = (field[1:-1] for field in fields) if is_quoted else fields  # as R writes
        if coarser.setdefault(term, target) != target:
            raise InputError(
                f"{path}, line {number}: {short_repr(term)} already backs off to "
                f"{short_repr(coarser[term])}; keep one of its lines"
            )
    try:
        check_backoff(coarser)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return coarser
