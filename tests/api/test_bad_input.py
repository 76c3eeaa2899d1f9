import copy
import json

import pytest

from graspd import limits
from tests.support import spec

pytestmark = pytest.mark.both_databases

AWKWARD = [
    b"NaN",
    b"1e999",
    b"9223372036854775808",
    b"-1",
    b'"a\\u0000b"',
    b'"\\ud800"',
    b"true",
    b'"\xff"',
    b"[]",
    b"{}",
]
FULL_SPEC = spec(
    space={
        "x": {"type": "float", "low": 0, "high": 1, "step": 0.1, "default": 0.5},
        "n": {"type": "normal", "mean": 0, "std": 1, "when": {"c": ["a"]}},
        "c": {"type": "choice", "values": ["a", "b"], "weights": [1, 2]},
    },
    objective={"metric": "value", "goal": "minimize"},
    max_trials=500,
    max_parallel=400,
    stop={"after": "1h", "target": -5, "patience": 900},
    require=["x < 2"],
    early_stopping={"name": "asha", "min_step": 1},
)


def places(data, path=()):
    yield path
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from places(data[key], (*path, key))


def with_each_awkward_value(body):
    for path in places(body):
        holder = target = [copy.deepcopy(body)]
        *parents, last = (0, *path)
        for key in parents:
            target = target[key]
        target[last] = "HERE"
        for value in AWKWARD:
            yield json.dumps(holder[0]).encode().replace(b'"HERE"', value)


def check(reply):
    assert reply.status_code < 500, reply.request.content
    data = json.loads(reply.text, parse_constant=pytest.fail)
    if reply.is_error:
        assert reply.headers["content-type"] == "application/problem+json"
        assert data["type"].startswith("urn:graspd:")
        assert "\n" not in data["detail"]
    return data


def test_no_awkward_value_in_a_study_gives_a_500_or_is_half_stored(http):
    for body in with_each_awkward_value(FULL_SPEC):
        reply = http.post("/v1/studies", content=body)
        check(reply)
        if reply.is_success:
            assert check(http.post("/v1/studies/s/ask", json={"count": 2}))["status"] == "ok"
            http.delete("/v1/studies/s").raise_for_status()
    assert http.get("/v1/studies").json() == {"studies": [], "total": 0}


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("ask", {"count": 1, "worker": "w", "host": "h", "gpus": ["0"], "lease_seconds": 60, "wait_seconds": 0}),
        ("trials", {"trials": [{"params": {"x": 0.5}, "value": 1, "repeat": True}]}),
        ("trials/N/tell", {"value": 1, "attempt": "A"}),
        ("trials/N/tell", {"metrics": {"value": 1, "more": 2}}),
        ("trials/N/tell", {"error": "no", "cause": "timeout", "log": "text"}),
        ("trials/N/heartbeat", {"attempt": "A", "step": 1, "metrics": {"value": 1}}),
        ("trials/N/release", {"attempt": "A", "log": "text"}),
    ],
)
def test_no_awkward_value_in_a_call_gives_a_500(client, http, route, body):
    study = client.create_study(spec(early_stopping="asha"))
    study.tell(study.ask().trials[0].number, 1.0)
    for content in with_each_awkward_value(body):
        (trial,) = study.ask().trials
        path = f"/v1/studies/s/{route}".replace("N", str(trial.number))
        check(http.post(path, content=content.replace(b'"A"', f'"{trial.attempt}"'.encode())))
        check(http.get(f"/v1/studies/s/trials/{trial.number}"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/studies/a%00b", 404),
        ("/v1/studies/%ff", 404),
        ("/v1/studies/s/trials/9223372036854775808", 404),
        ("/v1/studies/s/trials/x", 404),
        ("/v1/studies/s/trials/7", 404),
        ("/v1/studies/s/trials?limit=1001", 422),
        ("/v1/studies/s/trials?cursor=99999999999999999999999", 422),
        ("/v1/nowhere", 404),
    ],
)
def test_a_bad_path_or_query_is_a_problem(client, http, path, status):
    client.create_study(spec())
    assert check(http.get(path))["status"] == status


def test_a_problem_names_the_field(client, http):
    client.create_study(spec()).ask()
    assert check(http.post("/v1/studies/s/trials/0/tell", json={"value": True}))["field"] == "value"
    assert "did you mean value" in check(http.post("/v1/studies/s/trials/0/tell", json={"valeu": 1}))["detail"]
    assert "exactly one" in check(http.post("/v1/studies/s/trials/0/tell", json={"value": 1, "error": "x"}))["detail"]
    assert check(http.post("/v1/studies", json=spec(run={"command": "x"})))["field"] == "run"


def test_values_keep_their_json_type(client, http):
    values = [1, True, "1", None, "null", 0, False, 2.0, 1e22, "é\n"]
    study = client.create_study(spec(space={"c": {"type": "choice", "values": values}}))
    asked = [trial.params["c"] for trial in study.ask(count=20).trials]
    stored = [trial["params"]["c"] for trial in http.get("/v1/studies/s/trials").json()["trials"]]
    assert sorted(map(repr, asked)) == sorted(map(repr, stored)) == sorted(map(repr, values))


def test_input_past_a_limit_is_refused(client, http):
    study = client.create_study(spec())
    (trial,) = study.ask().trials
    floats = {f"x{i}": {"type": "float", "low": 0, "high": 1} for i in range(limits.PARAMETERS + 1)}
    choices = {"c": {"type": "choice", "values": list(range(limits.CHOICES + 1))}}
    metrics = {f"m{i}": 1 for i in range(limits.METRICS)} | {"value": 1}
    refused = [
        http.post("/v1/studies", json=spec(name="wide", space=floats)),
        http.post("/v1/studies", json=spec(name="long", space=choices)),
        http.post("/v1/studies", content=b"[" * 100_000),
        http.post("/v1/studies/s/ask", json={"count": limits.BATCH + 1}),
        http.post("/v1/studies/s/trials/0/tell", json={"metrics": metrics}),
    ]
    assert [check(reply)["status"] for reply in refused] == [422] * 5
    chunks = (b" " * 2**20 for _ in range(17))
    for content in (b" " * (limits.BODY_BYTES + 1), chunks):
        assert check(http.post("/v1/studies", content=content))["status"] == 413
    assert study.heartbeat(0, attempt=trial.attempt).action == "continue"


def test_steps_and_waiting_asks_are_limited(client, http, monkeypatch):
    study = client.create_study(spec())
    beat = {"attempt": study.ask().trials[0].attempt, "step": 1, "metrics": {"value": 1}}
    monkeypatch.setattr(limits, "STEPS", 2)
    assert [http.post("/v1/studies/s/trials/0/heartbeat", json=beat).status_code for _ in range(3)] == [200, 200, 422]
    monkeypatch.setattr(limits, "WAITING_ASKS", 0)
    busy = http.post("/v1/studies/s/ask")
    assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
