"""How a fit on Spark grows with cores and with the corpus: python -m benchmarks.growth DATA

Every fit is `sparkw2v train` with a new JVM, pinned to its cores. Needs Linux and two cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.data import Data, describe_machine, print_header, print_row


class Cost(NamedTuple):
    seconds: float
    all_python_bytes: int
    worker_bytes: int


def train(corpus: Path, cores: list[int], flags: str, watch: bool = False) -> Cost:
    """With `watch`, memory is sampled ten times a second, as resident size."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "sparkw2v"]
    flags += f" --master local[{len(cores)}] --num-partitions {len(cores)}"
    flags += " --negative 5 --sample 1e-3 --json"
    together = worker = 0
    with tempfile.TemporaryDirectory() as output:
        command = [*pinned, "train", str(corpus), "--output", output, *flags.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            while watch and job.poll() is None:
                with suppress(psutil.Error):
                    driver = psutil.Process(job.pid)
                    workers = [p for p in driver.children(recursive=True) if "python" in p.name()]
                    sizes = [process.memory_info().rss for process in workers]
                    together = max(together, driver.memory_info().rss + sum(sizes))
                    worker = max([worker, *sizes])
                time.sleep(0.1)
            return Cost(json.loads(job.communicate()[0])["seconds"], together, worker)


def with_cores(data: Data, cores: list[int]) -> None:
    flags = "--max-iter 3"
    alone = train(data.corpus, cores[:1], flags).seconds
    both = train(data.corpus, cores, flags).seconds
    with ThreadPoolExecutor(2) as pool:
        apart = max(pool.map(lambda core: train(data.corpus, [core], flags).seconds, cores))
    print_header("Three epochs", "Seconds", "Gain")
    print_row("One partition on one core", f"{alone:.1f}", "")
    print_row("Two such fits at once, a core each", f"{apart:.1f}", f"{2 * alone / apart:.2f}x")
    print_row("Two partitions on two cores", f"{both:.1f}", f"{alone / both:.2f}x")


def with_corpus(data: Data, cores: list[int]) -> None:
    print_header("Copies, one epoch", "Seconds", "All Python processes, MB", "Largest worker, MB")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for copy in range(copies):
                for part in data.corpus.absolute().iterdir():
                    Path(folder, f"{copy}-{part.name}").symlink_to(part)
            # The same vocabulary, so that only the corpus grows.
            cost = train(Path(folder), cores, f"--min-count {5 * copies}", watch=True)
        print_row(copies, f"{cost.seconds:.1f}", *(size // 10**6 for size in cost[1:]))


def main() -> None:
    parts = {"cores": with_cores, "corpus": with_corpus}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    print(describe_machine())
    for name in [arguments.only] if arguments.only else parts:
        parts[name](Data(arguments.data), sorted(os.sched_getaffinity(0))[:2])


if __name__ == "__main__":
    main()
