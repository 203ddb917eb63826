"""The Estimator."""

from typing import Any, Self

from pyspark import keyword_only
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from sparkw2v.errors import InputError
from sparkw2v.ml.model import Word2VecModel
from sparkw2v.ml.params import Word2VecParams, setter
from sparkw2v.spark.fit import fit_on_spark


class Word2Vec(
    Estimator[Word2VecModel],
    Word2VecParams,
    DefaultParamsReadable["Word2Vec"],
    DefaultParamsWritable,
):
    """Learns a vector for each token of an array column, in place of MLlib's `Word2Vec`.

    `explainParams()` describes every param.

    >>> model = Word2Vec(inputCol="tokens", negative=5, sample=1e-3, maxIter=3).fit(df)
    >>> model.findSynonymsArray("paris", 2)
    [('vienna', 0.78), ('lyon', 0.77)]
    """

    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        inputCol: str | None = None,
        outputCol: str | None = None,
        vectorSize: int = 100,
        minCount: int = 5,
        numPartitions: int | None = None,
        stepSize: float = 0.025,
        maxIter: int = 1,
        windowSize: int = 5,
        maxSentenceLength: int = 1000,
        seed: int = 1,
        architecture: str = "skipgram",
        negative: int = 0,
        hs: bool | None = None,
        sample: float = 0.0,
        negativeExponent: float = 0.75,
        maxVocabSize: int | None = None,
        windowType: str = "random",
        cbowGradient: str = "word2vec",
        numThreads: int | None = None,
        merge: str = "damped",
        roundsPerEpoch: int | None = None,
        checkpointDir: str | None = None,
        checkpointInterval: int | None = None,
        stepSchedule: str = "linear",
        treeDir: str | None = None,
        initialModel: "str | Word2VecModel | Vectors | None" = None,
        freezeInitial: bool = False,
        validationFraction: float = 0.0,
        validationInterval: int | None = None,
        earlyStoppingPatience: int | None = None,
        scratchDir: str | None = None,
    ) -> None:
        super().__init__()
        self.setParams(**self._input_kwargs)

    def setParams(self, **params: Any) -> Self:
        """Takes the constructor's keywords."""
        for name in params:
            if name not in {param.name for param in self.params}:
                raise TypeError(f"setParams() got an unexpected keyword argument {name!r}")
        return self._set(**params)

    setVectorSize = setter(Word2VecParams.vectorSize)
    setMinCount = setter(Word2VecParams.minCount)
    setNumPartitions = setter(Word2VecParams.numPartitions)
    setStepSize = setter(Word2VecParams.stepSize)
    setMaxIter = setter(Word2VecParams.maxIter)
    setWindowSize = setter(Word2VecParams.windowSize)
    setMaxSentenceLength = setter(Word2VecParams.maxSentenceLength)
    setSeed = setter(Word2VecParams.seed)
    setArchitecture = setter(Word2VecParams.architecture)
    setNegative = setter(Word2VecParams.negative)
    setHs = setter(Word2VecParams.hs)
    setSample = setter(Word2VecParams.sample)
    setNegativeExponent = setter(Word2VecParams.negativeExponent)
    setMaxVocabSize = setter(Word2VecParams.maxVocabSize)
    setWindowType = setter(Word2VecParams.windowType)
    setCbowGradient = setter(Word2VecParams.cbowGradient)
    setNumThreads = setter(Word2VecParams.numThreads)
    setMerge = setter(Word2VecParams.merge)
    setRoundsPerEpoch = setter(Word2VecParams.roundsPerEpoch)
    setCheckpointDir = setter(Word2VecParams.checkpointDir)
    setCheckpointInterval = setter(Word2VecParams.checkpointInterval)
    setStepSchedule = setter(Word2VecParams.stepSchedule)
    setTreeDir = setter(Word2VecParams.treeDir)
    setInitialModel = setter(Word2VecParams.initialModel)
    setFreezeInitial = setter(Word2VecParams.freezeInitial)
    setValidationFraction = setter(Word2VecParams.validationFraction)
    setValidationInterval = setter(Word2VecParams.validationInterval)
    setEarlyStoppingPatience = setter(Word2VecParams.earlyStoppingPatience)
    setScratchDir = setter(Word2VecParams.scratchDir)

    def _fit(self, dataset: DataFrame) -> Word2VecModel:
        if not hasattr(dataset, "_jdf"):
            raise InputError("sparkw2v needs a classic Spark session; Spark Connect has no RDDs")
        settings = self._settings()
        rows = dataset.select(self._token_column(dataset)).toDF("tokens")
        model = Word2VecModel(fit_on_spark(settings, rows))
        return self._copyValues(model._resetUid(self.uid))
