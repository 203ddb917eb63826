"""A signal ends a fit without Spark, wherever it is, in work that would take many minutes."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.helpers import in_full_tier

# The command, with a line on stdout as the named function is first called. SIGTERM raises an
# exception that is no KeyboardInterrupt.
PROGRAM = """
import pkgutil, signal, sys
from sparkw2v.cli.main import main

owner, _, name = sys.argv[1].rpartition(".")
owner = pkgutil.resolve_name(owner)
original = getattr(owner, name)

def announced(*arguments, **options):
    setattr(owner, name, original)
    print("reached", flush=True)
    return original(*arguments, **options)

setattr(owner, name, announced)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
sys.exit(main(sys.argv[2:]))
"""

TRAIN = "sparkw2v.native.training:Trainer.train"
SCORE_FRAME = "sparkw2v.native.sharding:Frame.score"
WHOLE_ROWS = "--window-type row --max-sentence-length 1000000"
SHARDED = "train long.txt --execution sharded --max-iter 100000"
CASES = {
    "one long row": (TRAIN, f"train long.txt {WHOLE_ROWS} --num-threads 1"),
    "a long row of CBOW": (
        TRAIN,
        f"train long.txt {WHOLE_ROWS} --architecture cbow --vector-size 8192",
    ),
    "a long document": (
        TRAIN,
        f"doc2vec long.txt {WHOLE_ROWS} --architecture cbow --max-n 3 --negative 20",
    ),
    "threads and partitions": (
        TRAIN,
        f"train long.txt long.txt {WHOLE_ROWS} --num-threads 2 --num-partitions 2",
    ),
    "validation": (
        "sparkw2v.word2vec.training.replicated.store.held_out_loss",
        f"train short.txt --validation long.txt {WHOLE_ROWS}",
    ),
    "one shard": (SCORE_FRAME, f"{SHARDED} --num-partitions 1 --frame-size 2048"),
    "long frames": (
        SCORE_FRAME,
        f"{SHARDED} {WHOLE_ROWS} --num-partitions 2 --num-threads 2 --frame-size 2048 "
        "--vector-size 65536",
    ),
    "shards that gather rows": (TRAIN, f"{SHARDED} --num-partitions 2 --num-threads 2"),
    "topics": ("sparkw2v.native.sweep_topics.Partition.sample", "topics long.txt --k 30000"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    words = np.random.default_rng(0).integers(50, size=600_000).astype(str)
    (folder / "long.txt").write_text(" ".join(words))
    (folder / "short.txt").write_text(" ".join(words[:1000]))
    (folder / "lines.txt").write_text("\n".join(map(" ".join, words[:12_288].reshape(-1, 24))))
    return folder


def status_after(signal_number, folder, function, arguments):
    command = [sys.executable, "-c", PROGRAM, function, *arguments.split()]
    command += ["--master", "none", "--output", "model"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert job.stdout.readline().startswith("reached")
            time.sleep(0.5)  # to be well inside the kernel
            job.send_signal(signal_number)
            return job.wait(15)
        finally:
            job.kill()


@pytest.mark.parametrize("name", in_full_tier(CASES, but="one long row"))
def test_ctrl_c(name, folder):
    assert status_after(signal.SIGINT, folder, *CASES[name]) == 130
    assert not (folder / "model").exists()


@pytest.mark.parametrize("name", in_full_tier(["one shard", "validation"], but="one shard"))
def test_any_exception_from_a_signal(name, folder):
    assert status_after(signal.SIGTERM, folder, *CASES[name]) in (130, 143)
