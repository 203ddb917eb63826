"""From a DataFrame of events to offers and their scores, as without Spark."""

from unittest.mock import patch

import numpy as np
import pytest

from sparkw2v import Sessionizer, Vectors, Word2Vec, Word2VecModel, evaluate_recommendations
from sparkw2v.corpus import tallies
from sparkw2v.errors import InputError
from sparkw2v.spark.corpus import rows as spark_rows
from sparkw2v.spark.platform import broadcast
from tests import shops
from tests.helpers import assert_same_bits, token_table
from tests.spark.serving.test_queries import assert_same_neighbours

pytestmark = pytest.mark.any_spark

ROWS = shops.visits(2000, returning=0.2)
EVENTS = shops.events(ROWS, users=150).assign(worth=lambda log: 1.0 + 4 * (log["time"] % 7 == 0))
EVENTS.loc[EVENTS.index % 600 < 100, "user"] = "bot"
SPLIT = EVENTS["time"].quantile(0.85)
EARLIER, LATER = EVENTS[EVENTS["time"] < SPLIT], EVENTS[EVENTS["time"] >= SPLIT]
HALF_LIFE = 30 * shops.DAY
QUICK = {"inputCol": "items", "preset": "sessions", "vectorSize": 16, "maxIter": 6, "numThreads": 1}


@pytest.fixture(scope="module")
def vectors():
    return shops.train(EARLIER, half_life=HALF_LIFE, weight_col="worth", num_partitions=2)


@pytest.mark.smoke
def test_tasks_count_and_train_as_one_process_does(spark, vectors, tmp_path):
    sessionizer = Sessionizer(halfLife=HALF_LIFE, weightCol="worth")
    sessions = sessionizer.transform(spark.createDataFrame(EARLIER))
    assert sessions.columns == ["user", "start", "end", "items", "weight"]
    with (
        patch.object(spark_rows, "_SMALL_BYTES", 0),
        patch.object(tallies, "_GROUP_ENTRIES", 20_000),
    ):
        model = Word2Vec(weightCol="weight", numPartitions=2, **QUICK).fit(sessions)
    assert_same_bits(model._embedding, vectors._embedding)
    shops.assert_same_score(model._embedding, vectors._embedding)
    model.save(str(tmp_path / "model"))
    loaded = Word2VecModel.load(str(tmp_path / "model"))
    assert (loaded.getWeightCol(), loaded.getTransitions()) == ("weight", 500)
    shops.assert_same_score(loaded._embedding, vectors._embedding)


def test_a_sessions_weight_is_its_events_mean_faded_by_its_age(spark):
    log = [(1, "a", "2024-01-01", 1), (1, "b", "2024-01-01", 5), (2, "a", "2024-01-03", 2)]
    table = spark.createDataFrame(log, ["user", "item", "time", "worth"])
    sessions = Sessionizer(halfLife=shops.DAY, weightCol="worth").transform(table)
    assert [row.weight for row in sessions.collect()] == [0.75, 2]
    with pytest.warns(UserWarning, match="weights are unused; set weightCol='weight'"):
        Word2Vec(**QUICK).explainPlan(sessions)


def test_a_table_gets_what_vectors_recommend_from_transitions_in_pieces(spark, vectors):
    histories, boost = [*ROWS[:30], [], ["unknown"], None], {"s0-0": 30.0, "unknown": 1.0}
    table, model = token_table(spark, histories), Word2VecModel(vectors._embedding)
    boosts = spark.createDataFrame(boost.items(), "item string, added double")
    for options in ({}, {"repeats": False, "decay": 1, "boost": boosts}):
        with patch.object(broadcast, "PIECE_BYTES", 20_000):
            found = model.recommend(table, 4, "tokens", **options).collect()
        options |= {"boost": boost} if options else {}
        for history, offered in found:
            assert_same_neighbours(offered, vectors.recommend(history or [], 4, **options))
    assert all(row.recommendations[0].word == "s0-0" for row in found[-3:])


@pytest.mark.parametrize("protocol", ["date", pytest.param("prefixes", marks=pytest.mark.full)])
def test_the_executors_score_as_one_process_does(spark, vectors, protocol):
    earlier, later = (each.rename(columns={"item": "sku"}) for each in (EARLIER, LATER))
    options = {"protocol": protocol, "user_col": "user", "item_col": "sku", "time_col": "time"}
    expected = evaluate_recommendations(vectors, earlier, later, **options)
    tables = map(spark.createDataFrame, (earlier, later))
    found = evaluate_recommendations(Word2VecModel(vectors._embedding), *tables, **options)
    assert found.index.tolist() == ["model", "counts", "best_sellers"]
    assert found.to_numpy() == pytest.approx(expected.to_numpy())


def test_tables_of_sessions_are_scored_too(spark, vectors):
    halves = ROWS[:1500], ROWS[1500:]
    found = evaluate_recommendations(vectors, *(token_table(spark, rows) for rows in halves))
    assert np.allclose(found, evaluate_recommendations(vectors, *halves))


def test_mistakes(spark, vectors):
    table = spark.createDataFrame(
        [(["a", "b"], None, -2.0)], "items array<string>, w int, x double"
    )
    model = Word2VecModel.fromVectors(Vectors(vectors._embedding)).setInputCol("items")
    earlier, later = (spark.createDataFrame(each[:50]) for each in (EARLIER, LATER))
    for call, complaint in (
        (lambda: Word2Vec(weightCol="w", **QUICK).fit(table), "no weight; weightCol must hold"),
        (lambda: Word2Vec(weightCol="x", **QUICK).fit(table), "has the weight -2"),
        (lambda: Word2Vec(weightCol="items", **QUICK).fit(table), "cast it to double"),
        (lambda: Word2Vec(weightCol="weight", **QUICK).fit(table), "'weight' does not exist"),
        (lambda: Sessionizer(halfLife=0).transform(table), "halfLife must be"),
        (lambda: model.recommend(table, boost=table.select("x")), "needs two columns"),
        (lambda: model.recommend(table, candidates=[]), "there are no candidates"),
        (lambda: evaluate_recommendations(model, later, earlier), "do not end after the earlier"),
        (lambda: model.recommend(table, decay=2), "decay must be"),
        (lambda: evaluate_recommendations(model, table, ROWS), "takes a Spark DataFrame"),
    ):
        with pytest.raises(InputError, match=complaint):
            call()
