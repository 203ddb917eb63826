"""The Estimator of topics."""

from pyspark.sql import DataFrame

from sparkw2v.base.progress import wants_bar
from sparkw2v.ml.columns import check_batch, check_new_column
from sparkw2v.ml.params import as_mllib_raises, keyword_constructor, setter
from sparkw2v.ml.persistence import EstimatorStage, ShowsProgress
from sparkw2v.ml.topics_model import PitmanYorTopicsModel, TopicParams
from sparkw2v.spark.backend import backend_of
from sparkw2v.spark.corpus.rows import RowsCorpus
from sparkw2v.topics.words import read_word_lists


@keyword_constructor("train_topics")
class PitmanYorTopics(TopicParams, EstimatorStage[PitmanYorTopicsModel], ShowsProgress):
    """Finds topics in a column of token arrays, by Gibbs sampling. It follows MLlib's `LDA`.

    `fit` returns a `PitmanYorTopicsModel`. A Param that is None is automatic, or off.

    Examples
    --------
    >>> model = PitmanYorTopics(inputCol="tokens", k=50, stopWords="english").fit(df)
    >>> model.describeTopics(5).select("topic", "terms").show()
    """

    setK = setter(TopicParams.k)
    setMaxIter = setter(TopicParams.maxIter)
    setNumPartitions = setter(TopicParams.numPartitions)
    setMinCount = setter(TopicParams.minCount)
    setMaxVocabSize = setter(TopicParams.maxVocabSize)
    setStopWords = setter(TopicParams.stopWords)
    setDropTop = setter(TopicParams.dropTop)
    setDiscount = setter(TopicParams.discount)
    setStrength = setter(TopicParams.strength)
    setResampleInterval = setter(TopicParams.resampleInterval)
    setSharedTopics = setter(TopicParams.sharedTopics)
    setSharedWords = setter(TopicParams.sharedWords)
    setBackoffFile = setter(TopicParams.backoffFile)
    setCutoffStart = setter(TopicParams.cutoffStart)
    setCutoffEnd = setter(TopicParams.cutoffEnd)
    setCutoffInterval = setter(TopicParams.cutoffInterval)
    setMaxDocTerms = setter(TopicParams.maxDocTerms)
    setSamples = setter(TopicParams.samples)
    setCheckpointDir = setter(TopicParams.checkpointDir)
    setCheckpointInterval = setter(TopicParams.checkpointInterval)
    setValidationFraction = setter(TopicParams.validationFraction)
    setValidationInterval = setter(TopicParams.validationInterval)
    setEarlyStoppingPatience = setter(TopicParams.earlyStoppingPatience)
    setShardPort = setter(TopicParams.shardPort)
    setShardTimeout = setter(TopicParams.shardTimeout)

    @as_mllib_raises()
    def _fit(self, dataset: DataFrame) -> PitmanYorTopicsModel:
        check_batch(dataset)
        rows = dataset.select(self._token_column(dataset)[0].alias("tokens"))
        check_new_column(dataset, self.getTopicDistributionCol(), "change topicDistributionCol")
        settings, listed = self._settings()
        lists, backend = read_word_lists(settings, listed), backend_of(dataset.sparkSession)
        topics = backend.train_topics(settings, RowsCorpus(rows), lists, wants_bar(self._progress))
        return self._pass_params_to(PitmanYorTopicsModel(topics))
