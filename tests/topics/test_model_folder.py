import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkw2v.errors import InputError
from sparkw2v.native.topics import OPENER
from sparkw2v.storage.folder import ArrowFolder
from sparkw2v.topics import model_folder as topic_folder
from sparkw2v.topics.words import WordLists
from sparkw2v.word2vec import model_folder
from tests.topics.helpers import ROWS, K, assert_same_topics, fit_topics

LISTS = WordLists(backoff={"t0w0": "t0w1", "t1w0": "other"})


@pytest.fixture(scope="module")
def model():
    return fit_topics(lists=LISTS)


@pytest.fixture
def folder(model, tmp_path):
    topic_folder.save(model, ArrowFolder(tmp_path))
    return ArrowFolder(tmp_path)


def test_round_trip(model, folder):
    loaded, _ = topic_folder.load(folder)
    assert_same_topics(loaded, model)
    assert (loaded.params, loaded.training) == (model.params, model.training)
    with pytest.raises(InputError, match="holds a 'sparkw2v topic model'"):
        model_folder.load(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.update(version=3),
        lambda m: m.update(levels=[]),
        lambda m: m.update(levels=[sum(m["levels"])]),
        lambda m: m["params"].update(k=4),
        lambda m: m["priors"].update(documents=[1.5, 1]),
        lambda m: m["priors"]["words"].pop(),
        lambda m: m["counts"].update(samples=0),
        lambda m: m["training"].update(examples=[]),
        lambda m: m["training"].update(coherence=[0.5]),
        lambda m: m["training"]["sweeps"][0].update(seconds="soon"),
    ],
)
def test_a_damaged_manifest_is_refused(folder, change):
    manifest = json.loads(folder.read("manifest.json"))
    change(manifest)
    folder.write("manifest.json", json.dumps(manifest).encode())
    with pytest.raises(InputError, match=folder.path):
        topic_folder.load(folder)


@pytest.mark.parametrize("value", [-1, 10**6])
@pytest.mark.parametrize(
    "column", ["cells.term", "cells.topic", "cells.tables", "terms.parent", "shared.tables"]
)
def test_tables_that_would_mislead_the_kernel_are_refused(folder, tmp_path, column, value):
    name, column = column.split(".")
    (file,) = tmp_path.glob(f"parts-*/{name}/*")
    columns = pq.read_table(file).to_pydict()
    columns[column][0] = value
    pq.write_table(pa.table(columns), file)
    with pytest.raises(InputError, match="cannot read"):
        topic_folder.load(folder)


@pytest.mark.parametrize("stop", [7, 22])
def test_a_resumed_fit_gives_the_same_bits(tmp_path, stop):
    def interrupt(model):
        if len(model.training["sweeps"]) == stop + 1:
            raise KeyboardInterrupt

    params, sweeps = {"lists": LISTS, "numPartitions": 3, "maxIter": 24}, []
    saving = {"checkpointDir": str(tmp_path), "checkpointInterval": stop}
    with pytest.raises(KeyboardInterrupt):
        fit_topics(watcher=interrupt, machines=2, **params, **saving)
    assert_same_topics(fit_topics(watcher=sweeps.append, **params, **saving), fit_topics(**params))
    assert len(sweeps) == 24 - stop


def test_a_finished_fit_can_go_on_but_not_change(tmp_path):
    saving = {"checkpointDir": str(tmp_path)}
    assert_same_topics(fit_topics(**saving), fit_topics(**saving))
    assert_same_topics(fit_topics(maxIter=20, **saving), fit_topics(maxIter=20))
    for params, message in (
        ({"maxIter": 20, "k": 6}, "with k = 5, not 6"),
        ({"maxIter": 20, "rows": ROWS[::-1]}, "from other documents"),
        ({"maxIter": 20, "lists": LISTS}, "from other documents"),
        ({}, "past maxIter"),
    ):
        with pytest.raises(InputError, match=message):
            fit_topics(**params, **saving)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: labels[1:], "a label for each token"),
        (lambda labels: labels % OPENER, "no table"),
        (lambda labels: labels | OPENER, "do not fit together"),
        (lambda labels: labels & OPENER | (labels % OPENER + 1) % K, "do not fit together"),
    ],
)
def test_labels_that_would_mislead_the_kernel_are_refused(tmp_path, change, message):
    fit_topics(checkpointDir=str(tmp_path), numPartitions=2)
    (file,) = tmp_path.glob("sweep-*/labels_1/*")
    columns = pq.read_table(file).to_pydict()
    columns["labels"] = [change(np.frombuffer(columns["labels"][0], "<u2")).tobytes()]
    pq.write_table(pa.table(columns), file)
    with pytest.raises(InputError, match=message):
        fit_topics(checkpointDir=str(tmp_path), numPartitions=2, maxIter=13)
