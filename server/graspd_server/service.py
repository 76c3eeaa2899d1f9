"""Runs a coordinator on uvicorn, in a thread of this process."""

import asyncio
import os
import socket
import ssl
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from sqlalchemy import URL

from graspd.errors import Conflict, Invalid
from graspd.owner import Owner, live_owner, owner_file
from graspd_server.api.app import create_app
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.ownership import Claim, registered_file
from graspd_server.store.database import Database
from graspd_server.store.engine import open_engine, sqlite_file
from graspd_server.store.tokens import new_secret

# Longer than clients and the usual proxies keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 620
_BACKLOG = 4096


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0
    token: str | None = None
    certificate: Path | None = None
    key: Path | None = None
    root_path: str = ""
    register: bool = False
    """Whether commands run in other directories should find it."""


class Owned(Conflict):
    """Another coordinator has the SQLite file."""


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, coordinator: Coordinator, started: Future[None]) -> None:
        super().__init__(config)
        self._coordinator, self._started = coordinator, started

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._sweeper = asyncio.create_task(self._coordinator.keep_sweeping())
        self._started.set_result(None)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._sweeper.cancel()
        self._coordinator.drain()
        await super().shutdown(sockets)
        await self._coordinator.close()


class Service:
    """Listening once built."""

    def __init__(self, url: URL, settings: Settings) -> None:
        if settings.token and not (settings.token.isascii() and settings.token.isprintable()):
            raise Invalid("GRASPD_TOKEN must be printable ASCII")
        with ExitStack() as stack:
            path = sqlite_file(url)
            claim = _claim(stack, owner_file(path), str(path)) if path else None
            listener = stack.enter_context(_listen(settings))
            port = listener.getsockname()[1]
            claim = claim or _claim(stack, registered_file((url, socket.gethostname(), port)), f"port {port}")
            self.owner_file = claim.path
            if not path and not settings.register:
                stack.callback(claim.path.unlink, missing_ok=True)
            self.owner = Owner(
                host=socket.gethostname(),
                pid=os.getpid(),
                url=_url(settings, socket.gethostname(), port),
                local_url=_url(settings, socket.gethostname() if settings.certificate else "127.0.0.1", port),
                session=new_secret(),
                token=claim.kept_token if settings.token else claim.kept_token or new_secret(),
                accepts_token=not settings.token,
            )
            # At once, so that nobody follows what the last owner wrote. Callers wait in the socket's backlog.
            claim.publish(self.owner, register=settings.register)
            engine = open_engine(url)
            stack.callback(engine.dispose)
            self._start(Coordinator(Database(engine)), settings, listener)
            self._resources = stack.pop_all()

    def _start(self, coordinator: Coordinator, settings: Settings, listener: socket.socket) -> None:
        secrets = [self.owner.session, settings.token or str(self.owner.token)]
        config = uvicorn.Config(
            create_app(coordinator, secrets, root_path=settings.root_path),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=20,
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.key,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise Invalid(f"cannot use the TLS certificate {settings.certificate} with its key: {error}") from None
        started = Future[None]()
        self._server = _Server(config, coordinator, started)

        def serve() -> None:
            try:
                self._server.run([listener.dup()])
            except BaseException as error:
                if started.done():
                    raise
                started.set_exception(error)

        self._thread = threading.Thread(target=serve, name="graspd-coordinator", daemon=True)
        self._thread.start()
        started.result()
        listener.close()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        """Finish the requests in hand, then let go of the database."""
        self._server.should_exit = True
        self._thread.join()
        self._resources.close()


def _claim(stack: ExitStack, path: Path, label: str) -> Claim:
    claim = Claim(path)
    stack.callback(claim.close)
    if not claim.acquire():
        owner = live_owner(path)
        where = f" at {owner.url} (process {owner.pid} on {owner.host})" if owner else ""
        raise Owned(f"{label} already has a coordinator{where}; use that one, or PostgreSQL for replicas")
    return claim


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        address = (settings.host, settings.port)
        return socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=settings.host == "::")
    except (OSError, OverflowError) as error:
        raise Invalid(f"cannot listen on {settings.host} port {settings.port}: {error}") from None


def _url(settings: Settings, any_address: str, port: int) -> str:
    host = any_address if settings.host in ("0.0.0.0", "::") else settings.host
    return f"{'https' if settings.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
