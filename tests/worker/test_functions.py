"""Python objectives in a child process."""

from pathlib import Path

import pytest

from graspd_worker.pool import Limits
from tests.support import graspd
from tests.worker.support import attempts, run_pool, write_study


def test_a_function_stays_loaded_until_it_fails(client):
    script = """
        import ctypes

        def objective(params, trial):
            print("in trial", trial.number)
            if trial.number == 2:
                ctypes.string_at(0)
            if trial.number == 4:
                raise RuntimeError("CUDA error: device-side assert triggered")
            return {6: float("nan"), 8: "text"}.get(trial.number) or {"value": os.getpid(), "seed": trial.seed}
    """
    graspd("worker", write_study(script, function=True, max_trials=10))
    study = client.study("s")
    trials = list(study.trials())
    assert [trial.cause for trial in trials[2::2]] == ["signal", "error", "non_finite", "no_metric"]
    assert trials[0].value == trials[1].value
    assert len({trial.value for trial in trials[1::2]}) == 5
    assert trials[0].metrics["seed"] == trials[0].seed
    assert trials[4].error == "RuntimeError: CUDA error: device-side assert triggered"
    assert study.trial(4).log.count("  File ") == 1
    assert study.trial(1).log == "in trial 1"


@pytest.mark.parametrize("target", ["pkg.inner.job:Model.score", "pkg/inner/job.py:Model.score", "tools/my-job.py:f"])
def test_a_function_loads_from_a_module_a_package_or_a_script(client, target):
    files = {
        "pkg/__init__.py": "",
        "pkg/inner/__init__.py": "ANSWER = 42",
        "pkg/inner/job.py": "from . import ANSWER\nclass Model:\n    score = staticmethod(lambda params: ANSWER)",
        "tools/sibling.py": "ANSWER = 42",
        "tools/my-job.py": "from sibling import ANSWER\nf = lambda params: ANSWER\nassert __name__ != '__main__'",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    graspd("worker", write_study("", {"function": target}, function=True))
    assert client.study("s").best.value == 42


def test_a_function_that_cannot_load_gives_its_trial_back(client, start):
    output = start("worker", write_study("import no_such_module", function=True)).ends(1)
    assert "No module named 'no_such_module'" in output.splitlines()[-1]
    assert attempts(client.study("s").trial(0)) == ["released"]


def test_a_function_is_stopped_at_the_step_that_decides_and_stays_loaded(client, monkeypatch):
    monkeypatch.setattr("graspd_worker.lease._VERDICT_SECONDS", 60)
    script = """
        def objective(params, trial):
            for epoch in range(1, 10):
                note(f"epoch{trial.number}", epoch)
                trial.report(epoch, value=(100 if trial.number == 7 else 9 - trial.number) / epoch)
            return {"value": (9 - trial.number) / 9, "pid": os.getpid()}
    """
    run_pool(client, write_study(script, function=True, early_stopping="median", max_trials=9), 1, Limits())
    trials = list(client.study("s").trials())
    assert trials[7].state == "stopped"
    assert int(Path("epoch7").read_text()) == trials[7].step < 9
    assert trials[8].metrics["pid"] == trials[0].metrics["pid"]


def test_a_function_that_hangs_is_timed_out(client):
    script = """
        def objective(params, trial):
            return trial.number or time.sleep(300)
    """
    graspd("worker", write_study(script, {"timeout": 5}, function=True, max_trials=2))
    assert [(trial.cause, trial.value) for trial in client.study("s").trials()] == [("timeout", None), (None, 1)]


def test_memory_in_a_cycle_is_freed_before_the_next_trial(client):
    script = """
        import gc, time, weakref

        class Model:
            pass

        models = weakref.WeakSet()

        def objective(params):
            model = Model()
            model.trainer = [model]
            models.add(model)
            gc.collect(1)  # as in any long run, it ages into the generation that is seldom collected
            time.sleep(0.3)
            return len(models)
    """
    graspd("worker", write_study(script, function=True, max_trials=4))
    assert [trial.value for trial in client.study("s").trials()] == [1] * 4


def test_a_gpu_error_that_a_trial_caught_does_not_fail_the_next(client):
    script = """
        import types

        broken = []

        def synchronize():
            if broken:
                raise RuntimeError("CUDA error: device-side assert triggered")

        sys.modules["torch.cuda"] = types.SimpleNamespace(
            is_initialized=lambda: True, synchronize=synchronize, empty_cache=lambda: None
        )

        def objective(params, trial):
            synchronize()
            if trial.number == 1:
                broken.append(True)
            return os.getpid()
    """
    graspd("worker", write_study(script, function=True, max_trials=3))
    first, catching, following = (trial.value for trial in client.study("s").trials("complete"))
    assert first == catching != following


def test_a_tuple_gives_the_objectives_in_their_order(client):
    script = """
        from collections import namedtuple

        def objective(params, trial):
            return [(1, 2), namedtuple("Result", "b a")(2, 1), (1, 2, 3)][trial.number]
    """
    graspd("worker", write_study(script, function=True, objective=["a", "b"], max_trials=3))
    plain, named, long = client.study("s").trials()
    assert plain.metrics == named.metrics == {"a": 1, "b": 2}
    assert long.error == "the result is (1, 2, 3), not one number for each objective: a, b"


def test_each_trial_starts_in_the_studys_folder(client):
    script = """
        def objective(params, trial):
            found = Path("s_job.py").exists()
            os.chdir(trial.dir)
            return int(found)
    """
    run_pool(client, write_study(script, function=True, max_trials=2), 1, Limits())
    assert [trial.value for trial in client.study("s").trials()] == [1, 1]
