"""Asks for a slot's next trial just before its present one ends, so that the slot does not wait for the sampler."""

import statistics
import threading
from collections.abc import Callable

from graspd_worker.job import Job
from graspd_worker.lease import Lease
from graspd_worker.outcome import Outcome

# Heuristics. The suggestion cannot use the slot's own last result, which matters little only among several slots;
_FEWEST_SLOTS = 4
# longer trials hardly notice an ask;
_LONGEST_SECONDS = 10.0
# and trials must be this alike in length, or the next one would wait and grow stale.
_SPREAD = 0.25


def lookahead_delay(job: Job, slots: int) -> float | None:
    """How long after a trial's start to ask for the next. None if asking ahead is not worth it."""
    recent = list(job.durations)[-_FEWEST_SLOTS:]
    if slots < _FEWEST_SLOTS or not recent or job.spec.max_parallel or job.spec.early_stopping:
        return None
    shortest, longest, asks = min(recent), max(recent), list(job.ask_seconds)
    if longest > min(_LONGEST_SECONDS, (1 + _SPREAD) * shortest) or shortest < 2 * statistics.median(asks):
        return None
    return shortest - min(3 * max(asks) + 0.05, _SPREAD * shortest)


class Lookahead:
    def __init__(self, delay: float, ask: Callable[[], Lease | None]) -> None:
        self._lease: Lease | None = None
        self._wanted = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(delay, ask), daemon=True)
        self._thread.start()

    def take(self) -> Lease | None:
        """The next trial, if one was asked for. A trial that was given back has an outcome."""
        self._wanted.set()
        self._thread.join()
        return self._lease

    def _run(self, delay: float, ask: Callable[[], Lease | None]) -> None:
        if self._wanted.wait(delay):
            return
        self._lease = ask()
        # The present trial has overrun, and another worker may be idle.
        if self._lease and not self._wanted.wait(max(delay, 1)):
            self._lease.finish(Outcome("released"))
