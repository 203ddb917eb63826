"""What a reader sees in the reports is whole, agrees with itself, and works on a phone."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from sparkw2v import TopicModel
from sparkw2v.reports.summary import name_tokens
from sparkw2v.reports.topics import render_topics
from sparkw2v.vectors import Vectors
from tests.helpers import SMALL_ROWS, fit_here
from tests.reports.test_report import MARKUP, imported, texts
from tests.reports.test_using import middle
from tests.topics.helpers import ROWS, fit_topics

pytestmark = pytest.mark.slow

PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def stopped():
    """A fit on four replicas that overfits, and so stops early."""
    rows = np.random.default_rng(1).integers(300, size=(600, 20)).astype(str).tolist()
    settings = {"validationFraction": 0.2, "earlyStoppingPatience": 2, "maxIter": 60}
    model = fit_here(rows, numPartitions=4, **settings)
    assert model.training["stoppedEarly"]
    return model


@pytest.fixture(scope="module")
def shop():
    """Items with names, of which the last 40 were seen once."""
    model = imported([f"{20_000 + n}A" for n in range(200)])
    model.vocabulary.counts = np.append(np.arange(1200, 240, -6), [1] * 40)
    kinds = ["LUNCH BAG"] * 5 + ["MUG"] * 68 + ["JAR"] * 127
    names = [f"RETROSPOT HEART DESIGN {kind} {n}" for n, kind in enumerate(kinds)]
    return model, list(zip(model.vocabulary.words.to_pylist(), names, strict=True))


def tiles(page):
    return dict(zip(texts(page, ".facts dt"), texts(page, ".facts dd"), strict=True))


def note(page, name):
    return page.text_content(f"section:has(#{name}) .note")


def traces(page, name):
    return {trace["name"]: trace for trace in page.evaluate(f"element('{name}').data")}


def narrow(page):
    page.set_viewport_size(PHONE)
    drawings = "[...document.querySelectorAll('.chart .main-svg')]"
    page.wait_for_function(f"() => {drawings}.every((svg) => svg.clientWidth < 340)")


def assert_nothing_is_cut_or_crowded(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    overflows = "all => all.filter((one) => one.scrollWidth > one.clientWidth).length"
    assert not page.eval_on_selector_all(".word, .facts dd", overflows)
    assert len({tile.bounding_box()["height"] for tile in page.locator(".facts dd").all()}) == 1
    for chart in page.locator(".chart").all():
        boxes = chart.locator(".xtick text").evaluate_all(
            "all => all.map((tick) => tick.getBoundingClientRect()).map((b) => [b.left, b.right])"
        )
        assert all(right + 4 < left for (_, right), (left, _) in pairwise(sorted(boxes)))


def test_the_loss_tile_is_the_end_of_the_curve_and_a_rise_is_explained(show):
    model = fit_here(SMALL_ROWS, maxIter=4)
    falling = [[tokens, seconds, 4 - n / 100] for n, (tokens, seconds, _) in enumerate(model.curve)]
    assert "can rise" not in note(show(replace(model, curve=falling)), "loss")
    falling[-1][2] = 3.987
    page = show(replace(model, curve=falling))
    assert tiles(page)["Training loss"] == "3.987" == str(traces(page, "loss")["Training"]["y"][-1])
    assert "can rise" in note(page, "loss") and len(texts(page, "#loss .xtick")) > 2


def test_a_brief_fit_has_figures_and_a_reason_in_place_of_curves(show):
    page = show(fit_here(SMALL_ROWS[:1000], maxIter=1))
    shown = tiles(page)
    assert texts(page, ".figure") == [shown["Training loss"], shown["Tokens a second"]]
    assert all("too few points for a curve" in note(page, name) for name in ("loss", "speed"))


def test_replicas_that_stopped_early_show_the_kept_round(show, stopped):
    page, kept = show(stopped), stopped.training["bestRound"] + 1
    drawn, shown = traces(page, "loss"), tiles(page)
    assert drawn["Best round"]["x"] == [kept] and kept < drawn["Training"]["x"][-1]
    for name in ("Training", "Validation"):
        loss = drawn[name]["y"][drawn[name]["x"].index(kept)]
        assert shown[f"{name} loss"] == f"{loss:.3f}"
    assert f"those of round {kept}. Training stopped early." in note(page, "loss")
    assert {"Kernel", "Merge and waiting", "Validation"} <= traces(page, "time").keys()
    assert_nothing_is_cut_or_crowded(page)
    narrow(page)
    assert_nothing_is_cut_or_crowded(page)


def test_a_click_picks_the_word_that_the_tooltip_names(show, stopped):
    page = show(stopped)
    page.locator("#map").scroll_into_view_if_needed()
    dots, picked = page.locator("#map .trace").first.locator(".point"), set()
    for number in range(0, 300, 14):
        page.mouse.move(*middle(dots.nth(number)))
        named = page.text_content("#tip:visible")
        page.mouse.down()
        page.mouse.up()
        assert page.input_value("#query") == named
        picked.add(named)
        page.mouse.click(0, 0)  # or the next might make a double-click
    assert len(picked) > 10


def test_matches_are_counted_and_listed_whole_on_request(show, shop):
    page = show(shop[0], labels=shop[1])
    page.fill("#query", "lunch bag")
    assert page.text_content("#status").startswith("5 items match") and page.is_hidden("#more")
    page.fill("#query", "mug")
    assert page.text_content("#status").startswith("68 items match")
    assert len(texts(page, "#results li")) == 14
    page.get_by_text("Show all 68").click()
    assert texts(page, "#results .word") == [name for _, name in shop[1] if "MUG" in name]
    assert set(texts(page, "#map .textpoint")) <= {name for _, name in shop[1]}
    assert_nothing_is_cut_or_crowded(page)
    narrow(page)
    assert_nothing_is_cut_or_crowded(page)


def test_neighbours_have_counts_and_a_floor_that_moves(show, shop):
    model, page = shop[0], show(shop[0])
    counts = dict(zip(model.vocabulary.words.to_pylist(), model.vocabulary.counts, strict=True))
    every = [item for item, _ in Vectors(model).most_similar("20003A", 199)]
    assert min(counts[item] for item in every[:14]) == 1
    page.fill("#query", "20003A")
    for key, floor in (("Shift", 10), ("End", 1000), ("Home", 1)):
        page.press("#floor", key)
        expected = [item for item in every if counts[item] >= floor][:14]
        assert texts(page, "#results .word") == expected
        assert texts(page, "#results .count") == [f"{counts[item]:,}×" for item in expected]  # noqa: RUF001
        assert (f"{floor:,} times" if floor > 1 else "once") in page.text_content("#least")
    assert tiles(page)["Items"] == "200"
    assert not re.search(r"\bwords?\b", page.inner_text(".explore") + note(page, "coverage"))


def test_tokens_are_called_what_they_are():
    words = imported(["tea", "1999", "jam"])
    assert name_tokens(words) == "word" and name_tokens(imported([1, 2])) == "item"
    assert name_tokens(replace(words, params={"preset": "graphs"})) == "node"


def test_a_swipe_on_any_chart_scrolls_and_a_tap_picks(browser, show, stopped):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be sent touches")
    page = show(stopped)
    narrow(page)
    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def touch(x, y, moves):
        for kind, rise in (("Start", 0), *(("Move", 20 * n) for n in range(1, moves + 1))):
            points = [{"x": x, "y": y - rise}]
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_timeout(150)  # a finger that rests before it lifts leaves the page still
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    for name in ("loss", "map"):
        page.evaluate(f"element('{name}').scrollIntoView({{block: 'center'}})")
        before = page.evaluate("scrollY")
        touch(*middle(page.locator(f"#{name}")), moves=5)
        page.wait_for_function(f"() => scrollY > {before + 50}", timeout=5000)
    assert page.is_disabled("#reset") and page.is_hidden(".mouse")
    label = page.locator("#map .textpoint").first
    label.scroll_into_view_if_needed()
    word = label.text_content()
    touch(*middle(label), moves=0)
    assert page.input_value("#query") == word
    page.click("#zoom")
    page.wait_for_selector("#reset:enabled")
    assert texts(page, "#map .annotation") == [word]


def test_topics_are_searched_word_by_word(show):
    rows = [*ROWS, *[["new", "york", "theory", "los_angeles"] * 4] * 40]
    page = show(fit_topics(rows, k=6, maxIter=40), render=render_topics)

    def search(typed):
        page.fill("#query", typed)
        return set(texts(page, ".topics section:visible .word")), page.text_content("#status")

    words, status = search("New York")
    assert {"new", "york"} <= words and status.count("is mostly in") == 2 and "rare" not in status
    assert search("los angeles")[0] == search("the new york")[0] == words
    assert {"york", "t1w0"} <= search("york t1w0")[0]
    words, status = search("the")
    assert not words and "“the” is not in the vocabulary" in status
    assert page.get_attribute("#completions option", "value") == "theory"


def test_topics_show_their_coherence_titles_and_validation(show):
    model = fit_topics(k=25)
    coherence, order = TopicModel(model).coherence(ROWS), np.argsort(-model.sizes, kind="stable")
    model.training["coherence"] = coherence.tolist()
    model.training["sweeps"][9]["validationPerplexity"] = 31.5
    row = model.training["examples"][order[0]][0]["row"]
    page = show(model, render=render_topics, titles={row: MARKUP[1]})
    assert texts(page, ".coherence") == [f"{score:.2f}" for score in coherence[order]]
    assert traces(page, "coherence")["Coherence"]["y"] == coherence[order].tolist()
    assert tiles(page)["Mean coherence"] == f"{coherence.mean():.3f}"
    assert traces(page, "validationPerplexity")["Validation perplexity"]["x"] == [10]
    assert texts(page, "summary small")[0].startswith(f"{MARKUP[1]} · ")
    assert_nothing_is_cut_or_crowded(page)
    narrow(page)
    assert_nothing_is_cut_or_crowded(page)
