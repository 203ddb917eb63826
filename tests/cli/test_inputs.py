"""Files as people save them give the model that a clean file gives, on both engines."""

import bz2
import csv
import gzip
import json
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkw2v.formats import model_folder
from sparkw2v.formats.folder import ArrowFolder
from tests.helpers import SMALL_ROWS, assert_same_bits, fit_here

ROWS = [[word.replace("w", "é") for word in row] for row in SMALL_ROWS[:300]]
LINES = [" ".join(row) for row in ROWS]
TEXT = "\n".join(LINES) + "\n"


@pytest.fixture(params=["none", "local[2]"])
def train(request, cli, monkeypatch, tmp_path):
    if request.param != "none":
        spark = request.getfixturevalue("spark")
        monkeypatch.setattr("sparkw2v.cli.session.spark_session", lambda *_: nullcontext(spark))
    flags = f"--master {request.param} --vector-size 16 --num-threads 1 --output {tmp_path}/model"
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


@pytest.mark.parametrize(
    "save", [windows, compressed_parts, globbed, parquet, json_lines, spreadsheet]
)
def test_the_same_model(train, save):
    outcome = train(save())
    assert outcome.code == 0, outcome.err
    assert_same_bits(model_folder.load(ArrowFolder("model"))[0], fit_here(ROWS))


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
    ],
    ids=lambda value: str(value)[:20],
)
def test_one_clear_line(train, name, data, flags, complaint):
    outcome = train(f"{write(name, data)} {flags}")
    assert (outcome.code, outcome.out) == (1, "")
    assert complaint in outcome.err
    assert outcome.err.count("\n") == 1
    assert not Path("model").exists()
