"""A fit that a release left half-done goes on from there, to the result of its unbroken run."""

import pytest
from scipy.sparse import coo_array

from sparkw2v import Word2Vec
from tests.promises import reading
from tests.promises.reading import V0_1, assert_holds, command, read_json

CHECKPOINTS = read_json(V0_1 / "record.json")["checkpoints"]


def assert_resumed(model, then):
    # A round that was trained again would not take the same time to seven digits.
    kept = reading.read_rounds(model)[: len(then["seconds"])]
    assert_holds([each["seconds"] for each in kept], then["seconds"])
    if "cells" in (now := reading.read_fit(model)):
        assert_topics_resumed(now, then["fit"], len(kept))
    else:
        assert_holds(now, then["fit"], reading.ACROSS_CPUS)


def assert_topics_resumed(now, then, kept):
    """The sweeps that were left draw other random numbers than they did, from the same chain."""
    assert_holds(now["rounds"][:kept], then["rounds"][:kept])
    for sweep, earlier in zip(now["rounds"], then["rounds"], strict=True):
        assert sweep["tokens"] == earlier["tokens"]
        assert sweep["logLikelihood"] == pytest.approx(earlier["logLikelihood"], rel=0.02)
    found, wanted = (
        coo_array((cells["customers"], (cells["term"], cells["topic"]))).toarray()
        for cells in (now["cells"], then["cells"])
    )
    assert abs(found - wanted).sum() < 0.05 * wanted.sum()


@pytest.mark.parametrize("name", [name for name, fit in CHECKPOINTS.items() if "command" in fit])
def test_a_command_resumes(stored, name):
    then = CHECKPOINTS[name]
    command(*then["command"].split(), "--checkpoint-dir", f"checkpoints/{name}", "--output", "new")
    assert_resumed("new", then)


@pytest.mark.parametrize(
    "name", [pytest.param("replicated-spark", marks=pytest.mark.any_spark), "sharded-spark"]
)
def test_an_estimator_resumes(spark, stored, name):
    then = CHECKPOINTS[name]
    estimator = Word2Vec(checkpointDir=str(stored / "checkpoints" / name), **then["params"])
    estimator.fit(reading.lines_of(spark, "corpus.txt")).save(str(stored / "new"))
    assert_resumed("new", then)
