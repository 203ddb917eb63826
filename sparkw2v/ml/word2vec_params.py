"""Declares the settings of word2vec as Spark Params."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

from pyspark.ml.param import Param, TypeConverters

from sparkw2v.errors import InputError
from sparkw2v.ml.columns import AddsColumn
from sparkw2v.ml.params import (
    PathParam,
    Plain,
    TypedParam,
    column_param,
    getter,
    path_as_text,
    plain_param,
    setter,
    setting_param,
)
from sparkw2v.ml.persistence import Stage
from sparkw2v.storage.location import PathLike
from sparkw2v.word2vec.fit_inputs import Trained
from sparkw2v.word2vec.settings import DECLARED, PRESETS, preset_params

_setting = partial(setting_param, DECLARED)

Word = str | int


def _to_words(words: Any) -> list[Word]:
    listed = TypeConverters.toList(words)
    return [int(w) if isinstance(w, Integral) else TypeConverters.toString(w) for w in listed]


class Word2VecParams(AddsColumn):
    """The Params that `Word2Vec` and `Word2VecModel` share."""

    vectorSize: Plain[int] = _setting("vectorSize")
    minCount: Plain[int] = _setting("minCount")
    numPartitions: Plain[int | None] = _setting("numPartitions")
    stepSize: Plain[float] = _setting("stepSize")
    maxIter: Plain[int | None] = _setting("maxIter")
    windowSize: Plain[int] = _setting("windowSize")
    maxSentenceLength: Plain[int] = _setting("maxSentenceLength")
    seed: Plain[int] = _setting("seed")
    preset: Plain[str | None] = _setting("preset")
    architecture: Plain[str] = _setting("architecture")
    negative: Plain[int] = _setting("negative")
    hs: Plain[bool | None] = _setting("hs")
    sample: Plain[float | None] = _setting("sample")
    negativeExponent: Plain[float] = _setting("negativeExponent")
    maxVocabSize: Plain[int | None] = _setting("maxVocabSize")
    windowType: Plain[str] = _setting("windowType")
    windowSide: Plain[str] = _setting("windowSide")
    cbowGradient: Plain[str] = _setting("cbowGradient")
    numThreads: Plain[int | None] = _setting("numThreads")
    device: Plain[str] = _setting("device")
    merge: Plain[str] = _setting("merge")
    roundsPerEpoch: Plain[int | None] = _setting("roundsPerEpoch")
    checkpointDir: PathParam = _setting("checkpointDir")
    checkpointInterval: Plain[int | None] = _setting("checkpointInterval")
    stepSchedule: Plain[str] = _setting("stepSchedule")
    minN: Plain[int] = _setting("minN")
    maxN: Plain[int] = _setting("maxN")
    buckets: Plain[int] = _setting("buckets")
    features: Plain[Any] = TypedParam(
        "features",
        None,
        "tokens in the first column, and their features in the others: a DataFrame of Spark or "
        "pandas, an Arrow table, or the path of a file",
        path_as_text,
    )
    transitions: Plain[int] = _setting("transitions")
    treeDir: PathParam = _setting("treeDir")
    initialModel: TypedParam[str | Trained | None, PathLike | Trained | None] = TypedParam(
        "initialModel",
        None,
        "a model to go on training from: its path, a Word2VecModel or Vectors",
        path_as_text,
    )
    freezeInitial: Plain[bool] = _setting("freezeInitial")
    recount: Plain[bool] = _setting("recount")
    validationFraction: Plain[float] = _setting("validationFraction")
    validationInterval: Plain[int | None] = _setting("validationInterval")
    earlyStoppingPatience: Plain[int | None] = _setting("earlyStoppingPatience")
    scratchDir: PathParam = _setting("scratchDir")
    execution: Plain[str] = _setting("execution")
    modelPlacement: Plain[str | None] = _setting("modelPlacement")
    frameSize: Plain[int | None] = _setting("frameSize")
    shardPort: Plain[int | None] = _setting("shardPort")
    shardTimeout: Plain[float] = _setting("shardTimeout")
    frozenWords: TypedParam[list[Word] | None, Sequence[Word] | None] = TypedParam(
        "frozenWords", None, "words of initialModel that keep their vectors", _to_words
    )
    validationIndicatorCol: Plain[str | None] = column_param(
        "validationIndicatorCol", None, "booleans that are true for the rows of the validation set"
    )
    weightCol: Plain[str | None] = column_param(
        "weightCol", None, "how much each row counts, in training and in the counts"
    )
    userCol: Plain[str | None] = column_param(
        "userCol", None, "users, whose share of the transitions is capped; by default Sessionizer's"
    )
    averageOver: Plain[str] = plain_param(
        "averageOver",
        "all",
        str,
        "transform divides by the number of tokens (all), or of those in the vocabulary (known)",
    )
    weighting: Plain[str] = plain_param(
        "weighting",
        "uniform",
        str,
        "transform weighs a row's tokens alike (uniform), or the rarer ones more (idf)",
    )

    getVectorSize = getter(vectorSize)
    getMinCount = getter(minCount)
    getNumPartitions = getter(numPartitions)
    getStepSize = getter(stepSize)
    getMaxIter = getter(maxIter)
    getWindowSize = getter(windowSize)
    getMaxSentenceLength = getter(maxSentenceLength)
    getSeed = getter(seed)
    getPreset = getter(preset)
    getArchitecture = getter(architecture)
    getNegative = getter(negative)
    getHs = getter(hs)
    getSample = getter(sample)
    getNegativeExponent = getter(negativeExponent)
    getMaxVocabSize = getter(maxVocabSize)
    getWindowType = getter(windowType)
    getWindowSide = getter(windowSide)
    getCbowGradient = getter(cbowGradient)
    getNumThreads = getter(numThreads)
    getDevice = getter(device)
    getMerge = getter(merge)
    getRoundsPerEpoch = getter(roundsPerEpoch)
    getCheckpointDir = getter(checkpointDir)
    getCheckpointInterval = getter(checkpointInterval)
    getStepSchedule = getter(stepSchedule)
    getMinN = getter(minN)
    getMaxN = getter(maxN)
    getBuckets = getter(buckets)
    getFeatures = getter(features)
    getTransitions = getter(transitions)
    getTreeDir = getter(treeDir)
    getInitialModel = getter(initialModel)
    getFreezeInitial = getter(freezeInitial)
    getRecount = getter(recount)
    getValidationFraction = getter(validationFraction)
    getValidationInterval = getter(validationInterval)
    getEarlyStoppingPatience = getter(earlyStoppingPatience)
    getScratchDir = getter(scratchDir)
    getExecution = getter(execution)
    getModelPlacement = getter(modelPlacement)
    getFrameSize = getter(frameSize)
    getShardPort = getter(shardPort)
    getShardTimeout = getter(shardTimeout)
    getFrozenWords = getter(frozenWords)
    getValidationIndicatorCol = getter(validationIndicatorCol)
    getWeightCol = getter(weightCol)
    getUserCol = getter(userCol)
    getAverageOver = getter(averageOver)
    getWeighting = getter(weighting)

    setAverageOver = setter(averageOver)
    setWeighting = setter(weighting)

    def getOrDefault(self, param: str | Param[Any]) -> Any:
        """Gets a Param's value if it is set, or else the preset's, or else its default.

        Parameters
        ----------
        param : str or Param

        Returns
        -------
        The value. None is automatic, or off.

        Examples
        --------
        >>> Word2Vec(preset="sessions").getOrDefault("negative")
        15
        """
        name, values = self._resolveParam(param).name, self._preset_values()
        return (
            values[name] if name in values and not self.isSet(name) else super().getOrDefault(name)
        )

    def explainParam(self, param: str | Param[Any]) -> str:
        stage = self.copy()._setDefault(**self._preset_values())
        return Stage.explainParam(stage, param)

    def _preset_values(self) -> dict[str, Any]:
        """Returns the defaults that any preset replaces."""
        if (preset := self._paramMap.get(self.preset)) not in PRESETS:
            return {}
        return preset_params(preset) | {"weighting": PRESETS[preset].weighting}

    def _averaging(self) -> tuple[bool, bool]:
        """Returns whether a row's mean is over its known tokens alone, and whether it is by IDF."""
        if (over := self.getAverageOver()) not in ("all", "known"):
            raise InputError(f"averageOver must be 'all' or 'known', not {over!r}")
        if (weighting := self.getWeighting()) not in ("uniform", "idf"):
            raise InputError(f"weighting must be 'uniform' or 'idf', not {weighting!r}")
        return over == "known", weighting == "idf"
