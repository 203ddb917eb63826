"""The word2vec Estimator of pyspark.ml, and what it shares with Doc2Vec's."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import BooleanType, NumericType

from sparkw2v.backends.backend import Source, explain_embedding, train_embedding
from sparkw2v.base.progress import wants_bar
from sparkw2v.base.settings_schema import declarations
from sparkw2v.corpus.chunks import USER, WEIGHT
from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.errors import InputError
from sparkw2v.ml.columns import USERS_NOTE, WEIGHTS_NOTE, check_batch, find_column
from sparkw2v.ml.model import Word2VecModel
from sparkw2v.ml.params import as_mllib_raises, keyword_constructor, setter
from sparkw2v.ml.persistence import EstimatorStage, ShowsProgress
from sparkw2v.ml.word2vec_params import Word2VecParams
from sparkw2v.spark.backend import backend_of
from sparkw2v.spark.corpus.converting import feature_table
from sparkw2v.spark.corpus.rows import RowsCorpus, validation_batches
from sparkw2v.spark.platform.containers import driver_room
from sparkw2v.spark.platform.folders import open_folder
from sparkw2v.spark.serving.served import ServedPhrases
from sparkw2v.word2vec.fit_inputs import FitInputs, folding_of, load_initial, settings_and_inputs
from sparkw2v.word2vec.settings import Settings

Trained = TypeVar("Trained", bound=Word2VecModel)


class EmbeddingEstimator(Word2VecParams, EstimatorStage[Trained], ShowsProgress):
    """Turns Params and a DataFrame into a fit on Spark, and its result into a Model."""

    _settings: ClassVar[type[Settings]]
    _model: ClassVar[type[Trained]]

    setVectorSize = setter(Word2VecParams.vectorSize)
    setMinCount = setter(Word2VecParams.minCount)
    setNumPartitions = setter(Word2VecParams.numPartitions)
    setStepSize = setter(Word2VecParams.stepSize)
    setMaxIter = setter(Word2VecParams.maxIter)
    setWindowSize = setter(Word2VecParams.windowSize)
    setMaxSentenceLength = setter(Word2VecParams.maxSentenceLength)
    setSeed = setter(Word2VecParams.seed)
    setPreset = setter(Word2VecParams.preset)
    setArchitecture = setter(Word2VecParams.architecture)
    setNegative = setter(Word2VecParams.negative)
    setHs = setter(Word2VecParams.hs)
    setSample = setter(Word2VecParams.sample)
    setNegativeExponent = setter(Word2VecParams.negativeExponent)
    setMaxVocabSize = setter(Word2VecParams.maxVocabSize)
    setWindowType = setter(Word2VecParams.windowType)
    setWindowSide = setter(Word2VecParams.windowSide)
    setCbowGradient = setter(Word2VecParams.cbowGradient)
    setNumThreads = setter(Word2VecParams.numThreads)
    setDevice = setter(Word2VecParams.device)
    setMerge = setter(Word2VecParams.merge)
    setRoundsPerEpoch = setter(Word2VecParams.roundsPerEpoch)
    setCheckpointDir = setter(Word2VecParams.checkpointDir)
    setCheckpointInterval = setter(Word2VecParams.checkpointInterval)
    setStepSchedule = setter(Word2VecParams.stepSchedule)
    setMinN = setter(Word2VecParams.minN)
    setMaxN = setter(Word2VecParams.maxN)
    setBuckets = setter(Word2VecParams.buckets)
    setFeatures = setter(Word2VecParams.features)
    setTransitions = setter(Word2VecParams.transitions)
    setTreeDir = setter(Word2VecParams.treeDir)
    setInitialModel = setter(Word2VecParams.initialModel)
    setFreezeInitial = setter(Word2VecParams.freezeInitial)
    setRecount = setter(Word2VecParams.recount)
    setValidationFraction = setter(Word2VecParams.validationFraction)
    setValidationInterval = setter(Word2VecParams.validationInterval)
    setEarlyStoppingPatience = setter(Word2VecParams.earlyStoppingPatience)
    setScratchDir = setter(Word2VecParams.scratchDir)
    setExecution = setter(Word2VecParams.execution)
    setModelPlacement = setter(Word2VecParams.modelPlacement)
    setFrameSize = setter(Word2VecParams.frameSize)
    setShardPort = setter(Word2VecParams.shardPort)
    setShardTimeout = setter(Word2VecParams.shardTimeout)
    setFrozenWords = setter(Word2VecParams.frozenWords)
    setValidationIndicatorCol = setter(Word2VecParams.validationIndicatorCol)
    setWeightCol = setter(Word2VecParams.weightCol)
    setUserCol = setter(Word2VecParams.userCol)

    def __init__(self) -> None:
        super().__init__()
        self._callback: Callable[[dict[str, Any]], object] | None = None

    def setCallback(self, callback: Callable[[dict[str, Any]], object] | None) -> Self:
        """Has `fit` call a function after each round. It is copied, but not saved.

        Parameters
        ----------
        callback : callable or None
            Takes the round's entry of `summary.history`, which is a dict.

        Returns
        -------
        This Estimator.

        Examples
        --------
        >>> model = word2vec.setCallback(lambda entry: print(entry["loss"])).fit(df)
        """
        self._callback = callback
        return self

    @as_mllib_raises()
    def explainPlan(self, dataset: DataFrame) -> str:
        """Says how `fit` would train, and why. It counts the words, and trains nothing.

        Parameters
        ----------
        dataset : DataFrame

        Returns
        -------
        str
            The partitions, threads and rounds, where the model would live, and the memory of each
            process. If no plan fits the cluster, it raises the error that `fit` would.

        Examples
        --------
        >>> print(word2vec.explainPlan(df))
        """
        work = self._work_on(dataset)
        return explain_embedding(backend_of(dataset.sparkSession), *work)

    @as_mllib_raises()
    def _fit(self, dataset: DataFrame) -> Trained:
        work = self._work_on(dataset)
        model = self._model(train_embedding(backend_of(dataset.sparkSession), *work))
        # The trained Params replace the features and the initial model, which can then be freed.
        return self._pass_params_to(model)._with_trained_params()

    def _work_on(self, dataset: DataFrame) -> tuple[Source, Settings, FitInputs]:
        check_batch(dataset)
        self._averaging()
        columns = self._training_columns(dataset)
        settings, given = self._settings_and_inputs(dataset)
        columns += self._user_column(dataset) if settings.learns_score else []
        rows, held_out = dataset.select(*columns), None
        if indicator := self.getValidationIndicatorCol():
            rows, held_out = _split_off_validation(dataset, columns, indicator)
        folding = folding_of(given.initial)
        if held_out is not None:
            given = replace(given, validation=validation_batches(_fold_tokens(held_out, folding)))
        source = Source(lambda: RowsCorpus(_fold_tokens(rows, folding)), folding)
        return replace(source, is_weighted=bool(self.getWeightCol())), settings, given

    def _training_columns(self, dataset: DataFrame) -> list[Column]:
        columns = [self._token_column(dataset)[0].alias("tokens")]
        if name := self.getWeightCol():
            weights, kind = find_column(dataset, name)
            if not isinstance(kind, NumericType):
                raise InputError(
                    f"the weightCol {name!r} is {kind.simpleString()}; cast it to double"
                )
            columns.append(weights.cast("double").alias(WEIGHT))
        elif not self.isSet("weightCol") and (name := self._noted_column(dataset, WEIGHTS_NOTE)):
            warnings.warn(f"the sessions' weights are unused; set weightCol={name!r}", stacklevel=2)
        return columns

    def _user_column(self, dataset: DataFrame) -> list[Column]:
        """Selects any users: those of `userCol`, or else those that `Sessionizer` left."""
        name = self.getUserCol() or self._noted_column(dataset, USERS_NOTE)
        return [find_column(dataset, name)[0].cast("string").alias(USER)] if name else []

    def _noted_column(self, dataset: DataFrame, note: str) -> str | None:
        """Names a column that `Sessionizer` made beside the input, if it is still there."""
        fields = (field for field in dataset.schema if field.name == self.getInputCol())
        noted = (field.metadata.get(note) for field in fields)
        return next((name for name in noted if name in dataset.columns), None)

    def _settings_and_inputs(self, dataset: DataFrame) -> tuple[Settings, FitInputs]:
        """Turns the Params into what a fit takes. Those not set are the preset's to choose."""
        params = self._values(filter(self.isSet, declarations(self._settings)))
        opener = partial(open_folder, dataset.sparkSession)
        initial = load_initial(params, opener, driver_room(dataset.sparkSession))
        settings, given = settings_and_inputs(
            params, opener, initial, self._settings, read_frame=feature_table
        )
        frozen, bar = self.getFrozenWords() or (), wants_bar(self._progress)
        return settings, replace(given, frozen_words=frozen, callback=self._callback, bar=bar)


@keyword_constructor("train")
class Word2Vec(EmbeddingEstimator[Word2VecModel]):
    """Learns a vector for each token of an array column, in place of MLlib's `Word2Vec`.

    Tokens are strings or integers. `fit` returns a `Word2VecModel`. Start with a `preset`: the
    defaults are MLlib's, and learn less. A Param that is None is automatic, or off.

    Examples
    --------
    >>> model = Word2Vec(inputCol="tokens", preset="text").fit(df)
    >>> model.findSynonymsArray("paris", 2)
    [('vienna', 0.78), ('lyon', 0.77)]
    """

    _settings, _model = Settings, Word2VecModel


def _split_off_validation(
    dataset: DataFrame, columns: list[Column], name: str
) -> tuple[DataFrame, DataFrame]:
    """Returns the rows to train on, and those to validate on."""
    indicator, kind = find_column(dataset, name)
    if not isinstance(kind, BooleanType):
        raise InputError(f"the validationIndicatorCol {name!r} must be boolean")
    held = indicator.eqNullSafe(True)
    return dataset.where(~held).select(*columns), dataset.where(held).select(columns[0])


def _fold_tokens(rows: DataFrame, folding: dict[str, bool]) -> DataFrame:
    """Spells the column `tokens` as an initial model's text was spelt."""
    if (spelling := Phrasing.of_folding(folding)) is None:
        return rows
    return rows.withColumn(
        "tokens", ServedPhrases(spelling).joined(rows.sparkSession, rows["tokens"])
    )
