"""Reading a table ends when memory runs out, and says so."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkw2v.cli.main import main
from tests.helpers import run

EVENTS = "--user-col user --item-col item --time-col time --master none"
# No thread of Arrow's can start once the default stack is larger than the address space.
NO_ARROW_THREADS = """
import ctypes, os, signal, sys, threading
os.environ["NUMEXPR_NUM_THREADS"] = "1"  # pandas loads it if it is there, and it would exit
from sparkw2v.cli.main import main
threading.stack_size(8 << 20)
libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
assert not libc.pthread_attr_init(attributes)
assert not libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
assert not libc.pthread_setattr_default_np(attributes)
signal.alarm(60)
sys.exit(main(sys.argv[1:]))
"""


def write_events(path, count):
    numbers = np.random.default_rng(1).integers(0, count // 50, (3, count))
    user, item = (pa.array(ids).cast(pa.string()) for ids in numbers[:2])
    pq.write_table(pa.table({"user": user, "item": item, "time": numbers[2]}), path)


def test_arrows_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, capsys):
    def fail(*_, **__):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    write_events(tmp_path / "events.parquet", 1000)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", fail)
    monkeypatch.chdir(tmp_path)
    assert main(f"encode events.parquet --output encoded {EVENTS}".split()) == 1
    assert "out of memory" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's default thread attributes")
@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_reading_ends_where_arrow_can_start_no_thread(tmp_path, kind):
    write_events(tmp_path / "events.parquet", 30_000)
    events = pq.read_table(tmp_path / "events.parquet").to_pandas()
    events.to_csv(tmp_path / "events.csv", index=False)
    events.to_json(tmp_path / "events.json", orient="records", lines=True)
    command = f"encode events.{kind} --output encoded {EVENTS}".split()
    done = run(sys.executable, "-c", NO_ARROW_THREADS, *command, cwd=tmp_path)
    if kind == "parquet" or not done.returncode:
        assert "30,000 tokens" in done.stdout, done.stderr
    else:
        assert "no thread could start to read" in done.stderr


def test_json_is_read_in_blocks_of_whole_lines(tmp_path, monkeypatch, capsys):
    lines = (f'{{"user": 1, "item": "a", "time": {time}}}\n' for time in [*range(9), 9.5])
    (tmp_path / "events.json").write_text("".join(lines) + "\n" * 100)
    monkeypatch.setattr("sparkw2v.corpus.readers.files._TABLE_BLOCK", 50)
    monkeypatch.chdir(tmp_path)
    assert main(f"encode events.json --output encoded {EVENTS}".split()) == 0
    assert "10 tokens" in capsys.readouterr().out
