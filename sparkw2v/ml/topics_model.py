"""The topic Model of pyspark.ml, with the Params that its Estimator shares."""

import math
import os
from collections.abc import Iterable
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pyspark.ml import Model
from pyspark.ml.linalg import DenseMatrix
from pyspark.ml.util import MLWriter
from pyspark.sql import Column, DataFrame, SparkSession

from sparkw2v.errors import InputError
from sparkw2v.ml.columns import ReadsTokens, check_new_column, check_token_kind, vector_metadata
from sparkw2v.ml.params import (
    PathParam,
    Plain,
    TypedParam,
    as_mllib_raises,
    column_param,
    getter,
    setter,
    setting_param,
)
from sparkw2v.ml.persistence import write_metadata
from sparkw2v.spark.platform.tasks import add_column
from sparkw2v.spark.serving.topics import ServedTopics
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.location import PathLike
from sparkw2v.topics import model_folder, scores
from sparkw2v.topics.model import Topics
from sparkw2v.topics.settings import DECLARED, TopicSettings
from sparkw2v.topics.stop_words import list_stop_words, take_stop_words

_setting = partial(setting_param, DECLARED)


def _as_stop_words(value: Any) -> str | list[str]:
    try:
        return os.fspath(value) if isinstance(value, str | os.PathLike) else list_stop_words(value)
    except InputError as error:
        raise TypeError(str(error)) from None  # which is what PySpark expects of a converter


class TopicParams(ReadsTokens):
    """The Params that `PitmanYorTopics` and its Model share."""

    topicDistributionCol: Plain[str] = column_param(
        "topicDistributionCol", "topicDistribution", "results: each document's share of each topic"
    )
    k: Plain[int] = _setting("k")
    maxIter: Plain[int] = _setting("maxIter")
    seed: Plain[int] = _setting("seed")
    numPartitions: Plain[int | None] = _setting("numPartitions")
    minCount: Plain[int] = _setting("minCount")
    maxVocabSize: Plain[int | None] = _setting("maxVocabSize")
    stopWords: TypedParam[str | list[str] | None, PathLike | Iterable[str | int] | None] = (
        TypedParam(
            "stopWords",
            None,
            f"{DECLARED['stopWords'].rule.help}; or a collection, where english adds that list",
            _as_stop_words,
        )
    )
    dropTop: Plain[int] = _setting("dropTop")
    discount: Plain[float] = _setting("discount")
    strength: Plain[float] = _setting("strength")
    resampleInterval: Plain[int] = _setting("resampleInterval")
    sharedTopics: Plain[bool] = _setting("sharedTopics")
    sharedWords: Plain[bool] = _setting("sharedWords")
    backoffFile: PathParam = _setting("backoffFile")
    cutoffStart: Plain[int] = _setting("cutoffStart")
    cutoffEnd: Plain[int] = _setting("cutoffEnd")
    cutoffInterval: Plain[int] = _setting("cutoffInterval")
    maxDocTerms: Plain[int | None] = _setting("maxDocTerms")
    samples: Plain[int] = _setting("samples")
    inferenceIter: Plain[int] = _setting("inferenceIter")
    checkpointDir: PathParam = _setting("checkpointDir")
    checkpointInterval: Plain[int | None] = _setting("checkpointInterval")
    validationFraction: Plain[float] = _setting("validationFraction")
    validationInterval: Plain[int] = _setting("validationInterval")
    earlyStoppingPatience: Plain[int | None] = _setting("earlyStoppingPatience")
    shardPort: Plain[int | None] = _setting("shardPort")
    shardTimeout: Plain[float] = _setting("shardTimeout")

    getTopicDistributionCol = getter(topicDistributionCol)
    getK = getter(k)
    getMaxIter = getter(maxIter)
    getSeed = getter(seed)
    getNumPartitions = getter(numPartitions)
    getMinCount = getter(minCount)
    getMaxVocabSize = getter(maxVocabSize)
    getStopWords = getter(stopWords)
    getDropTop = getter(dropTop)
    getDiscount = getter(discount)
    getStrength = getter(strength)
    getResampleInterval = getter(resampleInterval)
    getSharedTopics = getter(sharedTopics)
    getSharedWords = getter(sharedWords)
    getBackoffFile = getter(backoffFile)
    getCutoffStart = getter(cutoffStart)
    getCutoffEnd = getter(cutoffEnd)
    getCutoffInterval = getter(cutoffInterval)
    getMaxDocTerms = getter(maxDocTerms)
    getSamples = getter(samples)
    getInferenceIter = getter(inferenceIter)
    getCheckpointDir = getter(checkpointDir)
    getCheckpointInterval = getter(checkpointInterval)
    getValidationFraction = getter(validationFraction)
    getValidationInterval = getter(validationInterval)
    getEarlyStoppingPatience = getter(earlyStoppingPatience)
    getShardPort = getter(shardPort)
    getShardTimeout = getter(shardTimeout)

    setTopicDistributionCol = setter(topicDistributionCol)
    setSeed = setter(seed)
    setInferenceIter = setter(inferenceIter)

    def _settings(self) -> tuple[TopicSettings, list[str]]:
        """Returns the settings, and any stop words that were given as a collection."""
        listed = take_stop_words(params := self._values(DECLARED))
        return TopicSettings.from_params(params), listed


class PitmanYorTopicsModel(TopicParams, Model):
    """Topics, as `PitmanYorTopics.fit` returns them. It follows MLlib's `LDAModel`.

    `transform` adds each row's share of each topic. The Params are those of `PitmanYorTopics`.

    Examples
    --------
    >>> model = PitmanYorTopicsModel.load("topics").setInputCol("tokens")
    >>> model.transform(df).select("topicDistribution").show()
    """

    def __init__(self, topics: Topics) -> None:
        super().__init__()
        self._topics, self._served = topics, ServedTopics(topics)

    @property
    def vocabulary(self) -> list[Any]:
        """The words, in the order of `termIndices` and of the rows of `topicsMatrix`."""
        return list(self._topics.vocabulary.words.to_pylist())

    @property
    def history(self) -> list[dict[str, Any]]:
        """A record for each sweep. `pandas.DataFrame(history)` makes a table of them."""
        return list(deepcopy(self._topics.training["sweeps"]))

    @property
    def priors(self) -> dict[str, Any]:
        """The last (discount, strength) of the `documents`, their `shared` base and the `words`."""
        return self._topics.priors._asdict()

    def vocabSize(self) -> int:
        """Counts the words of the vocabulary.

        Returns
        -------
        int

        Examples
        --------
        >>> model.vocabSize() == len(model.vocabulary)
        True
        """
        return len(self._topics.vocabulary)

    def isDistributed(self) -> bool:
        """Says whether the model lies on the executors, as one of MLlib's `LDA` may.

        Returns
        -------
        bool
            Always False.

        Examples
        --------
        >>> model.isDistributed()
        False
        """
        return False

    def topicsMatrix(self) -> DenseMatrix:
        """Gets p(word | topic) for every word and topic.

        Returns
        -------
        pyspark.ml.linalg.DenseMatrix
            Words by topics. Each column sums to 1.

        Examples
        --------
        >>> model.topicsMatrix().toArray()[model.vocabulary.index("paris")]
        """
        chances = self._topics.chances(np.arange(self.vocabSize()))
        return DenseMatrix(self.vocabSize(), self._topics.k, chances.ravel("F"))

    @as_mllib_raises()
    def describeTopics(self, maxTermsPerTopic: int = 10) -> DataFrame:
        """Lists each topic's likeliest words.

        Parameters
        ----------
        maxTermsPerTopic : int
            How many words each topic shows.

        Returns
        -------
        DataFrame
            A row for each topic. The columns are MLlib's `topic`, `termIndices` and `termWeights`;
            then `terms`, and `size` in tokens.

        Examples
        --------
        >>> model.describeTopics(5).select("topic", "terms").show()
        """
        if not isinstance(maxTermsPerTopic, Integral) or maxTermsPerTopic < 1:
            raise InputError(f"maxTermsPerTopic must be at least 1, not {maxTermsPerTopic!r}")
        topics = self._topics
        rows, weights = topics.best_words(maxTermsPerTopic)
        terms = [topics.vocabulary.words.take(best).to_pylist() for best in rows]
        columns = range(topics.k), rows.tolist(), weights.tolist(), terms, topics.sizes.tolist()
        return SparkSession.active().createDataFrame(
            list(zip(*columns, strict=True)),
            "topic int not null, termIndices array<int>, termWeights array<double>, "
            f"terms array<{'string' if topics.vocabulary.is_text else 'bigint'}>, size bigint",
        )

    @as_mllib_raises()
    def logLikelihood(self, dataset: DataFrame) -> float:
        """Scores documents by predicting each half of one from the other.

        Parameters
        ----------
        dataset : DataFrame
            Documents, in `inputCol`.

        Returns
        -------
        float
            The log-likelihood of the known tokens. Higher is better.

        Examples
        --------
        >>> model.logLikelihood(held_out)
        -7412.6
        """
        return scores.score_likelihood(self._adder(dataset), *self._inference())[0]

    @as_mllib_raises()
    def logPerplexity(self, dataset: DataFrame) -> float:
        """Scores documents as `logLikelihood` does, for each token.

        Parameters
        ----------
        dataset : DataFrame
            Documents, in `inputCol`.

        Returns
        -------
        float
            Minus `logLikelihood`, divided by the known tokens. Lower is better.

        Examples
        --------
        >>> model.logPerplexity(held_out)
        7.41
        """
        return scores.score_log_perplexity(self._adder(dataset), *self._inference())

    def perplexity(self, dataset: DataFrame) -> float:
        """Scores held-out documents as `TopicModel.perplexity` does.

        Parameters
        ----------
        dataset : DataFrame
            Documents, in `inputCol`.

        Returns
        -------
        float
            The exponential of `logPerplexity`. Lower is better.

        Examples
        --------
        >>> model.perplexity(held_out)
        1652.4
        """
        return math.exp(self.logPerplexity(dataset))

    @as_mllib_raises()
    def coherence(
        self, dataset: DataFrame, count: int = scores.WORDS, window: int | None = scores.WINDOW
    ) -> NDArray[np.float64]:
        """Scores each topic by how often its best words occur together, as gensim's `c_npmi` does.

        Parameters
        ----------
        dataset : DataFrame
            The documents in which words are counted, in `inputCol`.
        count : int
            How many of each topic's words are paired, from 2 to 100.
        window : int or None
            The tokens in the sliding window. With None, each document is one window.

        Returns
        -------
        numpy.ndarray
            Each topic's NPMI, from -1 to 1, as `TopicModel.coherence` gives it. Higher is better.

        Examples
        --------
        >>> model.coherence(df).mean()
        0.087
        """
        return scores.score_coherence(self._topics, self._adder(dataset), count, window)

    @as_mllib_raises()
    def toPyLDAvis(self, dataset: DataFrame, **options: Any) -> Any:
        """Prepares the interactive view of pyLDAvis, which must be installed on the driver.

        Parameters
        ----------
        dataset : DataFrame
            Documents, in `inputCol`. They give the topics their sizes, and stay on the executors.
        **options
            Keywords of `pyLDAvis.prepare`.

        Returns
        -------
        pyLDAvis.PreparedData
            The topics keep their order, but pyLDAvis numbers them from 1.

        Examples
        --------
        >>> pyLDAvis.save_html(model.toPyLDAvis(df), "topics.html")
        """
        add_up = self._adder(dataset)
        return scores.prepare_pyldavis(self._topics, add_up, *self._inference(), options)

    def __repr__(self) -> str:
        shape = f"k={self._topics.k}, vocabSize={self.vocabSize()}"
        return f"PitmanYorTopicsModel: uid={self.uid}, {shape}"

    @as_mllib_raises()
    def _transform(self, dataset: DataFrame) -> DataFrame:
        output = self.getTopicDistributionCol()
        check_new_column(dataset, output, "change topicDistributionCol")
        tokens, (sweeps, seed) = self._tokens(dataset), self._inference()
        infer = partial(self._served.mixtures, dataset.sparkSession, sweeps=sweeps, seed=seed)
        return add_column(dataset, tokens, infer, output, metadata=vector_metadata(self._topics.k))

    def _tokens(self, dataset: DataFrame) -> Column:
        column, kind = self._token_column(dataset)
        check_token_kind(self.getInputCol(), kind, self._topics.vocabulary)
        return column

    def _inference(self) -> tuple[int, int]:
        """Returns the number of sweeps and the seed."""
        settings, _ = self._settings()
        return settings.inference_iter, settings.seed

    def _adder(self, dataset: DataFrame) -> scores.AddUp:
        return partial(self._served.add_up, dataset, self._tokens(dataset))

    def _save(self, writer: MLWriter, folder: Folder, metadata: bytes) -> None:
        model_folder.save(self._topics, folder, self._saved_params(), writer.shouldOverwrite)
        write_metadata(folder, metadata)

    @classmethod
    def _load(cls, spark: SparkSession, folder: Folder) -> Self:
        topics, saved = model_folder.load(folder)
        if not saved:  # the command line and plain Python save no Params
            return cls(topics)._set(**{n: v for n, v in topics.params.items() if v is not None})
        return cls(topics)._restore_params(saved, folder)
