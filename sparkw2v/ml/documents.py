"""The Estimator and the Model of document vectors."""

from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import IntegralType, StringType

from sparkw2v.base.settings_schema import check_values
from sparkw2v.corpus.chunks import TAG
from sparkw2v.corpus.vocabulary import RowNumbers
from sparkw2v.errors import InputError
from sparkw2v.ml.columns import check_token_kind, find_column, vector_metadata
from sparkw2v.ml.estimator import EmbeddingEstimator
from sparkw2v.ml.model import Word2VecModel
from sparkw2v.ml.params import (
    Plain,
    as_mllib_raises,
    column_param,
    getter,
    keyword_constructor,
    setter,
    setting_param,
)
from sparkw2v.ml.word2vec_params import Word2VecParams
from sparkw2v.spark.platform.tasks import add_column
from sparkw2v.spark.serving.inference import inferred_column
from sparkw2v.spark.serving.served import ServedModel
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import DOCUMENT_DECLARED, DocumentSettings

_setting = partial(setting_param, DOCUMENT_DECLARED)


class Doc2VecParams(Word2VecParams):
    """The Params that `Doc2Vec` and `Doc2VecModel` share. The first three have other defaults."""

    maxIter: Plain[int | None] = _setting("maxIter")
    negative: Plain[int] = _setting("negative")
    sample: Plain[float | None] = _setting("sample")
    tagCol: Plain[str | None] = column_param(
        "tagCol", None, "tags, whose rows share one vector; unset, each row has its own"
    )
    trainWords: Plain[bool] = _setting("trainWords")
    inferenceIter: Plain[int | None] = _setting("inferenceIter")

    getTagCol = getter(tagCol)
    getTrainWords = getter(trainWords)
    getInferenceIter = getter(inferenceIter)
    setInferenceIter = setter(inferenceIter)

    def _averaging(self) -> tuple[bool, bool]:
        for name in filter(self.isSet, ("averageOver", "weighting")):
            raise InputError(f"{name} is for Word2Vec; a document's vector is not a mean")
        return False, False


class Doc2VecModel(Word2VecModel, Doc2VecParams):
    """Document vectors, as `Doc2Vec.fit` returns them. `transform` infers those of new rows.

    Its queries are those of `Word2VecModel`, with the documents' tags in place of words. The Params
    are those of `Doc2Vec`.

    Examples
    --------
    >>> model = Doc2VecModel.load("model")
    >>> model.findSynonymsArray("user-17", 5)
    >>> model.setInferenceIter(50).transform(new_rows)
    """

    _of_documents = True

    def __init__(self, embedding: Embedding) -> None:
        super().__init__(embedding)
        assert embedding.word_model
        self._served_words = ServedModel(replace(embedding.word_model, scratch=embedding.scratch))

    def getDocumentVectors(self) -> DataFrame:
        """Lists the vectors that were trained.

        Returns
        -------
        DataFrame
            The `vector` of each `tag`. With no `tagCol`, that of each `row` of the input, from 0.

        Examples
        --------
        >>> users.join(model.getDocumentVectors(), users["id"] == col("tag"))
        """
        name = "row" if isinstance(self._embedding.vocabulary, RowNumbers) else "tag"
        return self.getVectors().withColumnRenamed("word", name)

    @as_mllib_raises()
    def getWordModel(self) -> Word2VecModel:
        """Gets the words' vectors, which only a fit with `trainWords` or by cbow has.

        Returns
        -------
        Word2VecModel

        Examples
        --------
        >>> model.getWordModel().findSynonymsArray("paris", 5)
        """
        return Word2VecModel(self._embedding.words_of_documents())._with_trained_params()

    def __repr__(self) -> str:
        documents, size = self._embedding.vectors.shape
        return f"Doc2VecModel: uid={self.uid}, numDocuments={documents}, vectorSize={size}"

    @as_mllib_raises()
    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._averaging()
        (tokens, kind), served = self._token_column(dataset), self._served_words
        check_token_kind(self.getInputCol(), kind, served.model.vocabulary)
        check_values({"inferenceIter": (epochs := self.getInferenceIter())}, DOCUMENT_DECLARED)
        spark, metadata = dataset.sparkSession, vector_metadata(self._embedding.vectors.shape[1])

        def infer(rows: Column) -> Column:
            return inferred_column(spark, served, self._served.normalise(spark, rows), epochs)

        return add_column(dataset, tokens, infer, self.getOutputCol(), metadata=metadata)


@keyword_constructor("train_documents")
class Doc2Vec(Doc2VecParams, EmbeddingEstimator[Doc2VecModel]):
    """Learns a vector for each row of tokens, or for each tag, such as a user.

    `fit` returns a `Doc2VecModel`. With the architecture skipgram a document predicts its words
    (DBOW), and with cbow it joins the mean of each window (DM).

    Examples
    --------
    >>> model = Doc2Vec(inputCol="tokens", outputCol="vector", tagCol="user").fit(df)
    >>> model.getDocumentVectors()  # those that were trained
    >>> model.transform(new_rows)  # inferred
    """

    _settings, _model = DocumentSettings, Doc2VecModel

    setTagCol = setter(Doc2VecParams.tagCol)
    setTrainWords = setter(Doc2VecParams.trainWords)

    def _training_columns(self, dataset: DataFrame) -> list[Column]:
        columns = super()._training_columns(dataset)
        if not (name := self.getTagCol()):
            return columns
        tags, kind = find_column(dataset, name)
        if not isinstance(kind, StringType | IntegralType):
            raise InputError(
                f"the tagCol {name!r} is {kind.simpleString()}, but must hold strings or integers"
            )
        return [
            *columns,
            (tags.cast("bigint") if isinstance(kind, IntegralType) else tags).alias(TAG),
        ]
