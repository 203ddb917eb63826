"""A Spark job that takes some steps, each a function here with its arguments.

spark-submit driver.py FOLDER HEX_OF_JSON
"""

import json
import logging
import os
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
from faults import around_gang_tasks, kill_own_executor
from pyspark.sql import SparkSession

from sparkw2v import PitmanYorTopics, PitmanYorTopicsModel, Word2Vec, Word2VecModel
from sparkw2v.word2vec.training.devices import Device

FOLDER, STEPS = Path(sys.argv[1]), json.loads(bytes.fromhex(sys.argv[2]))


def ring(words):
    """Every word is in five rows of ten, among the words whose numbers are next to its own."""
    row = f"transform(sequence(0, 9), i -> concat('w', (id * 2 + i) % {words})) as tokens"
    return spark.range(0, words // 2, 1, 4).selectExpr(row)


def fit_and_serve(words, params):
    """Does all that a user would, by way of HDFS."""
    rows, path = ring(words), f"/models/{uuid.uuid4().hex}"
    fitted = Word2Vec(inputCol="tokens", outputCol="vector", **params).fit(rows)
    first_mean = fitted.transform(rows.where("tokens[0] = 'w0'")).first().vector
    log.info("transformed")
    fitted.save(path)
    del fitted
    log.info("saved")
    model, sample = Word2VecModel.load(path), rows.where("hash(tokens) % 50 = 0")
    means = model.transform(sample).selectExpr("tokens[0] as word", "vector")
    queries = sample.selectExpr("tokens[0] as word").where(f"hash(word) % {words // 5000} = 0")
    own = model.getVectors().where("word in ('w0','w1','w2','w3','w4','w5','w6','w7','w8','w9')")
    log.info("loaded")
    found = model.findNeighbours(queries, 1).collect()
    log.info("searched")
    return {
        "words": model.getVectors().count(),
        "resolved": model.summary.resolved,
        "keeps_order": [row.word for row in means.collect()] == [r[0][0] for r in sample.collect()],
        "mean_error": np.abs(np.mean([row.vector for row in own.collect()], 0) - first_mean).max(),
        "synonym": (found[0].word, model.findSynonymsArray(found[0].word, 1)[0][0]),
        "neighbours": {row.word: row.neighbours[0].word for row in found},
    }


def fit_topics(documents, params):
    """Each document has 50 tokens of one of four themes, and a word starts with its theme."""
    word = "concat(id % 4, '-', pmod(hash(id, i), 5000))"
    row = f"transform(sequence(1, 50), i -> {word}) as tokens"
    rows, path = spark.range(0, documents, 1, 4).selectExpr(row), f"/models/{uuid.uuid4().hex}"
    fitted = PitmanYorTopics(inputCol="tokens", **params).fit(rows)
    fitted.save(path)
    model = PitmanYorTopicsModel.load(path)
    return {
        "tokens": model.history[-1]["tokens"],
        "topics": [(topic.size, topic.terms) for topic in model.describeTopics(10).collect()],
        "mix": model.transform(rows.limit(1)).first().topicDistribution.toArray().tolist(),
    }


def fill_caches():
    """Leaves cached data with the executors, as a notebook does."""
    cached = spark.range(0, 1000, 1, 20)
    return cached.cache().count()


def fit_file(name, params):
    """Trains on a local file of lines."""
    lines = spark.read.text((FOLDER.parent / "corpus.txt").as_uri())
    estimator = Word2Vec(inputCol="tokens", **params)
    model = estimator.fit(lines.selectExpr("split(value, ' ') as tokens"))
    model.save((FOLDER / name).as_uri())
    return model.summary.resolved


@contextmanager
def counting_work():
    """Keeps in a file the tokens that this task has trained, whether or not they are lost."""

    def counted(device, replica, texts, threads, listener, gpu=0):
        def hear(stats):
            with lock:
                tokens[0] += stats.tokens
                os.pwrite(file.fileno(), b"%20d" % tokens[0], 0)
            listener(stats)

        return train(device, replica, map(disturb, texts, count()), threads, hear, gpu)

    def disturb(text, number):
        """Files that the test made kill the executor within a round, or hold the training up."""
        with suppress(FileNotFoundError):
            if number == 25:
                (FOLDER / f"kill-{text.epoch}").unlink()
                kill_own_executor()
        while number == 0 and (FOLDER / f"hold-{text.epoch}").exists():
            time.sleep(0.1)
        return text

    train, tokens, lock = Device.train, [0], threading.Lock()
    with (
        (FOLDER / f"work-{uuid.uuid4().hex}").open("wb") as file,
        patch.object(Device, "train", counted),
    ):
        yield


def at_once(*steps):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(take, steps))


def take(step):
    log.info("step %s", step)
    return globals()[step[0]](*step[1:])


logging.basicConfig(filename=FOLDER / "fit.log", format="%(asctime)s %(message)s")
(log := logging.getLogger("sparkw2v")).setLevel("INFO")
spark = SparkSession.builder.getOrCreate()
spark.sparkContext.setLogLevel("INFO")
try:
    with around_gang_tasks(counting_work):
        (FOLDER / "results.json").write_text(json.dumps(list(map(take, STEPS))))
except Exception:
    log.exception("it failed")
    raise
log.info("done")
spark.stop()
