import pyarrow as pa
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit

from sparkw2v import NextItemEvaluator, Vectors, Word2Vec, Word2VecModel
from sparkw2v.errors import InputError
from sparkw2v.spark.platform import broadcast
from sparkw2v.word2vec.evaluation import ranking
from sparkw2v.word2vec.evaluation.cases import last_items
from tests.helpers import SMALL, SMALL_ROWS, fit_here, token_table
from tests.spark.serving.test_queries import assert_same_neighbours

pytestmark = pytest.mark.any_spark


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(broadcast, "PIECE_BYTES", 3000)


@pytest.fixture(scope="module")
def model(spark):
    return Word2VecModel(fit_here(SMALL_ROWS, negative=5, maxIter=3)).setInputCol("tokens")


@pytest.mark.smoke
def test_a_table_gets_what_vectors_recommend(spark, model):
    rows = [(row, row[:2]) for row in SMALL_ROWS[:20]] + [(["w1", None, "unknown"], None)]
    rows += [(None, []), ([], ["w1"]), (["unknown"], [None])]
    table = spark.createDataFrame(rows, "tokens array<string>, seen array<string>")
    among, vectors = [f"w{n}" for n in range(0, 200, 2)], Vectors(model._embedding)
    result = model.recommend(table, 4, candidates=among, excludeCol="seen")
    assert result.dtypes[2] == ("recommendations", "array<struct<word:string,similarity:double>>")
    found = result.collect()
    for history, seen, offered in found:
        assert_same_neighbours(offered, vectors.recommend(history or [], 4, among, seen))


def test_integer_items_and_a_model_with_no_outputs(spark):
    trained = fit_here(SMALL.lists())
    table = token_table(spark, [[3, None, 2**40, 5], None], "bigint")
    found, nothing = Word2VecModel(trained).recommend(table, historyCol="tokens").collect()
    assert_same_neighbours(found.recommendations, Vectors(trained).recommend([3, 5]))
    assert_same_neighbours(nothing.recommendations, Vectors(trained).recommend([]))


def test_approximate_neighbours_report_their_recall(model):
    table, vectors = model.findNeighbours(num=5, approximate=True), Vectors(model._embedding)
    assert table.schema["neighbours"].metadata["recall"] == 1
    expected = vectors.most_similar_to_each(vectors.words, 5)
    for row, near in zip(table.collect(), expected, strict=True):
        assert_same_neighbours(row.neighbours, near)


def test_the_evaluator_scores_as_the_command_does(spark, model, tmp_path):
    held, trained = [*SMALL_ROWS[:300], ["w1", "unknown"], ["w1"], None], model._embedding
    rankers = {True: (own := ranking.by_model(trained)), False: own._replace(from_last=True)}
    expected = ranking.rankings(rankers, [last_items(pa.array(held))], 7)
    NextItemEvaluator(k=7).save(str(tmp_path / "evaluator"))
    evaluator = NextItemEvaluator.load(str(tmp_path / "evaluator"))
    result = model.transform(token_table(spark, held))
    assert evaluator.evaluate(result) == pytest.approx(expected[True].hit_rate)
    evaluator.setMetricName("ndcg").setUseHistory(False)
    assert evaluator.evaluate(result) == pytest.approx(expected[False].ndcg)


def test_the_evaluator_takes_any_column_name(spark, model):
    table, evaluator = token_table(spark, SMALL_ROWS[:100]), NextItemEvaluator()
    expected = evaluator.evaluate(model.transform(table))
    assert expected > 0
    dotted = table.toDF("a.b")
    assert evaluator.evaluate(model.copy().setInputCol("a.b").transform(dotted)) == expected


@pytest.mark.smoke
def test_the_evaluator_finds_the_model_of_some_of_its_rows(spark, model):
    table, evaluator = token_table(spark, SMALL_ROWS[:200]), NextItemEvaluator()
    untrained = Word2VecModel(fit_here(SMALL_ROWS, negative=5, maxIter=0)).setInputCol("tokens")
    models, kept = (model, untrained), "tokens[0] < 'w3'"
    named = [{each.outputCol: "a.mean"} for each in models]
    derived = [
        m.transform(table, n).where(kept).limit(200) for m, n in zip(models, named, strict=True)
    ]
    expected = [evaluator.evaluate(each.transform(table.where(kept))) for each in models]
    assert expected[0] > expected[1]
    assert list(map(evaluator.evaluate, derived)) == expected
    with pytest.raises(InputError, match="keep the output column"):
        evaluator.evaluate(table.withColumn("a.mean", table.tokens))


def test_a_tuner_picks_the_settings_that_learn(spark):
    word2vec = Word2Vec(inputCol="tokens", vectorSize=16, negative=5, maxIter=3)
    grid = ParamGridBuilder().addGrid(word2vec.stepSize, [1e-6, 0.05]).build()
    tuner = TrainValidationSplit(
        estimator=Pipeline(stages=[word2vec]),
        estimatorParamMaps=grid,
        evaluator=NextItemEvaluator(),
        seed=1,
    )
    tuned = tuner.fit(token_table(spark, SMALL_ROWS))
    assert tuned.validationMetrics[1] > tuned.validationMetrics[0] + 0.05
    assert tuned.bestModel.stages[0].getStepSize() == 0.05


def test_mistakes(spark, model):
    table = token_table(spark, [["w1"]])
    for call, complaint in (
        (lambda: model.recommend(table, historyCol="clicks"), "'clicks' does not exist"),
        (lambda: model.recommend(table.selectExpr("array(1) tokens")), "cast the column"),
        (lambda: model.recommend(table.selectExpr("'w1' tokens")), "must be array<string>"),
        (lambda: model.recommend(table, 1001), "up to 1,000"),
        (lambda: Word2VecModel(model._embedding).recommend(table), "set historyCol"),
        (lambda: NextItemEvaluator().evaluate(table), "transform returned"),
        (lambda: NextItemEvaluator(useHistory=None).evaluate(table), "cannot be None"),
        (lambda: NextItemEvaluator(metricName="auc").evaluate(table), "metricName must be"),
        (lambda: NextItemEvaluator().evaluate(model.transform(table)), "nothing to predict"),
    ):
        with pytest.raises(InputError, match=complaint):
            call()
