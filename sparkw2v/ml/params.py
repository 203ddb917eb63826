"""The settings as Spark Params."""

from collections.abc import Callable
from typing import Any, TypeVar

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.sql import DataFrame

from sparkw2v.errors import InputError
from sparkw2v.spark.inputs import holds_tokens, quoted
from sparkw2v.word2vec.settings import DECLARED, Settings

Owner = TypeVar("Owner", bound=Params)

_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    int: TypeConverters.toInt,
    float: TypeConverters.toFloat,
    bool: TypeConverters.toBoolean,
    str: TypeConverters.toString,
}


def _param(name: str) -> Param[Any]:
    rule = DECLARED[name].rule
    return Param(Params._dummy(), name, rule.help, _CONVERTERS[rule.kind])


def _getter(param: Param[Any]) -> Callable[[Params], Any]:
    def get(self: Params) -> Any:
        return self.getOrDefault(param.name)

    get.__doc__ = f"Gets {param.name}: {param.doc}."
    return get


def setter(param: Param[Any]) -> Callable[[Owner, Any], Owner]:
    def set_value(self: Owner, value: Any) -> Owner:
        return self._set(**{param.name: value})

    set_value.__doc__ = f"Sets {param.name}: {param.doc}."
    return set_value


class Word2VecParams(HasInputCol, HasOutputCol):
    vectorSize = _param("vectorSize")
    minCount = _param("minCount")
    numPartitions = _param("numPartitions")
    stepSize = _param("stepSize")
    maxIter = _param("maxIter")
    windowSize = _param("windowSize")
    maxSentenceLength = _param("maxSentenceLength")
    seed = _param("seed")
    architecture = _param("architecture")
    negative = _param("negative")
    hs = _param("hs")
    sample = _param("sample")
    negativeExponent = _param("negativeExponent")
    maxVocabSize = _param("maxVocabSize")
    windowType = _param("windowType")
    cbowGradient = _param("cbowGradient")
    numThreads = _param("numThreads")
    merge = _param("merge")
    roundsPerEpoch = _param("roundsPerEpoch")
    checkpointDir = _param("checkpointDir")
    checkpointInterval = _param("checkpointInterval")
    stepSchedule = _param("stepSchedule")
    treeDir = _param("treeDir")
    initialModel = _param("initialModel")
    freezeInitial = _param("freezeInitial")
    validationFraction = _param("validationFraction")
    validationInterval = _param("validationInterval")
    earlyStoppingPatience = _param("earlyStoppingPatience")
    scratchDir = _param("scratchDir")

    getVectorSize = _getter(vectorSize)
    getMinCount = _getter(minCount)
    getNumPartitions = _getter(numPartitions)
    getStepSize = _getter(stepSize)
    getMaxIter = _getter(maxIter)
    getWindowSize = _getter(windowSize)
    getMaxSentenceLength = _getter(maxSentenceLength)
    getSeed = _getter(seed)
    getArchitecture = _getter(architecture)
    getNegative = _getter(negative)
    getHs = _getter(hs)
    getSample = _getter(sample)
    getNegativeExponent = _getter(negativeExponent)
    getMaxVocabSize = _getter(maxVocabSize)
    getWindowType = _getter(windowType)
    getCbowGradient = _getter(cbowGradient)
    getNumThreads = _getter(numThreads)
    getMerge = _getter(merge)
    getRoundsPerEpoch = _getter(roundsPerEpoch)
    getCheckpointDir = _getter(checkpointDir)
    getCheckpointInterval = _getter(checkpointInterval)
    getStepSchedule = _getter(stepSchedule)
    getTreeDir = _getter(treeDir)
    getInitialModel = _getter(initialModel)
    getFreezeInitial = _getter(freezeInitial)
    getValidationFraction = _getter(validationFraction)
    getValidationInterval = _getter(validationInterval)
    getEarlyStoppingPatience = _getter(earlyStoppingPatience)
    getScratchDir = _getter(scratchDir)

    setInputCol = setter(HasInputCol.inputCol)
    setOutputCol = setter(HasOutputCol.outputCol)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**{name: declared.default for name, declared in DECLARED.items()})

    def _settings(self) -> Settings:
        """As in MLlib, types are checked when a param is set and ranges when it is used."""
        values = {name: self.getOrDefault(name) for name in DECLARED}
        return Settings.from_params({n: v for n, v in values.items() if v is not None})

    def _token_column(self, dataset: DataFrame) -> str:
        """The input column as `select` wants it, once both columns are known to be usable."""
        if not self.isDefined("inputCol") or self.getInputCol() is None:
            raise InputError("set inputCol to the column that holds the tokens")
        name = self.getInputCol()
        if name not in dataset.columns:
            raise InputError(f"there is no column {name!r}; the columns are {dataset.columns}")
        kind = dataset.schema[name].dataType
        if not holds_tokens(kind):
            raise InputError(
                f"column {name!r} is {kind.simpleString()}, but must be array<string>, array<int> "
                "or array<bigint>; split text first, with Tokenizer or functions.split"
            )
        if self.getOutputCol() in dataset.columns:
            raise InputError(f"column {self.getOutputCol()!r} already exists; change outputCol")
        return quoted(name)
