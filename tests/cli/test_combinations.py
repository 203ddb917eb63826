"""The cells of the guide's table that no feature's own tests reach."""

import json
from pathlib import Path

import pytest

from sparkw2v import Vectors
from tests.helpers import SMALL

SHARDED = "--master none --execution sharded --num-partitions 2 --vector-size 16 --max-iter 3"


def test_shards_take_integers_an_encoded_corpus_a_tree_and_a_report(cli):
    Path("ids.txt").write_text(SMALL.text().replace("w", "1000"))
    assert cli("encode ids.txt --integers --master none --output encoded").code == 0
    assert cli("tree ids.txt --integers --output tree").code == 0
    done = cli(f"train encoded {SHARDED} --tree-dir tree --report a.html --output model --json")
    assert json.loads(done.out)["resolved"]["numPartitions"] == 2, done.err
    assert Vectors.load("model").most_similar(10003, 1)[0][0] % 10 == 3
    assert "10003" in Path("a.html").read_text()


@pytest.mark.parametrize("flag", ["--initial-model first", "--align-to first", "--device cuda"])
def test_what_shards_refuse_is_named_before_training(cli, flag):
    assert cli("train corpus.txt --master none --vector-size 16 --output first").code == 0
    (line,) = cli(f"train corpus.txt {SHARDED} {flag} --output model").err.splitlines()
    assert "sharded" in line and not Path("model").exists()
