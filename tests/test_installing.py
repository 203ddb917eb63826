"""The package as strangers get it: outside the checkout, in an environment of its own."""

import json
import os
import shutil
import sys
import zipfile

import pytest

from sparkw2v import Vectors
from tests.helpers import ROOT, SMALL, run

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform != "linux", reason="auditwheel")]


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The source distribution, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("built")
    succeed(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (plain,) = folder.glob("*.whl")
    succeed("auditwheel", "repair", "--wheel-dir", folder, plain)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*manylinux*.whl"))}


def test_one_wheel_serves_every_python_and_needs_only_the_c_library(built):
    assert "-py3-none-manylinux" in built["wheel"].name
    names = zipfile.ZipFile(built["wheel"]).namelist()
    assert [name for name in names if ".so" in name] == ["sparkw2v/native/libsparkw2v.so"]
    assert "sparkw2v/native/cuda/kernels/train.cu" in names


@pytest.mark.parametrize(
    ("source", "python"),
    [
        *((source, sys.executable) for source in ("wheel", "sdist", "git")),
        *(("wheel", python) for python in os.environ.get("SPARKW2V_PYTHONS", "").split()),
    ],
)
def test_the_job_runs(built, tmp_path, source, python):
    prefix = tmp_path / "environment"
    succeed(python, "-m", "venv", prefix)
    env = {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(prefix / "bin" / "python"),
    }
    here = {"env": env, "cwd": tmp_path}
    succeed("pip", "install", built.get(source, f"git+{ROOT.as_uri()}"), **here)
    (tmp_path / "corpus.txt").write_text(SMALL.text())
    shared = prefix / "share" / "sparkw2v"
    succeed(
        *("spark-submit", shared / "jobs" / "train_word2vec.py", "corpus.txt", "--output", "model"),
        *("--config", shared / "conf" / "text.toml", "--sample", 0, "--report", "report.html"),
        **here,
    )
    vectors = Vectors.load(tmp_path / "model")
    assert SMALL.recovery(vectors.words, vectors.matrix) > 0.95
    found = json.loads(succeed("sparkw2v", "similar", "model", "w3", "--json", **here))
    assert found["w3"][0]["word"].endswith("3")
    shutil.rmtree(prefix)  # a gigabyte
