"""Speaks for one attempt: its heartbeats and steps, and at last its outcome.

It has a thread of its own, so that neither a busy program nor a silent coordinator holds up the other.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from graspd import limits
from graspd.errors import Conflict, GraspdError, Invalid, NotFound, Unavailable
from graspd.running import sendable
from graspd.wire import Assignment
from graspd_worker.flags import Bell, Shutdown
from graspd_worker.job import Job
from graspd_worker.metrics import Metrics
from graspd_worker.outcome import Outcome

log = logging.getLogger("graspd")

# A scheduler may signal the program just before the worker, and a program that saves and exits then looks like
# one that finished. So an outcome waits this long, in case the worker's signal is on its way.
HOLD_SECONDS = 1.0
_SHORTEST_HOLD = 0.1
_LONGEST_SILENCE = 5.0  # bounds how long a cancelled trial runs on
_BATCH_SECONDS = 1.0  # steps on which nothing is decided travel together
_VERDICT_SECONDS = 2.0
_LOG_OF_A_SUCCESS = 2_000


class Lease:
    def __init__(
        self,
        job: Job,
        trial: Assignment,
        seconds: float,
        bell: Bell,
        shutdown: Shutdown,
        on_settled: Callable[["Lease"], None],
    ) -> None:
        self.job, self.trial = job, trial
        self.stop_reason: str | None = None
        self.outcome: Outcome | None = None
        self._bell, self._shutdown, self._on_settled = bell, shutdown, on_settled
        self._interval = min(seconds / 4, _LONGEST_SILENCE)
        self._changed = threading.Condition()
        self._unsent: dict[int, Metrics] = {}
        self._steps = self._sending = 0
        self._online = True
        self._beat_at = time.monotonic() + self._interval
        self._ended_at = self._tell_at = math.inf
        self._thread = threading.Thread(target=self._run, name=f"graspd-trial-{trial.number}", daemon=True)
        self._thread.start()

    def report(self, step: int, metrics: Metrics) -> None:
        with self._changed:
            self._steps += step not in self._unsent
            if self._steps > limits.STEPS:
                return
            self._unsent[step] = metrics
            urgent = self.job.spec.early_stopping and self._online
            if (due := time.monotonic() + (0 if urgent else _BATCH_SECONDS)) < self._beat_at:
                self._beat_at = due
                self._changed.notify_all()

    def await_verdict(self) -> None:
        """Until the coordinator has judged the steps so far, if it judges steps and can be reached."""
        if self.job.spec.early_stopping:
            with self._changed:
                self._online &= self._changed.wait_for(
                    lambda: bool(self.stop_reason) or not (self._online and (self._unsent or self._sending)),
                    _VERDICT_SECONDS,
                )

    def finish(self, outcome: Outcome) -> bool:
        """True if the outcome is held back for a moment."""
        held = outcome.state in ("complete", "failed") and not outcome.certain
        with self._changed:
            self.outcome, self._ended_at = outcome, time.monotonic()
            self._tell_at = self._ended_at + held * HOLD_SECONDS
            self._changed.notify_all()
        return held

    def hurry(self) -> None:
        """Hold it no longer than its trial ran, or quick trials would leave the sampler many results behind."""
        with self._changed:
            if self.outcome:
                self._tell_at = min(self._tell_at, self._ended_at + max(self.outcome.seconds, _SHORTEST_HOLD))
                self._changed.notify_all()

    def join(self, timeout: float | None = None) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            while self._until_next_beat():
                self._beat()
            assert self.outcome
            self._settle(self.outcome)
        except Conflict as conflict:
            if not self.stop_reason:
                log.warning("%s", conflict)
            self.stop_reason = self.stop_reason or "superseded"
        except GraspdError as error:
            self.stop_reason = self.stop_reason or "unheard"
            self.job.close(error)
        finally:
            self._on_settled(self)

    def _until_next_beat(self) -> bool:
        """False once it is time to tell."""
        with self._changed:
            while (now := time.monotonic()) < self._tell_at:
                # A lone step that no longer matters is just the result.
                if self.outcome and self._steps == 1 and self._unsent and not self.job.spec.early_stopping:
                    self._unsent.clear()
                    self._beat_at += max(0, self._interval - _BATCH_SECONDS)
                if now >= self._beat_at:
                    return True
                self._changed.wait(min(self._beat_at, self._tell_at) - now)
        return False

    def _beat(self) -> None:
        with self._changed:
            batch = {step: self._unsent.pop(step) for step in list(islice(self._unsent, limits.BATCH))}
            self._sending = len(batch)
            self._beat_at = time.monotonic() + (0 if self._unsent else self._interval)
        reports = [{"step": step, "metrics": metrics} for step, metrics in batch.items()]
        reason: str | None = None
        online = True
        try:
            reply = self.job.study.heartbeat(
                self.trial.number, attempt=self.trial.attempt, reports=reports, retry_seconds=0
            )
            reason = (reply.reason or "finished") if reply.action == "stop" else None
        except NotFound:
            reason = "deleted"
        except Invalid as error:
            log.warning("trial %d: %s", self.trial.number, error)
        except GraspdError as error:  # training goes on
            if self._online and not isinstance(error, Unavailable):
                log.warning("%s", error)
            online = False
        with self._changed:
            self._online, self._sending = online, 0
            self.stop_reason = self.stop_reason or reason
            if not online:
                self._unsent = batch | self._unsent
                self._beat_at = time.monotonic() + min(self._interval / 2, _BATCH_SECONDS)
            self._changed.notify_all()
        if reason:
            self._bell.ring()

    def _settle(self, outcome: Outcome) -> None:
        if self._shutdown.signal and not outcome.certain and outcome.state != "stopped":
            outcome.state = "released"
        if self._steps > 1 or outcome.state != "complete" or self.job.spec.early_stopping:
            while self._unsent and not self.stop_reason:
                self._beat()
                if not self._online:
                    break
        tail = sendable(outcome.log) or None
        if outcome.state == "complete":
            try:
                # Even if it was told to stop: the first result wins.
                self._tell(metrics=outcome.metrics, log=tail and tail[-_LOG_OF_A_SUCCESS:])
                self.stop_reason = None
            except Invalid:
                self.job.refresh()
                if outcome.metrics.keys() >= set(self.job.syntax.needed):
                    raise
                outcome.state = "released"  # an edit wants a metric that this attempt did not look for
        elif outcome.state == "failed" and not self.stop_reason:
            self._tell(error=sendable(outcome.error), cause=outcome.cause, log=tail)
        if outcome.state == "released" and not self.stop_reason:
            with suppress(Unavailable):  # then the lease runs out
                self.job.study.release(self.trial.number, attempt=self.trial.attempt, log=tail, retry_seconds=5)

    def _tell(self, **fields: Any) -> None:
        self.job.study.tell(self.trial.number, attempt=self.trial.attempt, **fields)
