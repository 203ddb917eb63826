"""The managed clusters' own settings, with none of ours, no shared folder and no libhdfs."""

import pytest

from benchmarks.managed.yarn import SHAPES
from tests.yarn.conftest import Application

pytestmark = [pytest.mark.full, pytest.mark.hadoop]

SIZES = 300_000, 3_000_000


def assert_served(result, words):
    assert result["words"] == words and result["keeps_order"]
    assert result["mean_error"] < 1e-7
    word, synonym = result["synonym"]
    assert result["neighbours"][word] == synonym


@pytest.mark.parametrize("mode", ["client", "cluster"])
@pytest.mark.parametrize("name", SHAPES)
def test_a_default_fit_is_trained_and_served(yarn, tmp_path, name, mode):
    shape, steps = SHAPES[name], [("fit_and_serve", words, {}) for words in SIZES]
    with yarn.nodes(shape, executors=3):
        job = Application(
            yarn, tmp_path, shape.settings() | {"spark.submit.deployMode": mode}, *steps
        )
        results = job.results()
    print(job.log, dict(job.peaks))
    for result, words in zip(results, SIZES, strict=True):
        assert_served(result, words)
    # The heaps here are far from full, so YARN's own check would let much more pass. Where every
    # worker holds an index of three million words, the smallest overhead is passed by a little.
    for heap in job.peaks.keys() - {0}:
        assert job.peaks[heap] < shape.container_megabytes - 0.95 * heap


@pytest.mark.parametrize("name", SHAPES)
def test_topics_are_fitted_by_a_gang(yarn, tmp_path, name):
    shape, step = SHAPES[name], ("fit_topics", 60_000, {"k": 8, "maxIter": 60})
    with yarn.nodes(shape, executors=3):
        job = Application(yarn, tmp_path, shape.settings(), step)
        (result,) = job.results()
    print(job.log, dict(job.peaks))
    assert "going on with one sampler" not in job.log
    assert result["tokens"] == 3_000_000 and sum(result["mix"]) == pytest.approx(1)
    themes = [{word[0] for word in words} for size, words in result["topics"] if size > 100_000]
    assert all(len(each) == 1 for each in themes) and set().union(*themes) == set("0123")


def test_cached_data_on_a_full_cluster_gives_way(yarn, tmp_path):
    shape, steps = SHAPES["emr-small"], [("fill_caches",), ("fit_and_serve", SIZES[0], {})]
    with yarn.nodes(shape, executors=1):
        job = Application(yarn, tmp_path, shape.settings(), *steps)
        assert_served(job.results()[1], SIZES[0])
    assert "letting go of executors that hold cached data" in job.log
