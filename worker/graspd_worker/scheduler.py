"""Decides which study a free slot serves next, and asks it for a trial."""

import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from graspd.errors import Conflict, GraspdError
from graspd.wire import AskReply, Assignment
from graspd_worker.flags import Shutdown
from graspd_worker.job import Job
from graspd_worker.recipe import Recipe

# Short, because a worker that leaves waits for its asks: one abandoned might be handed a trial that nobody runs.
POLL_SECONDS = 2.0
# Loading another study's function takes seconds, so a slot stays with the one it has unless that is this far ahead.
_LOYALTY_SECONDS = 10.0


class Scheduler:
    def __init__(self, jobs: Sequence[Job], shutdown: Shutdown, lease_seconds: float, deadline: float) -> None:
        self._jobs, self._shutdown = jobs, shutdown
        self._lease_seconds, self._deadline = lease_seconds, deadline
        self._host = socket.gethostname()
        self.name = f"{self._host}-{os.getpid()}-{secrets.token_hex(2)}"
        self._changed = threading.Condition()

    def next(self, gpus: list[str], loaded: Recipe | None, rest: Callable[[], None]) -> tuple[Job, Assignment] | None:
        """None when the slot is to end. `rest` is called once it has waited a while."""
        rest_at = time.monotonic() + POLL_SECONDS
        while not self._shutdown.reason:
            if time.monotonic() > rest_at:
                rest()
            with self._changed:
                wanted = [job for job in self._jobs if not job.closed and self._fits(job)]
                if not wanted:
                    self._changed.notify_all()
                    return None
                job = self._choose(wanted, loaded)
                if job is None:
                    times = [each.ask_after for each in wanted if not each.polling]
                    self._changed.wait(min(times) - time.monotonic() if times else POLL_SECONDS)
                    continue
                # While a study has nothing to hand out, one slot asks for all.
                job.slots += 1
                polls = job.dry
                job.polling |= polls
            reply = self._ask(job, gpus, wait=POLL_SECONDS if polls and len(wanted) == 1 else 0)
            with self._changed:
                job.polling &= not polls
                was_dry, job.dry = job.dry, not reply.trials
                if reply.trials:
                    if was_dry:
                        self._changed.notify_all()
                    return job, reply.trials[0]
                job.slots -= 1
                pause = len(wanted) > 1 or reply.reason == "probation"
                job.ask_after = time.monotonic() + ((reply.retry_after or 1) if pause else 0.02)
        return None

    def ahead(self, job: Job, gpus: list[str]) -> Assignment | None:
        """A trial for a slot that is about to be free, if there is one at once and no other study has a claim."""
        with self._changed:
            if self._shutdown.reason or job.dry or [each for each in self._jobs if not each.closed] != [job]:
                return None
        trials = self._ask(job, gpus, wait=0).trials if self._fits(job) else []
        return trials[0] if trials else None

    def take(self, job: Job) -> None:
        with self._changed:
            job.slots += 1

    def give_back(self, job: Job, seconds: float) -> None:
        with self._changed:
            job.slots -= 1
            job.seconds_used += seconds
            job.ask_after = 0

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _fits(self, job: Job) -> bool:
        """Whether a trial as long as the longest of late would end in time."""
        return self._deadline == math.inf or time.monotonic() + max(list(job.durations), default=0) < self._deadline

    def _choose(self, jobs: list[Job], loaded: Recipe | None) -> Job | None:
        """The study with the fewest slots and, of those, the one that has had the least time."""
        now = time.monotonic()
        return min(
            (job for job in jobs if not job.polling and job.ask_after <= now),
            key=lambda job: (job.slots, job.seconds_used - _LOYALTY_SECONDS * (job.recipe is loaded)),
            default=None,
        )

    def _ask(self, job: Job, gpus: list[str], wait: float) -> AskReply:
        reply, name, asked = AskReply(status="done"), job.study.name, time.monotonic()
        try:
            reply = job.study.ask(
                worker=self.name, host=self._host, gpus=gpus, lease_seconds=self._lease_seconds, wait_seconds=wait
            )
            if reply.trials:
                job.ask_seconds.extend([] if wait else [time.monotonic() - asked])
                job.expect(reply.trials[0])
            elif reply.reason == "retired":
                raise Conflict(f"this worker has left {name}: its trials fail where those of other workers succeed")
            # A trial that still runs here may yet succeed, and so lift the pause.
            elif reply.reason == "failing" and job.failed and job.slots == 1:
                advice = "fix the cause; `graspd run` or `graspd resume` then gives the failed trials back"
                raise Conflict(f"study {name} is paused, as nothing has succeeded: {advice}")
            elif reply.status == "done":
                job.close()
        except GraspdError as error:
            job.close(error)
            for trial in reply.trials:
                with suppress(GraspdError):
                    job.study.release(trial.number, attempt=trial.attempt, retry_seconds=2)
            return AskReply(status="done")
        return reply
