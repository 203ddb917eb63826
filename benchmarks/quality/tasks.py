"""The benchmark's corpora, and how the vectors of each are scored. All scores are percentages."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from benchmarks.data import Data
from benchmarks.sequences import graphs, sessions
from benchmarks.trained import Trained
from sparkw2v.corpus.readers.walks import WalkSettings
from sparkw2v.word2vec.bags import Bags
from sparkw2v.word2vec.evaluation import ranking
from sparkw2v.word2vec.evaluation.cases import last_items
from sparkw2v.word2vec.model import Embedding, idf_weights
from sparkw2v.word2vec.settings import PRESETS

Scores = dict[str, float]


@dataclass(frozen=True)
class Task:
    rows: pa.Array
    """The token lists to train on."""
    score: Callable[[Embedding], Scores]

    def with_bot(self, share: float) -> "Task":
        """Adds one row that alternates two common tokens, and is that share of all the tokens."""
        tokens = self.rows.flatten()
        counts = pc.value_counts(tokens)
        pair = counts.field("values").take(
            pc.sort_indices(pc.negate(counts.field("counts")))[50:52]
        )
        clicks = pair.take(np.arange(round(len(tokens) * share / (1 - share))) % 2)
        bot = pa.ListArray.from_arrays([0, len(clicks)], clicks).cast(self.rows.type)
        middle = len(self.rows) // 2
        return replace(self, rows=pa.concat_arrays([self.rows[:middle], bot, self.rows[middle:]]))


def wikipedia(data: Data, seed: int, every: int = 1) -> Task:
    """The text in its own order, or only one paragraph in `every`."""
    parts = (gzip.decompress(part.read_bytes()) for part in sorted(data.corpus.glob("*.gz")))
    lines = b"".join(parts).decode().splitlines()[::every]

    def score(model: Embedding) -> Scores:
        found = data.quality(Trained(model.vocabulary.words.to_pylist(), model.vectors[:], 0))
        return {"analogy": found["analogy"], "WordSim": 100 * found["wordsim"]}

    return Task(_tokens(lines), score)


def labelled_text(file: str, data: Data, seed: int, every: int = 1, shuffled: bool = True) -> Task:
    """Vectors and a classifier learn from the training documents, or from one in `every`."""
    table = pd.read_csv(data.folder / file, sep="\t", keep_default_na=False, quoting=3)
    if "split" not in table:
        table["split"] = np.where(np.arange(len(table)) % 3, "train", "test")
    train, test = table[table["split"] == "train"][::every], table[table["split"] == "test"]
    train = train.sample(frac=1, random_state=seed) if shuffled else train
    rows, asked = _tokens(train["text"].tolist()), _tokens(test["text"].tolist())

    def score(model: Embedding) -> Scores:
        known, unknown = (mean_vectors(model, each).astype(np.float32) for each in (rows, asked))
        # Neither depends on the vectors' scale. The second is blind to their axes' scales too.
        classifiers = {
            "accuracy": make_pipeline(Normalizer(), LogisticRegression(C=10, max_iter=300)),
            "whitened": make_pipeline(PCA(whiten=True), LogisticRegression(C=0.1, max_iter=300)),
        }
        return {
            name: 100 * each.fit(known, train["label"]).score(unknown, test["label"])
            for name, each in classifiers.items()
        }

    return Task(rows, score)


def mean_vectors(model: Embedding, rows: pa.Array) -> NDArray[np.float64]:
    """Returns what `transform` gives, with the weighting of the model's preset."""
    lengths = pc.list_value_length(rows).to_numpy()
    bags = Bags.of(model.vocabulary.ids(rows.flatten()), lengths)
    preset = PRESETS.get(model.params.get("preset", ""))
    if preset and preset.weighting == "idf":
        weights = idf_weights(model)[bags.rows] * (bags.rows >= 0)
        totals = np.bincount(bags.owners, weights, len(lengths))
        return np.asarray(bags.sums(model.vectors, weights) / np.maximum(totals, 1e-9)[:, None])
    return np.asarray(bags.sums(model.vectors) / np.maximum(lengths, 1)[:, None])


def click_log(name: str, data: Data, seed: int) -> Task:
    """How often a held-out session's last item is among the ten nearest to the one before."""
    train, test = sessions.split(data.folder / "sessions", name, validation=False)

    def score(model: Embedding) -> Scores:
        rankers = {"cosine": ranking.by_neighbours(model, "cosine")}
        found = ranking.rankings(rankers, [last_items(test)], sessions.TOP)
        return {"hit rate": 100 * found["cosine"].hit_rate}

    return Task(train, score)


def graph(name: str, data: Data, seed: int, bias: float = 1.0) -> Task:
    """Ten walks of 80 from each node, with node2vec's p and q both at `bias`."""
    folder = data.folder / "graphs" / name
    walks = graphs.walks(folder, WalkSettings(seed=seed, p=bias, q=bias))
    return Task(
        pa.concat_arrays(walks), lambda model: {"Macro-F1": 100 * graphs.f1(model, folder)[1]}
    )


def _tokens(lines: list[str]) -> pa.Array:
    return pc.split_pattern(pa.array(lines, pa.large_string()), " ")


_news = partial(labelled_text, "20newsgroups.tsv.gz")
_reuters = partial(labelled_text, "r8.tsv.gz")

TASKS: dict[str, Callable[[Data, int], Task]] = {
    "Wikipedia": wikipedia,
    "Wikipedia, a 16th": partial(wikipedia, every=16),
    "20 Newsgroups": _news,
    "20 Newsgroups, a fifth": partial(_news, every=5),
    "20 Newsgroups, a 30th": partial(_news, every=30),
    "R8": _reuters,
    "Summaries": partial(labelled_text, "topics.tsv.gz"),
    "20 Newsgroups, in file order": partial(_news, shuffled=False),
    "20 Newsgroups, a fifth, in file order": partial(_news, every=5, shuffled=False),
    "R8, in file order": partial(_reuters, shuffled=False),
    **{name: partial(click_log, name) for name in sessions.SETS},
    "Cora": partial(graph, "cora"),
    "BlogCatalog": partial(graph, "blogcatalog", bias=0.25),
}
