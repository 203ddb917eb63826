import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import DEFAULT, patch

import pytest
from pyspark import SparkFiles
from pyspark.ml import feature
from pyspark.sql import functions as sql

from sparkw2v import Word2Vec
from sparkw2v.errors import DivergedError, InputError
from sparkw2v.word2vec.settings import DECLARED
from sparkw2v.word2vec.training.loop import RoundProgress
from tests.helpers import (
    MODES,
    SMALL,
    SMALL_ROWS,
    assert_same_bits,
    cached_rdds,
    fit_here,
    recovery,
    token_table,
    total,
)


@pytest.fixture(scope="module")
def small(spark):
    return token_table(spark, SMALL_ROWS)


def fit(rows, **params):
    return Word2Vec(inputCol="tokens", **{"vectorSize": 16, **params}).fit(rows)._embedding


def test_the_params_are_the_settings(spark):
    estimator, keywords = Word2Vec(), inspect.signature(Word2Vec.__init__).parameters
    names = {
        *DECLARED,
        "inputCol",
        "outputCol",
        "frozenWords",
        "validationIndicatorCol",
        "weightCol",
        "userCol",
        "averageOver",
        "weighting",
    }
    assert {param.name for param in estimator.params} == names == keywords.keys() - {"self"}
    for name, declared in DECLARED.items():
        suffix = name[0].upper() + name[1:]
        assert getattr(estimator, f"get{suffix}")() == declared.default == keywords[name].default
        value = declared.rule.kind(7)
        assert getattr(estimator, f"set{suffix}")(value).getOrDefault(name) == value


def test_mllib_defaults_stand_but_for_two(spark):
    theirs = {p.name: value for p, value in feature.Word2Vec().extractParamMap().items()}
    differing = {name for name, value in theirs.items() if Word2Vec().getOrDefault(name) != value}
    assert differing == {"seed", "numPartitions", "outputCol"}  # the last is made from the uid


@pytest.mark.parametrize("mode", MODES)
def test_spark_recovers_planted_topics_with_the_bits_of_one_process(small, mode):
    params = {
        "numPartitions": 3,
        "maxIter": 4,
        "roundsPerEpoch": 2,
        "stepSize": 0.05,
        **MODES[mode],
    }
    model = fit(small, **params)
    assert recovery(SMALL, model) > 0.95
    assert_same_bits(model, fit_here(SMALL_ROWS, **params))


def test_the_split_of_the_input_and_the_way_of_counting_change_nothing(spark):
    rows = [*SMALL_ROWS[:300], None, [], [None, "w1"], ["w2", "w3"] * 5000]
    params = {"numPartitions": 2, "negative": 2, "hs": True, "sample": 0.01, "maxVocabSize": 99}
    expected = fit_here(rows, **params)
    split = spark.sparkContext.parallelize([(row,) for row in rows], 7).toDF("tokens array<string>")
    assert_same_bits(fit(split, **params), expected)
    with patch("sparkw2v.spark.corpus.rows.result_budget", return_value=1000):
        assert_same_bits(fit(split.coalesce(1), **params), expected)
        with pytest.raises(InputError, match=r"read 304 rows and 13,601 tokens.*count is 5,\d+"):
            fit(split.coalesce(1), minCount=9999)


def test_more_partitions_than_rows(spark):
    rows = spark.createDataFrame([(["a", "b"] * 9,), (["a"] * 5,)], "tokens array<string>")
    assert total(fit(rows, numPartitions=5, maxIter=2), "tokens") == 46


def test_progress_is_heard_inside_a_round(small):
    with patch.multiple(RoundProgress, advance=DEFAULT, finish_round=DEFAULT) as calls:
        model = fit(small, maxIter=200, vectorSize=100, numPartitions=1)
    assert (calls["finish_round"].call_count, len(model.training["rounds"])) == (1, 200)
    advance = calls["advance"]
    assert 0 < sum(call.args[0].tokens for call in advance.mock_calls) <= total(model, "tokens")


def test_the_input_is_read_once(spark, small):
    reads = spark.sparkContext.accumulator(0)

    def counted(row):
        reads.add(1)
        return row

    fit(small.rdd.map(counted).toDF(small.schema), maxIter=3)
    assert reads.value == len(SMALL_ROWS)


def test_parallel_fits_keep_apart_and_leave_nothing_behind(spark, small):
    before, root = cached_rdds(spark), Path(SparkFiles.getRootDirectory())
    served = set(root.glob("sparkw2v-*"))  # an earlier test's model may still be mapped from there
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda seed: fit(small, seed=seed, numThreads=1), (1, 2)))
    for seed, model in enumerate(models, 1):
        assert_same_bits(model, fit_here(SMALL_ROWS, seed=seed))
    with pytest.raises(DivergedError, match="lower stepSize"):
        fit(small, stepSize=50.0)
    with pytest.raises(DivergedError, match="lower stepSize"):
        fit(small, stepSize=50.0, numPartitions=1)
    assert cached_rdds(spark) <= before
    assert set(root.glob("sparkw2v-*")) <= served


def test_a_checkpoint_keeps_the_corpus_so_the_rows_may_come_in_another_order(
    spark, small, tmp_path
):
    params = {"numPartitions": 2, "roundsPerEpoch": 3, "checkpointDir": str(tmp_path)}
    first = fit(small, **params)
    assert_same_bits(fit(small.orderBy(sql.rand(1)), **params), first)
    with pytest.raises(InputError, match="from other data"):
        fit(small.select(sql.reverse("tokens").alias("tokens")), **params)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("column", "params", "complaint"),
    [
        ("'some text'", {}, "is string, but must be array<string>"),
        ("array(1.5d)", {}, "is array<double>, but must be"),
        (
            "array('a')",
            {"inputCol": "words"},
            r"column 'words' does not exist; the columns are \['tokens'\]",
        ),
        ("array('a')", {"inputCol": None}, "set inputCol"),
        ("array('a')", {"outputCol": "tokens"}, "'tokens' already exists"),
        ("array('a')", {"windowSize": 0}, "windowSize must be"),
        ("array('a')", {"hs": False}, "nothing would train"),
        ("array('a')", {}, "read 3 rows and 3 tokens, and the top count is 3"),
        ("cast(null as array<int>)", {}, "empty: read 3 rows"),
        ("array(cast(X'E9' as string))", {}, "not UTF-8"),
    ],
)
def test_bad_input_gets_one_clear_message(spark, column, params, complaint):
    rows = spark.range(3).selectExpr(f"{column} as tokens")
    with pytest.raises(InputError, match=complaint):
        Word2Vec(**{"inputCol": "tokens", **params}).fit(rows)


def test_no_rows(small):
    with pytest.raises(InputError, match="empty: read 0 rows"):
        fit(small.limit(0))


@pytest.mark.any_spark
def test_odd_tokens_reach_the_vocabulary_as_they_are(spark):
    rows = [[""], [None], [], None, [None, None], ["", None, "ÿ þ"], ["a", ""]]
    model = Word2Vec(inputCol="tokens", minCount=1, maxIter=0).fit(token_table(spark, rows))
    assert dict(model.getCounts().collect()) == {"": 3, "a": 1, "ÿ þ": 1}
    latin = spark.sql("select array(cast(X'61e962' as string), 'c') as tokens")
    with pytest.raises(ValueError, match="not UTF-8"):
        Word2Vec(inputCol="tokens", minCount=1).fit(latin)
