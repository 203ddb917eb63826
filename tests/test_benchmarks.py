"""The table of everything: its rows, their file, its pages, and a run on shrunken inputs."""

import sys
from argparse import Namespace
from types import SimpleNamespace

import pytest

from benchmarks.everything.__main__ import run_area
from benchmarks.everything.publish import CHART, FULL_TABLE, PAGE, format_texts, publish
from benchmarks.everything.results import COLUMNS, TIMES, Result, read_results, update_results
from benchmarks.everything.row import Row, Timed
from tests.helpers import ROOT, run


def row(ours, **options):
    return Row("work", "Python", "input", ours, "peer", lambda: Timed(0.6, "b"), **options)


def test_a_row_has_the_medians_their_ratio_and_whether_the_goal_is_met():
    ours = (Timed(seconds, "a") for seconds in (9.0, 0.1, 0.2, 0.2, 0.2, 0.2, 0.4))
    result = row(ours.__next__, goal=4, calls=100, warms_up=True, quality=str.__add__).measure()
    assert result.ours == [0.001, 0.002, 0.002, 0.002, 0.002, 0.004]
    times = ["2.00 ms (1.00\N{EN DASH}4.00)", "peer", "6.00 ms (6.00\N{EN DASH}6.00)"]
    assert result.cells()[3:] == [*times, f"**3.00{TIMES}**", f"4{TIMES}, missed", "ab"]


def test_the_table_goes_on_after_a_row_that_fails(monkeypatch, capsys):
    area = SimpleNamespace(rows=lambda _: [row(lambda: 1 / 0), row(lambda: Timed(0.3))])
    monkeypatch.setitem(sys.modules, "benchmarks.everything.area", area)
    assert run_area("area", None, Namespace(rows="", no_peers=False)) is None
    failed, timed = capsys.readouterr().out.splitlines()
    assert "FAILED: ZeroDivisionError" in failed and f"**2.00{TIMES}**" in timed
    assert failed.count("|") == timed.count("|") == len(COLUMNS) + 1


def fit_result(area, seconds, size="large"):
    return Result("Default `fit`", "Spark", size, "MLlib", [seconds], [60.0], 20, "", area, "a CPU")


def test_a_run_replaces_only_its_own_areas(tmp_path):
    path = tmp_path / "results.jsonl"
    update_results([fit_result("fit", 1), fit_result("fit", 2), fit_result("first", 3)], path)
    update_results([fit_result("fit", 4)], path)
    assert read_results(path) == [fit_result("fit", 4), fit_result("first", 3)]


def test_the_main_table_has_the_large_input_and_the_missed_goals(tmp_path):
    pytest.importorskip("matplotlib")
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    (tmp_path / PAGE).write_text("above\n<!-- generated -->\nstale\n<!-- end -->\nbelow\n")
    publish([fit_result("fit", 1, "small"), fit_result("fit", 6)], tmp_path)
    page = (tmp_path / PAGE).read_text()
    assert page.startswith("above") and page.endswith("below\n")
    assert f"; large | 6.00 s | MLlib: 60.0 s | **10.0{TIMES}** (goal 20{TIMES}, missed)" in page
    assert "2 goals, of which **1 are missed** (`fit` 1)" in page
    assert "stale" not in page and "small" not in page
    assert "| small | 1.00 s |" in (tmp_path / FULL_TABLE).read_text()
    assert (tmp_path / CHART).read_bytes().startswith(b"\x89PNG")


def test_the_pages_show_the_stored_runs():
    for path, text in format_texts(read_results()).items():
        assert (ROOT / path).read_text() == text, "run python -m benchmarks.everything.publish"


@pytest.mark.full
def test_every_row_runs(data_folder):
    pytest.importorskip("faiss"), pytest.importorskip("tomotopy")
    done = run(
        sys.executable, "-m", "benchmarks.everything", data_folder, "--scale", 0.02, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"{TIMES}** |") > 150
