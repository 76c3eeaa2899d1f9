"""Real coordinators and databases for tests and benchmarks."""

import atexit
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from tests.support import preloaded

ROOT = Path(__file__).parents[2]
TOKEN = "test-token"
GRASPD = [sys.executable, "-m", "graspd_cli"]
LINE = {"x": {"type": "float", "low": 0, "high": 1}}


def spec(**settings):
    return {"name": "s", "space": LINE, "sampler": "random", "seed": 1, **settings}


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.02)
    return result


def free_port():
    """A port that stays free while its server starts or restarts.

    It lies below the range from which the system picks ports for other connections. Holding the UDP port of the
    same number until this process ends keeps parallel test processes from picking it too.
    """
    for port in range(21000, 32000):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            atexit.register(claim.close)
            return port
    raise OSError("no port is free")


def graspd(*arguments, ok=True, **options):
    """Run the command, and check that it succeeds or, if not `ok`, fails with no traceback."""
    words = [preloaded.command(), *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=150, **options)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert ok or "Traceback" not in done.stderr, done.stderr
    return done


def http_client(url, token=TOKEN):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=False)


class ServeProcess:
    """`graspd serve` as a process that can be killed and started again on the same port."""

    def __init__(self, database, *options, token=TOKEN):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.command = [*GRASPD, "serve", "--db", str(database), "--port", str(port), *map(str, options)]
        self.token = token
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def launch(self):
        environment = os.environ | {"GRASPD_TOKEN": self.token or ""}
        self.process = subprocess.Popen(self.command, env=environment, stdout=subprocess.PIPE, text=True)
        return self

    def wait_until_listening(self):
        assert self.process.stdout.readline().startswith("Coordinator at "), "the coordinator did not start"
        return self

    def start(self):
        return self.launch().wait_until_listening()

    def kill(self):
        self.process.kill()
        self.process.communicate()
