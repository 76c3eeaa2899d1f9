import gc
import os
import shutil

import pytest

from graspd import Client
from graspd_server.service import Service, Settings
from graspd_server.store.engine import open_engine, parse_url
from tests.support import TOKEN, http_client
from tests.support.postgres import Cluster, find_binaries


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


def pytest_collection_finish():
    """Searching all that is imported for garbage, again and again, would take a tenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has its own directory, and finds no coordinator but its own."""
    for name in ("GRASPD_URL", "GRASPD_TOKEN", "GRASPD_DB"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cluster():
    if not find_binaries():
        pytest.skip("PostgreSQL's initdb is not installed")
    with Cluster("fsync=off") as running:
        yield running


def migrated(database):
    open_engine(parse_url(database)).dispose()
    return database


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return migrated(os.fspath(tmp_path_factory.mktemp("template") / "test.db"))


@pytest.fixture(scope="session")
def postgres_template(cluster):
    return parse_url(migrated(cluster.new_database())).database


@pytest.fixture
def database(request, tmp_path):
    """SQLite, unless the test is marked `both_databases`. It is a copy, as migrating takes longer than most tests."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("cluster").new_database(request.getfixturevalue("postgres_template"))
    return os.fspath(shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path))


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def url(database, monkeypatch):
    """A coordinator on uvicorn in this process. Commands that the test starts find it too."""
    service = Service(parse_url(database), Settings(token=TOKEN))
    monkeypatch.setenv("GRASPD_URL", service.owner.url)
    monkeypatch.setenv("GRASPD_TOKEN", TOKEN)
    yield service.owner.url
    service.close()


@pytest.fixture
def client(url):
    with Client(url, TOKEN, retry_seconds=0) as connected:
        yield connected


@pytest.fixture
def http(url):
    with http_client(url) as connected:
        yield connected
