"""A client of a database, whether or not a coordinator already runs on it."""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import httpx
from sqlalchemy import URL

from graspd.client import Client
from graspd.errors import GraspdError, Invalid
from graspd.owner import live_owner, owner_file
from graspd_server.api.app import create_app
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.service import Owned, Service, Settings
from graspd_server.store.database import Database
from graspd_server.store.engine import open_engine, parse_url, sqlite_file
from graspd_server.store.tokens import new_secret

T = TypeVar("T")
log = logging.getLogger("graspd")

_UNSHARED = "other processes cannot reach a study that is held in memory; give it a file, as in graspd.open('my.db')"


@contextmanager
def open_database(
    database: str | None, settings: Settings | None = None, *, read_only: bool = False
) -> Iterator[Client]:
    """Goes through the SQLite file's owner if it has one, and else runs a coordinator here until the block ends.

    `database` None is in memory. With `read_only` that coordinator changes nothing, not even an expired lease.
    """
    url = parse_url(database)
    path = sqlite_file(url)
    with ExitStack() as stack:
        if read_only and path and live_owner(owner_file(path)):
            client = Client(owner_file=owner_file(path), retry_seconds=2)
        elif read_only or (path is None and url.get_backend_name() == "sqlite"):
            transport = _InProcess(url, read_only)
            client = Client("http://graspd.invalid", transport.secret, transport=transport, retry_seconds=2)
        elif path:
            stack.enter_context(_owner_or_heir(url, settings or Settings(), owner_file(path)))
            client = Client(owner_file=owner_file(path))
        else:
            service = Service(url, settings or Settings())
            stack.callback(service.close)
            client = Client(owner_file=service.owner_file)
        yield stack.enter_context(client)


@contextmanager
def _owner_or_heir(url: URL, settings: Settings, path: Path) -> Iterator[None]:
    """If the owner leaves before we are done, take its place. Clients follow the owner file."""
    services: list[Service] = []
    done = threading.Event()

    def try_to_own() -> None:
        with suppress(Owned):
            services.append(Service(url, settings))

    def wait_to_inherit() -> None:
        while not services and not done.wait(0.2):
            if not live_owner(path):
                try:
                    try_to_own()
                except GraspdError as error:
                    log.warning("%s", error)
                    done.wait(10)

    try_to_own()
    heir = threading.Thread(target=wait_to_inherit, daemon=True)
    heir.start()
    try:
        yield
    finally:
        done.set()
        heir.join()
        for service in services:
            service.close()


class _InProcess(httpx.BaseTransport):
    """Carries requests to a coordinator with no socket. It has its own event loop, as a notebook's is taken."""

    def __init__(self, url: URL, read_only: bool) -> None:
        self.secret, self._pid = new_secret(), os.getpid()
        self._coordinator = Coordinator(Database(open_engine(url, read_only=read_only)))
        self._app = httpx.ASGITransport(create_app(self._coordinator, [self.secret]))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="graspd-coordinator", daemon=True)
        self._thread.start()
        self._sweeper = (
            None if read_only else asyncio.run_coroutine_threadsafe(self._coordinator.keep_sweeping(), self._loop)
        )

    def __reduce__(self) -> NoReturn:
        raise Invalid(_UNSHARED)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if os.getpid() != self._pid:  # the loop's thread did not come along
            raise Invalid(_UNSHARED)
        return self._wait_for(self._send(request))

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        self._wait_for(self._coordinator.close())
        self._wait_for(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        reply = await self._app.handle_async_request(request)
        return httpx.Response(
            reply.status_code,
            headers=reply.headers,
            stream=httpx.ByteStream(b"".join([c async for c in reply.aiter_raw()])),
        )

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
