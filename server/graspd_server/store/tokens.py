"""Tokens, of which only a hash is kept."""

import hashlib
import secrets

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import IntegrityError

from graspd.errors import Conflict, NotFound
from graspd.wire import IssuedToken, Role, Token
from graspd_server.store.reader import Reader
from graspd_server.store.tables import tokens


def new_secret() -> str:
    return f"graspd_{secrets.token_urlsafe(32)}"


def token_digest(secret: str) -> bytes:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).digest()


def issue_token(reader: Reader, name: str, role: Role) -> IssuedToken:
    issued = IssuedToken(name=name, role=role, created_at=reader.now(), token=new_secret())
    row = {"digest": token_digest(issued.token), **issued.model_dump(exclude={"token"})}
    try:
        reader.connection.execute(insert(tokens), row)
    except IntegrityError:
        raise Conflict(f"a token named {name} exists; revoke it first") from None
    return issued


def revoke_token(reader: Reader, name: str) -> None:
    if not reader.connection.execute(delete(tokens).filter_by(name=name)).rowcount:
        raise NotFound(f"there is no token named {name}")


def list_tokens(reader: Reader) -> list[Token]:
    rows = reader.connection.execute(select(tokens).order_by(tokens.c.name))
    return [Token.model_validate(row, from_attributes=True) for row in rows]


def role_of(reader: Reader, digest: bytes) -> Role | None:
    role: Role | None = reader.connection.scalar(select(tokens.c.role).filter_by(digest=digest))
    return role
