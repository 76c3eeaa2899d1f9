"""Routes for those who run the coordinator: health, metrics, tokens and backups."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST

from graspd.errors import Unavailable
from graspd.wire import IssuedToken, NewToken, TokenList
from graspd_server.api.routing import Call, router
from graspd_server.lifecycle import catalogue
from graspd_server.store import tokens
from graspd_server.store.engine import copy_sqlite
from graspd_server.store.reader import Reader

public = APIRouter(tags=["Operations"])
viewing = router("read", tag="Operations", prefix="")
steering = router("admin", tag="Operations")

# Each study is seven series, which never change once it is over.
_SCRAPED_STUDIES = 100


@public.get("/healthz", openapi_extra={"security": []})
async def health(request: Request, ready: bool = False) -> dict[str, str]:
    """Answers while the process lives. With `ready`, 503 unless it can also reach its database and take work."""
    if ready:
        coordinator = request.app.state.services.coordinator
        try:
            await coordinator.database.read(Reader.now)
        except Unavailable:
            raise Unavailable("the database is unavailable") from None  # strangers get no details
        if coordinator.draining:
            raise Unavailable("the coordinator is shutting down")
    return {"status": "ok"}


@viewing.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(call: Call) -> Response:
    """In Prometheus's text format."""
    active = await catalogue.list_studies(call.coordinator, recent=_SCRAPED_STUDIES)
    return Response(call.services.metrics.render(active.studies), media_type=CONTENT_TYPE_LATEST)


@steering.get("/tokens")
async def list_tokens(call: Call) -> TokenList:
    return TokenList(tokens=await call.coordinator.database.read(tokens.list_tokens))


@steering.post("/tokens", status_code=201)
async def create_token(call: Call, body: NewToken) -> IssuedToken:
    return await call.coordinator.database.transact(partial(tokens.issue_token, name=body.name, role=body.role))


@steering.delete("/tokens/{name}", status_code=204)
async def revoke_token(call: Call, name: str) -> None:
    await call.coordinator.database.transact(partial(tokens.revoke_token, name=name))
    call.services.gate.forget_stored()


@steering.get(
    "/backup", response_class=StreamingResponse, responses={200: {"content": {"application/vnd.sqlite3": {}}}}
)
async def backup(call: Call) -> Response:
    """A consistent copy of an SQLite database."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "backup.db")
        await call.coordinator.database.read(lambda reader: copy_sqlite(reader.connection, path))
        size = {"Content-Length": str(path.stat().st_size)}
        return StreamingResponse(_chunks(path.open("rb")), headers=size, media_type="application/vnd.sqlite3")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")
