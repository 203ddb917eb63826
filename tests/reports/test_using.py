"""The reports under a real mouse and keyboard."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sparkw2v.cli.main import main
from sparkw2v.reports import page as word_page
from sparkw2v.reports.charts import charts
from sparkw2v.reports.summary import facts
from sparkw2v.reports.topics import render_topics
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder
from tests.helpers import SMALL_ROWS, fit_here
from tests.reports.test_report import MARKUP, imported, texts
from tests.topics.helpers import ROWS, fit_topics

pytestmark = pytest.mark.slow

WORDS = ["město", "Alice", "Polish", "polish", *(f"word{n}" for n in range(116))]


@pytest.fixture
def page(show, monkeypatch):
    monkeypatch.setattr(word_page, "_MAP_WORDS", 100)
    opened = show(imported(WORDS))
    opened.locator("#map").scroll_into_view_if_needed()
    return opened


def view(page):
    return page.evaluate("['xaxis', 'yaxis'].map((axis) => element('map').layout[axis].range)")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def zoom(page):
    x, y = middle(page.locator("#map"))
    page.mouse.move(x - 200, y - 150)
    page.mouse.down()
    page.mouse.move(x + 50, y + 50, steps=4)
    page.mouse.up()
    page.wait_for_selector("#reset:enabled")


def test_a_double_click_among_the_dots_or_the_button_shows_all_and_keeps_the_search(page):
    whole = view(page)
    page.fill("#query", "Alice")
    found = texts(page, "#results .word")
    for go_back in (
        lambda: page.mouse.dblclick(*middle(page.locator("#map .textpoint").nth(2))),
        lambda: page.click("#reset"),
    ):
        zoom(page)
        assert view(page) != whole
        go_back()
        page.wait_for_selector("#reset:disabled")
        assert (view(page), page.input_value("#query")) == (whole, "Alice")
        assert texts(page, "#results .word") == found


def test_a_word_comes_into_view_and_stands_out_or_is_said_to_be_off_the_map(page):
    zoom(page)
    (left, right), xs = view(page)[0], page.evaluate("words.x")
    outside = WORDS[int(np.argmax(xs))]
    page.fill("#query", outside)
    (low, high) = view(page)[0]
    assert right < max(xs) < high and high - low == pytest.approx(right - left)
    assert texts(page, "#map .annotation") == [outside]
    page.fill("#query", WORDS[-1])
    assert (
        "not on the map" in page.text_content("#status") and len(texts(page, "#results li")) == 14
    )


def test_a_click_on_a_label_picks_that_word(page):
    for number in range(0, 40, 4):
        label = page.locator("#map .textpoint").nth(number)
        word = label.text_content()
        page.mouse.click(*middle(label))
        assert page.input_value("#query") == word


def test_case_and_accents_need_not_be_typed(page):
    for typed, word in (
        ("mesto", "město"),
        ("me\u030csto", "město"),
        (" alice", "Alice"),
        ("polish", "polish"),
    ):
        page.fill("#query", typed)
        assert page.text_content("#status") == f"Nearest to “{word}”"
    page.fill("#query", "POLISH")
    assert texts(page, "#results .word") == ["Polish", "polish"]


def test_names_are_shown_and_searched_in_place_of_ids(show):
    labels = [
        ("1", "Green tea pot"),
        ("2", "Red mug"),
        ("3", "Red mug"),
        ("4", MARKUP[1]),
        ("9", "x"),
    ]
    page = show(imported([1, 2, 3, 4, 5]), labels=labels)
    assert set(texts(page, "#results .word")) == {"Green tea pot", "Red mug", MARKUP[1], "5"}
    page.fill("#query", "pot GREEN")
    page.click("#results button")
    assert page.text_content("#status") == "Nearest to “Green tea pot” (1)"
    page.fill("#query", "Red mug")
    assert texts(page, "#results .cosine") == ["2", "3"]
    page.fill("#query", "3")
    assert (
        page.text_content("#status") == "Nearest to “Red mug” (3)"
        and not page.locator("img").count()
    )


def test_a_narrowed_window_is_drawn_as_a_narrow_one_is(show):
    model = fit_here(SMALL_ROWS, numPartitions=2, validationFraction=0.1)
    page = show(model)
    shapes = (
        "['.legend', '.nsewdrag'].map((part) => document.querySelector(`#time ${part}`).getBBox())"
    )
    sizes = f"{shapes}.map((box) => [box.y, box.width, box.height])"
    page.set_viewport_size({"width": 600, "height": 700})
    page.wait_for_timeout(700)
    resized = page.evaluate(sizes)
    assert resized == show(model).evaluate(sizes)


def test_a_short_fit_has_a_curve_and_its_figures_add_up(tmp_path):
    model_folder.save(fit_here(SMALL_ROWS, maxIter=4), ArrowFolder(tmp_path))
    model = model_folder.load(ArrowFolder(tmp_path))[0]
    drawn = {chart.name: chart for chart in charts(model)}
    (loss,), (speed,) = drawn["loss"].data, drawn["speed"].data
    assert len(model.training["rounds"]) == 4 and len(loss["x"]) == len(speed["x"]) > 10
    assert 0 < loss["x"][0] < loss["x"][-1] == 4 and loss["y"][-1] < 0.9 * loss["y"][0]
    assert "validationFraction" in drawn["loss"].note
    bars = sum(sum(trace["y"]) for trace in drawn["time"].data)
    assert bars == pytest.approx(model.training["seconds"])
    rounds = [{**model.training["rounds"][0], "tokens": 192_000, "seconds": 4.0}]
    timed = {**model.training, "rounds": rounds, "seconds": 9.0}
    shown = facts(replace(model, training=timed))
    names = "Tokens an epoch", "Tokens trained", "Time in all", "Time in 1 round", "Tokens a second"
    assert [shown[name] for name in names] == ["48,000", "192,000", "9.0 s", "4.0 s", "48,000"]


def test_the_cap_on_analogies_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = imported([f"w{n}" for n in range(30_001)], 2)
    model.vocabulary.counts = np.arange(30_001, 0, -1)
    model_folder.save(model, ArrowFolder("model"))
    Path("questions.txt").write_text("w0 w1 w2 w3\nw0 w1 w2 w30000\n")
    Path("names.csv").write_text("item,name\nw1,Tea\n")
    monkeypatch.setattr(word_page, "_MAP_WORDS", 10)
    assert main(["evaluate", "model", "--analogies", "questions.txt"]) == 0
    assert "(1 of 2 among the 30,000 most frequent words)" in capsys.readouterr().out
    report = "report model --analogies questions.txt --labels names.csv --output r.html"
    assert main(report.split()) == 0
    html = Path("r.html").read_text()
    assert "among the 30,000 most frequent words" in html
    assert json.loads(re.search('id="words">(.*?)</script>', html)[1])["names"][:2] == ["w0", "Tea"]


def test_any_word_finds_its_topics_and_documents_open_and_show_their_gaps(show):
    rows = [[*row[:2], f"rare{n}", f"rarer{n}", *row[2:]] for n, row in enumerate(ROWS)]
    model = fit_topics(rows, k=3, maxIter=20, minCount=2)
    page = show(model, render=render_topics)
    listed = set(texts(page, ".word"))
    page.fill(
        "#query", next(w for w in model.vocabulary.words.to_pylist() if w not in listed).upper()
    )
    home = re.search(r"is mostly in topic (\d)", page.text_content("#status"))[1]
    assert page.locator(f"section[data-number='{home}']").is_visible()
    page.fill("#query", "rare7")
    assert "is not in the vocabulary" in page.text_content("#status")
    page.fill("#query", "")
    for example in (example for topic in model.training["examples"] for example in topic):
        row = rows[example["row"]]
        assert example["text"].startswith(" ".join([*row[:2], "…", row[4]]))
    first, second = (page.locator("details").nth(n) for n in (0, 1))
    first.locator("p").click()
    second.locator("summary").press("Enter")
    assert page.locator("details[open]").count() == 2
