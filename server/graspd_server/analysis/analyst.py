"""Keeps studies' tables up to date and shares the work among all who look, so that looking costs workers little."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache, TTLCache
from pydantic_core import from_json

from graspd.errors import Invalid
from graspd_server.analysis import importance
from graspd_server.analysis.importance import Model
from graspd_server.analysis.table import Table
from graspd_server.lifecycle import status
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.store.reader import Cursor, Reader
from graspd_server.store.records import StudyRecord

T = TypeVar("T")

# Parsing a page holds the interpreter for a few milliseconds.
_PAGE = 500
_STUDIES, _IDLE_SECONDS = 32, 600
_SHARED_REPLIES = 16
# While a study runs, an estimate is redone once it is this many times as old as it took, or its results grow by 10%.
_REST, _GROWTH = 100, 1.1
# From this many trials on, a second's worth of results cannot sway an estimate, so it needs no reading of its own.
_MANY_TRIALS = 1_000


@dataclass(frozen=True)
class Snapshot:
    """Good while the analyst's lock is held: `table` is of this `study`."""

    study: StudyRecord
    table: Table

    @property
    def results(self) -> int:
        counts = self.study.progress.counts
        return counts.complete + counts.stopped + counts.failed


class _Estimate:
    """Slow work on one snapshot."""

    def __init__(self, now: Snapshot, work: Callable[[], Any], coordinator: Coordinator) -> None:
        self._of, self._rests_until = now, math.inf
        self.result = asyncio.ensure_future(coordinator.compute(lambda: self._timed(work)))

    def _timed(self, work: Callable[[], T]) -> T:
        started = time.thread_time()
        try:
            return work()
        finally:
            self._rests_until = time.monotonic() + _REST * (time.thread_time() - started)

    def is_outdated(self, now: Snapshot) -> bool:
        if now.table.reworked_at > self._of.study.revision:
            return True
        is_busy = status.state(now.study) == "running" and now.results <= _GROWTH * self._of.results
        return now.results != self._of.results and not (is_busy and time.monotonic() < self._rests_until)


class Analyst:
    """One study."""

    def __init__(self, coordinator: Coordinator, name: str) -> None:
        self._coordinator, self._name = coordinator, name
        self._lock = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._cursor, self._read_at = Cursor(), -math.inf
        self._shared: LRUCache[Hashable, asyncio.Future[Any]] = LRUCache(_SHARED_REPLIES)
        self._estimates: dict[Hashable, _Estimate] = {}

    async def look(self, query: Callable[[Table], T], *, as_of: float | None = None) -> tuple[StudyRecord, T]:
        """Run `query` on a table that has every change made before `as_of` (monotonic; by default, now)."""

        async def run(now: Snapshot) -> tuple[StudyRecord, T]:
            return now.study, await self._coordinator.compute(lambda: query(now.table))

        return await self._locked(run, time.monotonic() if as_of is None else as_of)

    async def share(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Those who ask with the same key get the same result."""
        if (result := self._shared.get(key)) is None:
            result = self._shared[key] = asyncio.ensure_future(make())
        shared: T = await asyncio.shield(result)
        return shared

    async def estimate(self, prepare: Callable[[Snapshot, str], Callable[[], T]], metric: str | None = None) -> T:
        """Slow work on an objective or a constraint's metric, which may lag behind a running study.

        `prepare` copies what it needs from the table, and returns the work to do on that.
        """

        async def start(now: Snapshot) -> asyncio.Future[T]:
            metrics = now.study.spec.needed_metrics
            name = metric or metrics[0]
            if name not in metrics:
                raise Invalid(f"metric: it must be one of {', '.join(metrics)}", field="metric")
            last = self._estimates.get((prepare, name))
            if last is None or last.is_outdated(now):
                work = await self._coordinator.compute(lambda: prepare(now, name))
                last = self._estimates[prepare, name] = _Estimate(now, work, self._coordinator)
            return last.result

        held = self._snapshot
        may_lag = held is not None and held.results >= _MANY_TRIALS and status.state(held.study) == "running"
        return await asyncio.shield(await self._locked(start, time.monotonic() - may_lag))

    async def model(self, metric: str | None = None) -> Model:
        return await self.estimate(_prepare_model, metric)

    async def _locked(self, work: Callable[[Snapshot], Awaitable[T]], as_of: float) -> T:
        async def run() -> T:
            async with self._lock:
                return await work(await self._current(as_of))

        return await asyncio.shield(run())  # a thread that reads the table must not outlive the lock

    async def _current(self, as_of: float) -> Snapshot:
        while self._snapshot is None or self._read_at < as_of:
            started = time.monotonic()
            study, is_same, changed = await self._coordinator.read(self._name, self._read_changes)
            if self._snapshot and is_same:
                table = self._snapshot.table
                if study.version != self._snapshot.study.version:
                    table.spec, self._estimates = study.spec, {}
            else:
                table, self._cursor, self._estimates = Table(study.spec), Cursor(), {}
            if changed:
                await self._coordinator.compute(partial(table.observe, changed))
                last = from_json(changed[-1])
                self._cursor = Cursor(last["revision"], last["number"])
            self._snapshot, self._read_at = Snapshot(study, table), started if len(changed) < _PAGE else -math.inf
        return self._snapshot

    def _read_changes(self, reader: Reader, study: StudyRecord) -> tuple[StudyRecord, bool, Sequence[str]]:
        is_same = self._snapshot is not None and study.continues(self._snapshot.study)
        return study, is_same, reader.changes(study.id, self._cursor if is_same else Cursor(), _PAGE)


def _prepare_model(now: Snapshot, metric: str) -> Callable[[], Model]:
    return partial(Model, now.table.encoding, importance.sample(now.table, metric), metric, now.study.revision)


class Analysts:
    """Those of the studies that were looked at lately."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._analysts: TTLCache[str, Analyst] = TTLCache(_STUDIES, _IDLE_SECONDS)
        self._cleanup: asyncio.TimerHandle | None = None

    def __getitem__(self, name: str) -> Analyst:
        analyst = self._analysts[name] = self._analysts.get(name) or Analyst(self._coordinator, name)
        if self._cleanup is None:
            self._expire()
        return analyst

    async def wait_for_change(self, name: str, since: int, seconds: float) -> None:
        """Until the study's revision is another than `since`, the time is up or the coordinator shuts down."""
        coordinator, changed = self._coordinator, asyncio.Event()
        with suppress(TimeoutError), coordinator.watch.listen(name, changed):
            async with asyncio.timeout(seconds):
                while not coordinator.draining and await coordinator.read(name, lambda _, s: s.revision == since):
                    await changed.wait()
                    changed.clear()

    def _expire(self) -> None:
        self._analysts.expire()
        loop = asyncio.get_running_loop()
        self._cleanup = loop.call_later(_IDLE_SECONDS / 10, self._expire) if self._analysts else None
