"""Follows the recipes of docs/serving.md that need other programs, as they are written."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sparkw2v
from sparkw2v.mlflow import _REQUIREMENTS
from tests.handoffs.servers import free_port, running
from tests.helpers import ROOT, SMALL_ROWS, eventually, run

ODD_WORDS = ["", " ", "a\tb", "a\r\nb", 'say "a", b', "it's", "\\N", "\\.", "NULL", "007", "žluť"]


def example_with(text):
    page = (ROOT / "docs" / "serving.md").read_text()
    (code,) = (
        code for code in re.findall(r"^```\w+\n(.*?)^```", page, re.M | re.S) if text in code
    )
    return code


def test_the_service_needs_only_the_packages_that_the_page_installs(tmp_path):
    assert example_with("--no-deps").splitlines()[0].split()[2:] == list(_REQUIREMENTS)
    vectors = sparkw2v.train(SMALL_ROWS[:500], preset="sessions")
    vectors.export(tmp_path / "vectors.arrow", "mapped")
    program = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('cryptography jinja2 plotly pyspark scipy'.split()))\n"
        f"{example_with('def app(')}\n"
        "print(app({'QUERY_STRING': 'item=w1&item=w2'}, lambda *_: None)[0].decode())"
    )
    done = run(sys.executable, "-c", program, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(map(tuple, json.loads(done.stdout))) == vectors.recommend(["w1", "w2"])


@pytest.fixture
def psql():
    """The command of a client of a new PostgreSQL server."""
    if not (found := shutil.which("postgres")):
        pytest.skip("there is no program `postgres` on PATH")
    programs, port = Path(found).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        options = {"user": user, "cwd": "/"}
        made = run(programs / "initdb", data, "-U", "test", "-E", "UTF8", "--no-sync", **options)
        assert made.returncode == 0, made.stderr
        address = "-h", "127.0.0.1", "-p", port
        client = programs / "psql", *address, "-XAtq", "-vON_ERROR_STOP=1", "postgres", "test"
        with running([programs / "postgres", "-D", data, *address, "-k", ""], port, **options):
            eventually(lambda: run(*client, input="SELECT 1").returncode == 0)
            if "vector" not in run(*client, input="TABLE pg_available_extensions").stdout:
                pytest.skip(f"{found} lacks pgvector; conda-forge has postgresql and pgvector")
            yield client


@pytest.mark.full
def test_pgvector_holds_the_vectors_and_finds_their_neighbours(psql, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained = sparkw2v.train(SMALL_ROWS, num_threads=1, seed=1)
    odd = np.random.default_rng(0).normal(size=(len(ODD_WORDS), 100))
    words = ["paris", *trained.words[1:], *ODD_WORDS]
    (vectors := sparkw2v.Vectors.from_arrays(words, [*trained.matrix, *odd])).save("model")

    exec(example_with("to_csv"), {})
    done = run(*psql, input=example_with("CREATE EXTENSION"))
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [word for word, _ in vectors.most_similar("paris")]

    query = "SELECT json_object_agg(word, embedding::real[]) FROM words"
    stored = json.loads(run(*psql, input=query, env={"PGCLIENTENCODING": "UTF8"}).stdout)
    assert stored.keys() == set(words)
    np.testing.assert_array_equal(np.float32([stored[word] for word in words]), vectors.matrix)
