"""Decides when the worker ends a program."""

import math
import time
from typing import Protocol

from graspd_worker import outcome
from graspd_worker.channel import Channel, Message
from graspd_worker.flags import Bell, Shutdown
from graspd_worker.metrics import Metrics
from graspd_worker.outcome import Outcome
from graspd_worker.process import Launcher
from graspd_worker.transcript import Transcript

# A trial that is timed out or stopped will not be resumed, so it has little to save.
_STOP_SECONDS = 3.0


class Listener(Protocol):
    """Hears of an attempt's steps, and may end it by setting `stop_reason` and ringing the runner's bell."""

    stop_reason: str | None

    def report(self, step: int, metrics: Metrics) -> None: ...

    def await_verdict(self) -> None: ...


class Watch:
    """Waits on one attempt's program, and ends it on a time-out, a stop or the worker's shutdown."""

    def __init__(
        self,
        launcher: Launcher,
        transcript: Transcript,
        listener: Listener,
        bell: Bell,
        shutdown: Shutdown,
        timeout: float | None,
    ) -> None:
        self.transcript, self.listener = transcript, listener
        self.verdict: Outcome | None = None
        """Set if the worker ended the program, in which case its exit status and its last words mean nothing."""
        self.stop_is_heeded = False
        self._launcher, self._bell, self._shutdown, self._timeout = launcher, bell, shutdown, timeout
        self._stop_seen = math.inf
        self.restart_clock()

    def restart_clock(self) -> None:
        self.started = time.monotonic()
        self._deadline = self.started + (self._timeout or math.inf)

    def wait(self, host: Channel | None = None) -> Message | None:
        """The next message from `host`, or None once the program is gone."""
        while self._launcher.status is None:
            self._judge()
            files = [self._bell.fileno(), *([host.fileno()] if host else [])]
            files += [] if self._shutdown.reason else [self._shutdown.bell.fileno()]
            hurried = self.verdict or self._shutdown.reason or self.listener.stop_reason
            timeout = 0.1 if hurried else min(self._deadline - time.monotonic(), 3600)
            ready = self._launcher.pump(self.transcript.write, files, timeout)
            if self._bell.fileno() in ready:
                self._bell.clear()
            if host and host.fileno() in ready:
                if message := host.receive():
                    return message
                host = None
        return None

    def _judge(self) -> None:
        now = time.monotonic()
        if self.listener.stop_reason:
            self._stop_seen = min(self._stop_seen, now)
        if self.verdict:
            if not self._shutdown.grace:
                self._launcher.stop(0)
        elif now >= self._stop_seen + self.stop_is_heeded * _STOP_SECONDS:
            self._end(Outcome("stopped"), _STOP_SECONDS)
        elif self._shutdown.reason:
            self._end(Outcome("released"), self._shutdown.grace)
        elif now >= self._deadline:
            self._end(outcome.failure("timeout", f"it ran past its timeout of {self._timeout:g} s"), _STOP_SECONDS)

    def _end(self, verdict: Outcome, seconds: float) -> None:
        verdict.certain = True
        self.verdict = verdict
        self._launcher.stop(seconds)
