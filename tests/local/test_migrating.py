"""What gensim's documentation does with Word2Vec, as docs/migrating.md says to do it."""

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import common_texts, datapath

import sparkw2v
from sparkw2v import Vectors

GENSIM = {"architecture": "cbow", "negative": 5, "sample": 1e-3, "max_iter": 5}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # all say that a toy corpus is tiny


def test_a_model_is_trained_saved_trained_on_and_mapped(tmp_path):
    model = sparkw2v.train(common_texts, **GENSIM, window_size=5, min_count=1, num_threads=4)
    model.save(tmp_path / "model")
    loaded = Vectors.load(tmp_path / "model")
    model = sparkw2v.train([["hello", "world"]], initial_model=loaded, max_iter=1, min_count=1)
    assert model.wv.index_to_key == [*loaded.index_to_key, "hello", "world"]
    assert len(model.wv.most_similar("computer", topn=10)) == 10
    model.wv.export(tmp_path / "vectors", "mapped")
    mapped = Vectors.load(tmp_path / "vectors", "mapped")
    np.testing.assert_array_equal(mapped["computer"], model.wv["computer"])


@pytest.mark.parametrize(
    ("name", "format"),
    [("word2vec_pre_kv_c", "word2vec-text"), ("euclidean_vectors.bin", "word2vec-binary")],
)
def test_the_files_of_the_c_tool_open(name, format):
    theirs = KeyedVectors.load_word2vec_format(datapath(name), binary="binary" in format)
    ours = Vectors.load(datapath(name), format)
    assert ours.index_to_key == theirs.index_to_key
    np.testing.assert_array_equal(ours.vectors, theirs.vectors)


def test_a_corpus_is_a_path_or_goes_through_phrases():
    assert "government" in sparkw2v.train(datapath("lee_background.cor"), **GENSIM)
    phrases = sparkw2v.train_phrases(common_texts, min_count=1, threshold=1)
    assert "graph_minors" in sparkw2v.train(phrases[common_texts], **GENSIM, min_count=1)
