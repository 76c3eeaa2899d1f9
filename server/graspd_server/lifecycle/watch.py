"""Wakes those who wait for a study to change."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graspd_server.store.database import Database
from graspd_server.store.records import StudyRecord

Interest = Callable[[StudyRecord], bool]


class Watch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: dict[str, dict[asyncio.Event, Interest | None]] = {}
        self._announced: dict[str, tuple[int, int]] = {}

    @contextmanager
    def listen(self, name: str, event: asyncio.Event, interest: Interest | None = None) -> Iterator[None]:
        """`event` is set whenever the study may have changed, unless it is known to be of no `interest`."""
        self._listeners.setdefault(name, {})[event] = interest
        try:
            yield
        finally:
            del self._listeners[name][event]
            if not self._listeners[name]:
                del self._listeners[name]
                self._announced.pop(name, None)

    def notify(self, name: str, study: StudyRecord | None = None) -> None:
        """`study` is as a commit of this process left it."""
        if study and self._announced.get(name) == (study.id, study.revision - 1):
            self._announced[name] = study.id, study.revision
        for event, interest in self._listeners.get(name, {}).items():
            if not (study and interest) or interest(study):
                event.set()

    def notify_all(self) -> None:
        for name in self._listeners:
            self.notify(name)

    async def poll(self) -> None:
        """Notice what other replicas have changed."""
        names = list(self._listeners)
        revisions = await self._database.read(lambda reader: reader.revisions(names)) if names else {}
        for name in self._listeners.keys() & names:
            now, announced = revisions.get(name), self._announced.get(name)
            if not (now and announced and now[0] == announced[0] and now[1] <= announced[1]):
                self._announced[name] = now or (-1, -1)
                self.notify(name)
