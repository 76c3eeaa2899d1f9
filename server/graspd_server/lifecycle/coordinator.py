"""The coordinator without HTTP: it ties the rules to the database, the samplers and the passing of time."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from graspd import limits
from graspd.errors import Busy, Invalid, NotFound, Unavailable
from graspd.spec import StudySpec
from graspd.wire import Added, Applied, Ask, AskReply, NewTrial, StudyInfo, Trial
from graspd_server.lifecycle import curating, editing, operation, telling
from graspd_server.lifecycle.asking import Request
from graspd_server.lifecycle.desk import Desk
from graspd_server.lifecycle.mirror import Mirror
from graspd_server.lifecycle.threads import Samplers
from graspd_server.lifecycle.watch import Watch
from graspd_server.store.database import Database
from graspd_server.store.ledger import Commit, Ledger, delete_study
from graspd_server.store.reader import Clock, Reader
from graspd_server.store.records import StudyRecord

T = TypeVar("T")
log = logging.getLogger("graspd")

SWEEP_SECONDS = 0.25
# A longer gap between sweeps means that this process was frozen or cut off, and could take no heartbeats either.
_OUTAGE_SECONDS = 1.5
_IDLE_SECONDS = 600
# Enough that a few slow fits leave other studies alone.
_SAMPLER_THREADS = 8


class Coordinator:
    def __init__(self, database: Database, clock: Clock = time.time) -> None:
        """`clock` measures only how long this process has been up or idle. The database's times leases."""
        self.database = database
        self.watch = Watch(database)
        self.draining = False
        self._clock = clock
        self._threads = ThreadPoolExecutor(_SAMPLER_THREADS, "graspd-compute")
        self._samplers = Samplers(self._threads, database)
        self._desks: dict[str, Desk] = {}
        self._used_at: dict[str, float] = {}
        self._asks: set[asyncio.Future[AskReply]] = set()
        self._up_since = self._swept_at = clock()
        database.on_revision = lambda commit: self._announce(commit.study.spec.name, commit)
        database.on_outage = self._note_outage

    def write(self, name: str, change: Callable[[Ledger], T], trial: int | None = None) -> asyncio.Future[T]:
        """Run one of the rules under the study's lock. It resolves once that is on disk."""
        return operation.write(self.database, name, change, trial)

    async def read(self, name: str, query: Callable[[Reader, StudyRecord], T]) -> T:
        return await self.database.read(lambda reader: query(reader, reader.study(name)))

    async def compute(self, work: Callable[[], T]) -> T:
        """Run slow arithmetic off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def mirror(self, name: str) -> Mirror:
        return self._desk(name).mirror

    def ask(self, name: str, ask: Ask, key: str | None = None) -> asyncio.Future[AskReply]:
        if len(self._asks) >= limits.WAITING_ASKS:
            raise Busy(f"{limits.WAITING_ASKS} asks are waiting already")
        if self.draining:
            raise Unavailable("the coordinator is shutting down")
        reply = self._desk(name).ask(Request(ask, key))
        self._asks.add(reply)
        reply.add_done_callback(self._asks.discard)
        return reply

    async def info(self, name: str) -> StudyInfo:
        return await self.read(name, operation.describe)

    async def create(self, spec: StudySpec) -> bool:
        """False if the same study exists."""
        await self.compute(partial(editing.vet, spec))
        return await self.database.transact(partial(editing.create, spec=spec))

    async def apply(self, name: str, spec: StudySpec, *, dry_run: bool = False, new_command: bool = False) -> Applied:
        if spec.name != name:
            raise Invalid(f"name: a study keeps its name, {name}", field="name")
        await self.compute(partial(editing.vet, spec))
        changes = await self.write(name, partial(editing.apply, new=spec, dry_run=dry_run, new_command=new_command))
        return Applied(difference=changes, study=await self.info(name))

    async def delete(self, name: str) -> None:
        await self.database.transact(partial(delete_study, name=name))
        self._announce(name, None)

    async def start_from(self, name: str, source: str) -> Added:
        entries: list[NewTrial] = []
        study, after = await self.database.read(lambda reader: reader.study(source).id), -1
        while page := await self.database.read(partial(Reader.page, study=study, after=after, limit=limits.PAGE)):
            trials = [Trial.model_validate_json(document) for document in page]
            entries += filter(None, map(curating.as_import, trials))
            after = trials[-1].number
        if all(entry.metrics is None for entry in entries):  # a broken study says nothing about the space
            entries = []
        return await self.write(name, partial(curating.add, entries=entries, skip_misfits=True))

    async def sweep(self) -> None:
        """Expire leases, notice other replicas' changes and drop idle studies from memory."""
        overdue = await self.database.read(Reader.overdue)
        now = self._clock()
        if not 0 <= now - self._swept_at <= _OUTAGE_SECONDS:
            self._note_outage()
        self._swept_at = now
        for name, numbers in overdue.items():
            with suppress(NotFound):
                await self.write(name, partial(self._expire, numbers=numbers))
        if self.database.has_replicas:
            await self.watch.poll()
        for name in [name for name, used_at in self._used_at.items() if now - used_at > _IDLE_SECONDS]:
            if self._desks[name].task is None:
                del self._desks[name], self._used_at[name]

    async def keep_sweeping(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            try:
                await self.sweep()
                reported = None
            except Exception as error:
                if str(error) != reported:
                    log.warning("%s", reported := str(error), exc_info=not isinstance(error, Unavailable))

    def drain(self) -> None:
        """Answer those who wait, so that a shutdown does not have to."""
        self.draining = True
        self.watch.notify_all()
        for desk in self._desks.values():
            desk.dismiss_all()

    async def close(self) -> None:
        self.drain()
        while tasks := [desk.task for desk in self._desks.values() if desk.task]:
            await asyncio.wait(tasks, timeout=0.1)
            self.drain()
        self._threads.shutdown()
        await self.database.close()

    def _expire(self, ledger: Ledger, numbers: list[int]) -> None:
        # Judged at the last moment, as the write may have waited behind a stall.
        if (now := self._clock()) - self._swept_at <= _OUTAGE_SECONDS:
            telling.expire(ledger, numbers, uptime=now - self._up_since)

    def _note_outage(self) -> None:
        self._up_since = self._clock()
        for desk in self._desks.values():
            desk.mirror.hear(None)  # a commit that failed may have landed all the same

    def _announce(self, name: str, commit: Commit | None) -> None:
        if name in self._desks:
            self._desks[name].mirror.hear(commit)
        self.watch.notify(name, commit.study if commit else None)

    def _desk(self, name: str) -> Desk:
        if name not in self._desks:
            self._desks[name] = Desk(name, self.database, Mirror(name, self.database, self._samplers), self.watch)
        self._used_at[name] = self._clock()
        return self._desks[name]
