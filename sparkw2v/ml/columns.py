"""Finds and checks the DataFrame columns that a stage reads and adds."""

from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DataType

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.ml.params import NO_DEFAULT, TypedParam, plain_param, setter
from sparkw2v.ml.persistence import Stage
from sparkw2v.spark.corpus.readers import holds_tokens
from sparkw2v.spark.platform.tasks import quote_column
from sparkw2v.spark.serving.served import word_type_of

USERS_NOTE, WEIGHTS_NOTE = "sparkw2v.userCol", "sparkw2v.weightCol"
"""In the metadata of a column of sessions, these name the columns of their users and weights."""


class ReadsTokens(Stage, HasInputCol):
    """A stage that reads a column of token arrays."""

    inputCol: TypedParam[str, str | None] = plain_param(
        "inputCol", NO_DEFAULT, str, HasInputCol.inputCol.doc
    )

    setInputCol = setter(inputCol)

    def _token_column(self, dataset: DataFrame) -> tuple[Column, DataType]:
        """Returns the input column and its type, which must be an array of tokens."""
        check_spark_frame(dataset)
        if not self.isDefined("inputCol") or self.getInputCol() is None:
            raise InputError("set inputCol to the column that holds the tokens")
        return _token_lists(dataset, self.getInputCol())


class AddsColumn(ReadsTokens, HasOutputCol):
    """A stage that reads a column of token arrays, and adds `outputCol`."""

    outputCol: TypedParam[str, str | None] = plain_param(
        "outputCol", NO_DEFAULT, str, HasOutputCol.outputCol.doc
    )

    setOutputCol = setter(outputCol)

    def _token_column(self, dataset: DataFrame) -> tuple[Column, DataType]:
        found = super()._token_column(dataset)
        check_new_column(dataset, self.getOutputCol(), "change outputCol")
        return found


def vector_metadata(size: int) -> dict[str, Any]:
    """Notes the size of a column's vectors as MLlib does, for later stages to read."""
    return {"ml_attr": {"num_attrs": size}}


def check_spark_frame(dataset: object) -> None:
    """Refuses what is not Spark's DataFrame, such as one of pandas, a list or a path."""
    kind = type(dataset)
    if not hasattr(kind, "isStreaming"):  # Spark Connect's had no common base class before 4.0
        name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
        raise InputError(
            f"this takes a Spark DataFrame, not a {name}; make one with spark.createDataFrame or "
            "spark.read, or do without Spark: sparkw2v.train and train_topics take lists, paths "
            "and columns of pandas or polars, and their results answer queries"
        )


def word_lists(dataset: DataFrame, name: str, vocabulary: Vocabulary) -> Column:
    """Returns a column of arrays of the same kind of token as a model's words."""
    column, kind = _token_lists(dataset, name)
    check_token_kind(name, kind, vocabulary)
    return column


def _token_lists(dataset: DataFrame, name: str) -> tuple[Column, DataType]:
    column, kind = find_column(dataset, name)
    if not holds_tokens(kind):
        raise InputError(
            f"column {name!r} is {kind.simpleString()}, but must be array<string>, array<int> "
            "or array<bigint>; split text first, with Tokenizer or functions.split"
        )
    return column, kind


def find_column(dataset: DataFrame, name: str) -> tuple[Column, DataType]:
    """Returns a column and its type: the one of that very name, or else what Spark takes the name
    for, such as a nested field."""
    check_spark_frame(dataset)
    if name in dataset.columns:
        return sql.col(quote_column(name)), dataset.schema[name].dataType
    missing = InputError(f"the column {name!r} does not exist; the columns are {dataset.columns}")
    # Spark would log its own failure at length.
    is_path, plain = "." in name or "`" in name, name.lower()
    if not any(c in plain if is_path else c == plain for c in map(str.lower, dataset.columns)):
        raise missing
    try:
        (field,) = dataset.select(name).schema
    except (AnalysisException, ValueError):
        raise missing from None
    return sql.col(name), field.dataType


def check_new_column(dataset: DataFrame, name: str, fix: str) -> None:
    """Refuses to add a column whose name is taken. `fix` ends the message."""
    check_spark_frame(dataset)
    if name in dataset.columns:
        raise InputError(f"column {name!r} already exists; {fix}")


def check_token_kind(name: str, kind: DataType, vocabulary: Vocabulary) -> None:
    """Refuses a column of strings for a model of integers, and the reverse."""
    if ("string" in (given := kind.simpleString())) != vocabulary.is_text:
        raise InputError(
            f"column {name!r} is {given}, but the model's words are of type "
            f"{word_type_of(vocabulary)}; cast the column"
        )


def check_batch(dataset: DataFrame) -> None:
    """Refuses a streaming DataFrame, which cannot be fitted."""
    check_spark_frame(dataset)
    if dataset.isStreaming:
        raise InputError("fit needs a batch DataFrame; only transform takes a stream")
