"""Fits and uses a topic model in this process: `train_topics` and `TopicModel`."""

import math
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkw2v.backends.backend import train_topic_model
from sparkw2v.backends.local import LocalBackend
from sparkw2v.base.machine import usable_cores
from sparkw2v.base.naming import Style, naming
from sparkw2v.base.progress import wants_bar
from sparkw2v.base.settings_schema import same_setting, setting
from sparkw2v.corpus.readers.mistakes import refuse_unsplit
from sparkw2v.errors import InputError
from sparkw2v.local.data import source_of, token_batches
from sparkw2v.local.keywords import Data, FitKeywords, params_and_options, takes_keywords
from sparkw2v.native.threads import map_in_threads
from sparkw2v.reports.file import ReportFile
from sparkw2v.storage.destinations import check_destination
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.storage.location import PathLike
from sparkw2v.topics import model_folder, scores
from sparkw2v.topics.model import Chances, Topics
from sparkw2v.topics.settings import DECLARED, TopicSettings
from sparkw2v.topics.stop_words import take_stop_words
from sparkw2v.topics.words import read_word_lists
from sparkw2v.vectors.keyed import Word
from sparkw2v.word2vec.search.queries import as_word_list

Result = TypeVar("Result")

_DOCUMENTS_AT_ONCE = 2_000


@dataclass(frozen=True, kw_only=True)
class _WordListKeywords(FitKeywords):
    """Keywords that take Python's own values, where a flag takes a path."""

    stop_words: PathLike | Iterable[Word] | None = setting(
        None,
        object,
        "words to drop: english, a file, english,FILE, or a collection that may hold english",
    )
    backoff_file: PathLike | None = same_setting(TopicSettings, "backoff_file")
    checkpoint_dir: PathLike | None = same_setting(TopicSettings, "checkpoint_dir")


@dataclass(frozen=True, kw_only=True)
class _TopicKeywords(_WordListKeywords, TopicSettings):
    pass


@takes_keywords(_TopicKeywords)
def train_topics(given: dict[str, Any]) -> "TopicModel":
    """Fits Pitman-Yor topics on this machine's cores, with no Spark. Each row is a document.

    Returns
    -------
    TopicModel

    Examples
    --------
    >>> topics = sparkw2v.train_topics(documents, k=50, stop_words="english")
    >>> topics.describe(2)[0]
    [('space', 0.021), ('orbit', 0.012)]
    """
    params, options = params_and_options(given, DECLARED)
    listed = take_stop_words(params)
    lists = read_word_lists(TopicSettings.from_params(params), listed)
    source, bar = source_of(given.get("data"), options), wants_bar(given.get("progress"))
    return TopicModel(train_topic_model(LocalBackend(), source, params, lists, bar))


class TopicModel:
    """A topic model in this process. Get one from `train_topics` or `TopicModel.load`.

    Examples
    --------
    >>> topics = TopicModel.load("topics")
    >>> topics.describe(5)[topics.infer(["the", "shuttle", "landed"]).argmax()]
    """

    def __init__(self, topics: Topics, estimator: dict[str, Any] | None = None) -> None:
        self._topics, self._estimator = topics, estimator

    @classmethod
    def load(cls, path: PathLike) -> "TopicModel":
        """Opens a folder that `save`, `sparkw2v topics` or `PitmanYorTopicsModel` wrote.

        Parameters
        ----------
        path : str or os.PathLike

        Returns
        -------
        TopicModel

        Examples
        --------
        >>> topics = TopicModel.load("topics")
        """
        return cls(*model_folder.load(ArrowFolder(path)))

    @naming(Style.KEYWORDS)
    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes the model's folder, which `PitmanYorTopicsModel.load` opens too.

        Parameters
        ----------
        path : str or os.PathLike
        overwrite : bool
            Replace a model that is there.

        Examples
        --------
        >>> topics.save("topics")
        """
        check_destination(folder := ArrowFolder(path), overwrite)
        model_folder.save(self._topics, folder, self._estimator, overwrite)

    @naming(Style.KEYWORDS)
    def report(
        self, path: PathLike, overwrite: bool = False, titles: Iterable[Any] | None = None
    ) -> None:
        """Writes one HTML file that shows the topics and how they were fitted.

        Parameters
        ----------
        path : str or os.PathLike
        overwrite : bool
            Replace a file that is there.
        titles : iterable, optional
            A title for each document of the fit, in their order. It is shown for the row's number.

        Examples
        --------
        >>> topics.report("topics.html", titles=frame["title"])
        """
        ReportFile(path, overwrite, None).write_topics(self._topics, Path(path).stem, titles)

    @property
    def k(self) -> int:
        """The number of topics."""
        return self._topics.k

    @cached_property
    def words(self) -> list[Any]:
        """The vocabulary, in the order of the rows of `matrix`."""
        return list(self._topics.vocabulary.words.to_pylist())

    @property
    def matrix(self) -> Chances:
        """The chance of each word in each topic, as words by topics. Each column sums to 1."""
        return self._topics.chances(np.arange(len(self._topics.vocabulary)))

    @property
    def sizes(self) -> list[int]:
        """The number of tokens in each topic."""
        return list(self._topics.sizes.tolist())

    @property
    def history(self) -> list[dict[str, Any]]:
        """A record for each sweep. `pandas.DataFrame(history)` makes a table of them."""
        return list(deepcopy(self._topics.training["sweeps"]))

    def describe(self, count: int = 10) -> list[list[tuple[Any, float]]]:
        """Lists each topic's likeliest words.

        Parameters
        ----------
        count : int
            How many words each topic shows.

        Returns
        -------
        list of lists of (word, float)
            For each topic, the words with their chances, best first.

        Examples
        --------
        >>> topics.describe(2)[0]
        [('space', 0.021), ('orbit', 0.012)]
        """
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"count must be a whole number of at least 1, not {count!r}")
        described = zip(*self._topics.describe(count), strict=True)
        return [list(zip(words, chances, strict=True)) for words, chances in described]

    def infer(self, tokens: Iterable[Word]) -> Chances:
        """Infers a document's mix of topics. The same tokens always give the same mix.

        Parameters
        ----------
        tokens : iterable of words

        Returns
        -------
        numpy.ndarray
            A share for each topic. They sum to 1.

        Examples
        --------
        >>> topics.infer(["the", "shuttle", "landed"]).argmax()
        0
        """
        mix: Chances = self.infer_each([as_word_list(tokens, "document")])[0]
        return mix

    @naming(Style.KEYWORDS)
    def infer_each(self, documents: Data) -> Chances:
        """Does `infer` for many documents, on every core.

        Parameters
        ----------
        documents : iterable of token lists, or a column of pandas, polars or Arrow

        Returns
        -------
        numpy.ndarray
            A row for each document.

        Examples
        --------
        >>> mixes = topics.infer_each(frame["tokens"])
        """
        sweeps, seed = self._inference
        infer = partial(self._topics.mixtures, sweeps=sweeps, seed=seed)
        return np.vstack([np.empty((0, self.k)), *self._map(infer, documents)])

    @naming(Style.KEYWORDS)
    def coherence(
        self, documents: Data, count: int = scores.WORDS, window: int | None = scores.WINDOW
    ) -> NDArray[np.float64]:
        """Scores each topic by how often its best words occur together, as gensim's `c_npmi` does.

        Parameters
        ----------
        documents : iterable of token lists, or a column of pandas, polars or Arrow
            The text in which words are counted. It is usually that of the fit.
        count : int
            How many of each topic's words are paired, from 2 to 100.
        window : int or None
            The tokens in the sliding window. With None, each document is one window.

        Returns
        -------
        numpy.ndarray
            Each topic's mean normalised pointwise mutual information, from -1 to 1. Higher is
            better, and 0 is chance. A pair with a word that the documents lack scores -1.

        Examples
        --------
        >>> topics.coherence(documents).mean()
        0.087
        """
        return scores.score_coherence(self._topics, partial(self._add_up, documents), count, window)

    @naming(Style.KEYWORDS)
    def perplexity(self, documents: Data) -> float:
        """Scores held-out documents by predicting each half of one from the other.

        Parameters
        ----------
        documents : iterable of token lists, or a column of pandas, polars or Arrow
            Tokens that the vocabulary lacks are skipped.

        Returns
        -------
        float
            The perplexity of a token. Lower is better, among models with the same vocabulary.

        Examples
        --------
        >>> topics.perplexity(held_out)
        1652.4
        """
        add_up = partial(self._add_up, documents)
        return math.exp(scores.score_log_perplexity(add_up, *self._inference))

    @naming(Style.KEYWORDS)
    def to_pyldavis(self, documents: Data, **options: Any) -> Any:
        """Prepares the interactive view of pyLDAvis, which must be installed.

        Parameters
        ----------
        documents : iterable of token lists, or a column of pandas, polars or Arrow
            They give the topics their sizes.
        **options
            Keywords of `pyLDAvis.prepare`, such as `mds="tsne"`.

        Returns
        -------
        pyLDAvis.PreparedData
            The topics keep their order, but pyLDAvis numbers them from 1.

        Examples
        --------
        >>> pyLDAvis.save_html(topics.to_pyldavis(documents), "topics.html")
        """
        add_up = partial(self._add_up, documents)
        return scores.prepare_pyldavis(self._topics, add_up, *self._inference, options)

    def __repr__(self) -> str:
        return f"TopicModel({self.k:,} topics, {len(self._topics.vocabulary):,} words)"

    @property
    def _inference(self) -> tuple[int, int]:
        """The sweeps and the seed, which a fitted stage may have changed before it was saved."""
        params = self._topics.params | (self._estimator["paramMap"] if self._estimator else {})
        return params["inferenceIter"], params["seed"]

    def _add_up(self, documents: Data, tally: scores.Tally) -> NDArray[Any] | int:
        return sum(self._map(partial(tally, self._topics), documents))

    def _map(
        self, function: Callable[[scores.Ids, scores.Lengths], Result], documents: Data
    ) -> Iterator[Result]:
        """Applies a function to the ids and lengths of each block of documents, on every core."""
        blocks = (
            batch[start : start + _DOCUMENTS_AT_ONCE]
            for batch in token_batches(documents, {})
            for start in range(0, len(batch), _DOCUMENTS_AT_ONCE)
        )
        return map_in_threads(lambda rows: function(*self._encode(rows)), blocks, usable_cores())

    def _encode(self, rows: pa.Array) -> tuple[scores.Ids, scores.Lengths]:
        vocabulary = self._topics.vocabulary
        vocabulary.check_kind(rows.flatten(), "a document")
        if spelling := self._topics.spelling:
            rows = spelling.joined(rows)
        of_one_token = rows.filter(pc.equal(pc.list_value_length(rows), 1))
        refuse_unsplit(of_one_token.to_pylist(), vocabulary.words)
        tokens = rows.flatten()
        ids = vocabulary.ids(tokens) if len(tokens) else np.empty(0, np.int32)
        return ids, pc.list_value_length(rows).fill_null(0).to_numpy().astype(np.int64)
