"""The schema.

A study's progress, a trial and a worker are each one JSON document, kept as text because JSONB rewrites numbers.
The other columns repeat what queries and constraints need.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()


def _study() -> Column[int]:
    return Column("study_id", BigInteger, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


studies = Table(
    "studies",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False, unique=True),
    Column("version", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("progress", Text, nullable=False),
)

specs = Table(
    "specs",
    metadata,
    _study(),
    Column("version", BigInteger, primary_key=True),
    Column("document", Text, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    _study(),
    Column("number", BigInteger, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("repeat", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("excluded", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("loss", Double),  # set only where the trial may be the best
    Column("expires_at", Double),  # set only while it runs under a lease
    Column("document", Text, nullable=False),
    Index("trials_point", "study_id", "digest", "repeat", unique=True),
    Index("trials_revision", "study_id", "revision", "number"),
    Index("trials_state", "study_id", "state", "number"),
    Index("trials_loss", "study_id", "loss", "number", **_where("loss IS NOT NULL")),
    Index("trials_expiry", "expires_at", **_where("expires_at IS NOT NULL")),
)

steps = Table(
    "steps",
    metadata,
    _study(),
    Column("number", BigInteger, primary_key=True),
    Column("step", BigInteger, primary_key=True),
    Column("metrics", Text, nullable=False),
)

# The losses with which trials reached each point at which early stopping decides.
rungs = Table(
    "rungs",
    metadata,
    _study(),
    Column("rung", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("loss", Double, nullable=False),
)

logs = Table(
    "logs",
    metadata,
    _study(),
    Column("number", BigInteger, primary_key=True),
    Column("tail", Text, nullable=False),
)

# What each ask with an Idempotency-Key was given.
asks = Table(
    "asks",
    metadata,
    _study(),
    Column("key", Text, primary_key=True),
    Column("attempts", Text, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    _study(),
    Column("name", Text, primary_key=True),
    Column("document", Text, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Login codes and browser sessions.
logins = Table(
    "logins",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("issuer", LargeBinary, nullable=False),
    Column("single_use", Boolean, nullable=False),
    Column("expires_at", Double, nullable=False),
)
