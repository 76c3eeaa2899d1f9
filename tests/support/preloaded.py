"""A `graspd` command that is forked from a process which has already made its imports.

Those are most of what a short command costs, and the tests run hundreds. Tests that signal or inspect the process
start a new interpreter.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

MODULES = ("graspd_cli.main", "graspd_server.embedded", "graspd_server.search.samplers.auto", "alembic.command")

# It hands over its streams, arguments, folder and environment, passes SIGTERM on, and ends as the fork does.
STAND_IN = """#!{python} -IS
import json, os, signal, socket, sys

with socket.socket(socket.AF_UNIX) as fork:
    fork.connect({address!r})
    socket.send_fds(fork, [b"."], [0, 1, 2])
    fork.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    replies = fork.makefile()
    pid = int(replies.readline())
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
    sys.exit(json.loads(replies.readline()))
"""


@functools.cache
def command():
    """The stand-in's path. Its folder may be put on the PATH."""
    folder = Path(tempfile.mkdtemp())
    address, path = str(folder / "socket"), folder / "graspd"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen([sys.executable, "-P", __file__], stdin=listener)
    atexit.register(lambda: (server.kill(), server.wait(), shutil.rmtree(folder)))
    path.write_text(STAND_IN.format(python=sys.executable, address=address))
    path.chmod(0o700)
    return path


def take_over(stand_in):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(socket.recv_fds(stand_in, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    # The old objects remember what kind of file they were on.
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv[:], folder, environment = json.loads(stand_in.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    stand_in.sendall(b"%d\n" % os.getpid())
    threading.Thread(target=lambda: (stand_in.recv(1), os._exit(1)), daemon=True).start()  # if it is killed


def exit_code():
    try:
        sys.modules["graspd_cli.main"].main()
    except SystemExit as end:
        return end.code
    except BaseException:
        return traceback.format_exc()
    finally:
        sys.stdout.flush()


def serve():
    for name in MODULES:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        with listener.accept()[0] as stand_in:
            if not os.fork():
                take_over(stand_in)
                stand_in.sendall(json.dumps(exit_code()).encode() + b"\n")
                os._exit(0)


if __name__ == "__main__":
    serve()
