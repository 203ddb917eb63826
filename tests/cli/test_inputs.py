"""Files as people save them give the model that a clean file gives, on both engines."""

import bz2
import csv
import gzip
import json
import random
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

import sparkw2v
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.word2vec import model_folder
from tests import shops
from tests.helpers import SMALL_ROWS, assert_same_bits, fit_here

# Python hides these outside pytest; Spark 3.5 raises many.
pytestmark = pytest.mark.filterwarnings("ignore:distutils Version classes:DeprecationWarning")

ROWS = [[word.replace("w", "é") for word in row] for row in SMALL_ROWS[:300]]
LINES = [" ".join(row) for row in ROWS]
TEXT = "\n".join(LINES) + "\n"
IDS = [[int(word[1:]) * 2**33 + 1 for word in row] for row in ROWS]
EVENTS = "--user-col who --item-col what.id --time-col when"
HEADER = "who,what.id,when\n"


@pytest.fixture(params=["none", "local[2]", "local[2] tiny_on_driver"])
def train(request, cli, monkeypatch, tmp_path):
    master, *fixtures = request.param.split()
    for name in fixtures:
        request.getfixturevalue(name)
    if master != "none":
        spark = request.getfixturevalue("spark")
        monkeypatch.setattr("sparkw2v.cli.session.spark_session", lambda *_: nullcontext(spark))
    flags = f"--master {master} --vector-size 16 --num-threads 1 --output {tmp_path}/model"
    # Whole paths, because the shared JVM does not follow a change of folder.
    return lambda inputs: cli(f"train {tmp_path}/{inputs} {flags}")


def write(name, data):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def windows():
    messy = "\r\n \r\n".join(" " + line.replace(" ", " \t").upper() for line in LINES)
    return write("messy.txt", "\ufeff" + messy) + " --lowercase"


def compressed_parts():
    write("parts/a.txt.gz", gzip.compress("\n".join(LINES[:20]).encode()))
    write("parts/b/deep.txt.bz2", bz2.compress("\r".join(LINES[20:90]).encode()))
    write("parts/c", "\ufeff" + "\n".join(LINES[90:]))
    write("parts/_log", "not part of the corpus " * 9)
    return "parts"


def globbed():
    write("part-1.txt", "\n".join(LINES[:9]))
    write("part-2.txt", "\n".join(LINES[9:]))
    return "part-*.txt"


def parquet():
    pq.write_table(pa.table({"id": range(301), "the.tokens": [None, *ROWS]}), "rows.parquet")
    return "rows.parquet --input-col the.tokens"


def json_lines():
    records = "\r\n".join(json.dumps({"text": line}) for line in [*LINES, None])
    return write("rows.jsonl.gz", gzip.compress(records.encode())) + " --input-col text"


def spreadsheet():
    with Path("rows.dat").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [[line.replace(" ", "\n", 1), 'a "b"; c'] for line in LINES]
        csv.writer(file, delimiter=";").writerows([["text", "note"], *rows])
    return "rows.dat --format csv --delimiter ; --input-col text"


def pandas_parts():
    write("parts/a.csv", ",text\n" + "".join(f"0,{line}\n" for line in LINES[:9]))
    write("parts/b.csv", ",text\r\n" + "".join(f'0,"{line}"\r\n' for line in LINES[9:]))
    return "parts --input-col text"


def spare_columns():
    return write("a.csv", ",,\n".join(["text", *LINES, ""])) + " --input-col text"


@pytest.mark.parametrize(
    "save",
    [
        windows,
        compressed_parts,
        globbed,
        parquet,
        json_lines,
        spreadsheet,
        pandas_parts,
        spare_columns,
    ],
)
def test_the_same_model(train, save):
    outcome = train(save())
    assert outcome.code == 0, outcome.err
    assert_same_bits(model_folder.load(ArrowFolder("model"))[0], fit_here(ROWS))


def assert_trains_on(rows, outcome):
    assert outcome.code == 0, outcome.err
    assert_same_bits(model_folder.load(ArrowFolder("model"))[0], fit_here(pa.array(rows)))


@pytest.mark.parametrize(("header", "before"), [("id,text", "0,"), ("text", "")])
def test_a_table_may_mix_line_ends(train, header, before):
    rows = f"{header}\r\n" + "".join(f"{before}{line}\n" for line in LINES)
    assert_trains_on(ROWS, train(write("a.csv", rows) + " --input-col text"))


def test_punctuation_is_stripped_on_request(train):
    prose = ["“" + "—".join(row[:3]) + "!” (" + "_, ".join(row[3:]) + ")." for row in ROWS]
    write("book/a.txt", "\ufeff" + "\n* * *\n".join(prose[:30]).upper())
    write("book/b.txt", "\n".join(prose[30:]))
    assert_trains_on(ROWS, train("book --strip-punctuation --lowercase"))


def test_token_lists_lose_their_punctuation_as_text_does(train):
    pq.write_table(pa.table({"tokens": [["Tea,", None, "(and)", "jam-pot"], None]}), "a.parquet")
    assert train("a.parquet --input-col tokens --strip-punctuation --min-count 1").code == 0
    assert sorted(model_folder.load(ArrowFolder("model"))[0].vocabulary.words.to_pylist()) == [
        "Tea",
        "and",
        "jam",
        "pot",
    ]
    pq.write_table(pa.table({"tokens": [[1, 2]]}), "ids.parquet")
    refused = train("ids.parquet --input-col tokens --strip-punctuation --overwrite")
    assert "--strip-punctuation is for text" in refused.err


def test_integers_keep_their_values(train):
    lines = ["\t ".join(map(str, row)) + " " for row in IDS]
    write("ids/a.txt", "\ufeff" + "\r\n\r\n".join(lines[:30]))
    write("ids/b.txt", "\n".join(lines[30:]))
    assert_trains_on(IDS, train("ids --integers"))


def test_integers_may_be_zero_or_negative(train):
    rows = [[1 - int(word[1:]) for word in row] for row in ROWS]
    assert {0, -1} < {token for row in rows for token in row}
    text = "\n".join(" ".join(map(str, row)) for row in rows)
    assert_trains_on(rows, train(write("a.txt", text) + " --integers"))


def shuffled_events(sessions):
    """Three sessions a user, with pauses of exactly 60 s inside and of 61 s between them."""
    events, moment = [], datetime(2024, 3, 31, tzinfo=UTC)
    for number, session in enumerate(sessions):
        for item in session:
            events.append((number // 3, item, moment))
            moment += timedelta(seconds=60)
        moment += timedelta(seconds=1)
    random.Random(0).shuffle(events)
    return events


def spelled(moment):
    return [
        moment.isoformat().replace("+00:00", ".000000000Z"),
        moment.astimezone(timezone(timedelta(hours=-3.5))).isoformat(),
        moment.strftime("%Y-%m-%d %H:%M:%S"),
        str(moment.timestamp()),
    ][moment.minute % 4]


def events_in_csv():
    sessions = [[f"00{word[1:]}" for word in row] for row in ROWS]
    lines = [f"{u:03},{item} , {spelled(t)}" for u, item, t in shuffled_events(sessions)]
    lines += [",,", "", '001,"",2024-03-31', "001,007, ", ",007,never"]
    return sessions, write("events.csv", "\ufeff" + HEADER + "\n".join(lines))


def events_in_json():
    sessions = [[str(datetime(1800 + int(w[1:]), 1, 1).date()) for w in row] for row in ROWS]
    records = [
        json.dumps({"who": user, "what.id": item, "when": moment.isoformat()})
        for user, item, moment in shuffled_events(sessions)
    ]
    write("events/a.jsonl", "\ufeff" + "\r\n".join(records[:900]))
    write("events/b.jsonl", "\n\n".join([*records[900:], '{"who": 1}']))
    return sessions, "events"


def events_in_parquet():
    users, items, times = zip(*shuffled_events(IDS), strict=True)
    categories = pa.array(map(str, items)).dictionary_encode()
    pq.write_table(pa.table({"when": times, "who": users, "what.id": categories}), "e.parquet")
    return IDS, "e.parquet --integers"


@pytest.mark.parametrize("save", [events_in_csv, events_in_json, events_in_parquet])
def test_events_give_the_model_of_their_sessions(train, save):
    sessions, inputs = save()
    write("events.toml", "session-gap = 60")
    assert_trains_on(sessions, train(f"{inputs} {EVENTS} --config events.toml"))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--session-col a --item-col b", "--session-col needs --item-col, and --time-col or"),
        (f"{EVENTS} --input-col a", "--input-col is for rows of tokens"),
        (f"{EVENTS} --session-gap -1", "--session-gap must be a number at least 0"),
        (EVENTS, "plain text has no columns; drop --user-col"),
    ],
)
def test_event_flags_that_do_not_fit(cli, flags, complaint):
    outcome = cli(f"train corpus.txt --output model --master none {flags}")
    assert outcome.code == 1
    assert complaint in outcome.err


@pytest.mark.parametrize(
    ("name", "data", "flags", "complaint"),
    [
        ("a.txt", TEXT, "missing.txt", "no such input"),
        ("a.txt", "", "", "the corpus is empty"),
        ("a.txt", "a b a\n", "", "read 1 rows and 3 tokens, and the top count is 2"),
        ("a.txt", TEXT.encode("utf-16"), "", "not UTF-8"),
        ("a.txt", TEXT.encode("latin-1"), "", "not UTF-8"),
        ("a.txt.gz", gzip.compress(TEXT.encode())[:900], "", "a.txt.gz"),
        ("a.txt", TEXT, "--input-col text", "plain text has no columns"),
        ("a.csv", "text\na b\n", "", "csv input needs --input-col"),
        ("a.csv", "id;text\n1;a b\n", "--input-col text", "its columns are ['id;text']"),
        ("a.csv", "id,text\n1,a, b\n", "--input-col text", "a.csv"),
        ("a.jsonl", '{"text": 5}', "--input-col text", "must hold text, or lists"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "--input-col text", "cannot read"),
        ("a.parquet", TEXT, "--input-col text", "a.parquet"),
        ("a.txt", "1 2\n3 x 4", "--integers", "the token 'x' is not a whole number"),
        ("a.csv", HEADER + "u,i,01/02/2024", EVENTS, "cannot read the time '01/02/2024'"),
        ("a.csv", "who,when\nu,1", EVENTS, "no single column 'what.id'"),
        ("a.csv", HEADER, EVENTS, "the corpus is empty"),
        ("a.csv", f"text\n{TEXT}".encode("latin-1"), "--input-col text", "not UTF-8"),
        ("a.jsonl", '{"text": "é é é é é"}'.encode("latin-1"), "--input-col text", "UTF-8"),
        ("a.jsonl", '{"who": 1, "what.id": 1.5, "when": 1}', EVENTS, "item column holds double"),
    ],
)
def test_one_clear_line(train, name, data, flags, complaint):
    outcome = train(f"{write(name, data)} {flags}")
    assert (outcome.code, outcome.out) == (1, "")
    if complaint == name and pyspark.__version__ < "4":  # its errors do not always hold the name
        assert name in outcome.err or "--master none names the file" in outcome.err
    else:
        assert complaint in outcome.err
    assert outcome.err.count("\n") == 1
    assert not Path("model").exists()


@pytest.mark.parametrize("kind", ["csv", "parquet", "events"])
def test_weights_are_read_as_from_a_table_in_memory(train, kind):
    table, options = (
        pd.DataFrame({"text": LINES, "w": np.arange(300) % 4 / 2}),
        {"input_col": "text"},
    )
    if kind == "events":
        table, options = shops.events(ROWS, users=40), {"half_life": 3e6}
        table["w"] = table.index % 3
    name = "table.parquet" if kind == "parquet" else "table.csv"
    table.to_parquet(name) if kind == "parquet" else table.to_csv(name, index=False)
    options |= {"weight_col": "w", "transitions": 20}
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
    assert train(f"{name} {flags}").code == 0
    model, _ = model_folder.load(ArrowFolder("model"))
    expected = sparkw2v.train(table, vector_size=16, num_threads=1, **options)._embedding
    assert_same_bits(model, expected)
    shops.assert_same_score(model, expected)
