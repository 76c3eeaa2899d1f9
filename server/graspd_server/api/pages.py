"""The dashboard, the API docs, and the routes that log a browser in."""

from fastapi import APIRouter, Request, Response

from graspd.analysis import LoginCode, Session
from graspd.errors import NotFound
from graspd_server.api.routing import Call, router
from graspd_server.dashboard import assets

public = APIRouter(tags=["Logins"])
logins = router("read", tag="Logins")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


def accepts_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "").replace(" ", "").split(",")


@public.get("/", include_in_schema=False)
def dashboard(request: Request) -> Response:
    return static_file(request, "index.html")


@public.get("/docs", include_in_schema=False)
def api_docs(request: Request) -> Response:
    return static_file(request, "docs.html")


@public.get("/static/{path:path}", include_in_schema=False)
def static_file(request: Request, path: str) -> Response:
    asset = assets().get(path)
    if asset is None:
        raise NotFound("there is no such file")
    headers = {**_HEADERS, "ETag": asset.etag}
    if request.headers.get("if-none-match") == asset.etag:
        return Response(status_code=304, headers=headers)
    if accepts_gzip(request):
        return Response(asset.gzipped, headers={**headers, "Content-Encoding": "gzip"}, media_type=asset.media_type)
    return Response(asset.content, headers=headers, media_type=asset.media_type)


@logins.post("/login-codes", status_code=201)
async def create_login_code(call: Call) -> LoginCode:
    """A code that logs one browser in, with this token's role."""
    return await call.services.gate.issue_code(call.headers.get("authorization"))


@public.post("/v1/session", status_code=201)
async def start_session(request: Request) -> Session:
    """Send a login code, or a token, as the bearer. A code works once."""
    session: Session = await request.app.state.services.gate.start_session(request.headers.get("authorization"))
    return session


@logins.delete("/session", status_code=204)
async def end_session(call: Call) -> None:
    """Log out."""
    await call.services.gate.end_session(call.headers.get("authorization"))
