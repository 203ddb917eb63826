import json
import re
from pathlib import Path

import pytest

from tests.helpers import ROOT

TRAIN = "train corpus.txt --output model --master none"


def saved_params():
    return json.loads(Path("model/manifest.json").read_text())["params"]


def test_train_then_query_and_evaluate(cli):
    trained = cli(f"{TRAIN} --max-iter 4 --vector-size 16 --json")
    assert json.loads(trained.out)["words"] == 200
    assert "192,000 tokens" in trained.err

    neighbours = json.loads(cli("similar model w3 w14 --top 4 --json").out)
    assert [found["word"][-1] for found in neighbours["w14"]] == ["4"] * 4
    assert re.fullmatch(r"w3\n   0\.\d{3}  w\d*3\n", cli("similar model w3 --top 1").out)

    Path("pairs.csv").write_text("\ufeffWord 1,Word 2,Score\r\nW1,w11,9\r\nw1,w2,1\r\nw1,x,5\r\n")
    Path("questions").write_text(": section\nw1 w11 w2 x\n")
    assert cli("evaluate model --similarity pairs.csv --analogies questions").out == (
        "questions: accuracy undefined (0 of 1 in the vocabulary)\n"
        "pairs.csv: spearman 1.000 (2 of 3 in the vocabulary)\n"
    )


def test_a_flag_beats_the_config_which_beats_the_default(cli):
    Path("c.toml").write_text("\ufeffvector-size = 7\r\nwindow_size = 2\nnegative = 3\nhs = true")
    cli(f"{TRAIN} --config c.toml --window-size 3 --no-hs --negative-exponent -5e-1")
    expected = {"vectorSize": 7, "windowSize": 3, "hs": False, "negativeExponent": -0.5, "seed": 1}
    assert expected.items() <= saved_params().items()


@pytest.mark.parametrize("preset", ["text", "sessions", "graphs"])
def test_the_presets_train(cli, preset):
    Path("preset.toml").write_text((ROOT / "conf" / f"{preset}.toml").read_text())
    assert cli(f"{TRAIN} --config preset.toml").code == 0
    neighbours = json.loads(cli("similar model w7 --top 3 --json").out)["w7"]
    assert [found["word"][-1] for found in neighbours] == ["7"] * 3


def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_model(cli):
    cli(TRAIN)
    refused = cli(f"{TRAIN} --seed 2")
    assert refused.err == "sparkw2v: error: model already exists; add --overwrite to replace it\n"
    assert "training diverged" in cli(f"{TRAIN} --overwrite --step-size 99").err
    assert saved_params()["seed"] == 1
    assert cli(f"{TRAIN} --overwrite --seed 2").code == 0
    assert saved_params()["seed"] == 2


@pytest.mark.parametrize(
    ("line", "file", "complaint"),
    [
        (f"{TRAIN} --config f", "vector-sise = 3", "key 'vector-sise'; did you mean 'vector-size'"),
        (f"{TRAIN} --config f", "negative = 'five'", "negative must be a whole number"),
        (f"{TRAIN} --config f", "lowercase = 1", "lowercase must be true or false"),
        (f"{TRAIN} --config f", "negative 5", "cannot read the config file f"),
        (f"{TRAIN} --window-size 0", "", "--window-size must be a whole number from 1"),
        (f"{TRAIN} --window-size wide", "", "invalid int value: 'wide'"),
        (f"{TRAIN} --output f/model", "", "cannot write to f/model"),
        (f"{TRAIN} --output f --overwrite", "", "it is a file, not a folder"),
        ("similar nowhere w1", "", "there is no such folder"),
        ("evaluate model", "", "give --analogies or --similarity"),
        ("evaluate model --analogies f", "a b c d\na b c", "f, line 2: expected four words"),
        (
            "evaluate model --similarity f",
            "a\tb\t7,5",
            "f, line 1: expected two words and a number",
        ),
        ("evaluate model --similarity f", "a\tb\tNaN", "f, line 1: expected two words"),
        ("evaluate model --similarity f", "a\tb\t", "f, line 1: expected two words"),
        ("evaluate model --similarity f", "", "f is empty"),
        ("evaluate model --similarity nothing", "", "cannot read nothing: No such file"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, file, complaint):
    Path("f").write_text(file)
    outcome = cli(line)
    assert outcome.code
    assert complaint in outcome.err
    assert outcome.err.count("\n") == 1


def test_an_unknown_word(cli):
    cli(TRAIN)
    assert cli("similar model w1 nope") == (1, "", "sparkw2v: error: 'nope' not in vocabulary\n")
