"""The word2vec Model of pyspark.ml."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml import Model
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.util import MLWriter
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from sparkw2v.errors import InputError
from sparkw2v.ml.columns import (
    check_new_column,
    check_spark_frame,
    check_token_kind,
    find_column,
    vector_metadata,
    word_lists,
)
from sparkw2v.ml.lineage import ModelOutput
from sparkw2v.ml.params import as_mllib_raises
from sparkw2v.ml.persistence import write_metadata
from sparkw2v.ml.stage_backup import BackedUp, guard_containers
from sparkw2v.ml.word2vec_params import Word, Word2VecParams
from sparkw2v.native.queries import Ids
from sparkw2v.spark.platform.compat import collect_arrow
from sparkw2v.spark.platform.containers import driver_room
from sparkw2v.spark.platform.folders import open_folder, open_parent_folder
from sparkw2v.spark.platform.sharing import for_readers
from sparkw2v.spark.platform.tasks import add_column, quote_column
from sparkw2v.spark.serving.means import join_means, mean_column
from sparkw2v.spark.serving.neighbours import NeighbourFinder, recommendations
from sparkw2v.spark.serving.served import ServedModel, embedding_from
from sparkw2v.spark.serving.stored import search_of, writer_in_tasks
from sparkw2v.storage.folder import Folder
from sparkw2v.storage.location import PathLike
from sparkw2v.vectors import Vectors
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange.mllib import saved_class
from sparkw2v.word2vec.exchange.writing import export
from sparkw2v.word2vec.fit_inputs import embedding_to_align_to, load_either
from sparkw2v.word2vec.model import Embedding, TrainingSummary, align, check_embedding
from sparkw2v.word2vec.recommending.recommender import Boost, Overrides
from sparkw2v.word2vec.search.filters import Filter
from sparkw2v.word2vec.search.lookup import Term, normalise_column, spelling_of_keys
from sparkw2v.word2vec.search.queries import (
    Neighbours,
    Queries,
    as_word_list,
    scored_matrix,
)

_MOST_OUTPUTS = 64
"""The outputs of `transform` that a model remembers. A streaming job may call it for ever."""

Query = Word | Vector | Sequence[float] | NDArray[Any]
Candidates = DataFrame | Iterable[Word]


class Word2VecModel(Word2VecParams, Model, BackedUp):
    """Word vectors, as `Word2Vec.fit`, `load` and `fromVectors` return them.

    `transform` adds the mean of each row's vectors, as `averageOver` and `weighting` say. An empty
    row gives zeros, and a null row gives null. The Params are those of `Word2Vec`.

    Examples
    --------
    >>> model = Word2VecModel.load("model").setInputCol("tokens").setOutputCol("vector")
    >>> model.transform(df).select("vector").show()
    >>> model.findSynonymsArray("paris", 2)
    [('vienna', 0.78), ('lyon', 0.77)]
    """

    _of_documents = False

    def __init__(self, embedding: Embedding) -> None:
        check_embedding(embedding, type(self))
        super().__init__()
        self._embedding, self._served = embedding, ServedModel(embedding)
        self._queries = Queries(embedding, search_of)
        self._outputs = deque[ModelOutput](maxlen=_MOST_OUTPUTS)
        if embedding.in_storage:
            guard_containers()
        self._setDefault(vectorSize=embedding.vectors.shape[1])

    @classmethod
    @as_mllib_raises()
    def fromVectors(
        cls, vectors: DataFrame | Vectors, wordCol: str = "word", vectorCol: str = "vector"
    ) -> Self:
        """Builds a model of vectors that were trained elsewhere.

        Parameters
        ----------
        vectors : DataFrame or Vectors
            A row for each word, or a model in this process, which is copied.
        wordCol, vectorCol : str
            A DataFrame's columns: strings or integers, and vectors or arrays of numbers.

        Returns
        -------
        Word2VecModel
            It needs `setInputCol` before `transform`.

        Examples
        --------
        >>> model = Word2VecModel.fromVectors(spark.read.parquet("items"), wordCol="item")
        """
        if cls._of_documents != (isinstance(vectors, Vectors) and vectors._embedding.is_doc2vec):
            raise InputError(
                "Doc2VecModel takes the Vectors of a Doc2Vec model, and no other class does"
            )
        if isinstance(vectors, Vectors):
            return cls(vectors._private_copy())._with_trained_params()
        check_spark_frame(vectors)
        return cls(embedding_from(vectors, wordCol, vectorCol))

    def getVectors(self) -> DataFrame:
        """Lists the words' vectors.

        Returns
        -------
        DataFrame
            A row for each word, with the columns `word` and `vector`.

        Examples
        --------
        >>> model.getVectors().write.parquet("vectors")
        """
        return self._served.vector_table(SparkSession.active(), self._embedding.vectors)

    def getOutputVectors(self) -> DataFrame:
        """Lists the output vectors, which a fit with `negative` above 0 has.

        Returns
        -------
        DataFrame
            A row for each word, with the columns `word` and `vector`.

        Examples
        --------
        >>> model.getOutputVectors().show(5)
        """
        outputs = scored_matrix(self._embedding, "output")
        return self._served.vector_table(SparkSession.active(), outputs)

    def getCounts(self) -> DataFrame:
        """Lists how often each word was in the corpus.

        Returns
        -------
        DataFrame
            A row for each word, with the columns `word` and `count`.

        Examples
        --------
        >>> model.getCounts().where("count > 1000").show()
        """
        if self._embedding.vocabulary.counts is None:
            raise InputError("the model has no counts, as its vectors were imported")
        return self._served.count_table(SparkSession.active())

    @as_mllib_raises()
    def findSynonymsArray(
        self, word: Query, num: int, candidates: Iterable[Word] | None = None, score: str = "cosine"
    ) -> Neighbours:
        """Finds the words nearest to a word or a vector. It runs on the driver, and starts no job.

        Parameters
        ----------
        word : str, int or vector
            A word, which is left out of the results, or a vector.
        num : int
            How many words to return.
        candidates : iterable of words, optional
            The only words that may be returned.
        score : {"cosine", "output"}
            The cosine, or how likely a word is beside the query, by its output vector.

        Returns
        -------
        list of (word, float)
            The words with their scores, best first.

        Examples
        --------
        >>> model.findSynonymsArray("paris", 2)
        [('vienna', 0.78), ('lyon', 0.77)]
        """
        query = word.toArray() if isinstance(word, Vector) else word
        return self._queries.neighbours_of_mean([Term(query, 1)], num, candidates, score)

    def findSynonyms(
        self, word: Query, num: int, candidates: Iterable[Word] | None = None, score: str = "cosine"
    ) -> DataFrame:
        """Finds the words nearest to a word or a vector, as a DataFrame.

        Parameters
        ----------
        word, num, candidates, score
            As in `findSynonymsArray`.

        Returns
        -------
        DataFrame
            The columns `word` and `similarity`, best first.

        Examples
        --------
        >>> model.findSynonyms("paris", 5).show()
        """
        found = self.findSynonymsArray(word, num, candidates, score)
        schema = f"word {self._served.word_type}, similarity double not null"
        return SparkSession.active().createDataFrame(found, schema)

    @as_mllib_raises()
    def findAnalogiesArray(self, a: Word, b: Word, c: Word, num: int) -> Neighbours:
        """Answers "`a` is to `b` as `c` is to what?".

        Parameters
        ----------
        a, b, c : str or int
            Words, which are left out of the results.
        num : int
            How many answers to return.

        Returns
        -------
        list of (word, float)
            The answers with their cosines, best first.

        Examples
        --------
        >>> model.findAnalogiesArray("man", "king", "woman", 1)
        [('queen', 0.71)]
        """
        return self._queries.analogy(a, b, c, num)

    @as_mllib_raises()
    def findNeighbours(
        self,
        queries: DataFrame | None = None,
        num: int = 10,
        queryCol: str | None = None,
        candidates: Candidates | None = None,
        score: str = "cosine",
        approximate: bool = False,
    ) -> DataFrame:
        """Finds the nearest words to each of many queries, on the executors.

        Parameters
        ----------
        queries : DataFrame, optional
            Without it, every word of the vocabulary is a query.
        num : int
            How many neighbours each query gets.
        queryCol : str, optional
            The column of words or vectors. It may be left out if it is the only one.
        candidates : DataFrame or iterable of words, optional
            The only words that may be returned. A DataFrame has them in its first column.
        score : {"cosine", "output"}
            As in `findSynonymsArray`.
        approximate : bool
            Allow a search that misses some neighbours. None is sooner than the exact one, so this
            only adds a `recall` of 1 to the column's metadata.

        Returns
        -------
        DataFrame
            The queries, and `neighbours`: an array of `word` and `similarity`, best first. It is
            null for a null, for a word with no vector, and for zeros.

        Examples
        --------
        >>> model.findNeighbours(baskets, 5, queryCol="sku").show()
        """
        if queries is not None:
            check_spark_frame(queries)
        spark = SparkSession.active() if queries is None else queries.sparkSession
        among = self._filter(candidates)
        finder = NeighbourFinder.of(spark, self._served, num, among, score)
        metadata = {"recall": 1.0} if approximate else {}
        if queries is None:
            return finder.of_vocabulary(spark, metadata)
        if queryCol is None and len(queries.columns) != 1:
            raise InputError(f"set queryCol to one of {queries.columns}")
        column, kind = find_column(queries, queryCol or queries.columns[0])
        check_new_column(queries, "neighbours", "rename it")
        find = partial(finder.of_column, kind=kind)
        return add_column(queries, column, find, "neighbours", metadata=metadata)

    @as_mllib_raises()
    def recommend(
        self,
        dataset: DataFrame,
        num: int = 10,
        historyCol: str | None = None,
        candidates: Candidates | None = None,
        excludeCol: str | None = None,
        *,
        repeats: bool | None = None,
        decay: float | None = None,
        boost: DataFrame | Mapping[Any, float] | None = None,
    ) -> DataFrame:
        """Finds the likeliest items to follow each row's history, on the executors.

        Parameters
        ----------
        dataset : DataFrame
        num : int
            How many items each row gets.
        historyCol : str, optional
            The column of arrays of items, oldest first. By default it is `inputCol`.
        candidates : DataFrame or iterable of items, optional
            The only items that may be offered. A DataFrame has them in its first column.
        excludeCol : str, optional
            A column of arrays of items that their row must not get.
        repeats, decay
            As in `Vectors.recommend`. With False and 1, a customer's whole history gives items
            that they do not have.
        boost : DataFrame or mapping of item to float, optional
            What to add to some items' scores. A DataFrame has both in its first two columns.

        Returns
        -------
        DataFrame
            The dataset, and `recommendations`: an array of `word` and `similarity`, best first.
            A history that is null, or has no known item, gets the most popular.

        Examples
        --------
        >>> model.recommend(sessions, 10, historyCol="items").show()
        """
        check_spark_frame(dataset)
        if not (historyCol or self.isDefined("inputCol")):
            raise InputError(f"set historyCol to one of {dataset.columns}")
        names = [historyCol or self.getInputCol(), *([excludeCol] if excludeCol else [])]
        lists = [word_lists(dataset, name, self._embedding.vocabulary) for name in names]
        check_new_column(dataset, "recommendations", "rename it")
        if (among := self._filter(candidates)) and not len(among.rows):
            raise InputError("there are no candidates, so nobody would be offered anything")
        asked = num, among, Overrides(repeats, decay, self._boost(boost))

        def best_after(history: Column) -> Column:
            return recommendations(dataset.sparkSession, self._served, *asked, history, *lists[1:])

        empty = sql.array().cast(find_column(dataset, names[0])[1].simpleString())
        return add_column(dataset, sql.coalesce(lists[0], empty), best_after, "recommendations")

    @as_mllib_raises()
    def alignedTo(self, earlier: Word2VecModel | Vectors) -> Self:
        """Rotates the vectors, so that they can be compared with those of another fit.

        Parameters
        ----------
        earlier : Word2VecModel or Vectors
            A model of the same `vectorSize`, which shares at least that many words.

        Returns
        -------
        Word2VecModel
            A rotated copy, with this model's Params.

        Examples
        --------
        >>> today = word2vec.fit(df).alignedTo(Word2VecModel.load("yesterday"))
        """
        model = type(self)(align(self._embedding, embedding_to_align_to(earlier)))
        return self._copyValues(model._resetUid(self.uid))

    @as_mllib_raises()
    def fromFeatures(self, features: Iterable[str]) -> DenseVector:
        """Makes a vector for an item that the fit never saw, from its features.

        Parameters
        ----------
        features : iterable of str
            As `Vectors.from_features` takes them.

        Returns
        -------
        pyspark.ml.linalg.DenseVector

        Examples
        --------
        >>> model.findSynonymsArray(model.fromFeatures(["brand:acme", "colour:red"]), 5)
        """
        return DenseVector(Vectors(self._embedding).from_features(features))

    @property
    def hasSummary(self) -> bool:
        """Whether there is a `summary`, which imported vectors lack."""
        return bool(self._embedding.training)

    @property
    def summary(self) -> TrainingSummary:
        """The history of the fit. It is saved with the model."""
        return TrainingSummary.of(self._embedding.training)

    def export(
        self, path: PathLike, format: str, overwrite: bool = False, replaceSpaces: str | None = None
    ) -> None:
        """Writes the vectors for other programs to read.

        Parameters
        ----------
        path : str or os.PathLike
            Any path that Spark reaches. For a format of one file, a plain path is local.
        format : str
            "word2vec-text", "word2vec-binary", "fasttext", "mllib", "parquet", "mapped",
            "projector" or "sparkw2v".
        overwrite : bool
            Replace what is there.
        replaceSpaces : str, optional
            What takes the place of white space in a word, where the format cannot hold it.

        Examples
        --------
        >>> model.export("vectors.bin", "word2vec-binary")
        """
        spark = SparkSession.active()
        by_spark = partial(open_folder, spark), self._saved_params(), writer_in_tasks(spark)
        parent = partial(open_parent_folder, spark)
        export(self._embedding, path, format, overwrite, replaceSpaces, *by_spark, parent)

    def _with_output_weights(self) -> Embedding:
        return self._embedding

    def __repr__(self) -> str:
        words, size = self._embedding.vectors.shape
        return f"Word2VecModel: uid={self.uid}, numWords={words}, vectorSize={size}"

    def _repr_html_(self) -> str:
        from sparkw2v.reports.summary import notebook_html  # executors lack jinja2

        return notebook_html(self._embedding)

    @as_mllib_raises()
    def _transform(self, dataset: DataFrame) -> DataFrame:
        (tokens, kind), output = self._token_column(dataset), self.getOutputCol()
        check_token_kind(self.getInputCol(), kind, self._embedding.vocabulary)
        known_only, by_idf = self._averaging()
        metadata = vector_metadata(self._embedding.vectors.shape[1])
        if not self._served.looks_up_rows(dataset.sparkSession):
            joined, mean = join_means(dataset, self._served, tokens, known_only, by_idf)
            mean = sql.when(tokens.isNotNull(), mean).alias(output, metadata=metadata)
            result = joined.select(*map(quote_column, dataset.columns), mean)
        else:
            mean_of = partial(mean_column, dataset.sparkSession, self._served, known_only, by_idf)
            result = add_column(dataset, tokens, mean_of, output, metadata=metadata)
        self._outputs.append(ModelOutput(self._served, self.getInputCol(), output, result))
        return result

    def _filter(self, candidates: Candidates | None) -> Filter | None:
        if candidates is None:
            return None
        if not isinstance(candidates, DataFrame):
            return Filter.of(self._queries.rows_of(as_word_list(candidates, "candidates")))
        listed = collect_arrow(candidates.select(quote_column(candidates.columns[0])).distinct())
        return Filter.of(self._rows_in(listed, "candidates'"))

    def _boost(self, boost: DataFrame | Mapping[Any, float] | None) -> Boost | None:
        if not isinstance(boost, DataFrame):
            return self._queries.boost_of(boost)
        if len(boost.columns) < 2:
            raise InputError("a table of boosts needs two columns: the items, and what to add")
        items, amounts = (sql.col(quote_column(name)) for name in boost.columns[:2])
        listed = collect_arrow(boost.select(items, amounts.cast("double")))
        return Boost.of(self._rows_in(listed, "boosts'"), listed.column(1).to_numpy())

    def _rows_in(self, table: pa.Table, whose: str) -> Ids:
        """Looks up the words in a table's first column."""
        words, vocabulary = table.column(0).combine_chunks(), self._embedding.vocabulary
        vocabulary.check_kind(words, f"the {whose} first column, {table.column_names[0]!r},")
        return normalise_column(spelling_of_keys(self._embedding), vocabulary, words)[1]

    def _with_trained_params(self) -> Self:
        """Takes on the settings that it was trained with."""
        params = self._embedding.params
        for name in sorted(params, key=lambda name: name != "preset"):  # it moves the defaults
            value = params[name]
            now = self.getOrDefault(name) if self.hasParam(name) else value
            if (now is not None) if value is None else now != value:  # `now` may be a table
                self._set(**{name: value})
        return self

    def _save(self, writer: MLWriter, folder: Folder, metadata: bytes) -> None:
        embedding, in_tasks = self._backup or self._embedding, writer_in_tasks(writer.sparkSession)
        model_folder.save(embedding, folder, self._saved_params(), in_tasks, writer.shouldOverwrite)
        write_metadata(folder, metadata)

    @classmethod
    def _load(cls, spark: SparkSession, folder: Folder) -> Self:
        estimator = cls.__name__.removesuffix("Model")
        if not folder.exists(model_folder.MANIFEST) and (saved_class(folder) or "").endswith(
            f".{estimator}"
        ):
            raise InputError(
                f"{folder.path} holds an estimator and no vectors; use {estimator}.load"
            )
        for_tasks = partial(for_readers, spark, folder, model_folder.MANIFEST)
        embedding, saved = load_either(folder, for_tasks, driver_room(spark))
        if embedding.is_doc2vec != cls._of_documents:
            held = "Doc2VecModel" if embedding.is_doc2vec else "Word2VecModel"
            raise InputError(f"{folder.path} holds a {held}; use {held}.load")
        model = cls(embedding)  # the command line and plain Python save no Params
        return model._restore_params(saved, folder) if saved else model._with_trained_params()
