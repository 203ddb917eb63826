"""What the cost model makes of threads and links, and the figures that the docs take from it."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.cost_model import (
    Costs,
    Traffic,
    agreeing_calls,
    predict_reading,
    predict_seconds,
    predict_snapshots,
    serial_share,
)
from benchmarks.projection import plan_of, projected
from benchmarks.rounds import zipf_counts
from sparkw2v.word2vec.training.owners.group import piece_rows
from tests.helpers import ROOT


def modest_fit(owners=4, **more):
    return plan_of(zipf_counts(10**5, 10**8, False), 4, owners, **more)


@pytest.mark.parametrize("threads", [2, 8, 32])
def test_a_measured_efficiency_comes_back_from_its_serial_share(threads):
    costs = Costs(serial_share=serial_share(0.8, threads))
    assert costs.speed_up(threads) == pytest.approx(0.8 * threads)
    assert costs.speed_up(1) == 1
    assert serial_share(1.04, threads) == 0, "noise must not promise more than a perfect gain"


@pytest.mark.parametrize("owners", [0, 4])
def test_contention_slows_threads_and_nothing_else(owners):
    def seconds(threads, share):
        plan, use = modest_fit(owners, num_threads=threads)
        return predict_seconds(plan, use, 4, Costs(serial_share=share))

    assert seconds(1, 0.1) == seconds(1, 0)
    assert seconds(8, 0.1).training == pytest.approx(1.7 * seconds(8, 0).training)
    assert (seconds(8, 0.1).overhead > seconds(8, 0).overhead) == bool(owners)


def test_only_a_replica_of_several_stages_trains_while_it_fetches():
    plan, _ = modest_fit()
    traffic = Traffic.of(plan, np.array([0.01, 3.5]) * 4 * piece_rows(plan))
    assert traffic.calls.tolist() == [2 * 3, 2 * 3 * 4]
    assert traffic.staged.tolist() == [0, 0.75]


def test_no_work_hides_the_time_of_slow_links():
    plan, use = modest_fit()
    hidden, exposed = (
        predict_seconds(plan, use, 4, Costs(link_byte=1e-5, overlap=overlap)) for overlap in (1, 0)
    )
    assert hidden.links < exposed.links <= sum(hidden)


def test_agreeing_grows_with_the_depth_of_the_tree():
    assert [agreeing_calls(n) // 6 for n in (1, 2, 17, 18, 273, 274)] == [0, 1, 16, 17, 32, 33]


def test_snapshots_take_a_tenth_of_a_long_fit_and_one_round_has_none():
    plan, _ = modest_fit(rounds_per_epoch=1000)
    assert predict_snapshots(plan, 90, Costs(stored_byte=1e-8)) == pytest.approx(10 + 0.2)
    assert predict_snapshots(modest_fit(rounds_per_epoch=1)[0], 90, Costs()) == 0


def test_more_executors_do_not_build_the_vocabulary_sooner():
    plan, costs = modest_fit()[0], Costs()
    least = costs.read_start + plan.words * costs.read_word
    assert least < predict_reading(replace(plan, owners=10**6), costs) < least + 0.01


def test_the_docs_give_the_projection_of_the_default_costs():
    page = (ROOT / "docs" / "benchmarks.md").read_text()
    for fit in projected(Costs()):
        figures = fit.executors, sum(fit.rounds), fit.in_all, fit.on_driver
        assert " | ".join(f"{figure:,.0f}" for figure in figures) in page
