"""A handle on one study: its REST calls, and the trial loop."""

import os
import socket
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from graspd import limits
from graspd.analysis import Advice, AdviceList, History, Importance, Workers, WorkerStatus
from graspd.connection import LONGEST_PAUSE, Connection
from graspd.errors import Conflict
from graspd.running import RunningTrial
from graspd.validation import validate
from graspd.wire import (
    Added,
    Ask,
    AskReply,
    Heartbeat,
    HeartbeatReply,
    NewTrial,
    NewTrials,
    Release,
    StudyInfo,
    Tell,
    Trial,
    TrialDetail,
    TrialPage,
    TrialState,
)

if TYPE_CHECKING:
    import pandas

R = TypeVar("R", bound=BaseModel)


class Study:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = name
        self.path = f"/v1/studies/{quote(name, safe='')}"
        self._pause = LONGEST_PAUSE

    def call(self, reply: type[R], method: str, path: str = "", body: BaseModel | None = None, **options: Any) -> R:
        """Any route below this study. `options` are those of `Connection.request`."""
        content = self.connection.request(method, self.path + path, body, pause=self._pause, **options)
        return reply.model_validate_json(content)

    def __iter__(self) -> Iterator[RunningTrial]:
        return self.loop()

    def loop(self, *, lease_seconds: float = 60, worker: str | None = None) -> Iterator[RunningTrial]:
        """Leased trials, one at a time, until the study is done. Leaving the loop releases the trial in hand."""
        host = socket.gethostname()
        worker = worker or f"{host}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        objectives = cache(lambda: [each.metric for each in self.info().spec.objective])
        while True:
            reply = self.ask(worker=worker, host=host, lease_seconds=lease_seconds, wait_seconds=30)
            if reply.reason == "failing":
                raise Conflict(f"study {self.name} is paused: nothing has succeeded; fix the cause and resume it")
            if reply.reason == "retired":
                raise Conflict(f"worker {worker} is retired: its trials fail where those of other workers succeed")
            if reply.status == "done":
                return
            for assignment in reply.trials:
                trial = RunningTrial(self, assignment, lease_seconds, objectives)
                try:
                    yield trial
                    trial.require_outcome()
                finally:
                    trial.release()
            time.sleep(reply.retry_after or 0)

    def ask(self, **fields: Any) -> AskReply:
        """The REST call, with the fields of `wire.Ask`. It sends no heartbeats."""
        ask = validate(Ask, fields)
        if ask.lease_seconds:
            # After an outage a trial is held for only one more lease, within which its result must be tried again.
            self._pause = min(self._pause, ask.lease_seconds / 4)
        return self.call(
            AskReply, "POST", "/ask", ask, headers={"Idempotency-Key": uuid.uuid4().hex}, wait=ask.wait_seconds
        )

    def heartbeat(self, number: int, *, retry_seconds: float | None = None, **fields: Any) -> HeartbeatReply:
        beat = validate(Heartbeat, fields)
        return self.call(HeartbeatReply, "POST", f"/trials/{number}/heartbeat", beat, retry_seconds=retry_seconds)

    def tell(
        self, number: int, value: float | None = None, *, retry_seconds: float | None = None, **fields: Any
    ) -> Trial:
        """The REST call, with the fields of `wire.Tell`."""
        tell = validate(Tell, {"value": value, **fields})
        return self.call(Trial, "POST", f"/trials/{number}/tell", tell, retry_seconds=retry_seconds)

    def release(self, number: int, *, retry_seconds: float | None = None, **fields: Any) -> Trial:
        release = validate(Release, fields)
        return self.call(Trial, "POST", f"/trials/{number}/release", release, retry_seconds=retry_seconds)

    def info(self) -> StudyInfo:
        return self.call(StudyInfo, "GET")

    @property
    def best(self) -> Trial | None:
        return self.info().best

    def pareto(self) -> list[Trial]:
        """The feasible trials that no other beats on every objective."""
        return self.call(TrialPage, "GET", "/pareto").trials

    def advice(self) -> list[Advice]:
        """What needs attention, most urgent first."""
        return self.call(AdviceList, "GET", "/advice").advice

    def importance(self, metric: str | None = None) -> Importance:
        return self.call(Importance, "GET", "/importance", params={"metric": metric} if metric else None)

    def history(self) -> History:
        """The best so far, and up to 1,000 finished trials that include the best."""
        return self.call(History, "GET", "/history")

    def workers(self) -> list[WorkerStatus]:
        return self.call(Workers, "GET", "/workers").workers

    def trial(self, number: int) -> TrialDetail:
        return self.call(TrialDetail, "GET", f"/trials/{number}")

    def trials(
        self,
        state: TrialState | None = None,
        *,
        where: Sequence[str] = (),
        sort: str = "number",
        limit: int | None = None,
    ) -> Iterator[Trial]:
        """Fetched a page at a time. `where` holds comparisons such as `lr<0.01`; `sort="rank"` puts the best first."""
        query: dict[str, Any] = {"sort": sort, "where": [where] if isinstance(where, str) else list(where)}
        query |= {"state": state} if state else {}
        left = limits.TRIALS if limit is None else limit
        while left > 0:
            page = self.call(TrialPage, "GET", "/trials", params=query | {"limit": min(left, limits.PAGE)})
            yield from page.trials
            if page.next is None:
                return
            query["cursor"], left = page.next, left - len(page.trials)

    def dataframe(self) -> "pandas.DataFrame":
        """Every trial, in the columns of the CSV export. It needs pandas."""
        from graspd.transfer.export import dataframe

        return dataframe(self)

    def add(self, trials: Iterable[NewTrial | Mapping[str, Any]]) -> Added:
        """Queue params, or add results obtained elsewhere: all of them or none. See `wire.NewTrial`."""
        return self.call(Added, "POST", "/trials", validate(NewTrials, {"trials": list(trials)}))

    def start_from(self, source: str) -> Added:
        """Add the results of another study on this coordinator, leaving out those that do not fit this one."""
        return self.call(Added, "POST", "/start-from", params={"source": source})

    def cancel(self, number: int) -> Trial:
        return self.call(Trial, "POST", f"/trials/{number}/cancel")

    def exclude(self, number: int) -> Trial:
        """Keep a bogus result from being the best and from teaching the sampler."""
        return self.call(Trial, "POST", f"/trials/{number}/exclude")

    def restore(self, number: int) -> Trial:
        return self.call(Trial, "POST", f"/trials/{number}/restore")

    def retry(self, number: int) -> Trial:
        """Queue a failed or cancelled trial again."""
        return self.call(Trial, "POST", f"/trials/{number}/retry")

    def pause(self) -> StudyInfo:
        return self.call(StudyInfo, "POST", "/pause")

    def resume(self) -> StudyInfo:
        return self.call(StudyInfo, "POST", "/resume")

    def delete(self) -> None:
        self.connection.request("DELETE", self.path)
