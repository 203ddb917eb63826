"""Topics of 20 Newsgroups and Wikipedia, without their stop words."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import CountVectorizer
from pyspark.sql import DataFrame

from benchmarks import topics
from benchmarks.everything.bench import Bench, Text
from benchmarks.everything.row import ITSELF, PYTHON, SHELL, SPARK, Row, Timed, Work, scored
from benchmarks.everything.transform import transform
from benchmarks.topic_scores import Chances, Split, perplexity
from sparkw2v import PitmanYorTopics, PitmanYorTopicsModel, TopicModel, train_topics

K, SWEEPS = 20, 20
_CONCENTRATION = 2
_CORPORA = {"news": ("20 Newsgroups", 1), "wiki": ("`wiki/`", 6)}  # and every nth document of them
_RACES = {50: 8, 1000: 24}  # a race at so many topics takes every nth post, at any scale


def rows(bench: Bench) -> Iterator[Row]:
    def split_of(corpus: str, every: int) -> Split:
        return Split.of(bench.data.folder, corpus, round(every / bench.scale))

    for corpus, (name, every) in _CORPORA.items():
        split = split_of(corpus, every)
        yield Row(
            *("50 sweeps alone at k = 50", PYTHON, f"{len(split.train):,} documents of {name}"),
            _timed(partial(topics.ours, whole=False), split, 50, 50),
            *("tomotopy's LDA", _timed(topics.tomotopy_lda, split, 50, 50)),
            goal=3,
            quality=_perplexities(split),
        )
    for k, every in _RACES.items():
        yield from _races(Split.of(bench.data.folder, "news", every), k)
    yield from _distributed_rows(bench, split_of("news", 2))
    split = split_of("topics", 2)
    yield from _rows_of(bench, _text_of(bench, split), split)


def _races(split: Split, k: int) -> Iterator[Row]:
    """Our side is the shortest fit that is as good as the peer's. Finding it is not timed."""

    @cache
    def score(sweeps: int) -> float:
        return _perplexity(split, topics.ours(split, k, sweeps).chances)

    def race(name: str) -> Row:
        peer = cache(partial(topics.PEERS[name], split, k))

        @cache
        def sweeps() -> int:
            goal = _perplexity(split, peer().chances)
            return next((n for n in topics.SHORTER_FITS if score(n) <= goal), topics.SWEEPS)

        return Row(
            *(f"To the perplexity of {topics.SWEEPS} sweeps at k = {k:,}", PYTHON),
            f"{len(split.train):,} documents of 20 Newsgroups",
            lambda: Timed(*topics.ours(split, k, sweeps())),
            *(name, _timed(peer)),
            goal=4,
            quality=_perplexities(split),
        )

    return map(race, ("tomotopy", "topica-warp"))


def _distributed_rows(bench: Bench, split: Split) -> Iterator[Row]:
    text = _text_of(bench, split)
    yield Row(
        *("100 sweeps at k = 50 in 16 partitions", PYTHON, text.name),
        _timed(topics.ours, split, 50, 100, 16),
        *("one partition", _timed(topics.ours, split, 50, 100, 1)),
        quality=_perplexities(split),
    )
    estimator = PitmanYorTopics(inputCol="tokens", k=50, numPartitions=2)
    yield Row(
        *("`PitmanYorTopics.fit`, 200 sweeps at k = 50", SPARK, text.name),
        partial(estimator.fit, bench.tokens(text)),
        *(ITSELF, partial(train_topics, text.path, k=50, num_partitions=2)),
        goal=1 / 1.3,
        warms_up=True,
    )


def _timed(run: Any, *arguments: Any) -> Work:
    return lambda: Timed(*run(*arguments))


def _perplexity(split: Split, chances: Chances) -> float:
    return perplexity(chances, split.test, _CONCENTRATION)


def _perplexities(split: Split) -> Any:
    return scored("perplexity", lambda chances: f"{_perplexity(split, chances):,.0f}")


def _text_of(bench: Bench, split: Split) -> Text:
    lines = [" ".join(map(str, row.tolist())) for row in split.train]
    return bench.text(f"{len(lines):,} documents", lines)


def _rows_of(bench: Bench, text: Text, split: Split) -> Iterator[Row]:
    documents, tokens = text.sentences(), bench.tokens(text)
    quality, work = scored("NPMI", partial(_coherence, split)), f", {SWEEPS} sweeps"
    here = partial(train_topics, documents, k=K, max_iter=SWEEPS)
    yield Row(
        *(f"`train_topics`{work}", PYTHON, text.name, here),
        *("tomotopy's LDA", partial(_tomotopy, documents)),
        quality=quality,
    )
    estimator = PitmanYorTopics(inputCol="tokens", k=K, maxIter=SWEEPS)
    yield Row(
        *(f"`PitmanYorTopics.fit`{work}", SPARK, text.name, partial(estimator.fit, tokens)),
        *("MLlib's online LDA, one pass", partial(_mllib, tokens)),
        quality=quality,
    )
    yield Row(
        *(f"`topics --master none`{work}", SHELL, text.name),
        partial(bench.command, "topics", text.path, "--k", K, "--max-iter", SWEEPS),
        *("itself in Python", here),
        quality=quality,
    )
    model, theirs = here(), _tomotopy(documents)
    infer = partial(model.infer_each, documents)
    yield Row(
        *("`TopicModel.infer_each`", PYTHON, text.name, infer, "tomotopy's LDA"),
        lambda: theirs.infer([theirs.make_doc(each) for each in documents], 40, workers=2),
    )
    model.save(path := bench.new_path())
    on_spark = partial(
        transform, PitmanYorTopicsModel.load(str(path)).setInputCol("tokens"), tokens
    )
    yield Row("`PitmanYorTopicsModel.transform`", SPARK, text.name, on_spark, ITSELF, infer)


def _tomotopy(documents: list[list[str]]) -> Any:
    model = tomotopy.LDAModel(k=K, min_cf=5, seed=1)
    for document in documents:
        model.add_doc(document)
    model.train(SWEEPS, workers=2)
    return model


def _mllib(tokens: DataFrame) -> tuple[list[str], Any]:
    counter = CountVectorizer(inputCol="tokens", outputCol="features").fit(tokens)
    return counter.vocabulary, LDA(k=K, seed=1).fit(counter.transform(tokens)).topicsMatrix()


def _coherence(split: Split, model: Any) -> str:
    model = TopicModel.load(model) if isinstance(model, Path) else model
    if isinstance(model, TopicModel):
        words, matrix = model.words, model.matrix
    elif isinstance(model, PitmanYorTopicsModel):
        words, matrix = model.vocabulary, model.topicsMatrix().toArray()
    elif isinstance(model, tuple):
        words, matrix = model[0], model[1].toArray()
    else:
        words, matrix = (
            model.used_vocabs,
            np.array(list(map(model.get_topic_word_dist, range(K)))).T,
        )
    chances = np.zeros((split.words, K))
    chances[list(map(int, words))] = matrix
    return f"{split.coherence(chances):.3f}"
