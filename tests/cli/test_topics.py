import json
import re
from pathlib import Path

import numpy as np
import pytest

from sparkw2v import TopicModel
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.topics import model_folder as topic_folder
from sparkw2v.topics.settings import TopicSettings
from sparkw2v.topics.words import read_word_lists
from tests.helpers import ROOT, run
from tests.topics.helpers import ROWS, assert_same_topics

FLAGS = "--k 5 --max-iter 12 --min-count 1 --num-partitions 2"
TOPICS = f"topics docs.txt --master none {FLAGS} --output"


@pytest.fixture(autouse=True)
def documents(cli):
    Path("docs.txt").write_text("\n\n".join(" ".join(["the", *row]) for row in ROWS))


def load(path):
    return topic_folder.load(ArrowFolder(path))[0]


def test_topics_are_printed_saved_and_reported(cli):
    code, out, err = cli(f"{TOPICS} model --stop-words english --report one.html")
    assert code == 0 and len(out.splitlines()) == 6 and " the " not in out
    assert "sweep 12/12: log-likelihood" in err and "s a sweep, topics of" in err
    assert cli("report model --output two.html").code == 0
    assert Path("one.html").read_bytes() == Path("two.html").read_bytes()
    assert "add --overwrite" in cli(f"{TOPICS} model").err
    assert "holds a 'sparkw2v topic model'" in cli("similar model the").err


def test_the_reports_show_the_titles_that_are_given(cli):
    Path("titles.csv").write_text(",title\n" + "".join(f"{n},Page {n}\n" for n in range(800)))
    assert cli(f"{TOPICS} model --labels titles.csv --report one.html").code == 0
    assert cli("report model --labels titles.csv --output two.html").code == 0
    row = load("model").training["examples"][0][0]["row"]
    assert all(f">Page {row}<" in Path(name).read_text() for name in ("one.html", "two.html"))
    assert "add --report" in cli(f"{TOPICS} other --labels titles.csv").err
    Path("titles.csv").write_text("url,title\na.html,Page\n")
    assert (
        "must number the documents" in cli("report model --labels titles.csv --output 3.html").err
    )


def test_topics_that_common_words_lead_are_warned_of(cli):
    random, common = np.random.default_rng(1), ["the", "of", "and", "a"] * 2
    rows = ([*common, *map(str, n % 5 * 70 + random.integers(70, size=20))] for n in range(200))
    Path("docs.txt").write_text("\n".join(map(" ".join, rows)))
    assert "best words of many topics; drop such words with --stop-words english" in (
        cli(f"{TOPICS} one").err
    )
    Path("docs.txt").write_text(re.sub("[a-z]+", r"ž\g<0>", Path("docs.txt").read_text()))
    assert "--stop-words FILE" in cli(f"{TOPICS} two").err
    Path("docs.txt").write_text(re.sub(r"ž\w+", "", Path("docs.txt").read_text()))
    assert "warning" not in cli(f"{TOPICS} three").err


def test_word_lists_are_lowered_with_the_text(cli):
    Path("docs.txt").write_text("İÇİN için ΟΔΌΣ οδός δρόμος ve\n" * 9)
    Path("stop.txt").write_text("İçin")
    Path("up.txt").write_text("Οδός\tΔΡΌΜΟΣ")  # noqa: RUF001
    outcome = cli(f"{TOPICS} model --lowercase --stop-words stop.txt --backoff-file up.txt")
    assert "warning" not in outcome.err
    assert load("model").vocabulary.words.to_pylist() == ["οδός", "ve", "δρόμος"]


def test_json_and_a_config_file(cli):
    Path("c.toml").write_text("drop-top = 1\nk = 9")
    result = json.loads(cli(f"{TOPICS} model --config c.toml --json").out)
    assert (result["k"], result["words"], result["documents"]) == (5, 150, 400)
    assert [len(topic["terms"]) for topic in result["topics"]] == [10] * 5
    Path("c.toml").write_text("vector-size = 9")
    assert "unknown key 'vector-size'" in cli(f"{TOPICS} other --config c.toml").err


def test_an_encoded_corpus_gives_the_same_topics(cli):
    assert cli("encode docs.txt --master none --min-count 1 --output encoded").code == 0
    cli(f"{TOPICS} plain --drop-top 1")
    cli(f"topics encoded --master none {FLAGS} --output again --drop-top 1")
    assert_same_topics(load("plain"), load("again"))


def test_word_lists_as_people_save_them(cli):
    Path("stop.txt").write_bytes(b"\xef\xbb\xbfthe \r\n\r\nt0w0")
    Path("map.tsv").write_bytes(b"\xef\xbb\xbft1w0\tt1 \r\n\r\nt1w1 t1\r\nt1w1\tt1\t")
    assert cli(f"{TOPICS} model --stop-words stop.txt --backoff-file map.tsv").code == 0
    assert load("model").terms.starts == (0, 149, 297)


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [
        ("a\tb\nc\n", 1, "map.tsv, line 2: expected a term, a tab and a coarser term"),
        ("a\tb\na\tc\n", 1, "line 2: 'a' already backs off to 'b'"),
        ("a\tb\nb\ta\n", 1, "map.tsv: the back-off map has a cycle: 'a' -> 'b' -> 'a'"),
        ("\n", 1, "map.tsv is empty"),
        ("a\tb\n", 0, "warning: --backoff-file maps no word"),
    ],
)
def test_faulty_back_off_maps(cli, content, code, message):
    Path("map.tsv").write_text(content)
    outcome = cli(f"{TOPICS} model --backoff-file map.tsv")
    assert outcome.code == code and message in outcome.err
    assert Path("model").exists() == (code == 0)


def test_a_back_off_map_may_be_quoted(tmp_path):
    (path := tmp_path / "map.tsv").write_text('"runs"\t"run"\n"\tquote\n')
    lists = read_word_lists(TopicSettings(backoff_file=str(path)))
    assert lists.backoff == {"runs": "run", '"': "quote"}


def test_a_missing_list_is_named(cli):
    assert "cannot read french: No such file" in cli(f"{TOPICS} m --stop-words french").err


@pytest.mark.full
def test_the_job_gives_the_bits_of_a_fit_without_spark(cli):
    job = ROOT / "jobs" / "train_topics.py"
    done = run(
        "spark-submit", "--master", "local[2]", job, "docs.txt", *FLAGS.split(), "--output", "job"
    )
    assert done.returncode == 0, done.stderr
    cli(f"{TOPICS} here")
    assert_same_topics(load("job"), load("here"))


def test_a_fit_stores_each_topics_coherence_for_its_report(cli):
    result = json.loads(
        cli(f"{TOPICS} model --drop-top 1 --min-count 20 --report r.html --json").out
    )
    scores = TopicModel.load("model").coherence("docs.txt")
    np.testing.assert_allclose(load("model").training["coherence"], scores)
    assert result["coherence"] == pytest.approx(scores.mean())
    assert all(f'"coherence">{score:.2f}<' in Path("r.html").read_text() for score in scores)
