import inspect
import math
from unittest.mock import patch

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import Tokenizer

from sparkw2v import PitmanYorTopics, PitmanYorTopicsModel
from sparkw2v.errors import InputError, PlacementError
from sparkw2v.spark.backend import SparkBackend
from sparkw2v.spark.corpus.rows import RowsCorpus
from sparkw2v.spark.training.gang_task import GangTask
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.topics import model_folder as topic_folder
from sparkw2v.topics.settings import DECLARED, TopicSettings
from sparkw2v.topics.words import WordLists
from tests.cluster.faults import around_gang_tasks
from tests.helpers import cached_rdds, token_table
from tests.topics.helpers import HELD_OUT, ROWS, K, assert_same_topics, encoded, fit_topics

PARAMS = {"k": K, "minCount": 1, "numPartitions": 2, "maxIter": 12}


@pytest.fixture
def loaded(spark, tmp_path):
    """As the command line leaves a model."""
    topic_folder.save(fit_topics(), ArrowFolder(tmp_path / "model"))
    return PitmanYorTopicsModel.load(str(tmp_path / "model")).setInputCol("tokens")


def fit_watched(spark, watcher, **params):
    settings, corpus = (
        TopicSettings.from_params(PARAMS | params),
        RowsCorpus(token_table(spark, ROWS)),
    )
    return SparkBackend(spark).train_topics(settings, corpus, WordLists(), watcher=watcher)


def test_every_setting_is_a_param():
    signature, estimator = inspect.signature(PitmanYorTopics.__init__).parameters, PitmanYorTopics()
    for name, declared in DECLARED.items():
        spelled = name[0].upper() + name[1:]
        assert signature[name].default == getattr(estimator, f"get{spelled}")() == declared.default
        assert getattr(estimator, f"set{spelled}")(declared.default).isSet(name)


def test_a_pipeline_fits_as_without_spark_and_survives_saving(spark, tmp_path):
    texts = spark.createDataFrame([(" ".join(row),) for row in ROWS], "text string")
    stages = [Tokenizer(inputCol="text", outputCol="w"), PitmanYorTopics(inputCol="w", **PARAMS)]
    Pipeline(stages=stages).save(str(tmp_path / "plan"))
    before = cached_rdds(spark)
    fitted = Pipeline.load(str(tmp_path / "plan")).fit(texts)
    assert cached_rdds(spark) <= before
    assert_same_topics(fitted.stages[1]._topics, fit_topics(**PARAMS))
    fitted.save(str(tmp_path / "fitted"))
    again = PipelineModel.load(str(tmp_path / "fitted"))
    assert again.stages[1].uid == stages[1].uid and len(again.stages[1].history) == 12
    assert again.transform(texts).collect() == fitted.transform(texts).collect()


@pytest.mark.smoke
@pytest.mark.any_spark
def test_transform_and_perplexity(spark, loaded):
    rows, topics = [*HELD_OUT[:9], [], ["unseen", None]], loaded._topics
    table = token_table(spark, [*rows, None])
    *found, null = (row.topicDistribution for row in loaded.transform(table).collect())
    np.testing.assert_array_equal(found, topics.mixtures(*encoded(topics, rows), 40, 1))
    assert null is None
    likelihood, tokens = topics.completion(*encoded(topics, rows), 40, 1)
    assert loaded.logLikelihood(table) == pytest.approx(likelihood) and tokens == 360
    assert 0 < loaded.logPerplexity(table) == pytest.approx(-likelihood / 360)
    assert -likelihood / 360 < math.log(loaded.vocabSize())
    with pytest.raises(InputError, match="no word of the model"):
        loaded.logPerplexity(token_table(spark, [["unseen"]]))
    with pytest.raises(InputError, match="the model's words are of type string"):
        loaded.transform(token_table(spark, [[1]], "int"))


@pytest.mark.any_spark
def test_topics_are_described_as_mllib_does(loaded):
    matrix, words = loaded.topicsMatrix().toArray(), loaded.vocabulary
    assert matrix.shape == (150, K) and np.allclose(matrix.sum(0), 1)
    for row in loaded.describeTopics(4).collect():
        assert row.termWeights == sorted(matrix[:, row.topic], reverse=True)[:4]
        assert row.termWeights == matrix[row.termIndices, row.topic].tolist()
        assert row.terms == [words[index] for index in row.termIndices]
    assert len(loaded.describeTopics(1000).first().terms) == 150


def test_names_are_those_of_mllib(spark):
    ours, theirs = PitmanYorTopics(), LDA()
    for name in ("k", "topicDistributionCol"):
        assert ours.getOrDefault(name) == theirs.getOrDefault(name)


@pytest.mark.smoke
@pytest.mark.any_spark
@pytest.mark.parametrize("slots", [(1, 2), (2, 1)], ids=["threads", "tasks"])
def test_a_gang_gives_the_bits_of_a_fit_without_spark(spark, monkeypatch, slots):
    monkeypatch.setattr(SparkBackend, "topic_workers", lambda _: slots)
    params = PARAMS | {"numPartitions": 3, "validationFraction": 0.1}
    model = PitmanYorTopics(inputCol="tokens", **params).fit(token_table(spark, ROWS))
    assert_same_topics(model._topics, here := fit_topics(**params))
    key = "validationPerplexity"
    assert model.history[9][key] == here.training["sweeps"][9][key]


def test_samplers_with_no_route_to_each_other_go_on_as_one(spark, monkeypatch, caplog):
    def refuse(_, peers):
        if len(peers) > 1:
            raise PlacementError("there is no route")

    monkeypatch.setattr(SparkBackend, "topic_workers", lambda _: (2, 1))
    with around_gang_tasks(lambda: patch.object(GangTask, "_check_routes", refuse)):
        assert_same_topics(fit_watched(spark, None), fit_topics(**PARAMS))
    assert "going on with one sampler: there is no route" in caplog.text


@pytest.mark.any_spark
def test_a_brief_fit_starts_no_gang(spark, monkeypatch):
    monkeypatch.delattr(SparkBackend, "samplers")
    params = PARAMS | {"numPartitions": None}
    model = PitmanYorTopics(inputCol="tokens", **params).fit(token_table(spark, ROWS))
    assert_same_topics(model._topics, fit_topics(**params))


@pytest.mark.any_spark
def test_a_checkpoint_passes_between_the_engines_and_outlasts_a_task(spark, tmp_path):
    def fail_once(model):
        with seen.open("a") as file:
            print(sweep := len(model.training["sweeps"]), file=file)
        if sweep == 11 and len(seen.read_text().split()) == 3:
            raise RuntimeError("a task fails")

    seen = tmp_path / "seen"
    params = {"checkpointDir": str(tmp_path / "saves"), "checkpointInterval": 2, "numPartitions": 4}
    fit_topics(**params, maxIter=8)
    assert_same_topics(fit_watched(spark, fail_once, **params), fit_topics(numPartitions=4))
    assert seen.read_text().split() == ["9", "10", "11", "11", "12"]
    assert_same_topics(fit_topics(**params, maxIter=16), fit_topics(numPartitions=4, maxIter=16))


@pytest.mark.any_spark
def test_transform_takes_a_stream(spark, loaded, tmp_path):
    table = token_table(spark, HELD_OUT[:5]).coalesce(1)
    table.write.parquet(str(tmp_path / "rows"))
    stream = loaded.transform(spark.readStream.schema(table.schema).parquet(str(tmp_path / "rows")))
    writer = stream.writeStream.format("memory").queryName("mixtures").trigger(availableNow=True)
    writer.start().awaitTermination()
    assert spark.table("mixtures").collect() == loaded.transform(table).collect()
