"""Sharing slots, leaving, and `graspd run` from start to end."""

import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from graspd.spec import StudySpec
from graspd_worker.lookahead import lookahead_delay
from graspd_worker.pool import Limits
from graspd_worker.runner import Runner
from tests.support import GRASPD, ROOT, eventually, graspd, spec
from tests.worker.support import WAITS, attempts, noted, run_pool, write_study


def test_studies_share_the_slots_and_one_takes_over_those_of_a_finished_one(client, start):
    files = [
        write_study(f'wait_for("go_{name}"); print("value=1")', name=name, max_trials=count)
        for name, count in (("a", 3), ("b", 8))
    ]
    worker = start("worker", *files, "--slots", 4)

    def running():
        return [study.counts.running for study in client.studies()]

    eventually(lambda: running() == [2, 2])
    Path("go_a").touch()
    eventually(lambda: running() == [0, 4])
    Path("go_b").touch()
    worker.ends()
    assert [study.counts.complete for study in client.studies()] == [3, 8]


def test_a_trial_asked_for_ahead_is_run_next_or_given_back_when_the_slot_stays_busy(client, monkeypatch):
    monkeypatch.setattr("graspd_worker.pool.lookahead_delay", lambda job, slots: 0)
    file = write_study(WAITS, max_trials=4)
    study = client.create_study(file)
    with ThreadPoolExecutor() as threads:
        working = threads.submit(run_pool, client, file, 1, Limits())
        try:
            eventually(lambda: [attempts(trial) for trial in study.trials()] == [["running"], ["released"]])
        finally:
            Path("go").touch()
        working.result()
    assert study.info().counts.complete == 4


@pytest.mark.parametrize(
    ("durations", "slots", "settings", "delay"),
    [
        ([1, 1.1], 4, {}, pytest.approx(0.92)),
        ([1, 1.1], 3, {}, None),
        ([1, 2], 4, {}, None),
        ([60, 60], 4, {}, None),
        ([0.01, 0.01], 4, {}, None),
        ([1, 1.1], 4, {"max_parallel": 4}, None),
    ],
)
def test_a_slot_asks_ahead_only_among_many_short_trials_of_one_length(durations, slots, settings, delay):
    job = SimpleNamespace(durations=durations, ask_seconds=[0.01], spec=StudySpec(**spec(**settings)))
    assert lookahead_delay(job, slots) == delay


def test_one_slot_takes_turns(client):
    script = 'open("order", "a").write(sys.argv[0][0]); print("value=1")'
    graspd("worker", *(write_study(script, name=name, max_trials=3) for name in "ab"))
    assert set(Path("order").read_text()[:2]) == {"a", "b"}


def test_a_worker_waits_through_a_pause_unless_told_to_leave_when_idle(client, start):
    file = write_study("print('value=1')")
    study = client.create_study(file)
    study.pause()
    patient = start("worker", file, "--slots", 2)
    assert "Leaving: idle" in graspd("worker", file, "--exit-idle", "1s").stderr
    assert patient.poll() is None
    study.resume()
    patient.ends()
    assert study.info().counts.complete == 1


def test_a_worker_takes_no_trial_that_it_could_not_finish(client, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda *arguments: replace(run(*arguments), seconds=600))
    assert run_pool(client, write_study("print('value=1')", max_trials=5), 1, Limits(max_time=600)).out_of_time
    assert [attempts(trial) for trial in client.study("s").trials()] == [["complete"]]


def test_a_trial_that_outlasts_the_workers_time_is_given_back(client, start):
    start("worker", write_study(WAITS), "--max-time", 6).ends(os.EX_TEMPFAIL)
    assert attempts(client.study("s").trial(0)) == ["released"]


def test_a_worker_given_a_name_does_not_mix_in_another_command(client):
    client.create_study(write_study("print('value=1')", {"command": [sys.executable, "s_job.py", "{args}"]}))
    client.study("s").add([{"params": {"x": 0.5}}])
    assert "--new-command" in graspd("worker", "s", "--", "echo", "value=0", ok=False).stderr
    graspd("worker", "s", "--", sys.executable, "s_job.py")
    assert client.study("s").best.value == 1


def test_a_constraint_added_in_mid_trial_is_measured(client, start):
    worker = start("worker", write_study(f'{WAITS}; print("ms=5")'))
    noted("started")
    client.apply(client.study("s").info().spec.model_copy(update={"constraints": ["ms <= 9"]}))
    Path("go").touch()
    worker.ends()
    assert client.study("s").best.metrics == {"value": 1, "ms": 5}


def test_a_worker_does_not_serve_the_namesake_of_its_study(client, start):
    file = write_study(WAITS)
    worker = start("worker", file)
    noted("started")
    worker.send_signal(signal.SIGSTOP)
    client.study("s").delete()
    namesake = client.create_study(file)
    worker.send_signal(signal.SIGCONT)
    Path("go").touch()
    assert "another has its name" in worker.ends(1)
    assert attempts(namesake.trial(0)) == ["released"]


def test_run_resumes_after_ctrl_c_and_ends_with_a_command_that_reproduces_the_best(start):
    script = """
        if os.environ.get("GRASPD_TRIAL_NUMBER") == "3":
            note("started"); wait_for("go")
        print("value=" + sys.argv[1].partition("=")[2])
    """
    file = write_study(script, max_trials=6)
    first = start("run", file)
    noted("started")
    first.send_signal(signal.SIGINT)
    assert "The same command resumes it" in first.ends(128 + signal.SIGINT)
    Path("go").touch()
    output = graspd("run", file).stdout
    assert "6 of 6 (6 complete)" in output
    command = output.partition("To reproduce it:\n")[2].splitlines()[0]
    best = json.loads(graspd("best", "--json").stdout)
    assert subprocess.check_output(command, shell=True, text=True) == f"value={best['value']}\n"


def test_mending_a_file_under_which_every_trial_failed_names_the_way_on_and_deletes_nothing(client):
    study = client.create_study(write_study("", objective="misspelt"))
    study.tell(study.ask().trials[0].number, error="no such metric")
    assert "`graspd delete s` lets it" in graspd("run", write_study("", objective="loss"), ok=False).stderr
    assert study.trial(0).error == "no such metric"


def test_run_shows_live_totals_on_a_terminal():
    file = write_study('os.environ["GRASPD_TRIAL_NUMBER"] == "2" and wait_for("go"); print("value=1")', max_trials=3)
    screen, terminal = pty.openpty()
    with subprocess.Popen([*GRASPD, "run", file], stdout=terminal, stderr=terminal) as run:
        os.close(terminal)
        try:
            shown = b""
            while b"\r\x1b[K2/3 done, 1 running, 0 failed, best value=1, about " not in shown:
                shown += os.read(screen, 4096)
        finally:
            Path("go").touch()
    os.close(screen)
    assert run.returncode == 0


def test_the_worked_example_runs():
    done = graspd("run", ROOT / "examples/worked/study.yaml", "--workers", 2)
    assert "150 of 150 (150 complete)" in done.stdout
    command = done.stdout.partition("To reproduce it:\n")[2].splitlines()[0]
    assert float(subprocess.check_output(command, shell=True)) == json.loads(graspd("best", "--json").stdout)["value"]


def test_check_runs_the_digits_example_and_stores_nothing():
    shown = graspd("check", ROOT / "examples/digits/study.yaml").stdout
    assert "train.py --preprocess=none --layers=1" in shown
    assert "Step 15: val_loss=" in shown
    assert float(shown.rpartition("accuracy=")[2].partition(",")[0]) > 0.8
    assert os.listdir() == []


@pytest.mark.parametrize("epochs", [1, 2])
def test_check_says_when_early_stopping_has_no_steps_to_judge(epochs):
    file = write_study(f"for _ in range({epochs}): print('value=1')", early_stopping="asha")
    assert ("can stop nothing" in graspd("check", file).stdout) == (epochs == 1)


def test_check_says_why_a_trial_failed():
    done = graspd("check", write_study("print('loss is 3')"), ok=False)
    assert "| loss is 3" in done.stdout
    assert "(no_metric)" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "s.json", "--max-time", "soon"], "--max-time: a duration"),
        (["run", "s.json", "--", "train", "--a={y}"], "{y} is not a parameter"),
        (["run", "s.json", "python", "train.py"], "put -- before it"),
        (["run", "s.json", "--lease", "0"], "--lease"),
        (["worker", "s.json", "t.json", "--", "train"], "serves one study"),
        (["worker", "s"], "give its file, or a command"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(arguments, message):
    write_study("")
    (line,) = graspd(*arguments, ok=False).stderr.splitlines()
    assert message in line
    assert not Path("graspd.db").exists()


def test_run_ends_with_advice_once_a_study_has_taken_long():
    file = write_study("print('value=1')", max_trials=5)
    assert "same result" not in graspd("run", file).stdout
    with closing(sqlite3.connect("graspd.db")) as database, database:
        database.execute("UPDATE studies SET progress = json_set(progress, '$.elapsed', 3600)")
    assert f"graspd check {file}" in graspd("run", file).stdout
