"""The projector's folder, as TensorBoard's own plugin serves it to its page."""

import ast

import numpy as np
import pytest
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

from sparkw2v import Vectors, Word2VecModel
from sparkw2v.cli.main import main
from sparkw2v.errors import InputError

PLAIN = ["paris", "new york", '"quoted"', "it's", "a\\tb", "žluť", "می\u200cروم", "007"]
ESCAPED = ["a\tb", "a\nb", "a\rb", "a\0b", "", " ", "\xa0", "\ufeff", "a\u2028b"]


def read(folder):
    provider = MultiplexerDataProvider(EventMultiplexer(), str(folder))
    routes = ProjectorPlugin(
        TBContext(logdir=str(folder), data_provider=provider)
    ).get_plugin_apps()

    def get(route, **query):
        response = Client(routes[route]).get(query_string={"run": ".", **query})
        assert response.status_code == 200, response.text
        return response

    (embedding,) = get("/info").json["embeddings"]
    values = np.frombuffer(get("/tensor", name=embedding["tensorName"]).data, np.float32)
    text = get("/metadata", name=embedding["tensorName"]).text
    assert "\t" not in text  # or the page would take the first line for a header
    labels = [line for line in text.split("\n") if line.strip()]  # as the page splits it
    return labels, values.reshape(embedding["tensorShape"])


def random_vectors(words, size=3):
    return Vectors.from_arrays(words, np.random.default_rng(0).normal(size=(len(words), size)))


def test_every_point_has_its_own_label_and_its_exact_vector(tmp_path):
    (vectors := random_vectors(ESCAPED + PLAIN)).export(tmp_path, "projector")
    labels, matrix = read(tmp_path)
    assert [
        *map(ast.literal_eval, labels[: len(ESCAPED)]),
        *labels[len(ESCAPED) :],
    ] == vectors.words
    np.testing.assert_array_equal(matrix, vectors.matrix)


def test_the_command_exports_the_first_words_of_a_model_of_integers(tmp_path):
    (vectors := random_vectors(range(-1, 9), size=65_536)).save(model := tmp_path / "model")
    line = ["export", str(model), str(tmp_path / "out"), "--format", "projector", "--limit", "5"]
    assert main(line) == 0
    labels, matrix = read(tmp_path / "out")
    assert labels == ["-1", "0", "1", "2", "3"]
    np.testing.assert_array_equal(matrix, vectors.matrix[:5])


def test_a_spark_model_exports_it(spark, tmp_path):
    vectors = random_vectors(PLAIN)
    Word2VecModel.fromVectors(vectors).export(tmp_path / "out", "projector")
    labels, matrix = read(tmp_path / "out")
    assert labels == PLAIN
    np.testing.assert_array_equal(matrix, vectors.matrix)


def test_it_replaces_its_own_files_only_and_only_if_asked(tmp_path):
    random_vectors(PLAIN).export(tmp_path, "projector")
    (tmp_path / "events").write_text("another program's")
    with pytest.raises(InputError, match="already exists"):
        random_vectors(["a", "b"]).export(tmp_path, "projector")
    random_vectors(["a", "b"]).export(tmp_path, "projector", overwrite=True)
    assert read(tmp_path)[0] == ["a", "b"]
    assert len([*tmp_path.iterdir()]) == 4
