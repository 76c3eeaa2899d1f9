"""The worker: a thread for each slot, and a main thread that watches the clock and passes on the news."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from graspd.errors import GraspdError, Invalid
from graspd.limits import LEASE_SECONDS
from graspd.wire import Assignment
from graspd_worker.flags import Shutdown
from graspd_worker.hardware import Slot
from graspd_worker.job import Job
from graspd_worker.lease import HOLD_SECONDS, Lease
from graspd_worker.lookahead import Lookahead, lookahead_delay
from graspd_worker.outcome import Outcome
from graspd_worker.process import CannotStart
from graspd_worker.runner import Runner
from graspd_worker.scheduler import POLL_SECONDS, Scheduler

OUT_OF_TIME = os.EX_TEMPFAIL
"""The exit status of a worker whose `--max-time` ran out while there were trials to run."""

_TICK_SECONDS = 0.25
# How long a worker that is leaving, with its programs gone, waits for the coordinator to answer.
_PARTING_SECONDS = POLL_SECONDS + 5


@dataclass(frozen=True)
class Limits:
    lease: float = 60
    exit_idle: float | None = None
    max_time: float | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0.1 <= self.lease <= LEASE_SECONDS:
            raise Invalid("--lease must lie between 0.1 seconds and 30 days")


class Pool:
    def __init__(self, jobs: Sequence[Job], slots: Sequence[Slot], limits: Limits, shutdown: Shutdown) -> None:
        self.jobs, self.shutdown = jobs, shutdown
        self._limits = limits
        self._deadline = limits.started + (math.inf if limits.max_time is None else limits.max_time)
        self._scheduler = Scheduler(jobs, shutdown, limits.lease, self._deadline)
        self._threads = [threading.Thread(target=self._serve, args=(slot,), daemon=True) for slot in slots]
        self._news: queue.SimpleQueue[Lease | None] = queue.SimpleQueue()
        self._executing: set[str] = set()
        self._active_at = time.monotonic()
        self._crash: BaseException | None = None

    @property
    def out_of_time(self) -> bool:
        return self.shutdown.reason in (None, "max_time") and not all(job.closed for job in self.jobs)

    def run(self, on_settled: Callable[[Lease], None], on_tick: Callable[[], None] = lambda: None) -> None:
        """Until the studies are done or the worker has to leave. The callbacks run in this thread."""
        for thread in self._threads:
            thread.start()
        serving = len(self._threads)
        try:
            while serving and self._keep_time():
                try:
                    if lease := self._news.get(timeout=_TICK_SECONDS):
                        on_settled(lease)
                    else:
                        serving -= 1
                except queue.Empty:
                    pass
                on_tick()
        except BaseException:  # such as a closed stdout: the trials must still be given back
            self.shutdown.request("error")
            while any(thread.is_alive() for thread in self._threads) and self._keep_time():
                time.sleep(_TICK_SECONDS)
            raise
        if self._crash:
            raise self._crash

    def _keep_time(self) -> bool:
        """False once there is no point in waiting for the slots."""
        now, limits = time.monotonic(), self._limits
        if self._executing:
            self._active_at = now
        if now >= self._deadline:
            self.shutdown.request("max_time")
        elif limits.exit_idle is not None and now - self._active_at > max(limits.exit_idle, _TICK_SECONDS):
            self.shutdown.request("idle")
        if not self.shutdown.reason:
            return True
        self._scheduler.wake()
        return now < max(self._active_at, self.shutdown.since) + _PARTING_SECONDS

    def _serve(self, slot: Slot) -> None:
        try:
            with closing(Runner(slot.environment, self.shutdown)) as runner:
                unsettled = self._run_trials(slot, runner)
            for lease in unsettled:
                lease.join()
        except BaseException as error:
            self._crash = error
            self.shutdown.request("error")
        finally:
            self._news.put(None)

    def _run_trials(self, slot: Slot, runner: Runner) -> list[Lease]:
        """Returns the leases whose outcome is still to be told."""
        scheduler = self._scheduler

        def hold(job: Job, trial: Assignment) -> Lease:
            return Lease(job, trial, self._limits.lease, runner.bell, self.shutdown, self._settled)

        def ask() -> Lease | None:
            work = scheduler.next(slot.gpus, runner.loaded, runner.rest)
            return hold(*work) if work else None

        def ask_ahead(job: Job) -> Lease | None:
            trial = scheduler.ahead(job, slot.gpus)
            return hold(job, trial) if trial else None

        unsettled: list[Lease] = []
        following = None
        while lease := following or ask():
            delay = lookahead_delay(lease.job, len(self._threads))
            lookahead = None if delay is None else Lookahead(delay, partial(ask_ahead, lease.job))
            outcome = self._execute(runner, lease)
            held = lease.finish(outcome)
            for earlier in unsettled:
                earlier.hurry()
            unsettled = [*(earlier for earlier in unsettled if not earlier.join(0)), lease]
            following = lookahead.take() if lookahead else None
            if following and following.outcome:
                unsettled.append(following)
                following = None
            if following:
                scheduler.take(following.job)
            # The sampler hears before the next ask, unless that would idle the slot for over 1% of its time.
            elif not held or outcome.seconds > 100 * HOLD_SECONDS:
                lease.join()
            scheduler.give_back(lease.job, outcome.seconds)
        return unsettled

    def _execute(self, runner: Runner, lease: Lease) -> Outcome:
        job, trial = lease.job, lease.trial
        self._executing.add(trial.attempt)
        try:
            if self.shutdown.reason or job.error:
                return Outcome("released")
            outcome = runner.run(job.recipe, job.syntax, job.recipe.launch(trial, job.directory), lease)
            job.check_units(outcome.units)
        except GraspdError as error:
            if not self.shutdown.signal:
                job.close(CannotStart(f"cannot start the trials of {job.study.name}: {error}", **error.extra))
            return Outcome("released", error=str(error), log=error.extra.get("log") or str(error))
        finally:
            self._active_at = time.monotonic()
            self._executing.discard(trial.attempt)
        if outcome.state == "complete":
            job.durations.append(outcome.seconds)
        return outcome

    def _settled(self, lease: Lease) -> None:
        if lease.outcome and not lease.stop_reason:
            lease.job.failed += lease.outcome.is_failure(lease.job.syntax.needed)
        self._news.put(lease)
