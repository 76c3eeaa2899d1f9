"""Wakes those who wait for a study to change."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from graspd_server.store.database import Database


class Watch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._events: dict[str, set[asyncio.Event]] = {}
        self._polled: dict[str, tuple[int, int]] = {}

    @contextmanager
    def listen(self, name: str, event: asyncio.Event) -> Iterator[None]:
        """`event` is set whenever the study may have changed."""
        self._events.setdefault(name, set()).add(event)
        try:
            yield
        finally:
            self._events[name].discard(event)
            if not self._events[name]:
                del self._events[name]

    def notify(self, name: str) -> None:
        for event in self._events.get(name, ()):
            event.set()

    def notify_all(self) -> None:
        for name in self._events:
            self.notify(name)

    async def poll(self) -> None:
        """Notice what other replicas have changed."""
        names = list(self._events)
        revisions = await self._database.read(lambda reader: reader.revisions(names)) if names else {}
        for name in names:
            if name not in revisions or revisions[name] != self._polled.get(name):
                self.notify(name)
        self._polled = revisions
