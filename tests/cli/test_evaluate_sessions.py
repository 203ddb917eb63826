import json
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from sparkw2v import Vectors, evaluate_recommendations
from tests import shops

TRAIN = "train corpus.txt --output model --master none --vector-size 16 --max-iter 4"


def test_lines_and_events_score_alike(cli):
    Path("corpus.txt").write_text(
        "\n".join(" ".join(str(int(word[1:]) + 1) for word in line.split()) for line in lines())
    )
    cli(f"{TRAIN} --integers --negative 5")
    sessions = [line.split() for line in lines()[:300]] + [["1", "unknown"], ["5", "5"]]
    Path("held.txt").write_text("\n".join(map(" ".join, sessions)))
    events = [f"{u},{item},{t}" for u, row in enumerate(sessions) for t, item in enumerate(row)]
    Path("held.csv").write_text("\n".join(["u,i,t", *reversed(events)]))

    counts = Counter(" ".join(lines()).split())
    popular = sorted(counts, key=lambda item: (-counts[item], int(item)))
    steps = [[item for item, _ in groupby(row)][-2:] for row in sessions[:-1]]
    popular_hits = sum(b in [item for item in popular if item != a][:19] for a, b in steps)

    for score in ("cosine", "output"):
        evaluate = f"evaluate model --top 19 --score {score} --json --sessions"
        hits, ndcg = json.loads(cli(f"{evaluate} held.txt").out)
        assert (hits["measure"], hits["covered"], hits["total"]) == ("hit rate", 300, 301)
        assert hits["value"] > hits["popularity"] == popular_hits / 301
        assert hits["value"] > ndcg["value"] > ndcg["popularity"]
        of_events = cli(f"{evaluate} held.csv --user-col u --item-col i --time-col t")
        assert json.loads(of_events.out)[0] == {**hits, "file": "held.csv"}


def test_counting_stands_beside_the_recommendations(cli):
    cli(f"{TRAIN} --negative 5")
    Path("held.txt").write_text("\n".join(lines()[:300]))
    assert "add --training" in cli("evaluate model --sessions held.txt").err
    evaluate = "evaluate model --sessions held.txt --training corpus.txt"
    hits, _ = json.loads(cli(f"{evaluate} --json").out)
    vectors, rows = Vectors.load("model"), [line.split() for line in lines()[:300]]
    runs = [row[: len(row) + 1 - len([*next(groupby(row[::-1]))[1]])] for row in rows]
    for key, first in (("recommend", 0), ("recommendFromLast", -2)):
        offers = (dict(vectors.recommend(run[first:-1], exclude=run[-2:-1])) for run in runs)
        offered = sum(run[-1] in offer for run, offer in zip(runs, offers, strict=True))
        assert hits[key] == offered / 300
    assert hits["counting"] > hits["countingFromLast"] > hits["popularity"]
    assert f"counting, from the history    {hits['counting']:8.1%}" in cli(evaluate).out


def test_a_protocol_shows_every_measure_as_python_does(cli):
    events = shops.events(shops.visits(1500), users=100)
    events[:6000].to_csv("earlier.csv", index=False)
    events[6000:].to_csv("later.csv", index=False)
    cli(f"{TRAIN.replace('corpus.txt', 'earlier.csv')} --preset sessions --half-life 1e6")
    for protocol in ("date", "prefixes", "last"):
        command = (
            f"evaluate model --sessions later.csv --training earlier.csv --protocol {protocol}"
        )
        model = Vectors.load("model")
        expected = evaluate_recommendations(model, "earlier.csv", "later.csv", protocol=protocol)
        records = {
            record["recommender"]: record for record in json.loads(cli(f"{command} --json").out)
        }
        assert {name: record["mrr"] for name, record in records.items()} == dict(expected["mrr"])
    assert f"logs of counts          {expected['hit_rate']['counts']:11.2%}" in cli(command).out


def lines():
    return Path("corpus.txt").read_text().splitlines()


def test_vectors_without_counts_have_no_baseline(cli):
    Path("vectors.txt").write_text("3 2\na 1 0\nb 1 1\nc 0 1\n")
    Path("held.txt").write_text("a b\na c\na x\nb\n")
    assert cli("evaluate vectors.txt --from word2vec-text --top 2 --sessions held.txt").out == (
        "held.txt: hit rate at 2 66.7% (2 of 3 in the vocabulary)\n"
        "held.txt: ndcg at 2 0.544 (2 of 3 in the vocabulary)\n"
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("corpus.txt --score output", "the model has no output vectors"),
        ("corpus.txt --top 0", "--top must be at least 1"),
        ("corpus.txt --protocol date", "give --sessions and --training"),
        ("corpus.txt --decay 2", "decay must be"),
        ("short.txt", "no session has two different items"),
        ("missing.txt", "no such input"),
    ],
)
def test_mistakes(cli, flags, complaint):
    cli(TRAIN)
    Path("short.txt").write_text("w1\n\nw2 w2\n")
    outcome = cli(f"evaluate model --sessions {flags}")
    assert (outcome.code, outcome.out) == (1, "")
    assert complaint in outcome.err
