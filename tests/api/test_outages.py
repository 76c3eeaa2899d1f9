"""Replicas, restarts and slow parts."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psycopg
import pytest

from graspd import Client
from graspd_server.lifecycle import telling
from graspd_server.search import Search
from graspd_server.service import Service, Settings
from graspd_server.store.engine import parse_url
from tests.support import TOKEN, ServeProcess, eventually, http_client, spec
from tests.support.postgres import PASSWORD


@contextmanager
def replicas(database, count=2):
    with ExitStack() as stack:
        services = [Service(parse_url(database), Settings(token=TOKEN)) for _ in range(count)]
        for service in services:
            stack.callback(service.close)
        yield [stack.enter_context(Client(service.owner.url, TOKEN, retry_seconds=0)) for service in services]


def test_four_replicas_start_at_once_on_an_empty_database(cluster, capfd):
    database = cluster.new_database()
    with ExitStack() as stack:
        servers = [ServeProcess(database).launch() for _ in range(4)]
        for server in servers:
            stack.callback(server.kill)
        for server in servers:
            assert httpx.get(f"{server.wait_until_listening().url}/healthz?ready=true").status_code == 200
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("sampler", ["random", "gp"])
def test_racing_replicas_keep_the_budget_exact(cluster, sampler):
    with replicas(cluster.new_database()) as clients, ThreadPoolExecutor(32) as pool:
        studies = [client.create_study(spec(max_trials=10, sampler=sampler)) for client in clients]
        trials = [trial for reply in pool.map(lambda i: studies[i % 2].ask(), range(32)) for trial in reply.trials]
    assert sorted(trial.number for trial in trials) == list(range(10))
    assert len({json.dumps(trial.params) for trial in trials}) == 10


def test_a_replica_follows_what_another_does_in_any_order(cluster):
    with replicas(cluster.new_database()) as clients, ThreadPoolExecutor() as pool:
        here, there = [client.create_study(spec(max_parallel=10)) for client in clients]
        here.ask(count=10)
        waiting = pool.submit(here.ask, wait_seconds=100)
        there.tell(9, 0.5)
        assert waiting.result().trials[0].number == 10
        assert [trial.number for trial in here.pareto()] == [9]
        there.tell(3, 0.1)
        assert [trial.number for trial in here.pareto()] == [3]
        there.exclude(3)
        assert [trial.number for trial in here.pareto()] == [here.best.number] == [9]
        clients[1].apply(spec(space={"x": {"type": "float", "low": 5, "high": 6}}))
        assert here.ask().trials[0].params["x"] >= 5


@pytest.mark.both_databases
@pytest.mark.parametrize("outage", ["killed", "frozen"])
def test_after_an_outage_an_attempt_gets_a_whole_lease_to_report_back(database, outage):
    values = [1, True, "1", None, "null", 0, False, 2.0]
    with ServeProcess(database) as server, Client(server.url, TOKEN) as client:
        study = client.create_study(spec(space={"c": {"type": "choice", "values": values}}))
        study.ask(count=7)
        study.tell(0, 0.5)
        (trial,) = study.ask(lease_seconds=2).trials
        server.process.send_signal(signal.SIGKILL if outage == "killed" else signal.SIGSTOP)
        time.sleep(2.2)
        resumed_at = time.time()
        if outage == "killed":
            server.kill()
            server.start()
        server.process.send_signal(signal.SIGCONT)
        lost_at = eventually(lambda: study.trial(trial.number).attempts[0].ended_at)
        assert lost_at - resumed_at > 1.9
        assert study.heartbeat(trial.number, attempt=trial.attempt).action == "continue"
        assert study.best.value == 0.5
        assert sorted(repr(each.params["c"]) for each in study.trials()) == sorted(map(repr, values))


def test_a_database_restart_gives_503_loses_nothing_and_heals(cluster, capfd):
    with ServeProcess(cluster.new_database()) as server, http_client(server.url) as http:
        http.post("/v1/studies", json=spec())
        http.post("/v1/studies/s/ask", json={"count": 2})
        http.post("/v1/studies/s/trials/0/tell", json={"value": 1}).raise_for_status()
        cluster.stop()
        try:
            replies = [http.post("/v1/studies/s/trials/1/tell", json={"value": 2}), http.post("/v1/studies/s/ask")]
            replies.append(http.get("/healthz?ready=true"))
            assert http.get("/healthz").status_code == 200
        finally:
            cluster.start()
        assert {(reply.status_code, reply.headers["retry-after"]) for reply in replies} == {(503, "1")}
        eventually(lambda: http.post("/v1/studies/s/trials/1/tell", json={"value": 2}).is_success)
        assert eventually(lambda: http.get("/v1/studies/s").json().get("counts"))["complete"] == 2
    shown = capfd.readouterr().err + "".join(reply.text for reply in replies)
    assert not any(secret in shown for secret in (PASSWORD[-4:], TOKEN))


def test_a_bug_gives_a_problem_and_leaves_its_details_in_the_log(client, http, monkeypatch, caplog):
    client.create_study(spec()).ask()
    monkeypatch.setattr(telling, "tell", lambda *arguments, **options: 1 / 0)
    reply = http.post("/v1/studies/s/trials/0/tell", json={"value": 1})
    assert (reply.status_code, reply.headers["content-type"]) == (500, "application/problem+json")
    assert "division" not in reply.text
    eventually(lambda: "ZeroDivisionError" in caplog.text)


def test_a_locked_study_gives_503(cluster):
    database = cluster.new_database()
    with replicas(f"{database}?options=-c%20lock_timeout%3D200", 1) as (client,), psycopg.connect(database) as holder:
        study = client.create_study(spec())
        holder.execute("SELECT * FROM studies FOR UPDATE")
        with http_client(client.connection.credentials()[0]) as http:
            assert http.post("/v1/studies/s/ask").status_code == 503
        holder.rollback()
        assert study.ask().trials[0].number == 0


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"sampler": "tpe"}, 1),
        ({"require": ["x < 0.5"]}, 1),
        ({"space": {"x": {"type": "int", "low": 0, "high": 9}}}, 1),
        ({}, 1000),
    ],
)
def test_a_sampler_that_may_be_slow_delays_neither_heartbeats_nor_other_studies(client, monkeypatch, settings, count):
    slow, other = client.create_study(spec(name="slow", **settings)), client.create_study(spec(name="other"))
    (trial,) = slow.ask(lease_seconds=60).trials
    entered, proceed, suggest = threading.Event(), threading.Event(), Search.suggest

    def blocking(search, *arguments, **more):
        if search.spec.name == "slow":
            entered.set()
            proceed.wait(60)
        return suggest(search, *arguments, **more)

    monkeypatch.setattr(Search, "suggest", blocking)
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(slow.ask, count=count)
        entered.wait(60)
        assert slow.heartbeat(0, attempt=trial.attempt).action == "continue"
        assert slow.tell(0, 1.0).state == "complete"
        assert other.ask().status == "ok"
        assert not stuck.done()
        proceed.set()
        assert stuck.result().status == "ok"
