"""The database as the event loop sees it. Writes that wait together share one commit."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from graspd.errors import GraspdError, Unavailable
from graspd_server.store.engine import first_line
from graspd_server.store.ledger import Commit, Ledger
from graspd_server.store.reader import Clock, Reader

T = TypeVar("T")

_POSTGRES_READERS = 4
_OUTAGES = (OperationalError, InterfaceError, sqlite3.OperationalError)
# While commits take longer than this, a hop to another thread costs little beside them.
_QUICK_SECONDS = 0.002


@dataclass(slots=True)
class _Write:
    study: str
    change: Callable[[Ledger], Any]
    trial: int | None
    brief: bool
    outcome: asyncio.Future[Any]


class Database:
    """`on_revision` hears of each study whose revision a commit raised, and `on_outage` of each failure."""

    def __init__(self, engine: Engine, clock: Clock | None = None) -> None:
        self.engine = engine
        self.has_replicas = engine.dialect.name != "sqlite"
        self.on_revision: Callable[[Commit], None] = lambda commit: None
        self.on_outage: Callable[[], None] = lambda: None
        self._clock = clock or (None if self.has_replicas else time.time)
        self._writer = ThreadPoolExecutor(1, "graspd-write")
        # SQLite has one connection, which the writer and the event loop take in turn.
        self._connection_lock = None if self.has_replicas else threading.RLock()
        self._is_quick = False
        self._readers = ThreadPoolExecutor(_POSTGRES_READERS, "graspd-read") if self.has_replicas else self._writer
        # READ COMMITTED gives a transaction of reads nothing but two more round trips.
        self._reading = engine.execution_options(isolation_level="AUTOCOMMIT") if self.has_replicas else engine
        self._waiting: list[_Write] = []
        self.committing: asyncio.Future[None] | None = None
        """Resolves when the commit that is under way ends."""
        self._committer: asyncio.Task[None] | None = None

    async def read(self, query: Callable[[Reader], T]) -> T:
        """Keep it short: on SQLite, writes wait for it."""
        return await self._run(self._readers, self._reading, query)

    async def transact(self, work: Callable[[Reader], T]) -> T:
        """A transaction of its own."""
        return await self._run(self._writer, self.engine, work)

    def write(
        self, study: str, change: Callable[[Ledger], T], *, trial: int | None = None, brief: bool = False
    ) -> asyncio.Future[T]:
        """Resolves once `change` is on disk. `trial` is one that it will read. `brief` says that it is little work.

        It shares a transaction with others, so it must raise a GraspdError only before it has changed anything.
        """
        loop = asyncio.get_running_loop()
        write = _Write(study, change, trial, brief, loop.create_future())
        self._waiting.append(write)
        if self._committer is None:
            self._committer = loop.create_task(self._commit_waiting())
        return write.outcome

    async def close(self) -> None:
        if self._committer:
            await self._committer
        self._readers.shutdown()
        self._writer.shutdown()
        self.engine.dispose()

    async def _run(
        self, executor: ThreadPoolExecutor, engine: Engine, work: Callable[[Reader], T], *, here: bool = False
    ) -> T:
        """With `here`, on the event loop if the database is SQLite and its connection is free."""
        try:
            if here and self._connection_lock and self._connection_lock.acquire(blocking=False):
                try:
                    return self._transaction(engine, work)
                finally:
                    self._connection_lock.release()
            return await asyncio.get_running_loop().run_in_executor(executor, self._transaction, engine, work)
        except (DBAPIError, sqlite3.OperationalError) as error:
            if not (isinstance(error, _OUTAGES) or error.connection_invalidated):
                raise
            self.on_outage()
            raise Unavailable(f"the database is unavailable: {first_line(error)}") from None

    def _transaction(self, engine: Engine, work: Callable[[Reader], T]) -> T:
        with self._connection_lock or nullcontext(), engine.begin() as connection:
            return work(Reader(connection, self._clock))

    async def _commit_waiting(self) -> None:
        while self._waiting:
            # One order for all replicas, so that their locks cannot cross.
            batch, self._waiting = sorted(self._waiting, key=lambda write: write.study), []
            self.committing = asyncio.get_running_loop().create_future()
            await self._commit(batch)
            self.committing.set_result(None)
        self._committer = self.committing = None

    async def _commit(self, batch: list[_Write]) -> None:
        # A lone write on a quick disk spends more time waking threads than committing.
        here, started = self._is_quick and len(batch) == 1 and batch[0].brief, time.perf_counter()
        try:
            outcomes, revised = await self._run(self._writer, self.engine, partial(_apply, batch=batch), here=here)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                for write in batch:  # one faulty request must not fail the others
                    await self._commit([write])
                return
            outcomes, revised = [error] * len(batch), []
        self._is_quick = time.perf_counter() - started < _QUICK_SECONDS
        for commit in revised:
            self.on_revision(commit)
        for write, outcome in zip(batch, outcomes, strict=True):
            if write.outcome.cancelled():
                continue
            if isinstance(outcome, Exception):
                write.outcome.set_exception(outcome)
            else:
                write.outcome.set_result(outcome)


def _apply(reader: Reader, batch: list[_Write]) -> tuple[list[Any], list[Commit]]:
    outcomes: list[Any] = []
    revised = []
    for name, group in groupby(batch, key=lambda write: write.study):
        writes = list(group)
        try:
            ledger = Ledger(reader, name)
        except GraspdError as error:
            outcomes += [error] * len(writes)
            continue
        if len(writes) > 1:
            ledger.preload([write.trial for write in writes if write.trial is not None])
        for write in writes:
            try:
                outcomes.append(write.change(ledger))
            except GraspdError as error:
                outcomes.append(error)
        if commit := ledger.close():
            revised.append(commit)
    return outcomes, revised
