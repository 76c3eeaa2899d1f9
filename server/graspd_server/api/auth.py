"""Who may do what."""

from collections.abc import Iterable
from functools import partial

from cachetools import TTLCache

from graspd.analysis import LoginCode, Session
from graspd.errors import Forbidden, Unauthorized
from graspd.wire import Role
from graspd_server.store import logins
from graspd_server.store.database import Database
from graspd_server.store.reader import Reader
from graspd_server.store.tokens import role_of, token_digest

_RANK: dict[Role, int] = {"read": 0, "worker": 1, "admin": 2}
# How long another replica may go on accepting a revoked token.
_CACHE_SECONDS = 2


def _bearer(authorization: str | None) -> str:
    scheme, _, secret = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized("send the header `Authorization: Bearer TOKEN`; `graspd token show` prints the token")
    return secret.strip()


class Gate:
    """Secrets are looked up by their hash, so that timing gives none away."""

    def __init__(self, database: Database, admin_secrets: Iterable[str]) -> None:
        self._database = database
        self._own: dict[bytes, Role] = {token_digest(secret): "admin" for secret in admin_secrets}
        self._stored: TTLCache[bytes, Role] = TTLCache(10_000, _CACHE_SECONDS)

    async def check(self, authorization: str | None, needed: Role) -> Role:
        secret = _bearer(authorization)
        digest = token_digest(secret)
        role = self._own.get(digest) or self._stored.get(digest)
        if role is None:
            role = await self._database.read(partial(self._role_of_token_or_session, secret=secret))
            if role is None:
                raise Unauthorized("the token is not valid for this coordinator")
            self._stored[digest] = role
        if _RANK[role] < _RANK[needed]:
            raise Forbidden(f"this call needs the {needed} role, and the token has {role}")
        return role

    def forget_stored(self) -> None:
        self._stored.clear()

    async def issue_code(self, authorization: str | None) -> LoginCode:
        issuer = token_digest(_bearer(authorization))

        def issue(reader: Reader) -> LoginCode:
            if self._role(reader, issuer) is None:  # or a session could renew itself for ever
                raise Forbidden("a login link takes a token, not a browser's session")
            code, expires_at = logins.issue(reader, issuer, single_use=True)
            return LoginCode(code=code, expires_at=expires_at)

        return await self._database.transact(issue)

    async def start_session(self, authorization: str | None) -> Session:
        """The bearer is a login code, which this uses up, or a token."""
        secret = _bearer(authorization)

        def start(reader: Reader) -> Session:
            of_code = logins.issuer_of(reader, secret, single_use=True)
            issuer = of_code or token_digest(secret)
            role = self._role(reader, issuer)
            if role is None or (of_code and not logins.end(reader, secret)):
                raise Unauthorized("this is neither a token of this coordinator nor an unused login code")
            token, expires_at = logins.issue(reader, issuer, single_use=False)
            return Session(token=token, role=role, expires_at=expires_at)

        return await self._database.transact(start)

    async def end_session(self, authorization: str | None) -> None:
        secret = _bearer(authorization)
        await self._database.transact(partial(logins.end, secret=secret))
        self._stored.pop(token_digest(secret), None)

    def _role(self, reader: Reader, digest: bytes | None) -> Role | None:
        return None if digest is None else self._own.get(digest) or role_of(reader, digest)

    def _role_of_token_or_session(self, reader: Reader, secret: str) -> Role | None:
        role = role_of(reader, token_digest(secret))
        return role or self._role(reader, logins.issuer_of(reader, secret, single_use=False))
