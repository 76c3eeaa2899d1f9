import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from graspd import Conflict, Invalid, NotFound
from graspd.errors import ResultConflict, Superseded
from tests.support import TOKEN, eventually, spec

pytestmark = pytest.mark.both_databases


def take(study, **ask):
    (trial,) = study.ask(**ask).trials
    return trial


def lose(study, trial):
    eventually(lambda: study.trial(trial.number).state != "running")


def test_a_study_runs_with_curl_alone(url):
    def curl(path, *options):
        command = ["curl", "-sS", "--fail-with-body", "-H", f"Authorization: Bearer {TOKEN}", *options, url + path]
        return json.loads(subprocess.check_output(command))

    curl("/v1/studies", "-d", json.dumps(spec(max_trials=3)))
    told = []
    while (reply := curl("/v1/studies/s/ask", "-X", "POST"))["status"] == "ok":
        (trial,) = reply["trials"]
        told.append(trial["params"]["x"])
        curl(f"/v1/studies/s/trials/{trial['number']}/tell", "-d", json.dumps({"value": told[-1]}))
    study = curl("/v1/studies/s")
    assert (reply["status"], study["state"], study["counts"]["complete"]) == ("done", "done", 3)
    assert study["best"]["value"] == min(told)


def test_a_lost_trial_is_run_again_with_the_same_params_and_seed(client):
    study = client.create_study(spec(max_trials=1))
    first = take(study, lease_seconds=0.2)
    second = take(study, wait_seconds=60)
    assert study.ask().reason == "unfinished"
    assert (second.number, second.params, second.seed) == (0, first.params, first.seed)
    assert second.attempt != first.attempt
    study.tell(0, 1.0)
    assert study.ask().status == "done"


def test_with_no_other_worker_a_lost_trial_is_no_longer_called_running(client):
    study = client.create_study(spec(max_trials=1))
    lose(study, take(study, lease_seconds=0.1))
    assert study.info().counts.model_dump(exclude_defaults=True) == {"queued": 1}


@pytest.mark.parametrize("winner", ["cut off", "successor"])
def test_the_first_result_wins(client, winner):
    study = client.create_study(spec(max_trials=1))
    cut_off, successor = take(study, lease_seconds=0.1), take(study, wait_seconds=20, lease_seconds=60)
    first, second = (cut_off, successor) if winner == "cut off" else (successor, cut_off)
    study.tell(0, 0.4, attempt=first.attempt)
    assert study.heartbeat(0, attempt=second.attempt).action == "stop"
    with pytest.raises(ResultConflict):
        study.tell(0, 0.1, attempt=second.attempt)
    assert study.tell(0, 0.4, attempt=first.attempt).value == study.best.value == 0.4


def test_a_superseded_attempt_cannot_fail_release_or_extend(client):
    study = client.create_study(spec(max_trials=1))
    old, new = take(study, lease_seconds=0.1), take(study, wait_seconds=20, lease_seconds=60)
    before = study.trial(0)
    for outcome in ({"error": "late"}, {"value": float("nan")}):
        with pytest.raises(Superseded):
            study.tell(0, attempt=old.attempt, **outcome)
    with pytest.raises(Superseded):
        study.release(0, attempt=old.attempt)
    with pytest.raises(Invalid, match="attempt"):
        study.tell(0, error="whose?")
    assert study.heartbeat(0, attempt=old.attempt).reason == "superseded"
    assert study.trial(0) == before
    assert study.heartbeat(0, attempt=new.attempt).action == "continue"


def test_a_late_heartbeat_takes_back_a_trial_that_nobody_else_took(client):
    study = client.create_study(spec(max_trials=1))
    trial = take(study, lease_seconds=0.5)
    lose(study, trial)
    assert study.heartbeat(0, attempt=trial.attempt).action == "continue"
    assert len(study.tell(0, 1.0, attempt=trial.attempt).attempts) == 1


def test_five_lost_leases_fail_a_trial_until_a_result_replaces_that(client):
    study = client.create_study(spec(max_trials=1))
    for _ in range(7):
        study.release(0, attempt=take(study).attempt)
    for _ in range(5):
        trial = take(study, lease_seconds=0.01)
        lose(study, trial)
    assert (study.trial(0).cause, study.ask().status) == ("lost", "done")
    told = study.tell(0, 2.0, attempt=trial.attempt)
    assert (told.state, told.cause, study.best.value) == ("complete", None, 2.0)


def test_a_retried_ask_gets_the_same_trials_and_uses_no_budget(client, http):
    study = client.create_study(spec(max_trials=10))

    def ask(key):
        return http.post("/v1/studies/s/ask", json={"count": 2}, headers={"Idempotency-Key": key}).json()

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(ask, ["a"] * 4))
    study.tell(0, 1.0)
    assert [*replies, ask("a")] == [replies[0]] * 5
    assert [trial["number"] for trial in ask("b")["trials"]] == [2, 3]
    assert study.info().spent == 4


def test_an_attempt_of_a_deleted_study_cannot_tell_its_namesake(client):
    study = client.create_study(spec())
    old, old_id = take(study), study.info().id
    study.delete()
    with pytest.raises(NotFound):
        study.ask()
    client.create_study(spec())
    assert take(study).number == 0
    assert study.info().id != old_id
    with pytest.raises(Superseded):
        study.tell(0, 1.0, attempt=old.attempt)


@pytest.mark.parametrize("sampler", ["random", "grid", "tpe", "gp", "grasp"])
def test_a_finite_space_ends_as_exhausted(client, sampler):
    space = {
        "a": {"type": "int", "low": 1, "high": 3},
        "b": {"type": "ordinal", "values": [1, 2, 4, 8]},
        "c": {"type": "choice", "values": ["x", "y"]},
    }
    study = client.create_study(spec(space=space, sampler=sampler, max_trials=40))
    held = take(study)

    def work(_):
        while trials := study.ask().trials:
            study.tell(trials[0].number, trials[0].params["a"] * trials[0].params["b"])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert study.ask().status == "wait"
    study.tell(held.number, 1.0)
    assert (study.ask().status, study.info().reason) == ("done", "exhausted")
    points = [json.dumps(trial.params) for trial in study.trials()]
    assert len(points) == len(set(points)) == 24


def test_a_huge_grid_is_sampled_without_being_listed(client):
    space = {f"x{i}": {"type": "int", "low": 0, "high": 9} for i in range(12)}
    trials = client.create_study(spec(space=space, sampler="grid")).ask(count=50).trials
    assert len({json.dumps(trial.params) for trial in trials}) == 50


@pytest.mark.parametrize(("goal", "best"), [("minimize", 0.3), ("maximize", 0.7)])
def test_a_loss_that_is_not_finite_fails_its_trial(client, http, goal, best):
    study = client.create_study(spec(objective={"goal": goal}))
    for trial, loss in zip(study.ask(count=5).trials, ["NaN", "0.7", "1e999", '"-Infinity"', "0.3"], strict=True):
        reply = http.post(f"/v1/studies/s/trials/{trial.number}/tell", content=f'{{"value": {loss}}}')
        json.loads(reply.raise_for_status().text, parse_constant=pytest.fail)
    assert (study.info().counts.failed, study.best.value) == (3, best)


def test_a_result_must_hold_the_objective(client):
    study = client.create_study(spec(objective="loss"))
    take(study)
    with pytest.raises(Invalid, match=r"needs loss.*los"):
        study.tell(0, metrics={"los": 1})
    assert study.tell(0, metrics={"loss": 1, "other": float("nan")}).metrics == {"loss": 1, "other": None}


def test_max_parallel_makes_an_ask_wait_for_a_tell(client):
    study = client.create_study(spec(max_parallel=2))
    assert len(study.ask(count=5).trials) == 2
    refused = study.ask(wait_seconds=0.1)
    assert (refused.status, refused.reason, refused.retry_after) == ("wait", "max_parallel", 1)
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(take, study, wait_seconds=30) for _ in range(2)]
        study.tell(0, 1.0)
        study.tell(1, 1.0)
        assert {each.result().number for each in waiting} == {2, 3}


def test_a_paused_study_takes_results_and_hands_out_nothing_until_resumed(client):
    study = client.create_study(spec())
    take(study)
    assert study.pause().state == "paused"
    assert study.ask().reason == "paused"
    assert study.tell(0, 1.0).state == "complete"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(take, study, wait_seconds=30)
        study.resume()
        assert waiting.result().number == 1


def test_waiting_asks_hear_that_the_study_is_done_or_gone(client):
    study = client.create_study(spec(max_trials=1))
    take(study)
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(study.ask, wait_seconds=200) for _ in range(3)]
        study.tell(0, 1.0)
        assert {each.result().status for each in waiting} == {"done"}
        paused = client.create_study(spec(name="other"))
        paused.pause()
        waiting = pool.submit(paused.ask, wait_seconds=200)
        paused.delete()
        assert isinstance(waiting.exception(), NotFound)


def test_an_ask_whose_client_has_left_takes_no_trial(client, url):
    study = client.create_study(spec(max_trials=1))
    study.pause()
    body = '{"wait_seconds": 200, "worker": "leaver"}'
    head = f"POST /v1/studies/s/ask HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", int(url.rsplit(":")[-1]))) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        study.ask(wait_seconds=0.1)
    study.resume()
    assert take(study, wait_seconds=20).number == 0


def test_the_target_ends_asks_but_not_running_trials(client):
    study = client.create_study(spec(objective={"goal": "maximize"}, stop={"target": 0.9}))
    study.ask(count=3)
    study.tell(0, 0.5)
    assert study.info().state == "running"
    study.tell(1, 0.9)
    assert (study.ask().status, study.info().reason) == ("done", "target")
    assert study.tell(2, 0.95).value == study.best.value
    with pytest.raises(Conflict, match=r"stop\.target"):
        study.add([{"params": {"x": 0.5}}])


def test_patience_counts_trials_since_the_best_and_stays_fired(client):
    study = client.create_study(spec(stop={"patience": 2}))
    study.ask(count=6)
    for number, value in enumerate([3, 4, 2, 5]):
        study.tell(number, value)
    assert study.info().state == "running"
    study.tell(4, error="crashed")
    study.tell(5, 0)
    assert study.ask().reason == "patience"


def test_the_time_limit_counts_only_while_trials_run(client):
    study = client.create_study(spec(stop={"after": "500ms"}))
    time.sleep(0.6)
    assert study.info().elapsed == 0
    take(study)
    eventually(lambda: study.info().reason == "after")
    assert study.ask().status == "done"


def test_trials_are_paged_by_cursor(client, http):
    study = client.create_study(spec())
    study.ask(count=6)
    study.tell(3, 1.0)
    first = http.get("/v1/studies/s/trials?limit=3").json()
    last = http.get(f"/v1/studies/s/trials?limit=3&cursor={first['next']}").json()
    assert ([t["number"] for t in first["trials"] + last["trials"]], last["next"]) == (list(range(6)), None)
    assert [trial.number for trial in study.trials("complete")] == [3]


def test_steps_are_kept_and_a_bare_heartbeat_raises_no_revision(client):
    study = client.create_study(spec())
    trial = take(study, lease_seconds=60)
    study.heartbeat(0, attempt=trial.attempt, reports=[{"step": s, "metrics": {"value": s}} for s in (1, 2)])
    study.heartbeat(0, attempt=trial.attempt, step=2, metrics={"value": 5})
    before, revision = study.trial(0), study.info().revision
    assert [(step.step, step.metrics["value"]) for step in before.steps] == [(1, 1), (2, 5)]
    study.heartbeat(0, attempt=trial.attempt)
    assert study.info().revision == revision
    assert study.trial(0).attempts[0].expires_at > before.attempts[0].expires_at
