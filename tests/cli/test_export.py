import json
import tracemalloc
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkw2v import Vectors
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange import mllib
from sparkw2v.word2vec.exchange.reading import open_model
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import blend_of
from tests.helpers import SMALL_ROWS, assert_same_bits, fit_here


@pytest.fixture(scope="module")
def trained():
    return fit_here(SMALL_ROWS, negative=2, hs=True, windowSize=3)


@pytest.fixture
def model(cli, trained):
    save(trained, "model")
    return trained


def save(model, path, part_bytes=4096):
    with patch("sparkw2v.storage.parts.PART_BYTES", part_bytes):
        model_folder.save(model, ArrowFolder(path))


@pytest.mark.parametrize("format", ["word2vec-text", "word2vec-binary", "mllib", "sparkw2v"])
def test_an_export_imports_again(cli, model, format):
    printed = json.loads(cli(f"export model out --format {format} --json").out)
    assert printed == {"output": "out", "format": format, "words": 200, "vectorSize": 16}
    source = f"--from {format}" if format.startswith("word2vec") else ""
    assert cli(f"export out back {source} --format sparkw2v").code == 0
    bare = Embedding(Vocabulary(model.vocabulary.words), model.vectors)
    assert_same_bits(open_model("back"), model if format == "sparkw2v" else bare)
    assert "add --overwrite" in cli(f"export model out --format {format}").err
    assert cli(f"export model out --format {format} --overwrite --limit 70").code == 0
    limited = open_model("out", format if source else None)
    assert limited.vocabulary.words.equals(model.vocabulary.words[:70])
    np.testing.assert_array_equal(limited.vectors, model.vectors[:70])


def test_a_mapped_file_serves(cli, model):
    assert cli("export model out --format mapped").code == 0
    served, history = Vectors.load("out", "mapped"), ["w0", "w1", "w2"]
    np.testing.assert_array_equal(served.matrix, model.vectors)
    assert blend_of(model).seen > 0
    assert served.recommend(history, 200) == Vectors(model).recommend(history, 200)


def test_a_fasttext_file_is_queried_imported_and_trained_on(cli):
    train = "train corpus.txt --master none --num-partitions 1 --num-threads 1"
    cli(f"{train} --output model --vector-size 8 --negative 2 --min-n 2 --max-n 3 --buckets 5000")
    assert cli("export model ft.bin --format fasttext --replace-spaces _").code == 0
    assert "add --overwrite" in cli("export model ft.bin --format fasttext").err
    expected = cli("similar model w1999")
    assert expected.code == 0
    assert cli("similar ft.bin w1999 --from fasttext").out.split()[::2] == expected.out.split()[::2]
    assert cli("export ft.bin back --from fasttext --format sparkw2v").code == 0
    model, back = open_model("model"), open_model("back")
    np.testing.assert_array_equal(back.negative_weights, model.negative_weights)
    np.testing.assert_array_equal(back.vocabulary.counts, model.vocabulary.counts)
    for name in ("model", "back"):
        assert cli(f"{train} --initial-model {name} --output {name}-on").code == 0
    ours, imported = Vectors.load("model-on"), Vectors.load("back-on")
    assert np.abs(ours.matrix - model.vectors).max() > 0.05
    np.testing.assert_allclose(imported.matrix, ours.matrix, atol=0.01)
    np.testing.assert_allclose(imported["w1999"], ours["w1999"], atol=0.01)


def test_mllib_gets_its_own_params(cli, model):
    cli("export model out --format mllib")
    params = mllib.load(ArrowFolder("out"))[1]["paramMap"]
    assert params["windowSize"] == 3
    assert "negative" not in next(Path("out/metadata").iterdir()).read_text()


def test_output_and_tree_vectors(cli, model):
    labels = 1000 - np.arange(199)
    save(replace(model, tree_labels=labels), "labelled")
    for options, words, matrix in [
        ("model --vectors output", model.vocabulary.words.to_pylist(), model.negative_weights),
        ("model --vectors tree", list(range(199)), model.tree_weights[:-1]),
        ("labelled --vectors tree", labels.tolist(), model.tree_weights[:-1]),
    ]:
        assert cli(f"export {options} out --format parquet --overwrite").code == 0
        assert pq.read_table("out").to_pydict() == {"word": words, "vector": matrix.tolist()}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("bare out --format word2vec-text", "token 'new york'"),
        ("bare out --format fasttext", "token 'new york'"),
        ("bare out --format fasttext --vectors output", "--vectors output needs"),
        ("bare out --format parquet --vectors output", "has no output vectors"),
        ("bare out --format parquet --vectors tree", "has no tree vectors"),
        ("bare out --format sparkw2v --vectors tree", "--vectors tree needs"),
        ("bare out --format mllib --replace-spaces _", "drop --replace-spaces"),
        ("bare bare --format mllib --overwrite", "choose another folder"),
        ("corpus.txt out --format sparkw2v", "give its format with --from"),
        ("corpus.txt out --format sparkw2v --from glove", "corpus.txt as glove: line 1"),
        ("gone out --format parquet", "no such folder"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(cli, line, complaint):
    save(Embedding(Vocabulary(pa.array(["new york"])), np.ones((1, 2), np.float32)), "bare")
    before = sorted(Path().rglob("*"))
    code, out, err = cli(f"export {line}")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert complaint in err
    assert sorted(Path().rglob("*")) == before


def test_spaces_are_replaced_on_request(cli):
    Path("glove.txt").write_text("new york 1 0.25\n")
    cli("export glove.txt out --from glove --format word2vec-text --replace-spaces _")
    assert Path("out").read_text() == "1 2\nnew_york 1 0.25\n"


@pytest.mark.parametrize("format", ["word2vec-binary", "mllib"])
def test_an_export_never_holds_the_matrix(cli, format):
    matrix = np.ones((10_000, 1000), np.float32)
    save(Embedding(Vocabulary(pa.array(range(10_000))), matrix), "large", 1 << 20)
    read, held = ArrowFolder.read, []
    arrow_before = pa.total_allocated_bytes()

    def watched(self, name):
        held.append(pa.total_allocated_bytes() - arrow_before + tracemalloc.get_traced_memory()[0])
        return read(self, name)

    tracemalloc.start()
    try:
        with patch.object(ArrowFolder, "read", watched):
            assert cli(f"export large out --format {format}").code == 0
    finally:
        tracemalloc.stop()
    assert len(held) > 30
    assert max(held) < matrix.nbytes / 4
