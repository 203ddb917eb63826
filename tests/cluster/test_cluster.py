"""spark-submit to a standalone cluster whose workers do not have the package."""

import json
import os
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from sparkw2v import Vectors
from tests import shops
from tests.cluster.conftest import bare_environment, load, wait_for
from tests.helpers import JOB, SMALL, SMALL_ROWS, assert_same_bits, fit_here, run, total

pytestmark = pytest.mark.full

HERE = Path(__file__).parent
PARAMS = {"vectorSize": 16, "numPartitions": 3, "negative": 2, "hs": True, "roundsPerEpoch": 4}
FLAGS = "corpus.txt --output model --vector-size 16 --negative 2"


@pytest.mark.parametrize("copies", [1, 40], ids=["read by the driver", "read by tasks"])
def test_workers_without_the_package_get_a_clear_message(submit, here, copies):
    (here / "corpus.txt").write_text(SMALL.text() * copies)
    result = run(*submit, JOB, *FLAGS.split(), "--num-partitions", 2)
    assert result.returncode == 1
    assert "cannot import sparkw2v; install it there, or ship it" in result.stdout
    assert "Traceback" not in result.stdout + result.stderr


def test_shipping_an_environment_by_archives(submit, bundle, here):
    with zipfile.ZipFile(bundle) as package:
        package.extractall(bare_environment(here / "packed"))
    run("tar", "-czf", "environment.tar.gz", "-C", "packed", ".", check=True)
    shipping = "--archives environment.tar.gz#environment"
    shipping += " --conf spark.pyspark.python=./environment/bin/python"
    result = run(*submit, *shipping.split(), JOB, *FLAGS.split(), "--num-threads", 2)
    assert result.returncode == 0, result.stdout + result.stderr
    assert total(load("model"), "tokens") == SMALL.rows.size


@pytest.mark.parametrize("encrypted", ["false", "true"])
def test_transitions_are_counted_by_executors_that_have_no_scipy(submit, bundle, here, encrypted):
    shops.events(shops.visits(200_000), users=50_000).to_csv("events.csv", index=False)
    options = {"half_life": 3e6, "max_iter": 2, "num_partitions": 2}
    flags = [
        f"--{name.replace('_', '-')}={value}" for name, value in (shops.QUICK | options).items()
    ]
    shipping = "--py-files", bundle, f"--conf=spark.io.encryption.enabled={encrypted}"
    result = run(*submit, *shipping, JOB, "events.csv", "--output", "model", *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    expected = shops.train("events.csv", **options)._embedding
    assert_same_bits(load("model"), expected)
    shops.assert_same_score(load("model"), expected)


def test_a_killed_driver_resumes_on_a_smaller_cluster(submit, bundle, here):
    flags = f"{FLAGS} --num-partitions 3 --rounds-per-epoch 10 --checkpoint-dir saved"
    job = ["--py-files", bundle, JOB, *flags.split(), "--checkpoint-interval", "2"]
    manifest = here / "saved" / "checkpoint.json"
    with subprocess.Popen([*submit, *job], start_new_session=True) as first:
        wait_for(lambda: manifest.exists() and json.loads(manifest.read_text())["rounds"], first)
        os.killpg(first.pid, signal.SIGKILL)
    assert not (here / "model").exists()

    result = run(*submit, "--total-executor-cores", 1, *job)
    assert "resuming after round" in result.stdout, result.stdout + result.stderr
    expected = fit_here(SMALL_ROWS, negative=2, numPartitions=3, roundsPerEpoch=10)
    assert_same_bits(load("model"), expected)


def test_the_driver_needs_no_room_for_the_documents(submit, bundle, here):
    documents, size = 2_000_000, 200
    params = {"vectorSize": size, "maxIter": 1, "numPartitions": 2, "modelPlacement": "executors"}
    job = (
        HERE / "documents_driver.py",
        here,
        documents,
        json.dumps(params | {"scratchDir": str(here)}),
    )
    result = run(*submit, "--py-files", bundle, *job)
    assert result.returncode == 0, result.stdout + result.stderr
    last, count, inferred, peak = json.loads(result.stdout.rpartition("RESULT")[2])
    assert (last, count) == (documents - 1, documents) and inferred > 0
    assert peak < 4 * documents * size / 4


def test_dynamic_allocation_and_encryption_change_no_bit(submit, bundle, here):
    params = {**PARAMS, "roundsPerEpoch": 12, "vectorSize": 512}  # so that arrays pass 64 KiB
    settings = {
        "io.encryption.enabled": "true",
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.maxExecutors": 10_000,
        "dynamicAllocation.shuffleTracking.enabled": "true",
        "dynamicAllocation.shuffleTracking.timeout": "5s",
        "dynamicAllocation.executorIdleTimeout": "5s",
        "dynamicAllocation.cachedExecutorIdleTimeout": "5s",
    }
    flags = [f"--conf=spark.{name}={value}" for name, value in settings.items()]
    job = HERE / "elastic_driver.py", here, json.dumps(params)
    result = run(*submit, *flags, "--py-files", bundle, *job)
    assert result.returncode == 0, result.stdout + result.stderr
    expected = fit_here(SMALL_ROWS, **params)
    assert_same_bits(load("model"), expected)
    mean = np.mean([Vectors(expected)[word] for word in SMALL_ROWS[0]], axis=0)
    np.testing.assert_allclose(json.loads(result.stdout.rpartition("RESULT")[2]), mean, atol=1e-6)

    tasks = [json.loads(line) for line in (here / "tasks.jsonl").read_text().splitlines()]
    early, late = ({t["executor"] for t in tasks if (t["round"] < 6) == e} for e in (True, False))
    assert early and late and not early & late
    assert all(task["decrypted"] and not task["files"] for task in tasks if task["round"])


def test_workers_with_another_build_are_named(submit, bundle, here):
    with zipfile.ZipFile(bundle) as same, zipfile.ZipFile(here / "other.zip", "w") as other:
        for name in same.namelist():
            other.writestr(
                name,
                same.read(name) + b"#" * name.endswith("word2vec/training/replicated/round.py"),
            )
    # The driver keeps its own install, which it has imported before the zip is added.
    (here / "job.py").write_text(
        "import sparkw2v.ml.estimator, pyspark.sql\n"
        "spark = pyspark.sql.SparkSession.builder.getOrCreate()\n"
        "spark.sparkContext.addPyFile('other.zip')\n"
        "sparkw2v.Word2Vec(inputCol='tokens').fit(spark.sql('select array(1, 2) tokens'))\n"
    )
    result = run(*submit, "job.py")
    assert result.returncode == 1
    assert "other.zip/sparkw2v) is not the driver's" in result.stdout.splitlines()[-1]


@pytest.fixture(scope="module")
def after_faults(cluster, submit, bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "corpus.txt").write_text(SMALL.text())
    speculation = {
        "speculation": "true",
        "speculation.quantile": 0.5,
        "speculation.multiplier": 1.5,
        "speculation.minTaskRuntime": "3s",
        "speculation.efficiency.enabled": "false",
        "locality.wait": 0,
    }
    settings = [f"--conf=spark.{name}={value}" for name, value in speculation.items()]
    job = [HERE / "faulty_driver.py", folder, cluster.folder, json.dumps(PARAMS)]
    with subprocess.Popen([*submit, *settings, "--py-files", bundle, *job], cwd=folder) as driver:
        try:
            wait_for((folder / "wants-worker").exists, driver)
            cluster.add_worker(host="127.0.0.4")
            assert driver.wait(600) == 0
        finally:
            driver.kill()
    return folder


@pytest.mark.parametrize("fault", ["fail", "kill_worker", "kill_executor", "straggle"])
def test_a_fault_changes_no_bit(after_faults, fault):
    assert (after_faults / f"{fault}.again").exists(), "the task was never run again"
    model = load(after_faults / fault)
    assert_same_bits(model, fit_here(SMALL_ROWS, **PARAMS))
    assert total(model, "tokens") == SMALL.rows.size


def test_a_late_executor_catches_up(after_faults):
    *rounds, _ = json.loads((after_faults / "files.json").read_text())
    assert rounds[-1]["hosts"] == rounds[11]["hosts"] + 1
    assert 0 < rounds[11]["base"] < 11, "it should need both a base and updates"
    expected = fit_here(SMALL_ROWS, **{**PARAMS, "roundsPerEpoch": 22})
    assert_same_bits(load(after_faults / "late_executor"), expected)


def test_files_are_released_as_the_fit_goes_on(after_faults):
    *rounds, end = json.loads((after_faults / "files.json").read_text())
    assert len(rounds) == 22
    assert max(r["shuffles"] for r in rounds) <= rounds[0]["shuffles"] + 2
    assert max(r["broadcasts"] for r in rounds) <= rounds[0]["broadcasts"] + 9
    assert end["hosts"] <= rounds[0]["hosts"]
