"""The Model, and how Spark saves and loads it."""

import json
import time
from typing import Any

from pyspark.ml import Model
from pyspark.ml.linalg import Vector
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from sparkw2v.errors import InputError
from sparkw2v.formats import model_folder
from sparkw2v.formats.folder import Location
from sparkw2v.formats.vectors import Vectors
from sparkw2v.ml.params import Word2VecParams
from sparkw2v.spark.folder import open_folder
from sparkw2v.spark.serving import ServedVectors
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import DECLARED


class Word2VecModel(Model, Word2VecParams, MLReadable["Word2VecModel"], MLWritable):
    """What `Word2Vec.fit` returns. `transform` gives each row the mean of its tokens' vectors."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self._embedding = embedding
        self._vectors = Vectors(embedding)
        self._served = ServedVectors(embedding.vocabulary, embedding.vectors)

    def getVectors(self) -> DataFrame:
        """A row for each word, with the columns `word` and `vector`."""
        return self._served.table(SparkSession.active())

    def findSynonymsArray(self, word: Any, num: int) -> list[tuple[Any, float]]:
        """The `num` words nearest by cosine to a word or a vector. It starts no Spark job."""
        return self._vectors.most_similar(word.toArray() if isinstance(word, Vector) else word, num)

    def findSynonyms(self, word: Any, num: int) -> DataFrame:
        """`findSynonymsArray` as a DataFrame, with the columns `word` and `similarity`."""
        schema = f"word {self._served.word_type}, similarity double"
        return SparkSession.active().createDataFrame(self.findSynonymsArray(word, num), schema)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader["Word2VecModel"]:
        return _Reader()

    def __repr__(self) -> str:
        words, size = self._embedding.vectors.shape
        return f"Word2VecModel: uid={self.uid}, numWords={words}, vectorSize={size}"

    def _transform(self, dataset: DataFrame) -> DataFrame:
        tokens = self._token_column(dataset)
        given = dataset.schema[self.getInputCol()].dataType.simpleString()
        if ("string" in given) != self._embedding.vocabulary.is_text:
            raise InputError(
                f"column {self.getInputCol()!r} is {given}, but the model's words are of type "
                f"{self._served.word_type}; cast the column"
            )
        size = {"ml_attr": {"num_attrs": self._embedding.vectors.shape[1]}}
        mean = self._served.mean(dataset.sparkSession, sql.col(tokens))
        return dataset.select("*", mean.alias(self.getOutputCol(), metadata=size))


class _Writer(MLWriter):
    def __init__(self, model: Word2VecModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: Location) -> None:
        """Unlike MLWriter's own, this removes nothing until the new model is whole."""
        model, folder = self._model, open_folder(self.sc, path)
        model_folder.check_destination(folder, self.shouldOverwrite, "use write().overwrite()")
        params = {param.name: value for param, value in model._paramMap.items()}
        model_folder.save(model._embedding, folder, {"uid": model.uid, "paramMap": params})
        # A Pipeline finds a stage's class here.
        metadata = {
            "class": f"{Word2VecModel.__module__}.{Word2VecModel.__name__}",
            "timestamp": round(time.time() * 1000),
            "sparkVersion": self.sc.version,
            "uid": model.uid,
            "paramMap": params,
            "defaultParamMap": {},
        }
        folder.remove("metadata")
        folder.write("metadata/part-00000", json.dumps(metadata).encode())


class _Reader(MLReader[Word2VecModel]):
    def load(self, path: Location) -> Word2VecModel:
        embedding, saved = model_folder.load(open_folder(self.sc, path))
        model = Word2VecModel(embedding)
        if saved:
            return model._resetUid(saved["uid"])._set(**saved["paramMap"])
        params = embedding.params.items()  # from the command line
        return model._set(**{name: v for name, v in params if v != DECLARED[name].default})
