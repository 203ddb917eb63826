"""A real Spark Connect server, in a process and a working directory of its own."""

import socket
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def connect_server(folder):
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": port,
        "local.dir": folder / "local",
        "sql.shuffle.partitions": 2,
        "ui.enabled": "false",
    }
    command = [
        *("spark-submit", "--master", "local[2]"),
        *(f"--conf=spark.{name}={value}" for name, value in settings.items()),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
    ]
    log = folder / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
    try:
        while not _listens(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"sc://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
