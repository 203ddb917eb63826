"""Quality on real text. benchmarks.quality.run and benchmarks.scaling are the whole of it."""

import json

import pytest

from benchmarks import ours
from benchmarks.bags import features
from benchmarks.data import MODES, Data
from benchmarks.fitting import fit
from benchmarks.quality.cases import CASES, Case
from benchmarks.quality.run import STORED, check, misses
from benchmarks.sequences.sessions import hit_rates, split


@pytest.mark.full
def test_sixteen_partitions_keep_the_quality_of_one(data_folder):
    data = Data(data_folder)
    params = {**MODES["skip-gram, negatives"], "maxIter": 3, "numThreads": 1}
    one, many = (
        data.quality(ours.train_here(data.corpus, 2, numPartitions=count, **params), ranked=True)
        for count in (1, 16)
    )
    assert one["analogy"] > 30
    assert many["analogy"] >= 0.95 * one["analogy"]
    assert many["wordsim"] >= one["wordsim"] - 0.03
    assert many["norm"] < 2 * one["norm"]


@pytest.mark.full
def test_shards_keep_the_quality_of_one_partition_with_a_tree(data_folder):
    data, params = Data(data_folder), {**MODES["CBOW, tree"], "maxIter": 3, "numThreads": 1}
    whole, split = (
        data.quality(ours.train_here(data.corpus, 2, **params, **more), ranked=True)["analogy"]
        for more in ({}, {"execution": "sharded", "numPartitions": 2})
    )
    assert split >= 0.97 * whole


@pytest.mark.full
@pytest.mark.parametrize(("params", "gain"), [({"transitions": 0}, 1.1), ({}, 1.01)], ids=str)
def test_features_raise_the_hit_rate_on_a_sparse_log(data_folder, params, gain):
    """Transitions already give rare items much of what features do."""
    folder = data_folder / "sessions"
    train, test = split(folder, "Beauty", validation=True)
    without, with_them = (
        float(hit_rates(fit([train], None, table, preset="sessions", **params), test)[0])
        for table in (None, features.features_of(folder, "Beauty"))
    )
    assert with_them > gain * without


def test_the_benchmark_names_each_bar_that_is_missed():
    case = Case("any", peers=("gensim",), margin=0.5, least=60, partitions=(16,))
    stored = {"gensim": {"accuracy": 60.4}}
    assert not misses(case, {1: {"accuracy": 60}, 16: {"accuracy": 57}}, stored)
    assert misses(case, {1: {"accuracy": 59.8}, 16: {"accuracy": 56}}, stored) == [
        "accuracy under 60",
        "accuracy behind gensim",
        "accuracy lost on 16 partitions",
    ]


def test_every_peer_of_the_benchmark_has_stored_scores():
    stored = json.loads(STORED.read_text())
    assert {name: set(peers) for name, peers in stored.items()} == {
        case.name: set(case.peers) for case in CASES if case.peers
    }


@pytest.mark.full
def test_the_small_cases_of_the_benchmark_reach_their_bars(data_folder):
    small = "20 Newsgroups, a fifth", "R8", "Online Retail"
    assert check(
        Data(data_folder), [c for c in CASES if c.task in small and "preset" not in c.params]
    )
