"""`Word2VecVectorizer`, a step of scikit-learn's pipelines. It needs scikit-learn 1.6 or later."""

import inspect
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sparkw2v.corpus.readers.columns import is_column, is_null
from sparkw2v.errors import InputError
from sparkw2v.local.data import token_batches
from sparkw2v.local.embeddings import train
from sparkw2v.native.matrices import Floats
from sparkw2v.word2vec.means import Averager, preset_weighting

_SETTINGS = [name for name in inspect.signature(train).parameters if name != "data"]
_PARAMETERS = [*_SETTINGS, "weighting"]


class Word2VecVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Trains word vectors with no Spark, and turns each row of tokens into their mean.

    Unknown tokens are skipped, unless the model has subwords. A row with no known token gives
    zeros.

    Parameters
    ----------
    weighting : {"uniform", "idf"}, optional
        Whether a row's tokens count alike, or the rarer ones more. By default the preset says.
    **settings
        The keywords of `sparkw2v.train`. Each is None until it is set, which leaves it to the
        preset or to its default.

    Attributes
    ----------
    vectors_ : Vectors
        The trained model.
    n_iter_ : int
        The fit's `max_iter`, as the preset or the default resolved it.

    Examples
    --------
    >>> pipeline = make_pipeline(Word2VecVectorizer(preset="documents"), LogisticRegression())
    >>> pipeline.fit(sentences, labels).predict([["green", "tea"]])
    """

    def __init__(self, *, weighting: str | None = None, **settings: Any) -> None:
        if "data" in settings:
            raise InputError("data is no setting; give the rows to fit")
        if unknown := {name: settings[name] for name in settings.keys() - _SETTINGS}:
            train(**unknown)  # which refuses them, and says what may have been meant
        self.weighting = weighting
        for name in _SETTINGS:
            setattr(self, name, settings.get(name))

    # scikit-learn finds an estimator's parameters in this signature.
    vars(__init__)["__signature__"] = inspect.Signature(
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
                for name in _PARAMETERS
            ),
        ]
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains the vectors.

        Parameters
        ----------
        X : iterable of rows, or a column or table of pandas, polars or Arrow
            A row is a list of tokens, or a string that is split at white space. A table of several
            columns needs `input_col`.
        y
            Ignored.

        Returns
        -------
        Word2VecVectorizer

        Examples
        --------
        >>> vectorizer.fit(sentences).vectors_.most_similar("paris", 2)
        """
        if self.weighting not in (None, "uniform", "idf"):
            raise InputError(f"weighting must be 'uniform' or 'idf', not {self.weighting!r}")
        settings = {name: getattr(self, name) for name in _SETTINGS}
        self.vectors_ = train(self._as_data(X), **settings)
        self.n_iter_ = self.vectors_._embedding.trained_params["maxIter"]
        self._n_features_out = self.vectors_.vector_size
        return self

    def transform(self, X: Any) -> Floats:
        """Averages the vectors of each row's tokens, which are folded and joined as in `fit`.

        Parameters
        ----------
        X
            As in `fit`.

        Returns
        -------
        numpy.ndarray
            A float32 row for each row of `X`.

        Examples
        --------
        >>> vectorizer.transform([["green", "tea"]]).shape
        (1, 100)
        """
        check_is_fitted(self)
        model = self.vectors_._embedding
        by_idf = (self.weighting or preset_weighting(model)) == "idf"
        averager = Averager(model, known_only=True, by_idf=by_idf)
        column = None if self.input_col is None else str(self.input_col)
        batches = token_batches(self._as_data(X), {"inputCol": column, "integers": self.integers})
        means = map(averager.average, batches)
        return np.concatenate([np.empty((0, self._n_features_out), np.float32), *means])

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Does `fit` and then `transform`. A generator's rows are kept for the second pass.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> features = vectorizer.fit_transform(sentences)
        """
        rows = self._as_data(X)
        return self.fit(rows).transform(rows)

    def _as_data(self, X: Any) -> Any:
        """Returns rows that can be read again, and in which a string is text and never a path."""
        if isinstance(X, str | os.PathLike):
            raise InputError("X must hold a row for each sample; to train on files, use train")
        if hasattr(X, "columns") and hasattr(X, "__len__"):
            if self.input_col is None and len(X.columns) > 1:
                raise InputError("X has several columns; name that of the tokens with input_col")
            return X
        if hasattr(X, "tocsr"):
            raise InputError("X is a sparse matrix; give a list of tokens for each sample")
        if hasattr(X, "__array__") and not is_column(X):
            X = np.asarray(X)
        rows = list(X) if isinstance(X, Iterator) else X
        if not isinstance(rows, list | tuple | np.ndarray):
            return rows
        is_text = isinstance(next((row for row in rows if not is_null(row)), None), str)
        return pd.Series(rows, dtype=object) if is_text else rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.no_validation = True  # that of numbers, which tokens are not
        tags.transformer_tags.preserves_dtype = []
        return tags
