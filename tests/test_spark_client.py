"""The guide's way to install beside a Spark Connect client, which has its own `pyspark`."""

import re
import shlex
import sys
import tomllib

import pytest

from tests.helpers import ROOT, run

STAGES = "Word2Vec Word2VecModel Sessionizer PitmanYorTopics PitmanYorTopicsModel"


def guides_installs():
    """Gives the arguments of each `pip install` in that part of the guide."""
    section = (ROOT / "docs" / "start.md").read_text().partition("beside `pyspark-client`")[2]
    commands = section.split("```")[1].replace("\\\n", " ")
    return [shlex.split(line) for line in re.findall(r"^pip install (.*)", commands, re.M)]


def test_the_guide_lists_every_dependency_but_pyspark():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (left_out,) = set(declared) ^ set(guides_installs()[1])
    assert left_out in declared and left_out.startswith("pyspark>")


@pytest.mark.full
def test_the_stages_import_and_the_client_is_left_alone(tmp_path):
    python = tmp_path / "bin" / "python"
    assert run(sys.executable, "-m", "venv", tmp_path).returncode == 0
    for arguments in (["pyspark-client"], *guides_installs()):
        done = run(python, "-m", "pip", "install", *arguments, cwd=ROOT)
        assert done.returncode == 0, done.stderr
    program = (
        "import pyspark, sparkw2v; assert pyspark.util.is_remote_only()\n"
        f"for name in {STAGES.split()}: getattr(sparkw2v, name)"
    )
    done = run(python, "-c", program, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
