"""`Vectors`: a whole model in this process, which loads, saves, exports and recommends."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from sparkw2v.base.naming import Style, naming
from sparkw2v.errors import InputError, MissingPartError
from sparkw2v.native.matrices import DOCUMENTS, Floats
from sparkw2v.storage.destinations import check_destination
from sparkw2v.storage.folder import ArrowFolder, Scratch
from sparkw2v.storage.location import PathLike, resolve
from sparkw2v.storage.parts import BlockMatrix
from sparkw2v.vectors.keyed import KeyedVectors, Word
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange import mapped
from sparkw2v.word2vec.exchange.reading import open_model
from sparkw2v.word2vec.exchange.writing import OUR_FORMAT, export
from sparkw2v.word2vec.features import Features
from sparkw2v.word2vec.fit_inputs import embedding_to_align_to
from sparkw2v.word2vec.model import Embedding, TrainingSummary, align, check_embedding
from sparkw2v.word2vec.recommending.recommender import Overrides
from sparkw2v.word2vec.recommending.score import LearntScore
from sparkw2v.word2vec.search.queries import Neighbours, as_word_list
from sparkw2v.word2vec.stored_model import StoredModel
from sparkw2v.word2vec.subwords import Subwords

_GOING_ON = "sparkw2v.train(data, initial_model=vectors)"
_IN_PLACE_OF_GENSIMS = {
    "build_vocab": _GOING_ON,
    "distances": "1 - most_similar(word, topn=None)",
    "dv": "the vectors themselves, whose keys are the documents' tags",
    "evaluate_word_analogies": "the command `sparkw2v evaluate`",
    "evaluate_word_pairs": "the command `sparkw2v evaluate`",
    "get_vecattr": "counts[key_to_index[word]]",
    "has_index_for": "`word in vectors`",
    "index2word": "index_to_key",
    "infer_vector": "infer(tokens)",
    "save_word2vec_format": 'export(path, "word2vec-text") or "word2vec-binary"',
    "similar_by_key": "similar_by_word",
    "train": _GOING_ON,
    "vocab": "key_to_index",
}


class Vectors(KeyedVectors):
    """Word vectors in this process, as `train` and `Vectors.load` return them.

    `pickle`, `deepcopy` and Spark's `broadcast` copy the vectors, a mapped file's too, but not what
    `load` left in a folder.

    Examples
    --------
    >>> vectors = Vectors.load("model")
    >>> vectors["paris"].shape
    (100,)
    >>> vectors.most_similar("paris", 2)
    [('vienna', 0.78), ('lyon', 0.77)]
    """

    def __new__(cls, embedding: Embedding, scales: Floats | None = None) -> Self:
        """Makes `DocumentVectors` of a Doc2Vec model, as `pathlib.Path` picks its subclass."""
        from sparkw2v.vectors.documents import DocumentVectors  # which extends this class

        check_embedding(embedding, cls)
        return cast(Self, object.__new__(DocumentVectors if embedding.is_doc2vec else cls))

    def __init__(self, embedding: Embedding, scales: Floats | None = None) -> None:
        super().__init__(embedding, scales)
        self._source: str | None = None
        """The folder that they were loaded from, as `Location.plain` spells it."""
        self._is_cut = False

    @classmethod
    @naming(Style.KEYWORDS)
    def load(
        cls,
        path: PathLike,
        format: str | None = None,
        limit: int | None = None,
        outputs: bool | None = None,
        skip_undecodable: bool = False,
    ) -> Self:
        """Opens a model folder, ours or MLlib's, or a file of vectors.

        Parameters
        ----------
        path : str or os.PathLike
            A local path, or a URI that pyarrow knows.
        format : str, optional
            A file needs one: "word2vec-text", "word2vec-binary", "glove", "fasttext" or "mapped".
        limit : int, optional
            Keep only so many first words, with all that they have but the tree. The rest of a file
            is not checked, and such vectors cannot be saved over their own folder.
        outputs : bool, optional
            Whether to read the output weights, or leave them in the folder. By default they are
            read, unless the model would take half of this machine's memory.
        skip_undecodable : bool
            Leave out a file's words that are not UTF-8.

        Returns
        -------
        Vectors
            They are `DocumentVectors` if the folder holds a Doc2Vec model.

        Examples
        --------
        >>> vectors = Vectors.load("model")
        >>> glove = Vectors.load("glove.6B.100d.txt", "glove", limit=50_000)
        """
        if format != mapped.FORMAT:
            dropped = outputs is False and format is not None  # a file is never read again
            vectors = cls(open_model(path, format, limit, dropped, skip_undecodable, outputs))
            if format is None:
                vectors._source, vectors._is_cut = resolve(path).plain, limit is not None
            return vectors
        if limit is not None:
            raise InputError("a mapped file is not read into memory, so it takes no limit")
        return cls(*mapped.load(path))

    @naming(Style.KEYWORDS)
    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes the whole model folder, from which training can go on.

        A model that could not be loaded again, such as one with a NaN, is refused unwritten.

        Parameters
        ----------
        path : str or os.PathLike
        overwrite : bool
            Replace a model that is there.

        Examples
        --------
        >>> vectors.save("model", overwrite=True)
        """
        check_destination(folder := ArrowFolder(path), overwrite)
        estimator = None
        if folder.location.plain == self._source and folder.exists(model_folder.MANIFEST):
            stored = StoredModel(folder)
            if self._is_cut and stored.rows.get(DOCUMENTS, stored.words) > len(self):
                raise InputError(
                    f"only the first {len(self):,} vectors of {folder.path} were loaded, and "
                    "saving there would lose the others; save to another folder"
                )
            estimator = stored.estimator  # the folder may be a stage of a Pipeline
        model_folder.save(self._embedding, folder, estimator, overwrite=overwrite)

    @naming(Style.KEYWORDS)
    def report(
        self, path: PathLike, overwrite: bool = False, labels: PathLike | None = None
    ) -> None:
        """Writes one HTML file that shows how the model trained and what it learnt.

        Parameters
        ----------
        path : str or os.PathLike
        overwrite : bool
            Replace a file that is there.
        labels : str or os.PathLike, optional
            A CSV, TSV or Parquet file of tokens, and the names to show for them.

        Examples
        --------
        >>> vectors.report("model.html", labels="products.csv")
        """
        from sparkw2v.reports.file import ReportFile  # queries start without the readers of tables

        title = self._source or Path(resolve(path).text).stem
        ReportFile(path, overwrite, labels).write(self._embedding, title)

    @property
    def summary(self) -> TrainingSummary:
        """The history of the fit. It is saved with the model."""
        return TrainingSummary.of(self._embedding.training)

    @naming(Style.KEYWORDS)
    def export(
        self,
        path: PathLike,
        format: str,
        overwrite: bool = False,
        replace_spaces: str | None = None,
    ) -> None:
        """Writes the vectors for other programs to read.

        Parameters
        ----------
        path : str or os.PathLike
        format : str
            "word2vec-text", "word2vec-binary", "fasttext", "mllib", "parquet", "mapped",
            "projector" or "sparkw2v".
        overwrite : bool
            Replace what is there.
        replace_spaces : str, optional
            What takes the place of white space in a word, where the format cannot hold it.

        Examples
        --------
        >>> vectors.export("vectors.bin", "word2vec-binary")
        """
        if format == OUR_FORMAT:
            self.save(path, overwrite)
        else:
            export(self._embedding, path, format, overwrite, replace_spaces, ArrowFolder)

    def recommend(
        self,
        history: Iterable[Word],
        count: int = 10,
        among: Iterable[Word] | None = None,
        exclude: Iterable[Word] | None = None,
        *,
        repeats: bool | None = None,
        decay: float | None = None,
        boost: Mapping[Any, float] | None = None,
    ) -> Neighbours:
        """Finds the items that are likeliest to follow a history.

        Parameters
        ----------
        history : iterable of items
            From old to new. Unknown items are skipped. With no known item, the most popular are
            offered.
        count : int
            How many items to return.
        among : iterable of items, optional
            The only items that may be offered.
        exclude : iterable of items, optional
            Items that must not be offered.
        repeats : bool, optional
            Whether the history's own items may be offered, the last one too. By default they are,
            as far as the fit's sessions came back to theirs.
        decay : float, optional
            Each older item's weight against the next, from 0 for the last item alone to 1 for a
            customer's whole history. By default the fit's own.
        boost : mapping of item to float, optional
            What to add to some items' scores, whose scale the results show. Start with about 1.

        Returns
        -------
        list of (item, float)
            The items with their scores, best first.

        Examples
        --------
        >>> vectors.recommend(["kettle", "teapot"], 2)
        [('strainer', 4.1), ('mug', 3.7)]
        """
        queries = self._searches()
        overrides = Overrides(repeats, decay, queries.boost_of(boost))
        return queries.recommendations(history, count, among, exclude, overrides)

    def from_features(self, features: Iterable[str]) -> Floats:
        """Makes a vector for an item that the fit never saw, from its features.

        Parameters
        ----------
        features : iterable of str
            Each is spelt `column:value`. Those that no trained item had are skipped.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> vectors.most_similar(vectors.from_features(["brand:acme", "colour:red"]), 5)
        """
        if self._embedding.features is None:
            raise InputError("the model has no features; train it with a table of them")
        return self._embedding.features.vector_of(as_word_list(features, "features"))

    def infer(self, tokens: Iterable[Word], epochs: int | None = None) -> Floats:
        """Infers a new document's vector, always the same one. Only `DocumentVectors` can.

        Parameters
        ----------
        tokens : iterable of words
        epochs : int, optional
            By default the fit's `inference_iter`.

        Returns
        -------
        numpy.ndarray
            The vector, or zeros if no word is known.

        Examples
        --------
        >>> users.infer(["green", "tea"]).shape
        (100,)
        """
        vector: Floats = self.infer_each([as_word_list(tokens, "document")], epochs)[0]
        return vector

    def infer_each(self, documents: Iterable[Any], epochs: int | None = None) -> Floats:
        """Does `infer` for many documents, on every core.

        Parameters
        ----------
        documents : iterable of token lists, or a column of pandas, polars or Arrow
        epochs : int, optional
            As in `infer`.

        Returns
        -------
        numpy.ndarray
            A row for each document.

        Examples
        --------
        >>> features = users.infer_each(frame["tokens"])
        """
        raise InputError("only a whole Doc2Vec model can infer documents")

    @cached_property
    def word_vectors(self) -> Vectors:
        """The true words of `DocumentVectors`. Untrained ones can only be listed and counted."""
        raise MissingPartError("only a whole Doc2Vec model has word vectors beside its own")

    @property
    def wv(self) -> Vectors:
        """The words' vectors, under gensim's name."""
        return self

    def aligned_to(self, earlier: Vectors) -> Self:
        """Rotates the vectors, so that they can be compared with those of another fit.

        Parameters
        ----------
        earlier : Vectors
            A model of the same size, which shares at least as many words as it has dimensions.

        Returns
        -------
        Vectors
            A rotated copy.

        Examples
        --------
        >>> today = sparkw2v.train(rows).aligned_to(Vectors.load("yesterday"))
        """
        return type(self)(align(self._with_output_weights(), embedding_to_align_to(earlier)))

    def _private_copy(self) -> Embedding:
        """Returns the model with matrices of its own, which no write to these can reach."""
        model = self._with_output_weights()
        return deepcopy(model) if self._inputs.is_writable and not model.scratch else model

    def _with_output_weights(self) -> Embedding:
        """Returns the model for another to use, with any output weights that `load` left behind."""
        return self._embedding if self._embedding.in_storage else _in_memory(self._embedding)

    def __reduce__(self) -> tuple[type, tuple[Embedding], dict[str, Any]]:
        if self._embedding.scratch:  # its folder would not outlast this process
            return type(self), (_in_memory(self._embedding),), {}
        # A shallow copy shares the matrices, and so must learn of the same writes.
        kept = ("_source", "_is_cut", "_inputs", "_outputs", "word_vectors")
        return type(self), (self._embedding,), {n: vars(self)[n] for n in kept if n in vars(self)}

    def __repr__(self) -> str:
        return f"Vectors({len(self):,} words, {self.vector_size} dimensions)"

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name):
            if name in _IN_PLACE_OF_GENSIMS:
                advice = _IN_PLACE_OF_GENSIMS[name]
                raise AttributeError(f"Vectors has no attribute {name!r}; use {advice}")
            return super().__getattribute__(name)


def _in_memory(part: Any) -> Any:
    """Returns a model, or a part of one, with every matrix read in."""
    if isinstance(part, BlockMatrix):
        return part[:]
    if isinstance(part, Embedding | Subwords | Features | LearntScore):
        return replace(part, **{f.name: _in_memory(getattr(part, f.name)) for f in fields(part)})
    return None if isinstance(part, Scratch) else part
