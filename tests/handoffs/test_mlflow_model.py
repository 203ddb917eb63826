import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.models.utils import validate_schema

import sparkw2v
from sparkw2v.cli.main import main
from sparkw2v.errors import InputError
from tests.handoffs.servers import free_port, running
from tests.helpers import SMALL_ROWS, run, token_table

ROWS = SMALL_ROWS[:500]
QUICK = {"vector_size": 8, "max_iter": 30, "num_threads": 1, "seed": 1}
ASKING = """
import json, sys, mlflow
served = mlflow.pyfunc.load_model(sys.argv[1])
print(json.dumps([
    sys.modules["sparkw2v"].__file__,
    served.predict({"word": "w1"})["neighbours"][0],
    served.predict({"tokens": ["w1"]})["vector"][0],
    served.predict({"history": ["w1", "w2"]})["recommendations"][0],
]))
"""


def records(found):
    return [{"word": word, "similarity": score} for word, score in found]


def log(model, **options):
    """Logs a model, and returns its folder."""
    with mlflow.start_run(), patch.object(sys, "path", sys.path[:]):
        info = sparkw2v.mlflow.log_model(model, "model", **options)
    return Path(mlflow.artifacts.download_artifacts(info.model_uri))


def load(folder):
    with patch.object(sys, "path", sys.path[:]):  # MLflow puts the model's code on it
        return mlflow.pyfunc.load_model(folder)


@pytest.fixture(scope="module")
def vectors():
    return sparkw2v.train(ROWS, preset="sessions", **QUICK)


@pytest.fixture(scope="module")
def folder(vectors):
    return log(vectors)


@pytest.fixture(scope="module")
def served(folder):
    return load(folder)


def test_words_get_their_vectors_and_neighbours(served, vectors):
    asked = pd.DataFrame({"word": ["w1", "unknown", None, "w2"]}, index=[7, 3, 3, 1])
    found = served.predict(asked, {"count": 3, "score": "output"})
    assert found.index.equals(asked.index)
    assert found["vector"].tolist() == [vectors["w1"].tolist(), None, None, vectors["w2"].tolist()]
    first, last = map(records, vectors.most_similar_to_each(["w1", "w2"], 3, score="output"))
    assert found["neighbours"].tolist() == [first, [], [], last]
    validate_schema(found, served.metadata.get_output_schema())
    assert list(served.predict({"word": "w1"}, {"count": 0})) == ["vector"]
    assert served.predict(asked[:0]).shape == (0, 2)


def test_each_row_has_its_own_candidates(served):
    lists = [["w5"], np.array(["w5"]), None, ["w6", "unknown"]]
    found = served.predict(pd.DataFrame({"word": "w1", "among": lists}))["neighbours"]
    assert [[each["word"] for each in row] for row in found[[0, 1, 3]]] == [["w5"], ["w5"], ["w6"]]
    assert len(found[2]) == 10


def test_tokens_get_the_mean_of_those_that_are_known(served, vectors):
    found = served.predict(pd.DataFrame({"tokens": [["w1", "?", "w2"], [], None]}))
    np.testing.assert_allclose(found["vector"][0], vectors[["w1", "w2"]].mean(axis=0), atol=1e-7)
    assert found["vector"][1:].tolist() == [[0] * 8] * 2
    assert [len(row) for row in found["neighbours"]] == [10, 0, 0]


def test_histories_get_what_recommend_gives(served, vectors):
    best = vectors.recommend(["w1", "w2"], 1)[0][0]
    rows = [
        {"history": ["w1", "w2"], "exclude": [best], "among": None},
        {"history": np.array(["w3"]), "exclude": None, "among": ["w4", "w5"]},
    ]
    found = served.predict(rows, {"count": 4})
    assert found["recommendations"].tolist() == [
        records(vectors.recommend(count=4, **row)) for row in rows
    ]
    validate_schema(found, served.metadata.get_output_schema())


def test_a_model_of_integers_takes_and_gives_integers():
    v = sparkw2v.train([[2**40 + int(w[1:]) for w in row] for row in ROWS], negative=3, **QUICK)
    served, item = load(log(v, code_paths=None)), 2**40 + 1
    found = served.predict(pd.DataFrame({"word": [item, None]}))  # which pandas makes floats
    assert found["neighbours"].tolist() == [records(v.most_similar(item)), []]
    assert served.predict({"history": [item]})["recommendations"][0] == records(v.recommend([item]))


def test_a_doc2vec_model_infers():
    documents = sparkw2v.train_documents(ROWS, **QUICK)
    served, inferred = load(log(documents, code_paths=None)), documents.infer(ROWS[3])
    found = served.predict({"tokens": ROWS[3]})
    assert found["vector"][0] == inferred.tolist()
    assert found["neighbours"][0] == records(documents.most_similar(inferred))
    assert served.predict({"word": 3})["vector"][0] == documents[3].tolist()


@pytest.mark.parametrize("weighting", ["uniform", "idf"])
def test_a_spark_model_answers_as_it_does_on_spark(spark, vectors, weighting):
    model = sparkw2v.Word2VecModel.fromVectors(vectors).setWeighting(weighting)
    served, rows = load(log(model, code_paths=None)), [["w1", "?", "w150"]]
    table = model.setInputCol("tokens").setOutputCol("mean").transform(token_table(spark, rows))
    found = served.predict({"tokens": rows[0]})["vector"][0]
    np.testing.assert_allclose(found, table.first().mean.toArray(), atol=1e-6)
    found = served.predict({"word": "w1"})["neighbours"][0]
    assert found == records(model.findSynonymsArray("w1", 10))


@pytest.mark.parametrize(
    ("request_", "params", "complaint"),
    [
        ({"text": "w1"}, {}, "give one of the columns"),
        ({"word": "w1", "history": ["w1"]}, {}, "give one of the columns"),
        ({"word": "w1", "exclude": ["w2"]}, {}, "go with history"),
        ({"word": ["w1", "w2"]}, {}, "a row has one word"),
        ({"word": "w1"}, {"count": -1}, "count must be"),
        ({"history": "w1"}, {}, "Expected data to be list"),
    ],
)
def test_a_bad_request_is_the_callers_mistake(served, request_, params, complaint):
    with pytest.raises(MlflowException, match=complaint) as refusal:
        served.predict(request_, params)
    assert refusal.value.get_http_status_code() == 400


@pytest.mark.parametrize("model", ["model", sparkw2v.Word2Vec()], ids=["path", "estimator"])
def test_only_a_model_is_logged(model):
    with pytest.raises(InputError, match="log_model takes a Word2VecModel"):
        sparkw2v.mlflow.log_model(model, "model")


def test_the_folder_has_no_pickle_and_asks_for_no_spark(folder):
    assert not [file for file in folder.rglob("*") if file.suffix in (".pkl", ".pickle")]
    assert "spark" not in (folder / "requirements.txt").read_text()


def test_a_package_in_a_zip_is_logged_whole(tmp_path):
    bundle = tmp_path / "bundle.zip"
    assert main(["bundle", "--output", str(bundle)]) == 0
    program = (
        "import sys; sys.meta_path[:] = [f for f in sys.meta_path if isinstance(f, type)];"
        "import sparkw2v; assert 'bundle.zip' in sparkw2v.__file__;"
        "sparkw2v.mlflow.log_model(sparkw2v.Vectors.from_arrays(['a'], [[1]]), 'model')"
    )
    env = {"PYTHONPATH": str(bundle), "MLFLOW_TRACKING_URI": "mlruns"}
    done = run(sys.executable, "-c", program, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    (native,) = tmp_path.rglob("code/sparkw2v/native")
    assert (native / "libsparkw2v.so").is_file() and (native / "src" / "abi.h").is_file()


@pytest.mark.full
def test_it_answers_in_a_new_environment_with_no_java_and_no_pyspark(folder, vectors, tmp_path):
    programs = tmp_path / "environment" / "bin"
    assert run(sys.executable, "-m", "venv", programs.parent).returncode == 0
    install = programs / "pip", "install", "--no-compile", "-r", folder / "requirements.txt"
    done = run(*install, env={"PYTHONPATH": ""})
    assert done.returncode == 0, done.stderr
    assert not [*programs.parent.glob("lib/*/site-packages/*spark*")]
    bare = {"PATH": str(programs), "HOME": str(tmp_path), "MLFLOW_DISABLE_TELEMETRY": "true"}
    (programs / "bash").symlink_to(shutil.which("bash"))  # MLflow starts its server through it
    assert not shutil.which("java", path=bare["PATH"])

    command = programs / "python", "-c", ASKING, folder
    answers = subprocess.check_output(command, env=bare, cwd=tmp_path)
    source, neighbours, vector, recommended = json.loads(answers)
    assert Path(source).is_relative_to(folder)
    assert neighbours == records(vectors.most_similar("w1"))
    assert vector == vectors["w1"].tolist()
    assert recommended == records(vectors.recommend(["w1", "w2"]))

    serve = programs / "mlflow", "models", "serve", "--model-uri", folder, "--env-manager", "local"
    port = free_port()
    with running([*serve, "--host", "127.0.0.1", "--port", port], port, env=bare, cwd=tmp_path):

        def ask(*rows):
            request = {"dataframe_records": rows, "params": {"count": 2}}
            return requests.post(f"http://127.0.0.1:{port}/invocations", json=request, timeout=60)

        assert ask({"word": "w1"}, {"word": "?"}).json()["predictions"] == [
            {"vector": vector, "neighbours": neighbours[:2]},
            {"vector": None, "neighbours": []},
        ]
        (answer,) = ask({"history": ["w1", "w2"]}).json()["predictions"]
        assert answer == {"recommendations": recommended[:2]}
        assert ask({"text": "w1"}).status_code == 400
    shutil.rmtree(programs.parent)


def test_the_model_carries_every_module_and_the_kernel(folder):
    own, carried = Path(sparkw2v.__file__).parent, folder / "code" / "sparkw2v"
    assert all((carried / module.relative_to(own)).is_file() for module in own.rglob("*.py"))
    assert (carried / "native" / "libsparkw2v.so").is_file()


@pytest.mark.parametrize("params", [{}, {"repeats": False}, {"repeats": True, "decay": 0.1}])
@pytest.mark.parametrize("history", [["w1", "w2", "w13"], ["unknown"], []])
def test_recommends_options_are_passed_on(served, vectors, history, params):
    found = served.predict({"history": history, "boost": {"w7": 2}}, params)["recommendations"]
    assert found[0] == records(vectors.recommend(history, boost={"w7": 2}, **params))


def test_a_boost_from_json_finds_integers():
    v = sparkw2v.train([[int(word[1:]) for word in row] for row in ROWS], negative=3, **QUICK)
    found = load(log(v, code_paths=None)).predict({"history": [1], "boost": {"7": 99}})
    assert found["recommendations"][0] == records(v.recommend([1], boost={7: 99}))
