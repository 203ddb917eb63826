from collections import namedtuple

import pytest

from sparkw2v.cli.main import main
from tests.helpers import SMALL

Outcome = namedtuple("Outcome", ["code", "out", "err"])


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder that holds corpus.txt."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text(SMALL.text())

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run
