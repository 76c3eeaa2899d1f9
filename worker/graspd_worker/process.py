"""The worker's side of a keeper: starts a program, reads its output and stops it."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from graspd.errors import GraspdError
from graspd_worker import family
from graspd_worker.channel import Channel

_CHUNK = 65_536
# A pipe holds 1 MiB at most. The bound is for a process that goes on writing.
_CHUNKS_IN_A_PIPE = 16

Sink = Callable[[bytes, bytes], None]
"""Takes what stdout and stderr held at one moment."""


class CannotStart(GraspdError):
    """The fault is this machine's or the study file's, and says nothing about the params."""


def python_module(name: str) -> list[str]:
    """-P keeps a user's json.py or select.py from standing in for the real one."""
    return [sys.executable, "-P", "-m", name]


class Launcher:
    """Runs one program at a time under a keeper, which it starts when first needed."""

    def __init__(self, environment: Mapping[str, str], grace: float) -> None:
        self.environment = environment
        self.status: int | None = 0
        """The program's exit code, or minus its signal. None until it and all its descendants are gone."""
        self._grace = grace
        self._mark = uuid.uuid4().hex
        self._keeper: subprocess.Popen[bytes] | None = None
        self._streams: dict[int, int] = {}

    def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, stdin: int | None = None) -> None:
        if self._keeper is None or self._keeper.poll() is not None:
            self._start_keeper()
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        request = {"argv": argv, "env": env, "cwd": str(cwd), "grace": self._grace}
        self._channel.send(request, writers if stdin is None else (*writers, stdin))
        for reader, writer in zip(readers, writers, strict=True):
            os.close(writer)
            os.set_blocking(reader, False)
        self._streams = {reader: index for index, reader in enumerate(readers)}
        self.status = None

    def stop(self, seconds: float) -> None:
        """SIGTERM now, and SIGKILL after `seconds`."""
        if self.status is None:
            self._channel.send({"stop": seconds})

    def pump(self, sink: Sink, others: Iterable[int] = (), timeout: float | None = None) -> set[int]:
        """Wait for output, the program's end or one of `others`. Returns the descriptors that became ready."""
        with selectors.PollSelector() as selector:
            for file in (*self._streams, self._channel.fileno(), *others):
                selector.register(file, selectors.EVENT_READ)
            ready = {key.fd for key, _ in selector.select(timeout)}
        if ready & self._streams.keys():
            self._read(sink)
        if self._channel.fileno() in ready:
            self._end(sink)
        return ready

    def drain(self, sink: Sink) -> None:
        """Pass on all that has been written so far."""
        for _ in range(_CHUNKS_IN_A_PIPE):
            if not self._read(sink):
                break

    def processes(self) -> set[int]:
        found = family.descendants(self._keeper.pid) if self._keeper else set()
        return found if sys.platform == "linux" else found | family.marked(self._mark)

    def close(self) -> None:
        if self._keeper:
            self._channel.close()
            self._keeper.wait()
            self._keeper = None
        self._close_streams()

    def _start_keeper(self) -> None:
        self.close()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        with theirs:
            # In a session of its own, it outlives a signal to the worker's process group.
            self._keeper = subprocess.Popen(
                [*python_module("graspd_worker.keeper"), self._mark],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=self.environment,
                start_new_session=True,
            )

    def _read(self, sink: Sink) -> bool:
        pieces = [b"", b""]
        for reader, index in list(self._streams.items()):
            with suppress(BlockingIOError):
                pieces[index] = os.read(reader, _CHUNK)
                if not pieces[index]:
                    del self._streams[reader]
                    os.close(reader)
        if any(pieces):
            sink(*pieces)
        return any(pieces)

    def _end(self, sink: Sink) -> None:
        answer = self._channel.receive()
        if answer is None:  # the keeper itself was killed
            family.kill_marked(self._mark)
        self.drain(sink)
        self._close_streams()
        if answer is None:
            self.close()
        self.status = (answer or {}).get("status", -signal.SIGKILL)
        if answer and "error" in answer:
            raise CannotStart(answer["error"])

    def _close_streams(self) -> None:
        while self._streams:
            os.close(self._streams.popitem()[0])
