import asyncio
import sqlite3
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, text

from graspd import Conflict, Unavailable
from graspd.wire import Ask, Heartbeat, NewTrial
from graspd_server.lifecycle import curating, telling
from graspd_server.store.engine import SCHEMA_VERSION, VERSION_TABLE, open_engine, parse_url
from graspd_server.store.tables import metadata
from tests.support.in_process import coordinate, tell


@pytest.fixture
def engine(database):
    opened = open_engine(parse_url(database))
    yield opened
    opened.dispose()


@pytest.mark.both_databases
def test_migrations_give_the_schema_that_the_code_expects(engine):
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == SCHEMA_VERSION
        assert compare_metadata(context, metadata) == []


def test_sqlite_syncs_each_commit_and_needs_no_shared_memory(engine, database):
    with engine.connect() as connection:
        settings = [
            connection.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous", "foreign_keys")
        ]
    assert settings == ["wal", 2, 1]
    assert Path(f"{database}-wal").exists()
    assert not Path(f"{database}-shm").exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"CREATE TABLE {VERSION_TABLE} (version_num); INSERT INTO {VERSION_TABLE} VALUES ('9999')", "newer graspd"),
        ("CREATE TABLE notes (text)", "another program"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(script, cause):
    database = "other.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)
    before = Path(database).read_bytes()
    with pytest.raises(Conflict, match=cause):
        open_engine(parse_url(database))
    assert Path(database).read_bytes() == before


def test_a_file_that_is_no_database_is_named(database):
    Path(database).write_text("name: a study file\n" * 20)
    with pytest.raises(Unavailable, match=r"test\.db: file is not a database"):
        open_engine(parse_url(database))


def test_a_full_disk_refuses_writes_and_recovers(engine):
    def allow_pages(pages):
        return lambda reader: reader.connection.execute(text(f"PRAGMA max_page_count={pages}")).all()

    async def scenario(coordinator):
        await coordinator.ask("s", Ask(count=2))
        await tell(coordinator, 0, value=1)
        await coordinator.database.read(allow_pages(1))
        with pytest.raises(Unavailable, match="full"):
            await tell(coordinator, 1, error="crashed", log="x" * 60_000)
        await coordinator.database.read(allow_pages(10**6))
        await tell(coordinator, 1, value=2)
        return await coordinator.info("s")

    assert coordinate(engine, scenario).counts.model_dump(exclude_defaults=True) == {"complete": 2}


@pytest.mark.both_databases
def test_writes_that_wait_together_share_a_commit_and_a_faulty_one_fails_alone(engine):
    commits = []

    def faulty(ledger):
        ledger.progress.spent = 999
        ledger.revise()
        raise RuntimeError("a bug")

    async def scenario(coordinator):
        await coordinator.ask("s", Ask(count=40))
        event.listen(engine, "commit", commits.append)
        await asyncio.gather(*(tell(coordinator, number, value=number) for number in range(38)))
        assert len(commits) == 1
        writes = tell(coordinator, 38, value=1), coordinator.write("s", faulty), tell(coordinator, 39, value=1)
        assert isinstance((await asyncio.gather(*writes, return_exceptions=True))[1], RuntimeError)
        return await coordinator.info("s")

    info = coordinate(engine, scenario)
    assert (info.spent, info.counts.complete) == (40, 40)


def test_a_lone_write_leaves_the_event_loop_while_the_connection_is_busy_or_commits_are_slow(engine, monkeypatch):
    entered, proceed = threading.Event(), threading.Event()

    def stall(reader):
        entered.set()
        proceed.wait(60)

    async def scenario(coordinator):
        def on_the_loop(brief=True):
            return coordinator.database.write("s", lambda _: threading.current_thread() is loop_thread, brief=brief)

        loop_thread = threading.current_thread()
        monkeypatch.setattr("graspd_server.store.database._QUICK_SECONDS", 3600)
        assert not await on_the_loop(brief=False)
        assert await on_the_loop()
        reading = asyncio.create_task(coordinator.database.read(stall))
        await asyncio.to_thread(entered.wait)
        waiting = on_the_loop()
        await asyncio.sleep(0)
        proceed.set()
        assert not await waiting
        await reading
        monkeypatch.setattr("graspd_server.store.database._QUICK_SECONDS", 0)
        assert [await on_the_loop(), await on_the_loop()] == [True, False]

    coordinate(engine, scenario)


def test_a_request_does_as_much_work_in_a_large_study_as_in_a_small_one(engine):
    statements, steps = [], []

    async def cost_after_adding(coordinator, points):
        entries = [NewTrial(params={"x": point / 10**6}, value=1) for point in points]
        await coordinator.write("s", partial(curating.add, entries=entries))
        await coordinator.ask("s", Ask())
        statements.clear()
        steps.clear()
        (trial,) = (await coordinator.ask("s", Ask(lease_seconds=60, worker=str(points)), key=str(points))).trials
        beat = Heartbeat(attempt=trial.attempt, step=1, metrics={"value": 1})
        await coordinator.write("s", partial(telling.heartbeat, number=trial.number, beat=beat), trial.number)
        await tell(coordinator, trial.number, value=2)
        await coordinator.info("s")
        await coordinator.sweep()
        return len(statements), len(steps)

    async def scenario(coordinator):
        sqlite = await coordinator.database.read(lambda reader: reader.connection.connection.dbapi_connection)
        sqlite.set_trace_callback(statements.append)
        # SQLite calls this at each step of its virtual machine, so a scan would show.
        sqlite.set_progress_handler(lambda: steps.append(1), 1)
        return [await cost_after_adding(coordinator, points) for points in (range(500), range(500, 10_000))]

    small, large = coordinate(engine, scenario)
    assert large[0] == small[0]
    assert large[1] == pytest.approx(small[1], rel=0.05)


def test_an_idle_study_leaves_memory(engine):
    now = [0]

    async def scenario(coordinator):
        await coordinator.ask("s", Ask())
        mirror = coordinator.mirror("s")
        await coordinator.sweep()
        assert coordinator.mirror("s") is mirror
        now[0] += 3600
        await coordinator.sweep()
        assert coordinator.mirror("s") is not mirror
        return await coordinator.ask("s", Ask())

    assert coordinate(engine, scenario, lambda: now[0]).trials[0].number == 1
