"""Phrases beside gensim's, and their memory on Spark: python -m benchmarks.phrases DATA

Both are timed to the same end: the score of every phrase, as a dict.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from gensim.models import phrases as gensims
from gensim.models.word2vec import LineSentence

from benchmarks.data import Data, describe_machine, print_header, print_row
from benchmarks.turns import alternate, compared, seconds_of
from sparkw2v import ENGLISH_CONNECTOR_WORDS, train_phrases

SETTINGS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "Connector words": {"connector_words": ENGLISH_CONNECTOR_WORDS},
    "npmi": {"scoring": "npmi", "threshold": 0.5},
}
_RACE_COLUMNS = "Same", "We are faster by", "Our seconds", "gensim's"
_HEAP = "1g"
_FIT = """
import sys, time
from pyspark.sql import SparkSession
from sparkw2v import Phrases

builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", sys.argv[2])
# As in any large corpus, a task's share of the input does not depend on the size of the whole.
builder = builder.config("spark.sql.files.maxPartitionBytes", "32m")
lines = builder.getOrCreate().read.text(sys.argv[1])
start = time.perf_counter()
model = Phrases(inputCol="tokens").fit(lines.selectExpr("split(value, ' ') as tokens"))
print(time.perf_counter() - start, model._phrasing.passes[0].entries, model._phrasing.count)
"""


def compare(name: str, us: Callable[[], Sized], them: Callable[[], Sized]) -> None:
    results: dict[str, Sized] = {}

    def seconds(side: str, work: Callable[[], Sized]) -> float:
        results.pop(side, None)  # freeing the last run's result is no part of this run
        return seconds_of(lambda: results.update({side: work()}))

    runs = alternate(lambda: seconds("ours", us), {"gensim": lambda: seconds("theirs", them)})
    cells = compared(*runs.values())
    print_row(name, f"{len(results['ours']):,}", results["ours"] == results["theirs"], *cells)


def compare_finding(name: str, ours: Any, theirs: Any, settings: dict[str, Any]) -> None:
    compare(
        name,
        lambda: train_phrases(ours, **settings).export_phrases(),
        lambda: gensims.Phrases(theirs, **settings).export_phrases(),
    )


def beside_gensim(data: Data) -> None:
    with tempfile.TemporaryDirectory() as folder:
        text = data.unpack(Path(folder, "text.txt"))
        rows = [line.split() for line in text.read_text().splitlines()]
        train_phrases(rows[:1])  # imports are not timed, for either
        print_header("Finding", "Phrases", *_RACE_COLUMNS)
        for name, settings in SETTINGS.items():
            compare_finding(f"{name}, from a list", rows, rows, settings)
        compare_finding("Defaults, from a file", text, LineSentence(str(text), sys.maxsize), {})
    phraser, frozen = train_phrases(rows), gensims.Phrases(rows).freeze()
    print_header("Joining", "Rows", *_RACE_COLUMNS)
    compare("A list to a list", lambda: list(phraser[rows]), lambda: list(frozen[rows]))


def write_copy(data: Data, folder: Path, copy: int) -> None:
    """Each copy takes its words in another order, and so has pairs of its own."""
    step = copy + 1
    for part in data.corpus.glob("*.gz"):
        with gzip.open(part, "rt") as lines, (folder / f"{copy}-{part.stem}").open("w") as file:
            for words in map(str.split, lines):
                print(*(word for first in range(step) for word in words[first::step]), file=file)


def peaks(folder: Path) -> tuple[str, dict[str, int]]:
    """Fits in a new JVM, and samples resident sizes ten times a second."""
    command, most = [sys.executable, "-c", _FIT, str(folder), _HEAP], dict[str, int]()
    env = os.environ | {"PYSPARK_PYTHON": sys.executable}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as job:
        while job.poll() is None:
            with suppress(psutil.Error):
                driver = psutil.Process(job.pid)
                for each in (driver, *driver.children(recursive=True)):
                    role = (
                        "driver" if each is driver else "JVM" * (each.name() == "java") or "worker"
                    )
                    most[role] = max(most.get(role, 0), each.memory_info().rss)
            time.sleep(0.1)
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, "the fit")
        return job.communicate()[0], most


def on_spark(data: Data) -> None:
    sizes = "Driver, MB", "Largest worker, MB", f"JVM with a heap of {_HEAP}, MB"
    print_header("Copies", "Distinct words and pairs", "Phrases", "Seconds", *sizes)
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(12):
            write_copy(data, Path(folder), copy)
            if copy in (0, 3, 11):
                printed, most = peaks(Path(folder))
                seconds, entries, count = map(float, printed.split())
                megabytes = (most[role] // 10**6 for role in ("driver", "worker", "JVM"))
                print_row(
                    copy + 1, f"{entries:,.0f}", f"{count:,.0f}", f"{seconds:.1f}", *megabytes
                )


def main() -> None:
    parts = {"gensim": beside_gensim, "spark": on_spark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    print(describe_machine())
    for name in [arguments.only] if arguments.only else parts:
        parts[name](Data(arguments.data))


if __name__ == "__main__":
    main()
