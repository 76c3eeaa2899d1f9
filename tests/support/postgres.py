"""A temporary PostgreSQL cluster."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support import free_port

# The % has to survive URL quoting and Alembic's configuration.
PASSWORD = "p%ss-w0rd"


def find_binaries():
    """Debian keeps them off the PATH."""
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in candidates if path), None)


class Cluster:
    def __init__(self, *settings):
        self.port = free_port()
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}", *settings]
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    def __enter__(self):
        self._home = Path(tempfile.mkdtemp(prefix="graspd-postgres-"))
        if self._user:
            shutil.chown(self._home, self._user)
        (self._home / "password").write_text(PASSWORD)
        self._run("initdb", "-U", "graspd", "--pwfile=password", "--auth=md5", "--no-sync", "-E", "UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._home)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", " ".join(f"-c {each}" for each in self._settings))

    def stop(self):
        """As in a crash: the next start has to recover from the write-ahead log."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self, template="template1"):
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://graspd:{PASSWORD.replace('%', '%25')}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [find_binaries() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._home, user=self._user, check=True, stdout=subprocess.DEVNULL)
