"""The database as the event loop sees it. Writes that wait together share one commit."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from graspd.errors import GraspdError, Unavailable
from graspd_server.store.engine import first_line
from graspd_server.store.ledger import Commit, Ledger
from graspd_server.store.reader import Clock, Reader, SpecCache

T = TypeVar("T")

_POSTGRES_READERS = 4
_CACHED_SPECS = 256


@dataclass(slots=True)
class _Write:
    study: str
    change: Callable[[Ledger], Any]
    trial: int | None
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
        # SQLite's one connection belongs to one thread.
        self._readers = ThreadPoolExecutor(_POSTGRES_READERS, "graspd-read") if self.has_replicas else self._writer
        # READ COMMITTED gives a transaction of reads nothing but two more round trips.
        self._reading = engine.execution_options(isolation_level="AUTOCOMMIT") if self.has_replicas else engine
        self._thread = threading.local()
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

    def write(self, study: str, change: Callable[[Ledger], T], *, trial: int | None = None) -> asyncio.Future[T]:
        """Resolves once `change` is on disk. `trial` is one that it will read.

        It shares a transaction with others, so it must raise a GraspdError only before it has changed anything.
        """
        loop = asyncio.get_running_loop()
        write = _Write(study, change, trial, loop.create_future())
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

    async def _run(self, executor: ThreadPoolExecutor, engine: Engine, work: Callable[[Reader], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(executor, self._transaction, engine, work)
        except DBAPIError as error:
            if not (error.connection_invalidated or isinstance(error, OperationalError | InterfaceError)):
                raise
            self.on_outage()
            raise Unavailable(f"the database is unavailable: {first_line(error)}") from None

    def _transaction(self, engine: Engine, work: Callable[[Reader], T]) -> T:
        if not hasattr(self._thread, "specs"):
            self._thread.specs = SpecCache(_CACHED_SPECS)
        try:
            with engine.begin() as connection:
                return work(Reader(connection, self._clock, self._thread.specs))
        except Exception as error:
            if not isinstance(error, GraspdError):
                self._thread.specs.clear()  # it may hold a version that was rolled back
            raise

    async def _commit_waiting(self) -> None:
        while self._waiting:
            # One order for all replicas, so that their locks cannot cross.
            batch, self._waiting = sorted(self._waiting, key=lambda write: write.study), []
            self.committing = asyncio.get_running_loop().create_future()
            await self._commit(batch)
            self.committing.set_result(None)
        self._committer = self.committing = None

    async def _commit(self, batch: list[_Write]) -> None:
        try:
            outcomes, revised = await self.transact(lambda reader: _apply(reader, batch))
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                for write in batch:  # one faulty request must not fail the others
                    await self._commit([write])
                return
            outcomes, revised = [error] * len(batch), []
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
        ledger.preload([write.trial for write in writes if write.trial is not None])
        for write in writes:
            try:
                outcomes.append(write.change(ledger))
            except GraspdError as error:
                outcomes.append(error)
        if commit := ledger.close():
            revised.append(commit)
    return outcomes, revised
