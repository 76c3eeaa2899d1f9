"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _of_study(name: str, keys: dict[str, Any], *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("study_id", sa.BigInteger, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        *(sa.Column(key, kind, primary_key=True) for key, kind in keys.items()),
        *columns,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Statistics would say that a study newer than they are has no rows, and a lookup by key would read all of it.
        op.execute(f"ALTER TABLE {name} ALTER study_id SET STATISTICS 0")


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        _required("name", sa.Text, unique=True),
        _required("version", sa.BigInteger),
        _required("revision", sa.BigInteger),
        _required("progress", sa.Text),
    )
    _of_study("specs", {"version": sa.BigInteger}, _required("document", sa.Text))
    _of_study(
        "trials",
        {"number": sa.BigInteger},
        _required("digest", sa.LargeBinary),
        _required("repeat", sa.BigInteger),
        _required("state", sa.Text),
        _required("excluded", sa.Boolean),
        _required("revision", sa.BigInteger),
        sa.Column("loss", sa.Double),
        sa.Column("expires_at", sa.Double),
        _required("document", sa.Text),
    )
    op.create_index("trials_point", "trials", ["study_id", "digest", "repeat"], unique=True)
    op.create_index("trials_revision", "trials", ["study_id", "revision", "number"])
    op.create_index("trials_state", "trials", ["study_id", "state", "number"])
    for name, columns, filled in (
        ("trials_loss", ["study_id", "loss", "number"], sa.text("loss IS NOT NULL")),
        ("trials_expiry", ["expires_at"], sa.text("expires_at IS NOT NULL")),
    ):
        op.create_index(name, "trials", columns, sqlite_where=filled, postgresql_where=filled)
    _of_study("steps", {"number": sa.BigInteger, "step": sa.BigInteger}, _required("metrics", sa.Text))
    _of_study("rungs", {"rung": sa.BigInteger, "number": sa.BigInteger}, _required("loss", sa.Double))
    _of_study("logs", {"number": sa.BigInteger}, _required("tail", sa.Text))
    _of_study("asks", {"key": sa.Text}, _required("attempts", sa.Text))
    _of_study("workers", {"name": sa.Text}, _required("document", sa.Text))
    op.create_table(
        "tokens",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        _required("name", sa.Text, unique=True),
        _required("role", sa.Text),
        _required("created_at", sa.Double),
    )
    op.create_table(
        "logins",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        _required("issuer", sa.LargeBinary),
        _required("single_use", sa.Boolean),
        _required("expires_at", sa.Double),
    )
