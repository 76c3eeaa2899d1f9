import os
import signal
import socket
import ssl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from graspd import Client, Unauthorized, Unavailable
from graspd.errors import Forbidden
from tests.support import TOKEN, ServeProcess, eventually, graspd, http_client, spec
from tests.support.postgres import find_binaries


@pytest.mark.both_databases
def test_roles_bound_what_a_token_can_do_until_it_is_revoked(url, http):
    made = {
        role: http.post("/v1/tokens", json={"name": role, "role": role}).json()["token"] for role in ("read", "worker")
    }
    assert http.post("/v1/tokens", json={"name": "read", "role": "admin"}).status_code == 409
    with Client(url, made["read"]) as reader, Client(url, made["worker"]) as worker:
        study = worker.create_study(spec())
        study.tell(study.ask().trials[0].number, 1.0)
        assert reader.study("s").best.value == 1
        for refused in (reader.study("s").ask, study.pause, study.delete, lambda: study.exclude(0)):
            with pytest.raises(Forbidden):
                refused()
        for path in ("/v1/tokens", "/v1/backup"):
            with pytest.raises(Forbidden):
                worker.connection.request("GET", path)
        http.delete("/v1/tokens/worker").raise_for_status()
        with pytest.raises(Unauthorized):
            study.ask()


def test_the_token_command_stores_only_a_hash(url, database):
    token = graspd("token", "create", "grafana", "--role", "read").stdout.strip()
    with http_client(url, token) as http:
        assert http.get("/v1/studies").status_code == 200
    assert "grafana" in graspd("token", "list").stdout
    graspd("db", "backup", "copy.db")
    assert b"grafana" in Path("copy.db").read_bytes()
    assert token.encode() not in Path("copy.db").read_bytes()


def test_health_needs_no_token_and_metrics_do(client, http, url):
    client.create_study(spec()).ask()
    assert httpx.get(f"{url}/healthz?ready=true").json() == {"status": "ok"}
    assert httpx.get(f"{url}/metrics").status_code == 401
    metrics = http.get("/metrics").text
    assert 'graspd_trials{state="running",study="s"} 1.0' in metrics
    assert 'graspd_request_seconds_count{route="ask",status="200"} 1.0' in metrics


def test_old_studies_are_left_out_of_polls_unless_they_are_active(client, http):
    running, told, _ = (client.create_study(spec(name=name)) for name in ("Old-running", "old-told", "old-idle"))
    running.ask()
    trial = told.ask().trials[0]
    for number in range(100):
        client.create_study(spec(name=f"new-{number}"))
    told.tell(trial.number, 1)

    assert [info.name for info in client.studies(recent=2)] == ["Old-running", "new-99", "old-told"]
    assert len(client.studies()) == http.get("/v1/studies?recent=0").json()["total"] == 103
    listed = graspd("list", "OLD", "--recent", "1").stdout
    assert [line.split()[0] for line in listed.splitlines()[1:]] == ["Old-running", "old-told"]
    metrics = http.get("/metrics").text
    assert [name in metrics for name in ("Old-running", "old-told", "old-idle")] == [True, True, False]


def test_a_made_token_is_private_and_outlives_a_restart():
    with ServeProcess("graspd.db", token=None) as server:
        token = graspd("token", "show").stdout.strip()
        server.kill()
        server.start()
        with http_client(server.url, token) as http:
            assert http.get("/v1/studies").status_code == 200
        assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("graspd.db*")} == {0o600}


def test_own_commands_find_the_coordinator_but_send_nothing_to_a_stranger_on_its_port(monkeypatch):
    with ServeProcess("graspd.db", token=None) as server:
        Path("elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        client = Client(retry_seconds=0)
        assert client.studies() == []
    with client, socket.create_server(("127.0.0.1", httpx.URL(server.url).port)) as stranger:
        stranger.setblocking(False)
        with Client(server.url, retry_seconds=0) as by_url:
            for each in (client, by_url):
                with pytest.raises(Unavailable):
                    each.studies()
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_a_second_coordinator_on_one_file_is_told_about_the_first(url, database):
    assert f"already has a coordinator at {url}" in graspd("serve", "--db", database, "--port", 0, ok=False).stderr


def test_tls_and_a_path_prefix(monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    with ServeProcess("a.db", "--tls-cert", "cert.pem", "--tls-key", "key.pem", "--root-path", "/tune/") as server:
        url = server.url.replace("http:", "https:")
        with Client(url, TOKEN, retry_seconds=0) as untrusting, pytest.raises(Unavailable, match="CERTIFICATE"):
            untrusting.studies()
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("cert.pem"))
        for address in (url, f"{url}/tune"):  # a proxy may strip the prefix or leave it
            with Client(address, TOKEN) as client:
                assert client.create_study(spec()).ask().status == "ok"
        described = httpx.get(f"{url}/openapi.json", verify=ssl.create_default_context()).json()
        assert described["servers"] == [{"url": "/tune"}]


def test_shutdown_answers_waiting_asks_and_leaves_one_whole_file():
    with ServeProcess("a.db") as server, Client(server.url, TOKEN, retry_seconds=0) as client:
        study = client.create_study(spec())
        study.pause()
        with ThreadPoolExecutor() as pool, http_client(server.url) as http:
            waiting = pool.submit(study.ask, wait_seconds=300, worker="patient")
            eventually(lambda: "patient" in http.get("/v1/studies/s/workers").text)
            server.process.send_signal(signal.SIGTERM)
            assert waiting.result().status == "wait"
        assert server.process.wait() == 0
    assert not Path("a.db-wal").exists()


def test_an_idle_connection_outlasts_the_gap_between_heartbeats(url):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        with connection.makefile("rb") as reply:
            connection.settimeout(5.5)
            with pytest.raises(TimeoutError):
                reply.read()  # returns only if the coordinator hangs up


@pytest.mark.both_databases
def test_a_backup_of_a_running_coordinator_opens_whole(client, database, request):
    study = client.create_study(spec())
    study.ask(count=2)
    study.tell(1, 0.25)
    graspd("db", "backup", "copy", "--db", database)
    restored = "copy"
    if "://" in database:
        restored = request.getfixturevalue("cluster").new_database()
        subprocess.run([find_binaries() / "pg_restore", "--dbname", restored, "copy"], check=True)
    assert graspd("trials", "--json", "--db", restored).stdout == graspd("trials", "--json").stdout
    assert "exists" in graspd("db", "backup", "copy", ok=False).stderr
