"""Runs another program's server on the loopback address."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.helpers import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, **options):
    """Enters once the port is open. On leaving, it ends the server with all that it started."""

    def is_listening():
        assert server.poll() is None, "the server has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as server:
        try:
            eventually(is_listening)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
