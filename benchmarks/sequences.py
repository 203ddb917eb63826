"""Quality on generated data unlike prose, beside gensim: python -m benchmarks.sequences"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import corpora, ours, peers
from benchmarks.data import describe_machine, print_header, print_row
from benchmarks.trained import Trained


@dataclass(frozen=True)
class Task:
    name: str
    corpus: corpora.Planted
    params: dict[str, Any]
    scorer: Callable[[Trained], float] | None = None

    def score(self, model: Trained) -> float:
        return (
            self.scorer(model) if self.scorer else self.corpus.recovery(model.words, model.matrix)
        )


def tasks() -> Iterator[Task]:
    negatives = {"vectorSize": 64, "negative": 5}
    held_out = corpora.sessions(20_000, 10_000, seed=1).rows
    yield Task(
        "Zipf sessions (hit rate at 10)",
        corpora.sessions(20_000, 100_000),
        {**negatives, "windowSize": 3, "sample": 1e-3, "maxIter": 10},
        lambda model: corpora.hit_rate(model.words, model.matrix, held_out),
    )
    walks = corpora.walks(10_000, 50, per_node=10, length=40)
    yield Task("Graph walks", walks, {**negatives, "windowSize": 10, "minCount": 1})
    yield Task(
        "50 words", corpora.topical(50, 5, 20_000, 10, 0.3), {"vectorSize": 64, "maxIter": 3}
    )
    titles = corpora.topical(5000, 50, 150_000, 4)
    yield Task("Titles of four words", titles, {"vectorSize": 64, "maxIter": 5})
    by_topic = corpora.sorted_by_topic(corpora.topical(10_000, 50, 50_000, 20))
    yield Task("Sorted by topic", by_topic, {**negatives, "maxIter": 3})
    repeated = corpora.topical(2000, 20, 10_000, 10)
    yield Task("100 epochs, CBOW", repeated, {**negatives, "architecture": "cbow", "maxIter": 100})


def main() -> None:
    print(describe_machine())
    print_header("Data", "gensim", "1 partition", "16", "64", "Largest norm at 1, 16, 64", "Redone")
    with tempfile.TemporaryDirectory() as scratch:
        for task in tasks():
            text = Path(scratch, "corpus.txt")
            text.write_text(task.corpus.text())
            peer = peers.train_gensim(text, 1, **task.params)
            models = [ours.train_here(text, 1, numPartitions=p, **task.params) for p in (1, 16, 64)]
            print_row(
                task.name,
                *(f"{task.score(model):.3f}" for model in (peer, *models)),
                ", ".join(f"{np.linalg.norm(model.matrix, axis=1).max():.1f}" for model in models),
                sum(r["refusedMerges"] for model in models for r in model.record["rounds"]),
            )


if __name__ == "__main__":
    main()
