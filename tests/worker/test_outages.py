"""Leases hold through busy objectives, wrong clocks, broken workers and a coordinator that goes away."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import pytest

from graspd import Client
from graspd_worker.pool import Limits
from tests.support import TOKEN, ServeProcess, eventually, graspd
from tests.worker.support import WAITS, attempts, noted, run_pool, write_study


@pytest.fixture
def serve(monkeypatch):
    with ServeProcess("graspd.db") as server, Client(server.url, TOKEN, retry_seconds=30) as client:
        monkeypatch.setenv("GRASPD_URL", server.url)
        monkeypatch.setenv("GRASPD_TOKEN", TOKEN)
        yield server, client.study("s")


def test_an_objective_that_holds_the_gil_keeps_its_lease_through_refused_heartbeats(url):
    class Flaky(httpx.HTTPTransport):
        refusals = threading.Semaphore(2)

        def handle_request(self, request):
            if request.url.path.endswith("heartbeat") and self.refusals.acquire(blocking=False):
                return httpx.Response(503)
            return super().handle_request(request)

    script = """
        import ctypes

        def objective(params):
            return ctypes.PyDLL(None).sleep(12)
    """
    with Client(url, TOKEN, transport=Flaky()) as client:
        # The second slot would take the trial if the lease ran out.
        run_pool(client, write_study(script, function=True), 2, Limits(lease=4))
        assert attempts(client.study("s").trial(0)) == ["complete"]
    assert not Flaky.refusals.acquire(blocking=False)


def test_a_clock_that_is_hours_off_and_steps_back_changes_nothing(client, start):
    Path("clock").mkdir()
    Path("clock/sitecustomize.py").write_text(
        "import os, time\nreal = time.time\n"
        "time.time = lambda: real() + (-10800 if os.path.exists('started') else 10800)"
    )
    worker = start("worker", write_study(WAITS), "--lease", 4, "--slots", 2, env=os.environ | {"PYTHONPATH": "clock"})
    noted("started")
    study = client.study("s")
    first = study.trial(0).attempts[0]
    eventually(lambda: study.info().now > first.started_at + 5)
    Path("go").touch()
    assert "value=1 in 0s" not in worker.ends()
    (attempt,) = study.trial(0).attempts
    assert 5 < attempt.ended_at - attempt.started_at < 600


def test_training_goes_on_while_the_coordinator_is_down_for_three_leases(serve, start):
    server, study = serve
    script = """
        number = os.environ["GRASPD_TRIAL_NUMBER"]
        note(f"started{number}"); wait_for("down")
        for epoch in range(1, 4):
            print("." * 100_000, f"epoch={epoch} value={epoch}")
        note(f"trained{number}")
        if number == "1":
            wait_for("up")
    """
    worker = start("worker", write_study(script, max_trials=2), "--lease", 4, "--slots", 3)
    noted("started0"), noted("started1")
    server.kill()
    back_at = time.monotonic() + 12
    Path("down").touch()
    noted("trained0"), noted("trained1")
    eventually(lambda: time.monotonic() > back_at)
    server.start()
    eventually(lambda: study.trial(1).step == 3)
    Path("up").touch()
    worker.ends()
    assert [(trial.value, attempts(trial)) for trial in study.trials()] == [(3, ["complete"])] * 2


def test_a_killed_worker_and_a_restarted_coordinator_leave_exactly_the_budget(serve, start):
    server, study = serve
    script = """
        def objective(params, trial):
            if trial.number >= 10:
                note(f"held{os.environ['WHO']}")
                wait_for("go")
            return params["x"]
    """
    file = write_study(script, function=True, max_trials=30)
    doomed, survivor = (
        start("worker", file, "--lease", 2, "--slots", 2, env=os.environ | {"WHO": who}) for who in "AB"
    )
    noted("heldA"), noted("heldB")
    doomed.kill()
    server.kill()
    Path("go").touch()
    server.start()
    survivor.ends()
    trials = list(study.trials())
    assert [(trial.number, trial.value) for trial in trials] == [(n, trials[n].params["x"]) for n in range(30)]
    assert ["lost", "complete"] in map(attempts, trials)


def test_a_worker_that_was_cut_off_ends_the_trial_that_another_took_over(client, start):
    file = write_study('os.path.exists("started") or (note("started"), wait_for("never")); print("value=1")')
    frozen = start("worker", file, "--lease", 1)
    noted("started")
    frozen.send_signal(signal.SIGSTOP)
    graspd("worker", file)
    frozen.send_signal(signal.SIGCONT)
    assert "taken over" in frozen.ends()
    assert attempts(client.study("s").trial(0)) == ["lost", "complete"]


def test_a_mistyped_command_costs_no_trial(client):
    done = graspd("worker", write_study("", max_trials=10), "--", "pyhton", "train.py", ok=False)
    assert "pyhton: No such file or directory" in done.stderr
    assert [attempts(trial) for trial in client.study("s").trials()] == [["released"]]


def test_a_broken_node_among_sound_ones_shows_its_log_and_drains_nothing(client, start):
    script = """
        if os.environ.get("BROKEN"):
            sys.exit("libcudart.so: cannot open shared object file")
        note(f"running{os.environ['GRASPD_TRIAL_NUMBER']}"); wait_for("go")
        print("value=1")
    """
    file = write_study(script, max_trials=20)
    sound = start("worker", file, "--slots", 3)
    for number in range(3):
        noted(f"running{number}")
    broken = start("worker", file, env=os.environ | {"BROKEN": "1"})
    eventually(lambda: "| libcudart.so" in broken.output)
    eventually(lambda: client.study("s").info().counts.failed >= 3)
    Path("go").touch()
    sound.ends()
    assert "its trials fail where those of other workers succeed" in broken.ends(1)
    assert client.study("s").info().counts.complete == 20


def test_a_study_in_which_everything_fails_stops_early_and_resumes_whole(start):
    # The pause bounds how many more trials fail while an outcome is held back, however fast the machine.
    file = write_study("time.sleep(0.1); sys.exit('no such dataset')", max_trials=40)
    output = start("run", file, "--workers", 2).ends(1)
    assert "| no such dataset" in output
    assert "nothing has succeeded" in output
    assert output.count(" failed: ") < 25
    Path("s_job.py").write_text("print('value=1')")
    assert "40 of 40 (40 complete)" in graspd("run", file, "--workers", 2).stdout


def test_a_worker_loads_none_of_the_coordinators_libraries(client):
    file = write_study("print('value=1')")
    command = [sys.executable, "-X", "importtime", "-m", "graspd_cli", "worker", file]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "graspd_worker.pool" in imports
    assert [name for name in ("numpy", "fastapi", "sqlalchemy") if name in imports] == []
