"""Who may do what."""

from collections.abc import Iterable

from cachetools import TTLCache

from graspd.errors import Forbidden, Unauthorized
from graspd.wire import Role
from graspd_server.store.database import Database
from graspd_server.store.tokens import role_of, token_digest

_RANK: dict[Role, int] = {"read": 0, "worker": 1, "admin": 2}
# How long another replica may go on accepting a revoked token.
_CACHE_SECONDS = 2


class Gate:
    """Secrets are looked up by their hash, so that timing gives none away."""

    def __init__(self, database: Database, admin_secrets: Iterable[str]) -> None:
        self._database = database
        self._own: dict[bytes, Role] = {token_digest(secret): "admin" for secret in admin_secrets}
        self._stored: TTLCache[bytes, Role] = TTLCache(10_000, _CACHE_SECONDS)

    async def check(self, authorization: str | None, needed: Role) -> Role:
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise Unauthorized("send the header `Authorization: Bearer TOKEN`; `graspd token show` prints the token")
        digest = token_digest(secret.strip())
        role = self._own.get(digest) or self._stored.get(digest)
        if role is None:
            role = await self._database.read(lambda reader: role_of(reader, digest))
            if role is None:
                raise Unauthorized("the token is not valid for this coordinator")
            self._stored[digest] = role
        if _RANK[role] < _RANK[needed]:
            raise Forbidden(f"this call needs the {needed} role, and the token has {role}")
        return role

    def forget_stored(self) -> None:
        self._stored.clear()
