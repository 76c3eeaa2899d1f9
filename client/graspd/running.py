"""A trial that this process is running, with its heartbeats."""

import logging
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

from graspd import limits
from graspd.errors import Conflict, GraspdError, Unavailable
from graspd.objective import read_result
from graspd.wire import Assignment

if TYPE_CHECKING:
    from graspd.study import Study

log = logging.getLogger("graspd")

Result = SupportsFloat | Mapping[str, SupportsFloat] | Sequence[SupportsFloat]


def sendable(text: str) -> str:
    """The end of `text`, fit for a request."""
    return text[-limits.LOG_LENGTH :].encode(errors="replace").decode()


class RunningTrial:
    """In a `with` block, an exception is logged and fails the trial, and the loop goes on. Ctrl-C releases it."""

    def __init__(
        self, study: "Study", assignment: Assignment, lease_seconds: float, objectives: Callable[[], list[str]]
    ) -> None:
        self.number, self.params, self.seed = assignment.number, assignment.params, assignment.seed
        self.attempt = assignment.attempt
        self.should_stop = False
        """True once the trial is stopped early, cancelled or finished elsewhere."""
        self._study, self._objectives = study, objectives
        self._ended = threading.Event()
        threading.Thread(target=self._keep_lease, args=(lease_seconds / 4,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if error is None or self._ended.is_set():
            self.require_outcome()
            return False
        if isinstance(error, Unavailable) or not isinstance(error, Exception):
            self.release()
            return False
        log.warning("trial %d failed", self.number, exc_info=error)
        self._end(
            error=sendable(traceback.format_exception_only(error)[-1].strip()),
            log=sendable("".join(traceback.format_exception(error))),
            cause="out_of_memory" if isinstance(error, MemoryError) else "error",
        )
        return True

    def report(self, step: int, **metrics: SupportsFloat) -> bool:
        """Send the metrics of one step, such as an epoch. Returns `should_stop`."""
        self._beat(step=int(step), metrics={name: float(value) for name, value in metrics.items()})
        return self.should_stop

    def tell(self, result: Result) -> None:
        """Record the objective's value, a mapping of metrics, or a tuple of the objectives' values."""
        told = read_result(result, self._objectives)
        self._end(**{"metrics" if isinstance(told, dict) else "value": told})

    def fail(self, error: str) -> None:
        self._end(error=sendable(error))

    def require_outcome(self) -> None:
        """Fail it if the code that ran it has moved on without telling, or it would be handed out for ever."""
        if not (self._ended.is_set() or self.should_stop):
            self._end(error="it ended without trial.tell(); a loop holds one trial at a time", cause="no_metric")

    def release(self) -> None:
        """Give the trial back, unless it has an outcome. If this does not get through, the lease runs out."""
        if not self._ended.is_set():
            self._ended.set()
            with suppress(GraspdError):
                self._study.release(self.number, attempt=self.attempt, retry_seconds=2)

    def _end(self, **outcome: Any) -> None:
        try:
            self._study.tell(self.number, attempt=self.attempt, **outcome)
        except Conflict as conflict:
            if not self.should_stop:
                log.warning("%s", conflict)
        self._ended.set()

    def _beat(self, **report: Any) -> None:
        # Training goes on through an outage.
        with suppress(Unavailable):
            reply = self._study.heartbeat(self.number, attempt=self.attempt, retry_seconds=2, **report)
            self.should_stop |= reply.action == "stop"

    def _keep_lease(self, interval: float) -> None:
        with suppress(GraspdError, RuntimeError):  # the study is deleted, or the client closed
            while not self._ended.wait(interval):
                self._beat()
