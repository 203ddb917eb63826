"""Topics without Spark are those of the command, and infer as the stage does."""

import numpy as np
import pandas as pd
import pytest

import sparkw2v
from sparkw2v import PitmanYorTopicsModel, TopicModel
from sparkw2v.cli.main import main
from sparkw2v.errors import InputError
from tests.helpers import SMALL_ROWS, token_table

ROWS = SMALL_ROWS[:500]


@pytest.fixture(scope="module")
def topics():
    return sparkw2v.train_topics(iter(ROWS), k=4, max_iter=12, num_partitions=2, drop_top=1)


def test_the_topics_are_those_of_the_command(topics, tmp_path, capsys):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(map(" ".join, ROWS)))
    flags = "--master=none --k=4 --max-iter=12 --num-partitions=2 --drop-top=1"
    assert main(["topics", str(corpus), f"--output={tmp_path}/out", *flags.split()]) == 0
    theirs = TopicModel.load(tmp_path / "out")
    assert theirs.words == topics.words
    np.testing.assert_array_equal(theirs.matrix, topics.matrix)
    printed = capsys.readouterr().out
    assert all(" ".join(word for word, _ in best) in printed for best in topics.describe())
    assert len(topics.history) == 12
    assert len(topics.sizes) == topics.k == 4


def test_inference_is_that_of_the_stage(topics, spark, tmp_path):
    topics.save(tmp_path / "model")
    stage = PitmanYorTopicsModel.load(str(tmp_path / "model")).setInputCol("tokens")
    stage.setInferenceIter(7).setSeed(3).save(str(tmp_path / "stage"))
    rows = [*ROWS[:20], [], ["unknown"]]
    mixes = stage.transform(token_table(spark, rows)).select("topicDistribution").collect()
    ours = TopicModel.load(tmp_path / "stage")
    np.testing.assert_array_equal(ours.infer_each(rows), [mix.toArray() for (mix,) in mixes])
    np.testing.assert_array_equal(ours.infer(rows[3]), mixes[3][0].toArray())
    lines = pd.Series(list(map(" ".join, rows)))
    np.testing.assert_array_equal(ours.infer_each(lines), ours.infer_each(rows))
    assert ours.infer_each([]).shape == (0, 4)


def test_nothing_is_replaced_unasked(topics, tmp_path):
    for write, name in ((topics.save, "model"), (topics.report, "topics.html")):
        write(tmp_path / name)
        with pytest.raises(InputError, match="add overwrite=True"):
            write(tmp_path / name)
        write(tmp_path / name, overwrite=True)
    assert topics.describe(1)[0][0][0] in (tmp_path / "topics.html").read_text()


def test_titles_go_by_position_and_may_be_missing(topics, tmp_path):
    first, second, _ = (each["row"] for each in topics._topics.training["examples"][0])
    titles = pd.Series([f"Page {n}" for n in range(len(ROWS))], index=range(len(ROWS), 0, -1))
    titles.iloc[second] = np.nan
    topics.report(path := tmp_path / "topics.html", titles=titles)
    assert f">Page {first}<" in path.read_text() and f"Row {second} " in path.read_text()
    for wrong, message in ((titles[1:], "499 titles, and the fit read 500"), ("title", "a column")):
        with pytest.raises(InputError, match=message):
            topics.report(path, overwrite=True, titles=wrong)


def test_mistakes_are_named(topics):
    for call, message in (
        (lambda: topics.infer("a line"), "list"),
        (lambda: topics.infer([1, 2]), "holds integers"),
        (lambda: topics.describe(0), "at least 1"),
        (lambda: sparkw2v.train_topics(ROWS, num_topics=3), "use k"),
        (lambda: sparkw2v.train_topics(ROWS, max_iter=0), "max_iter must be"),
    ):
        with pytest.raises(InputError, match=message):
            call()
