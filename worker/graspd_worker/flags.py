"""Flags that a thread can wait for along with a program's output, and that a signal handler can raise."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Bell:
    """Its descriptor is readable from `ring` until `clear`."""

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        os.set_blocking(self._writer, False)

    def fileno(self) -> int:
        return self._reader

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._writer, b".")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._reader, 65_536)

    def __del__(self) -> None:
        # Not sooner, as a heartbeat that was stuck in an outage may ring long after its trial has ended.
        os.close(self._reader)
        os.close(self._writer)


class Shutdown:
    """The worker's decision to leave. It takes no lock."""

    def __init__(self, grace: float) -> None:
        self.grace = grace
        """Seconds that programs get to save their work."""
        self.reason: str | None = None
        self.signal: int | None = None
        self.since = 0.0
        self.bell = Bell()

    def request(self, reason: str) -> None:
        if self.reason is None:
            self.since, self.reason = time.monotonic(), reason
            self.bell.ring()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        # nohup has its way with SIGHUP.
        numbers = [signal.SIGTERM, signal.SIGINT]
        numbers += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                # Once told to leave, a repeated signal must not cut the leaving short.
                signal.signal(number, signal.SIG_IGN if self.signal and number != signal.SIGINT else handler)

    def _handle(self, number: int, frame: object) -> None:
        # A second Ctrl-C means now. Schedulers send SIGTERM twice and mean nothing by it.
        if self.signal == number == signal.SIGINT:
            self.grace = 0
        self.signal = self.signal or number
        self.request("signal")
