import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import sparkw2v
from sparkw2v.errors import InputError
from sparkw2v.sklearn import Word2VecVectorizer
from tests.helpers import SMALL_ROWS, token_table

ROWS = SMALL_ROWS[:300]
LINES = [" ".join(row) for row in ROWS]
QUICK = {"vector_size": 8, "min_count": 1, "num_threads": 1, "seed": 1}
NOT_FOR_TOKENS = {
    "check_estimators_dtypes": "floats are not tokens",
    "check_transformer_general": "rows may be of any length",
    "check_transformer_data_not_an_array": "rows may be of any length",
}


def test_scikit_learns_own_checks_pass():
    results = check_estimator(
        Word2VecVectorizer(**QUICK), expected_failed_checks=NOT_FOR_TOKENS, on_skip=None
    )
    assert sum(result["status"] == "passed" for result in results) >= 30


def test_it_trains_as_train_does_and_unset_settings_leave_the_preset_alone():
    settings = {"preset": "sessions", "max_iter": 20, **QUICK}
    vectorizer = clone(Word2VecVectorizer(**settings)).fit(ROWS)
    np.testing.assert_array_equal(vectorizer.vectors_, sparkw2v.train(ROWS, **settings))
    assert vectorizer.n_iter_ == 20
    of_train = set(inspect.signature(sparkw2v.train).parameters) - {"data"}
    assert set(vectorizer.get_params()) == of_train | {"weighting"}


def test_a_row_is_the_mean_of_its_known_tokens():
    vectorizer = Word2VecVectorizer(**QUICK).fit(ROWS)
    v, found = vectorizer.vectors_, vectorizer.transform([[], ["w1", None, "?", "w2"], None, ["?"]])
    expected = np.zeros((4, 8), np.float32)
    expected[1] = (v["w1"] + v["w2"]) / 2
    np.testing.assert_allclose(found, expected, atol=1e-7, strict=True)
    assert vectorizer.transform([]).shape == (0, 8)


@pytest.mark.parametrize(
    "settings",
    [{"preset": "documents", "max_iter": 1}, {"min_n": 2, "max_n": 3}, {"phrases": True}],
    ids=lambda settings: next(iter(settings)),
)
def test_rows_are_averaged_as_the_spark_model_averages_them(spark, settings):
    text = [[*row, "new", "york"] * (1 + (at % 9 == 0)) for at, row in enumerate(ROWS[:30])] + ROWS
    vectorizer = Word2VecVectorizer(lowercase=True, **QUICK, **settings).fit(text)
    assert ("new_york" in vectorizer.vectors_.words) == ("phrases" in settings)
    rows = [["W1", "w150", "w1x", None], [], ["New", "York", "w2"]]
    model = sparkw2v.Word2VecModel.fromVectors(vectorizer.vectors_).setAverageOver("known")
    table = model.setInputCol("tokens").setOutputCol("mean").transform(token_table(spark, rows))
    expected = [row.mean.toArray() for row in table.collect()]
    np.testing.assert_allclose(vectorizer.transform(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (lambda: LINES, {}),
        (lambda: np.array(LINES), {}),
        (lambda: iter(ROWS), {}),
        (lambda: pd.Series(ROWS), {}),
        (lambda: pl.Series(LINES), {}),
        (lambda: pd.DataFrame({"text": LINES}), {}),
        (lambda: pd.DataFrame({"id": 1, "text": LINES}), {"input_col": "text"}),
    ],
)
def test_every_kind_of_rows_gives_the_same_matrix(rows, settings):
    found = Word2VecVectorizer(**QUICK, **settings).fit_transform(rows())
    np.testing.assert_array_equal(found, Word2VecVectorizer(**QUICK).fit_transform(ROWS))


def test_text_is_read_as_integers_in_transform_too():
    vectorizer = Word2VecVectorizer(integers=True, **QUICK).fit(["1 2 3"] * 9)
    np.testing.assert_array_equal(vectorizer.transform(["2"]), vectorizer.vectors_[[2]])


def test_a_search_tunes_it_in_a_pipeline():
    rows = SMALL_ROWS[:1500]
    topics = [np.bincount([int(word[-1]) for word in row]).argmax() for row in rows]
    pipeline = make_pipeline(Word2VecVectorizer(max_iter=3, **QUICK), LogisticRegression())
    search = GridSearchCV(pipeline, {"word2vecvectorizer__vector_size": np.array([1, 16])}, cv=2)
    search.fit(rows, topics)
    assert search.best_params_ == {"word2vecvectorizer__vector_size": 16}
    assert search.best_score_ > 0.9


def test_it_names_its_columns_in_a_column_transformer():
    frame = pd.DataFrame({"text": LINES, "price": 1.0}, index=range(5, 305))
    both = make_column_transformer((Word2VecVectorizer(**QUICK), "text"), remainder="passthrough")
    found = both.set_output(transform="pandas").fit_transform(frame)
    assert found.shape == (300, 9)
    assert found.columns[0].endswith("word2vecvectorizer0")
    assert found.index.equals(frame.index)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: Word2VecVectorizer(window=3), "use window_size"),
        (lambda: Word2VecVectorizer(data=ROWS), "give the rows to fit"),
        (lambda: Word2VecVectorizer(weighting="tfidf").fit(ROWS), "'uniform' or 'idf'"),
        (lambda: Word2VecVectorizer().fit("corpus.txt"), "a row for each sample"),
        (lambda: Word2VecVectorizer().fit(pd.DataFrame({"a": LINES, "b": 1})), "input_col"),
        (lambda: Word2VecVectorizer().fit(ROWS).transform([[1, 2]]), "words are strings"),
    ],
)
def test_a_mistake_is_explained(call, complaint):
    with pytest.raises(InputError, match=complaint):
        call()
