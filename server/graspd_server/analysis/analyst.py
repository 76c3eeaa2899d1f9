"""Keeps studies' tables up to date and shares the work among all who look, so that looking costs workers little."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Snapshot:
    """Good while the analyst's lock is held: `table` is of this `study`."""

    study: StudyRecord
    table: Table


@dataclass(frozen=True)
class _Estimate:
    result: asyncio.Future[Any]
    table: Table
    revision: int
    results: int
    good_until: list[float]


class Analyst:
    """One study."""

    def __init__(self, coordinator: Coordinator, name: str) -> None:
        self._coordinator, self._name = coordinator, name
        self._lock = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._cursor, self._read_at = Cursor(), 0.0
        self._shared: LRUCache[Hashable, asyncio.Future[Any]] = LRUCache(_SHARED_REPLIES)
        self._estimates: dict[Hashable, _Estimate] = {}

    async def look(self, query: Callable[[Table], T], *, as_of: float | None = None) -> tuple[StudyRecord, T]:
        """Run `query` on a table that has every change made before `as_of` (monotonic; by default, now)."""
        as_of = time.monotonic() if as_of is None else as_of

        async def locked() -> tuple[StudyRecord, T]:
            async with self._lock:
                now = await self._current(as_of)
                return now.study, await self._coordinator.compute(lambda: query(now.table))

        return await asyncio.shield(locked())  # the thread must not outlive the lock

    async def share(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Those who ask with the same key get the same result."""
        if (result := self._shared.get(key)) is None:
            result = self._shared[key] = asyncio.ensure_future(make())
        return await asyncio.shield(result)

    async def estimate(self, key: Hashable, prepare: Callable[[Table, int], Callable[[], T]]) -> T:
        """Slow work, which may lag behind a running study.

        `prepare` gets the table and its revision, copies what it needs, and returns the work to do on that.
        """
        as_of = time.monotonic()

        async def locked() -> asyncio.Future[T]:
            async with self._lock:
                now = await self._current(as_of)
                counts = now.study.progress.counts
                results, last = counts.complete + counts.stopped + counts.failed, self._estimates.get(key)
                if last is None or _is_outdated(last, now, results):
                    work = await self._coordinator.compute(lambda: prepare(now.table, now.study.revision))
                    good_until = [float("inf")]
                    result = asyncio.ensure_future(self._coordinator.compute(lambda: _timed(work, good_until)))
                    last = self._estimates[key] = _Estimate(result, now.table, now.study.revision, results, good_until)
                return last.result

        return await asyncio.shield(await asyncio.shield(locked()))

    async def model(self, metric: str | None) -> Model:
        """Of an objective or a constraint's metric; by default the first objective."""

        def prepare(table: Table, revision: int) -> Callable[[], Model]:
            name = metric or table.spec.needed_metrics[0]
            if name not in table.spec.needed_metrics:
                raise Invalid(f"metric: it must be one of {', '.join(table.spec.needed_metrics)}", field="metric")
            trials = importance.sample(table, name)
            return lambda: Model(table, trials, name, revision)

        known = self._snapshot and self._snapshot.study.spec.needed_metrics[0]
        return await self.estimate(("model", None if metric == known else metric), prepare)

    async def _current(self, as_of: float) -> Snapshot:
        while self._snapshot is None or self._read_at < as_of:
            started = time.monotonic()
            study, is_same, changed = await self._coordinator.read(self._name, self._read_changes)
            table = self._snapshot.table if self._snapshot and is_same else Table(study.spec)
            if changed:
                await self._coordinator.compute(lambda: table.observe(changed))  # noqa: B023
                last = from_json(changed[-1])
                self._cursor = Cursor(last["revision"], last["number"])
            elif not is_same:
                self._cursor = Cursor()
            self._snapshot, self._read_at = Snapshot(study, table), started if len(changed) < _PAGE else 0.0
        return self._snapshot

    def _read_changes(self, reader: Reader, study: StudyRecord) -> tuple[StudyRecord, bool, Sequence[str]]:
        held = self._snapshot and self._snapshot.study
        # A revision below ours means a restored backup.
        is_same = bool(
            held and (held.id, held.version) == (study.id, study.version) and held.revision <= study.revision
        )
        return study, is_same, reader.changes(study.id, self._cursor if is_same else Cursor(), _PAGE)


def _timed(work: Callable[[], T], good_until: list[float]) -> T:
    started = time.thread_time()
    try:
        return work()
    finally:
        good_until[0] = time.monotonic() + _REST * (time.thread_time() - started)


def _is_outdated(last: _Estimate, now: Snapshot, results: int) -> bool:
    if last.table is not now.table or now.table.reworked_at > last.revision:
        return True
    is_busy = status.state(now.study) == "running" and results <= _GROWTH * last.results
    return results != last.results and not (is_busy and time.monotonic() < last.good_until[0])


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
