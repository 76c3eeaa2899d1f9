"""Single-use login codes and the browser sessions that they turn into. Each stands in for the token that made it."""

import hashlib
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from graspd_server.store.reader import Reader
from graspd_server.store.tables import logins
from graspd_server.store.tokens import new_secret, token_digest

CODE_SECONDS = 3600
SESSION_SECONDS = 7 * 86_400


class Issued(NamedTuple):
    secret: str
    expires_at: float


def _seal(issuer: bytes, secret: str) -> bytes:
    """Its own inverse. GRASPD_TOKEN may be guessable, so not even its hash may be read from a backup."""
    pad = hashlib.sha256(b"seal" + secret.encode()).digest()
    return bytes(a ^ b for a, b in zip(issuer, pad, strict=True))


def issue(reader: Reader, issuer: bytes, *, single_use: bool) -> Issued:
    """`issuer` is the digest of a token."""
    now = reader.now()
    issued = Issued(new_secret(), now + (CODE_SECONDS if single_use else SESSION_SECONDS))
    reader.connection.execute(delete(logins).where(logins.c.expires_at < now))
    row = {"digest": token_digest(issued.secret), "issuer": _seal(issuer, issued.secret)}
    reader.connection.execute(insert(logins), {**row, "single_use": single_use, "expires_at": issued.expires_at})
    return issued


def issuer_of(reader: Reader, secret: str, *, single_use: bool) -> bytes | None:
    query = select(logins.c.issuer).filter_by(digest=token_digest(secret), single_use=single_use)
    sealed = reader.connection.scalar(query.where(logins.c.expires_at > reader.now()))
    return None if sealed is None else _seal(sealed, secret)


def end(reader: Reader, secret: str) -> bool:
    """Of those who race to end the same one, only one gets True."""
    return bool(reader.connection.execute(delete(logins).filter_by(digest=token_digest(secret))).rowcount)
