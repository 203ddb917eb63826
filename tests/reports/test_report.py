import json
import re
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.reports import word_map
from sparkw2v.reports.charts import charts
from sparkw2v.reports.page import render
from sparkw2v.reports.summary import notebook_html
from sparkw2v.reports.topics import render_topics
from sparkw2v.vectors import Vectors
from sparkw2v.word2vec.evaluation.words import Score
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.search.neighbours import unit_rows
from tests.helpers import SMALL_ROWS, fit_here, run
from tests.topics.helpers import ROWS, fit_topics

MARKUP = [
    "</script>",
    "<img src=x onerror=alert(1)>",
    "<!--",
    "<script>",
    "<b>",
    "<br>",
    "<a href='x'>y</a>",
    "__proto__",
    "constructor",
    "$x$",
    "&amp;",
    "%{x}",
    "{{ 7 * 7 }}",
    "\"'\\",
    "é😀",
]


def imported(words, size=8):
    vectors = np.random.default_rng(1).standard_normal((len(words), size), np.float32)
    return Embedding(Vocabulary(pa.array(words)), vectors)


@pytest.fixture(scope="module")
def validated():
    """A fit, with a history whose figures are known."""
    model = fit_here(SMALL_ROWS, numPartitions=4)
    times = {"seconds": 10, "kernelSeconds": 12, "driverSeconds": 1, "validationSeconds": 0.5}
    rounds = [
        {**model.training["rounds"][0], **times, "loss": loss, "validationLoss": held_out}
        for loss, held_out in ((5, None), (4, 4.5), (3, 4.75))
    ]
    resolved = {**model.training["resolved"], "concurrentTasks": 2}
    history = {"rounds": rounds, "bestRound": 1, "stoppedEarly": True, "resolved": resolved}
    return replace(model, training={**model.training, **history})


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def assert_finds_neighbours(page, model, word):
    page.fill("#query", str(word))
    words, cosines = zip(*Vectors(model).most_similar(word, 14), strict=True)
    assert texts(page, "#results .word") == [str(word) for word in words]
    assert list(map(float, texts(page, "#results .cosine"))) == pytest.approx(cosines, abs=1e-3)


def test_markup_in_words_and_names_stays_text(show):
    model = replace(imported(MARKUP), params={"checkpointDir": MARKUP[1]})
    title = "</title>" + "".join(MARKUP)
    page = show(model, title, scores=[(MARKUP[1], "spearman", Score(None, 0, 3))])
    assert page.title().startswith(title) and texts(page, "h1") == [title]
    assert texts(page, ".settings dd") == [MARKUP[1]]
    assert texts(page, "#scores td")[:2] == [f"{MARKUP[1]}spearman", "undefined"]
    labels = set()
    for word in MARKUP:
        assert_finds_neighbours(page, model, word)
        labels.update(texts(page, "#map .textpoint, #map .annotation"))
    assert labels == set(MARKUP)
    for word in MARKUP:
        page.fill("#query", word)
        page.locator("#map .annotation").hover(force=True)
        assert page.text_content("#tip") == word
    assert page.locator("img, b, a, br").count() == 0


def test_a_trained_model_shows_every_part_on_wide_and_narrow_screens(show, validated):
    page = show(validated, scores=[("questions", "accuracy", Score(0.256, 1000, 2000))])
    assert page.locator(".chart:has(.trace)").count() == 5
    assert texts(page, "#loss .legendtext") == ["Training", "Validation", "Best round"]
    assert "25.6%" in texts(page, "#scores td")
    word = validated.vocabulary.words[3].as_py()
    assert_finds_neighbours(page, validated, word)
    page.click("#results button")
    assert page.input_value("#query") == Vectors(validated).most_similar(word, 1)[0][0]
    page.fill("#query", "no such word")
    assert "is not among them" in page.text_content("#status") and not texts(page, "#results li")
    page.locator("#map .point").nth(3).click(force=True)
    assert page.input_value("#query") in Vectors(validated)
    page.set_viewport_size({"width": 340, "height": 700})
    page.wait_for_timeout(500)  # plotly redraws a tenth of a second after a resize
    beside_the_scrollbar = page.evaluate("document.documentElement.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == beside_the_scrollbar <= 340


def test_ids_beyond_a_double_stay_exact(show):
    model = imported([2**62 + n for n in range(20)])
    assert_finds_neighbours(show(model), model, 2**62 + 1)


@pytest.mark.parametrize(
    ("build", "drawn", "neighbours"),
    [
        (lambda: imported(["only"]), 0, 0),
        (lambda: imported(["a", "b"], 1), 0, 1),
        (lambda: replace(imported(["a", "b", "c"]), vectors=np.zeros((3, 2), np.float32)), 0, 2),
        (lambda: fit_here(SMALL_ROWS, maxIter=0, maxVocabSize=20, vectorSize=1), 1, 14),
    ],
    ids=["one word", "one dimension", "zero vectors", "no rounds"],
)
def test_a_model_shows_what_it_has(show, build, drawn, neighbours):
    model = build()
    page = show(model)
    assert page.locator(".chart").count() == drawn
    assert page.locator("#map .trace").first.locator(".point").count() == len(model.vectors)
    assert len(texts(page, "#results li")) == neighbours


def test_each_second_of_a_round_is_shown_once(validated):
    found = {chart.name: chart.data for chart in charts(validated)}
    assert {trace["name"]: trace["y"][0] for trace in found["time"]} == {
        "Kernel": 6,
        "Merge and waiting": 2.5,
        "Driver": 1,
        "Validation": 0.5,
        "Outside the rounds": validated.training["preparationSeconds"],
    }
    curves = [(trace["x"], trace["y"]) for trace in found["loss"]]
    assert curves == [([1, 2, 3], [5, 4, 3]), ([2, 3], [4.5, 4.75]), ([2], [4.5])]


def test_a_large_model_gives_a_small_file_of_its_most_frequent_words(validated):
    wide = imported([f"{n} {'x' * 5000}" for n in range(2000)], 10_000)
    vocabulary = Vocabulary(wide.vocabulary.words, np.arange(1, 2001))
    training = {**validated.training, "rounds": validated.training["rounds"] * 20_000}
    html = render(Embedding(vocabulary, wide.vectors, training=training), "large")
    assert len(html.encode()) < 10e6
    names = json.loads(re.search('id="words">(.*?)</script>', html)[1])["names"]
    assert [int(name.split()[0]) for name in names] == list(range(1999, 1849, -1))


def test_the_map_keeps_clusters_that_a_projection_would_mix():
    generator = np.random.default_rng(1)
    planted = np.repeat(np.arange(20), 10)
    unit = unit_rows(np.eye(20)[planted] + generator.normal(0, 0.1, (200, 20)))
    places = word_map.positions(unit)
    assert (planted[cdist(places, places).argsort(axis=1)[:, 1]] == planted).all()


def test_a_notebook_gets_a_short_table_of_the_kept_round(validated):
    html = notebook_html(replace(validated, params={"negative": "<script>"}))
    assert "<script" not in html and len(html) < 1500
    assert "Validation loss</th><td>4.500" in html
    assert "Dimensions</th><td>8" in notebook_html(imported(["a"]))
    imports = "import sys, sparkw2v.reports.summary; print('plotly' in sys.modules)"
    assert run(sys.executable, "-c", imports).stdout == "False\n"


def test_topics_show_their_words_sizes_documents_and_curve(show):
    model = fit_topics([*ROWS, *[MARKUP[:12] * 3] * 60], k=6, maxIter=60)
    page = show(model, MARKUP[1], render=render_topics)
    order = np.argsort(-model.sizes, kind="stable")
    words, examples = model.describe(12)[0], model.training["examples"]
    assert texts(page, ".word") == [word for topic in order for word in words[topic]]
    assert set(MARKUP[:12]) <= set(texts(page, ".word"))
    assert texts(page, "blockquote p") == [e["text"] for topic in order for e in examples[topic]]
    assert f"{model.sizes.max():,} tokens" in texts(page, ".topics h2")[0]
    curve = page.evaluate("document.getElementById('logLikelihood').data[0].y")
    assert curve == [sweep["logLikelihood"] for sweep in model.training["sweeps"]]
    page.fill("#query", MARKUP[1].upper())
    assert page.locator(".topics section:visible").count() == 1
