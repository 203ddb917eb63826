"""Whole fits on a GPU, with every feature that is built on replicas."""

import threading
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from benchmarks import corpora
from sparkw2v.corpus.chunks import annotated
from sparkw2v.errors import DivergedError, InputError
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.training.backend import Executors
from sparkw2v.word2vec.training.devices import CudaDevice
from sparkw2v.word2vec.trees import Tree
from tests.helpers import MODES, fit_here, recovery, total

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]
PLANTED = corpora.topical(words=60, topics=6, rows=1200, length=10, purity=0.85)
ROWS = [line.split() for line in PLANTED.text().splitlines()]


def fit(rows=ROWS, **params):
    usual = {"device": "cuda", "numThreads": None, "maxIter": 3, "stepSize": 0.05, "windowSize": 3}
    return fit_here(rows, cores=1, **usual | params)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("mode", MODES)
def test_planted_topics_are_recovered_with_the_processors_loss(mode, partitions):
    params = {**MODES[mode], "numPartitions": partitions, "validationFraction": 0.1}
    model, peer = fit(**params), fit(**params, device="cpu")
    assert recovery(PLANTED, model) > 0.95
    assert total(model, "tokens") == total(peer, "tokens")
    assert total(model, "refusedMerges") == 0
    for figure in ("loss", "validationLoss"):
        ours, theirs = (found.training["rounds"][-1][figure] for found in (model, peer))
        assert ours == pytest.approx(theirs, rel=0.03)


def test_the_model_may_lie_on_owners():
    params = {**MODES["cbow-negatives"], "numPartitions": 3, "validationFraction": 0.1}
    train, lock = CudaDevice.train, threading.Lock()

    def in_turn(*given):  # the two owners are threads, and have one GPU between them
        with lock:
            return train(*given)

    with (
        patch("sparkw2v.backends.local.LocalBackend.executors", return_value=Executors(1, 2)),
        patch.object(CudaDevice, "train", in_turn),
    ):
        model = fit(modelPlacement="executors", **params)
    assert model.training["resolved"]["concurrentTasks"] == 2 and total(model, "cardBytes")
    assert recovery(PLANTED, model) > 0.95
    ours, theirs = (found.training["rounds"][-1] for found in (model, fit(**params)))
    assert ours["validationLoss"] == pytest.approx(theirs["validationLoss"], rel=0.03)


def test_rows_have_weights():
    weights = pa.array([0.01 if at % 4 else 4.0 for at in range(len(ROWS))])
    model = fit(annotated(pa.array(ROWS), {"weight": weights}), **MODES["cbow-negatives"])
    assert recovery(PLANTED, model) > 0.95
    assert total(model, "tokens") == model.trained_params["maxIter"] * PLANTED.rows.size


def test_a_given_tree_is_trained():
    first = fit(device="cpu")
    random = np.random.default_rng(0)
    tree = Tree(first.tree, np.arange(59), first.vocabulary.words.take(random.permutation(60)))
    model = fit(given=FitInputs(tree=tree), architecture="cbow")
    assert (model.tree != first.tree).any()
    assert recovery(PLANTED, model) > 0.9


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_model_goes_on_with_frozen_words(partitions):
    params = {**MODES["cbow-negatives"], "numPartitions": partitions}
    earlier = fit([[word for word in row if int(word[1:]) < 30] for row in ROWS], **params)
    model = fit(given=FitInputs(earlier, ["w1", "w8"]), **params)
    same = (model.vectors[:30] == earlier.vectors).all(axis=1)
    assert set(earlier.vocabulary.words.filter(same).to_pylist()) == {"w1", "w8"}
    assert recovery(PLANTED, model) > 0.95


def test_a_checkpoint_is_resumed(tmp_path):
    def stop(record):
        if record["epoch"] == 2:
            raise KeyboardInterrupt

    params = {**MODES["cbow-tree"], "roundsPerEpoch": 1, "checkpointInterval": 1}
    params["checkpointDir"], resumed = str(tmp_path), []
    with pytest.raises(KeyboardInterrupt):
        fit(given=FitInputs(callback=stop), **params)
    with pytest.raises(InputError, match="made with device = 'cuda', not 'cpu'"):
        fit(**params, device="cpu")
    model = fit(given=FitInputs(callback=resumed.append), **params)
    assert [record["epoch"] for record in resumed] == [2]
    assert total(model, "tokens") == 3 * PLANTED.rows.size
    assert recovery(PLANTED, model) > 0.95


@pytest.mark.parametrize("mode", MODES)
def test_a_vocabulary_of_one_word(mode):
    assert np.isfinite(fit([["a"] * 50] * 20, **MODES[mode]).vectors).all()


@pytest.mark.parametrize("step", [30.0, 1e300])
def test_divergence_is_reported(step):
    with pytest.raises(DivergedError, match="lower stepSize"):
        fit(ROWS[:100], stepSize=step, maxIter=1)


def test_threads_are_warned_of():
    with pytest.warns(UserWarning, match="numThreads has no effect when device is cuda"):
        assert fit(ROWS[:50], numThreads=4).training["resolved"]["numThreads"] == 1


@pytest.mark.parametrize(
    ("params", "complaint"),
    [
        ({"vectorSize": 1025}, "'cuda' takes a vectorSize of at most 1,024"),
        ({"execution": "sharded"}, "execution 'sharded' does not run on device 'cuda'"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(params, complaint):
    with pytest.raises(InputError, match=complaint):
        Settings.from_params({"device": "cuda", **params})
