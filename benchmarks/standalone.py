"""A Spark standalone cluster on this machine: a master and workers, each a process of its own."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pyspark.find_spark_home import _find_spark_home


class Standalone:
    def __init__(self, folder: Path, host: str = "127.0.0.1") -> None:
        self.folder, self._host = folder, host
        self._processes: list[subprocess.Popen[bytes]] = []
        with socket.create_server((host, 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"spark://{host}:{self._port}"

    def __enter__(self) -> Self:
        arguments = ["master.Master", "--port", str(self._port)]
        self._start("master", self._host, arguments, "I have been elected leader")
        return self

    def add_worker(
        self, cores: int = 1, host: str | None = None, prefix: Sequence[str] = ()
    ) -> None:
        """Each has a scratch folder of its own, and so counts as a host."""
        name = f"worker-{len(self._processes)}"
        arguments = ["worker.Worker", self.url, "--cores", str(cores), "--memory", "4g"]
        arguments += ["--work-dir", str(self.folder / name / "work")]
        self._start(name, host or self._host, arguments, "Successfully registered", prefix)

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(
        self, name: str, host: str, arguments: list[str], ready: str, prefix: Sequence[str] = ()
    ) -> None:
        home, log = _find_spark_home(), self.folder / f"{name}.log"
        (self.folder / name).mkdir()
        command = [*prefix, f"{home}/bin/spark-class", f"org.apache.spark.deploy.{arguments[0]}"]
        command += [*arguments[1:], "--host", host, "--webui-port", "0"]
        environment = {
            **os.environ,
            "SPARK_HOME": home,
            "SPARK_LOCAL_IP": host,
            "SPARK_LOCAL_DIRS": str(self.folder / name),
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        }
        with log.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=environment, start_new_session=True
            )
        self._processes.append(process)
        deadline = time.monotonic() + 120
        while ready not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"the {name} did not start:\n{log.read_text()}")
            time.sleep(0.2)
