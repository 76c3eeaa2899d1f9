import json
import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from graspd_cli.dashboard import login_link
from graspd_server.embedded import open_database
from graspd_server.store import logins
from graspd_server.store.tokens import token_digest
from tests.analysis.studies import with_values
from tests.support import GRASPD, TOKEN, ServeProcess, graspd, http_client, spec


def status(url, token, method="GET", path="/v1/studies"):
    with http_client(url, token) as http:
        return http.request(method, path).status_code


def follow(link, url=None):
    """The session, or None."""
    with http_client(url or link.partition("/#")[0], link.rpartition("login=")[2].strip()) as http:
        reply = http.post("/v1/session")
    assert reply.status_code in (201, 401)
    return reply.json().get("token")


@contextmanager
def link_on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*GRASPD, *arguments], stdout=theirs, stderr=theirs, env=os.environ | variables)
    os.close(theirs)
    with process, open(ours) as terminal:
        try:
            yield next(line for line in terminal if line.startswith("Dashboard: ")).split()[1]
        finally:
            process.kill()


@pytest.mark.both_databases
def test_a_link_works_once_and_is_no_token(client, url):
    link = login_link(client)
    assert TOKEN not in link
    assert status(url, link.rpartition("login=")[2]) == 401
    with ThreadPoolExecutor(8) as pool:
        (session,) = filter(None, pool.map(follow, [link] * 8))
    assert status(url, session) == 200
    assert status(url, session, "POST", "/v1/login-codes") == 403
    assert follow(f"{url}/#login={session}") is None
    assert status(url, session, "DELETE", "/v1/session") == 204
    assert status(url, session) == 401


def test_links_and_sessions_expire(client, url, monkeypatch):
    monkeypatch.setattr(logins, "SESSION_SECONDS", -1)
    assert status(url, follow(login_link(client))) == 401
    monkeypatch.setattr(logins, "CODE_SECONDS", -1)
    assert follow(login_link(client)) is None


def test_a_session_has_the_role_of_its_token_and_ends_with_it(client, url, http):
    with_values(client, [1])
    token = http.post("/v1/tokens", json={"name": "viewer", "role": "read"}).json()["token"]
    session = follow(f"{url}/#login={token}")
    assert (status(url, session), status(url, session, "POST", "/v1/studies/s/pause")) == (200, 403)
    http.delete("/v1/tokens/viewer")
    assert status(url, session) == 401


def test_a_backup_gives_no_secret_away(client, http):
    link = login_link(client)
    secrets = [follow(login_link(client)).encode(), link.rpartition("login=")[2].encode(), token_digest(TOKEN)]
    backup = http.get("/v1/backup").content
    assert [secret for secret in secrets if secret in backup] == []


def test_the_link_of_one_replica_works_once_on_any(cluster):
    database = cluster.new_database()
    serve = ["serve", "--db", database, "--port", "0"]
    with ServeProcess(database) as second, link_on_a_terminal(*serve, GRASPD_TOKEN=TOKEN) as link:
        assert status(link.partition("/#")[0], follow(link, second.url)) == 200
        assert follow(link) is None


def test_a_session_is_worthless_to_whoever_takes_the_port_later(database):
    with ServeProcess(database, token=None) as server:
        session = follow(graspd("dashboard", "--db", database).stdout.removeprefix("Dashboard: "))
        assert status(server.url, session) == 200
        server.kill()
        assert status(server.start().url, session) == 401


def test_run_prints_a_link_on_a_terminal():
    Path("s.json").write_text(json.dumps(spec()))
    with link_on_a_terminal("run", "s.json", "--", "sh", "-c", "sleep 100") as link:
        assert follow(link)


def test_no_link_is_written_to_a_log(database):
    Path("s.json").write_text(json.dumps(spec(max_trials=1)))
    ran = graspd("run", "s.json", "--", "echo", "value=1")
    with ServeProcess(database) as server:
        served = server.process.stdout.readline()
    for log in (ran.stdout + ran.stderr, served):
        assert "`graspd dashboard`" in log
        assert "login=" not in log


def test_the_command_asks_a_running_coordinator_for_a_link(client, url):
    with_values(client, [1])
    link = graspd("dashboard", "s").stdout.removeprefix("Dashboard: ")
    assert link.startswith(f"{url}/#/studies/s?login=")
    assert follow(link)
    assert "no study named other" in graspd("dashboard", "other", ok=False).stderr


def test_the_command_serves_a_finished_run_until_interrupted():
    assert "no database" in graspd("dashboard", "--db", "graspd.db", ok=False).stderr
    assert not Path("graspd.db").exists()
    with open_database("graspd.db") as client:
        with_values(client, [3, 1, 2])
    with subprocess.Popen([*GRASPD, "dashboard"], stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().removeprefix("Dashboard: ")
            with http_client(link.partition("/#")[0], follow(link)) as http:
                assert http.get("/v1/studies/s").json()["best"]["value"] == 1
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_static_files_need_no_token_and_nothing_else_is_served(url):
    with httpx.Client(base_url=url, trust_env=False) as http:
        page = http.get("/")
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        assert http.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
        assert http.get("/", headers={"Accept-Encoding": "identity"}).text == page.text
        for path in ("%2e%2e/__init__.py", "%2fetc/passwd", "js", "%00"):
            assert http.get(f"/static/{path}").status_code == 404
