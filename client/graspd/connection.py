"""HTTP calls to a coordinator: credentials, retries, and problems raised as exceptions."""

import logging
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import tenacity
from pydantic import BaseModel
from pydantic_core import from_json

from graspd import environment
from graspd.errors import Conflict, GraspdError, Invalid, TooLarge, Unauthorized, Unavailable
from graspd.owner import LOOPBACK, find_owner_file, live_owner

log = logging.getLogger("graspd")

# A coordinator that has never answered is more likely a wrong address than an outage.
_FIRST_CONTACT_SECONDS = 2.0
# Below the coordinator's own limit, so that it never closes a connection just as we reuse it.
_KEEP_ALIVE_SECONDS = 60
LONGEST_PAUSE = 5.0


class Connection:
    """Safe to share between threads, and to pass to another process."""

    def __init__(
        self,
        url: str | None,
        token: str | None,
        *,
        owner_file: Path | None,
        retry_seconds: float,
        timeout: float,
        transport: httpx.BaseTransport | None,
    ) -> None:
        if owner_file is None:
            url, token = url or environment.url(), token or environment.token()
        if url and not url.startswith(("http://", "https://")):
            raise Invalid(f"the coordinator's URL must start with http:// or https://, not {url!r}")
        if token and not (token.isascii() and token.isprintable()):
            raise Invalid("the token must be printable ASCII")
        self._url, self._token, self._owner_file = url, token, owner_file
        self._retry_seconds, self._timeout = retry_seconds, timeout
        self._answered, self._transport = False, transport
        self._by_process = {os.getpid(): self._open()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_process": {}}

    @property
    def _http(self) -> httpx.Client:
        """Forked processes that shared a socket would read each other's replies."""
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), self._open())

    def _open(self) -> httpx.Client:
        url = self._url
        return httpx.Client(
            transport=self._transport,
            verify=_trusted(load=url is None or url.startswith("https")),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            # A proxy named in the environment must not see the token of a coordinator next door.
            trust_env=url is not None and self._token is not None and httpx.URL(url).host not in LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def credentials(self) -> tuple[str, str]:
        """The URL and the bearer token. Those from an owner file are read each time, as they change on restart."""
        if self._url and self._token:
            return self._url.rstrip("/"), self._token
        self._owner_file = self._owner_file or find_owner_file(self._url)
        owner = self._owner_file and live_owner(self._owner_file)
        if owner:
            if owner.url_from_here is None:
                raise Conflict(
                    f"the coordinator listens only on {owner.host}; go there, or start it with --host 0.0.0.0"
                )
            return owner.url_from_here, owner.session
        if self._url and not self._owner_file:
            raise Unavailable(f"no coordinator of yours runs at {self._url}; for another's, set GRASPD_TOKEN")
        raise Unavailable("no coordinator is running; start one with `graspd serve`, or set GRASPD_URL")

    def request(
        self,
        method: str,
        path: str,
        body: BaseModel | bytes | None = None,
        *,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        wait: float = 0,
        retry_seconds: float | None = None,
        pause: float = LONGEST_PAUSE,
    ) -> bytes:
        """`wait` is how long the coordinator may hold the request on purpose, and `pause` the most between tries."""
        content = body.model_dump_json(exclude_unset=True).encode() if isinstance(body, BaseModel) else body
        if retry_seconds is None:
            retry_seconds = self._retry_seconds if self._answered else min(self._retry_seconds, _FIRST_CONTACT_SECONDS)

        def send() -> bytes:
            url, token = self.credentials()
            try:
                reply = self._http.request(
                    method,
                    url + path,
                    content=content,
                    params=params,
                    headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json", **(headers or {})},
                    timeout=httpx.Timeout(self._timeout + wait, connect=10),
                )
            except httpx.TransportError as error:
                raise _unreachable(url, error) from None
            if not reply.is_success:
                raise _problem(reply)
            self._answered = True
            reply.stream = httpx.ByteStream(b"")  # ends a cycle that would hold the body until Python next collects
            return reply.content

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            wait=tenacity.wait_random_exponential(0.1, max=pause),
            stop=tenacity.stop_before_delay(retry_seconds),
            before_sleep=self._announce,
            reraise=True,
        )(send)

    def download(self, path: str, params: dict[str, Any] | None = None) -> Iterator[bytes]:
        """A large reply, piece by piece, with no retries."""
        url, token = self.credentials()
        headers = {"Authorization": f"Bearer {token}"}
        try:
            with self._http.stream("GET", url + path, params=params, headers=headers, timeout=self._timeout) as reply:
                if not reply.is_success:
                    reply.read()
                    raise _problem(reply)
                yield from reply.iter_bytes()
        except httpx.TransportError as error:
            raise _unreachable(url, error) from None

    def _may_pass(self, error: BaseException) -> bool:
        restarted = isinstance(error, Unauthorized) and self._owner_file is not None
        return restarted or isinstance(error, Unavailable)

    def _announce(self, state: tenacity.RetryCallState) -> None:
        if self._answered and state.attempt_number == 4 and state.outcome:
            log.warning("%s; trying again", state.outcome.exception())


def _trusted(*, load: bool) -> ssl.SSLContext:
    """Loading the system's certificates takes tens of milliseconds, which plain HTTP need not spend."""
    return ssl.create_default_context() if load else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _unreachable(url: str, error: Exception) -> Unavailable:
    return Unavailable(f"cannot reach the coordinator at {url}: {str(error) or type(error).__name__}")


def _problem(reply: httpx.Response) -> GraspdError:
    if reply.headers.get("content-type") == "application/problem+json":
        return GraspdError.from_problem(from_json(reply.content))
    # Not the coordinator's own reply: a proxy's, or another server's.
    kind = {401: Unauthorized, 413: TooLarge, 429: Unavailable}.get(reply.status_code, GraspdError)
    return (Unavailable if reply.is_server_error else kind)(f"{reply.url} answered {reply.status_code}")
