"""Programs as trials: what goes in, what comes out, and how they fail."""

import json
from pathlib import Path

import psutil
import pytest

from graspd_worker.pool import Limits
from tests.support import eventually, graspd
from tests.worker.support import attempts, is_gone, noted, run_pool, write_study


def test_each_failure_carries_its_cause_and_its_log(client):
    script = """
        how = sys.argv[1].partition("=")[2]
        print(f"about to {how}")
        if how == "ok":
            print("value=1")
        elif how == "nan":
            print("value=nan")
        elif how == "exit":
            print("value=0")
            raise ValueError("bad shape")
        elif how == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif how == "cuda":
            sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
    """
    ways = ["ok", "silent", "nan", "exit", "segfault", "cuda"]
    space = {"how": {"type": "choice", "values": ways, "default": "ok"}}
    graspd("worker", write_study(script, space=space, max_trials=6))
    study = client.study("s")
    trials = {trial.params["how"]: study.trial(trial.number) for trial in study.trials()}
    causes = [None, "no_metric", "non_finite", "exit_code", "signal", "out_of_memory"]
    assert [trials[how].cause for how in ways] == causes
    assert all(f"about to {how}" in trials[how].log for how in ways)
    assert trials["exit"].error == "exit code 1: ValueError: bad shape"
    assert trials["segfault"].error == "killed by SIGSEGV"
    assert "expected `value=NUMBER`, and its last line was `about to silent`" in trials["silent"].error

    for place in ("graspd-trials", "elsewhere"):
        shown = graspd("logs", "s", trials["exit"].number, "--trials-dir", place).stdout
        assert "failed (exit_code)" in shown
        assert shown.count("about to exit") == 1


@pytest.mark.parametrize(
    ("second", "recorded"),
    [("1.2s", False), ("1m30s", False), ("1.2 s", False), ("800 ms", True), ("800 s=3", True), ("800 steps", True)],
)
def test_a_result_in_another_unit_is_not_recorded(client, second, recorded):
    script = f"""print("value=" + ["900ms", "{second}"][int(os.environ["GRASPD_TRIAL_NUMBER"])])"""
    (job,) = run_pool(client, write_study(script, max_trials=2), 1, Limits()).jobs
    assert [trial.value for trial in client.study("s").trials()] == [900, 800 if recorded else None]
    assert ("printed in ms and then in" in str(job.error)) != recorded


def test_the_metric_is_found_in_a_flood_with_bounded_memory(client, start):
    script = """
        note("started"); wait_for("go")
        bar = b"\\r\\x1b[32mEpoch 1: 45%|\\xff\\xfe####| train/val_loss=9 best_val_loss=0\\x1b[0m" * 1000
        for index in range(340):
            (sys.stdout, sys.stderr)[index % 2].buffer.write(bar)
            if index == 170:
                sys.stdout.buffer.write(b"\\n\\x1b[1mval_loss=-4.2e-07\\x1b[0m\\n")
        note("flooded"); wait_for("end")
    """
    worker = start("worker", write_study(script, objective="val_loss"))
    noted("started")
    before = psutil.Process(worker.pid).memory_info().rss
    Path("go").touch()
    noted("flooded")
    assert psutil.Process(worker.pid).memory_info().rss - before < 10e6
    Path("end").touch()
    worker.ends()
    assert client.study("s").trial(0).value == -4.2e-07
    assert next(Path("graspd-trials").glob("*/0.log")).stat().st_size > 20e6


def test_awkward_text_arrives_as_one_argument(client):
    values = ["a b; rm x", "$(id)", "{lr}"]
    script = 'note(os.environ["GRASPD_TRIAL_NUMBER"], json.dumps(sys.argv[1:])); print("value=0")'
    graspd("worker", write_study(script, space={"lr": {"type": "choice", "values": values}}, max_trials=3))
    assert sorted(json.loads(noted(str(n))) for n in range(3)) == sorted([f"--lr={value}"] for value in values)


def test_a_result_file_gives_every_metric_that_the_study_needs(client):
    script = """
        print("loss=9")
        Path(sys.argv[1]).write_text(json.dumps({"loss": 1, "val": {"size": 2}, "ms": 30, "note": "fine"}))
    """
    run = {"command": "{python} s_job.py {trial.result}"}
    done = graspd("run", write_study(script, run, objective=["loss", "val/size"], constraints=["ms <= 40"]))
    assert client.study("s").trial(0).metrics == {"loss": 1, "val/size": 2, "ms": 30}
    assert "Pareto front: 1 trial" in done.stdout


def test_a_result_file_left_by_an_earlier_attempt_is_not_read(client):
    script = """
        result = Path(os.environ["GRASPD_TRIAL_DIR"], "out.json")
        if not result.exists():
            result.write_text("0.001")
            sys.exit(1)
    """
    file = write_study(script, {"result": "{trial.dir}/out.json"})
    graspd("worker", file)
    client.study("s").retry(0)
    graspd("worker", file)
    assert "did not write" in client.study("s").trial(0).error


def test_a_namesake_of_a_deleted_study_has_its_own_directories(client):
    script = """
        out = Path(os.environ["GRASPD_TRIAL_DIR"])
        print(f"value={len(list(out.iterdir()))}")
        (out / "checkpoint").touch()
    """
    for _ in range(2):
        graspd("worker", write_study(script))
        assert client.study("s").trial(0).value == 0
        client.study("s").delete()


@pytest.mark.parametrize("line", ["value={loss}", "Epoch {epoch}/9 - value: {loss}"])
def test_steps_stream_and_a_hopeless_script_is_stopped(client, start, line):
    script = f"""
        number = int(os.environ["GRASPD_TRIAL_NUMBER"])
        note(str(number), os.getpid())
        if number == 7:
            wait_for("peers")
        for epoch in range(1, 10):
            print({line!r}.format(epoch=epoch, loss=(100 if number == 7 else 8 - number) / epoch))
            if epoch == 3 and number in (0, 7):
                wait_for(f"go{{number}}")
    """
    worker = start("worker", write_study(script, early_stopping="median", max_trials=8))
    noted("0")
    study = client.study("s")
    eventually(lambda: [step.step for step in study.trial(0).steps] == [1, 2, 3])
    Path("go0").touch()
    eventually(lambda: study.info().counts.complete == 7)
    Path("peers").touch()
    assert "Trial 7 stopped early" in worker.ends()
    assert attempts(study.trial(7)) == ["stopped"]
    assert is_gone(noted("7"))
    assert [step.metrics["value"] for step in study.trial(0).steps] == [8 / epoch for epoch in range(1, 10)]


def test_a_rich_progress_bar_gives_its_steps(client):
    script = """
        from rich.progress import BarColumn, Progress

        with Progress("{task.description}", BarColumn(), "{task.fields[shown]}") as progress:
            task = progress.add_task("", shown="")
            for epoch, value in enumerate([3, 1, 2], 1):
                shown = "other: 0.123 " * 20 + f"value: {value}"
                progress.update(task, description=f"Epoch {epoch}", advance=30, shown=shown, refresh=True)
    """
    graspd("worker", write_study(script, {"score": "best"}))
    trial = client.study("s").trial(0)
    assert [(step.step, step.metrics["value"]) for step in trial.steps] == [(1, 3), (2, 1), (3, 2)]
    assert trial.value == 1


def test_rich_does_not_wrap_a_value_away_from_its_name(client):
    graspd("worker", write_study('import rich; rich.print("x" * 72, "value: 0.25")'))
    assert client.study("s").best.value == 0.25
