import asyncio
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import tenacity
from threadpoolctl import threadpool_info, threadpool_limits

import graspd
from tests.support import LINE, TOKEN, eventually, spec


def test_minimize_takes_a_lambda_and_repeats_with_a_seed():
    first, second = (
        graspd.minimize(lambda p: np.float32(p["x"] - 0.3) ** 2, LINE, max_trials=25, seed=1) for _ in "ab"
    )
    assert first.params == second.params
    assert first.params["x"] == pytest.approx(0.3, abs=0.02)


def test_minimize_works_where_an_event_loop_already_runs():
    async def notebook_cell():
        return graspd.minimize(
            lambda p: {"score": p["x"]}, LINE, max_trials=9, seed=1, objective={"metric": "score", "goal": "maximize"}
        )

    assert asyncio.run(notebook_cell()).value > 0.5


def test_minimize_resumes_after_ctrl_c_with_the_interrupted_trial(caplog):
    calls = []

    def function(params):
        calls.append(params)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return params["x"]

    with pytest.raises(KeyboardInterrupt):
        graspd.minimize(function, LINE, max_trials=5, db="kept.db")
    assert graspd.minimize(function, LINE, max_trials=5, db="kept.db").value == min(p["x"] for p in calls)
    assert (len(calls), calls[2]) == (6, calls[3])
    assert [message[:38] for message in caplog.messages] == ["resuming study minimize after 3 trials"]


def test_minimize_says_why_when_every_call_fails(caplog):
    with pytest.raises(graspd.Invalid, match="no trial succeeded; the last failed with KeyError: 'y'"):
        graspd.minimize(lambda p: p["y"], LINE, max_trials=1000)
    assert len(caplog.records) == 10


@pytest.mark.parametrize("returns", [True, False])
def test_minimize_stops_poor_calls_early(returns):
    finished = {}

    def train(params, trial):
        for epoch in range(1, 21):
            trial.report(epoch, loss=params["x"] + 1 / epoch, size=1)
        finished[trial.number] = trial.seed
        return np.array([params["x"]]) if returns else None

    settings = {"objective": "loss", "constraints": ["size <= 1"], "sampler": "random", "seed": 1}
    best = graspd.minimize(train, LINE, max_trials=15, early_stopping="asha", **settings)
    assert len(finished) < 10
    assert finished[best.number] == best.seed
    assert best.value == best.params["x"] + (0 if returns else 1 / 20)


def test_minimize_refuses_early_stopping_for_a_function_that_cannot_report():
    with pytest.raises(graspd.Invalid, match="second argument, `trial`"):
        graspd.minimize(lambda p: p["x"], LINE, early_stopping="asha")


@pytest.mark.parametrize("function", [lambda: 1, lambda x, y: 1, lambda **params: 1])
def test_minimize_says_what_a_function_must_take(function):
    with pytest.raises(graspd.Invalid, match="must take one dict of params"):
        graspd.minimize(function, LINE)


def test_minimize_leaves_the_functions_blas_threads_alone():
    def threads(params):
        return -min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    graspd.minimize(threads, LINE, max_trials=1)
    with threadpool_limits(2):
        assert graspd.minimize(threads, LINE, max_trials=3).value == -2


def test_minimize_runs_in_several_threads_at_once():
    def search(seed):
        return graspd.minimize(lambda p: p["x"], LINE, max_trials=3, sampler="random", seed=seed).value

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, range(4))) == list(map(search, range(4)))


def tell_x(study):
    for trial in study:
        trial.tell(trial.params["x"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("pickled", [False, True])
def test_a_study_can_be_passed_to_other_processes(client, pickled):
    study = client.create_study(spec(max_trials=100))
    passed = pickle.loads(pickle.dumps(study)) if pickled else study
    children = [multiprocessing.get_context("fork").Process(target=tell_x, args=[passed], daemon=True) for _ in "abc"]
    for child in children:
        child.start()
    eventually(lambda: not any(child.is_alive() for child in children))
    assert [child.exitcode for child in children] == [0] * 3
    assert [trial.value == trial.params["x"] for trial in study.trials()] == [True] * 100


def test_a_study_in_memory_cannot_leave_its_process():
    with graspd.open() as client, pytest.raises(graspd.Invalid, match="give it a file"):
        pickle.dumps(client.create_study(spec()))


def test_when_the_owner_of_a_file_leaves_another_user_of_it_takes_over():
    with graspd.open("shared.db") as owner:
        owner.create_study(spec())
        guest = graspd.open("shared.db")
        study = guest.__enter__().study("s")
        study.ask()
    assert study.tell(0, 1.0).state == "complete"
    guest.__exit__(None, None, None)


def test_numpy_values_make_a_space_and_text_may_stand_beside_metrics():
    space = {"k": {"type": "choice", "values": np.arange(2)}, "n": {"type": "int", "low": np.int64(3), "high": 3}}
    best = graspd.minimize(lambda p: {"value": p["k"], "note": "fine"}, space)
    assert (repr(best.params), best.metrics) == ("{'k': 0, 'n': 3}", {"value": 0})


def test_a_loop_that_never_tells_ends(client):
    study = client.create_study(spec(max_trials=2))
    assert [trial.number for trial in islice(study, 5)] == [0, 1]
    assert [trial.cause for trial in study.trials()] == ["no_metric"] * 2


def test_the_loop_fails_a_trial_on_an_exception_and_goes_on(client):
    study = client.create_study(spec(max_trials=4))
    for trial in study:
        with trial:
            if trial.number != 2:
                trial.tell(1 / trial.number)
    assert [(t.state, t.cause) for t in study.trials()] == [
        ("failed", "error"),
        ("complete", None),
        ("failed", "no_metric"),
        ("complete", None),
    ]
    assert "ZeroDivisionError" in study.trial(0).log


def test_the_loop_heartbeats_hears_a_cancel_and_releases_what_is_left(client):
    study = client.create_study(spec())
    for trial in islice(study.loop(lease_seconds=3), 2):
        first_expiry = study.trial(trial.number).attempts[0].started_at + 3
        eventually(lambda t=trial, e=first_expiry: (study.trial(t.number).attempts[0].expires_at or 0) > e + 0.1)
        if trial.number == 0:
            study.cancel(0)
            assert trial.report(1, value=0.5)
    assert [trial.state for trial in study.trials()] == ["cancelled", "queued"]


def test_dropped_replies_are_retried_and_use_no_budget(url):
    class DropsEveryOther(httpx.HTTPTransport):
        sent = 0

        def handle_request(self, request):
            reply = super().handle_request(request)
            self.sent += 1
            if self.sent % 2 == 0:
                reply.close()
                raise httpx.ReadError("reset")
            return reply

    with graspd.Client(url, TOKEN, transport=DropsEveryOther()) as client:
        client.studies()  # a coordinator that has never answered is soon given up on
        study = client.create_study(spec(max_trials=3))
        for trial in study:
            trial.tell(trial.number)
        assert [(trial.value, len(trial.attempts)) for trial in study.trials()] == [(0, 1), (1, 1), (2, 1)]


def test_a_tell_is_tried_several_times_within_its_lease(url, monkeypatch):
    class DownForTwelveTells(httpx.HTTPTransport):
        def handle_request(self, request):
            if request.url.path.endswith("/tell") and len(pauses) < 12:
                raise httpx.ConnectError("refused")
            return super().handle_request(request)

    pauses = []
    monkeypatch.setattr(tenacity.nap, "time", SimpleNamespace(sleep=pauses.append))
    with graspd.Client(url, TOKEN, transport=DownForTwelveTells()) as client:
        study = client.create_study(spec())
        study.ask(lease_seconds=1)
        assert study.tell(0, 1.0).state == "complete"
    assert (len(pauses), max(pauses) <= 0.25) == (12, True)


def test_a_proxy_in_the_environment_is_not_used_for_loopback(url, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with graspd.Client(retry_seconds=0) as client:
        assert client.studies() == []


def test_the_client_and_the_command_load_no_heavy_library():
    heavy = {"numpy", "fastapi", "sqlalchemy", "rich"}
    code = f"import sys, graspd_cli.main, graspd.client; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
