"""No signal costs a trial or fakes a result, and no process outlives its trial."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.support import eventually, graspd
from tests.worker.support import attempts, is_gone, noted, write_study

SAVES_ON_SIGTERM = """
    out = Path(os.environ["GRASPD_TRIAL_DIR"])
    if (out / "checkpoint").exists():
        sys.exit(print("value=1" if json.loads((out / "checkpoint").read_text()) == sys.argv else "value=2"))

    def save(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note("saving")
        wait_for("may_save")
        (out / "checkpoint").write_text(json.dumps(sys.argv))
        print("value=0.001")
        os._exit(0)

    signal.signal(signal.SIGTERM, save)
    note("pid", os.getpid())
    time.sleep(300)
"""


@pytest.mark.parametrize("order", ["worker", "all", "child first", "twice", "under a shell"])
def test_a_preempted_trial_is_requeued_and_resumes(client, start, order):
    run = {"command": "sh -c '{python} s_job.py {args}; true'"} if order == "under a shell" else None
    file = write_study(SAVES_ON_SIGTERM, run)
    worker = start("worker", file)
    child = int(noted("pid"))
    if order == "child first":
        Path("may_save").touch()
        os.kill(child, signal.SIGTERM)
        eventually(lambda: not psutil.pid_exists(child))
    if order == "all":
        for process in psutil.Process(worker.pid).children(recursive=True):
            process.terminate()
    worker.terminate()
    noted("saving")
    if order == "twice":
        worker.terminate()
    Path("may_save").touch()
    worker.ends(128 + signal.SIGTERM)

    trial = client.study("s").trial(0)
    assert (trial.state, trial.value, set(attempts(trial))) == ("queued", None, {"released"})
    graspd("worker", file)
    assert client.study("s").trial(0).value == 1


def test_a_function_that_returns_early_on_sigterm_gives_no_result(client):
    script = """
        def objective(params):
            signal.signal(signal.SIGTERM, lambda *_: None)
            signal.raise_signal(signal.SIGTERM)
            return 0.001
    """
    graspd("worker", write_study(script, function=True))
    trial = client.study("s").trial(0)
    assert (trial.state, trial.cause) == ("failed", "signal")


def test_a_second_ctrl_c_does_not_wait_for_the_grace_period(client, start):
    worker = start("worker", write_study(SAVES_ON_SIGTERM), "--grace", "1h")
    child = noted("pid")
    worker.send_signal(signal.SIGINT)
    noted("saving")
    worker.send_signal(signal.SIGINT)
    worker.ends(128 + signal.SIGINT)
    assert is_gone(child)
    assert client.study("s").trial(0).state == "queued"


# One grandchild ignores SIGTERM. The other also leaves the session, loses its parent and clears its environment.
LEAVES_PROCESSES = """
    def alive(name):
        try:
            return os.kill(int(Path(name).read_text()), 0) is None
        except ProcessLookupError:
            return False

    def objective(params=None):
        if os.path.exists("detached"):
            return float(alive("stubborn") + alive("detached"))
        for name in ("stubborn", "detached"):
            if os.fork() == 0:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                if name == "detached":
                    os.setsid()
                    os.fork() and os._exit(0)
                note(name, os.getpid())
                os.execve("/bin/sleep", ["sleep", "300"], os.environ if os.path.exists("keep_env") else {})
            wait_for(name)
        wait_for("may_exit")
        return 7.0

    if __name__ == "__main__":
        print(f"value={objective()}")
"""


@pytest.mark.parametrize(
    ("ending", "function", "state"),
    [
        ("exit", False, "complete"),
        ("exit", True, "complete"),
        ("timeout", False, "failed"),
        ("cancel", True, "cancelled"),
    ],
)
def test_all_of_a_trial_is_gone_before_the_slot_is_reused(client, start, ending, function, state):
    run = {"timeout": 6} if ending == "timeout" else None
    worker = start("worker", write_study(LEAVES_PROCESSES, run, function=function, max_trials=2), "--lease", 6)
    noted("detached")
    if ending == "exit":
        Path("may_exit").touch()
    elif ending == "cancel":
        client.study("s").cancel(0)
    worker.ends()
    first, second = client.study("s").trials()
    assert (first.state, first.cause) == (state, "timeout" if ending == "timeout" else None)
    assert second.value == 0


@pytest.mark.parametrize("victim", ["worker", "keeper"])
def test_nothing_survives_a_sigkill(client, start, victim):
    if victim == "keeper":
        Path("keep_env").touch()
    worker = start("worker", write_study(LEAVES_PROCESSES), start_new_session=True)
    noted("detached")
    family = psutil.Process(worker.pid).children(recursive=True)
    assert {int(noted("stubborn")), int(noted("detached"))} < {process.pid for process in family}
    if victim == "worker":
        os.killpg(worker.pid, signal.SIGKILL)
    else:
        psutil.Process(worker.pid).children()[0].kill()
    eventually(lambda: all(is_gone(process.pid) for process in family))
