"""Coherence is gensim's, and every score is the same with and without Spark."""

import json
import math
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel

from sparkw2v import PitmanYorTopics, PitmanYorTopicsModel, TopicModel, train_topics
from sparkw2v.corpus.chunks import EncodedChunk
from sparkw2v.errors import InputError, Sparkw2vError
from sparkw2v.topics import scores
from sparkw2v.topics.stop_words import ENGLISH_STOP_WORDS
from tests.helpers import token_table
from tests.topics.helpers import HELD_OUT, ROWS, K, encoded, fit_topics

# Of every length, with unknown words, and with words that repeat within a window.
RAGGED = [[*row[: n % 7], f"rare{n}", *row[7 : n % 45]] for n, row in enumerate(ROWS)] + [[]]


@pytest.fixture(scope="module")
def model():
    return fit_topics(maxIter=30)


@pytest.fixture(scope="module")
def topics(model):
    return TopicModel(model)


@pytest.fixture
def stage(spark, model):
    return PitmanYorTopicsModel(model).setInputCol("tokens")


@pytest.mark.parametrize(("count", "window"), [(10, 10), (2, 2), (20, 3), (5, 25), (10, None)])
def test_coherence_is_gensims(topics, count, window):
    theirs = CoherenceModel(
        topics=[[word for word, _ in best] for best in topics.describe(count)],
        texts=RAGGED,
        dictionary=Dictionary(RAGGED),
        coherence="c_npmi",
        window_size=window or 1000,
        processes=1,
    )
    ours = topics.coherence(iter(RAGGED), count, window)
    np.testing.assert_allclose(ours, theirs.get_coherence_per_topic(), atol=1e-12)


def test_a_grid_finds_the_planted_number_of_topics():
    fits = {k: train_topics(ROWS, k=k, max_iter=40) for k in (2, K)}
    assert fits[K].coherence(ROWS).mean() > fits[2].coherence(ROWS).mean()
    assert fits[K].perplexity(HELD_OUT) < 0.8 * fits[2].perplexity(HELD_OUT)


def test_words_that_are_absent_or_everywhere_score_the_ends_of_the_scale(topics):
    first = [word for word, _ in topics.describe()[0]]
    np.testing.assert_allclose(topics.coherence([first] * 3), [1] + [-1] * (K - 1))


def test_perplexity_is_by_document_completion(topics, model):
    likelihood, tokens = model.completion(*encoded(model, RAGGED), 40, 1)
    assert topics.perplexity(RAGGED * 6) == pytest.approx(math.exp(-likelihood / tokens))


@pytest.mark.any_spark
def test_spark_gives_the_same_scores(spark, topics, stage):
    table = token_table(spark, RAGGED).repartition(3)
    np.testing.assert_allclose(stage.coherence(table, 6, 5), topics.coherence(RAGGED, 6, 5))
    assert stage.perplexity(table) == pytest.approx(topics.perplexity(RAGGED))
    with pytest.raises(InputError, match="none of the topics' best words"):
        stage.coherence(table.limit(0))


def map_chunks(model, size, function):
    for at in range(0, len(RAGGED), size):
        yield function(EncodedChunk.of_ids(*encoded(model, RAGGED[at : at + size]), at, 0))


def test_a_fit_scores_its_corpus_or_stretches_of_a_large_one(model, topics, monkeypatch):
    model = replace(model, training={"rows": len(RAGGED), "tokens": sum(map(len, RAGGED))})
    whole = scores.score_corpus_coherence(model, partial(map_chunks, model, 150))
    np.testing.assert_allclose(whole, topics.coherence(RAGGED))
    monkeypatch.setattr(scores, "_TOKENS_A_TOPIC", model.training["tokens"] // K // 2)
    one, other = (
        scores.score_corpus_coherence(model, partial(map_chunks, model, n)) for n in (2, 150)
    )
    assert one == other != whole and np.mean(one) == pytest.approx(np.mean(whole), abs=0.1)


def test_pyldavis_gets_what_it_would_from_every_document(spark, topics, stage):
    pyldavis = pytest.importorskip("pyLDAvis")
    options, known = {"n_jobs": 1, "lambda_step": 0.25}, set(topics.words)
    theirs = pyldavis.prepare(
        topics.matrix.T,
        topics.infer_each(RAGGED),
        [sum(word in known for word in row) for row in RAGGED],
        topics.words,
        np.ones(len(known)),
        sort_topics=False,
        **options,
    )
    on_spark = stage.toPyLDAvis(token_table(spark, RAGGED), **options)
    for ours in (topics.to_pyldavis(RAGGED, **options), on_spark):
        np.testing.assert_allclose(ours.topic_coordinates, theirs.topic_coordinates)
        np.testing.assert_allclose(ours.topic_info.Total, theirs.topic_info.Total, atol=1)
        assert ours.sorted_terms(3).Term.iloc[0] == topics.describe(1)[2][0][0]
        assert json.loads(ours.to_json())["topic.order"] == [1, 2, 3, 4, 5]
        assert "t0w0" in pyldavis.prepared_data_to_html(ours)


def test_mistakes_are_named(topics, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyLDAvis", None)
    for call, message in (
        (lambda: topics.coherence(ROWS, count=1), "count must be a whole number from 2 to 100"),
        (lambda: topics.coherence(ROWS, window=0), "window must be"),
        (lambda: topics.coherence([]), "none of the topics' best words"),
        (lambda: topics.coherence([["other", "words"]]), "none of the topics' best words"),
        (lambda: topics.coherence([[1, 2]]), "holds integers"),
        (lambda: topics.perplexity([]), "no word of the model"),
        (lambda: topics.perplexity([["other", "words"]]), "no word of the model"),
        (lambda: topics.to_pyldavis(ROWS), "pip install pyldavis"),
        (lambda: train_topics([["a"] * 5] * 2, k=2).coherence([["a"]]), "only one word"),
    ):
        with pytest.raises(Sparkw2vError, match=message):
            call()


def test_the_stop_list_is_extended_or_cut_in_every_interface(spark, tmp_path):
    rows, file = [["the", "not", "fig", "tea", "jam"]] * 9, tmp_path / "more, and more.txt"
    file.write_text("fig\n")
    for stop_words, left in (
        (f"english,{file}", ["jam", "tea"]),
        (file, ["jam", "not", "tea", "the"]),
        (ENGLISH_STOP_WORDS - {"not"} | {"fig"}, ["jam", "not", "tea"]),
    ):
        assert train_topics(rows, k=2, max_iter=1, stop_words=stop_words).words == left
    estimator = PitmanYorTopics(inputCol="tokens", k=2, maxIter=1, stopWords={"fig", "english"})
    estimator.fit(table := token_table(spark, rows)).save(str(tmp_path / "model"))
    loaded = PitmanYorTopicsModel.load(str(tmp_path / "model"))
    assert loaded.vocabulary == ["jam", "tea"] and loaded.getStopWords() == ["english", "fig"]
    assert loaded.transform(table).count() == 9
    with pytest.raises(TypeError, match="or a collection of words"):
        estimator.setStopWords([None])
