import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

from sparkw2v.base.naming import Style, naming
from tests.connect_server import connect_server
from tests.helpers import QUICK_JVM

pytest.register_assert_rewrite("tests.doc_examples")

LONGEST_ID = 80

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
# These JVMs are too short-lived for the optimising compiler or the verifier to pay.
os.environ["SPARK_SUBMIT_OPTS"] = os.environ["SPARK_DAEMON_JAVA_OPTS"] = QUICK_JVM
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow cases that CI adds")
    parser.addoption("--full", action="store_true", help="run the long and large cases too")
    parser.addoption("--gpu", action="store_true", help="run tests/native/cuda on a real GPU")
    parser.addoption("--sanitize", action="store_true", help="build the CUDA shim with sanitizers")
    parser.addoption("--connect", action="store_true", help="test against a Spark Connect server")


def pytest_make_parametrize_id(val, argname):
    """Names a file's content by its argument, since every worker must collect the same names.

    Packed bytes hold the second in which they were made.
    """
    is_content = isinstance(val, bytes) or (isinstance(val, str) and len(val) > LONGEST_ID)
    return argname if is_content else None


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if not config.getoption("--full"):
            is_slow = bool(item.get_closest_marker("slow"))
            if item.get_closest_marker("full") or is_slow != config.getoption("--slow"):
                return False
        if config.getoption("--connect"):
            shared = "any_spark" if config.getoption("--full") else "smoke"
            return item.get_closest_marker(shared) or item.get_closest_marker("connect")
        return not item.get_closest_marker("connect")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(scope="session")
def data_folder():
    if "SPARKW2V_DATA" not in os.environ:
        pytest.skip("set SPARKW2V_DATA to the data folder of docs/benchmarks.md")
    return Path(os.environ["SPARKW2V_DATA"]).absolute()


@pytest.fixture(scope="session", autouse=True)
def mlflow_store(tmp_path_factory):
    """Keeps MLflow's runs in a temporary folder. mlflow-skinny has no database."""
    os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
    os.environ["MLFLOW_TRACKING_URI"] = (tmp_path_factory.getbasetemp() / "mlruns").as_uri()


@pytest.fixture
def as_flags():
    """Has messages name settings as a command's do, in a test of the parts below it."""
    with naming(Style.FLAGS):
        yield


@pytest.fixture(scope="module")
def in_tasks():
    """Has even a brief fit train in Spark's tasks, as any of real size does."""
    with patch("sparkw2v.spark.backend._is_brief", return_value=False):
        yield


@pytest.fixture(scope="session")
def connect_url(tmp_path_factory):
    with connect_server(tmp_path_factory.getbasetemp() / "server") as url:
        yield url


TINY_FILES = "sparkw2v.spark.corpus.tiny_input._MOST_FILE_BYTES"


@pytest.fixture(scope="session")
def spark(request):
    from pyspark.sql import SparkSession

    if request.config.getoption("--connect"):
        session = SparkSession.builder.remote(request.getfixturevalue("connect_url")).getOrCreate()
        yield session
        session.stop()
        return
    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.ui.enabled", False)
        .config("spark.ui.showConsoleProgress", False)
        .config("spark.sql.shuffle.partitions", 2)
        .getOrCreate()
    )
    # The tests' files are tiny, and stand for those that tasks read.
    with patch(TINY_FILES, -1):
        yield session
    session.stop()


@pytest.fixture
def tiny_on_driver(spark):
    """Lets the driver split a tiny file, as it does for users."""
    with patch(TINY_FILES, 1 << 20):
        yield
