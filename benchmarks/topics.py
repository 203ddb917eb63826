"""Topics against the LDA of tomotopy, topica and Spark, all on two cores.

    python -m benchmarks.topics DATA WORK [--corpus NAME] [--every N] [--k K] [--only RUN...]

Each run is stored in WORK and never repeated, and the tables are made from what is stored.
`--only` makes some runs, and no tables. The peers' times are of their sweeps alone, as is that of
`ours-sweeps-only`. Our others are of whole fits, from counting words to scoring coherence.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import CountVectorizerModel
from pyspark.sql import DataFrame, SparkSession

from benchmarks.data import describe_machine, print_header, print_row
from benchmarks.topic_scores import CORPORA, Chances, Split, perplexity
from sparkw2v.backends.local import LocalBackend
from sparkw2v.corpus.local import SpooledCorpus
from sparkw2v.spark.backend import SparkBackend
from sparkw2v.spark.corpus.rows import RowsCorpus
from sparkw2v.topics.model import Topics
from sparkw2v.topics.settings import TopicSettings

CORES, SWEEPS, SPARK_ITERATIONS = 2, 200, 100
SHORTER_FITS = (5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 120, 150)


class Run(NamedTuple):
    seconds: float
    chances: Chances


def token_array(split: Split) -> pa.Array:
    bounds = np.cumsum([0, *map(len, split.train)], dtype=np.int32)
    return pa.ListArray.from_arrays(bounds, np.concatenate(split.train)).cast(pa.list_(pa.string()))


def in_order(words: Any, chances: Chances) -> Chances:
    """Sorts a model's rows by the split's numbers, whose digits are the model's words."""
    return chances[np.argsort(list(map(int, words)))].astype(np.float32)


def timed_fit(fit: Callable[[], Topics], whole: bool = True) -> Run:
    started = time.perf_counter()
    model = fit()
    seconds, words = time.perf_counter() - started, model.vocabulary.words.to_pylist()
    if not whole:
        seconds = sum(sweep["seconds"] for sweep in model.training["sweeps"])
    return Run(seconds, in_order(words, model.chances(np.arange(len(words)))))


def ours(
    split: Split, k: int, sweeps: int = SWEEPS, partitions: int = CORES, whole: bool = True
) -> Run:
    settings = TopicSettings(k=k, max_iter=sweeps, num_partitions=partitions)
    corpus = SpooledCorpus([[token_array(split)]], CORES)
    return timed_fit(partial(LocalBackend(CORES).train_topics, settings, corpus), whole)


def tomotopy_lda(split: Split, k: int, sweeps: int = SWEEPS) -> Run:
    """With its defaults, which fit an asymmetric alpha."""
    import tomotopy

    model = tomotopy.LDAModel(k=k, seed=1)
    for row in token_array(split).to_pylist():
        model.add_doc(row)
    started = time.perf_counter()
    model.train(sweeps, workers=CORES)
    seconds, chances = time.perf_counter() - started, list(map(model.get_topic_word_dist, range(k)))
    return Run(seconds, in_order(model.used_vocabs, np.array(chances).T))


def topica_lda(split: Split, k: int, sampler: str) -> Run:
    """With MALLET's first alpha, which it learns from early on. Its defaults suit 1,000 sweeps."""
    import topica

    corpus = topica.Corpus.from_documents(token_array(split).to_pylist())
    priors: dict[str, Any] = {"alpha_sum": 5.0, "burn_in": 20, "optimize_interval": 10}
    model = topica.LDA(k, sampler=sampler, num_threads=CORES, **priors)
    extras: dict[str, Any] = {
        "num_samples": 1,
        "sample_interval": 1,
        "keep_theta_draws": False,
        "check_every": 0,
    }
    started = time.perf_counter()
    model.fit(corpus, iters=SWEEPS, **extras)
    return Run(time.perf_counter() - started, in_order(model.vocabulary, model.topic_word.T))


@contextmanager
def on_spark(split: Split) -> Iterator[DataFrame]:
    builder = SparkSession.builder.master(f"local[{CORES}]").config("spark.driver.memory", "3g")
    builder = builder.config("spark.ui.showConsoleProgress", False)
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as scratch:
        spark.sparkContext.setLogLevel("ERROR")
        pq.write_table(pa.table({"tokens": token_array(split)}), f"{scratch}/rows.parquet", 10_000)
        rows = spark.read.parquet(f"{scratch}/rows.parquet").repartition(CORES).cache()
        rows.count()
        yield rows


def spark_lda(split: Split, k: int) -> Run:
    """With its defaults, but five passes in place of one."""
    with on_spark(split) as rows:
        words = list(map(str, range(split.words)))
        counter = CountVectorizerModel.from_vocabulary(words, "tokens", "features")
        bags = counter.transform(rows).select("features").cache()
        bags.count()
        started = time.perf_counter()
        model = LDA(k=k, maxIter=SPARK_ITERATIONS, optimizer="online", seed=1).fit(bags)
        seconds, weights = time.perf_counter() - started, model.topicsMatrix().toArray()
    return Run(seconds, in_order(words, weights / weights.sum(0)))


def ours_on_spark(split: Split, k: int) -> Run:
    """After a fit of one sweep, which starts the workers."""
    with on_spark(split) as rows:
        for sweeps in (1, SWEEPS):
            settings = TopicSettings(k=k, max_iter=sweeps, num_partitions=CORES)
            train = SparkBackend(rows.sparkSession).train_topics
            run = timed_fit(partial(train, settings, RowsCorpus(rows)))
    return run


PEERS: dict[str, Callable[[Split, int], Run]] = {
    "tomotopy": tomotopy_lda,
    "topica-sparse": partial(topica_lda, sampler="sparse"),
    "topica-warp": partial(topica_lda, sampler="warp"),
    "spark-lda": spark_lda,
}
OURS: dict[str, Callable[[Split, int], Run]] = {
    "ours": ours,
    "ours-sweeps-only": partial(ours, whole=False),
    "ours-spark": ours_on_spark,
    "ours-1-partition": partial(ours, partitions=1),
    "ours-16-partitions": partial(ours, partitions=16),
}
RUNS = PEERS | OURS | {f"ours-{sweeps}": partial(ours, sweeps=sweeps) for sweeps in SHORTER_FITS}


def stored_run(split: Split, k: int, folder: Path, name: str) -> Run:
    if not (file := folder / f"{name}.npz").exists():
        np.savez(file, **RUNS[name](split, k)._asdict())
    with np.load(file) as stored:
        return Run(float(stored["seconds"]), stored["chances"])


def print_tables(split: Split, run_of: Callable[[str], Run], names: list[str]) -> None:
    @cache
    def score(name: str) -> tuple[float, float]:
        concentration = split.concentration(chances := run_of(name).chances)
        return perplexity(chances, split.test, concentration), concentration

    print_header("Run", "Seconds", "Ours is quicker", "Perplexity", "NPMI", "NMI with labels")
    for name in names:
        (seconds, chances), (value, concentration) = run_of(name), score(name)
        times = f"{seconds:.1f}", f"{seconds / run_of('ours').seconds:.2f}x"
        labels = f"{split.agreement(chances, concentration):.3f}" if split.labels else ""
        print_row(name, *times, f"{value:,.0f}", f"{split.coherence(chances):.3f}", labels)
    print_header("Peer", "Its seconds", "Our fit with its perplexity", "Our seconds", "Sooner")
    fits = [*(f"ours-{sweeps}" for sweeps in SHORTER_FITS), "ours"]
    for peer in (name for name in names if name in PEERS):
        theirs = run_of(peer).seconds
        if fit := next((name for name in fits if score(name)[0] <= score(peer)[0]), None):
            seconds = run_of(fit).seconds
            print_row(peer, f"{theirs:.1f}", fit, f"{seconds:.1f}", f"{theirs / seconds:.1f}x")
        else:
            print_row(peer, f"{theirs:.1f}", "none", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--corpus", choices=CORPORA, default="wiki")
    parser.add_argument("--every", type=int, default=1, help="take every nth document")
    parser.add_argument("--k", type=int, default=50)
    parser.add_argument("--only", nargs="+", choices=RUNS, metavar="RUN")
    parser.add_argument("--without", nargs="+", choices=RUNS, metavar="RUN", default=[])
    arguments = parser.parse_args()
    split = Split.of(arguments.data, arguments.corpus, arguments.every)
    folder = arguments.work / f"{arguments.corpus}-{arguments.every}-{arguments.k}"
    folder.mkdir(parents=True, exist_ok=True)
    run_of = partial(stored_run, split, arguments.k, folder)
    if arguments.only:
        for name in arguments.only:
            print(f"{name}: {run_of(name).seconds:.1f} s")
        return
    print(describe_machine())
    tokens = sum(map(len, split.train))
    print(f"{len(split.train):,} documents, {tokens:,} tokens, {split.words:,} words")
    print_tables(split, run_of, [name for name in OURS | PEERS if name not in arguments.without])


if __name__ == "__main__":
    main()
