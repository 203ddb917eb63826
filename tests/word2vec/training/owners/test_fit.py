"""A model on owners has the bits of one on the driver, whatever the fit does."""

import gc
import json
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest

from sparkw2v.backends.local import LocalBackend, LocalPeers
from sparkw2v.errors import DivergedError, InputError, PlacementError
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.training import placement
from sparkw2v.word2vec.training.backend import Executors
from sparkw2v.word2vec.training.owners import group, store
from sparkw2v.word2vec.training.replicated import store as driver_store
from tests.helpers import MODES, SMALL, SMALL_ROWS, assert_same_bits, fit_here, recovery, total
from tests.word2vec.training.owners.helpers import fit_owners_here
from tests.word2vec.training.sharded.helpers import in_memory

ROWS = SMALL_ROWS[:600]
BOTH = {"negative": 2, "hs": True, "numPartitions": 5, "roundsPerEpoch": 3}
EXACT = "round", "tokens", "examples", "loss", "validationLoss", "refusedMerges", "deltaBytes"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Makes a tiny model take several calls, blocks and levels of the tree."""
    monkeypatch.setattr(group, "PIECE_BYTES", 3000)
    monkeypatch.setattr("sparkw2v.network.group.FAN_OUT", 2)
    for module in ("owners.store", "owners.fit"):
        monkeypatch.setattr(f"sparkw2v.word2vec.training.{module}.PART_BYTES", 5000)
    monkeypatch.setattr("sparkw2v.backends.local.PART_BYTES", 2000)


@pytest.fixture
def rounded(monkeypatch):
    monkeypatch.setattr(placement, "MODEST_BYTES", 0)


def assert_same_fit(model, other, keys=EXACT):
    assert_same_bits(model, other)
    ours, theirs = (
        [[r[key] for key in keys] for r in m.training["rounds"]] for m in (model, other)
    )
    assert ours == theirs


CASES = {
    **MODES,
    "subsampled, with wide windows": {**BOTH, "sample": 1e-3, "windowType": "row"},
    "an average": {"merge": "average"},
    "more replicas than report moments": {"numPartitions": 11},
    "no epoch": {"maxIter": 0},
    "wide vectors": {"vectorSize": 1030, "roundsPerEpoch": 1, "negative": 1},
}


@pytest.mark.parametrize("name", CASES)
def test_both_placements_give_the_same_bits(name):
    params = {"numPartitions": 4, "roundsPerEpoch": 3, **CASES[name]}
    model = fit_owners_here(ROWS, **params)
    assert model.training["resolved"]["modelPlacement"] == "executors"
    assert_same_fit(model, fit_here(ROWS, **params))


@pytest.mark.parametrize("mode", MODES)
def test_a_lone_replica_sends_the_bits_that_the_driver_trains_in_place(mode):
    params = {"numPartitions": 1, "roundsPerEpoch": 3, "maxIter": 2, **MODES[mode]}
    model, in_place = fit_owners_here(ROWS, **params), fit_here(ROWS, **params)
    assert_same_fit(model, in_place, [key for key in EXACT if key != "deltaBytes"])
    assert total(in_place, "deltaBytes") == 0 < total(model, "deltaBytes")


@pytest.mark.parametrize("owners", [1, 2, 5])
def test_16_bit_rows_apply_to_both_and_to_any_number_of_owners(owners, monkeypatch):
    exact = fit_here(ROWS, **BOTH)
    monkeypatch.setattr(placement, "MODEST_BYTES", 0)
    model = fit_owners_here(ROWS, owners, **BOTH)
    assert model.training["resolved"]["concurrentTasks"] == owners
    assert_same_fit(model, fit_here(ROWS, **BOTH))
    assert 0 < abs(model.vectors - exact.vectors).max() < 0.05 * abs(exact.vectors).max()


@pytest.mark.parametrize("trains_first", [False, True])
def test_owners_that_cannot_run_cost_a_checkpoint_nothing(trains_first, tmp_path, monkeypatch):
    class Unreachable(LocalPeers):
        def run(self, job, receive):
            if trains_first:
                super().run(job, receive)
            raise PlacementError("no route")

    params = {"numPartitions": 2, "validationFraction": 0.1, "roundsPerEpoch": 3}
    expected, params["checkpointDir"] = fit_here(SMALL_ROWS, **params), str(tmp_path)
    monkeypatch.setattr("sparkw2v.backends.local.LocalPeers", Unreachable)
    monkeypatch.setattr("sparkw2v.corpus.local.SpooledCorpus.close", lambda _: None)  # as on Spark
    monkeypatch.setattr("sparkw2v.word2vec.training.placement.MODEST_BYTES", 0)
    monkeypatch.setattr(
        "sparkw2v.word2vec.training.placement._Plans._for_its_size", lambda _, plan: plan
    )
    outcome = pytest.raises(PlacementError) if trains_first else nullcontext()
    with (
        patch.object(LocalBackend, "executors", return_value=Executors(2, 1, 1, True, True)),
        outcome,
    ):
        fit_here(SMALL_ROWS, **params)
    assert json.loads((tmp_path / "checkpoint.json").read_text())["rounds"]
    assert_same_bits(fit_here(SMALL_ROWS, **params), expected)


def test_owners_draw_the_first_vectors_in_blocks():
    rows = np.arange(300).reshape(-1, 10).astype(str).tolist()
    params = {"vectorSize": 2051, "minCount": 1, "maxIter": 0, "numPartitions": 2}
    with patch("sparkw2v.word2vec.training.initial_state._DRAWS_PER_BLOCK", 1):
        assert_same_bits(fit_owners_here(rows, **params), fit_here(rows, **params))


def test_threads_share_a_fetched_replica():
    model = fit_owners_here(SMALL_ROWS, 4, numPartitions=2, numThreads=2, maxIter=3, negative=5)
    assert recovery(SMALL, model) > 0.95
    assert total(model, "tokens") == 3 * SMALL.rows.size


def test_a_replica_fetches_only_the_rows_that_it_touches(rounded):
    rows = np.arange(20_000).reshape(-1, 10).astype(str).tolist()
    with patch.object(group, "PIECE_BYTES", 1 << 20):
        model = fit_owners_here(rows, 2, minCount=1, negative=1, numPartitions=2, roundsPerEpoch=5)
    fetched, sent = total(model, "fetchedBytes") / (32 + 4), total(model, "deltaBytes") / (16 + 12)
    # Each token touches its input row, its output row and at most one negative.
    assert 2 * 20_000 <= sent <= fetched <= 3 * 20_000


def test_a_model_goes_on_with_frozen_words(rounded):
    earlier = fit_here([[word for word in row if int(word[1:]) < 100] for row in ROWS], **BOTH)
    given = FitInputs(earlier, ["w1", "w12"])
    model = fit_owners_here(ROWS, given=given, **BOTH)
    assert_same_fit(model, fit_here(ROWS, given=given, **BOTH))
    same = (model.vectors[: len(earlier.vectors)] == earlier.vectors).all(axis=1)
    assert set(earlier.vocabulary.words.filter(same).to_pylist()) == {"w1", "w12"}


def dying_at(number):
    """Makes both stores die at the start of a round."""
    trains = {kind: kind.train for kind in (store.OwnerStore, driver_store.DriverStore)}

    def train(self, round_, *rest):
        if round_.number == number:
            raise KeyboardInterrupt
        return trains[type(self)](self, round_, *rest)

    return [patch.object(kind, "train", train) for kind in trains]


OVERFITTING = {
    **{"negative": 2, "numPartitions": 3, "maxIter": 30, "roundsPerEpoch": 1, "stepSize": 0.1},
    **{"validationFraction": 0.3, "earlyStoppingPatience": 3, "stepSchedule": "constant"},
}


@pytest.mark.parametrize(("first", "then"), [(3, 2), (3, 0), (0, 2)], ids=str)
def test_either_placement_resumes_the_others_checkpoint(tmp_path, rounded, first, then):
    def fit(owners, **params):
        if owners:
            return fit_owners_here(ROWS[:200], owners, **OVERFITTING, **params)
        return fit_here(ROWS[:200], **OVERFITTING, **params)

    expected, saving = fit(0), {"checkpointDir": str(tmp_path), "checkpointInterval": 1}
    last = len(expected.training["rounds"]) - 1
    assert expected.training["bestRound"] == last - 3, "the best weights must be restored too"
    on_owners, on_driver = dying_at(last)
    with on_owners, on_driver, pytest.raises(KeyboardInterrupt):
        fit(first, **saving)
    saved = json.loads((tmp_path / "checkpoint.json").read_text())["rounds"]
    resumed = fit(then, **saving)
    assert len(saved) == last and resumed.training["rounds"][:last] == saved
    assert_same_fit(resumed, expected)
    assert len(list(tmp_path.glob("round-*"))) == 1


def test_a_damaged_checkpoint_is_named(tmp_path):
    params = {**BOTH, "checkpointDir": str(tmp_path), "checkpointInterval": 1}
    fit_owners_here(ROWS, **params)
    next(tmp_path.glob("round-*/weights/00001.parquet")).write_bytes(b"cut")
    with pytest.raises(InputError, match=r"cannot read .*weights/00001\.parquet"):
        fit_owners_here(ROWS, **params)


def test_divergence_is_named():
    with pytest.raises(DivergedError, match="lower stepSize"):
        fit_owners_here(ROWS, stepSize=1e30, **BOTH)


def test_the_callback_hears_each_round_once_and_can_stop_the_fit():
    hear = []
    model = fit_owners_here(ROWS, given=FitInputs(callback=hear.append), **BOTH)
    assert hear == model.training["rounds"]
    with pytest.raises(ZeroDivisionError):
        fit_owners_here(ROWS, given=FitInputs(callback=lambda _: 1 / 0), maxIter=10_000, **BOTH)


def test_a_large_model_stays_in_its_folder_and_trains_on_from_there(tmp_path, monkeypatch):
    scratch, params = tmp_path / "scratch", {**BOTH, "scratchDir": str(tmp_path / "scratch")}
    expected = fit_here(ROWS, **BOTH)
    assert_same_bits(fit_owners_here(ROWS, **params), expected)
    assert not list(scratch.iterdir())

    monkeypatch.setattr(placement, "LARGE_BYTES", 0)
    model = fit_owners_here(ROWS, **params)
    assert model.in_storage and len(model.vectors.edges) > 3
    model_folder.save(model, folder := ArrowFolder(tmp_path / "model"))
    del model
    gc.collect()
    assert not list(scratch.iterdir())
    loaded, _ = model_folder.load(folder, for_tasks=lambda: folder)
    assert loaded.in_storage
    assert_same_bits(in_memory(loaded), expected)
    went_on = fit_here(ROWS, given=FitInputs(expected), **BOTH)
    assert_same_bits(fit_owners_here(ROWS, given=FitInputs(loaded), **BOTH), went_on)
    assert_same_bits(fit_here(ROWS, given=FitInputs(loaded), **BOTH), went_on)
