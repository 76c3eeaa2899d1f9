"""A small process that starts a slot's programs and sees that nothing of them is left, even if the worker is killed.

The worker sends {argv, env, cwd, grace} with the descriptors for output, and may then send {stop: seconds}.
The answer is {error} if the program cannot start, or else {status} once it and all its descendants are gone.
"""

import math
import os
import select
import signal
import socket
import subprocess
import sys
import time

from graspd_worker import family
from graspd_worker.channel import Channel, Message

# For what a program leaves behind when it ends, such as a log uploader, and for all once the worker is gone.
_LEFTOVER_SECONDS = 1.0
_POLL_SECONDS = 0.05


class Keeper:
    def __init__(self, channel: Channel, mark: str) -> None:
        self._channel, self._mark = channel, mark
        self._adopts = family.adopt_orphans()
        self._signals = family.signal_pipe()
        # A scheduler signals every process of a job. Unlike ignoring, a handler is not inherited.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def serve(self) -> None:
        while request := self._channel.receive():
            if "argv" in request:  # not a stop that crossed the last answer
                self._channel.send(self._run(request))

    def _run(self, request: Message) -> Message:
        stdout, stderr, *stdin = request["files"]
        try:
            child = subprocess.Popen(
                request["argv"],
                env=request["env"] | {family.MARK: self._mark},
                cwd=request["cwd"],
                stdin=stdin[0] if stdin else subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            program = request["argv"][0]
            is_local = "/" not in program and os.path.isfile(os.path.join(request["cwd"], program))
            hint = f"; write ./{program}, or put its interpreter first" * is_local
            return {"error": f"{error.filename or program}: {error.strerror}{hint}"}
        except ValueError as error:
            return {"error": str(error)}
        finally:
            for file in request["files"]:
                os.close(file)
        self._outlive(child, request["grace"])
        return {"status": child.returncode}

    def _outlive(self, child: "subprocess.Popen[bytes]", grace: float) -> None:
        kill_at = math.inf
        watched = [self._signals, self._channel.fileno()]

        def stop(seconds: float) -> None:
            nonlocal kill_at
            if kill_at == math.inf:
                family.signal_all(self._alive(), signal.SIGTERM)
            kill_at = min(kill_at, time.monotonic() + seconds)

        while self._reap(child) or (not self._adopts and self._alive()):
            if child.returncode is not None:
                # A wrapper shell dies of SIGTERM at once, while the program under it is still saving.
                stop(grace if child.returncode == -signal.SIGTERM else _LEFTOVER_SECONDS)
            if time.monotonic() >= kill_at:
                family.signal_all(self._alive(), signal.SIGKILL)
            ready, _, _ = select.select(watched, [], [], None if kill_at == math.inf else _POLL_SECONDS)
            family.signals_seen(self._signals)
            if self._channel.fileno() in ready:
                message = self._channel.receive()
                if message is None:
                    watched.pop()
                stop(message["stop"] if message else _LEFTOVER_SECONDS)

    def _alive(self) -> set[int]:
        return family.descendants(os.getpid()) | (set() if self._adopts else family.marked(self._mark))

    def _reap(self, child: "subprocess.Popen[bytes]") -> bool:
        """Whether any child, adopted or not, still runs."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child.pid:
                    child.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True


if __name__ == "__main__":
    Keeper(Channel(socket.socket(fileno=0)), sys.argv[1]).serve()
