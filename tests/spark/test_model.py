import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.linalg import DenseVector

from sparkw2v import Vectors, Word2Vec, Word2VecModel
from sparkw2v.errors import InputError
from sparkw2v.formats import model_folder
from sparkw2v.formats.folder import ArrowFolder
from sparkw2v.text.vocabulary import Vocabulary
from sparkw2v.word2vec.model import Embedding
from tests.helpers import SMALL, SMALL_ROWS, assert_same_bits, fit_here

COLUMNS = {"inputCol": "tokens", "outputCol": "vector"}


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr("sparkw2v.spark.serving._PIECE_BYTES", 1000)


@pytest.fixture(scope="module")
def small(spark):
    return spark.createDataFrame(pa.table({"tokens": SMALL_ROWS[:500]}))


@pytest.fixture(scope="module")
def model(small):
    return Word2Vec(vectorSize=8, negative=2, hs=True, **COLUMNS).fit(small)


@pytest.fixture(scope="module")
def twins(small):
    """MLlib's model, and ours with the same vectors."""
    theirs = feature.Word2Vec(vectorSize=8, **COLUMNS).fit(small)
    words, vectors = zip(*theirs.getVectors().collect(), strict=True)
    embedding = Embedding(Vocabulary(pa.array(words)), np.array(vectors, np.float32))
    return theirs, Word2VecModel(embedding).setInputCol("tokens").setOutputCol("vector")


def test_transform_agrees_with_mllib(spark, twins):
    rows = [["w1", "w2", "w1"], [], ["w1", "unknown"], ["unknown"], ["w3", None], []]
    table = spark.createDataFrame(list(enumerate(rows)), "`a.b` int, tokens array<string>")
    theirs, ours = (model.transform(table) for model in twins)
    assert ours.schema == theirs.schema
    for our_row, their_row in zip(ours.collect(), theirs.collect(), strict=True):
        assert type(our_row.vector) is type(their_row.vector)
        np.testing.assert_allclose(our_row.vector.toArray(), their_row.vector.toArray(), atol=1e-12)


def test_a_null_row_gives_null(spark, model):
    table = spark.createDataFrame([(None,)], "tokens array<string>")
    assert model.transform(table).first().vector is None


def test_get_vectors_agrees_with_mllib(twins):
    theirs, ours = (model.getVectors() for model in twins)
    assert ours.dtypes == theirs.dtypes
    assert dict(ours.collect()) == dict(theirs.collect())


@pytest.mark.parametrize("query", ["w5", [1.0] * 8, DenseVector(range(8))], ids=str)
def test_synonyms_agree_with_mllib(twins, query):
    theirs, ours = (dict(model.findSynonymsArray(query, 7)) for model in twins)
    assert ours == pytest.approx(theirs, abs=1e-5)
    table = twins[1].findSynonyms(query, 7)
    assert table.dtypes == [("word", "string"), ("similarity", "double")]
    assert [tuple(row) for row in table.collect()] == list(ours.items())


@pytest.mark.parametrize(("kind", "name"), [(pa.int32(), "int"), (pa.int64(), "bigint")])
def test_integer_tokens_stay_integers(spark, small, kind, name):
    table = spark.createDataFrame(pa.table({"tokens": SMALL.lists().cast(pa.list_(kind))}))
    model = Word2Vec(vectorSize=16, maxIter=4, **COLUMNS).fit(table)
    assert model.getVectors().dtypes[0] == ("word", name)
    assert [row.word % 10 for row in model.findSynonyms(4, 3).collect()] == [4, 4, 4]
    first, vectors = model.transform(table).first(), dict(model.getVectors().collect())
    np.testing.assert_allclose(first.vector, np.mean([vectors[t] for t in first.tokens], axis=0))
    with pytest.raises(InputError, match=f"model's words are of type {name}"):
        model.transform(small)


def test_save_and_load(model, tmp_path):
    path = str(tmp_path / "a model")
    model.save(path)
    loaded = Word2VecModel.load(path)
    assert_same_bits(loaded._embedding, model._embedding)
    assert (loaded.uid, loaded.extractParamMap()) == (model.uid, model.extractParamMap())
    assert loaded.getNumPartitions() is None
    assert Vectors.load(path).most_similar("w1", 3) == model.findSynonymsArray("w1", 3)

    with pytest.raises(InputError, match=r"already exists; use write\(\).overwrite\(\)"):
        model.save(path)
    model.copy().setOutputCol("other").write().overwrite().save(path)
    assert Word2VecModel.load(path).getOutputCol() == "other"


def test_a_model_from_the_command_line_loads(small, tmp_path):
    model_folder.save(fit_here(SMALL_ROWS, negative=3), ArrowFolder(tmp_path))
    model = Word2VecModel.load(str(tmp_path)).setInputCol("tokens")
    assert (model.getNegative(), model.getVectorSize()) == (3, 16)
    assert len(model.transform(small).first()[model.getOutputCol()]) == 16


def test_a_hadoop_file_system_that_pyarrow_does_not_know(spark, model, small, tmp_path):
    conf = spark.sparkContext._jsc.hadoopConfiguration()
    conf.set("fs.viewfs.mounttable.test.link./data", tmp_path.as_uri())
    for _ in range(2):
        model.write().overwrite().save("viewfs://test/data/model")
    assert_same_bits(Word2VecModel.load("viewfs://test/data/model")._embedding, model._embedding)
    assert len(list(tmp_path.glob("model/parts-*"))) == 1

    estimator = Word2Vec(roundsPerEpoch=2, checkpointDir="viewfs://test/data/checkpoint", **COLUMNS)
    first, resumed = (estimator.fit(small)._embedding for _ in range(2))
    assert_same_bits(first, resumed)
    assert first.training["rounds"][0] == resumed.training["rounds"][0]


def test_a_pipeline_survives_a_round_trip(spark, tmp_path):
    text = spark.createDataFrame([(" ".join(row),) for row in SMALL_ROWS[:200]], "text string")
    stages = [feature.Tokenizer(inputCol="text", outputCol="tokens"), Word2Vec(**COLUMNS)]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(text)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert loaded.transform(text).collect() == fitted.transform(text).collect()
