"""Opens SQLite or PostgreSQL with the settings that make a commit durable, and migrates it."""

import os
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from graspd.errors import Conflict, Invalid, NotFound, Unavailable
from graspd_server.store.tables import metadata

# The newest migration. Knowing it here spares most starts the import of Alembic.
SCHEMA_VERSION = "0001"
VERSION_TABLE = "graspd_version"
_MIGRATION_LOCK = int.from_bytes(b"graspd")
_ALEMBIC = threading.Lock()  # it keeps the connection that it is migrating in a global

_POSTGRES_SETTINGS = {
    "synchronous_commit": "on",
    "lock_timeout": "10s",
    # A frozen replica must not keep a study locked.
    "idle_in_transaction_session_timeout": "60s",
    # Every query has an index in its order. Until a fast-growing study is analysed, the planner would sort it instead.
    "enable_sort": "off",
    "enable_seqscan": "off",
    "jit": "off",
}


def parse_url(database: str | None) -> URL:
    """A URL, the path of an SQLite file, or None for memory."""
    if database is None or "://" not in database:
        return URL.create("sqlite", database=database)
    try:
        url = make_url(database)
    except (ArgumentError, ValueError):
        raise Invalid("the database is neither a path nor a URL such as postgresql://user@host/name") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise Invalid(f"the database must be SQLite or PostgreSQL, not {url.get_backend_name()}")
    return url


def sqlite_file(url: URL) -> Path | None:
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        return None
    return Path(str(url.database)).expanduser().resolve()


def open_engine(url: URL, *, read_only: bool = False) -> Engine:
    """An engine on a database with the current schema."""
    path = sqlite_file(url)
    engine = _sqlite(path, read_only) if url.get_backend_name() == "sqlite" else _postgres(url)
    label = str(path or url.set(query={}))
    try:
        with engine.begin() as connection:
            _prepare(connection, label, read_only)
    except BaseException as error:
        engine.dispose()
        if isinstance(error, DBAPIError):
            raise Unavailable(f"cannot open {label}: {first_line(error)}") from None
        raise
    return engine


def first_line(error: DBAPIError | sqlite3.Error) -> str:
    """The driver's own words, without the statement and its values."""
    return str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]


def _sqlite(path: Path | None, read_only: bool) -> Engine:
    target = ":memory:"
    if path:
        if not path.exists():
            if read_only:
                raise NotFound(f"there is no database at {path}")
            path.touch(0o600)
        # Locking needs write access, which someone else's finished study does not give.
        frozen = read_only and not os.access(path, os.W_OK) and not Path(f"{path}-wal").exists()
        target = path.as_uri() + ("?immutable=1" if frozen else "")

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(target, uri=True, timeout=30, isolation_level="IMMEDIATE", check_same_thread=False)
        try:
            # In exclusive mode WAL needs no shared memory, which network file systems do not have.
            connection.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON;"
                f"PRAGMA cache_size=-32000; PRAGMA query_only={int(read_only)}"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)


def _postgres(url: URL) -> Engine:
    options = [f"-c {name}={value}" for name, value in _POSTGRES_SETTINGS.items()]
    defaults = {"connect_timeout": "5", "keepalives_idle": "15", "tcp_user_timeout": "30000"}
    query = {**defaults, **url.query, "options": " ".join([*options, *url.normalized_query.get("options", ())])}
    try:
        return create_engine(url.set(query=query), isolation_level="READ COMMITTED", hide_parameters=True)
    except ImportError:
        raise Invalid("PostgreSQL needs psycopg: install graspd with its `postgres` extra") from None


def _prepare(connection: Connection, label: str, read_only: bool) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    if not is_sqlite:
        connection.execute(text("SET LOCAL lock_timeout = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    present = set(inspect(connection).get_table_names())
    version = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) if VERSION_TABLE in present else None
    if version is None and (present if is_sqlite else present & metadata.tables.keys()):
        raise Conflict(f"{label} holds another program's tables; give graspd a database of its own")
    if version is not None and version > SCHEMA_VERSION:
        raise Conflict(f"{label} was written by a newer graspd (format {version}, not {SCHEMA_VERSION}); upgrade")
    if read_only:
        if version != SCHEMA_VERSION:
            raise Conflict(f"{label} is empty or in an older format; `graspd serve` on it brings it up to date")
        return
    if is_sqlite:
        connection.execute(text("PRAGMA journal_mode=WAL"))
        connection.execute(text("BEGIN IMMEDIATE"))  # the driver would leave DDL outside a transaction
    if version != SCHEMA_VERSION:
        _migrate(connection)


def _migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    settings.set_main_option("script_location", "graspd_migrations:")
    with _ALEMBIC:
        command.upgrade(settings, "head")


def copy_sqlite(connection: Connection, target: Path) -> None:
    source = connection.connection.driver_connection
    if not isinstance(source, sqlite3.Connection):
        raise Conflict("this coordinator is on PostgreSQL; give `graspd db backup` its URL with --db")
    with closing(sqlite3.connect(target)) as copy:
        source.backup(copy)
